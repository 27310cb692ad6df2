package simulate

import (
	"cmp"
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// Drain takes existing nodes out of a cluster whose running pods can move. It preempts nothing: a drain should
// not set off further evictions.
type Drain struct {
	placer
	pods []Pod
}

// NewDrain gives the pending pods the room that they would take, unless the scheduler refuses them there.
func NewDrain(c *state.Cluster, schedulerRefuses func(*state.Pod, *state.Node) bool) *Drain {
	pods := newPods(c, func(*state.Pod) Policy { return Policy{NoNewNode: true} })
	d := &Drain{placer{cluster: c, groups: formGroups(c, pods)}, pods}
	d.placeNominated()
	d.groups.placeAll(func(pod *Pod) bool {
		if pod.RefusedEverywhere().Refused() {
			return false
		}
		found, ok := pod.attempt().findExisting(c)
		if ok && !schedulerRefuses(pod.Pod, found.node) {
			d.put(pod, found)
		}
		return ok
	})
	return d
}

// Lose takes the node out, unless it stays as a topology domain, and reports whether the pods that must fit find
// others. Their rivals move first, and need not fit. Either way, undo puts everything back.
func (d *Drain) Lose(node *state.Node, stays bool, isRival, mustFit func(*state.Pod) bool) (fits bool, undo func()) {
	var rivals, moving []*Pod
	var taken []*state.Pod
	for _, pod := range node.Pods {
		switch {
		case mustFit(pod) && !pod.IsPlaceable():
			return false, func() {}
		case mustFit(pod):
			moving = append(moving, &d.pods[pod.Index])
		case isRival(pod) && pod.IsPlaceable():
			rivals = append(rivals, &d.pods[pod.Index])
		case stays:
			continue
		}
		taken = append(taken, pod)
	}
	for _, pod := range taken {
		d.cluster.RemovePod(pod)
	}
	restore := d.cluster.RemoveNode(node, stays)
	d.move(rivals)
	return d.move(moving), func() {
		for _, pod := range taken {
			if pod.Node != nil {
				d.cluster.RemovePod(pod)
			}
		}
		restore()
		for _, pod := range taken {
			d.cluster.AddPod(pod, node)
		}
	}
}

// move reports whether every pod finds a node. It goes round again, since one pod's place can make another's.
func (d *Drain) move(pods []*Pod) bool {
	slices.SortStableFunc(pods, func(a, b *Pod) int { return cmp.Compare(a.group.rank, b.group.rank) })
	for left := -1; len(pods) != left; {
		left = len(pods)
		pods = slices.DeleteFunc(pods, d.placeOnExisting)
	}
	return len(pods) == 0
}
