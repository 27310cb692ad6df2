package plugins

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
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
	topology *topology.Registry

	affinities    map[string]affinityTerms
	affinityIndex topology.Index[affinityTerms]

	antiTerms map[string]antiAffinityTerm
	antiIndex topology.Index[antiAffinityTerm]
	// ownAntiTerms leaves out the terms that cannot match a pod to be placed.
	ownAntiTerms map[*cluster.Shape][]antiAffinityTerm
}

// affinityTerms is all of a pod's required affinity, with counts for each term. Only pods that match every term count for any.
type affinityTerms []*topology.Counts

// antiAffinityTerm counts both the pods that have the term and the pods that it matches. Each avoid the others.
type antiAffinityTerm struct{ owners, targets *topology.Counts }

// newInterPodAffinity reads every pod's anti-affinity at once, since it constrains other pods too.
func newInterPodAffinity(domains *topology.Registry, pods []*PodInfo) *interPodAffinity {
	p := &interPodAffinity{
		topology: domains, affinities: map[string]affinityTerms{},
		antiTerms: map[string]antiAffinityTerm{}, ownAntiTerms: map[*cluster.Shape][]antiAffinityTerm{},
	}
	var toPlace []*cluster.Pod
	for _, pod := range pods {
		if pod.ToPlace {
			toPlace = append(toPlace, pod.Pod)
			p.readAntiAffinity(pod.Pod, nil)
		}
	}
	labels := topology.NewLabelsInUse(toPlace)
	for _, pod := range pods {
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
		p.ownAntiTerms[pod.Shape] = append(p.ownAntiTerms[pod.Shape], intern.Get(p.antiTerms, intern.Proto(&term), func() antiAffinityTerm {
			selector := p.topology.Parse(term)
			t := antiAffinityTerm{p.topology.NewCounts(selector, term.TopologyKey, nil), p.topology.NewCounts(selector, term.TopologyKey, nil)}
			p.antiIndex.Add(selector, t)
			return t
		}))
	}
}

// readAffinity returns nil for a pod without required affinity.
func (p *interPodAffinity) readAffinity(pod *cluster.Pod) affinityTerms {
	if pod.Affinity == nil || pod.Affinity.PodAffinity == nil {
		return nil
	}
	var terms []corev1.PodAffinityTerm
	var key intern.Key
	for _, term := range pod.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		term := topology.Resolve(term, pod)
		terms, key = append(terms, term), key.Text(intern.Proto(&term))
	}
	return intern.Get(p.affinities, string(key), func() (all affinityTerms) {
		selector := p.topology.Parse(terms...)
		for _, term := range terms {
			all = append(all, p.topology.NewCounts(selector, term.TopologyKey, nil))
		}
		p.affinityIndex.Add(selector, all)
		return all
	})
}

func (p *interPodAffinity) constrain(pod *PodInfo) {
	terms := p.readAffinity(pod.Pod)
	for _, counts := range terms {
		pod.require(affinity(counts, terms, counts.Selector.Matches(pod.Pod)))
	}
	own, matching := inOrder(p.ownAntiTerms[pod.Shape]), inOrder(p.antiIndex.Matching(pod.Pod))
	for _, term := range own {
		pod.require(antiAffinity(term.targets, slices.Contains(matching, term), "that its anti-affinity rules out", term.targets.Selector.Matches))
	}
	for _, term := range matching {
		pod.require(antiAffinity(term.owners, slices.Contains(own, term), "whose anti-affinity rules it out", func(other *cluster.Pod) bool {
			return slices.Contains(p.ownAntiTerms[other.Shape], term)
		}))
	}
}

// inOrder sorts by content first, so that a message does not depend on the order of the view's pods.
func inOrder(terms []antiAffinityTerm) []antiAffinityTerm {
	terms = slices.Clone(terms)
	slices.SortFunc(terms, func(x, y antiAffinityTerm) int {
		a, b := x.targets, y.targets
		return cmp.Or(strings.Compare(a.Selector.Text, b.Selector.Text), strings.Compare(a.Key.Name, b.Key.Name), cmp.Compare(a.ID, b.ID))
	})
	return slices.Compact(terms)
}

func (p *interPodAffinity) track(pod *PodInfo) {
	sought := slices.Concat(p.affinityIndex.Matching(pod.Pod)...)
	pod.counts, pod.Sought = append(pod.counts, sought...), len(sought) > 0
	for _, term := range p.ownAntiTerms[pod.Shape] {
		pod.counts = append(pod.counts, term.owners)
	}
	for _, term := range p.antiIndex.Matching(pod.Pod) {
		pod.counts = append(pod.counts, term.targets)
	}
}

// affinity requires one of the counted pods in the node's domain. With self, the pod matches its own terms.
func affinity(counts *topology.Counts, all affinityTerms, self bool) *Constraint {
	key := counts.Key
	// A pod that seeks its own kind may go anywhere while there is none.
	isFirstReplica := func() bool {
		return self && !slices.ContainsFunc(all, func(counts *topology.Counts) bool { return counts.Occupied() > 0 })
	}
	return &Constraint{
		Reason: ReasonPodAffinity, Scope: scopeOf(key), key: intern.Key{}.Int(counts.ID).Bool(self),
		Counts: counts, Concerns: counts.Selector.Matches, Relaxations: counts.Occupied, Follows: true,
		Filter: func(at Candidate) bool {
			d := at.Domain(key)
			return d != topology.NoDomain && (counts.In(d) > 0 || isFirstReplica())
		},
		Explain: func(at Candidate) string {
			if !key.IsOn(at.Class) {
				return explainMissingKey(key, "pod affinity")
			}
			return "shares its " + key.Name + " with no pod that the pod's affinity requires (" + counts.Selector.Text + ")"
		},
		NeedsOneOf: func(most int) bool { return key.PerNode && counts.Occupied() <= most && !isFirstReplica() },
	}
}

// antiAffinity requires that the node's domain has none of a term's targets, or none of its owners.
// With self, the pod's own replicas are among them.
func antiAffinity(avoided *topology.Counts, self bool, which string, concerns func(*cluster.Pod) bool) *Constraint {
	key := avoided.Key
	c := &Constraint{
		Reason: ReasonPodAntiAffinity, Scope: scopeOf(key), key: intern.Key{}.Int(avoided.ID),
		Counts: avoided, Concerns: concerns, KeepsApart: true,
		Filter: func(at Candidate) bool { return avoided.In(at.Domain(key)) == 0 },
		Explain: func(at Candidate) string {
			domain := key.Name
			if !key.PerNode {
				domain += "=" + at.Class.Sample.Labels[domain]
			}
			return "would have the pod share its " + domain + " with a pod " + which + " (" + avoided.Selector.Text + ")"
		},
	}
	if self && key.PerNode {
		c.MaxPerNode = func(*NodeInfo) int64 { return 1 }
	} else if self {
		c.MaxPerZone = func(*nodematch.Class, int64) int64 { return 1 }
	}
	return c
}
