package cluster

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
)

// Resource names one of the view's kinds as the API server does.
type Resource string

// The resources that a view holds.
const (
	Nodes         Resource = "nodes"
	Namespaces    Resource = "namespaces"
	Pods          Resource = "pods"
	DaemonSets    Resource = "daemonsets"
	StatefulSets  Resource = "statefulsets"
	Volumes       Resource = "persistentvolumes"
	Claims        Resource = "persistentvolumeclaims"
	Classes       Resource = "storageclasses"
	CSINodes      Resource = "csinodes"
	CSIDrivers    Resource = "csidrivers"
	Capacities    Resource = "csistoragecapacities"
	DeviceClasses Resource = "deviceclasses"
	Attachments   Resource = "volumeattachments"
	Repairs       Resource = "volumerepairs"
	Pools         Resource = "scalingpools"
	ConfigMaps    Resource = "configmaps"
	Events        Resource = "events"
	Services      Resource = "services"
	Leases        Resource = "leases"
	Bindings      Resource = "clusterrolebindings"
	Outages       Resource = "nodeoutages"
	// NodeLeases are the leases in kube-node-lease.
	NodeLeases Resource = "nodeleases"
)

// Kind ties a resource to its place in a View.
type Kind struct {
	Group    string
	Resource Resource
	// Namespace and Name are set where only one object is read.
	Namespace, Name string
	// Optional is set if older versions of Kubernetes do not serve the kind. They then have none.
	Optional bool
	list     client.ObjectList

	table
}

var kinds = []*Kind{
	{Resource: Nodes, list: &corev1.NodeList{},
		table: tableOf(func(v *View) *map[string]*corev1.Node { return &v.Nodes }, byName, trimNode)},
	{Resource: Namespaces, list: &corev1.NamespaceList{},
		table: tableOf(func(v *View) *map[string]*corev1.Namespace { return &v.Namespaces }, byName, trimNamespace)},
	// A selector on the phase would hide how a pod has ended.
	{Resource: Pods, list: &corev1.PodList{}, table: podTable{}},
	{Group: appsv1.GroupName, Resource: DaemonSets, list: &appsv1.DaemonSetList{},
		table: tableOf(func(v *View) *map[Key]*appsv1.DaemonSet { return &v.DaemonSets }, client.ObjectKeyFromObject, trimDaemonSet)},
	{Group: appsv1.GroupName, Resource: StatefulSets, list: &appsv1.StatefulSetList{},
		table: tableOf(func(v *View) *map[Key]*appsv1.StatefulSet { return &v.StatefulSets }, client.ObjectKeyFromObject, trimStatefulSet)},
	{Resource: Volumes, list: &corev1.PersistentVolumeList{},
		table: tableOf(func(v *View) *map[string]*corev1.PersistentVolume { return &v.Volumes }, byName, trimVolume)},
	{Resource: Claims, list: &corev1.PersistentVolumeClaimList{},
		table: tableOf(func(v *View) *map[Key]*corev1.PersistentVolumeClaim { return &v.Claims }, client.ObjectKeyFromObject, trimClaim)},
	{Group: storagev1.GroupName, Resource: Classes, list: &storagev1.StorageClassList{},
		table: tableOf(func(v *View) *map[string]*storagev1.StorageClass { return &v.Classes }, byName, trimClass)},
	{Group: storagev1.GroupName, Resource: CSINodes, list: &storagev1.CSINodeList{},
		table: tableOf(func(v *View) *map[string]*storagev1.CSINode { return &v.CSINodes }, byName, trimCSINode)},
	{Group: storagev1.GroupName, Resource: Attachments, list: &storagev1.VolumeAttachmentList{},
		table: tableOf(func(v *View) *map[string]*storagev1.VolumeAttachment { return &v.Attachments }, byName, trimAttachment)},
	{Group: storagev1.GroupName, Resource: CSIDrivers, list: &storagev1.CSIDriverList{},
		table: tableOf(func(v *View) *map[string]*storagev1.CSIDriver { return &v.CSIDrivers }, byName, trimCSIDriver)},
	{Group: storagev1.GroupName, Resource: Capacities, list: &storagev1.CSIStorageCapacityList{},
		table: tableOf(func(v *View) *map[Key]*storagev1.CSIStorageCapacity { return &v.Capacities }, client.ObjectKeyFromObject, trimCapacity)},
	{Group: resourcev1.GroupName, Resource: DeviceClasses, list: &resourcev1.DeviceClassList{}, Optional: true,
		table: tableOf(func(v *View) *map[string]*resourcev1.DeviceClass { return &v.DeviceClasses }, byName, trimDeviceClass)},
	{Group: api.GroupVersion.Group, Resource: Repairs, list: &api.VolumeRepairList{},
		table: tableOf(func(v *View) *map[string]*api.VolumeRepair { return &v.Repairs }, byName, trimRepair)},
	{Group: api.GroupVersion.Group, Resource: Outages, list: &api.NodeOutageList{},
		table: tableOf(func(v *View) *map[string]*api.NodeOutage { return &v.Outages }, byName, trimOutage)},
	{Group: coordinationv1.GroupName, Resource: NodeLeases, Namespace: corev1.NamespaceNodeLease, list: &coordinationv1.LeaseList{},
		table: tableOf(func(v *View) *map[string]*coordinationv1.Lease { return &v.NodeLeases }, byName, trimNodeLease)},
	{Group: api.GroupVersion.Group, Resource: Pools, list: &api.ScalingPoolList{},
		table: tableOf(func(v *View) *map[string]*api.ScalingPool { return &v.Pools }, byName, trimPool)},
	{Resource: ConfigMaps, Namespace: PriorityConfigMap.Namespace, Name: PriorityConfigMap.Name, list: &corev1.ConfigMapList{},
		table: tableOf(func(v *View) *map[Key]*corev1.ConfigMap { return &v.ConfigMaps }, client.ObjectKeyFromObject, trimConfigMap)},
	{Resource: Services, list: &corev1.ServiceList{},
		table: tableOf(func(v *View) *map[Key]*corev1.Service { return &v.Services }, client.ObjectKeyFromObject, trimService)},
	{Resource: Events, list: &corev1.EventList{},
		table: tableOf(func(v *View) *map[Key]*corev1.Event { return &v.Events }, client.ObjectKeyFromObject, trimEvent)},
	{Group: coordinationv1.GroupName, Resource: Leases, Name: LeaseName, list: &coordinationv1.LeaseList{},
		table: tableOf(func(v *View) *map[Key]*coordinationv1.Lease { return &v.Leases }, client.ObjectKeyFromObject, trimLease)},
	{Group: rbacv1.GroupName, Resource: Bindings, Name: BindingName, list: &rbacv1.ClusterRoleBindingList{},
		table: tableOf(func(v *View) *map[string]*rbacv1.ClusterRoleBinding { return &v.Bindings }, byName, trimBinding)},
}

