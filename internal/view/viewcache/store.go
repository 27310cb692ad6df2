package viewcache

import (
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

// store is the view that reflectors write and caches read. It copies a map only when a reader holds it.
type store struct {
	entries []*entry

	mutex       sync.Mutex
	view        cluster.View
	history     cluster.History
	subscribers []subscriber

	// eventsTried is all that it takes for the Events to be fresh.
	eventsTried bool
}

// entry is what the store knows of one resource.
type entry struct {
	kind *cluster.Kind
	// relist asks the reflector for a new list.
	relist chan struct{}

	// The store's mutex guards the rest.
	listed      bool
	confirmedAt time.Time
	freshUntil  time.Time
	// shared is set while a reader may hold the map, so the next write copies it first.
	shared bool
}

func (e *entry) fresh() bool { return e.listed && time.Now().Before(e.freshUntil) }

type subscriber struct {
	resources, needs []cluster.Resource
	changed          chan struct{}
}

func newStore(kinds []*cluster.Kind) *store {
	s := &store{view: *cluster.NewView()}
	for _, kind := range kinds {
		s.entries = append(s.entries, &entry{kind: kind, relist: make(chan struct{}, 1)})
	}
	return s
}

// share returns the wanted resources. The view's other fields are nil.
func (s *store) share(wanted func(cluster.Resource) bool, needs []cluster.Resource) (_ *cluster.View, fresh bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	view := s.view
	for _, entry := range s.entries {
		if wanted(entry.kind.Resource) {
			entry.shared = true
		} else {
			entry.kind.Move(&noView, &view)
		}
	}
	if wanted(cluster.NodeLeases) {
		view.History = s.history.Share()
		view.History.Listening = s.fresh([]cluster.Resource{cluster.NodeLeases, cluster.Outages})
		view.History.RepairsStale = !s.fresh([]cluster.Resource{cluster.Repairs})
		view.History.CSINodesStale = !s.fresh([]cluster.Resource{cluster.CSINodes})
	}
	return &view, s.fresh(needs)
}

var noView cluster.View

func (s *store) isFresh(needs []cluster.Resource) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.fresh(needs)
}

func (s *store) fresh(needs []cluster.Resource) bool {
	return !slices.ContainsFunc(needs, func(resource cluster.Resource) bool {
		if resource == cluster.Events {
			return !s.eventsTried
		}
		entry := s.entryOf(resource)
		return entry == nil || !entry.fresh()
	})
}

func (s *store) entryOf(resource cluster.Resource) *entry {
	for _, entry := range s.entries {
		if entry.kind.Resource == resource {
			return entry
		}
	}
	return nil
}

func (s *store) age(needs []cluster.Resource) (age time.Duration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, resource := range needs {
		if entry := s.entryOf(resource); entry != nil && !entry.confirmedAt.IsZero() {
			age = max(age, time.Since(entry.confirmedAt))
		}
	}
	return age
}

func (s *store) subscribe(resources, needs []cluster.Resource) <-chan struct{} {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	changed := make(chan struct{}, 1)
	s.subscribers = append(s.subscribers, subscriber{resources: resources, needs: needs, changed: changed})
	if s.fresh(needs) {
		signal(changed)
	}
	return changed
}

// invalidate marks resources as not fresh, and has them listed again.
func (s *store) invalidate(resources ...cluster.Resource) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, resource := range resources {
		entry := s.entryOf(resource)
		if entry == nil {
			continue
		}
		signal(entry.relist)
		for _, subscriber := range s.subscribers {
			if entry.listed && slices.Contains(subscriber.needs, resource) {
				signal(subscriber.changed)
			}
		}
		entry.listed = false
	}
}

// replace takes a resource from a complete list.
func (s *store) replace(entry *entry, listed *cluster.View, freshFor time.Duration) {
	s.update(entry, freshFor, func() bool {
		s.history.Listed(&s.view, listed, entry.kind.Resource, time.Now())
		entry.kind.Move(listed, &s.view)
		// A request that came in during the list may concern something newer than the list.
		entry.listed, entry.shared = len(entry.relist) == 0, false
		return true
	})
}

func (s *store) put(entry *entry, object client.Object, freshFor time.Duration) {
	s.update(entry, freshFor, func() bool {
		s.history.Changed(&s.view, object, false, time.Now())
		s.unshare(entry)
		entry.kind.Put(&s.view, object)
		return true
	})
}

// remove copies nothing and wakes nobody for an object that the view does not hold.
func (s *store) remove(entry *entry, object client.Object, freshFor time.Duration) {
	s.update(entry, freshFor, func() bool {
		held := entry.kind.Has(&s.view, object)
		if held {
			s.history.Changed(&s.view, object, true, time.Now())
			s.unshare(entry)
			entry.kind.Remove(&s.view, object)
		}
		return held
	})
}

// confirm records that the resource has not changed.
func (s *store) confirm(entry *entry, freshFor time.Duration) {
	s.update(entry, freshFor, func() bool { return false })
}

// clear empties a resource that the API server does not serve. It stays not fresh.
func (s *store) clear(entry *entry) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	entry.kind.Move(cluster.NewView(), &s.view)
}

func (s *store) unshare(entry *entry) {
	if entry.shared {
		entry.kind.Unshare(&s.view)
		entry.shared = false
	}
}

// update marks the resource as current, applies the change, and signals subscribers.
func (s *store) update(entry *entry, freshFor time.Duration, change func() (changed bool)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	resource, wasFresh := entry.kind.Resource, entry.fresh()
	entry.confirmedAt = time.Now()
	entry.freshUntil = entry.confirmedAt.Add(freshFor)
	changed := change()
	s.notify(resource, !wasFresh, changed)
}

// notify signals the subscribers to a resource that has changed, and those that it has made fresh.
func (s *store) notify(resource cluster.Resource, wasStale, changed bool) {
	for _, subscriber := range s.subscribers {
		becameFresh := wasStale && slices.Contains(subscriber.needs, resource) && s.fresh(subscriber.needs)
		if becameFresh || (changed || wasStale) && slices.Contains(subscriber.resources, resource) {
			signal(subscriber.changed)
		}
	}
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
