package webhook

import (
	"encoding/json"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// skipped hides a field that holds quantities. No repair reads them, and one such as 1e-999999999 takes hours to parse.
type skipped struct{}

// decodeClaim leaves out the status and the requested size.
func decodeClaim(raw []byte) (*corev1.PersistentVolumeClaim, error) {
	var claim struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			corev1.PersistentVolumeClaimSpec
			Resources skipped `json:"resources"`
		} `json:"spec"`
	}
	err := json.Unmarshal(raw, &claim)
	return &corev1.PersistentVolumeClaim{ObjectMeta: claim.Metadata, Spec: claim.Spec.PersistentVolumeClaimSpec}, err
}

// decodeVolume leaves out the capacity, and the status, which the API server discards on a create.
func decodeVolume(raw []byte) (*corev1.PersistentVolume, error) {
	var volume struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			corev1.PersistentVolumeSpec
			Capacity skipped `json:"capacity"`
		} `json:"spec"`
	}
	err := json.Unmarshal(raw, &volume)
	return &corev1.PersistentVolume{ObjectMeta: volume.Metadata, Spec: volume.Spec.PersistentVolumeSpec}, err
}

const affinityPath = "/spec/nodeAffinity"

// annotationPatch names only the annotations that change.
func annotationPatch(before, after map[string]string) []jsonpatch.Operation {
	// Strings always encode, and CreatePatch fails only on what is not JSON.
	original, _ := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: before}})
	changed, _ := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: after}})
	patch, _ := jsonpatch.CreatePatch(original, changed)
	return patch
}

func affinityPatch(affinity *corev1.VolumeNodeAffinity) jsonpatch.Operation {
	if affinity == nil {
		return jsonpatch.NewOperation("remove", affinityPath, nil)
	}
	return jsonpatch.NewOperation("replace", affinityPath, affinity)
}
