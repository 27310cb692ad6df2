package azure

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

// read makes a Pool of a scale set. The cached machine sizes may be up to maxAge old.
func (p *provider) read(ctx context.Context, set *scaleSet, maxAge time.Duration) (cloud.Pool, error) {
	pool := cloud.Pool{
		Name:    value(set.Name),
		Desired: int32(min(max(value(value(set.SKU).Capacity), 0), math.MaxInt32)),
		Version: value(set.Etag),
		Skipped: skipReason(set),
	}
	p.sizeGuard.Saw(pool.Name, pool.Desired)
	_, named := p.discovery.Lookup(clouds.Azure, pool.Name)
	pool.Clusters = p.discovery.Clusters(foldedTags(set), named)
	for _, zone := range set.Zones {
		pool.Zones = append(pool.Zones, zoneLabel(set, zone))
	}
	slices.Sort(pool.Zones)
	pool.Rebalances = len(pool.Zones) > 1 && value(value(value(value(set.Properties).ResiliencyPolicy).AutomaticZoneRebalancingPolicy).Enabled)
	if err := p.setLimits(&pool, set); err != nil {
		pool.Skipped = err.Error()
	}

	vms, err := p.listVMs(ctx, set)
	if err != nil {
		return cloud.Pool{}, fmt.Errorf("list the machines of scale set %s: %w", pool.Name, err)
	}
	for _, vm := range vms {
		pool.Machines = append(pool.Machines, vm.machine(set))
	}
	writes := p.writesTo(pool.Name)
	writes.deletions.markFailed(ctx, pool.Machines)
	if pool.Skipped != "" {
		return pool, nil
	}

	sizes, err := p.sizesIn(ctx, locationOf(set), maxAge)
	if err != nil {
		return cloud.Pool{}, fmt.Errorf("read scale set %s: %w", pool.Name, err)
	}
	if err := describe(&pool, set, sizes, p.settings.resourceGroup); err != nil {
		pool.Skipped = err.Error()
	}
	for _, failure := range writes.launches.newFailures(ctx, vms) {
		p.failures.Add(pool.Name, failure)
	}
	pool.Failures = p.failures.Recent(pool.Name)
	return pool, nil
}

func skipReason(set *scaleSet) string {
	switch properties := value(set.Properties); {
	case strings.EqualFold(value(properties.ProvisioningState), "Deleting"):
		return "the scale set is being deleted"
	case properties.VirtualMachineProfile == nil || value(set.SKU).Capacity == nil:
		return "the scale set has no virtual machine profile, so it cannot make machines"
	case value(properties.Overprovision) && !value(properties.DoNotRunExtensionsOnOverprovisionedVMs):
		return "the scale set overprovisions, so Azure would delete machines that have joined the cluster"
	case value(value(set.Placement).ZonePlacementPolicy) != "":
		return "the scale set leaves its zones to automatic placement, so the zone of its next machine is unknown"
	}
	return ""
}

// setLimits takes each limit from --nodes, else from the set's tag, else from the selector.
func (p *provider) setLimits(pool *cloud.Pool, set *scaleSet) error {
	if named, ok := p.discovery.Lookup(clouds.Azure, pool.Name); ok {
		pool.Min, pool.Max = named.Min, named.Max
		return nil
	}
	selector, _ := p.selector(set)
	tags := foldedTags(set)
	limit := func(name string, fallback *int32) (int32, error) {
		if tag, ok := tags[name]; ok {
			return cloud.ParseSize("the scale set's tag "+name, tag)
		}
		if fallback == nil {
			return 0, fmt.Errorf("the scale set has no tag %s, and --node-group-auto-discovery has no %[1]s= either", name)
		}
		return *fallback, nil
	}
	var err error
	if pool.Min, err = limit("min", selector.Min); err != nil {
		return err
	}
	if pool.Max, err = limit("max", selector.Max); err != nil {
		return err
	}
	if pool.Min > pool.Max {
		return fmt.Errorf("the scale set's min of %d is above its max of %d", pool.Min, pool.Max)
	}
	return nil
}

func locationOf(set *scaleSet) string {
	return strings.ToLower(strings.ReplaceAll(value(set.Location), " ", ""))
}

func zoneLabel(set *scaleSet, zone *string) string {
	return locationOf(set) + "-" + value(zone)
}

func profileOf(set *scaleSet) armcompute.VirtualMachineScaleSetVMProfile {
	return value(value(set.Properties).VirtualMachineProfile)
}

func isSpot(set *scaleSet) bool {
	return evictable(value(profileOf(set).Priority))
}

func evictable(priority armcompute.VirtualMachinePriorityTypes) bool {
	return priority == armcompute.VirtualMachinePriorityTypesSpot || priority == armcompute.VirtualMachinePriorityTypesLow
}

// sizeNames are the machine sizes that Azure picks from.
func sizeNames(set *scaleSet) []string {
	var names []string
	for _, mixed := range value(value(set.Properties).SKUProfile).VMSizes {
		names = append(names, value(value(mixed).Name))
	}
	if len(names) == 0 {
		return []string{value(value(set.SKU).Name)}
	}
	return names
}
