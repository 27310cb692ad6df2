package decide

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
)

const selectedNode = "volume.kubernetes.io/selected-node"

// holderHints name the node of a local volume that has no affinity.
var holderHints = []string{"localdisk.csi.acstor.io/selected-node", "localdisk.csi.acstor.io/selected-initial-node"}

// LocalData finds the volumes, bound or retained, whose data is or may be on a node.
type LocalData struct {
	// byValue is keyed by the names and label values that a volume's affinity lists.
	byValue map[string][]*corev1.PersistentVolume
	// unlisted holds volumes with a term that lists none.
	unlisted []*corev1.PersistentVolume
	byHolder map[string]string
}

// FindLocalData indexes the view's volumes.
func FindLocalData(view *cluster.View) *LocalData {
	data := &LocalData{byValue: map[string][]*corev1.PersistentVolume{}, byHolder: map[string]string{}}
	for _, volume := range view.Volumes {
		if volume.Spec.ClaimRef == nil || !pins.NodeLocal(volume) {
			continue
		}
		if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
			for _, term := range affinity.Required.NodeSelectorTerms {
				data.index(volume, term)
			}
		} else {
			data.byHolder[holder(view, volume)] = volume.Name
		}
	}
	delete(data.byHolder, "")
	return data
}

func (d *LocalData) index(volume *corev1.PersistentVolume, term corev1.NodeSelectorTerm) {
	listed := false
	for _, requirements := range [][]corev1.NodeSelectorRequirement{term.MatchExpressions, term.MatchFields} {
		for _, requirement := range requirements {
			if requirement.Operator != corev1.NodeSelectorOpIn {
				continue
			}
			listed = true
			for _, value := range requirement.Values {
				d.byValue[value] = append(d.byValue[value], volume)
			}
		}
	}
	if !listed {
		d.unlisted = append(d.unlisted, volume)
	}
}

func holder(view *cluster.View, volume *corev1.PersistentVolume) string {
	for _, hint := range holderHints {
		if name := volume.Annotations[hint]; name != "" {
			return name
		}
		if csi := volume.Spec.CSI; csi != nil && csi.VolumeAttributes[hint] != "" {
			return csi.VolumeAttributes[hint]
		}
	}
	if claim := view.Claims[cluster.Key{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name}]; claim != nil {
		return claim.Annotations[selectedNode]
	}
	return ""
}

// On names a volume that the node holds, or returns "".
func (d *LocalData) On(node *corev1.Node) string {
	found := d.byHolder[node.Name]
	check := func(volumes []*corev1.PersistentVolume) {
		for _, volume := range volumes {
			matches, err := nodeaffinity.NewLazyErrorNodeSelector(volume.Spec.NodeAffinity.Required).Match(node)
			if (matches || err != nil) && (found == "" || volume.Name < found) {
				found = volume.Name
			}
		}
	}
	check(d.unlisted)
	check(d.byValue[node.Name])
	for _, value := range node.Labels {
		check(d.byValue[value])
	}
	return found
}

// Under names a volume that lists one of a deleted Node's names, or returns "". That Node's other
// labels are unknown, so the rest of the affinity is not checked.
func (d *LocalData) Under(names ...string) string {
	for _, name := range names {
		if volumes := d.byValue[name]; name != "" && len(volumes) > 0 {
			return volumes[0].Name
		}
		if volume := d.byHolder[name]; volume != "" {
			return volume
		}
	}
	return ""
}

// Awaited says what storage is still tied to a node whose pods have left, or returns "".
func Awaited(view *cluster.View, node string) string {
	for _, attachment := range view.Attachments {
		if attachment.Spec.NodeName == node {
			return "a disk is still attached"
		}
	}
	for _, claim := range view.Claims {
		// The scheduler holds a pod for this node, unbound, while the claim is provisioned.
		if claim.Spec.VolumeName == "" && claim.Annotations[selectedNode] == node && claim.DeletionTimestamp == nil {
			return "a volume is being provisioned for it"
		}
	}
	return ""
}
