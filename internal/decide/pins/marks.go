package pins

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// SeenWhileWell holds the Release or Recreate that Unmoor saw on a volume while its node was well.
// Such a value was not set for this outage, so it is a policy like the class's and lifts no hold.
const SeenWhileWell = "unmoor.io/on-node-loss-seen"

// Decided reports whether a person has given the volume's data up in this outage.
func Decided(volume *corev1.PersistentVolume) bool {
	value := volume.Annotations[OnNodeLoss]
	return givesUp(value) && value != volume.Annotations[SeenWhileWell]
}

// Marks returns, for each volume whose SeenWhileWell must change, its new value, or "" to remove it.
func Marks(view *cluster.View, policy Policy) map[string]string {
	// A Node that stays in a lost zone is no sign that the zone is back.
	ready := maps.Clone(view.Nodes)
	maps.DeleteFunc(ready, func(_ string, node *corev1.Node) bool { return !nodestate.Ready(node) })
	marks, nodes, workloads := map[string]string{}, newNodeIndex(ready), newWorkloadIndex(view)
	for _, volume := range view.Volumes {
		mark, value := volume.Annotations[SeenWhileWell], volume.Annotations[OnNodeLoss]
		if claim := volume.Spec.ClaimRef; claim != nil && !policy.Covers(view, claim.Namespace) {
			continue
		}
		switch {
		case nodes.givenUpWithZone(volume):
		case Decided(volume) && !workloads.awaitsMount(volume) && nodes.serve(volume, driverIn(view, volume)):
			marks[volume.Name] = value
		case mark != "" && (mark != value || !givesUp(value)):
			marks[volume.Name] = ""
		}
	}
	return marks
}

// serve reports whether a Ready node satisfies the volume's pins. A volume may have none.
func (n *nodeIndex) serve(volume *corev1.PersistentVolume, driver driver) bool {
	up := func(ref NodeRef) bool {
		node := n.find(ref)
		return node != nil && nodestate.Ready(node)
	}
	terms := cluster.Terms(volume.Spec.NodeAffinity)
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(append(driver.labelPins(term), cluster.Filter(term.MatchFields, IsNodePin)...), func(pin corev1.NodeSelectorRequirement) bool {
			return !slices.ContainsFunc(refsOf(pin), up)
		})
	})
}
