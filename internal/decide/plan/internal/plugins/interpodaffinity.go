package plugins

import (
	"cmp"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/topology"
)

// The reasons of interPodAffinity.
const (
	ReasonPodAffinity     = "PodAffinity"
	ReasonPodAntiAffinity = "PodAntiAffinity"
)

// interPodAffinity keeps a pod with the pods that its affinity names, away from those that its anti-affinity
// names, and away from those whose anti-affinity names it.
type interPodAffinity struct {
	parser   *topology.Parser
	topology *topology.Registry

	affinities    map[string]*affinityTerms
	affinityIndex topology.Index[*affinityTerms]

	antiTerms map[string]*antiAffinityTerm
	antiIndex topology.Index[*antiAffinityTerm]
	// ownAntiTerms leaves out the terms that cannot match a pod to be placed.
	ownAntiTerms map[*cluster.Shape][]*antiAffinityTerm
}

// affinityTerms is all of a pod's required affinity. Only pods that match every term count for any.
type affinityTerms struct {
	selector *topology.PodSelector
	// counts has an entry for each term's topology key.
	counts []*topology.Counts
}

// antiAffinityTerm counts both the pods that have the term and the pods that it matches. Each avoid the others.
type antiAffinityTerm struct {
	selector        *topology.PodSelector
	owners, targets *topology.Counts
}

// newInterPodAffinity reads every pod's anti-affinity at once, since it constrains other pods too.
func newInterPodAffinity(in Input, parser *topology.Parser, domains *topology.Registry) *interPodAffinity {
	p := &interPodAffinity{
		parser: parser, topology: domains, affinities: map[string]*affinityTerms{},
		antiTerms: map[string]*antiAffinityTerm{}, ownAntiTerms: map[*cluster.Shape][]*antiAffinityTerm{},
	}
	for _, pod := range in.ToPlace {
		p.readAntiAffinity(pod.Pod, nil)
	}
	labels := topology.NewLabelsInUse(in.ToPlace)
	for _, pod := range in.Others {
		p.readAntiAffinity(pod.Pod, labels)
	}
	return p
}

// readAntiAffinity skips the terms that cannot match the labels, if any are given.
func (p *interPodAffinity) readAntiAffinity(pod *cluster.Pod, labels *topology.LabelsInUse) {
	if pod.Affinity == nil || pod.Affinity.PodAntiAffinity == nil || p.ownAntiTerms[pod.Shape] != nil {
		return
	}
	for _, term := range pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if labels != nil && !labels.MayMatch(term.LabelSelector) {
			continue
		}
		term := topology.Resolve(term, pod)
		p.ownAntiTerms[pod.Shape] = append(p.ownAntiTerms[pod.Shape], intern.Get(p.antiTerms, intern.Proto(&term), func() *antiAffinityTerm {
			t := &antiAffinityTerm{p.parser.Parse(term), p.topology.NewCounts(term.TopologyKey), p.topology.NewCounts(term.TopologyKey)}
			p.antiIndex.Add(t.selector, t)
			return t
		}))
	}
}

// readAffinity returns nil for a pod without required affinity.
func (p *interPodAffinity) readAffinity(pod *cluster.Pod) *affinityTerms {
	if pod.Affinity == nil || pod.Affinity.PodAffinity == nil {
		return nil
	}
	var terms []corev1.PodAffinityTerm
	var key intern.Key
	for _, term := range pod.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		term := topology.Resolve(term, pod)
		terms, key = append(terms, term), key.Text(intern.Proto(&term))
	}
	if terms == nil {
		return nil
	}
	return intern.Get(p.affinities, string(key), func() *affinityTerms {
		a := &affinityTerms{selector: p.parser.Parse(terms...)}
		for _, term := range terms {
			a.counts = append(a.counts, p.topology.NewCounts(term.TopologyKey))
		}
		p.affinityIndex.Add(a.selector, a)
		return a
	})
}

func (p *interPodAffinity) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	if terms := p.readAffinity(pod.Pod); terms != nil {
		self := terms.selector.Matches(pod.Pod)
		for _, counts := range terms.counts {
			counts.AddReader(pod)
			list = append(list, &affinity{terms, counts, self})
		}
	}

	own, matching := p.ownAntiTerms[pod.Shape], p.antiIndex.Matching(pod.Pod)
	var avoided []antiAffinity
	for _, term := range own {
		avoided = append(avoided, antiAffinity{p, term, term.targets, slices.Contains(matching, term)})
	}
	for _, term := range matching {
		avoided = append(avoided, antiAffinity{p, term, term.owners, slices.Contains(own, term)})
	}
	// The order is by content first, so that a message does not depend on the order of the view's pods.
	slices.SortFunc(avoided, func(a, b antiAffinity) int {
		if a.isOwn() != b.isOwn() {
			return cmp.Compare(a.describePod(), b.describePod())
		}
		return cmp.Or(strings.Compare(a.term.selector.String(), b.term.selector.String()),
			strings.Compare(a.counts.Key.Name, b.counts.Key.Name), cmp.Compare(a.counts.ID, b.counts.ID))
	})
	avoided = slices.Compact(avoided)
	for i := range avoided {
		avoided[i].counts.AddReader(pod)
		list = append(list, &avoided[i])
	}
	return list
}

