package pins

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// nodeKeyNames are how per-node labels end by convention.
var nodeKeyNames = []string{"node", "nodename", "nodeid", "hostname"}

// IsNodePin reports whether a requirement, on a label or a field, lists single nodes.
func IsNodePin(requirement corev1.NodeSelectorRequirement) bool {
	return listsValues(requirement) && (requirement.Key == metav1.ObjectNameField || isNodeKey(requirement.Key))
}

func isNodeKey(label string) bool { return slices.Contains(nodeKeyNames, path.Base(label)) }

func listsValues(requirement corev1.NodeSelectorRequirement) bool {
	return requirement.Operator == corev1.NodeSelectorOpIn && len(requirement.Values) > 0
}

// isPin is IsNodePin for a volume of this driver. Where a pin would be dropped without asking,
// the label must be known: a name that merely follows the convention may mean something else.
func (d driver) isPin(requirement corev1.NodeSelectorRequirement) bool {
	_, known := nodeKeys[requirement.Key]
	return IsNodePin(requirement) && (known || requirement.Key == corev1.LabelHostname || !d.offNode())
}

// isCustomPin reports whether a requirement may pin node-local data by a label of the
// administrator's choice, as local-path and OpenEBS allow. Labels of whole groups of nodes do not.
func isCustomPin(requirement corev1.NodeSelectorRequirement) bool {
	domain, name := path.Split(requirement.Key)
	return listsValues(requirement) && !strings.HasSuffix(domain, "kubernetes.io/") && name != "zone" && name != "region"
}

// labelPins returns the requirements by which a term ties a volume to single nodes.
func (d driver) labelPins(term corev1.NodeSelectorTerm) []corev1.NodeSelectorRequirement {
	pins := cluster.Filter(term.MatchExpressions, d.isPin)
	if len(pins) == 0 && d.place == nodeLocal {
		return cluster.Filter(term.MatchExpressions, isCustomPin)
	}
	return pins
}

// lostNodes returns the nodes that strand a volume, or nil unless every term has a pin whose nodes
// are all missing. byField means that some term has only matchFields for that, which the scheduler ignores.
func lostNodes(affinity *corev1.VolumeNodeAffinity, driver driver, nodes *nodeIndex) (lost []NodeRef, byField bool) {
	for _, term := range cluster.Terms(affinity) {
		missing := nodes.missing(driver.labelPins(term))
		if missing == nil {
			missing, byField = nodes.missing(cluster.Filter(term.MatchFields, IsNodePin)), true
		}
		if missing == nil {
			return nil, false
		}
		lost = append(lost, missing...)
	}
	return lost, byField
}

// missing returns the nodes of those pins that no node satisfies.
func (n *nodeIndex) missing(pins []corev1.NodeSelectorRequirement) (missing []NodeRef) {
	for _, pin := range pins {
		if refs := refsOf(pin); !slices.ContainsFunc(refs, func(ref NodeRef) bool { return n.find(ref) != nil }) {
			missing = append(missing, refs...)
		}
	}
	return missing
}

func refsOf(pin corev1.NodeSelectorRequirement) []NodeRef {
	refs := make([]NodeRef, len(pin.Values))
	for i, value := range pin.Values {
		refs[i].Value = value
		if pin.Key != metav1.ObjectNameField {
			refs[i].Label = pin.Key
		}
	}
	return refs
}

// recordedNodes returns the node names that others have noted for a volume, beside its pin.
func recordedNodes(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (recorded []NodeRef) {
	for _, name := range []string{claim.Annotations[SelectedNode], volume.Annotations["local.path.provisioner/selected-node"], ownerNode(volume)} {
		if ref := (NodeRef{Value: name}); name != "" && !slices.Contains(recorded, ref) {
			recorded = append(recorded, ref)
		}
	}
	return recorded
}

// ownerNode names the Node that owns a volume, as the local static provisioner can arrange. The
// garbage collector deletes such a volume when its Node goes.
func ownerNode(volume *corev1.PersistentVolume) string {
	for _, owner := range volume.OwnerReferences {
		if owner.APIVersion == "v1" && owner.Kind == "Node" {
			return owner.Name
		}
	}
	return ""
}
