// Package viewcache keeps a cluster.View current from watches. Unlike an informer it knows how old
// its contents may be, so a watch that stalls without an error is noticed.
package viewcache

import (
	"context"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
)

// headStart is the longest that the core resources wait for the first list of Unmoor's own.
const headStart = 5 * time.Second

// Cache hands out views, and says whether the resources that it needs are fresh in them. Other
// resources are in its views as they were last seen.
type Cache struct {
	store *store
	needs []cluster.Resource

	client client.WithWatch
	scope  Scope
	timing timing
}

// New returns a cache that needs the core resources, and fills once it is started.
func New(uncached client.WithWatch, scope Scope) *Cache {
	kinds := slices.DeleteFunc(cluster.Kinds(), func(kind *cluster.Kind) bool { return !scope.watches(kind.Resource) })
	return (&Cache{store: newStore(kinds), client: uncached, scope: scope, timing: defaultTiming, needs: coreResources}).Needing(cluster.Events)
}

// Needing returns a cache of the same data that is fresh only when these resources are
// too. One that the scope leaves out never is. Start only the cache that New returned.
func (c *Cache) Needing(resources ...cluster.Resource) *Cache {
	wider := *c
	wider.needs = slices.Concat(c.needs, resources)
	return &wider
}

// SetNamespace moves the watch of a resource that is read from one namespace. Call it before Start.
func (c *Cache) SetNamespace(resource cluster.Resource, namespace string) {
	for _, entry := range c.store.entries {
		if entry.kind.Resource == resource {
			entry.kind = new(*entry.kind)
			entry.kind.Namespace = namespace
		}
	}
}

// Start follows the API server until the context ends.
func (c *Cache) Start(ctx context.Context) error {
	var running sync.WaitGroup
	// Unmoor's own objects can only forbid a repair, so they come first where they can be had.
	early, cancel := context.WithTimeout(ctx, headStart)
	defer cancel()
	var others []*reflector
	for _, entry := range c.store.entries {
		reflector := &reflector{entry: entry, store: c.store, client: c.client, keeps: c.scope.keeps, timing: c.timing}
		if entry.kind.Group != api.GroupVersion.Group {
			others = append(others, reflector)
			continue
		}
		tried, done := context.WithCancel(early)
		running.Go(func() { reflector.run(ctx, done) })
		<-tried.Done()
	}
	for _, reflector := range others {
		running.Go(func() { reflector.run(ctx, func() {}) })
	}
	running.Go(func() { c.followEvents(ctx) })
	running.Wait()
	return nil
}

// NeedLeaderElection is false because every replica serves the webhook.
func (c *Cache) NeedLeaderElection() bool { return false }

// AwaitFresh returns once the cache is fresh, or the context has ended.
func (c *Cache) AwaitFresh(ctx context.Context) { c.await(ctx, c.needs) }

func (c *Cache) await(ctx context.Context, needs []cluster.Resource) {
	for !c.store.isFresh(needs) && sleep(ctx, 20*time.Millisecond) {
	}
}

// View returns the cluster as last seen, which later changes leave untouched. While fresh is false
// the view is incomplete or may be out of date, and nothing may be decided from it.
func (c *Cache) View() (view *cluster.View, fresh bool) {
	return c.store.share(func(cluster.Resource) bool { return true }, c.needs)
}

// Only is View with nothing but these resources and the Events, which spares the cache from copying the others.
func (c *Cache) Only(resources ...cluster.Resource) (view *cluster.View, fresh bool) {
	return c.store.share(func(resource cluster.Resource) bool { return slices.Contains(resources, resource) }, c.needs)
}

// Fresh reports whether View would be.
func (c *Cache) Fresh() bool { return c.store.isFresh(c.needs) }

// ResourceFresh reports whether one resource is, needed or not.
func (c *Cache) ResourceFresh(resource cluster.Resource) bool {
	return c.store.isFresh([]cluster.Resource{resource})
}

// Resync is for a caller that caught the view disagreeing with the API server. Those resources are
// not fresh until they have been listed again.
func (c *Cache) Resync(resources ...cluster.Resource) { c.store.invalidate(resources...) }

// Subscribe returns a channel that is signalled when one of the resources changes, and when the
// cache becomes fresh or is resynced. Signals coalesce. With no resources it covers all but the heartbeats.
func (c *Cache) Subscribe(resources ...cluster.Resource) <-chan struct{} {
	if len(resources) == 0 {
		resources = slices.DeleteFunc(cluster.Resources(), func(resource cluster.Resource) bool { return resource == cluster.NodeLeases })
	}
	return c.store.subscribe(resources, c.needs)
}
