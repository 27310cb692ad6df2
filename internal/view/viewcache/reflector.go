package viewcache

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/kube/paging"
)

// timing sets the heartbeat. The server is asked to end each watch after watchLength. The stream is
// ordered, so that end proves that all before it arrived; a watch that outlives it has stalled.
type timing struct {
	watchLength time.Duration
	staleAfter  time.Duration
}

var defaultTiming = timing{watchLength: 10 * time.Second, staleAfter: 20 * time.Second}

var listBackoff = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 8 * time.Second}

// A watch that broke off is resumed once, after reconnectAfter, if the API server answers within
// resumeWithin. In a longer outage etcd may have been restored, and its versions used anew.
const (
	reconnectAfter = 250 * time.Millisecond
	resumeWithin   = 2 * time.Second
)

var (
	errResync   = errors.New("the view disagreed with the API server")
	errBrokeOff = errors.New("the watch broke off")
)

// reflector lists and watches one resource into the store.
type reflector struct {
	entry  *entry
	store  *store
	client client.WithWatch
	keeps  func(client.Object) bool
	timing
}

// run calls tried after each attempt at a list.
func (r *reflector) run(ctx context.Context, tried func()) {
	resource, backoff, logged := r.entry.kind.Resource, listBackoff, ""
	for {
		resourceVersion, err := r.list(ctx)
		tried()
		if err == nil {
			err = r.follow(ctx, resourceVersion, func() { backoff, logged = listBackoff, "" })
		}
		if ctx.Err() != nil {
			return
		}
		notServed := meta.IsNoMatchError(err) || apierrors.IsNotFound(err)
		if notServed && r.entry.kind.Optional {
			r.store.replace(r.entry, cluster.NewView(), r.staleAfter)
			sleep(ctx, r.watchLength)
			continue
		}
		r.store.invalidate(resource)
		cause := err.Error()
		if notServed {
			r.store.clear(r.entry)
			cause = "its CRD is missing. Install the chart or manifests/install.yaml"
		}
		if cause != logged {
			log.FromContext(ctx).Info("A resource is not fresh; listing it again", "resource", resource, "cause", cause)
			logged = cause
		}
		if !sleep(ctx, backoff.Step()) {
			return
		}
	}
}

func (r *reflector) list(ctx context.Context) (resourceVersion string, err error) {
	select {
	case <-r.entry.relist:
	default:
	}
	listed := cluster.NewView()
	resourceVersion, err = paging.ListKind(ctx, r.client, r.entry.kind, func(object client.Object) {
		if r.keeps(object) {
			r.entry.kind.Put(listed, object)
		}
	})
	if err == nil {
		r.store.replace(r.entry, listed, r.staleAfter)
	}
	return resourceVersion, err
}

// follow makes one watch after another, and returns why the resource must be listed again.
func (r *reflector) follow(ctx context.Context, resourceVersion string, healthy func()) error {
	for resumed := false; ; {
		reached, err := r.watch(ctx, resourceVersion)
		brokeOff := errors.Is(err, errBrokeOff)
		switch {
		case brokeOff && !resumed && sleep(ctx, reconnectAfter):
			err = r.checkVersion(ctx, reached, resumeWithin)
		case err == nil && reached == resourceVersion:
			err = r.checkVersion(ctx, reached, r.watchLength)
		}
		if err != nil {
			return fmt.Errorf("watch %s: %w", r.entry.kind.Resource, err)
		}
		if resourceVersion, resumed = reached, brokeOff; !brokeOff {
			r.store.confirm(r.entry, r.staleAfter)
			healthy()
		}
	}
}

// watch follows one watch to its end and returns where the next one starts.
func (r *reflector) watch(ctx context.Context, resourceVersion string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, r.staleAfter)
	defer cancel()
	started := time.Now()
	options := r.entry.kind.ListOptions()
	options.Raw = &metav1.ListOptions{ResourceVersion: resourceVersion, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(r.watchLength.Seconds()))}
	stream, err := r.client.Watch(ctx, r.entry.kind.NewList(), options)
	if err != nil {
		return "", err
	}
	defer stream.Stop()
	for {
		select {
		case <-r.entry.relist:
			return "", errResync
		case event, open := <-stream.ResultChan():
			switch {
			case ctx.Err() != nil:
				return "", fmt.Errorf("stalled for %s", r.staleAfter)
			case !open && time.Since(started) < r.watchLength:
				// client-go reports a broken connection as a plain end.
				return resourceVersion, errBrokeOff
			case !open:
				return resourceVersion, nil
			case event.Type == watch.Error:
				return "", apierrors.FromObject(event.Object)
			}
			resourceVersion = r.apply(event)
		}
	}
}

func (r *reflector) apply(event watch.Event) (resourceVersion string) {
	object := event.Object.(client.Object)
	switch {
	case event.Type == watch.Bookmark:
		r.store.confirm(r.entry, r.staleAfter)
	case event.Type != watch.Deleted && r.keeps(object):
		r.store.put(r.entry, object, r.staleAfter)
	default:
		r.store.remove(r.entry, object, r.staleAfter)
	}
	return object.GetResourceVersion()
}

// sleep returns false if the context ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
