package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
)

const repairFinalizer = "unmoor.io/repair"

// CreateAll creates the objects in order.
func (l *Lab) CreateAll(ctx context.Context, all ...client.Object) error {
	for _, object := range all {
		if err := l.Client.Create(ctx, object); err != nil {
			return fmt.Errorf("create %T %s: %w", object, object.GetName(), err)
		}
	}
	return nil
}

// Refresh reads an object again, in place.
func (l *Lab) Refresh(ctx context.Context, object client.Object) error {
	return l.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
}

// PodRunning returns nil if the pod is running, and else what holds it up.
func (l *Lab) PodRunning(ctx context.Context, namespace, name string) error {
	var pod corev1.Pod
	if err := l.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &pod); err != nil {
		return err
	}
	if pod.Status.Phase != corev1.PodRunning {
		return fmt.Errorf("pod %s/%s is %s on node %q: %s", namespace, name, pod.Status.Phase, pod.Spec.NodeName, Unschedulable(&pod))
	}
	return nil
}

// Unschedulable returns the scheduler's message if it has found no node for the pod, and else "".
func Unschedulable(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return condition.Message
		}
	}
	return ""
}

// BoundVolume returns the volume of a claim, or an error unless the claim is Bound.
func (l *Lab) BoundVolume(ctx context.Context, namespace, name string) (*corev1.PersistentVolume, error) {
	var claim corev1.PersistentVolumeClaim
	if err := l.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &claim); err != nil {
		return nil, err
	}
	if claim.Status.Phase != corev1.ClaimBound {
		return nil, fmt.Errorf("claim %s/%s is %s", namespace, name, claim.Status.Phase)
	}
	volume := &corev1.PersistentVolume{}
	return volume, l.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, volume)
}

// Events returns the Events about an object that have this reason, or any reason if it is "".
func (l *Lab) Events(ctx context.Context, about client.Object, reason string) ([]corev1.Event, error) {
	kind, err := l.Client.GroupVersionKindFor(about)
	if err != nil {
		return nil, err
	}
	var list corev1.EventList
	err = l.Client.List(ctx, &list, client.InNamespace(about.GetNamespace()),
		client.MatchingFields{"involvedObject.kind": kind.Kind, "involvedObject.name": about.GetName()})
	return slices.DeleteFunc(list.Items, func(event corev1.Event) bool { return reason != "" && event.Reason != reason }), err
}

// RepairsFinished returns an error while a VolumeRepair is open, or a claim is held or Lost.
func (l *Lab) RepairsFinished(ctx context.Context) error {
	var repairs api.VolumeRepairList
	var claims corev1.PersistentVolumeClaimList
	open := []error{l.Client.List(ctx, &repairs), l.Client.List(ctx, &claims)}
	for _, repair := range repairs.Items {
		if slices.Contains(repair.Finalizers, repairFinalizer) {
			open = append(open, fmt.Errorf("VolumeRepair %s is open: %+v", repair.Name, repair.Status))
		}
	}
	for _, claim := range claims.Items {
		if slices.Contains(claim.Finalizers, repairFinalizer) || claim.Status.Phase == corev1.ClaimLost {
			open = append(open, fmt.Errorf("claim %s is %s with finalizers %v", claim.Name, claim.Status.Phase, claim.Finalizers))
		}
	}
	return errors.Join(open...)
}
