package fakecloud

import (
	"slices"
	"strings"
	"sync"
	"time"

	"unmoor.io/unmoor/test/lab/fleet"
)

// Dialect is what a model needs to know of its cloud.
type Dialect struct {
	// KeepsSize is set if the cloud goes on launching machines until a pool has its size.
	KeepsSize bool
	// DefaultZones are those of a pool that names none.
	DefaultZones []string
	// Identify names a new machine. The serial number is unique in the cloud.
	Identify func(pool *PoolState, zone string, serial int, behaviour Behaviour) Identity
	// Describe gives the part of a machine's Node that does not come from the pool's labels and taints.
	Describe func(pool *PoolState, machine *Machine) fleet.Machine
}

// Model implements all of Cloud that does not depend on a wire format.
type Model struct {
	mutex  sync.Mutex
	state  State
	closed bool
	calls  []Call
	faults []Fault
}

// NewModel returns a cloud without pools. With a nil host, no machine ever registers.
func NewModel(host fleet.Host, dialect Dialect) *Model {
	if host == nil {
		host = nowhere{}
	}
	m := &Model{}
	m.state = State{host: host, dialect: dialect, after: m.after}
	return m
}

type nowhere struct{}

func (nowhere) Boot(fleet.Machine) {}
func (nowhere) Halt(string)        {}
func (nowhere) Forget(string)      {}

// Stop ends all activity, so that the host hears no more.
func (m *Model) Stop() {
	m.change(func(*State) { m.closed = true })
}

// change runs f with the state to itself.
func (m *Model) change(f func(*State)) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	f(&m.state)
	m.state.remember()
}

func (m *Model) after(delay time.Duration, f func()) {
	time.AfterFunc(delay, func() {
		m.change(func(*State) {
			if !m.closed {
				f()
			}
		})
	})
}

// AddPool implements Cloud.
func (m *Model) AddPool(pool Pool) {
	m.change(func(s *State) {
		if s.Pool(pool.Name) != nil {
			panic("the fake cloud already has a pool " + pool.Name)
		}
		if len(pool.Zones) == 0 {
			pool.Zones = s.dialect.DefaultZones
		}
		added := &PoolState{Pool: pool}
		s.pools = append(s.pools, added)
		s.SetDesired(added, pool.Desired)
	})
}

// EditPool implements Cloud.
func (m *Model) EditPool(name string, edit func(*Pool)) {
	m.change(func(s *State) {
		pool := s.mustPool(name)
		desired := pool.Desired
		edit(&pool.Pool)
		pool.Desired = desired
		pool.Version++
		s.heal(pool)
	})
}

// Adopt implements Cloud.
func (m *Model) Adopt(name string, count int) []fleet.Machine {
	adopted := make([]fleet.Machine, count)
	m.change(func(s *State) {
		pool := s.mustPool(name)
		for i := range adopted {
			machine := s.add(pool, emptiestZone(pool, pool.Zones))
			machine.Phase, machine.booted = Running, true
			adopted[i] = s.describe(pool, machine)
			pool.Desired++
		}
		pool.Version++
	})
	return adopted
}

// Resize implements Cloud.
func (m *Model) Resize(pool string, desired int32) {
	m.change(func(s *State) { s.SetDesired(s.mustPool(pool), desired) })
}

// Reclaim implements Cloud.
func (m *Model) Reclaim(providerID string) {
	m.change(func(s *State) { s.reclaim(s.mustMachine(providerID)) })
}

// SwitchOff implements Cloud.
func (m *Model) SwitchOff(providerID string, how Stop) {
	m.change(func(s *State) {
		_, machine := s.mustMachine(providerID)
		if machine.Stop = how; how != Stopping {
			s.powerOff(machine)
		}
	})
}

// Report implements Cloud.
func (m *Model) Report(providerID, state string) {
	m.change(func(s *State) {
		_, machine := s.mustMachine(providerID)
		machine.Reported = state
	})
}

// SetTrouble implements Cloud.
func (m *Model) SetTrouble(name string, trouble Trouble) {
	m.change(func(s *State) {
		pool := s.mustPool(name)
		pool.Trouble = trouble
		for _, machine := range pool.Machines {
			if machine.Phase == Terminating {
				s.finishSoon(pool, machine)
			}
		}
		s.heal(pool)
	})
}

// SetBehaviour implements Cloud.
func (m *Model) SetBehaviour(behaviour Behaviour) {
	m.change(func(s *State) { s.Behaviour = behaviour })
}

// LagReads implements Cloud.
func (m *Model) LagReads(lag time.Duration) {
	m.change(func(s *State) { s.lag, s.past = lag, nil })
}

// Desired implements Cloud.
func (m *Model) Desired(pool string) int32 {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.state.mustPool(pool).Desired
}

// History implements Cloud.
func (m *Model) History(pool string) []Machine {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	var machines []Machine
	for _, machine := range m.state.mustPool(pool).Machines {
		machines = append(machines, *machine)
	}
	return machines
}

// Machines implements Cloud.
func (m *Model) Machines(pool string) []Machine {
	return slices.DeleteFunc(m.History(pool), func(machine Machine) bool { return machine.Phase == Gone })
}

func (s *State) mustPool(name string) *PoolState {
	pool := s.Pool(name)
	if pool == nil {
		panic("the fake cloud has no pool " + name)
	}
	return pool
}

// mustMachine takes the newest machine of those that have had the provider ID.
func (s *State) mustMachine(providerID string) (*PoolState, *Machine) {
	for _, pool := range s.pools {
		for _, machine := range slices.Backward(pool.Machines) {
			if strings.EqualFold(machine.ProviderID, providerID) {
				return pool, machine
			}
		}
	}
	panic("the fake cloud has no machine " + providerID)
}
