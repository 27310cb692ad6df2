package fakecloud

import (
	"slices"
	"time"

	"unmoor.io/unmoor/test/lab/fleet"
)

// State is the cloud as a wire format sees it while answering a call.
type State struct {
	Behaviour Behaviour

	pools   []*PoolState
	serial  int
	host    fleet.Host
	dialect Dialect
	after   func(time.Duration, func())

	lag  time.Duration
	past []moment
}

// PoolState is a pool and all that has happened to it.
type PoolState struct {
	Pool
	Trouble Trouble
	// Version rises with every change that would give a scale set a new ETag.
	Version int
	// Machines include those that are Gone.
	Machines []*Machine
	Failures []Failure
}

// Failure is an attempt to reach a pool's size that fell short.
type Failure struct {
	Time     time.Time
	Shortage Shortage
	Zone     string
}

type moment struct {
	time  time.Time
	pools []*PoolState
}

// Pools are the true pools, for writes to act on.
func (s *State) Pools() []*PoolState {
	return s.pools
}

// Pool is the true pool of that name, or nil.
func (s *State) Pool(name string) *PoolState {
	for _, pool := range s.pools {
		if pool.Name == name {
			return pool
		}
	}
	return nil
}

// Visible are the pools as reads show them.
func (s *State) Visible() []*PoolState {
	if s.lag == 0 {
		return s.pools
	}
	for len(s.past) > 1 && time.Since(s.past[1].time) >= s.lag {
		s.past = s.past[1:]
	}
	return s.past[0].pools
}

// remember keeps a copy of the present for lagging reads to show later.
func (s *State) remember() {
	if s.lag == 0 {
		return
	}
	now := moment{time: time.Now()}
	for _, pool := range s.pools {
		copied := *pool
		copied.Machines = make([]*Machine, len(pool.Machines))
		for i, machine := range pool.Machines {
			copied.Machines[i] = new(*machine)
		}
		now.pools = append(now.pools, &copied)
	}
	s.past = append(s.past, now)
}

// Members are the machines that are not Gone.
func (p *PoolState) Members() []*Machine {
	return slices.DeleteFunc(slices.Clone(p.Machines), func(machine *Machine) bool { return machine.Phase == Gone })
}

// Member is the member with that handle, or nil.
func (p *PoolState) Member(handle string) *Machine {
	for _, machine := range p.Machines {
		if machine.Handle == handle && machine.Phase != Gone {
			return machine
		}
	}
	return nil
}

// ShortageIn is what keeps the pool from launching a machine in a zone, if anything does.
func (p *PoolState) ShortageIn(zone string) Shortage {
	if p.Trouble.ShortZone != "" && p.Trouble.ShortZone != zone {
		return ""
	}
	return p.Trouble.Shortage
}

// missing is how far the pool is below its size. It is negative for a pool above it.
func (p *PoolState) missing() int {
	missing := int(p.Desired)
	for _, machine := range p.Machines {
		if machine.counted {
			missing--
		}
	}
	return missing
}

// emptiestZone is where zone balancing puts the next machine.
func emptiestZone(pool *PoolState, zones []string) string {
	if len(zones) == 0 {
		return ""
	}
	if len(zones) == 1 {
		return zones[0]
	}
	population := map[string]int{}
	for _, machine := range pool.Machines {
		if machine.counted {
			population[machine.Zone]++
		}
	}
	return slices.MinFunc(zones, func(a, b string) int { return population[a] - population[b] })
}
