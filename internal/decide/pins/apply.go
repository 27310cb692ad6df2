package pins

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
)

// Apply returns the view as it will be once the repairs that Decide gave for it have landed.
// A released or recreated claim is a new, unbound one. The input is left as it is.
func Apply(view *cluster.View, repairs []Repair) *cluster.View {
	if !slices.ContainsFunc(repairs, func(repair Repair) bool { return repair.Action != Report }) {
		return view
	}
	corrected := *view
	corrected.Claims, corrected.Volumes = maps.Clone(view.Claims), maps.Clone(view.Volumes)
	for _, repair := range repairs {
		switch repair.Action {
		case StripSelectedNode:
			claim := *corrected.Claims[repair.Claim]
			claim.Annotations = maps.Clone(claim.Annotations)
			delete(claim.Annotations, SelectedNode)
			corrected.Claims[repair.Claim] = &claim
		case RewriteAffinity:
			volume := *corrected.Volumes[repair.Volume]
			volume.Spec.NodeAffinity = repair.NodeAffinity
			corrected.Volumes[repair.Volume] = &volume
		case ReleaseClaim, RecreateClaim:
			volume := *corrected.Volumes[repair.Volume]
			volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			volume.Status.Phase = corev1.VolumeReleased
			corrected.Volumes[repair.Volume] = &volume
			corrected.Claims[repair.Claim] = newClaim(view, view.Claims[repair.Claim], repair.Successor)
		}
	}
	return &corrected
}

// newClaim follows the owner's template where the view has it, and the old claim otherwise.
func newClaim(view *cluster.View, old *corev1.PersistentVolumeClaim, successor *Successor) *corev1.PersistentVolumeClaim {
	claim := RecreatedClaim(old)
	claim.UID, claim.Status.Phase = old.UID+"-successor", corev1.ClaimPending
	if successor != nil && successor.template != nil {
		claim.Labels, claim.Annotations, claim.Spec = successor.template.Labels, successor.template.Annotations, successor.template.Spec
	}
	if !storagehelpers.PersistentVolumeClaimHasClass(claim) {
		claim.Spec.StorageClassName = old.Spec.StorageClassName
		if class := DefaultClass(view.Classes); class != nil {
			claim.Spec.StorageClassName = &class.Name
		}
	}
	return claim
}
