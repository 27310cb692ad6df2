package fakecloud

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"unmoor.io/unmoor/test/lab/fleet"
)

const (
	// StepTime is how long a machine takes to start, and to terminate.
	StepTime = 200 * time.Millisecond
	// shedTime is how long a group takes to notice that it has more machines than its size.
	shedTime = 2 * time.Second
)

// SetDesired sets a pool's size, and launches or sheds machines to match. It returns the shortage
// that it met, if any.
func (s *State) SetDesired(pool *PoolState, desired int32) Shortage {
	pool.Desired = desired
	pool.Version++
	s.shed(pool)
	return s.fill(pool)
}

// Launch starts machines in one zone, whatever the balance.
func (s *State) Launch(pool *PoolState, zone string, count int32) []*Machine {
	var launched []*Machine
	for range count {
		launched = append(launched, s.start(pool, zone))
	}
	if s.Behaviour.LaunchKeepsDesired {
		s.after(shedTime, func() { s.shed(pool) })
	} else {
		pool.Desired += count
	}
	return launched
}

// Terminate ends a machine that a call named.
func (s *State) Terminate(pool *PoolState, machine *Machine, decrement bool) {
	machine.Terminations++
	pool.Version++
	if machine.Phase == Terminating {
		if decrement && s.Behaviour.RepeatsDecrement {
			s.SetDesired(pool, max(pool.Desired-1, 0))
		}
		return
	}
	s.end(pool, machine, Removed)
	switch {
	case !decrement:
		s.heal(pool)
	case s.Behaviour.DecrementsLate && !s.dialect.KeepsSize:
		machine.counted, machine.owesDecrement = true, true
	default:
		pool.Desired--
	}
}

func (s *State) heal(pool *PoolState) {
	if s.dialect.KeepsSize {
		s.fill(pool)
	}
}

func (s *State) fill(pool *PoolState) Shortage {
	if slices.Contains(pool.AWS.Suspended, "Launch") {
		return ""
	}
	zones := pool.Zones
	// A group turns to its other zones when one is short. A scale set does not.
	open := slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return pool.ShortageIn(zone) != "" })
	if s.dialect.KeepsSize && len(open) > 0 {
		zones = open
	}
	var failure Failure
	for range pool.missing() {
		zone := emptiestZone(pool, zones)
		shortage := pool.ShortageIn(zone)
		if shortage == "" {
			s.start(pool, zone)
			continue
		}
		failure = Failure{Time: time.Now(), Shortage: shortage, Zone: zone}
		switch {
		case s.dialect.KeepsSize:
		case s.Behaviour.RollsBack:
			pool.Desired--
		default:
			machine := s.add(pool, zone)
			machine.Phase, machine.Off, machine.Shortage = Failed, true, shortage
		}
	}
	if failure.Shortage != "" {
		pool.Failures = append(pool.Failures, failure)
	}
	return failure.Shortage
}

// shed ends the oldest machines, busy or not, while the pool is above its size.
func (s *State) shed(pool *PoolState) {
	excess := -pool.missing()
	for _, machine := range pool.Machines {
		if excess > 0 && machine.counted && machine.Phase != Terminating {
			s.end(pool, machine, ScaledIn)
			excess--
		}
	}
}

func (s *State) add(pool *PoolState, zone string) *Machine {
	s.serial++
	machine := &Machine{
		Identity:   s.dialect.Identify(pool, zone, s.serial, s.Behaviour),
		Zone:       zone,
		Phase:      Starting,
		Launched:   time.Now(),
		Size:       pool.Size,
		Image:      pool.Image,
		ModelEdits: pool.Azure.ModelEdits,
		BootFailed: pool.Trouble.FailBoot,
		counted:    true,
	}
	pool.Machines = append(pool.Machines, machine)
	return machine
}

func (s *State) start(pool *PoolState, zone string) *Machine {
	machine := s.add(pool, zone)
	if !pool.Trouble.NeverRegister && !machine.BootFailed {
		machine.booted = true
		s.host.Boot(s.describe(pool, machine))
	}
	s.after(StepTime, func() {
		if machine.Phase == Starting {
			machine.Phase = Running
		}
	})
	return machine
}

func (s *State) describe(pool *PoolState, machine *Machine) fleet.Machine {
	node := s.dialect.Describe(pool, machine)
	node.ProviderID, node.NodeName = machine.ProviderID, machine.NodeName
	node.Labels[corev1.LabelHostname] = machine.NodeName
	node.Labels[corev1.LabelOSStable] = "linux"
	node.Labels[corev1.LabelArchStable] = "amd64"
	switch machine.Size {
	case Arm:
		node.Labels[corev1.LabelArchStable] = "arm64"
	case GPU, PartGPU:
		node.Allocatable["nvidia.com/gpu"] = resource.MustParse("1")
	default:
	}
	maps.Copy(node.Labels, pool.Labels)
	maps.Copy(node.Labels, pool.UntaggedLabels)
	node.Taints = slices.Concat(node.Taints, pool.Taints, pool.UntaggedTaints)
	return node
}

func (s *State) reclaim(pool *PoolState, machine *Machine) {
	if machine.Phase == Gone {
		return
	}
	s.powerOff(machine)
	switch {
	case machine.Phase == Terminating:
	case s.dialect.KeepsSize:
		s.forget(pool, machine)
		s.end(pool, machine, Reclaimed)
		machine.counted = s.Behaviour.TerminatingCounts
		s.fill(pool)
	case pool.Azure.Deallocate:
		machine.Phase, machine.EndedBy = Deallocated, Reclaimed
	default:
		s.end(pool, machine, Reclaimed)
		pool.Desired--
		if !s.Behaviour.EvictionKeepsETag {
			pool.Version++
		}
	}
}

func (s *State) end(pool *PoolState, machine *Machine, cause Cause) {
	machine.Phase, machine.EndedBy, machine.Reported, machine.counted = Terminating, cause, "", false
	machine.Stop = ""
	s.finishSoon(pool, machine)
}

func (s *State) finishSoon(pool *PoolState, machine *Machine) {
	s.after(StepTime, func() {
		if machine.Phase != Terminating || pool.Trouble.HoldTerminations {
			return
		}
		s.powerOff(machine)
		s.forget(pool, machine)
		waited := machine.counted
		machine.Phase, machine.counted = Gone, false
		if machine.owesDecrement {
			pool.Desired = max(pool.Desired-1, 0)
			pool.Version++
		} else if waited {
			s.heal(pool)
		}
	})
}

func (s *State) powerOff(machine *Machine) {
	if machine.booted && !machine.Off {
		s.host.Halt(machine.ProviderID)
	}
	machine.Off = true
}

func (s *State) forget(pool *PoolState, machine *Machine) {
	if machine.booted && !pool.Trouble.KeepNodes {
		s.host.Forget(machine.ProviderID)
		machine.booted = false
	}
}
