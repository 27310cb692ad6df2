package cloud

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/singleflight"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// Forever is the maxAge of a value that cannot change.
	Forever = time.Duration(math.MaxInt64)
	// StaleFor is how long past its maxAge a value is used while it cannot be reloaded.
	StaleFor = time.Hour
)

// TTLCache caches the replies of a cloud that seldom change. The zero value is ready to use.
type TTLCache[V any] struct {
	entries ByName[*ttlEntry[V]]
	loads   singleflight.Group
}

type ttlEntry[V any] struct {
	value  V
	loaded time.Time
	// failing is set once a failed reload has been logged.
	failing bool
}

// Get returns the value that it has if that is no older than maxAge, and otherwise loads one. When
// reloads fail, the old value stands for StaleFor more and is then forgotten.
func (c *TTLCache[V]) Get(ctx context.Context, key string, maxAge time.Duration, load func() (V, error)) (V, error) {
	if entry := c.entries.Get(key); entry != nil && time.Since(entry.loaded) <= maxAge {
		return entry.value, nil
	}
	_, err, _ := c.loads.Do(key, func() (any, error) {
		value, err := load()
		if err == nil {
			c.entries.Set(key, &ttlEntry[V]{value: value, loaded: time.Now()})
		} else {
			c.noteFailure(ctx, key, maxAge, err)
		}
		return nil, err
	})
	if entry := c.entries.Get(key); entry != nil {
		return entry.value, nil
	}
	var none V
	return none, err
}

func (c *TTLCache[V]) noteFailure(ctx context.Context, key string, maxAge time.Duration, err error) {
	c.entries.Update(key, func(entry *ttlEntry[V]) *ttlEntry[V] {
		if entry == nil || time.Since(entry.loaded)-StaleFor > maxAge {
			return nil
		}
		if !entry.failing {
			log.FromContext(ctx).Error(err, "Going on with an earlier reply of the cloud", "until", entry.loaded.Add(maxAge+StaleFor))
			entry.failing = true
		}
		return entry
	})
}
