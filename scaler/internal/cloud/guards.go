package cloud

import (
	"fmt"
	"slices"

	"unmoor.io/unmoor/internal/api"
)

// CheckGrowth refuses a growth that the pool does not allow. Every adapter calls it first.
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

// CheckRemoval refuses a removal that the pool does not allow. Every adapter calls it first.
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
