package cluster

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
)

// Pod is what decisions read of a pod. It is far smaller than a corev1.Pod, since replicas share a Shape.
type Pod struct {
	Key
	*Shape

	UID         types.UID
	Annotations map[string]string
	// Owner is the pod's controller, or nil for a bare pod.
	Owner  *metav1.OwnerReference
	Claims []PodClaim
	// Redis is set for a pod with a claim that runs Redis or a fork of it.
	Redis bool

	NodeName      string
	NominatedNode string
	Created       time.Time
	// UnschedulableSince is zero unless the scheduler has tried the pod and found no node.
	UnschedulableSince time.Time
	// SchedulerMessage is why the scheduler last failed to place the pod. Quote it; its wording differs between versions.
	SchedulerMessage string
	// ScheduledAt is when the pod got its node.
	ScheduledAt time.Time
	// MountingSince is ScheduledAt, or when the pod last lost its sandbox, as by a restart of its node.
	MountingSince time.Time
	// Mounted is set while the kubelet is past mounting the pod's volumes, even if no container runs.
	Mounted  bool
	Running  bool
	Ready    bool
	Deleting bool
	// GraceEnds and Finalizers are set only while the pod is being deleted.
	GraceEnds  *metav1.Time
	Finalizers []string
	// Halt is nil for nearly every pod.
	Halt *Halt
}

// PodClaim is a claim that a pod mounts, in the pod's namespace.
type PodClaim struct {
	Name     string
	ReadOnly bool
	// Template is set for a generic ephemeral volume, whose claim is made from it.
	Template *corev1.PersistentVolumeClaimSpec
}

// NewPod reduces a pod to what decisions read.
func NewPod(source *corev1.Pod) *Pod {
	pod := &Pod{
		Key:           Key{Namespace: source.Namespace, Name: source.Name},
		Shape:         shapeOf(source),
		UID:           source.UID,
		Annotations:   keep(source.Annotations, keptAnnotations),
		Owner:         metav1.GetControllerOf(source),
		Claims:        claimsOf(source),
		NodeName:      source.Spec.NodeName,
		NominatedNode: source.Status.NominatedNodeName,
		Created:       source.CreationTimestamp.Time,
		Mounted:       mounted(source),
		Running:       source.Status.Phase == corev1.PodRunning && mounted(source),
		Deleting:      source.DeletionTimestamp != nil,
		Halt:          haltOf(source),
	}
	pod.Redis = len(pod.Claims) > 0 && slices.ContainsFunc(source.Spec.Containers, runsRedis)
	if pod.NodeName != "" {
		pod.ScheduledAt = pod.Created
	}
	if pod.Deleting {
		pod.GraceEnds, pod.Finalizers = source.DeletionTimestamp, source.Finalizers
	}
	for _, condition := range source.Status.Conditions {
		if condition.Type == corev1.PodScheduled && pod.NodeName == "" {
			pod.SchedulerMessage = clip(condition.Message)
		}
		switch {
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionTrue && !condition.LastTransitionTime.IsZero():
			pod.ScheduledAt = condition.LastTransitionTime.Time
		case lacksSandbox(condition):
			pod.MountingSince = condition.LastTransitionTime.Time
		case condition.Type == corev1.PodReady:
			pod.Ready = condition.Status == corev1.ConditionTrue
		case condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable:
			pod.UnschedulableSince = condition.LastTransitionTime.Time
			if pod.UnschedulableSince.IsZero() {
				pod.UnschedulableSince = pod.Created
			}
		}
	}
	if rebooted(source) {
		pod.MountingSince = unreadySince(source)
	}
	pod.MountingSince = Latest(pod.MountingSince, pod.ScheduledAt)
	return pod
}

func lacksSandbox(condition corev1.PodCondition) bool {
	return condition.Type == corev1.PodReadyToStartContainers && condition.Status == corev1.ConditionFalse
}

func mounted(pod *corev1.Pod) bool {
	// After a restart of the node, the phase and the terminated containers are left over from before it.
	if !Finished(pod) && slices.ContainsFunc(pod.Status.Conditions, lacksSandbox) {
		return slices.ContainsFunc(pod.Status.InitContainerStatuses, startsNow) || slices.ContainsFunc(pod.Status.ContainerStatuses, startsNow)
	}
	if rebooted(pod) {
		return false
	}
	return pod.Status.Phase == corev1.PodRunning ||
		slices.ContainsFunc(pod.Status.InitContainerStatuses, pastMounting) || slices.ContainsFunc(pod.Status.ContainerStatuses, pastMounting) ||
		slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Type == corev1.PodReadyToStartContainers && condition.Status == corev1.ConditionTrue
		})
}

// pastMounting relies on the kubelet mounting every volume before it pulls an image or starts a container.
func pastMounting(status corev1.ContainerStatus) bool {
	if waiting := status.State.Waiting; waiting != nil {
		return waiting.Reason != "" && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing"
	}
	return status.State.Running != nil || status.State.Terminated != nil
}

// ClaimKeys names the pod's claims.
func (p *Pod) ClaimKeys() []Key {
	keys := make([]Key, len(p.Claims))
	for i, claim := range p.Claims {
		keys[i] = Key{Namespace: p.Namespace, Name: claim.Name}
	}
	return keys
}

// Ended reports whether the pod has finished. Only PodSet.Unreplaced gives such a pod.
func (p *Pod) Ended() bool { return p.Halt != nil && p.Halt.Ended != "" }

// OwnedBy reports whether the pod's controller is of the given kind.
func (p *Pod) OwnedBy(kind string) bool {
	return p.Owner != nil && p.Owner.Kind == kind
}

// Workload returns the kind, in lower case, and the name of what a user would call the pod's workload.
func (p *Pod) Workload() (kind, name string) {
	if p.Owner == nil {
		return "pod", p.Name
	}
	if deployment, found := strings.CutSuffix(p.Owner.Name, "-"+p.Labels["pod-template-hash"]); found && p.OwnedBy("ReplicaSet") {
		return "deployment", deployment
	}
	return strings.ToLower(p.Owner.Kind), p.Owner.Name
}

// Static reports whether the kubelet runs the pod from a file.
func (p *Pod) Static() bool {
	_, mirrored := p.Annotations[corev1.MirrorPodAnnotationKey]
	return mirrored
}

// GoesWithNode reports whether the pod belongs to its node, and so needs no other when that is removed.
func (p *Pod) GoesWithNode() bool {
	return p.Static() || p.OwnedBy("DaemonSet") || p.Annotations["cluster-autoscaler.kubernetes.io/daemonset-pod"] == "true"
}

// Finished reports whether the pod has reached a final phase.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// MountsClaim reports whether NewPod would find a claim.
func MountsClaim(pod *corev1.Pod) bool { return len(claimsOf(pod)) > 0 }

func claimsOf(pod *corev1.Pod) []PodClaim {
	var claims []PodClaim
	for i := range pod.Spec.Volumes {
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, PodClaim{Name: volume.PersistentVolumeClaim.ClaimName, ReadOnly: volume.PersistentVolumeClaim.ReadOnly})
		case volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil:
			claims = append(claims, PodClaim{Name: ephemeral.VolumeClaimName(pod, volume), Template: &volume.Ephemeral.VolumeClaimTemplate.Spec})
		}
	}
	return claims
}
