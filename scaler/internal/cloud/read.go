package cloud

import (
	"slices"
	"strings"
	"sync"
)

// readers is how many pools are read at once.
const readers = 4

// ReadAll makes a Pool of each item, several at a time, and sorts them by name.
func ReadAll[T any](items []T, read func(T) Pool) []Pool {
	pools := make([]Pool, len(items))
	slots := make(chan struct{}, readers)
	var running sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		running.Go(func() {
			pools[i] = read(item)
			<-slots
		})
	}
	running.Wait()
	slices.SortFunc(pools, func(a, b Pool) int { return strings.Compare(a.Name, b.Name) })
	return pools
}
