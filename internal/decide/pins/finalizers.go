package pins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// VolumeProtection is the finalizer that keeps a volume while it is bound.
const VolumeProtection = "kubernetes.io/pv-protection"

// IsReclaimFinalizer reports whether a provisioner keeps this finalizer only while the policy is Delete.
func IsReclaimFinalizer(finalizer string) bool {
	return finalizer == storagehelpers.PVDeletionProtectionFinalizer || finalizer == storagehelpers.PVDeletionInTreeProtectionFinalizer
}

// IsAttacherFinalizer reports whether it keeps a volume while that is attached.
func IsAttacherFinalizer(finalizer string) bool {
	return strings.HasPrefix(finalizer, "external-attacher/")
}

// ForeignVolumeFinalizer returns one that could keep the deleted volume for ever, or "".
func ForeignVolumeFinalizer(volume *corev1.PersistentVolume) string {
	return firstBut(volume.Finalizers, func(finalizer string) bool {
		return finalizer == VolumeProtection || IsReclaimFinalizer(finalizer) || IsAttacherFinalizer(finalizer)
	})
}

// ForeignClaimFinalizer returns one that could keep the deleted claim for ever, or "".
func ForeignClaimFinalizer(claim *corev1.PersistentVolumeClaim) string {
	return firstBut(claim.Finalizers, func(finalizer string) bool { return finalizer == "kubernetes.io/pvc-protection" })
}

func firstBut(finalizers []string, known func(string) bool) string {
	if at := slices.IndexFunc(finalizers, func(finalizer string) bool { return !known(finalizer) }); at >= 0 {
		return finalizers[at]
	}
	return ""
}
