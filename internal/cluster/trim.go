package cluster

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
)

// Trim returns a shallow copy of the object with only the fields that decisions read, or nil for
// an object that they do not read. Never write a trimmed object back with an update.
func Trim(object client.Object) client.Object {
	if kind := kindOf(object); kind != nil {
		return kind.trim(object)
	}
	return nil
}

// keptAnnotations are prefixes. An allow-list, because annotations can hold whole manifests.
var keptAnnotations = append([]string{
	"volume.kubernetes.io/",
	"volume.beta.kubernetes.io/",
	"pv.kubernetes.io/",
	"storageclass.kubernetes.io/",
	"storageclass.beta.kubernetes.io/",
	"storage.alpha.kubernetes.io/",
	"cluster-autoscaler.kubernetes.io/",
	"karpenter.sh/do-not-disrupt",
	"kubernetes.io/config.mirror",
	"argocd.argoproj.io/tracking-id",
	"meta.helm.sh/",
	"cnpg.io/pvcstatus",
	"local.path.provisioner/selected-node",
	"localdisk.csi.acstor.io/",
}, ownKeys...)

// ownKeys begin Unmoor's annotations, and the ways to misspell them.
var ownKeys = []string{"unmo", "on-node-loss", "failover-after"}

// MayBeOwnKey reports whether an annotation or label may have been meant for Unmoor.
func MayBeOwnKey(key string) bool {
	return slices.ContainsFunc(ownKeys, func(prefix string) bool {
		return len(key) >= len(prefix) && strings.EqualFold(key[:len(prefix)], prefix)
	})
}

// keptParameters are lower-case prefixes of volume attributes and class parameters. Others can hold credentials.
var keptParameters = []string{"skuname", "storageaccounttype", "datalocality", "maxshares", "localdisk.csi.acstor.io/"}

// keepAttributes also keeps the host of an NFS or SMB share, which can be the node itself, and the kind of a vSphere volume.
func keepAttributes(attributes map[string]string) map[string]string {
	kept := keep(attributes, keptParameters)
	for key, value := range attributes {
		if strings.EqualFold(key, "server") || strings.EqualFold(key, "source") || key == "type" && strings.HasPrefix(value, "vSphere") {
			kept = labels.Merge(kept, labels.Set{key: value})
		}
	}
	return kept
}

func keep(entries map[string]string, prefixes []string) map[string]string {
	var kept map[string]string
	for key, value := range entries {
		lower := strings.ToLower(key)
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(lower, prefix) }) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

func trimMeta(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:         meta.Namespace,
		Name:              meta.Name,
		UID:               meta.UID,
		ResourceVersion:   meta.ResourceVersion,
		CreationTimestamp: meta.CreationTimestamp,
		DeletionTimestamp: meta.DeletionTimestamp,
		Labels:            meta.Labels,
		Annotations:       keep(meta.Annotations, keptAnnotations),
		OwnerReferences:   meta.OwnerReferences,
		Finalizers:        meta.Finalizers,
	}
}

func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: trimMeta(&node.ObjectMeta),
		Spec:       corev1.NodeSpec{ProviderID: node.Spec.ProviderID, Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
		Status:     corev1.NodeStatus{Allocatable: shareResources(node.Status.Allocatable), DeclaredFeatures: node.Status.DeclaredFeatures, Addresses: node.Status.Addresses},
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{
				{Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime},
			}
			// These are many, and tell something new only of a node whose disks were taken from it.
			if condition.Status != corev1.ConditionTrue {
				trimmed.Status.VolumesInUse = node.Status.VolumesInUse
			}
		}
	}
	return trimmed
}

// AddressesOf returns the IP addresses at which a Service answers. Its external IPs are left out, since any tenant can claim one.
func AddressesOf(service *corev1.Service) []string {
	addresses := append([]string{service.Spec.ClusterIP}, service.Spec.ClusterIPs...)
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addresses = append(addresses, ingress.IP)
	}
	slices.Sort(addresses)
	return slices.DeleteFunc(slices.Compact(addresses), func(address string) bool { return address == "" || address == corev1.ClusterIPNone })
}

