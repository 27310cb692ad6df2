package pins

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Ephemeral reports whether the claim is a pod's ephemeral volume, which goes with that pod.
func Ephemeral(claim *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner != nil && owner.Kind == "Pod"
}

// Strip carries StripSelectedNode out on a claim, and keeps what it removed.
func Strip(claim *corev1.PersistentVolumeClaim, now time.Time) {
	claim.Annotations[RemovedSelectedNode] = claim.Annotations[SelectedNode]
	claim.Annotations[RepairedAt] = now.UTC().Format(time.RFC3339)
	delete(claim.Annotations, SelectedNode)
}

// WithProvisioner reports whether the claim is unbound and has been handed to a provisioner, which may be making its disk.
func WithProvisioner(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" &&
		(claim.Annotations[storagehelpers.AnnStorageProvisioner] != "" || claim.Annotations[storagehelpers.AnnBetaStorageProvisioner] != "")
}

// RecreatedClaim returns the manifest that RecreateClaim creates: the old claim as its author wrote
// it, but empty. Pass the whole claim, since the view's lacks most annotations.
func RecreatedClaim(old *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	old = old.DeepCopy()
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: old.Namespace, Name: old.Name, Labels: old.Labels, Annotations: old.Annotations, OwnerReferences: old.OwnerReferences,
		},
		Spec: old.Spec,
	}
	claim.Spec.VolumeName, claim.Spec.DataSource, claim.Spec.DataSourceRef = "", nil, nil
	maps.DeleteFunc(claim.Annotations, func(key, _ string) bool {
		switch domain, _, _ := strings.Cut(key, "/"); domain {
		case "pv.kubernetes.io", "volume.kubernetes.io", "volume.beta.kubernetes.io", "unmoor.io":
			return key != corev1.BetaStorageClassAnnotation && key != OnNodeLoss && key != FailoverAfter
		}
		return false
	})
	return claim
}

// DefaultClass picks as the API server does: the newest default, then the first by name. It returns nil if there is none.
func DefaultClass(classes map[string]*storagev1.StorageClass) *storagev1.StorageClass {
	var chosen *storagev1.StorageClass
	for _, class := range classes {
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if isDefault && (chosen == nil || chosen.CreationTimestamp.Before(&class.CreationTimestamp) ||
			chosen.CreationTimestamp.Equal(&class.CreationTimestamp) && class.Name < chosen.Name) {
			chosen = class
		}
	}
	return chosen
}

// Provisions reports whether the class, which may be nil, makes volumes.
func Provisions(class *storagev1.StorageClass) bool {
	return class != nil && class.Provisioner != "" && class.Provisioner != storagehelpers.NotSupportedProvisioner
}
