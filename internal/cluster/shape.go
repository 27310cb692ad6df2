package cluster

import (
	"crypto/sha256"
	"maps"
	"runtime"
	"slices"
	"sync"
	"weak"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/nodedeclaredfeatures/features"
	featuretypes "k8s.io/component-helpers/nodedeclaredfeatures/types"
	"k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
)

// Shape is what a pod asks of a node, claims aside. Pods that are equal in all of it, and in their
// namespace, share one Shape, so comparing pointers groups identical pods.
type Shape struct {
	Labels map[string]string
	// Requests is the pod's total, as the scheduler counts it.
	Requests  corev1.ResourceList
	HostPorts []corev1.ContainerPort
	// InlineDisks are disks that the pod names without a claim.
	InlineDisks []corev1.Volume
	// InlineShares names the other remote storage that the pod has without a claim, and may write to.
	InlineShares []string
	// LocalVolumes names the hostPath volumes and the emptyDir volumes on disk.
	LocalVolumes []string
	// Sidecars is set for a pod of a CSI driver. Socket is its folder among the kubelet's plugins, if it has one.
	Sidecars Sidecars
	Socket   string

	NodeSelector map[string]string
	// Affinity holds required terms only.
	Affinity    *corev1.Affinity
	Tolerations []corev1.Toleration
	// Spread holds DoNotSchedule constraints only.
	Spread []corev1.TopologySpreadConstraint
	// NodeFeatures are the features that a node must declare.
	NodeFeatures []string

	SchedulerName string
	Priority      int32
	NeverPreempts bool
	Gates         []string
	// InGroup is set for a pod that is scheduled together with others.
	InGroup           bool
	HasResourceClaims bool
}

func shapeOf(pod *corev1.Pod) *Shape {
	spec := placementRules(&pod.Spec)
	shape := &Shape{
		Labels: pod.Labels,
		Requests: resource.PodRequests(withDefaultRequests(pod), resource.PodResourcesOptions{
			UseStatusResources: true,
			InPlacePodLevelResourcesVerticalScalingEnabled: true,
		}),
		HostPorts:         hostPorts(&pod.Spec),
		NodeSelector:      spec.NodeSelector,
		Affinity:          spec.Affinity,
		Tolerations:       spec.Tolerations,
		Spread:            spec.TopologySpreadConstraints,
		NodeFeatures:      nodeFeatures(&pod.Spec),
		SchedulerName:     spec.SchedulerName,
		Priority:          ptr.Deref(spec.Priority, 0),
		NeverPreempts:     ptr.Deref(spec.PreemptionPolicy, "") == corev1.PreemptNever,
		InGroup:           spec.SchedulingGroup != nil,
		HasResourceClaims: len(spec.ResourceClaims) > 0,
	}
	for _, gate := range spec.SchedulingGates {
		shape.Gates = append(shape.Gates, gate.Name)
	}
	shape.Sidecars, shape.Socket = csiOf(&pod.Spec)
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if disk := inlineDisk(&volume.VolumeSource); disk != (corev1.VolumeSource{}) {
			shape.InlineDisks = append(shape.InlineDisks, corev1.Volume{Name: volume.Name, VolumeSource: disk})
		}
		if writableShare(&volume.VolumeSource) != (corev1.VolumeSource{}) {
			shape.InlineShares = append(shape.InlineShares, volume.Name)
		}
		if volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory {
			shape.LocalVolumes = append(shape.LocalVolumes, volume.Name)
		}
	}

	// A pod is only the envelope here: its protobuf form is canonical and cheap to make.
	spec.Volumes = shape.InlineDisks
	spec.Containers = []corev1.Container{{Ports: shape.HostPorts, Args: shape.LocalVolumes, Command: shape.NodeFeatures, Resources: corev1.ResourceRequirements{Requests: shape.Requests}}}
	spec.InitContainers = []corev1.Container{{Args: shape.InlineShares, Name: shape.Socket, Image: string(rune(shape.Sidecars))}}
	envelope := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: pod.Labels}, Spec: spec}
	encoded, err := envelope.Marshal()
	if err != nil {
		return shape
	}
	return shapes.share(sha256.Sum256(encoded), shape)
}

func nodeFeatures(spec *corev1.PodSpec) (needed []string) {
	pod := &featuretypes.PodInfo{Spec: spec}
	for _, feature := range features.AllFeatures {
		if feature.InferForScheduling(pod) {
			needed = append(needed, feature.Name())
		}
	}
	return needed
}

// withDefaultRequests makes a limit stand for a missing request. The API server does so for pods, but not
// for a DaemonSet's template or a snapshot written by hand.
func withDefaultRequests(pod *corev1.Pod) *corev1.Pod {
	if !slices.ContainsFunc(pod.Spec.Containers, lacksRequest) && !slices.ContainsFunc(pod.Spec.InitContainers, lacksRequest) {
		return pod
	}
	pod = pod.DeepCopy()
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			if resources := &containers[i].Resources; len(resources.Limits) > 0 {
				requests := maps.Clone(resources.Limits)
				maps.Copy(requests, resources.Requests)
				resources.Requests = requests
			}
		}
	}
	return pod
}

func lacksRequest(container corev1.Container) bool {
	for name := range container.Resources.Limits {
		if _, ok := container.Resources.Requests[name]; !ok {
			return true
		}
	}
	return false
}

// hostPorts lists the ports held for the pod's whole life, so those of plain init containers are left out.
func hostPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	collect := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if spec.HostNetwork && port.HostPort == 0 {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort > 0 {
				ports = append(ports, corev1.ContainerPort{HostIP: port.HostIP, HostPort: port.HostPort, Protocol: port.Protocol})
			}
		}
	}
	for i := range spec.InitContainers {
		if ptr.Deref(spec.InitContainers[i].RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			collect(&spec.InitContainers[i])
		}
	}
	for i := range spec.Containers {
		collect(&spec.Containers[i])
	}
	return ports
}

type shapeDigest = [sha256.Size]byte

// shapeSet holds its shapes weakly, so that one goes when its last pod does.
type shapeSet struct {
	mutex    sync.Mutex
	byDigest map[shapeDigest]weak.Pointer[Shape]
}

var shapes = &shapeSet{byDigest: map[shapeDigest]weak.Pointer[Shape]{}}

func (s *shapeSet) share(digest shapeDigest, shape *Shape) *Shape {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if known := s.byDigest[digest].Value(); known != nil {
		return known
	}
	// A StatefulSet's pods differ in their labels alone.
	shape.Requests = shareResources(shape.Requests)
	s.byDigest[digest] = weak.Make(shape)
	runtime.AddCleanup(shape, s.forget, digest)
	return shape
}

func (s *shapeSet) forget(digest shapeDigest) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.byDigest[digest].Value() == nil {
		delete(s.byDigest, digest)
	}
}
