package viewcache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

// Scope says how much of the cluster a Cache holds.
type Scope int

const (
	// ForRepairs leaves out ScalerResources, and the pods that have a node and mount no claim.
	ForRepairs Scope = iota
	// ForScaling holds the whole view, but for what is read on demand.
	ForScaling
	// ForDelegation is ForRepairs with every pod, and the CSINodes.
	ForDelegation
)

// coreResources are those that no decision can do without. Any other is needed only by who asks for it.
var coreResources = []cluster.Resource{
	cluster.Nodes, cluster.Namespaces, cluster.Pods, cluster.StatefulSets, cluster.Volumes, cluster.Claims, cluster.Classes, cluster.Attachments,
}

// ScalerResources are those that only the scaler needs.
var ScalerResources = []cluster.Resource{
	cluster.DaemonSets, cluster.CSINodes, cluster.CSIDrivers, cluster.Capacities, cluster.DeviceClasses, cluster.Pools, cluster.ConfigMaps,
}

func (s Scope) watches(resource cluster.Resource) bool {
	if resource == cluster.Events || resource == cluster.Services || resource == cluster.Leases || resource == cluster.Bindings {
		return false
	}
	return s == ForScaling || s == ForDelegation && resource == cluster.CSINodes || !slices.Contains(ScalerResources, resource)
}

func (s Scope) keeps(object client.Object) bool {
	pod, isPod := object.(*corev1.Pod)
	return !isPod || cluster.KeepsPod(pod) && (s != ForRepairs || pod.Spec.NodeName == "" || cluster.MountsClaim(pod))
}
