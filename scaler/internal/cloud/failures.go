package cloud

import (
	"slices"
	"sync"
	"time"
)

// FailureAge is how long a failure counts as recent.
const FailureAge = 30 * time.Minute

// FailureLog keeps the failures that a cloud reports only once. The zero value is ready to use.
type FailureLog struct {
	mutex    sync.Mutex
	failures map[string][]Failure
}

// Add notes a pool's failure.
func (l *FailureLog) Add(pool string, failure Failure) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.failures = with(l.failures, pool, append(l.failures[pool], failure))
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
