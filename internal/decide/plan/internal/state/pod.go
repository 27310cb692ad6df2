package state

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
	"unmoor.io/unmoor/internal/terminal"
)

// Pod is a pod that the simulation may place.
type Pod struct {
	*cluster.Pod
	// Index is the pod's index in Cluster.Pods.
	Index int
	Info  *plugins.PodInfo
	// A pod with either of these is not placed.
	Exclusion *Exclusion
	Unusable  *volumes.Problem

	Node *Node
	// Step numbers the placements from 1.
	Step int
}

// IsPlaceable reports whether it makes sense to try the pod on nodes.
func (p *Pod) IsPlaceable() bool { return p.Exclusion == nil && p.Unusable == nil }

// Exclusion is why a pod is not planned for.
type Exclusion struct{ Reason, Message string }

// The reasons of exclusions.
const (
	ReasonDeleting    = "PodDeleting"
	ReasonGated       = "SchedulingGated"
	ReasonNotModelled = "NotModelled"
)

func exclusionOf(pod *cluster.Pod, schedulerNames []string, devices []corev1.ResourceName) *Exclusion {
	requests := func(name corev1.ResourceName) bool {
		amount := pod.Requests[name]
		return amount.Sign() > 0
	}
	switch name := pod.SchedulerName; {
	case pod.Deleting:
		return &Exclusion{ReasonDeleting, "The pod is being deleted, so it needs no node."}
	case pod.Gates != nil:
		return &Exclusion{ReasonGated, "The pod gets no node until the controller behind scheduling gate " + strings.Join(pod.Gates, ", ") + " removes it."}
	case pod.HasResourceClaims:
		return notModelled("has dynamic resource claims", "")
	case slices.ContainsFunc(devices, requests):
		return notModelled("requests an extended resource from dynamic resource allocation", "")
	case pod.InGroup:
		return notModelled("is scheduled together with a group", "")
	case name != "" && name != corev1.DefaultSchedulerName && !slices.Contains(schedulerNames, name):
		return notModelled("is placed by scheduler "+name,
			"; if that scheduler filters nodes as kube-scheduler does, pass "+terminal.Command("--scheduler-name="+name))
	}
	return nil
}

func notModelled(what, advice string) *Exclusion {
	return &Exclusion{ReasonNotModelled, "The pod " + what + ", which Unmoor does not model, so it cannot tell what node would help" + advice + "."}
}

// dynamicResources returns the extended resources that DeviceClasses stand for, less those that some node offers
// through a device plugin.
func dynamicResources(view *cluster.View) (names []corev1.ResourceName) {
	for _, class := range view.DeviceClasses {
		names = append(names, corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class.Name))
		if name := class.Spec.ExtendedResourceName; name != nil && !isAllocatable(view, corev1.ResourceName(*name)) {
			names = append(names, corev1.ResourceName(*name))
		}
	}
	return names
}

func isAllocatable(view *cluster.View, name corev1.ResourceName) bool {
	for _, node := range view.Nodes {
		if amount := node.Status.Allocatable[name]; amount.Sign() > 0 {
			return true
		}
	}
	return false
}

// podInfos lets replicas share a PodInfo, so that the plugins read each shape once.
type podInfos struct {
	all     []*plugins.PodInfo
	byShape map[*cluster.Shape]*plugins.PodInfo
}

func newPodInfos(expected int) *podInfos {
	return &podInfos{all: make([]*plugins.PodInfo, 0, expected), byShape: make(map[*cluster.Shape]*plugins.PodInfo, expected)}
}

// of gives a pod with claims, or one that is being deleted, a PodInfo of its own.
func (t *podInfos) of(pod *cluster.Pod) *plugins.PodInfo {
	shares := len(pod.Claims) == 0 && !pod.Deleting
	if shares {
		if info := t.byShape[pod.Shape]; info != nil {
			return info
		}
	}
	info := &plugins.PodInfo{Pod: pod}
	if t.all = append(t.all, info); shares {
		t.byShape[pod.Shape] = info
	}
	return info
}

// ofResident reads the pod itself only if it must, since a large cluster's pods lie all over memory.
func (t *podInfos) ofResident(resident *cluster.Resident, claims *volumes.Claims) *plugins.PodInfo {
	if !resident.Mounts && !resident.Deleting {
		if info := t.byShape[resident.Shape]; info != nil {
			return info
		}
	}
	info := t.of(resident.Pod)
	info.Volumes = claims.SharedWith(resident.Pod)
	return info
}