func trimService(service *corev1.Service) *corev1.Service {
	if len(service.Spec.Selector) == 0 {
		return nil
	}
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name},
		Spec:       corev1.ServiceSpec{Selector: service.Spec.Selector, ClusterIPs: AddressesOf(service)},
	}
}

func trimNamespace(namespace *corev1.Namespace) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: trimMeta(&namespace.ObjectMeta)}
}

func trimDaemonSet(set *appsv1.DaemonSet) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: trimMeta(&set.ObjectMeta),
		Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: set.Spec.Template.Labels},
			Spec:       trimPodSpec(&set.Spec.Template.Spec),
		}},
	}
}

func trimStatefulSet(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	trimmed := &appsv1.StatefulSet{
		ObjectMeta: trimMeta(&set.ObjectMeta),
		Spec:       appsv1.StatefulSetSpec{Replicas: set.Spec.Replicas, Ordinals: set.Spec.Ordinals, PodManagementPolicy: set.Spec.PodManagementPolicy},
	}
	for i := range set.Spec.VolumeClaimTemplates {
		trimmed.Spec.VolumeClaimTemplates = append(trimmed.Spec.VolumeClaimTemplates, *trimClaim(&set.Spec.VolumeClaimTemplates[i]))
	}
	return trimmed
}

func trimVolume(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	trimmed := &corev1.PersistentVolume{
		ObjectMeta: trimMeta(&volume.ObjectMeta),
		Spec:       volume.Spec,
		Status:     corev1.PersistentVolumeStatus{Phase: volume.Status.Phase},
	}
	trimmed.Spec.MountOptions = nil
	trimmed.Spec.Capacity = shareResources(volume.Spec.Capacity)
	if affinity := volume.Spec.NodeAffinity; affinity != nil {
		trimmed.Spec.NodeAffinity = share(affinity, affinity.Marshal)
	}
	if metav1.HasAnnotation(volume.ObjectMeta, corev1.LastAppliedConfigAnnotation) {
		// Decisions only ask whether there is a manifest.
		metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, corev1.LastAppliedConfigAnnotation, "{}")
	}
	if csi := volume.Spec.CSI; csi != nil {
		trimmed.Spec.CSI = &corev1.CSIPersistentVolumeSource{
			Driver:           csi.Driver,
			VolumeHandle:     csi.VolumeHandle,
			ReadOnly:         csi.ReadOnly,
			VolumeAttributes: keepAttributes(csi.VolumeAttributes),
		}
	}
	if flex := volume.Spec.FlexVolume; flex != nil {
		trimmed.Spec.FlexVolume = &corev1.FlexPersistentVolumeSource{Driver: flex.Driver}
	}
	return trimmed
}

func trimClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	trimmed := &corev1.PersistentVolumeClaim{
		ObjectMeta: trimMeta(&claim.ObjectMeta),
		Spec:       claim.Spec,
		Status:     corev1.PersistentVolumeClaimStatus{Phase: claim.Status.Phase},
	}
	trimmed.Spec.Resources.Requests = shareResources(claim.Spec.Resources.Requests)
	return trimmed
}

func trimClass(class *storagev1.StorageClass) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:        trimMeta(&class.ObjectMeta),
		Provisioner:       class.Provisioner,
		Parameters:        keep(class.Parameters, keptParameters),
		VolumeBindingMode: class.VolumeBindingMode,
		AllowedTopologies: class.AllowedTopologies,
	}
}

func trimCSINode(node *storagev1.CSINode) *storagev1.CSINode {
	return &storagev1.CSINode{ObjectMeta: trimMeta(&node.ObjectMeta), Spec: node.Spec}
}

func trimCSIDriver(driver *storagev1.CSIDriver) *storagev1.CSIDriver {
	return &storagev1.CSIDriver{ObjectMeta: trimMeta(&driver.ObjectMeta), Spec: storagev1.CSIDriverSpec{
		StorageCapacity: driver.Spec.StorageCapacity, PreventPodSchedulingIfMissing: driver.Spec.PreventPodSchedulingIfMissing,
	}}
}

func trimCapacity(capacity *storagev1.CSIStorageCapacity) *storagev1.CSIStorageCapacity {
	trimmed := *capacity
	trimmed.TypeMeta, trimmed.ObjectMeta = metav1.TypeMeta{}, trimMeta(&capacity.ObjectMeta)
	trimmed.Labels, trimmed.OwnerReferences = nil, nil
	return &trimmed
}

