package cloud

import "sync"

// ByPool is what an adapter remembers of each pool, by name. It is safe for concurrent use, and the
// zero value is ready to use.
type ByPool[V any] struct {
	mutex  sync.Mutex
	values map[string]V
}

// Get returns the pool's value, which is zero until one is set.
func (b *ByPool[V]) Get(pool string) V {
	return b.Update(pool, func(value V) V { return value })
}

// Set replaces the pool's value.
func (b *ByPool[V]) Set(pool string, value V) {
	b.Update(pool, func(V) V { return value })
}

// Update replaces the pool's value, in one step, by what change makes of it, and returns that.
func (b *ByPool[V]) Update(pool string, change func(V) V) V {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.values = with(b.values, pool, change(b.values[pool]))
	return b.values[pool]
}
