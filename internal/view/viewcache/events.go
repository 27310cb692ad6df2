package viewcache

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/paging"
)

// eventsEvery is also how long a pod has to wait first, and how long the lists may take.
const eventsEvery = 10 * time.Second

// followEvents keeps the Events of the pods that wait on their node for a local volume, since only the kubelet's
// words show that a disk is gone. A cluster's Events are too many to watch. Without them the view is still fresh.
func (c *Cache) followEvents(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-c.store.whenFresh(coreResources):
	}
	for logged := false; ; {
		listed, err := c.listEvents(ctx, c.store.awaitingLocalMounts(time.Now().Add(-eventsEvery)))
		if err != nil && !logged && ctx.Err() == nil {
			log.FromContext(ctx).Info("Cannot list Events, so a local disk that is gone may not be noticed", "cause", err.Error())
		}
		logged = err != nil
		if c.store.setEvents(listed); !sleep(ctx, eventsEvery) {
			return
		}
	}
}

// listEvents keeps the earlier Events of a namespace that cannot be listed.
func (c *Cache) listEvents(ctx context.Context, pods map[string]map[string]bool) (_ map[cluster.Key]*corev1.Event, failure error) {
	ctx, cancel := context.WithTimeout(ctx, eventsEvery)
	defer cancel()
	listed := cluster.NewView()
	for namespace, names := range pods {
		add := func(event *corev1.Event) {
			if event.Namespace == namespace && names[event.InvolvedObject.Name] {
				listed.Add(event)
			}
		}
		if err := paging.Each(ctx, c.client, &corev1.EventList{}, add, client.InNamespace(namespace), client.MatchingFields{"involvedObject.kind": "Pod"}); err != nil {
			earlier, _ := c.Only()
			for _, event := range earlier.Events {
				add(event)
			}
			failure = cmp.Or(failure, err)
		}
	}
	return listed.Events, failure
}

// awaitingLocalMounts returns, by namespace, the names of the pods that have waited since then. It shares no map, so none is copied.
func (s *store) awaitingLocalMounts(since time.Time) map[string]map[string]bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	pods := map[string]map[string]bool{}
	for pod := range s.view.Pods.All() {
		if pins.AwaitsLocalMount(&s.view, pod) && pod.MountingSince.Before(since) {
			if pods[pod.Namespace] == nil {
				pods[pod.Namespace] = map[string]bool{}
			}
			pods[pod.Namespace][pod.Name] = true
		}
	}
	return pods
}

func (s *store) setEvents(events map[cluster.Key]*corev1.Event) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	first := !s.eventsTried
	changed := !maps.EqualFunc(s.view.Events, events, func(a, b *corev1.Event) bool { return a.ResourceVersion == b.ResourceVersion })
	s.view.Events, s.eventsTried = events, true
	s.releaseWaiters()
	for _, subscriber := range s.subscribers {
		if first && s.fresh(subscriber.needs) || changed && slices.Contains(subscriber.resources, cluster.Events) {
			signal(subscriber.changed)
		}
	}
}
