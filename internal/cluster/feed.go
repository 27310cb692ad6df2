package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// timing sets the heartbeat. The server is asked to end each watch after watchLength. The stream is
// ordered, so that end proves that all before it arrived; a watch that outlives it has stalled.
type timing struct {
	watchLength time.Duration
	staleAfter  time.Duration
}

var defaultTiming = timing{watchLength: 10 * time.Second, staleAfter: 20 * time.Second}

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 8 * time.Second
)

var errResync = errors.New("the view disagreed with the API server")

// feed fills one of the cache's maps.
type feed struct {
	kind
	timing
	cache  *Cache
	relist chan struct{}

	// The cache's mutex guards the rest.
	heard   time.Time
	trusted bool
	// shared is set while a reader may hold the map, so the next write copies it first.
	shared bool
}

func (f *feed) stale() bool {
	return !f.trusted || time.Since(f.heard) > f.staleAfter
}

func (f *feed) run(ctx context.Context) {
	retry := firstRetry
	for {
		resourceVersion, err := f.list(ctx)
		for err == nil {
			if resourceVersion, err = f.watch(ctx, resourceVersion); err == nil {
				retry = firstRetry
			}
		}
		if ctx.Err() != nil {
			return
		}
		f.cache.Resync(f.Resource)
		log.FromContext(ctx).Info("The view is not fresh; listing again", "resource", f.Resource, "cause", err.Error())
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(retry, 0.5)):
			retry = min(2*retry, lastRetry)
		}
	}
}

func (f *feed) list(ctx context.Context) (resourceVersion string, err error) {
	select {
	case <-f.relist:
	default:
	}
	listed := NewView()
	resourceVersion, err = f.each(ctx, f.cache.client, func(object client.Object) { f.put(listed, object) })
	if err != nil {
		return "", err
	}
	f.cache.update(f, func(view *View) {
		f.move(listed, view)
		// A request that came in during the list may concern something newer than the list.
		f.trusted = len(f.relist) == 0
	})
	return resourceVersion, nil
}

// watch follows one watch to its end and returns where the next one starts.
func (f *feed) watch(ctx context.Context, resourceVersion string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, f.staleAfter)
	defer cancel()
	started := time.Now()
	stream, err := f.cache.client.Watch(ctx, f.newList(), &client.ListOptions{
		Namespace:     f.Namespace,
		FieldSelector: f.selector,
		Raw: &metav1.ListOptions{
			ResourceVersion:     resourceVersion,
			AllowWatchBookmarks: true,
			TimeoutSeconds:      new(int64(f.watchLength.Seconds())),
		},
	})
	if err != nil {
		return "", fmt.Errorf("watch %s: %w", f.Resource, err)
	}
	defer stream.Stop()
	for {
		select {
		case <-f.relist:
			return "", errResync
		case event, open := <-stream.ResultChan():
			switch {
			case ctx.Err() != nil:
				return "", fmt.Errorf("watch %s: stalled for %s", f.Resource, f.staleAfter)
			case !open:
				return resourceVersion, f.ended(ctx, time.Since(started))
			case event.Type == watch.Error:
				return "", fmt.Errorf("watch %s: %w", f.Resource, apierrors.FromObject(event.Object))
			}
			resourceVersion = f.apply(event)
		}
	}
}

// ended takes a watch's end as a heartbeat only if it came on time: client-go reports a broken
// connection as a plain end too.
func (f *feed) ended(ctx context.Context, lasted time.Duration) error {
	if lasted >= f.watchLength {
		f.cache.update(f, nil)
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(firstRetry):
		return nil
	}
}

func (f *feed) apply(event watch.Event) (resourceVersion string) {
	object := event.Object.(client.Object)
	switch event.Type {
	case watch.Added, watch.Modified:
		f.cache.update(f, func(view *View) { f.put(view, object) })
	case watch.Deleted:
		f.cache.update(f, func(view *View) { f.remove(view, object) })
	default:
		f.cache.update(f, nil)
	}
	return object.GetResourceVersion()
}
