package plugins

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/topology"
)

// ReasonTopologySpread is given for a topology spread constraint that the pod would break.
const ReasonTopologySpread = "TopologySpread"

// podTopologySpread keeps the numbers of matching pods in the domains of a topology key close to each other.
type podTopologySpread struct {
	Input
	taints   taintToleration
	eligible map[eligibility]*topology.EligibleNodes
	// Constraints that differ only in their limits share their counts.
	counts map[spreadKey]*topology.Counts
	index  topology.Index[*topology.Counts]
}

// eligibility is what decides which nodes a constraint looks at.
type eligibility struct {
	key *topology.Key
	// allKeys names the keys of all the pod's constraints. A node that lacks one is eligible for none.
	allKeys string
	// These are nil where the constraint's policy is to ignore them.
	nodeSelector, affinity *nodematch.Selector
	taints                 *Constraint
}

type spreadKey struct {
	term  string
	nodes *topology.EligibleNodes
}

func newPodTopologySpread(in Input, taints taintToleration) *podTopologySpread {
	return &podTopologySpread{Input: in, taints: taints, eligible: map[eligibility]*topology.EligibleNodes{}, counts: map[spreadKey]*topology.Counts{}}
}

func (p *podTopologySpread) constrain(pod *PodInfo) {
	for i := range pod.Spread {
		constraint := &pod.Spread[i]
		s := &Spread{counts: p.countsOf(pod, constraint), maxSkew: max(constraint.MaxSkew, 1), minDomains: ptr.Deref(constraint.MinDomains, 1)}
		if s.counts.Selector.Matches(pod.Pod) {
			s.self = 1
		}
		pod.require(s.constraint())
	}
}

// track leaves out a pod that is being deleted, as the scheduler does.
func (p *podTopologySpread) track(pod *PodInfo) {
	if !pod.Deleting {
		pod.counts = append(pod.counts, p.index.Matching(pod.Pod)...)
	}
}

func (p *podTopologySpread) countsOf(pod *PodInfo, constraint *corev1.TopologySpreadConstraint) *topology.Counts {
	term := topology.Resolve(corev1.PodAffinityTerm{LabelSelector: constraint.LabelSelector, MatchLabelKeys: constraint.MatchLabelKeys}, pod.Pod)
	nodes := p.nodesOf(pod, constraint)
	return intern.Get(p.counts, spreadKey{intern.Proto(&term), nodes}, func() *topology.Counts {
		counts := p.Topology.NewCounts(p.Topology.Parse(term), constraint.TopologyKey, nodes)
		// The scheduler counts no pods for an empty selector.
		if term.LabelSelector.Size() > 0 {
			p.index.Add(counts.Selector, counts)
		}
		return counts
	})
}

func (p *podTopologySpread) nodesOf(pod *PodInfo, constraint *corev1.TopologySpreadConstraint) *topology.EligibleNodes {
	e := eligibility{key: p.Topology.Key(constraint.TopologyKey)}
	var keys []*topology.Key
	for _, each := range pod.Spread {
		keys = append(keys, p.Topology.Key(each.TopologyKey))
		e.allKeys += each.TopologyKey + " "
	}
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		e.nodeSelector, e.affinity = p.Selectors.ForLabels(pod.NodeSelector), p.Selectors.ForAffinity(pod.Affinity)
	}
	if ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
		e.taints = p.taints.constraintOf(pod)
	}
	return intern.Get(p.eligible, e, func() *topology.EligibleNodes {
		return p.Topology.NewEligibleNodes(e.key, func(class *nodematch.Class) bool {
			return e.nodeSelector.Matches(class) && e.affinity.Matches(class) && (e.taints == nil || e.taints.Filter(Candidate{Class: class})) &&
				!slices.ContainsFunc(keys, func(key *topology.Key) bool { return !key.IsOn(class) })
		})
	})
}

// Spread is a constraint that is served best by a node in the emptiest domain, or in a new one.
type Spread struct {
	counts              *topology.Counts
	maxSkew, minDomains int32
	// self is 1 if the pod matches its own selector.
	self int32
}

func (s *Spread) constraint() *Constraint {
	counts, key := s.counts, s.counts.Key
	return &Constraint{
		Reason: ReasonTopologySpread, Scope: scopeOf(key), Counts: counts, KeepsApart: true, Spread: s,
		key: intern.Key{}.Int(counts.ID).Int(int64(s.maxSkew)).Int(int64(s.minDomains)).Int(int64(s.self)),
		Filter: func(at Candidate) bool {
			d := at.Domain(key)
			return d != topology.NoDomain && counts.In(d)+s.self-counts.Minimum(s.minDomains) <= s.maxSkew
		},
		Explain: func(at Candidate) string {
			if !key.IsOn(at.Class) {
				return explainMissingKey(key, "topology spread")
			}
			return fmt.Sprintf("would skew the spread of pods (%s) over %s by more than %d", counts.Selector.Text, key.Name, s.maxSkew)
		},
		Relaxations: func() int { return int(counts.Minimum(s.minDomains)) },
		MaxPerNode:  s.maxPerNode,
		MaxPerZone:  s.maxPerZone,
	}
}

func explainMissingKey(key *topology.Key, constraint string) string {
	return "lacks label " + key.Name + ", which the pod's " + constraint + " requires"
}

func (s *Spread) maxPerNode(*NodeInfo) int64 {
	if s.counts.Key.PerNode && s.self > 0 && s.counts.HasEmptyDomain() {
		return int64(s.maxSkew)
	}
	return math.MaxInt64
}

func (s *Spread) maxPerZone(class *nodematch.Class, waiting int64) int64 {
	if key := s.counts.Key; !key.PerNode && s.self > 0 && key.IsOn(class) {
		domains := int64(key.Domains())
		return (waiting + domains - 1) / domains
	}
	return waiting
}

// Crowding is how many of the counted pods are in the class's domain. The constraint must be PerClass.
func (s *Spread) Crowding(class *nodematch.Class) int32 {
	return s.counts.In(s.counts.Key.OfClass(class))
}

// IsNewDomain reports whether the class is in a domain that has no node yet. The constraint must be PerClass.
func (s *Spread) IsNewDomain(class *nodematch.Class) bool {
	return s.counts.Key.IsOn(class) && !s.counts.Nodes.HasOneIn(s.counts.Key.OfClass(class))
}

// IsEmptiest reports whether the node counts, and is in a domain that the skew is measured against.
func (s *Spread) IsEmptiest(at Candidate) bool {
	return s.counts.Nodes.Includes(at.Class) && s.counts.In(at.Domain(s.counts.Key)) == s.counts.Minimum(s.minDomains)
}

// WithEmptyDomain returns the constraint as it would be if a domain without pods had a node. It asks for more
// domains than there can be, which holds the minimum at zero.
func (s *Spread) WithEmptyDomain() *Constraint {
	strict := *s
	strict.minDomains = math.MaxInt32
	return strict.constraint()
}
