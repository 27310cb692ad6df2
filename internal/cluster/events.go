package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// EventIndex has Events by the object that each is about, the newest first.
type EventIndex map[eventSubject][]*corev1.Event

// eventSubject has the Event's own namespace, since a tenant's Event can name any object.
type eventSubject struct {
	kind string
	Key
}

// IndexEvents takes them as a view holds them.
func IndexEvents(events map[Key]*corev1.Event) EventIndex {
	index := EventIndex{}
	for _, event := range events {
		subject := eventSubject{event.InvolvedObject.Kind, Key{Namespace: event.Namespace, Name: event.InvolvedObject.Name}}
		index[subject] = append(index[subject], event)
	}
	for _, events := range index {
		// A name ends in the time of the first occurrence, which breaks ties within a second.
		slices.SortFunc(events, func(a, b *corev1.Event) int {
			return cmp.Or(b.LastTimestamp.Compare(a.LastTimestamp.Time), cmp.Compare(b.Name, a.Name))
		})
	}
	return index
}

// On leaves out those of an earlier object of the name.
func (x EventIndex) On(kind string, key Key, uid types.UID) []*corev1.Event {
	return Filter(x[eventSubject{kind, key}], func(event *corev1.Event) bool {
		return event.InvolvedObject.UID == "" || uid == "" || event.InvolvedObject.UID == uid
	})
}

// OnPod is On for a pod.
func (x EventIndex) OnPod(pod *Pod) []*corev1.Event { return x.On("Pod", pod.Key, pod.UID) }
