package scaledown

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/scaler/internal/step"
)

// removalTaint has Cluster Autoscaler's key because load balancers know to stop sending to such a node.
// The value tells it from anyone else's, which Unmoor never lifts.
var removalTaint = corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: "unmoor", Effect: corev1.TaintEffectNoSchedule}

func isOwn(taint corev1.Taint) bool {
	return taint.MatchTaint(&removalTaint) && taint.Value == removalTaint.Value
}
func tainted(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isOwn) }

// addTaint taints a Node if check accepts it as the API server has it. Someone else's taint of the same key
// and effect is left as it is.
func addTaint(ctx context.Context, clients *step.Clients, name string, check func(*corev1.Node) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := clients.API.Node(ctx, name)
		if err != nil {
			return err
		}
		err = cmp.Or(check(node), clients.CheckWrite())
		if err != nil || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&removalTaint) }) {
			return err
		}
		return clients.API.SetTaints(ctx, node, append(slices.Clone(node.Spec.Taints), removalTaint))
	})
}

// liftTaint undoes an action, so no hold stops it. A Node that is gone is no error.
func liftTaint(ctx context.Context, clients *step.Clients, name string) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := clients.API.Node(ctx, name)
		if err != nil || !tainted(node) {
			return err
		}
		return clients.API.SetTaints(ctx, node, slices.DeleteFunc(slices.Clone(node.Spec.Taints), isOwn))
	}))
}
