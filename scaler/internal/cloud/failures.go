package cloud

import (
	"slices"
	"time"
)

// FailureAge is how long a failure counts as recent.
const FailureAge = 30 * time.Minute

// FailureLog keeps the failures that a cloud reports only once. The zero value is ready to use.
type FailureLog struct {
	failures ByName[[]Failure]
}

// Add notes a pool's failure.
func (l *FailureLog) Add(pool string, failure Failure) {
	l.failures.Update(pool, func(known []Failure) []Failure { return append(recent(known), failure) })
}

// Recent returns a pool's recent failures.
func (l *FailureLog) Recent(pool string) []Failure { return recent(l.failures.Get(pool)) }

func recent(failures []Failure) []Failure {
	return slices.DeleteFunc(slices.Clone(failures), func(failure Failure) bool { return time.Since(failure.Time) > FailureAge })
}
