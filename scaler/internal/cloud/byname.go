package cloud

import "sync"

// ByName is what an adapter remembers by name, mostly of pools. It is safe for concurrent use, and the
// zero value is ready to use.
type ByName[V any] struct {
	mutex  sync.Mutex
	values map[string]V
}

// Get returns the name's value, which is zero until one is set.
func (b *ByName[V]) Get(name string) V {
	return b.Update(name, func(value V) V { return value })
}

// Set replaces the name's value.
func (b *ByName[V]) Set(name string, value V) {
	b.Update(name, func(V) V { return value })
}

// Update replaces the name's value, in one step, by what change makes of it, and returns that.
func (b *ByName[V]) Update(name string, change func(V) V) V {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.values = with(b.values, name, change(b.values[name]))
	return b.values[name]
}
