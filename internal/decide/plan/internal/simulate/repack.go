package simulate

import (
	"cmp"
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// First fit can leave a small batch of mixed sizes one node over what it needs, which is then a large
// share of the bill. So small plans get a search, of bounded length, for a packing with a node less.
const (
	maxPodsToRepack = 64
	repackAttempts  = 4000
)

// repacker moves the pods that are on nodes still to come.
type repacker struct {
	cluster  *state.Cluster
	pods     []*Pod
	nodes    []*state.Node
	attempts int
}

// repack drops planned nodes for as long as the pods can be shared out among the other coming ones.
func repack(c *state.Cluster, all groups, pods []Pod) {
	r := repacker{cluster: c, attempts: repackAttempts}
	for i := range pods {
		pod := &pods[i]
		if pod.Node == nil || pod.Node.List.Stage == state.Existing {
			continue
		}
		if r.pods = append(r.pods, pod); len(r.pods) > maxPodsToRepack || pod.Info.Binds {
			return
		}
		if !slices.Contains(r.nodes, pod.Node) {
			r.nodes = append(r.nodes, pod.Node)
		}
	}
	// Moving pods would upset placements that rest on the order in which they were made.
	if len(all) < 2 || slices.ContainsFunc(all, func(g *group) bool { return g.mayRelax }) {
		return
	}
	slices.SortStableFunc(r.pods, func(a, b *Pod) int {
		return cmp.Or(cmp.Compare(b.Info.Requests.Size(), a.Info.Requests.Size()), cmp.Compare(a.group.rank, b.group.rank))
	})
	for _, node := range slices.Backward(slices.Clone(c.NewNodes)) {
		if node.List.Stage == state.Planned && r.tryWithout(node) {
			c.DropNode(node)
		}
	}
}

// tryWithout removes the node and reports true, or leaves every pod where it was.
func (r *repacker) tryWithout(node *state.Node) bool {
	others := slices.DeleteFunc(slices.Clone(r.nodes), func(other *state.Node) bool { return other == node })
	if r.attempts <= 0 || !haveRoomInTotal(others, node) {
		return false
	}
	before := make([]*state.Node, len(r.pods))
	for i, pod := range r.pods {
		before[i] = pod.Node
		r.cluster.RemovePod(pod.Pod)
	}
	restore := r.cluster.RemoveNode(node, false)
	if r.assign(r.pods, others) {
		r.nodes = others
		return true
	}
	restore()
	for i, pod := range r.pods {
		r.cluster.AddPod(pod.Pod, before[i])
	}
	return false
}

func haveRoomInTotal(others []*state.Node, node *state.Node) bool {
	spare := make(resources.Amounts, len(node.Free))
	for _, other := range others {
		for i, amount := range other.Free {
			spare[i] += max(amount, 0)
		}
	}
	for _, pod := range node.Pods {
		spare.Add(pod.Info.Requests, -1)
	}
	return slices.Min(spare) >= 0
}

// assign places all of the pods, so that each planned node gets one, or places none. Like the scheduler it tries
// the emptiest node first.
func (r *repacker) assign(pods []*Pod, nodes []*state.Node) bool {
	if len(pods) == 0 {
		return !slices.ContainsFunc(nodes, func(n *state.Node) bool { return len(n.Pods) == 0 && n.List.Stage == state.Planned })
	}
	pod := pods[0]
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b *state.Node) int { return cmp.Compare(b.Free.Size(), a.Free.Size()) })
	var tried *state.Node
	for _, node := range nodes {
		if r.attempts <= 0 {
			return false
		}
		likeTried := tried != nil && tried.List == node.List && tried.Class == node.Class && slices.Equal(tried.Free, node.Free)
		if likeTried || !pod.group.filter.passes(node) || pod.NoNewNode && node.List.Stage == state.Planned {
			continue
		}
		if found, refusal := pod.attempt().try(node); refusal.Refused() || found.zone != nil {
			continue
		}
		r.attempts--
		tried = node
		if r.cluster.AddPod(pod.Pod, node); r.assign(pods[1:], nodes) {
			return true
		}
		r.cluster.RemovePod(pod.Pod)
	}
	return false
}
