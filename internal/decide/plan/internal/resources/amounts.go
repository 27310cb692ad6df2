// Package resources turns resource lists into short vectors, and finds the nodes that have room for one.
package resources

import "math"

// Amounts has a number for each column of a Table. CPU is in thousandths of a core.
type Amounts []int64

// The first columns of every Table.
const (
	Pods = iota
	CPU
	Memory
)

// Add adds a multiple of the other amounts, which may be nil.
func (a Amounts) Add(other Amounts, times int64) {
	for i, amount := range other {
		a[i] += amount * times
	}
}

// Lacks returns the first column in which there is less than requested, or -1. As in the scheduler, an
// overcommitted resource does not stop a pod that asks for none of it.
func (a Amounts) Lacks(requests Amounts) int {
	for i, amount := range requests {
		if amount > 0 && amount > a[i] {
			return i
		}
	}
	return -1
}

// Covers reports whether the requests fit.
func (a Amounts) Covers(requests Amounts) bool { return a.Lacks(requests) < 0 }

// Times returns how many times the requests fit.
func (a Amounts) Times(requests Amounts) int64 {
	times := int64(math.MaxInt64)
	for i, amount := range requests {
		if amount > 0 {
			times = min(times, max(a[i], 0)/amount)
		}
	}
	return times
}

// Size is one number by which to sort amounts. It weighs 4 GiB as one core, like a general-purpose machine.
func (a Amounts) Size() int64 { return a[CPU] + a[Memory]>>22 }
