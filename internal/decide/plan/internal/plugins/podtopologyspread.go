package plugins

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/topology"
)

// ReasonTopologySpread is given for a topology spread constraint that the pod would break.
const ReasonTopologySpread = "TopologySpread"

// podTopologySpread keeps the numbers of matching pods in the domains of a topology key close to each other.
type podTopologySpread struct {
	selectors *nodematch.Registry
	parser    *topology.Parser
	topology  *topology.Registry

	eligible map[eligibility]*topology.EligibleNodes
	spreads  map[spreadKey]*spreadPods
	index    topology.Index[*topology.Counts]
}

var _ framework.NodeWatcher = (*podTopologySpread)(nil)

// eligibility is what decides which nodes a constraint looks at.
type eligibility struct {
	key *topology.Key
	// allKeys names the keys of all the pod's constraints. A node that lacks one is eligible for none.
	allKeys string
	// These are nil where the constraint's policy is to ignore them.
	nodeSelector, affinity *nodematch.Selector
	tolerations            *nodematch.Tolerations
}

type spreadKey struct {
	term  string
	nodes *topology.EligibleNodes
}

// spreadPods are the pods that a constraint counts. Constraints that differ only in their limits share them.
type spreadPods struct {
	selector *topology.PodSelector
	counts   *topology.SpreadCounts
}

func newPodTopologySpread(selectors *nodematch.Registry, parser *topology.Parser, domains *topology.Registry) *podTopologySpread {
	return &podTopologySpread{
		selectors: selectors, parser: parser, topology: domains,
		eligible: map[eligibility]*topology.EligibleNodes{}, spreads: map[spreadKey]*spreadPods{},
	}
}

func (p *podTopologySpread) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	for i := range pod.Spread {
		constraint := &pod.Spread[i]
		pods := p.podsOf(pod, constraint)
		pods.counts.AddReader(pod)
		c := &spread{spreadPods: pods, maxSkew: max(constraint.MaxSkew, 1), minDomains: ptr.Deref(constraint.MinDomains, 1)}
		if pods.selector.Matches(pod.Pod) {
			c.self = 1
		}
		list = append(list, c)
	}
	return list
}

// Usage leaves out a pod that is being deleted, as the scheduler does.
func (p *podTopologySpread) Usage(pod *framework.PodInfo) framework.Usage {
	if len(p.spreads) == 0 || pod.Deleting {
		return nil
	}
	return topology.NewUsage(pod, p.index.Matching(pod.Pod), false)
}

func (p *podTopologySpread) UpdateNode(node *framework.NodeInfo, delta int32) {
	for _, nodes := range p.eligible {
		nodes.Update(node, delta)
	}
}

func (p *podTopologySpread) podsOf(pod *framework.PodInfo, constraint *corev1.TopologySpreadConstraint) *spreadPods {
	term := topology.Resolve(corev1.PodAffinityTerm{LabelSelector: constraint.LabelSelector, MatchLabelKeys: constraint.MatchLabelKeys}, pod.Pod)
	nodes := p.nodesOf(pod, constraint)
	return intern.Get(p.spreads, spreadKey{intern.Proto(&term), nodes}, func() *spreadPods {
		pods := &spreadPods{p.parser.Parse(term), p.topology.NewSpreadCounts(nodes)}
		// The scheduler counts no pods for an empty selector.
		if term.LabelSelector.Size() > 0 {
			p.index.Add(pods.selector, pods.counts.Counts)
		}
		return pods
	})
}

func (p *podTopologySpread) nodesOf(pod *framework.PodInfo, constraint *corev1.TopologySpreadConstraint) *topology.EligibleNodes {
	e := eligibility{key: p.topology.Key(constraint.TopologyKey)}
	var keys []*topology.Key
	for _, each := range pod.Spread {
		keys = append(keys, p.topology.Key(each.TopologyKey))
		e.allKeys += each.TopologyKey + " "
	}
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		e.nodeSelector, e.affinity = p.selectors.ForLabels(pod.NodeSelector), p.selectors.ForAffinity(pod.Affinity)
	}
	if ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
		e.tolerations = p.selectors.Tolerations(pod.Tolerations)
	}
	return intern.Get(p.eligible, e, func() *topology.EligibleNodes {
		return topology.NewEligibleNodes(e.key, func(class *nodematch.Class) bool {
			return e.nodeSelector.Matches(class) && e.affinity.Matches(class) &&
				(e.tolerations == nil || nodematch.Untolerated(class.Sample, e.tolerations.List) == nil) &&
				!slices.ContainsFunc(keys, func(key *topology.Key) bool { return !key.IsOn(class) })
		})
	})
}

type spread struct {
	*spreadPods
	maxSkew, minDomains int32
	// self is 1 if the pod matches its own selector.
	self int32
}

var (
	_ framework.NodeLimiter = (*spread)(nil)
	_ framework.ZoneLimiter = (*spread)(nil)
	_ framework.Spreader    = (*spread)(nil)
)

func (c *spread) Traits() framework.Traits {
	return framework.Traits{
		Reason: ReasonTopologySpread, Scope: c.counts.Key.Scope(), KeepsApart: true,
		Relaxations: func() int { return int(c.counts.Minimum(c.minDomains)) },
	}
}

func (c *spread) AppendKey(key intern.Key) intern.Key {
	return key.Int(int64(c.counts.ID)).Int(int64(c.maxSkew)).Int(int64(c.minDomains)).Int(int64(c.self))
}

func (c *spread) Filter(at framework.Candidate) bool {
	d := c.counts.Key.Domain(at)
	return d != topology.NoDomain && c.counts.In(d)+c.self-c.counts.Minimum(c.minDomains) <= c.maxSkew
}

func (c *spread) Explain(at framework.Candidate) string {
	if !c.counts.Key.IsOn(at.Class) {
		return explainMissingKey(c.counts.Key, "topology spread")
	}
	return fmt.Sprintf("would skew the spread of pods (%s) over %s by more than %d", c.selector, c.counts.Key.Name, c.maxSkew)
}

func explainMissingKey(key *topology.Key, constraint string) string {
	return "lacks label " + key.Name + ", which the pod's " + constraint + " requires"
}

func (c *spread) MaxPerNode(*framework.NodeInfo) int64 {
	if c.counts.Key.PerNode && c.self > 0 && c.counts.HasEmptyDomain() {
		return int64(c.maxSkew)
	}
	return math.MaxInt64
}

func (c *spread) MaxPerZone(class *nodematch.Class, waiting int64) int64 {
	if key := c.counts.Key; !key.PerNode && c.self > 0 && key.IsOn(class) {
		domains := int64(key.Domains())
		return (waiting + domains - 1) / domains
	}
	return waiting
}

func (c *spread) Crowding(class *nodematch.Class) int32 {
	if c.counts.Key.PerNode {
		return 0
	}
	return c.counts.In(c.counts.Key.Domain(framework.Candidate{Class: class}))
}

func (c *spread) IsNewDomain(class *nodematch.Class) bool {
	key := c.counts.Key
	return !key.PerNode && key.IsOn(class) && !c.counts.HasNode(key.Domain(framework.Candidate{Class: class}))
}

func (c *spread) IsEmptiest(at framework.Candidate) bool {
	return c.counts.IsEligible(at.Class) && c.counts.In(c.counts.Key.Domain(at)) == c.counts.Minimum(c.minDomains)
}

// WithEmptyDomain asks for more domains than there can be, which holds the minimum at zero.
func (c *spread) WithEmptyDomain() framework.Constraint {
	strict := *c
	strict.minDomains = math.MaxInt32
	return &strict
}
