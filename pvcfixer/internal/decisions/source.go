package decisions

import (
	"context"
	"iter"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// Source is a controller's watch on the decisions. For each pass, work yields the objects that the
// controller looks after, each with a version of its inputs. An object is queued, in that order, when
// it is new or its version has changed.
func Source[V comparable](loop *Loop, work func(*recovery.Decisions) iter.Seq2[cluster.Key, V]) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		var seen map[cluster.Key]V
		go loop.Each(ctx, func(d *recovery.Decisions) {
			previous := seen
			seen = map[cluster.Key]V{}
			if d == nil {
				return
			}
			for key, version := range work(d) {
				seen[key] = version
				if last, known := previous[key]; !known || last != version {
					queue.Add(reconcile.Request{NamespacedName: key})
				}
			}
		})
		return nil
	})
}
