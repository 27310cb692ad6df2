package placeholders

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/delegate"
)

// writer makes the controller's writes.
type writer struct {
	client    client.Client
	namespace string
}

// ask records a try and creates its placeholder.
func (w writer) ask(ctx context.Context, claim *corev1.PersistentVolumeClaim, decision delegate.Decision) error {
	var class schedulingv1.PriorityClass
	if err := w.client.Get(ctx, client.ObjectKey{Name: delegate.PriorityClass}, &class); apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no PriorityClass %s; the chart makes it with scaler.mode=delegate", delegate.PriorityClass)
	} else if err != nil {
		return fmt.Errorf("read the PriorityClass: %w", err)
	}
	// The class goes with the chart and with the mode, and the garbage collector then deletes what Unmoor could not.
	placeholder := decision.Placeholder
	placeholder.OwnerReferences = []metav1.OwnerReference{{APIVersion: schedulingv1.SchemeGroupVersion.String(), Kind: "PriorityClass", Name: class.Name, UID: class.UID}}

	// A quota or a policy that refuses the placeholder must not use up the pod's tries.
	if err := w.client.Create(ctx, placeholder.DeepCopy(), client.DryRunAll); err != nil {
		return fmt.Errorf("create the placeholder: %w", err)
	}
	if err := w.record(ctx, claim, decision.Record); err != nil {
		return err
	}
	if err := w.client.Create(ctx, placeholder); err != nil {
		return fmt.Errorf("create the placeholder: %w", err)
	}
	return nil
}

// record sets the annotation of this version of the claim, or removes it if the value is empty.
func (w writer) record(ctx context.Context, claim *corev1.PersistentVolumeClaim, value string) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = claim.ResourceVersion, map[string]*string{delegate.Annotation: nil}
	if value != "" {
		patch.Metadata.Annotations[delegate.Annotation] = &value
	}
	encoded, err := json.Marshal(patch)
	if err == nil {
		err = w.client.Patch(ctx, claim.DeepCopy(), client.RawPatch(types.MergePatchType, encoded))
	}
	if err != nil {
		return fmt.Errorf("annotate claim %s: %w", claim.Name, err)
	}
	return nil
}

func (w writer) delete(ctx context.Context, name string, uid types.UID) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: name}}
	err := w.client.Delete(ctx, pod, client.Preconditions{UID: &uid}, client.GracePeriodSeconds(0))
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func (w writer) sweep(ctx context.Context, createdBefore time.Time) error {
	var list corev1.PodList
	errs := []error{w.client.List(ctx, &list, client.InNamespace(w.namespace), client.HasLabels{delegate.PlaceholderLabel})}
	for _, pod := range list.Items {
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if finished || createdBefore.IsZero() || pod.CreationTimestamp.Time.Before(createdBefore) {
			errs = append(errs, w.delete(ctx, pod.Name, pod.UID))
		}
	}
	return errors.Join(errs...)
}
