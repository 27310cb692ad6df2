package liveness

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

const (
	// oneEvent is how far apart losses may be and still add up.
	oneEvent = time.Hour
	// startupTime is how long a new Node may report NotReady without a fault.
	startupTime = 5 * time.Minute
)

// Losses is the one count behind MostNodesGone.
type Losses struct {
	// Lost are the nodes that were lost without explanation.
	Lost, Ready int
}

// Most reports whether a fault of the control plane is likelier than the loss of so many machines.
func (l Losses) Most() bool { return l.Lost > 0 && l.Ready == 0 || l.Lost > 2 && l.Lost > l.Ready }

// Counts reports whether the loss is among the unexplained.
func Counts(outage *api.NodeOutage) bool {
	return outage.Open() && outage.Status.Witnessed && outage.Status.Explanation == "" && !Vouched(outage)
}

// Vouched reports whether a person, or the cloud when it was asked, has said that the machine is off.
// An Event can be forged, and a shutdown taint can be stale.
func Vouched(outage *api.NodeOutage) bool {
	status := &outage.Status
	return status.State == api.NodeOff && (outage.Spec.MachineIsOff != nil || proves(outage, corev1.TaintNodeOutOfService) ||
		status.Machine == api.PowerStopped || status.Machine == api.PowerTerminated)
}

// removal explains the loss of a Node that was being taken out of service, or returns "".
func removal(node *corev1.Node) string {
	for _, taint := range node.Spec.Taints {
		if taint.Key == "ToBeDeletedByClusterAutoscaler" || taint.Key == "karpenter.sh/disrupted" || taint.Key == "karpenter.sh/disruption" {
			return "An autoscaler was removing it."
		}
	}
	if node.Spec.Unschedulable {
		return "It was cordoned, as for a drain."
	}
	return ""
}

// CountLosses first explains the losses that a new Node has made good, and those that are past and were never part of most.
func (n *Nodes) CountLosses() Losses {
	var lost []*api.NodeOutage
	for _, outage := range n.Outages {
		if Counts(outage) {
			lost = append(lost, outage)
		}
	}
	slices.SortFunc(lost, compareBegan)
	lost = n.explainReplaced(lost)
	ready := n.ready()
	for len(lost) > 0 && n.now.Sub(lost[0].Status.Began.Time) > oneEvent {
		together, _ := slices.BinarySearchFunc(lost, lost[0].Status.Began.Add(oneEvent), func(outage *api.NodeOutage, end time.Time) int {
			return outage.Status.Began.Compare(end)
		})
		// The nodes that were lost later were still Ready then.
		if (Losses{Lost: together, Ready: ready + len(lost) - together}).Most() {
			break
		}
		lost[0].Status.Explanation, lost = "Too few nodes were lost with it to suggest a fault of the control plane.", lost[1:]
	}
	// A node that is known only by what was tied to it may be one of the nameless machines.
	nameless := n.nameless()
	for _, outage := range lost {
		if outage.Spec.ProviderID == "" && nameless > 0 {
			nameless--
		}
	}
	return Losses{Lost: len(lost) + nameless, Ready: ready}
}

// WithUnready adds to the count every other Node that has stopped being Ready, whatever explains that.
// It is for terminating the machine of such a Node, which may still run pods.
func (n *Nodes) WithUnready(losses Losses) Losses {
	for name, node := range n.view.Nodes {
		starting := nodestate.Readiness(node) == corev1.ConditionFalse && n.now.Sub(node.CreationTimestamp.Time) < startupTime
		if !nodestate.Ready(node) && !starting && (n.Of(name) == nil || !Counts(n.Of(name))) {
			losses.Lost++
		}
	}
	return losses
}

// explainReplaced takes the losses oldest first, and returns those that are left.
func (n *Nodes) explainReplaced(lost []*api.NodeOutage) (left []*api.NodeOutage) {
	if len(lost) == 0 {
		return nil
	}
	spent := map[string]bool{}
	for _, outage := range n.Outages {
		// A Node that has returned stands only for itself.
		spent[outage.Status.ReplacedBy], spent[outage.Spec.Node] = true, true
	}
	var newer []*corev1.Node
	for name, node := range n.view.Nodes {
		if !spent[name] && nodestate.Ready(node) && node.CreationTimestamp.After(lost[0].Status.Began.Time) {
			newer = append(newer, node)
		}
	}
	slices.SortFunc(newer, nodestate.CompareCreation)
	for _, outage := range lost {
		for len(newer) > 0 && !newer[0].CreationTimestamp.After(outage.Status.Began.Time) {
			newer = newer[1:]
		}
		if len(newer) == 0 {
			left = append(left, outage)
			continue
		}
		outage.Status.ReplacedBy, outage.Status.Explanation, newer = newer[0].Name, "A newer node has taken its place.", newer[1:]
	}
	return left
}

func (n *Nodes) ready() (count int) {
	for _, node := range n.view.Nodes {
		if nodestate.Ready(node) && !n.terminated(node.Spec.ProviderID) {
			count++
		}
	}
	return count
}
