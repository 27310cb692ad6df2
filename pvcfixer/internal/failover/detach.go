package failover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/kube/paging"
)

// detach deletes the pods first: while one exists, Kubernetes would attach its disk to the lost node again.
// It never removes an attachment's finalizer, so the driver does the detach.
func (r *Reconciler) detach(ctx context.Context, d *recovery.Decisions, decision recovery.Decision) error {
	pods, err := r.podsOn(ctx, decision.Node)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if slices.ContainsFunc(decision.Pods, func(seen *cluster.Pod) bool { return seen.UID == pod.UID }) || decision.Disks != nil && runsAttacher(pod) {
			if err := r.deletePod(ctx, d, decision, pod); err != nil {
				return err
			}
		}
	}
	if len(decision.Pods) > 0 && len(decision.Disks) > 0 {
		if pods, err = r.podsOn(ctx, decision.Node); err != nil {
			return err
		}
	}
	for _, disk := range decision.Disks {
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return slices.Contains(cluster.NewPod(pod).ClaimKeys(), disk.Claim) }) {
			continue
		}
		if err := r.confirm(ctx, decision); err != nil {
			return err
		}
		// The client decodes its answer into the object, which must not be the view's.
		if err := guarded.Delete(ctx, r.Client, disk.Attachment.DeepCopy()); err != nil {
			return fmt.Errorf("delete VolumeAttachment %s: %w", disk.Attachment.Name, err)
		}
		r.Outcomes.FailedOver(d, decision, "volumeattachment/"+disk.Attachment.Name, []cluster.Key{disk.Claim}, fmt.Sprintf(
			"Asked the driver to detach claim %s from lost node %s. Kubernetes attaches it elsewhere within about a minute.", disk.Claim, decision.Node))
	}
	return nil
}

// deletePod forces the delete, since no kubelet is there to end a graceful one.
func (r *Reconciler) deletePod(ctx context.Context, d *recovery.Decisions, decision recovery.Decision, pod *corev1.Pod) error {
	if ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0 {
		return nil
	}
	if err := r.confirm(ctx, decision); err != nil {
		return err
	}
	claims, object := cluster.NewPod(pod).ClaimKeys(), "pod/"+pod.Namespace+"/"+pod.Name
	message := fmt.Sprintf("Deleted pod %s/%s from lost node %s.", pod.Namespace, pod.Name, decision.Node)
	if len(claims) == 0 {
		claims, message = decision.Claims, message+" It ran a storage driver's attacher, without which no disk can move."
	}
	if err := r.Client.Delete(ctx, pod.DeepCopy(), client.Preconditions{UID: &pod.UID}, client.GracePeriodSeconds(0)); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("delete %s: %w", object, err))
	}
	r.Outcomes.FailedOver(d, decision, object, claims, message)
	return nil
}

// runsAttacher finds a storage driver's controller that its owner makes again elsewhere. It elects a leader, so a second is harmless.
func runsAttacher(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && (owner.Kind == "ReplicaSet" || owner.Kind == "StatefulSet") && !cluster.MountsClaim(pod) &&
		slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
			return strings.Contains(container.Image, "csi-attacher") || strings.Contains(container.Image, "external-attacher")
		})
}

// podsOn lists the unfinished pods that are bound to a node.
func (r *Reconciler) podsOn(ctx context.Context, node string) (pods []*corev1.Pod, err error) {
	err = paging.Each(ctx, r.Client, &corev1.PodList{}, func(pod *corev1.Pod) {
		if !cluster.Finished(pod) {
			pods = append(pods, pod)
		}
	}, client.MatchingFields{"spec.nodeName": node})
	if err != nil {
		return nil, fmt.Errorf("list the pods of node %s: %w", node, err)
	}
	return pods, nil
}
