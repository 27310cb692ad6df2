package placeholders

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/kube/guarded"
)

// carryOut records a step, and creates its placeholder if it has one.
func (c *Controller) carryOut(ctx context.Context, claim *corev1.PersistentVolumeClaim, decision delegate.Decision) error {
	if decision.Placeholder == nil {
		return c.annotate(ctx, claim, decision.Record)
	}
	var class schedulingv1.PriorityClass
	if err := c.Client.Get(ctx, client.ObjectKey{Name: delegate.PriorityClass}, &class); apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no PriorityClass %s; the chart makes it with scaler.mode=delegate", delegate.PriorityClass)
	} else if err != nil {
		return fmt.Errorf("read the PriorityClass: %w", err)
	}
	// The class goes with the chart and with the mode, and the garbage collector then deletes what Unmoor could not.
	placeholder := decision.Placeholder
	placeholder.OwnerReferences = []metav1.OwnerReference{{APIVersion: schedulingv1.SchemeGroupVersion.String(), Kind: "PriorityClass", Name: class.Name, UID: class.UID}}

	// A quota or a policy that refuses the placeholder must not use up the pod's tries.
	if err := c.Client.Create(ctx, placeholder.DeepCopy(), client.DryRunAll); err != nil {
		return fmt.Errorf("create the placeholder: %w", err)
	}
	if err := c.annotate(ctx, claim, decision.Record); err != nil {
		return err
	}
	return c.Client.Create(ctx, placeholder)
}

// annotate writes to this version of the claim. An empty value removes the annotation.
func (c *Controller) annotate(ctx context.Context, claim *corev1.PersistentVolumeClaim, value string) error {
	encoded := []byte("null")
	if value != "" {
		encoded, _ = json.Marshal(value) // A string always encodes.
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%s}}}`, claim.ResourceVersion, delegate.Annotation, encoded)
	return c.Client.Patch(ctx, claim.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}

func (c *Controller) delete(ctx context.Context, name string, uid types.UID) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}}
	if err := c.Client.Delete(ctx, pod, client.Preconditions{UID: &uid}, client.GracePeriodSeconds(0)); err != nil && !guarded.Outdated(err) {
		log.FromContext(ctx).Error(err, "Cannot delete a placeholder", "placeholder", name)
	}
}

// sweep needs no view. It deletes the placeholders that have finished or are older than maxAge, or all if that is zero.
func (c *Controller) sweep(ctx context.Context, maxAge time.Duration) {
	var list corev1.PodList
	if err := c.Client.List(ctx, &list, client.InNamespace(c.Namespace), client.HasLabels{delegate.PlaceholderLabel}); err != nil {
		log.FromContext(ctx).Error(err, "Cannot list the placeholders")
	}
	for _, pod := range list.Items {
		if cluster.Finished(&pod) || maxAge == 0 || c.Clock.Since(pod.CreationTimestamp.Time) > maxAge {
			c.delete(ctx, pod.Name, pod.UID)
		}
	}
}
