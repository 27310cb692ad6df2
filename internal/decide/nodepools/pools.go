// Package nodepools finds the pools that node labels show, and words the platform's command to grow one.
// It serves clusters where Unmoor's scaler does not run, so that no ScalingPool describes them.
package nodepools

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// Pools are a cluster's pools that have a node, sorted by name.
type Pools []*pool

type pool struct {
	name     string
	platform *platform
	// nodes is sorted by name, and never empty.
	nodes  []*corev1.Node
	byZone map[string]int
	// groups are Cluster Autoscaler's for this pool. GKE has one for each zone.
	groups []autoscalers.Group
}

// Find groups the nodes by their platform's pool label.
func Find(nodes map[string]*corev1.Node, status autoscalers.Status) Pools {
	type identity struct {
		platform *platform
		name     string
	}
	var pools Pools
	known := map[identity]*pool{}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		platform := platformOf(node)
		if platform == nil {
			continue
		}
		id := identity{platform, node.Labels[platform.poolLabel]}
		if known[id] == nil {
			known[id] = &pool{name: id.name, platform: platform, byZone: map[string]int{}}
			pools = append(pools, known[id])
		}
		known[id].nodes = append(known[id].nodes, node)
		known[id].byZone[nodestate.Zone(node)]++
	}
	for _, pool := range pools {
		pool.groups = groupsOf(pool, status)
	}
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(a.name, b.name) })
	return pools
}

func groupsOf(p *pool, status autoscalers.Status) []autoscalers.Group {
	if p.platform.groupName == "" || len(status.NodeGroups) == 0 {
		return nil
	}
	pattern, err := regexp.Compile("(?i)" + strings.ReplaceAll(p.platform.groupName, "POOL", regexp.QuoteMeta(p.name)))
	return slices.DeleteFunc(slices.Clone(status.NodeGroups), func(group autoscalers.Group) bool { return err != nil || !pattern.MatchString(group.Name) })
}

func (p *pool) String() string { return p.platform.noun + " " + p.name }

func (p *pool) label(key string) string { return p.nodes[0].Labels[key] }

// size counts machines that were asked for and have no Node yet, so that a command never shrinks the pool.
func (p *pool) size() int {
	var target int
	for _, group := range p.groups {
		target += group.Health.CloudProviderTarget
	}
	return max(len(p.nodes), target)
}

// maximum is zero unless Cluster Autoscaler reports it.
func (p *pool) maximum() int {
	if len(p.groups) == 0 {
		return 0
	}
	return p.groups[0].Health.MaxSize
}

// sizeFor is the size at which the pool is sure to have one more node in the zone. A cloud fills the
// emptiest zone first, and may break a tie against the one that is wanted.
func (p *pool) sizeFor(zone string) int {
	size := p.size() + 1
	if zone == "" {
		return size
	}
	for other, count := range p.byZone {
		if other != zone {
			size += max(0, p.byZone[zone]+1-count)
		}
	}
	return size
}
