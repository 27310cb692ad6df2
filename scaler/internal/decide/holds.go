package decide

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/clouds"
	"unmoor.io/unmoor/internal/liveness"
	"unmoor.io/unmoor/internal/nodestate"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/scaler/internal/poolstate"
)

// Holds says which of Unmoor's holds are in force.
type Holds struct {
	Paused, MostNodesGone bool
	// MostNodesUnready counts the nodes whose machines run too.
	MostNodesUnready bool
}

// OnAny returns the hold that stops every new action, or "".
func (h Holds) OnAny() string {
	if h.Paused {
		return pins.HoldPaused
	}
	return ""
}

// OnDrastic returns the hold that stops an action which rests on the cluster's picture of its nodes, or "".
func (h Holds) OnDrastic() string {
	if !h.Paused && h.MostNodesGone {
		return pins.HoldMostNodesGone
	}
	return h.OnAny()
}

// OnRemoval returns the hold that stops a machine's termination, or "". It is drastic unless Unmoor
// ordered the machine.
func (h Holds) OnRemoval(instance *api.Instance) string {
	if instance.Ordered {
		return h.OnAny()
	}
	return h.OnDrastic()
}

// OnUnreadyRemoval returns the hold that stops the termination of a machine that may still run pods, or "".
// When most nodes are not Ready, the fault is likelier to be the control plane's or the network's.
func (h Holds) OnUnreadyRemoval() string {
	h.MostNodesGone = h.MostNodesGone || h.MostNodesUnready
	return h.OnDrastic()
}

// ExplainHold words a hold for an Event, as the cause of something that was not done.
func ExplainHold(hold string) string {
	if hold == pins.HoldPaused {
		return "Unmoor is paused by the annotation " + pins.PausedAnnotation + " on its namespace"
	}
	return "most of the cluster's nodes look gone, and Unmoor waits for them to return or to be replaced"
}

// MostNodesGone weighs the lost nodes against the others. A node is lost if its machine is listed
// without it, or if it is not Ready and no pool shows its machine running. Machines that Unmoor has
// terminated count on neither side. The index is of the given Nodes.
func MostNodesGone(provider string, pools []*poolstate.State, nodes map[string]*corev1.Node, index nodestate.Index, now time.Time) bool {
	var lost, left int
	running, removed := sets.New[*corev1.Node](), sets.New[*corev1.Node]()
	for _, pool := range pools {
		lost += missingNodes(pool, index, len(nodes) == 0, now)
		for i := range pool.Instances {
			if instance := &pool.Instances[i]; instance.State != api.InstanceTerminating && !pool.Machine(instance.ID).Dead {
				running.Insert(index.WithProviderID(instance.ProviderID))
			}
		}
		for _, removal := range pool.Removals {
			if removal.Outcome != api.RemovalNoEffect {
				removed.Insert(index.WithProviderID(removal.ProviderID))
			}
		}
	}
	for _, node := range nodes {
		switch {
		case running.Has(node):
			left++
		case removed.Has(node):
		case nodestate.Ready(node) || clouds.ProviderOf(node.Spec.ProviderID) != provider || starting(node, now):
			left++
		default:
			lost++
		}
	}
	return liveness.Losses{Lost: lost, Ready: left}.Most()
}

// MostNodesUnready weighs the nodes that have stopped being Ready against those that are.
func MostNodesUnready(nodes map[string]*corev1.Node, now time.Time) bool {
	var unready, ready int
	for _, node := range nodes {
		if nodestate.Ready(node) {
			ready++
		} else if !starting(node, now) {
			unready++
		}
	}
	return liveness.Losses{Lost: unready, Ready: ready}.Most()
}

// starting reports whether a Node's kubelet is alive, and too new for NotReady to mean a fault.
func starting(node *corev1.Node, now time.Time) bool {
	const startupTime = 5 * time.Minute
	return nodestate.Readiness(node) == corev1.ConditionFalse && now.Sub(node.CreationTimestamp.Time) < startupTime
}

// missingNodes counts a pool's machines that have or may have lost their Node. A pool that has never had a
// Node here may be another cluster's, so it counts only if this cluster has no Node at all.
func missingNodes(pool *poolstate.State, index nodestate.Index, noNodes bool, now time.Time) (missing int) {
	inCluster := noNodes
	for i := range pool.Instances {
		instance := &pool.Instances[i]
		hasNode := index.WithProviderID(instance.ProviderID) != nil
		inCluster = inCluster || hasNode || instance.NodeName != ""
		switch {
		case hasNode || instance.State == api.InstanceTerminating || pool.RemovalIssued(instance.ID):
		case instance.NodeName != "", !instance.Ordered && instance.State != api.InstanceFailed && pool.Overdue(instance, now):
			missing++
		}
	}
	if !inCluster {
		return 0
	}
	return missing
}
