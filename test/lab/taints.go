package lab

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var (
	// ShutdownTaint is what a cloud controller manager puts on the Node of a stopped machine.
	ShutdownTaint = corev1.Taint{Key: "node.cloudprovider.kubernetes.io/shutdown", Effect: corev1.TaintEffectNoSchedule}
	// AdminsTaint is the out-of-service taint as Kubernetes' manual has a person set it.
	AdminsTaint = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}
)

// Taint adds a taint to a Node.
func (l *Lab) Taint(ctx context.Context, node string, taint corev1.Taint) error {
	return l.editTaints(ctx, node, func(taints []corev1.Taint) []corev1.Taint { return append(taints, taint) })
}

// Untaint removes the taint that has this key and this value.
func (l *Lab) Untaint(ctx context.Context, node string, taint corev1.Taint) error {
	return l.editTaints(ctx, node, func(taints []corev1.Taint) []corev1.Taint {
		return slices.DeleteFunc(taints, func(other corev1.Taint) bool { return other.Key == taint.Key && other.Value == taint.Value })
	})
}

// OutOfServiceTaint returns the value of a Node's out-of-service taint, or "".
func (l *Lab) OutOfServiceTaint(ctx context.Context, name string) (string, error) {
	var node corev1.Node
	err := l.Client.Get(ctx, client.ObjectKey{Name: name}, &node)
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeOutOfService {
			return taint.Value, err
		}
	}
	return "", err
}

func (l *Lab) editTaints(ctx context.Context, name string, edit func([]corev1.Taint) []corev1.Taint) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	return retry.RetryOnConflict(backoff, func() error {
		var node corev1.Node
		if err := l.Client.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
			return err
		}
		node.Spec.Taints = edit(node.Spec.Taints)
		return l.Client.Update(ctx, &node)
	})
}
