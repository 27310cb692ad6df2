package viewcache

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/paging"
)

const (
	// eventsEvery is also how long a pod has to wait first, and how long the lists may take.
	eventsEvery = 10 * time.Second
	// EventsKept is how long a list is kept once nobody asks for it.
	EventsKept = time.Minute
)

// EventLists has, by namespace, the Events of the pods that have not started and of the claims that have no volume.
// A cluster's Events are too many to watch, so they are listed where an answer rests on them. It is for one goroutine.
type EventLists map[string]eventList

// eventList keeps its earlier Events if the last try failed.
type eventList struct {
	events map[cluster.Key]*corev1.Event
	tried  time.Time
	err    error
}

// AboutPods leaves out the Events of claims.
var AboutPods = client.MatchingFields{"involvedObject.kind": "Pod"}

// Refresh lists each of the namespaces again whose list has reached that age. The error is that of a last try.
func (l EventLists) Refresh(ctx context.Context, reader client.Reader, view *cluster.View, maxAges map[string]time.Duration, now time.Time, only ...client.ListOption) (listed bool, failure error) {
	maps.DeleteFunc(l, func(_ string, list eventList) bool { return now.Sub(list.tried) >= EventsKept })
	// In no fixed order, so that a namespace which uses up the deadline does not always hold back the same others.
	for namespace, maxAge := range maxAges {
		if list := l[namespace]; now.Sub(list.tried) >= maxAge {
			found := cluster.NewView()
			list.err = paging.Each(ctx, reader, &corev1.EventList{}, func(event *corev1.Event) {
				about := cluster.Key{Namespace: namespace, Name: event.InvolvedObject.Name}
				if pod, claim := view.Pods.Get(about), view.Claims[about]; pod != nil && !pod.Mounted || claim != nil && claim.Spec.VolumeName == "" {
					found.Add(event)
				}
			}, append(only, client.InNamespace(namespace))...)
			if list.tried = now; list.err == nil {
				list.events = found.Events
			}
			l[namespace], listed = list, true
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(maxAges)) {
		failure = cmp.Or(failure, l[namespace].err)
	}
	return listed, failure
}

// Events returns those of all the lists, as a view holds them.
func (l EventLists) Events() map[cluster.Key]*corev1.Event {
	events := map[cluster.Key]*corev1.Event{}
	for _, list := range l {
		maps.Copy(events, list.events)
	}
	return events
}

// followEvents keeps the view's Events current where a pod waits on its node for a local volume, since only the
// kubelet's words show that a disk is gone. Without them the view is still fresh.
func (c *Cache) followEvents(ctx context.Context) {
	c.await(ctx, coreResources)
	lists, logged := EventLists{}, false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var view *cluster.View
		namespaces := c.store.awaitingLocalMounts(time.Now().Add(-eventsEvery))
		if len(namespaces) > 0 {
			view, _ = c.Only(cluster.Pods, cluster.Claims)
		}
		listing, cancel := context.WithTimeout(ctx, eventsEvery)
		defer cancel()
		_, err := lists.Refresh(listing, c.client, view, namespaces, time.Now(), AboutPods)
		if err != nil && !logged && ctx.Err() == nil {
			log.FromContext(ctx).Info("Cannot list Events, so a local disk that is gone may not be noticed", "cause", err.Error())
		}
		logged = err != nil
		c.store.setEvents(lists.Events())
	}, eventsEvery)
}

// awaitingLocalMounts returns the namespaces in which a pod has waited since then. It shares no map, so none is copied.
func (s *store) awaitingLocalMounts(since time.Time) map[string]time.Duration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	maxAges := map[string]time.Duration{}
	for pod := range s.view.Pods.All() {
		if pins.AwaitsLocalMount(&s.view, pod) && pod.MountingSince.Before(since) {
			maxAges[pod.Namespace] = 0
		}
	}
	return maxAges
}

func (s *store) setEvents(events map[cluster.Key]*corev1.Event) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	first := !s.eventsTried
	changed := !maps.EqualFunc(s.view.Events, events, func(a, b *corev1.Event) bool { return a.ResourceVersion == b.ResourceVersion })
	s.view.Events, s.eventsTried = events, true
	s.notify(cluster.Events, first, changed)
}
