package events

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// repeatAfter is under the hour that Events are kept for, so a lasting problem stays visible.
	repeatAfter = 30 * time.Minute
	// An object gets messageBurst different messages for one reason, and then one every rewordAfter.
	messageBurst = 25
	rewordAfter  = time.Minute
)

// history knows which Events are queued or were written lately. It keeps hashes, since messages are long.
type history struct {
	seed maphash.Seed

	mutex sync.Mutex
	// byTopic holds the messages for each object and reason, oldest first.
	byTopic map[uint64][]sentMessage
	sweptAt time.Time
}

type sentMessage struct {
	hash, cause uint64
	at          time.Time
}

func newHistory() *history {
	return &history{seed: maphash.MakeSeed(), byTopic: map[uint64][]sentMessage{}}
}

// admit reports whether to write the Event, and if so remembers it.
func (h *history) admit(about *corev1.ObjectReference, reason, message, cause string, now time.Time) bool {
	topic, next := h.topic(about, reason), sentMessage{hash: maphash.String(h.seed, message), cause: maphash.String(h.seed, cause), at: now}
	expired := func(sent sentMessage) bool { return now.Sub(sent.at) >= repeatAfter }
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if now.Sub(h.sweptAt) >= time.Minute {
		maps.DeleteFunc(h.byTopic, func(_ uint64, sent []sentMessage) bool { return len(sent) == 0 || expired(sent[len(sent)-1]) })
		h.sweptAt = now
	}
	sent := slices.DeleteFunc(h.byTopic[topic], expired)
	repeated := slices.ContainsFunc(sent, func(earlier sentMessage) bool { return earlier.cause == next.cause })
	tooOften := len(sent) >= messageBurst && now.Sub(sent[len(sent)-1].at) < rewordAfter
	admitted := !repeated && !tooOften
	if admitted {
		sent = append(sent, next)
	}
	h.byTopic[topic] = sent
	return admitted
}

// forget lets an Event that was not written be admitted again.
func (h *history) forget(event *corev1.Event) {
	topic, hash := h.topic(&event.InvolvedObject, event.Reason), maphash.String(h.seed, event.Message)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.byTopic[topic] = slices.DeleteFunc(h.byTopic[topic], func(sent sentMessage) bool { return sent.hash == hash })
}

func (h *history) topic(about *corev1.ObjectReference, reason string) uint64 {
	return maphash.Comparable(h.seed, struct {
		kind, namespace, name, reason string
		uid                           types.UID
	}{about.Kind, about.Namespace, about.Name, reason, about.UID})
}
