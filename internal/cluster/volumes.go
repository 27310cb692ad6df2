package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// VolumeOf returns nil if the view lacks the claim or its volume.
func (v *View) VolumeOf(key Key) *corev1.PersistentVolume {
	if claim := v.Claims[key]; claim != nil {
		return v.Volumes[claim.Spec.VolumeName]
	}
	return nil
}

// VolumesOf returns the volumes that the pod's claims name.
func (v *View) VolumesOf(pod *Pod) (volumes []*corev1.PersistentVolume) {
	for _, key := range pod.ClaimKeys() {
		if volume := v.VolumeOf(key); volume != nil {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

// RegisteredDrivers names the CSI drivers that some node has.
func (v *View) RegisteredDrivers() map[string]bool {
	drivers := map[string]bool{}
	for _, node := range v.CSINodes {
		for _, driver := range node.Spec.Drivers {
			drivers[driver.Name] = true
		}
	}
	return drivers
}

// ClaimOf returns the claim in a volume's claimRef, or the zero key.
func ClaimOf(volume *corev1.PersistentVolume) Key {
	if reference := volume.Spec.ClaimRef; reference != nil {
		return Key{Namespace: reference.Namespace, Name: reference.Name}
	}
	return Key{}
}

// Terms returns those of a volume's affinity, which may be nil.
func Terms(affinity *corev1.VolumeNodeAffinity) []corev1.NodeSelectorTerm {
	if affinity == nil || affinity.Required == nil {
		return nil
	}
	return affinity.Required.NodeSelectorTerms
}

// Requirements returns what all of those terms ask of a node's labels.
func Requirements(affinity *corev1.VolumeNodeAffinity) (all []corev1.NodeSelectorRequirement) {
	for _, term := range Terms(affinity) {
		all = append(all, term.MatchExpressions...)
	}
	return all
}

// SingleNode reports whether Kubernetes attaches the volume to no other node until it has been detached.
func SingleNode(volume *corev1.PersistentVolume) bool {
	return !slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(volume.Spec.AccessModes, corev1.ReadOnlyMany)
}
