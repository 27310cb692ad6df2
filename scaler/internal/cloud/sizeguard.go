package cloud

import (
	"fmt"
	"time"
)

// SizeGuard remembers each size that was written until a read shows it. Sizes are absolute, so growth
// from a lagging read could otherwise shrink a pool, and the cloud would pick the machines to terminate.
type SizeGuard struct {
	readLag time.Duration
	written ByName[writtenSize]
}

type writtenSize struct {
	size int32
	at   time.Time
}

// NewSizeGuard returns a guard that remembers a size for readLag at most.
func NewSizeGuard(readLag time.Duration) *SizeGuard {
	return &SizeGuard{readLag: readLag}
}

// Check refuses a size below one that was written and may not be visible yet.
func (g *SizeGuard) Check(pool string, size int32) error {
	if last := g.written.Get(pool); size < last.size && time.Since(last.at) < g.readLag {
		return fmt.Errorf("%w: reads do not show the size of %d that was just written", ErrConflict, last.size)
	}
	return nil
}

// Wrote remembers a size, unless the write is known to have had no effect.
func (g *SizeGuard) Wrote(pool string, size int32, outcome error) {
	if !HadNoEffect(outcome) {
		g.written.Set(pool, writtenSize{size, time.Now()})
	}
}

// Saw forgets the written size once a read has reached it.
func (g *SizeGuard) Saw(pool string, size int32) {
	g.written.Update(pool, func(last writtenSize) writtenSize {
		if size >= last.size {
			return writtenSize{}
		}
		return last
	})
}
