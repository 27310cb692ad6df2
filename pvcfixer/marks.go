package pvcfixer

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
)

// marker keeps pins.SeenWhileWell current, which makes a person's decision count for one outage. It goes
// on through a pause, since a mark only ever holds Unmoor back.
type marker struct {
	client client.Client
}

// Work queues the volumes whose mark must change, with their resourceVersions.
func (marker) Work(d *recovery.Decisions, queue func(cluster.Key, string)) {
	for name := range d.Marks() {
		queue(cluster.Key{Name: name}, d.View.Volumes[name].ResourceVersion)
	}
}

// Reconcile writes one volume's mark.
func (m marker) Reconcile(ctx context.Context, d *recovery.Decisions, key cluster.Key) (time.Duration, error) {
	mark, due := d.Marks()[key.Name]
	if !due {
		return 0, nil
	}
	// Removing the last annotation of the view's trimmed copy would remove all the others too.
	volume, err := guarded.Get[corev1.PersistentVolume](ctx, m.client, key)
	if volume != nil && volume.ResourceVersion == d.View.Volumes[key.Name].ResourceVersion {
		err = guarded.Patch(ctx, m.client, volume, func(volume *corev1.PersistentVolume) {
			if delete(volume.Annotations, pins.SeenWhileWell); mark != "" {
				metav1.SetMetaDataAnnotation(&volume.ObjectMeta, pins.SeenWhileWell, mark)
			}
		})
	}
	if err != nil && !guarded.Outdated(err) {
		return 0, fmt.Errorf("write the volume's %s: %w", pins.SeenWhileWell, err)
	}
	return 0, nil
}
