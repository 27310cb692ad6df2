package pins

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// Mismatch says why the control plane would not bind the claim to a volume that it names, or returns "".
func Mismatch(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	has, wanted := storagehelpers.GetPersistentVolumeClass(volume), storagehelpers.GetPersistentVolumeClaimClass(claim)
	switch size, request := volume.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage(); {
	case has != wanted:
		return fmt.Sprintf("its storage class is %q, and the claim's %q", has, wanted)
	case size.Cmp(*request) < 0:
		return fmt.Sprintf("it has %s, and the claim requests %s", size, request)
	case storagehelpers.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec):
		return "their volumeModes differ"
	case !storagehelpers.CheckAccessModes(claim, volume):
		return fmt.Sprintf("its access modes are %v, and the claim's %v", volume.Spec.AccessModes, claim.Spec.AccessModes)
	case ptr.Deref(volume.Spec.VolumeAttributesClassName, "") != ptr.Deref(claim.Spec.VolumeAttributesClassName, ""):
		return "their volumeAttributesClassNames differ"
	case volume.DeletionTimestamp != nil:
		return "it is being deleted"
	}
	return ""
}