func (p *interPodAffinity) Usage(pod *framework.PodInfo) framework.Usage {
	if len(p.affinities)+len(p.antiTerms) == 0 {
		return nil
	}
	var counts []*topology.Counts
	for _, terms := range p.affinityIndex.Matching(pod.Pod) {
		counts = append(counts, terms.counts...)
	}
	sought := len(counts) > 0
	for _, term := range p.ownAntiTerms[pod.Shape] {
		counts = append(counts, term.owners)
	}
	for _, term := range p.antiIndex.Matching(pod.Pod) {
		counts = append(counts, term.targets)
	}
	return topology.NewUsage(pod, counts, sought)
}

// affinity requires a pod that matches all the terms in the node's domain under one term's key.
type affinity struct {
	terms  *affinityTerms
	counts *topology.Counts
	// self is set if the pod matches its own terms.
	self bool
}

func (c *affinity) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonPodAffinity, Scope: c.counts.Key.Scope(), Relaxations: c.counts.Occupied, Follows: true}
}

func (c *affinity) AppendKey(key intern.Key) intern.Key {
	return key.Int(int64(c.counts.ID)).Bool(c.self)
}

func (c *affinity) Filter(at framework.Candidate) bool {
	d := c.counts.Key.Domain(at)
	return d != topology.NoDomain && (c.counts.In(d) > 0 || c.isFirstReplica())
}

// isFirstReplica reports whether the pod seeks its own kind and there is none yet. It may then go anywhere.
func (c *affinity) isFirstReplica() bool {
	return c.self && !slices.ContainsFunc(c.terms.counts, func(counts *topology.Counts) bool { return counts.Occupied() > 0 })
}

func (c *affinity) SameDomain(at, other framework.Candidate) bool {
	return c.counts.Key.Domain(at) == c.counts.Key.Domain(other)
}

func (c *affinity) NodeIDs() []int32 { return c.counts.NodeIDs() }

func (c *affinity) NeedsOneOf(most int) bool {
	return c.counts.Key.PerNode && c.counts.Occupied() <= most && !c.isFirstReplica()
}

func (c *affinity) Concerns(pod *cluster.Pod) bool { return c.terms.selector.Matches(pod) }

func (c *affinity) Explain(at framework.Candidate) string {
	if !c.counts.Key.IsOn(at.Class) {
		return explainMissingKey(c.counts.Key, "pod affinity")
	}
	return "shares its " + c.counts.Key.Name + " with no pod that the pod's affinity requires (" + c.terms.selector.String() + ")"
}

// antiAffinity requires that the node's domain has none of a term's targets, or none of its owners.
type antiAffinity struct {
	plugin *interPodAffinity
	term   *antiAffinityTerm
	counts *topology.Counts
	// self is set if the pod's own replicas are among those that it avoids.
	self bool
}

var (
	_ framework.NodeLimiter = (*antiAffinity)(nil)
	_ framework.ZoneLimiter = (*antiAffinity)(nil)
	_ framework.PodRelation = (*antiAffinity)(nil)
)

// isOwn reports whether the term is the pod's, and not another pod's that matches it.
func (c *antiAffinity) isOwn() bool { return c.counts == c.term.targets }

func (c *antiAffinity) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonPodAntiAffinity, Scope: c.counts.Key.Scope(), KeepsApart: true}
}

func (c *antiAffinity) AppendKey(key intern.Key) intern.Key { return key.Int(int64(c.counts.ID)) }

func (c *antiAffinity) Filter(at framework.Candidate) bool {
	return c.counts.In(c.counts.Key.Domain(at)) == 0
}

func (c *antiAffinity) SameDomain(at, other framework.Candidate) bool {
	return c.counts.Key.Domain(at) == c.counts.Key.Domain(other)
}

func (c *antiAffinity) Concerns(pod *cluster.Pod) bool {
	if c.isOwn() {
		return c.term.selector.Matches(pod)
	}
	return slices.Contains(c.plugin.ownAntiTerms[pod.Shape], c.term)
}

func (c *antiAffinity) MaxPerNode(*framework.NodeInfo) int64 {
	if c.self && c.counts.Key.PerNode {
		return 1
	}
	return math.MaxInt64
}

func (c *antiAffinity) MaxPerZone(_ *nodematch.Class, waiting int64) int64 {
	if c.self && !c.counts.Key.PerNode {
		return 1
	}
	return waiting
}

func (c *antiAffinity) Explain(at framework.Candidate) string {
	domain := c.counts.Key.Name
	if !c.counts.Key.PerNode {
		domain += "=" + at.Class.Sample.Labels[domain]
	}
	return "would have the pod share its " + domain + " with " + c.describePod()
}

func (c *antiAffinity) describePod() string {
	if c.isOwn() {
		return "a pod that its anti-affinity rules out (" + c.term.selector.String() + ")"
	}
	return "a pod whose anti-affinity rules it out (" + c.term.selector.String() + ")"
}
