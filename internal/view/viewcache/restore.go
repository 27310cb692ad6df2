package viewcache

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"unmoor.io/unmoor/internal/cluster"
)

// checkVersion fails if the resource's version is behind one that was seen, as after a restore of etcd.
// A watch cannot tell: it waits for its version in silence, and ends on time. Each resource is asked
// by itself, since some can be kept in an etcd of their own.
func (r *reflector) checkVersion(ctx context.Context, seen string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A consistent list has the current version, however little it selects.
	list, options := r.entry.kind.NewList(), r.entry.kind.ListOptions()
	if r.entry.kind.Name == "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", "unmoor-version-check")
		if r.entry.kind.Namespaced() {
			options.Namespace = metav1.NamespaceDefault
		}
	}
	if err := r.client.List(ctx, list, options); err != nil {
		return err
	}
	if order, err := resourceversion.CompareResourceVersion(list.GetResourceVersion(), seen); err == nil && order < 0 {
		r.store.invalidate(cluster.Resources()...)
		return fmt.Errorf("the resource version went back from %s to %s, as after a restore of etcd", seen, list.GetResourceVersion())
	}
	return nil
}
