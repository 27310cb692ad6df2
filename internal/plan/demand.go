package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// footprint is what the pods of one shape do to their node and to the tallies.
type footprint struct {
	requests amounts
	// counted are the tallies that the pods are in, and avoided those that must be zero in their domain.
	counted, avoided []*tally
	// yields is set for expendable pods whose preemption would change nothing but the node's room.
	yields bool
	// exclusive is set for pods with host ports or inline disks.
	exclusive bool

	shape     *cluster.Shape
	namespace string
	// asks is set once a subject of this shape is planned for.
	asks *demand
}

// demand is what subjects of one shape ask for, beyond their footprint and claims.
type demand struct {
	nodeRules
	near *attraction
	// nearSelf is set if the pod matches its own affinity, so that the first of its kind may go anywhere.
	nearSelf bool
	spreads  []spread
	// disks are the pod's inline disks that count against an attach limit.
	disks []disk
}

// nodeRules is all that most pods demand, so that many shapes can share one demand.
type nodeRules struct {
	rules     [podRules]*rule
	tolerance *tolerance
}

func (s *simulation) footprintOf(pod *cluster.Pod) *footprint {
	f := s.byShape[pod.Shape]
	if f == nil {
		f = &footprint{shape: pod.Shape, namespace: pod.Namespace}
		s.byShape[pod.Shape], s.footprints = f, append(s.footprints, f)
	}
	return f
}

// learn takes in the subject's rules.
func (s *simulation) learn(sub *subject) {
	if sub.obstacle = s.outOfScope(sub.pod); sub.obstacle == nil {
		if sub.asks == nil {
			sub.asks = s.newDemand(sub.footprint)
		}
		sub.demand = sub.asks
	}
	var obstacle *obstacle
	if sub.claims, obstacle = s.storage.claimsOf(sub.pod); sub.obstacle == nil {
		sub.obstacle = obstacle
	}
}

// outOfScope returns why the pod is not planned for at all, or nil.
func (s *simulation) outOfScope(pod *cluster.Pod) *obstacle {
	notModelled := func(what string) *obstacle {
		return &obstacle{ReasonNotModelled, fmt.Sprintf("The pod %s, which Unmoor does not model, so it cannot tell what node would help.", what), describePod(pod)}
	}
	switch name := pod.SchedulerName; {
	case pod.Deleting:
		return &obstacle{reason: ReasonDeleting, message: "The pod is being deleted, so it needs no node."}
	case pod.Gated:
		return &obstacle{ReasonGated, "The pod has a scheduling gate, and gets no node until the gate's controller removes it.",
			kubectl(pod.Namespace, "get pod", pod.Name) + " -o jsonpath='{.spec.schedulingGates}'"}
	case pod.HasResourceClaims:
		return notModelled("has dynamic resource claims")
	case pod.InGroup:
		return notModelled("is scheduled together with a group")
	case name != "" && name != corev1.DefaultSchedulerName && !slices.Contains(s.options.SchedulerNames, name):
		return notModelled("is placed by scheduler " + name)
	}
	return nil
}

func (s *simulation) newDemand(f *footprint) *demand {
	shape := f.shape
	s.resources.include(shape.Requests)
	d := &demand{nodeRules: nodeRules{tolerance: s.rules.tolerance(shape.Tolerations)}, disks: inlineDisks(shape)}
	d.rules[selectorRule] = s.rules.labelRule(shape.NodeSelector)
	if shape.Affinity != nil && shape.Affinity.NodeAffinity != nil {
		d.rules[affinityRule] = s.rules.rule(shape.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if d.near = s.topology.attraction(f); d.near != nil {
		d.nearSelf = s.topology.selectors.matches(d.near.selector, f)
	}
	for _, term := range antiAffinityTerms(shape) {
		r := s.topology.repulsion(resolveTerm(term, f))
		f.counted, f.avoided = append(f.counted, r.owners), append(f.avoided, r.targets)
	}
	for i := range shape.Spread {
		d.spreads = append(d.spreads, s.topology.spread(f, d, &shape.Spread[i]))
	}
	if d.near != nil || d.spreads != nil || d.disks != nil {
		return d
	}
	return intern(s.plainDemands, d.nodeRules, func() *demand { return d })
}

// measureFootprints completes every footprint, now that the subjects' rules are known.
func (s *simulation) measureFootprints() {
	wanted := subjectLabels{footprints: s.footprints, values: map[string]map[string]bool{}}
	for _, f := range s.footprints {
		if terms := antiAffinityTerms(f.shape); terms != nil && f.asks == nil {
			for _, term := range terms {
				if wanted.mayMatch(term) {
					f.counted = append(f.counted, s.topology.repulsion(resolveTerm(term, f)).owners)
				}
			}
		}
	}
	for _, f := range s.footprints {
		shape := f.shape
		s.topology.selectors.match(f)
		f.counted, f.avoided = sortTallies(f.counted), sortTallies(f.avoided)
		f.requests = s.resources.requests(shape.Requests)
		f.yields = shape.Priority < s.options.ExpendablePriorityCutoff && len(f.counted) == 0
		f.exclusive = len(shape.HostPorts)+len(shape.InlineDisks) > 0
	}
}

// subjectLabels tells cheaply that most anti-affinity terms in a cluster concern no subject.
type subjectLabels struct {
	footprints []*footprint
	values     map[string]map[string]bool
}

func (l subjectLabels) mayMatch(term corev1.PodAffinityTerm) bool {
	key, values := insistedOn(term.LabelSelector)
	if values == nil {
		return true
	}
	held, ok := l.values[key]
	if !ok {
		held = map[string]bool{}
		for _, f := range l.footprints {
			if f.asks == nil {
				continue
			}
			if value, ok := f.shape.Labels[key]; ok {
				held[value] = true
			}
		}
		l.values[key] = held
	}
	return slices.ContainsFunc(values, func(value string) bool { return held[value] })
}