// Kinds lists what a view holds, in the order in which it is read.
func Kinds() []*Kind { return slices.Clone(kinds) }

// Kind takes one of the view's resources.
func (r Resource) Kind() *Kind {
	return kinds[slices.IndexFunc(kinds, func(kind *Kind) bool { return kind.Resource == r })]
}

// Resources names the Kinds.
func Resources() []Resource {
	var resources []Resource
	for _, kind := range kinds {
		resources = append(resources, kind.Resource)
	}
	return resources
}

// NewList returns an empty list of the kind.
func (k *Kind) NewList() client.ObjectList { return k.list.DeepCopyObject().(client.ObjectList) }

// ListOptions select the objects that a view may hold.
func (k *Kind) ListOptions() *client.ListOptions {
	if k.Name == "" {
		return &client.ListOptions{Namespace: k.Namespace}
	}
	return &client.ListOptions{Namespace: k.Namespace, FieldSelector: fields.OneTermEqualSelector("metadata.name", k.Name)}
}

// Holds reports whether a view has a place for the object's kind.
func Holds(object client.Object) bool { return kindOf(object) != nil }

// Namespaced reports whether a view files the object's kind by namespace.
func Namespaced(object client.Object) bool {
	kind := kindOf(object)
	return kind != nil && (kind.Namespaced() || kind.Namespace != "")
}

func kindOf(object client.Object) *Kind {
	for _, kind := range kinds {
		if kind.holds(object) && (kind.Resource != NodeLeases || object.GetNamespace() == kind.Namespace) {
			return kind
		}
	}
	return nil
}

func byName(object client.Object) string { return object.GetName() }
