// Package guarded writes to an object only if it is still as the writer read it.
package guarded

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Get returns nil for an object that does not exist.
func Get[T any, O interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, key client.ObjectKey) (O, error) {
	object := O(new(T))
	if err := reader.Get(ctx, key, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// Patch applies a change to a copy of the object, and writes the difference. An object from the
// view must be left with an annotation, or the patch would also remove those that the view trims.
func Patch[O client.Object](ctx context.Context, writer client.Writer, object O, change func(O), options ...client.PatchOption) error {
	changed := object.DeepCopyObject().(O)
	change(changed)
	return writer.Patch(ctx, changed, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}), options...)
}

// Delete deletes this version of the object.
func Delete(ctx context.Context, writer client.Writer, object client.Object) error {
	return writer.Delete(ctx, object, Unchanged(object))
}

// Evict asks for the eviction of this very pod, and not of a successor with its name. Admission webhooks
// learn of a dry run only from the query.
func Evict(ctx context.Context, live client.Client, pod client.ObjectKey, uid types.UID, dryRun ...string) error {
	return live.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}},
		&policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}, DryRun: dryRun}},
		&client.SubResourceCreateOptions{CreateOptions: client.CreateOptions{DryRun: dryRun}})
}

// Unchanged is the precondition that an object has the same UID and resourceVersion.
func Unchanged(object client.Object) client.Preconditions {
	return client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
}

// Outdated reports whether a write was refused only because the object had changed. That is no
// failure: the writer reads and decides again.
func Outdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}
