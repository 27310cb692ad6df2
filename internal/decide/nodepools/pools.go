// Package nodepools finds the pools that node labels show, and words the platform's command to grow one.
// It serves clusters where Unmoor's scaler does not run, so that no ScalingPool describes them.
package nodepools

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/terminal"
)

// Pools are a cluster's pools that have a node. There may be others, which are empty.
type Pools struct {
	// seen is sorted by name.
	seen   []*pool
	status autoscalers.Status
}

type pool struct {
	name     string
	platform *platform
	// nodes is sorted by name.
	nodes []*corev1.Node
	// witness tells commands the cluster. It is the first node or, for an empty pool, another pool's or nil.
	witness *corev1.Node
	byZone  map[string]int
	// groups are Cluster Autoscaler's for this pool. GKE has one for each zone.
	groups []autoscalers.Group
}

// Find groups the nodes by their platform's pool label.
func Find(nodes map[string]*corev1.Node, status autoscalers.Status) Pools {
	type identity struct {
		platform *platform
		name     string
	}
	var pools []*pool
	known := map[identity]*pool{}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		platform := platformOf(node)
		if platform == nil {
			continue
		}
		id := identity{platform, node.Labels[platform.poolLabel]}
		if known[id] == nil {
			known[id] = &pool{name: id.name, platform: platform, witness: node, byZone: map[string]int{}, groups: platform.groupsOf(id.name, status)}
			pools = append(pools, known[id])
		}
		known[id].nodes = append(known[id].nodes, node)
		known[id].byZone[nodestate.Zone(node)]++
	}
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(a.name, b.name) })
	return Pools{pools, status}
}

// selectedBy returns the pools that the pod names by a label, whether or not they have a node.
func (pools Pools) selectedBy(pod *cluster.Pod) (selected []*pool) {
	for _, platform := range platforms {
		for _, name := range slices.Concat(required(pod, platform.poolLabel), required(pod, platform.alias)) {
			p := &pool{name: name, platform: platform, groups: platform.groupsOf(name, pools.status)}
			for _, seen := range pools.seen {
				if value := seen.witness.Labels[platform.poolLabel]; value == name {
					p = seen
					break
				} else if value != "" {
					p.witness = seen.witness
				}
			}
			if name != "" && !terminal.LooksLikeFlag(name) && (p.witness != nil || required(pod, platform.poolLabel) != nil) {
				selected = append(selected, p)
			}
		}
	}
	return selected
}

// required returns the values of a node label that the pod's selector and affinity list.
func required(pod *cluster.Pod, key string) (values []string) {
	for _, requirement := range requirements(pod) {
		if requirement.Key == key && requirement.Operator == corev1.NodeSelectorOpIn {
			values = append(values, requirement.Values...)
		}
	}
	return values
}

// requirements returns what the pod's selector and the terms of its affinity ask of a node's labels.
func requirements(pod *cluster.Pod) (all []corev1.NodeSelectorRequirement) {
	for _, key := range slices.Sorted(maps.Keys(pod.NodeSelector)) {
		all = append(all, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.NodeSelector[key]}})
	}
	if affinity := pod.Affinity; affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			all = append(all, term.MatchExpressions...)
		}
	}
	return all
}

func (p *platform) groupsOf(pool string, status autoscalers.Status) []autoscalers.Group {
	if p.groupName == "" || len(status.NodeGroups) == 0 {
		return nil
	}
	pattern, err := regexp.Compile("(?i)" + strings.ReplaceAll(p.groupName, "POOL", regexp.QuoteMeta(pool)))
	return cluster.Filter(status.NodeGroups, func(group autoscalers.Group) bool { return err == nil && pattern.MatchString(group.Name) })
}

func (p *pool) String() string { return p.platform.noun + " " + p.name }

// size counts machines that were asked for and have no Node yet, so that a command never shrinks the pool.
func (p *pool) size() int {
	var target int
	for _, group := range p.groups {
		target += group.Health.CloudProviderTarget
	}
	return max(len(p.nodes), target)
}

// sizeFor is the size at which the pool is sure to have one more node in the zone, and the words for that growth.
// A cloud fills the emptiest zone first, and may break a tie against the one that is wanted.
func (p *pool) sizeFor(zone string) (size int, how string) {
	size = p.size() + 1
	for other, count := range p.byZone {
		if zone != "" && other != zone {
			size += max(0, p.byZone[zone]+1-count)
		}
	}
	how = fmt.Sprintf("from %d to %d nodes", p.size(), size)
	if size == 1 {
		how = "to one node"
	} else if size > p.size()+1 {
		how += ", since it balances its zones and the last may be the first in " + zone
	}
	return size, how
}
