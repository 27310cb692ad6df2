package pins

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
)

// Apply returns the view as it will be once the repairs that Decide gave for it have landed.
// A released claim is a new, unbound one. The input is left as it is.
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
		case ReleaseClaim:
			volume := *corrected.Volumes[repair.Volume]
			volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			volume.Status.Phase = corev1.VolumeReleased
			corrected.Volumes[repair.Volume] = &volume
			corrected.Claims[repair.Claim] = newClaim(view, view.Claims[repair.Claim], repair.Successor.template)
		case Report:
		}
	}
	return &corrected
}

// Strip carries StripSelectedNode out on a claim, and keeps what it removed.
func Strip(claim *corev1.PersistentVolumeClaim, now time.Time) {
	claim.Annotations[RemovedSelectedNode] = claim.Annotations[SelectedNode]
	claim.Annotations[RepairedAt] = now.UTC().Format(time.RFC3339)
	delete(claim.Annotations, SelectedNode)
}

func newClaim(view *cluster.View, old, template *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: old.Namespace, Name: old.Name, UID: old.UID + "-successor", OwnerReferences: old.OwnerReferences,
			Labels: template.Labels, Annotations: template.Annotations,
		},
		Spec:   template.Spec,
		Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending},
	}
	if !storagehelpers.PersistentVolumeClaimHasClass(claim) {
		claim.Spec.StorageClassName = old.Spec.StorageClassName
		if class := defaultClass(view); class != nil {
			claim.Spec.StorageClassName = &class.Name
		}
	}
	return claim
}

// defaultClass picks as the API server does: the newest default, then the first by name.
func defaultClass(view *cluster.View) *storagev1.StorageClass {
	var chosen *storagev1.StorageClass
	for _, name := range slices.Sorted(maps.Keys(view.Classes)) {
		class := view.Classes[name]
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if isDefault && (chosen == nil || class.CreationTimestamp.After(chosen.CreationTimestamp.Time)) {
			chosen = class
		}
	}
	return chosen
}
