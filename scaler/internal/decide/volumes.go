package decide

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// holderHints name the node of a local volume that has no affinity.
var holderHints = []string{"localdisk.csi.acstor.io/selected-node", "localdisk.csi.acstor.io/selected-initial-node"}

// LocalData finds the volumes, bound or retained, whose data is or may be on a node.
type LocalData struct {
	// byValue is keyed by the names and label values that a volume's affinity lists.
	byValue map[string][]*corev1.PersistentVolume
	// unlisted holds volumes with an affinity term that lists no value, and so could match any node.
	unlisted []*corev1.PersistentVolume
	// byHolder is for volumes without affinity, by node name.
	byHolder map[string]string
}

// FindLocalData indexes the view's volumes.
func FindLocalData(view *cluster.View) *LocalData {
	data := &LocalData{byValue: map[string][]*corev1.PersistentVolume{}, byHolder: map[string]string{}}
	for _, volume := range view.Volumes {
		if volume.Spec.ClaimRef == nil || !pins.KeepsNode(view, volume) {
			continue
		}
		terms := cluster.Terms(volume.Spec.NodeAffinity)
		for _, term := range terms {
			data.index(volume, term)
		}
		if terms == nil {
			data.byHolder[holder(view, volume)] = volume.Name
		}
	}
	data.notePods(view)
	delete(data.byHolder, "")
	return data
}

// notePods finds the data of a hostPath volume that names no node: it is wherever its pods run.
func (d *LocalData) notePods(view *cluster.View) {
	for pod := range view.Pods.All() {
		for _, volume := range view.VolumesOf(pod) {
			if volume.Spec.NodeAffinity == nil && pins.NodeLocal(volume) && !pod.GoesWithNode() {
				d.byHolder[pod.NodeName] = cmp.Or(min(d.byHolder[pod.NodeName], volume.Name), volume.Name)
			}
		}
	}
}

func (d *LocalData) index(volume *corev1.PersistentVolume, term corev1.NodeSelectorTerm) {
	listed := false
	for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
		if requirement.Operator == corev1.NodeSelectorOpIn {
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
	if claim := view.Claims[cluster.ClaimOf(volume)]; claim != nil {
		return claim.Annotations[pins.SelectedNode]
	}
	return ""
}

// On names a volume that the node holds, or returns "".
func (d *LocalData) On(node *corev1.Node) string {
	if held := d.allOn(node); len(held) > 0 {
		return slices.Min(held)
	}
	return ""
}

func (d *LocalData) allOn(node *corev1.Node) (held []string) {
	if volume := d.byHolder[node.Name]; volume != "" {
		held = append(held, volume)
	}
	check := func(volumes []*corev1.PersistentVolume) {
		for _, volume := range volumes {
			if matches, err := nodeaffinity.NewLazyErrorNodeSelector(volume.Spec.NodeAffinity.Required).Match(node); matches || err != nil {
				held = append(held, volume.Name)
			}
		}
	}
	check(d.unlisted)
	check(d.byValue[node.Name])
	for _, value := range node.Labels {
		check(d.byValue[value])
	}
	return held
}

// Orphaned names a node-local volume whose node is not among these, or returns "".
func (d *LocalData) Orphaned(nodes map[string]*corev1.Node) string {
	orphaned := sets.New(slices.Collect(maps.Values(d.byHolder))...)
	for _, volumes := range d.byValue {
		for _, volume := range volumes {
			orphaned.Insert(volume.Name)
		}
	}
	for _, node := range nodes {
		orphaned.Delete(d.allOn(node)...)
	}
	if len(orphaned) == 0 {
		return ""
	}
	return sets.List(orphaned)[0]
}

// OnDeletedNode names a volume that lists one of a deleted Node's names, or returns "". That Node's other
// labels are unknown, so the rest of the affinity is not checked.
func (d *LocalData) OnDeletedNode(names ...string) string {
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

// StorageInUse says what storage is still tied to a node whose pods have left, or returns "".
func StorageInUse(view *cluster.View, node string) string {
	for _, attachment := range view.Attachments {
		if attachment.Spec.NodeName == node {
			return "a disk is still attached"
		}
	}
	for _, claim := range view.Claims {
		// The scheduler holds a pod for this node, unbound, while the claim is provisioned.
		if claim.Spec.VolumeName == "" && claim.Annotations[pins.SelectedNode] == node && claim.DeletionTimestamp == nil {
			return "a volume is being provisioned for it"
		}
	}
	return ""
}
