package failover

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
	pods, err := paging.PodsOn(ctx, r.Client, decision.Node)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if decision.Deletes(cluster.NewPod(pod)) {
			if err := r.deletePod(ctx, d, decision, pod); err != nil {
				return err
			}
		}
	}
	if len(decision.Pods) > 0 && len(decision.Disks) > 0 {
		if pods, err = paging.PodsOn(ctx, r.Client, decision.Node); err != nil {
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
