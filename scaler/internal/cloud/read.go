package cloud

import (
	"slices"

	"golang.org/x/sync/errgroup"
)

// readers is how many pools are read at once.
const readers = 4

// ReadAll reads the named pools, several at a time, and sorts them by name. One that cannot be read is returned as Unread.
func ReadAll(names []string, read func(name string) (Pool, error)) []Pool {
	pools := make([]Pool, len(names))
	var group errgroup.Group
	group.SetLimit(readers)
	for i, name := range slices.Sorted(slices.Values(names)) {
		group.Go(func() (err error) {
			if pools[i], err = read(name); err != nil {
				pools[i] = Pool{Name: name, Unread: true, Skipped: err.Error()}
			}
			return nil
		})
	}
	_ = group.Wait() // No read returns its error.
	return pools
}
