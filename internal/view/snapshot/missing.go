package snapshot

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

// missingKinds warns of each kind that the snapshot's objects refer to and that it has none of.
func missingKinds(view *cluster.View) []string {
	var warnings []string
	check := func(resource cluster.Resource, count int, referredTo bool) {
		if count == 0 && referredTo {
			warnings = append(warnings, fmt.Sprintf(
				"the snapshot has no %s, though its objects refer to some, so the answer may be wrong; add the output of `%s`",
				resource, terminal.Command("kubectl", "get", string(resource), "-A", "-o", "yaml")))
		}
	}
	check(cluster.Claims, len(view.Claims),
		some(view.Pods.All(), func(pod *cluster.Pod) bool { return len(pod.Claims) > 0 }) ||
			some(maps.Values(view.Volumes), func(pv *corev1.PersistentVolume) bool { return pv.Spec.ClaimRef != nil }))
	check(cluster.Volumes, len(view.Volumes),
		len(view.Attachments) > 0 ||
			some(maps.Values(view.Claims), func(claim *corev1.PersistentVolumeClaim) bool { return claim.Spec.VolumeName != "" }))
	check(cluster.Classes, len(view.Classes),
		some(maps.Values(view.Claims), func(claim *corev1.PersistentVolumeClaim) bool {
			return volume.GetPersistentVolumeClaimClass(claim) != ""
		}) ||
			some(maps.Values(view.Volumes), func(pv *corev1.PersistentVolume) bool { return volume.GetPersistentVolumeClass(pv) != "" }))
	check(cluster.Capacities, len(view.Capacities), some(maps.Values(view.Classes), func(class *storagev1.StorageClass) bool {
		driver := view.CSIDrivers[class.Provisioner]
		return driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false)
	}))
	check(cluster.StatefulSets, len(view.StatefulSets), some(view.Pods.All(), func(pod *cluster.Pod) bool { return pod.OwnedBy("StatefulSet") }))
	check(cluster.DaemonSets, len(view.DaemonSets), some(view.Pods.All(), func(pod *cluster.Pod) bool { return pod.OwnedBy("DaemonSet") }))
	check(cluster.Namespaces, len(view.Namespaces), some(view.Pods.All(), selectsNamespaces))
	// Rancher's bundles have every volume, and the claims and pods of only a few namespaces.
	absent := map[string]bool{}
	for _, pv := range view.Volumes {
		if pv.Spec.ClaimRef != nil && pv.Status.Phase == corev1.VolumeBound {
			absent[pv.Spec.ClaimRef.Namespace] = true
		}
	}
	for _, claim := range view.Claims {
		delete(absent, claim.Namespace)
	}
	if len(absent) > 0 && len(view.Claims) > 0 {
		warnings = append(warnings, fmt.Sprintf("the snapshot has volumes but no claims of the namespaces %.200s, so it says nothing of their pods; add the output of `kubectl get pods,pvc,sts -A -o yaml`",
			strings.Join(slices.Sorted(maps.Keys(absent)), ", ")))
	}
	return warnings
}

func selectsNamespaces(pod *cluster.Pod) bool {
	if pod.Affinity == nil {
		return false
	}
	var terms []corev1.PodAffinityTerm
	if near := pod.Affinity.PodAffinity; near != nil {
		terms = append(terms, near.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	if apart := pod.Affinity.PodAntiAffinity; apart != nil {
		terms = append(terms, apart.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool { return term.NamespaceSelector.Size() > 0 })
}

func some[V any](objects iter.Seq[V], matches func(V) bool) bool {
	for object := range objects {
		if matches(object) {
			return true
		}
	}
	return false
}
