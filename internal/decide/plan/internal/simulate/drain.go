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

// Remove takes the node out and moves those of its pods that must move. If one has nowhere to go, Remove changes
// nothing and returns false.
func (d *Drain) Remove(node *state.Node, mustMove func(*state.Pod) bool) bool {
	var moving []*Pod
	for _, pod := range node.Pods {
		if !mustMove(pod) {
			continue
		}
		if !pod.IsPlaceable() {
			return false
		}
		moving = append(moving, &d.pods[pod.Index])
	}
	pods := slices.Clone(node.Pods)
	for _, pod := range pods {
		d.cluster.RemovePod(pod)
	}
	d.cluster.RemoveNode(node)
	if d.move(moving) {
		return true
	}
	d.putBack(node, pods, true)
	return false
}

// Survives tries the loss of a node, and undoes it. The rivals move first, and need not fit.
func (d *Drain) Survives(node *state.Node, stays bool, isRival, mustFit func(*state.Pod) bool) bool {
	var rivals, moving []*Pod
	var taken []*state.Pod
	for _, pod := range node.Pods {
		switch {
		case mustFit(pod) && !pod.IsPlaceable():
			return false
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
	if stays {
		d.cluster.SetClosed(node, true)
		defer d.cluster.SetClosed(node, false)
	} else {
		d.cluster.RemoveNode(node)
	}
	d.move(rivals)
	fits := d.move(moving)
	d.putBack(node, taken, !stays)
	return fits
}

// putBack returns the pods to their node, and that to the cluster if it was removed.
func (d *Drain) putBack(node *state.Node, pods []*state.Pod, removed bool) {
	for _, pod := range pods {
		if pod.Node != nil {
			d.cluster.RemovePod(pod)
		}
	}
	if removed {
		d.cluster.RestoreNode(node)
	}
	for _, pod := range pods {
		d.cluster.AddPod(pod, node)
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
