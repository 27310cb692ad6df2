package decide

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan"
)

// Candidate is a node that scale-down may consider.
type Candidate struct {
	Node     *corev1.Node
	Instance api.Instance
	Pool     string
	// Threshold is the utilization below which the node is under-used.
	Threshold float64
	// IgnoreDaemonSets takes DaemonSet pods out of both the requests and the allocatable resources.
	IgnoreDaemonSets bool
	// Unready is set for a node that is not Ready and may go with the pods that are stuck terminating on it.
	Unready bool
	// Waited is set for a node that was unneeded last time. It is tried first, so that it stays unneeded long enough.
	Waited bool

	// Pods are those that would have to move. Unneeded sets them.
	Pods        []*cluster.Pod
	utilization float64
}

// Hold returns the hold that stops the node's removal, or "".
func (c *Candidate) Hold(holds Holds) string {
	if c.Unready {
		return holds.OnUnreadyRemoval()
	}
	return holds.OnRemoval(&c.Instance)
}

// ScaleDown is the input to the choice of nodes that the cluster can do without.
type ScaleDown struct {
	Rules      DrainRules
	Plan       plan.Options
	Candidates []Candidate
	// Spare is how many nodes each pool may lose.
	Spare map[string]int32
	// Leaving names the nodes that are being drained already.
	Leaving []string
}

// Unneeded returns nodes that can all go together, the emptiest first.
func (s ScaleDown) Unneeded(view *cluster.View, now time.Time) []Candidate {
	candidates := s.underUsed(view, now)
	if len(candidates) == 0 {
		return nil
	}
	drain := plan.NewDrain(view, s.Plan, now)
	for _, name := range s.Leaving {
		drain.Remove(name)
	}
	taken := map[string]int32{}
	return slices.DeleteFunc(candidates, func(candidate Candidate) bool {
		if taken[candidate.Pool] >= s.Spare[candidate.Pool] {
			return true
		}
		movable := drain.Remove(candidate.Node.Name)
		if movable {
			taken[candidate.Pool]++
		}
		return !movable
	})
}

func (s ScaleDown) underUsed(view *cluster.View, now time.Time) []Candidate {
	if len(s.Candidates) == 0 {
		return nil
	}
	podsOn := make(map[string][]*cluster.Pod, len(s.Candidates))
	for pod := range view.Pods.All() {
		if node := cmp.Or(pod.NodeName, pod.NominatedNode); node != "" {
			podsOn[node] = append(podsOn[node], pod)
		}
	}
	local := FindLocalData(view)
	var found []Candidate
	for _, candidate := range s.Candidates {
		node := candidate.Node
		pods := slices.DeleteFunc(podsOn[node.Name], func(pod *cluster.Pod) bool { return candidate.Unready && StuckTerminating(pod, now) })
		candidate.utilization = utilization(node, pods, candidate.IgnoreDaemonSets)
		candidate.Pods = slices.DeleteFunc(pods, (*cluster.Pod).GoesWithNode)
		// A pod on a silent node may still be running, and would never confirm its eviction.
		drainable := len(candidate.Pods) == 0 || candidate.utilization < candidate.Threshold && (nodestate.Ready(node) || candidate.Unready)
		if drainable && Protected(node) == "" && s.Rules.Unmovable(candidate.Pods) == "" && local.On(node) == "" {
			slices.SortFunc(candidate.Pods, func(a, b *cluster.Pod) int { return cmp.Compare(a.UID, b.UID) })
			found = append(found, candidate)
		}
	}
	slices.SortFunc(found, func(a, b Candidate) int {
		return cmp.Or(
			first(len(a.Pods) == 0, len(b.Pods) == 0), first(a.Waited, b.Waited),
			cmp.Compare(a.utilization, b.utilization), cmp.Compare(a.Node.Name, b.Node.Name),
		)
	})
	return found
}

// first orders true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

var measured = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, "nvidia.com/gpu", "amd.com/gpu"}

// utilization is the largest share of any measured resource that the pods request.
func utilization(node *corev1.Node, pods []*cluster.Pod, ignoreDaemonSets bool) (largest float64) {
	for _, name := range measured {
		allocatable, found := node.Status.Allocatable[name]
		if !found || allocatable.IsZero() {
			continue
		}
		requested, available := 0.0, allocatable.AsApproximateFloat64()
		for _, pod := range pods {
			if quantity := pod.Requests[name]; ignoreDaemonSets && pod.GoesWithNode() && !pod.Static() {
				available -= quantity.AsApproximateFloat64()
			} else {
				requested += quantity.AsApproximateFloat64()
			}
		}
		if requested > 0 {
			largest = max(largest, requested/max(available, requested))
		}
	}
	return largest
}
