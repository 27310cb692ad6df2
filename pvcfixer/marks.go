package pvcfixer

import (
	"context"
	"fmt"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
)

// marker keeps pins.SeenWhileWell current, which makes a person's decision count for one outage. It goes
// on through a pause, since a mark only ever holds Unmoor back.
type marker struct {
	client    client.Client
	decisions func() *recovery.Decisions
}

// Work yields the volumes whose mark must change, with their resourceVersions.
func (marker) Work(d *recovery.Decisions) iter.Seq2[cluster.Key, string] {
	return func(yield func(cluster.Key, string) bool) {
		for name := range d.Marks() {
			if !yield(cluster.Key{Name: name}, d.View.Volumes[name].ResourceVersion) {
				return
			}
		}
	}
}

// Reconcile writes one volume's mark.
func (m marker) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	d := m.decisions()
	if d == nil {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	mark, due := d.Marks()[request.Name]
	if !due {
		return reconcile.Result{}, nil
	}
	// Removing the last annotation of the view's trimmed copy would remove all the others too.
	volume, err := guarded.Get[corev1.PersistentVolume](ctx, m.client, request.NamespacedName)
	if volume != nil && volume.ResourceVersion == d.View.Volumes[request.Name].ResourceVersion {
		err = guarded.Patch(ctx, m.client, volume, func(volume *corev1.PersistentVolume) {
			if delete(volume.Annotations, pins.SeenWhileWell); mark != "" {
				metav1.SetMetaDataAnnotation(&volume.ObjectMeta, pins.SeenWhileWell, mark)
			}
		})
	}
	if err != nil && !guarded.Outdated(err) {
		return reconcile.Result{}, fmt.Errorf("write the volume's %s: %w", pins.SeenWhileWell, err)
	}
	return reconcile.Result{}, nil
}