func trimDeviceClass(class *resourcev1.DeviceClass) *resourcev1.DeviceClass {
	return &resourcev1.DeviceClass{ObjectMeta: trimMeta(&class.ObjectMeta), Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: class.Spec.ExtendedResourceName}}
}

func trimAttachment(attachment *storagev1.VolumeAttachment) *storagev1.VolumeAttachment {
	trimmed := &storagev1.VolumeAttachment{
		ObjectMeta: trimMeta(&attachment.ObjectMeta),
		Spec:       attachment.Spec,
		Status:     storagev1.VolumeAttachmentStatus{Attached: attachment.Status.Attached},
	}
	trimmed.Spec.Source.InlineVolumeSpec = nil
	if failure := attachment.Status.AttachError; failure != nil {
		trimmed.Status.AttachError = &storagev1.VolumeError{Time: failure.Time, Message: clip(failure.Message)}
	}
	if failure := attachment.Status.DetachError; failure != nil {
		trimmed.Status.DetachError = &storagev1.VolumeError{Time: failure.Time, Message: clip(failure.Message)}
	}
	return trimmed
}

func trimRepair(repair *api.VolumeRepair) *api.VolumeRepair {
	trimmed := &api.VolumeRepair{ObjectMeta: trimMeta(&repair.ObjectMeta), Spec: repair.Spec, Status: repair.Status, DecodeError: repair.DecodeError}
	trimmed.Spec.Volume = corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{
		Name: repair.Spec.Volume.Name, UID: repair.Spec.Volume.UID, OwnerReferences: repair.Spec.Volume.OwnerReferences,
	}}
	trimmed.Spec.Volume.Spec.PersistentVolumeReclaimPolicy = repair.Spec.Volume.Spec.PersistentVolumeReclaimPolicy
	return trimmed
}

func trimPool(pool *api.ScalingPool) *api.ScalingPool {
	return &api.ScalingPool{ObjectMeta: trimMeta(&pool.ObjectMeta), Status: pool.Status, DecodeError: pool.DecodeError}
}

func trimOutage(outage *api.NodeOutage) *api.NodeOutage {
	return &api.NodeOutage{ObjectMeta: trimMeta(&outage.ObjectMeta), Spec: outage.Spec, Status: outage.Status, DecodeError: outage.DecodeError}
}

func trimNodeLease(lease *coordinationv1.Lease) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: lease.Namespace, Name: lease.Name, ResourceVersion: lease.ResourceVersion, OwnerReferences: lease.OwnerReferences},
		Spec:       coordinationv1.LeaseSpec{RenewTime: lease.Spec.RenewTime, LeaseDurationSeconds: lease.Spec.LeaseDurationSeconds},
	}
}

func trimConfigMap(config *corev1.ConfigMap) *corev1.ConfigMap {
	if config.Name == StatusConfigMapName {
		return &corev1.ConfigMap{ObjectMeta: trimMeta(&config.ObjectMeta), Data: keep(config.Data, []string{"status"})}
	}
	if config.Name != PriorityConfigMap.Name {
		return nil
	}
	return &corev1.ConfigMap{ObjectMeta: trimMeta(&config.ObjectMeta), Data: keep(config.Data, []string{"priorities"})}
}

func trimLease(lease *coordinationv1.Lease) *coordinationv1.Lease {
	if lease.Name != LeaseName {
		return nil
	}
	return &coordinationv1.Lease{ObjectMeta: trimMeta(&lease.ObjectMeta), Spec: lease.Spec}
}

func trimBinding(binding *rbacv1.ClusterRoleBinding) *rbacv1.ClusterRoleBinding {
	if binding.Name != BindingName {
		return nil
	}
	accounts := slices.DeleteFunc(slices.Clone(binding.Subjects), func(subject rbacv1.Subject) bool { return subject.Kind != rbacv1.ServiceAccountKind })
	return &rbacv1.ClusterRoleBinding{ObjectMeta: trimMeta(&binding.ObjectMeta), RoleRef: binding.RoleRef, Subjects: accounts}
}
