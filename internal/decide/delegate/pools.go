package delegate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// poolKey matches the labels that people and other platforms give a whole pool.
var poolKey = regexp.MustCompile(`^[^/]*$|pool|group|role|^node\.kubernetes\.io/instance-type$`)

// maxTerms keeps a placeholder small, whatever a claim says of a pool.
const maxTerms = 64

// poolOf returns a label selector for the node's pool.
func (n *need) poolOf(node *corev1.Node) string {
	if key := nodepools.PoolLabel(node); key != "" {
		return labels.Set{key: node.Labels[key]}.String()
	}
	pool := labels.Merge(n.rules.selector, nil)
	for key, value := range likeOf(node, "") {
		if poolKey.MatchString(key) && value != "" {
			pool[key] = value
		}
	}
	return pool.String()
}

// anyPool leaves the choice to the autoscaler.
func (n *need) anyPool() string { return n.rules.selector.String() }

func labelsOf(pool string) labels.Set {
	set, _ := labels.ConvertSelectorToLabelsMap(pool) // Only an edited annotation can fail, and then selects more.
	return set
}

// pools counts the suitable nodes by pool and zone.
func (n *need) pools() map[string]map[string]int {
	pools := map[string]map[string]int{}
	for _, node := range n.suitable {
		name := n.poolOf(node)
		if pools[name] == nil {
			pools[name] = map[string]int{}
		}
		pools[name][nodestate.Zone(node)]++
	}
	return pools
}

// reached counts the helpful zones that a pool has nodes in.
func (n *need) reached(zones map[string]int) int {
	return len(cluster.Filter(n.helpful, func(zone string) bool { return zones[zone] > 0 }))
}

// poolToGrow picks the pool to ask a new node of. Cluster Autoscaler takes one node for all of a pool, so it
// refuses any other zone of a pool that spans several.
func (n *need) poolToGrow(tries []Try, misses misses) (pool string, found bool) {
	refused := map[string]bool{}
	for i := len(tries) - 1; i >= 0 && tries[i].Fresh; i-- {
		refused[tries[i].Pool] = refused[tries[i].Pool] || tries[i].Outcome == Refused
	}
	pools := n.pools()
	// The autoscaler saw such a pool in the right zone and still refused, so the pools follow zones and that one is at a limit.
	zonal := slices.ContainsFunc(slices.Collect(maps.Values(pools)), func(zones map[string]int) bool { return n.reached(zones) == len(zones) })
	left := cluster.Filter(slices.Sorted(maps.Keys(pools)), func(name string) bool { return !refused[name] && !misses.spent(name) })
	if len(left) == 0 {
		// What is left is a pool without nodes, which only the autoscaler can name.
		_, found = n.withoutSpent(misses)
		return n.anyPool(), found && !refused[n.anyPool()]
	}
	left = cluster.Filter(left, func(name string) bool {
		zones, fewest := pools[name], slices.Min(slices.Collect(maps.Values(pools[name])))
		// A cloud fills the emptiest zone.
		mayReach := slices.ContainsFunc(n.helpful, func(zone string) bool { return zones[zone] <= fewest })
		return mayReach && zones[""] == 0 && n.reached(zones) < len(zones) && (!zonal || len(zones) > 1) && !labelsOf(name).Has(nodepools.KarpenterLabel) &&
			slices.ContainsFunc(n.suitable, func(node *corev1.Node) bool { return n.labelled(node) && n.poolOf(node) == name })
	})
	if len(left) == 0 {
		return "", false
	}
	// A pool that is known to span the zone is best, and then the one that spans most.
	return slices.MaxFunc(left, func(a, b string) int {
		return cmp.Or(n.reached(pools[a])-n.reached(pools[b]), len(pools[a])-len(pools[b]))
	}), true
}

// withoutSpent returns the rules for a node that differs from each spent pool in some label. It fails if none can.
func (n *need) withoutSpent(all misses) (rules nodeRules, found bool) {
	rules, done := n.rules, map[string]bool{}
	for _, miss := range all {
		name, pool, own := miss.nodePool(), labelsOf(miss.nodePool()), all.in(miss.nodePool())
		earlier := cluster.Filter(own, func(try Try) bool { return try.Node != miss.Node && try.Ended.Unix() <= miss.Started.Unix() })
		// An empty pool's template can lack the labels that should have ruled it out.
		if miss.Fresh && miss.Pool == n.anyPool() && earlier.spent(name) {
			return rules, false
		}
		if done[name] || !all.spent(name) {
			continue
		}
		var ways [][]corev1.NodeSelectorRequirement
		for _, key := range cluster.Filter(slices.Sorted(maps.Keys(pool)), func(key string) bool { return !n.rules.selector.Has(key) }) {
			ways = append(ways, notIn(key, pool[key]))
		}
		// Pools that no platform names can be alike in every label but the zone.
		if nodepools.PoolLabel(nodeWith(pool)) == "" && own.nodes() < maxMisses {
			var zones []string
			for _, try := range own {
				zones = append(zones, try.NodeZone)
			}
			ways = append(ways, notIn(corev1.LabelTopologyZone, zones...))
		}
		if len(ways) == 0 || len(ways)*len(rules.terms) > maxTerms {
			return rules, false
		}
		rules, done[name] = rules.and(ways...), true
	}
	return rules, true
}

func notIn(key string, values ...string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: values}}
}
