package failover

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
)

// taint is guarded by the Node's version in the view, so it fails if the kubelet has reported since.
func (r *Reconciler) taint(ctx context.Context, d *recovery.Decisions, decision recovery.Decision) error {
	if err := r.confirm(ctx, decision); err != nil {
		return err
	}
	node, taint := d.View.Nodes[decision.Node], nodestate.OutOfService
	taint.TimeAdded = &metav1.Time{Time: r.Clock.Now()}
	if err := guarded.Patch(ctx, r.Client, node, func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) }); err != nil {
		return err
	}
	r.Outcomes.Normal(node, "OutOfService", decision.Message)
	r.Outcomes.FailedOver(d, decision, decision.Object(), decision.Claims, "Tainted the node out of service. "+decision.Cause)
	return nil
}

func (r *Reconciler) liftTaint(ctx context.Context, node *corev1.Node) error {
	err := guarded.Patch(ctx, r.Client, node, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == nodestate.OutOfService.Key && taint.Value == nodestate.OutOfService.Value
		})
	})
	if err == nil {
		r.Outcomes.Normal(node, "BackInService", "The kubelet is back, so the out-of-service taint is removed.")
	}
	return err
}
