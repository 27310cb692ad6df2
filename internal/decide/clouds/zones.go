package clouds

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
)

// ZoneLabels returns the labels that a node has for being in the zone. The learned keys are further
// labels that repeat the zone on existing nodes.
func ZoneLabels(provider, zone string, learnedKeys []string) map[string]string {
	cloud := Of(provider)
	if cloud.FaultDomains && strings.Trim(zone, "0123456789") == "" {
		return map[string]string{corev1.LabelTopologyZone: cmp.Or(zone, "0"), cloud.DiskZoneLabel: ""}
	}
	labels := map[string]string{}
	if zone == "" {
		return labels
	}
	for _, key := range learnedKeys {
		labels[key] = zone
	}
	labels[corev1.LabelTopologyZone] = zone
	if cloud.DiskZoneLabel != "" {
		labels[cloud.DiskZoneLabel] = zone
	}
	return labels
}

// ZoneSizes counts the machines that each of a pool's zones has or has on order, less those being removed.
func ZoneSizes(pool *api.ScalingPoolStatus) map[string]int32 {
	sizes := map[string]int32{}
	for i := range pool.Instances {
		if instance := &pool.Instances[i]; instance.State != api.InstanceTerminating && !pool.RemovalIssued(instance.ID) {
			sizes[instance.Zone]++
		}
	}
	for _, order := range pool.Orders {
		sizes[order.Zone] += order.Count
	}
	return sizes
}

// Balance returns the machines, by zone, that a cloud must add before every zone is sure to get the
// number wanted. The cloud adds each to its emptiest zone, and ties are assumed to go the wrong way.
// The empty zone, in want and in the result, is any zone.
func Balance(pool *api.ScalingPoolStatus, want map[string]int32) map[string]int32 {
	sizes, added, missing := ZoneSizes(pool), map[string]int32{}, total(want)
	short := func(zone string) bool { return added[zone] < want[zone] }
	for ; slices.ContainsFunc(pool.Zones, short); missing-- {
		next := pool.Zones[0]
		for _, zone := range pool.Zones[1:] {
			if sizes[zone] < sizes[next] || sizes[zone] == sizes[next] && short(next) && !short(zone) {
				next = zone
			}
		}
		sizes[next]++
		added[next]++
	}
	if missing > 0 {
		added[""] = missing
	}
	return added
}

// Skews reports whether adding these numbers of machines to the pool's zones, or removing them if
// negative, could make the cloud rebalance. It would then terminate machines of its own choice, busy or not.
func Skews(pool *api.ScalingPoolStatus, change map[string]int32) bool {
	if !pool.Rebalances {
		return false
	}
	sizes := ZoneSizes(pool)
	for _, a := range pool.Zones {
		for _, b := range pool.Zones {
			widened := change[a] - change[b]
			if widened > 0 && sizes[a]-sizes[b]+widened > 1 {
				return true
			}
		}
	}
	return false
}

// MachinesFor returns how many machines the pool grows by to get those wanted in each zone, if its
// maximum allows.
func MachinesFor(pool *api.ScalingPoolStatus, want map[string]int32) int32 {
	if len(pool.Zones) < 2 || pool.AimsAtZones && !Skews(pool, want) {
		return total(want)
	}
	return total(Balance(pool, want))
}

func total(byZone map[string]int32) (sum int32) {
	for _, count := range byZone {
		sum += count
	}
	return sum
}
