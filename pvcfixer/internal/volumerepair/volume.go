package volumerepair

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
)

func marked(volume *corev1.PersistentVolume, record *api.VolumeRepair) bool {
	return volume != nil && volume.Annotations[pins.RetainedBy] == string(record.UID)
}

func retained(volume *corev1.PersistentVolume, record *api.VolumeRepair) bool {
	return marked(volume, record) && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

func retain(volume *corev1.PersistentVolume, record *api.VolumeRepair) {
	volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	metav1.SetMetaDataAnnotation(&volume.ObjectMeta, pins.RetainedBy, string(record.UID))
}

// unretain undoes retain, and what the provisioner did in answer to it.
func unretain(volume *corev1.PersistentVolume, record *api.VolumeRepair) {
	original := &record.Spec.Volume
	if retained(volume, record) {
		volume.Spec.PersistentVolumeReclaimPolicy = original.Spec.PersistentVolumeReclaimPolicy
	}
	delete(volume.Annotations, pins.RetainedBy)
	for _, finalizer := range original.Finalizers {
		if pins.IsReclaimFinalizer(finalizer) && volume.DeletionTimestamp == nil && !slices.Contains(volume.Finalizers, finalizer) {
			volume.Finalizers = append(volume.Finalizers, finalizer)
		}
	}
}

// journalled is a volume less what the API server keeps for itself.
func journalled(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	volume = volume.DeepCopy()
	return &corev1.PersistentVolume{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"},
		ObjectMeta: metav1.ObjectMeta{
			Name: volume.Name, GenerateName: volume.GenerateName, UID: volume.UID, Labels: volume.Labels, Annotations: volume.Annotations,
			OwnerReferences: volume.OwnerReferences, Finalizers: volume.Finalizers,
		},
		Spec: volume.Spec,
	}
}

// originalOf is what the journal should hold: the live volume as it would be without this repair.
// So an edit made during the repair, such as a resize, survives it.
func originalOf(live *corev1.PersistentVolume, record *api.VolumeRepair) *corev1.PersistentVolume {
	original := journalled(live)
	if marked(live, record) {
		unretain(original, record)
		original.Finalizers = record.Spec.Volume.Finalizers
	}
	return original
}

// replacementOf keeps the claim's UID, which binds the two again, and is Retain until they are.
func replacementOf(record *api.VolumeRepair) *corev1.PersistentVolume {
	replacement := record.Spec.Volume.DeepCopy()
	replacement.UID = ""
	replacement.Finalizers = slices.DeleteFunc(replacement.Finalizers, pins.IsReclaimFinalizer)
	replacement.Spec.NodeAffinity = record.Spec.NodeAffinity.DeepCopy()
	retain(replacement, record)
	return replacement
}

// standsIn reports whether the volume offers the original's data to the original's claim.
func standsIn(volume *corev1.PersistentVolume, record *api.VolumeRepair) bool {
	return volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == record.Spec.Claim.UID &&
		equality.Semantic.DeepEqual(volume.Spec.PersistentVolumeSource, record.Spec.Volume.Spec.PersistentVolumeSource)
}

func hasNewAffinity(volume *corev1.PersistentVolume, record *api.VolumeRepair) bool {
	return equality.Semantic.DeepEqual(volume.Spec.NodeAffinity, record.Spec.NodeAffinity)
}
