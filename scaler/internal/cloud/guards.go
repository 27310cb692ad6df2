package cloud

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"unmoor.io/unmoor/internal/api"
)

// CheckGrowth is what every provider asks before it grows a pool.
func (p Pool) CheckGrowth(growth Growth) error {
	switch {
	case p.Skipped != "":
		return fmt.Errorf("%w: the pool is skipped: %s", ErrRejected, p.Skipped)
	case growth.Add < 1:
		return fmt.Errorf("%w: adding %d machines is no growth", ErrRejected, growth.Add)
	case growth.Add > p.Max-p.Desired:
		return fmt.Errorf("%w: %d machines and %d more exceed the maximum of %d", ErrRejected, p.Desired, growth.Add, p.Max)
	case growth.Zone != "" && (!p.AimsAtZones || !slices.Contains(p.Zones, growth.Zone)):
		return fmt.Errorf("%w: the pool cannot aim at zone %s", ErrRejected, growth.Zone)
	}
	return nil
}

// CheckRemoval is what every provider asks before it removes a machine.
func (p Pool) CheckRemoval(machine Machine) error {
	i := slices.IndexFunc(p.Machines, func(member Machine) bool { return member.ID == machine.ID })
	switch {
	case p.Skipped != "":
		return fmt.Errorf("%w: the pool is skipped: %s", ErrRejected, p.Skipped)
	case p.Unshrinkable != "":
		return fmt.Errorf("%w: %s", ErrRejected, p.Unshrinkable)
	case i < 0:
		return fmt.Errorf("%w: the machine is not a member", ErrNotFound)
	case p.Machines[i].State == api.InstanceTerminating:
		return fmt.Errorf("%w: the machine is terminating already", ErrConflict)
	case p.Desired <= p.Min:
		return fmt.Errorf("%w: the pool is at its minimum of %d", ErrRejected, p.Min)
	}
	return nil
}

// Staying counts the machines that are not on their way out.
func (p Pool) Staying() int32 {
	var count int32
	for _, machine := range p.Machines {
		if machine.State != api.InstanceTerminating {
			count++
		}
	}
	return count
}

// UnreadPool stands in for a pool that could not be read.
func UnreadPool(provider, name string, err error) Pool {
	return Pool{Provider: provider, Name: name, Unread: true, Skipped: err.Error()}
}

// longestLag is how long a read is suspected of not showing a write.
const longestLag = time.Minute

// Floors remembers the sizes that were written until a read shows them. Sizes are absolute, so growth
// from a lagging read could otherwise shrink a pool, and the cloud would pick the victims.
// The zero value is ready to use.
type Floors struct {
	mutex  sync.Mutex
	floors map[string]floor
}

type floor struct {
	size    int32
	written time.Time
}

// Check refuses a size below one that was written and may not be visible yet.
func (f *Floors) Check(pool string, size int32) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if floor := f.floors[pool]; size < floor.size && time.Since(floor.written) < longestLag {
		return fmt.Errorf("%w: reads do not show the size of %d that was just written", ErrConflict, floor.size)
	}
	return nil
}

// Wrote notes a write and its outcome.
func (f *Floors) Wrote(pool string, size int32, outcome error) {
	if HadNoEffect(outcome) {
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.floors == nil {
		f.floors = map[string]floor{}
	}
	f.floors[pool] = floor{size, time.Now()}
}

// Saw notes a read.
func (f *Floors) Saw(pool string, size int32) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if size >= f.floors[pool].size {
		delete(f.floors, pool)
	}
}
