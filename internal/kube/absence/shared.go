package absence

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

const rememberedReads = 1024

// Shared is Confirm for many callers at once: those that ask about the same nodes share a read.
type Shared struct {
	uncached client.Reader
	clock    clock.PassiveClock
	// onFound is told that a node is back, which the caller's cache does not show.
	onFound func()

	mutex sync.Mutex
	reads *lru.Cache
}

// read is the latest answer to one query. Its mutex is held while the next is fetched.
type read struct {
	mutex sync.Mutex
	began time.Time
	found []*corev1.Node
	err   error
}

// NewShared returns a Shared that calls onFound whenever a node turns out to exist.
func NewShared(uncached client.Reader, clock clock.PassiveClock, onFound func()) *Shared {
	return &Shared{uncached: uncached, clock: clock, onFound: onFound, reads: lru.New(rememberedReads)}
}

// Confirm accepts a read that began less than maxAge before the call. At zero it shares only a read
// that began while it waited, so the answer is as new as one of its own would be.
func (s *Shared) Confirm(ctx context.Context, decision recovery.Decision, maxAge time.Duration) (gone bool, err error) {
	oldest := s.clock.Now().Add(-maxAge)
	gone, err = confirm(decision, func(query pins.NodeRef) ([]*corev1.Node, error) {
		latest := s.readOf(query)
		latest.mutex.Lock()
		defer latest.mutex.Unlock()
		if !latest.began.After(oldest) {
			latest.began = s.clock.Now()
			latest.found, latest.err = lookUp(ctx, s.uncached, query)
		}
		return latest.found, latest.err
	})
	// Before the kubelet has had its time, there is no silence to confirm.
	if err == nil && gone && decision.Drastic() && decision.Due() {
		gone, err = silent(ctx, s.uncached, decision)
	}
	if err == nil && !gone {
		s.onFound()
	}
	return gone, err
}

func (s *Shared) readOf(query pins.NodeRef) *read {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if known, found := s.reads.Get(query); found {
		return known.(*read)
	}
	first := &read{}
	s.reads.Add(query, first)
	return first
}
