package delegate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// poolOf returns a label selector for the node's pool. Where no platform's label names the pool, the pod's own
// selector and the machine type tell it best.
func (n *need) poolOf(node *corev1.Node) string {
	if key := nodepools.PoolLabel(node); key != "" {
		return labels.Set{key: node.Labels[key]}.String()
	}
	if machineType := node.Labels[corev1.LabelInstanceTypeStable]; machineType != "" {
		return labels.Merge(n.rules.selector, labels.Set{corev1.LabelInstanceTypeStable: machineType}).String()
	}
	return n.anyPool()
}

// anyPool leaves the choice to the autoscaler.
func (n *need) anyPool() string { return labels.Set(n.rules.selector).String() }

func labelsOf(pool string) labels.Set {
	set, _ := labels.ConvertSelectorToLabelsMap(pool) // Only an edited annotation can fail, and then selects more.
	return set
}

// members returns the pool's suitable nodes.
func (n *need) members(pool string) []*corev1.Node {
	selector := labels.SelectorFromSet(labelsOf(pool))
	return slices.DeleteFunc(slices.Clone(n.suitable), func(node *corev1.Node) bool { return !selector.Matches(labels.Set(node.Labels)) })
}

// poolZones counts a pool's nodes by zone.
type poolZones map[string]int

func (p poolZones) has(zones []string) bool {
	return slices.ContainsFunc(zones, func(zone string) bool { return p[zone] > 0 })
}

func (p poolZones) within(zones []string) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(p)), func(zone string) bool { return !slices.Contains(zones, zone) })
}

// mayReach reports whether the pool's next node can land in one of the zones. A cloud fills its emptiest.
func (p poolZones) mayReach(zones []string) bool {
	fewest := slices.Min(slices.Collect(maps.Values(p)))
	return slices.ContainsFunc(zones, func(zone string) bool { return p[zone] <= fewest })
}

// poolToGrow picks the pool to ask a fresh node of. Cluster Autoscaler takes one node for all of a pool, so it
// refuses any other zone of a pool that spans several.
func (d *decider) poolToGrow(need *need, tries []Try) (pool string, found bool) {
	pools := map[string]poolZones{}
	for _, node := range need.suitable {
		name := need.poolOf(node)
		if pools[name] == nil {
			pools[name] = poolZones{}
		}
		pools[name][nodestate.Zone(node)]++
	}
	// The autoscaler saw such a pool in the right zone and still refused, so the pools follow zones and that one is at a limit.
	zonal := slices.ContainsFunc(slices.Collect(maps.Values(pools)), func(p poolZones) bool { return p.within(need.helpful) })

	var candidates []string
	allRefused := true
	for name, zones := range pools {
		if refusedLately(tries, name) {
			continue
		}
		allRefused = false
		switch {
		case zones[""] > 0, zones.within(need.helpful), zonal && len(zones) == 1, !zones.mayReach(need.helpful):
		case labelsOf(name).Has(nodepools.KarpenterLabel), !slices.ContainsFunc(need.members(name), need.labelled), d.missed(need, name):
		default:
			candidates = append(candidates, name)
		}
	}
	if len(candidates) == 0 {
		// What is left is a pool without nodes, which only the autoscaler can name.
		pool = need.anyPool()
		return pool, allRefused && !refusedLately(tries, pool) && !d.missed(need, pool)
	}
	// A pool that is known to span the zone is best, and then the one that spans most.
	rank := func(name string) int {
		if pools[name].has(need.helpful) {
			return len(need.suitable) + 1
		}
		return len(pools[name])
	}
	return slices.MinFunc(candidates, func(a, b string) int { return cmp.Or(rank(b)-rank(a), cmp.Compare(a, b)) }), true
}

// refusedLately reports whether a fresh node of the pool was refused since the last try for the zone.
func refusedLately(tries []Try, pool string) bool {
	for _, try := range slices.Backward(tries) {
		if !try.Fresh {
			break
		}
		if try.Pool == pool && try.Outcome == Refused {
			return true
		}
	}
	return false
}
