// Package cluster holds the view: the part of a cluster's state that decisions read, as plain data.
// Package viewcache keeps a view current from watches; a snapshot or a single read fills one through Add.
package cluster

import (
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
)

// Key names a namespaced object.
type Key = types.NamespacedName

// PriorityConfigMap is where Cluster Autoscaler's users rank their pools, unless it runs in another namespace.
var PriorityConfigMap = Key{Namespace: "kube-system", Name: "cluster-autoscaler-priority-expander"}

// The names of objects that can be in any namespace.
const (
	// StatusConfigMapName is where Cluster Autoscaler reports on its node groups.
	StatusConfigMapName = "cluster-autoscaler-status"
	// LeaseName is the Lease of Unmoor's leader.
	LeaseName = "unmoor"
)

// BindingName is the ClusterRoleBinding of Unmoor's ServiceAccount, whatever the release is called.
const BindingName = "unmoor"

// View is a cluster at one moment. Its objects keep only the fields that Trim keeps.
//
// Views share maps and objects, so treat both as read-only: to try a change, copy the struct,
// clone the map and replace the object.
type View struct {
	Nodes      map[string]*corev1.Node
	Namespaces map[string]*corev1.Namespace
	// Pods leaves out pods that have finished, but for its method Unreplaced.
	Pods         *PodSet
	DaemonSets   map[Key]*appsv1.DaemonSet
	StatefulSets map[Key]*appsv1.StatefulSet

	Volumes     map[string]*corev1.PersistentVolume
	Claims      map[Key]*corev1.PersistentVolumeClaim
	Classes     map[string]*storagev1.StorageClass
	CSINodes    map[string]*storagev1.CSINode
	Attachments map[string]*storagev1.VolumeAttachment
	CSIDrivers  map[string]*storagev1.CSIDriver
	Capacities  map[Key]*storagev1.CSIStorageCapacity
	// DeviceClasses keep only the extended resource that they stand for.
	DeviceClasses map[string]*resourcev1.DeviceClass

	// Repairs keep only the name and UID of their volume.
	Repairs map[string]*api.VolumeRepair
	Pools   map[string]*api.ScalingPool
	Outages map[string]*api.NodeOutage
	// NodeLeases are the kubelets' heartbeats, by node name.
	NodeLeases map[string]*coordinationv1.Lease
	// History is nil unless watches keep the view.
	History *History
	// ConfigMaps holds only Cluster Autoscaler's priorities and status.
	ConfigMaps map[Key]*corev1.ConfigMap

	// Events are those of other programs that findings and the rule for a wiped disk need. They, the status, Services, Leases and Bindings are read on demand, never watched.
	Events map[Key]*corev1.Event
	// Services need hold only those that serve a share.
	Services map[Key]*corev1.Service
	Leases   map[Key]*coordinationv1.Lease
	// Bindings holds only Unmoor's own, which shows where it is installed.
	Bindings map[string]*rbacv1.ClusterRoleBinding
}

// NewView returns a view of the given objects.
func NewView(objects ...client.Object) *View {
	view := &View{}
	for _, kind := range kinds {
		kind.reset(view)
	}
	for _, object := range objects {
		view.Add(object)
	}
	return view
}

// Add puts a trimmed copy of the object into a view from NewView. Other kinds are ignored.
func (v *View) Add(object client.Object) {
	if kind := kindOf(object); kind != nil {
		kind.Put(v, object)
	}
}
