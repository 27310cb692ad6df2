package decisions

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// Worker is a controller that does nothing without decisions.
type Worker interface {
	// Work names the objects that it looks after, each with a version of its inputs.
	Work(d *recovery.Decisions, queue func(key cluster.Key, version string))
	// Reconcile returns when to look at the object again, or zero. After an error it is retried with a backoff.
	Reconcile(context.Context, *recovery.Decisions, cluster.Key) (time.Duration, error)
}

// Source is a controller's watch on the decisions. It calls work for each pass. An object is queued,
// in that order, when it is new or its version has changed.
func (l *Loop) Source(work func(*recovery.Decisions, func(cluster.Key, string))) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		var seen map[cluster.Key]string
		go l.Each(ctx, func(d *recovery.Decisions) {
			previous := seen
			seen = map[cluster.Key]string{}
			if d == nil {
				return
			}
			work(d, func(key cluster.Key, version string) {
				seen[key] = version
				if last, known := previous[key]; !known || last != version {
					queue.Add(reconcile.Request{NamespacedName: key})
				}
			})
		})
		return nil
	})
}

// Reconciler gives the worker the current decisions, and puts its requests off while there are none.
func (l *Loop) Reconciler(worker Worker) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		d := l.Current()
		if d == nil {
			return reconcile.Result{RequeueAfter: time.Second}, nil
		}
		after, err := worker.Reconcile(ctx, d, request.NamespacedName)
		if err != nil {
			return reconcile.Result{}, err
		}
		return reconcile.Result{RequeueAfter: after}, nil
	}
}
