package cluster

import (
	"slices"
	"strings"
	"time"
)

// Latest needs at least one time.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// Earliest ignores a zero time.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// CompareKeys orders by namespace and name.
func CompareKeys(a, b Key) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}

// ComparePods is CompareKeys for pods.
func ComparePods(a, b *Pod) int { return CompareKeys(a.Key, b.Key) }

// Filter returns the items to keep in a new list, since views share theirs. It is nil if there are none.
func Filter[S ~[]T, T any](items S, keeps func(T) bool) (kept S) {
	for _, item := range items {
		if keeps(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
