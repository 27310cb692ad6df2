package cloud

import (
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// Forever is the age up to which a fact that cannot change is good.
const Forever = time.Duration(math.MaxInt64)

// Memo keeps facts that seldom change. The zero value is ready to use.
type Memo[V any] struct {
	mutex   sync.Mutex
	entries map[string]memoEntry[V]
	loads   singleflight.Group
}

type memoEntry[V any] struct {
	value  V
	loaded time.Time
}

// Get returns the value that it has if that is no older than maxAge, and otherwise loads one. When a
// reload fails, the old value stands.
func (m *Memo[V]) Get(key string, maxAge time.Duration, load func() (V, error)) (V, error) {
	if entry, ok := m.entry(key); ok && time.Since(entry.loaded) <= maxAge {
		return entry.value, nil
	}
	_, err, _ := m.loads.Do(key, func() (any, error) {
		value, err := load()
		if err == nil {
			m.store(key, value)
		}
		return nil, err
	})
	entry, ok := m.entry(key)
	if !ok {
		return entry.value, err
	}
	return entry.value, nil
}

func (m *Memo[V]) entry(key string) (memoEntry[V], bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	entry, ok := m.entries[key]
	return entry, ok
}

func (m *Memo[V]) store(key string, value V) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.entries == nil {
		m.entries = map[string]memoEntry[V]{}
	}
	m.entries[key] = memoEntry[V]{value, time.Now()}
}

// FailureAge is how long a failure counts as recent.
const FailureAge = 30 * time.Minute

// FailureLog keeps the failures that a cloud tells only once. The zero value is ready to use.
type FailureLog struct {
	mutex    sync.Mutex
	failures map[string][]Failure
}

// Add notes a pool's failure.
func (l *FailureLog) Add(pool string, failure Failure) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.failures == nil {
		l.failures = map[string][]Failure{}
	}
	l.failures[pool] = append(l.failures[pool], failure)
}

// Recent returns a pool's recent failures.
func (l *FailureLog) Recent(pool string) []Failure {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.failures[pool]) == 0 {
		return nil
	}
	l.failures[pool] = slices.DeleteFunc(l.failures[pool], func(failure Failure) bool { return time.Since(failure.Time) > FailureAge })
	return slices.Clone(l.failures[pool])
}
