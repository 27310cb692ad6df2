package plan

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
)

// pool is a ScalingPool as the plan has it so far.
type pool struct {
	name   string
	status *api.ScalingPoolStatus
	// priority is from Cluster Autoscaler's ConfigMap. The highest is used first.
	priority int
	// members are the pool's nodes that are not leaving.
	members []*node
	// expected has the zone, or "" where it is not known, of each machine on its way that has no Node.
	expected []string
	// attachLimits is by CSI driver.
	attachLimits map[string]int32
	// offers has one for each zone. Where there are several, a last one leaves the choice to the cloud.
	offers []*offer
	// headroom is how many more nodes the pool may get.
	headroom int32
	hasGPU   bool
}

func (s *simulation) readPools() {
	byProviderID := newProviderIndex(s.nodes)
	priorities := s.readPriorities()
	objects := slices.SortedFunc(maps.Values(s.view.Pools), func(a, b *api.ScalingPool) int {
		return cmp.Or(strings.Compare(a.PoolName(), b.PoolName()), strings.Compare(a.Name, b.Name))
	})
	for _, object := range objects {
		p := &pool{name: object.PoolName(), status: &object.Status, priority: math.MinInt, hasGPU: hasGPU(object.Status.Template.Allocatable)}
		for _, entry := range priorities {
			if entry.pattern.MatchString(p.name) {
				p.priority = max(p.priority, entry.priority)
			}
		}
		s.readInstances(p, byProviderID)
		p.attachLimits = s.attachLimitsOf(p)
		s.pools = append(s.pools, p)
	}
}

func (s *simulation) readInstances(p *pool, byProviderID *providerIndex) {
	unlisted, terminating := p.status.Desired, int32(0)
	for i := range p.status.Instances {
		instance := &p.status.Instances[i]
		if instance.State == api.InstanceTerminating {
			terminating++
		} else {
			unlisted--
		}
		switch n := byProviderID.find(instance.ProviderID); {
		case n != nil:
			n.pool, n.leaving = p, n.leaving || instance.State == api.InstanceTerminating
			if !n.leaving {
				p.members = append(p.members, n)
			}
		case s.isBooting(instance):
			p.expected = append(p.expected, instance.Zone)
		}
	}
	if p.headroom = p.status.Max - p.status.Desired; p.status.Backoff != nil {
		// The scaler orders again what the pool failed to deliver, without raising its size.
		p.headroom += max(p.status.Unfilled-terminating, 0)
	}
	p.expected = append(p.expected, s.orderedZones(p.status, unlisted)...)
	if p.unusable() != "" {
		p.expected = nil
	}
}

func (s *simulation) isBooting(instance *api.Instance) bool {
	return (instance.State == api.InstanceStarting || instance.State == api.InstanceRunning) && instance.NodeName == "" &&
		(instance.FirstSeen.IsZero() || s.now.Sub(instance.FirstSeen.Time) < s.options.MaxNodeProvisionTime)
}

// mostUnlisted is far above what any cloud allows a pool, and keeps a broken status from exhausting memory.
const mostUnlisted = 20_000

// orderedZones returns the zone of each machine that the cloud owes the pool, and may still deliver.
func (s *simulation) orderedZones(status *api.ScalingPoolStatus, unlisted int32) []string {
	unlisted = min(max(unlisted-status.Unfilled, 0), mostUnlisted)
	if len(status.Orders) == 0 && status.Backoff == nil {
		return make([]string, unlisted)
	}
	// The cloud answers the oldest orders first.
	var zones []string
	for _, order := range slices.Backward(status.Orders) {
		if s.now.Sub(order.Time.Time) < s.options.MaxNodeProvisionTime {
			count := min(max(order.Count, 0), unlisted)
			zones, unlisted = append(zones, slices.Repeat([]string{order.Zone}, int(count))...), unlisted-count
		}
	}
	return zones
}

// attachLimitsOf completes the template's limits from a member.
func (s *simulation) attachLimitsOf(p *pool) map[string]int32 {
	limits := map[string]int32{}
	for _, member := range p.members {
		if csiNode := s.view.CSINodes[member.object.Name]; csiNode != nil && len(csiNode.Spec.Drivers) > 0 {
			limits = limitsOf(csiNode)
			break
		}
	}
	maps.Copy(limits, p.status.Template.AttachLimits)
	return limits
}

// unusable says why nothing can be planned on the pool, or returns "".
func (p *pool) unusable() string {
	if p.status.Skipped == "" && len(p.status.Template.Allocatable) == 0 {
		return "the size of its machines is not known"
	}
	return p.status.Skipped
}

// limit says what keeps the pool from growing by one more node.
func (s *simulation) limit(p *pool) cause {
	switch {
	case p.unusable() != "":
		return poolSkipped
	case p.status.Backoff != nil && p.status.Backoff.Until.After(s.now):
		return poolBackedOff
	case p.headroom <= 0:
		return poolFull
	case s.nodesLeft() <= 0:
		return clusterFull
	}
	return accepted
}

func (s *simulation) nodesLeft() int {
	if s.options.MaxNodesTotal <= 0 {
		return math.MaxInt
	}
	return s.options.MaxNodesTotal - len(s.nodes) - len(s.machines)
}

// compare puts pools that have not failed first, then those of high priority.
func (p *pool) compare(other *pool) int {
	return cmp.Or(cmp.Compare(p.failures(), other.failures()), cmp.Compare(other.priority, p.priority))
}

func (p *pool) failures() int32 {
	if p.status.Backoff == nil {
		return 0
	}
	return max(p.status.Backoff.Failures, 1)
}

type poolPriority struct {
	pattern  *regexp.Regexp
	priority int
}

func (s *simulation) readPriorities() []poolPriority {
	config := s.view.ConfigMaps[cluster.PriorityConfigMap]
	if config == nil {
		return nil
	}
	var patterns map[int][]string
	if err := yaml.Unmarshal([]byte(config.Data["priorities"]), &patterns); err != nil {
		s.warn("ConfigMap %s is ignored: its priorities are not a map from numbers to lists of patterns", cluster.PriorityConfigMap)
		return nil
	}
	var priorities []poolPriority
	for priority, expressions := range patterns {
		for _, expression := range expressions {
			if pattern, err := regexp.Compile(expression); err != nil {
				s.warn("Pattern %q in ConfigMap %s is ignored: %v", expression, cluster.PriorityConfigMap, err)
			} else {
				priorities = append(priorities, poolPriority{pattern, priority})
			}
		}
	}
	return priorities
}

// providerIndex finds nodes by provider ID in any letter case. It folds case only once it has to.
type providerIndex struct {
	nodes         []*node
	exact, folded map[string]*node
}

func newProviderIndex(nodes []*node) *providerIndex { return &providerIndex{nodes: nodes} }

func (x *providerIndex) find(id string) *node {
	if x.exact == nil {
		x.exact = x.by(func(id string) string { return id })
	}
	if n := x.exact[id]; n != nil {
		return n
	}
	if x.folded == nil {
		x.folded = x.by(strings.ToLower)
	}
	return x.folded[strings.ToLower(id)]
}

func (x *providerIndex) by(key func(string) string) map[string]*node {
	index := make(map[string]*node, len(x.nodes))
	for _, n := range x.nodes {
		if id := n.object.Spec.ProviderID; id != "" {
			index[key(id)] = n
		}
	}
	return index
}
