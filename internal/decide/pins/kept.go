package pins

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// The marks on a volume whose claim was released or recreated.
const (
	// KeptLabel is "true".
	KeptLabel = "unmoor.io/kept"
	// KeptFor is an annotation that names the claim, as NAMESPACE/NAME.
	KeptFor = "unmoor.io/kept-for"
	// MissingOn is an annotation that names the node, if that lived on and had lost the volume's data.
	MissingOn = "unmoor.io/missing-on"
	// SetAsideFor is an annotation that names the volume which a restore put in this one's place.
	SetAsideFor = "unmoor.io/set-aside-for"
)

// NoClaim is the UID in the claimRef of a host volume that Unmoor has made again. No claim can have it, so no
// pod can mount that volume until a person restores it. The chart's admission policy admits no other form.
const NoClaim = "unmoor.io/no-claim"

// HostPath returns the path of a local or hostPath volume, or "".
func HostPath(volume *corev1.PersistentVolume) string {
	switch {
	case volume.Spec.Local != nil:
		return volume.Spec.Local.Path
	case volume.Spec.HostPath != nil:
		return volume.Spec.HostPath.Path
	}
	return ""
}

// AwaitsPerson reports whether Unmoor may not bind the volume.
func AwaitsPerson(volume *corev1.PersistentVolume) bool {
	return volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == NoClaim
}

// MarkKept labels a volume as kept for the claim.
func MarkKept(volume *corev1.PersistentVolume, claim cluster.Key) {
	metav1.SetMetaDataLabel(&volume.ObjectMeta, KeptLabel, "true")
	metav1.SetMetaDataAnnotation(&volume.ObjectMeta, KeptFor, claim.String())
	delete(volume.Annotations, SetAsideFor)
}

// UnmarkKept undoes MarkKept, and a person's decision to give the volume's data up.
func UnmarkKept(volume *corev1.PersistentVolume) {
	delete(volume.Labels, KeptLabel)
	for _, key := range []string{KeptFor, MissingOn, SetAsideFor, RetainedBy, SeenWhileWell, ZoneIsGone} {
		delete(volume.Annotations, key)
	}
	if givesUp(volume.Annotations[OnNodeLoss]) {
		delete(volume.Annotations, OnNodeLoss)
	}
}

// KeptClaim returns the claim that a volume was kept for, or the zero key.
func KeptClaim(volume *corev1.PersistentVolume) cluster.Key {
	if volume.Labels[KeptLabel] != "true" {
		return cluster.Key{}
	}
	namespace, name, _ := strings.Cut(volume.Annotations[KeptFor], "/")
	return cluster.Key{Namespace: namespace, Name: name}
}

// KeptVolume is a volume that was kept when its claim was given up.
type KeptVolume struct {
	Volume string
	Claim  cluster.Key
	// ReturnedNode names a Node that the volume's pin matches again, or is empty. It may be a new
	// machine under the old name.
	ReturnedNode string
}

// Kept lists the volumes that were kept when their node was lost and that no claim is bound to, by name.
func Kept(view *cluster.View) []KeptVolume { return keptVolumes(view, false) }

// SetAside lists the volumes that a restore has kept. Their nodes never left, and to put one back undoes that restore.
func SetAside(view *cluster.View) []KeptVolume { return keptVolumes(view, true) }

// ReplacesInstances names the claim's operator if that would take a kept volume for the data of another, newer instance.
func ReplacesInstances(claim *corev1.PersistentVolumeClaim) string {
	if rule := ownerByClaim(claim); rule.replacesInstance {
		return rule.name
	}
	return ""
}

// RestoringClaim is the annotation in which a restore keeps the claim that it has deleted and will create again.
const RestoringClaim = "unmoor.io/restoring-claim"

// CannotRestore says why a restore of the volume would be refused for the sake of its claim, or returns "".
func CannotRestore(view *cluster.View, kept KeptVolume) string {
	const read = "To read the data, bind the volume to a claim of another name."
	switch claim := view.Claims[kept.Claim]; {
	case view.Volumes[kept.Volume].Annotations[RestoringClaim] != "":
	case claim == nil || claim.DeletionTimestamp != nil:
		return "That claim no longer exists. " + read
	case ReplacesInstances(claim) != "":
		return "It cannot be put back, since " + ReplacesInstances(claim) + " has replaced that instance. " + read
	}
	return ""
}

func keptVolumes(view *cluster.View, setAside bool) []KeptVolume {
	var kept []KeptVolume
	nodes := newNodeIndex(view.Nodes)
	for _, volume := range view.Volumes {
		if volume.Labels[KeptLabel] != "true" || volume.Status.Phase == corev1.VolumeBound || (volume.Annotations[SetAsideFor] != "") != setAside {
			continue
		}
		kept = append(kept, KeptVolume{Volume: volume.Name, Claim: KeptClaim(volume)})
		if volume.Annotations[MissingOn] == "" {
			kept[len(kept)-1].ReturnedNode = pinnedNode(volume, driverIn(view, volume), nodes)
		}
	}
	slices.SortFunc(kept, func(a, b KeptVolume) int { return cmp.Compare(a.Volume, b.Volume) })
	return kept
}

// pinnedNode names an existing node that a volume is pinned to, or returns "".
func pinnedNode(volume *corev1.PersistentVolume, driver driver, nodes *nodeIndex) string {
	for _, term := range cluster.Terms(volume.Spec.NodeAffinity) {
		pins := driver.labelPins(term)
		if len(pins) == 0 || nodes.missing(pins) != nil {
			continue
		}
		for _, ref := range refsOf(pins[0]) {
			if node := nodes.find(ref); node != nil {
				return node.Name
			}
		}
	}
	return ""
}
