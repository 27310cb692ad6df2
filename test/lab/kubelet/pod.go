package kubelet

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Annotations on a pod that say how its containers behave. They may be changed while it runs.
const (
	// RunFor is a duration, such as "2s", after which the pod succeeds.
	RunFor = "lab.unmoor.io/run-for"
	// NotReady, with any value, keeps a running pod from being Ready.
	NotReady = "lab.unmoor.io/not-ready"
	// Unmanaged, with any value, leaves the pod's status to the test until the pod is deleted.
	Unmanaged = "lab.unmoor.io/unmanaged"
)

func (f *Fleet) syncPod(ctx context.Context, key string) error {
	object, found, err := f.podIndex.GetByKey(key)
	if !found {
		return err
	}
	pod := object.(*corev1.Pod)
	if _, m := f.lookUp(pod.Spec.NodeName); m.want != running || m.reached == off {
		return nil
	}
	if pod.DeletionTimestamp != nil {
		if err := f.reportVolumes(ctx, pod); err != nil {
			return err
		}
		return f.removePod(ctx, stopped(pod))
	}
	if _, unmanaged := pod.Annotations[Unmanaged]; unmanaged {
		return nil
	}
	switch pod.Status.Phase {
	case corev1.PodSucceeded, corev1.PodFailed:
		return f.reportVolumes(ctx, pod)
	case corev1.PodPending:
		if err := f.mount(ctx, pod); err != nil {
			return err
		}
	default:
		if runFor, err := time.ParseDuration(pod.Annotations[RunFor]); err == nil && pod.Status.StartTime != nil {
			left := runFor - time.Since(pod.Status.StartTime.Time)
			if left <= 0 {
				return f.setPhase(ctx, stopped(pod), corev1.PodSucceeded)
			}
			f.pods.AddAfter(key, left)
		}
	}
	return f.setPhase(ctx, pod, corev1.PodRunning)
}

// stopped reports the containers as terminated, which a kubelet does and the garbage collector does not.
func stopped(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}},
		})
	}
	return pod
}

func (f *Fleet) setPhase(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase) error {
	ready := corev1.ConditionFalse
	if _, held := pod.Annotations[NotReady]; phase == corev1.PodRunning && !held {
		ready = corev1.ConditionTrue
	}
	if pod.Status.Phase == phase && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == ready
	}) {
		return nil
	}
	pod, now := pod.DeepCopy(), metav1.Now()
	pod.Status.Phase = phase
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = &now
	}
	pod.Status.Conditions = append(
		slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }),
		corev1.PodCondition{Type: corev1.PodReady, Status: ready, LastTransitionTime: now})
	_, err := f.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return client.IgnoreNotFound(err)
}

// removePod ends a pod's containers and then confirms its deletion.
func (f *Fleet) removePod(ctx context.Context, pod *corev1.Pod) error {
	if !finished(pod) {
		if err := f.setPhase(ctx, pod, corev1.PodFailed); err != nil {
			return err
		}
	}
	return client.IgnoreNotFound(f.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID},
	}))
}

// collectPods does at once what the pod garbage collector does for a deleted node.
func (f *Fleet) collectPods(ctx context.Context, node string) error {
	return retry.OnError(retry.DefaultBackoff, apierrors.IsConflict, func() error {
		pods, err := f.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		if err != nil {
			return err
		}
		for i := range pods.Items {
			if err := f.removePod(ctx, &pods.Items[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// PodsOn returns the pods bound to a node, as its kubelet knows them. They must not be changed.
func (f *Fleet) PodsOn(node string) []*corev1.Pod {
	objects, _ := f.podIndex.ByIndex(byNode, node) // Fails only for an unknown index.
	pods := make([]*corev1.Pod, len(objects))
	for i, object := range objects {
		pods[i] = object.(*corev1.Pod)
	}
	return pods
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
