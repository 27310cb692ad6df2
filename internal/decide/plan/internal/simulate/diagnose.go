package simulate

import (
	"slices"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// Diagnosis is what stands in the way of a group whose pods found no node.
type Diagnosis struct {
	// Template is the one that came nearest to taking the pods. It is nil if there is no pool.
	Template *state.Template
	// NodesNeeded estimates how many of its nodes the pods would take, if only a limit is in the way.
	NodesNeeded int32
	// Conflict has the refusals by two selectors that no node could match together.
	Conflict []Refusal
	// Pin is the refusal by a selector that names single nodes, and Pinned is the first of those that exists.
	Pin    Refusal
	Pinned *Culprit
	// Zones are those that the selectors leave. It is empty if they name none.
	Zones []string

	// Nearest is how near the existing nodes came. If some have the right labels, Culprits has them, nearest first.
	Nearest  Refusal
	Culprits []Culprit
	// Emptiest are nodes that cannot take the pods, and so keep a spread constraint from allowing any other.
	Emptiest *Culprit
}

// Culprit is some existing nodes that refuse a pod for the same reason.
type Culprit struct {
	Refusal
	// Nodes has up to maxCulprits nodes.
	Nodes []*state.Node
	// Pod is set if a running pod is why the first node refuses.
	Pod *cluster.Pod
}

// maxCulprits is one more than a message names, so that it can tell when there are others.
const maxCulprits = 4

// Diagnose takes a placeable pod without a node. The result holds for its whole group.
func Diagnose(c *state.Cluster, pod *Pod, isZoneKey func(string) bool) *Diagnosis {
	d := &Diagnosis{Template: pod.nearestTemplate(c)}
	d.readSelectors(c, pod, isZoneKey)
	d.findCulprits(c, pod)
	refusals := []Refusal{d.Nearest}
	if d.Template != nil {
		refusals = []Refusal{pod.Answers[d.Template.ID], d.Nearest}
		if refusals[0].IsLimit() {
			d.NodesNeeded = int32(newEstimate(pod, placement{node: c.NextNode(d.Template)}, groups{pod.group}, 0).nodes)
		}
	}
	for _, r := range refusals {
		if spreader, ok := pod.Constraint(r).(framework.Spreader); ok && d.Emptiest == nil {
			d.Emptiest = pod.findEmptiest(c, spreader, r)
		}
	}
	return d
}

// nearestTemplate prefers acceptance, then the later refusal, then of two nodes that are too small the larger.
func (p *Pod) nearestTemplate(c *state.Cluster) (nearest *state.Template) {
	isNearer := func(t *state.Template) bool {
		a, b := p.Answers[t.ID], p.Answers[nearest.ID]
		if !a.Refused() || !b.Refused() {
			return b.Refused()
		}
		if column := t.Room.Lacks(p.Info.Requests); a == b && column >= 0 && column == nearest.Room.Lacks(p.Info.Requests) {
			return t.Room[column] > nearest.Room[column]
		}
		return a.compare(b) > 0
	}
	for _, t := range c.Templates {
		if t.Zones == nil && (nearest == nil || isNearer(t)) {
			nearest = t
		}
	}
	return nearest
}

func (d *Diagnosis) readSelectors(c *state.Cluster, pod *Pod, isZoneKey func(string) bool) {
	var selectors []*nodematch.Selector
	var refusals []Refusal
	for i, constraint := range pod.group.filter.constraints {
		labels, ok := constraint.(framework.LabelConstraint)
		if !ok {
			continue
		}
		selector := labels.Selector()
		if selector.PinsNode() && !d.Pin.Refused() {
			d.Pin, d.Pinned = unmet(i), pod.findPinned(c, selector)
		}
		for j, earlier := range selectors {
			if d.Conflict == nil && pod.group.filter.passesNothing() && nodematch.Conflict(earlier, selector, isZoneKey) {
				d.Conflict = []Refusal{refusals[j], unmet(i)}
			}
		}
		selectors, refusals = append(selectors, selector), append(refusals, unmet(i))
	}
	d.Zones = nodematch.Zones(selectors, isZoneKey)
}

func (f *nodeFilter) passesNothing() bool {
	return len(f.lists[state.Existing])+len(f.lists[state.Upcoming])+len(f.lists[state.Planned]) == 0
}

func (p *Pod) findPinned(c *state.Cluster, selector *nodematch.Selector) *Culprit {
	lists, ok := c.ListsMatching(selector)
	if !ok {
		lists = c.Lists
	}
	if len(lists) == 0 {
		return nil
	}
	// A node that has the name but lacks another of the selector's labels is still the one to look at.
	i := slices.IndexFunc(lists, func(list *state.NodeList) bool { return selector.Matches(list.Class) })
	if i < 0 && !ok {
		return nil
	}
	node := firstNode(lists[max(i, 0)])
	r := p.checkExisting(node)
	return &Culprit{r, []*state.Node{node}, p.conflictingPod(c, r, node)}
}

// checkExisting goes through the whole checklist.
func (p *Pod) checkExisting(node *state.Node) Refusal {
	if r := p.group.filter.checkNode(node); r.Refused() {
		return r
	}
	return p.attempt().check(node, node.Class)
}

// findCulprits looks only at nodes with the right labels: a node in another zone is not at fault.
func (d *Diagnosis) findCulprits(c *state.Cluster, pod *Pod) {
	lists, wrongLabels := candidateLists(c, pod.group.filter.constraints)
	if len(lists) > 0 {
		wrongLabels = Refusal{}
	}
	for _, list := range lists {
		if r := pod.checkLabels(list.Class); r.Refused() {
			wrongLabels = slices.MaxFunc([]Refusal{wrongLabels, r}, Refusal.compare)
			continue
		}
		for _, node := range pod.sampleOf(list) {
			d.Culprits = addCulprit(d.Culprits, pod.checkExisting(node), node)
		}
	}
	slices.SortFunc(d.Culprits, func(a, b Culprit) int { return b.compare(a.Refusal) })
	if d.Nearest = wrongLabels; len(d.Culprits) > 0 {
		first := &d.Culprits[0]
		d.Nearest, first.Pod = first.Refusal, pod.conflictingPod(c, first.Refusal, first.Nodes[0])
	}
}

func (p *Pod) checkLabels(class *nodematch.Class) Refusal {
	for i, constraint := range p.group.filter.constraints {
		if labels, ok := constraint.(framework.LabelConstraint); ok && !labels.Selector().Matches(class) {
			return unmet(i)
		}
	}
	return Refusal{}
}

// sampleOf returns a few of the list's nodes, those with room for the pod first.
func (p *Pod) sampleOf(list *state.NodeList) (sample []*state.Node) {
	for node, slot := list.FirstWithRoom(0, p.Info.Requests); node != nil && len(sample) < maxCulprits; {
		sample = append(sample, node)
		node, slot = list.FirstWithRoom(slot+1, p.Info.Requests)
	}
	for node := range list.Nodes() {
		if len(sample) == maxCulprits {
			break
		}
		if !slices.Contains(sample, node) {
			sample = append(sample, node)
		}
	}
	return sample
}

func addCulprit(culprits []Culprit, r Refusal, node *state.Node) []Culprit {
	i := slices.IndexFunc(culprits, func(c Culprit) bool { return c.Refusal == r })
	switch {
	case !r.Refused():
	case i < 0:
		return append(culprits, Culprit{Refusal: r, Nodes: []*state.Node{node}})
	case len(culprits[i].Nodes) < maxCulprits:
		culprits[i].Nodes = append(culprits[i].Nodes, node)
	}
	return culprits
}

// conflictingPod returns a running pod that is the reason for the node's refusal, or nil.
func (p *Pod) conflictingPod(c *state.Cluster, r Refusal, node *state.Node) (first *cluster.Pod) {
	conflict, ok := p.Constraint(r).(framework.PodConflict)
	if !ok {
		return nil
	}
	for i := 0; i < len(c.Nodes) && first == nil; i++ {
		if other := &c.Nodes[i]; conflict.SameDomain(node.Candidate(), other.Candidate()) {
			for _, resident := range other.Residents {
				if conflict.ConflictsWith(resident.Pod) && (first == nil || cluster.ComparePods(resident.Pod, first) < 0) {
					first = resident.Pod
				}
			}
		}
	}
	return first
}

// findEmptiest returns the nodes in the spread constraint's emptiest domains that come nearest to taking the pod.
func (p *Pod) findEmptiest(c *state.Cluster, spreader framework.Spreader, skewed Refusal) *Culprit {
	var culprits []Culprit
	for i := range c.Nodes {
		if node := &c.Nodes[i]; spreader.IsEmptiest(node.Candidate()) {
			if r := p.checkExisting(node); r != skewed {
				culprits = addCulprit(culprits, r, node)
			}
		}
	}
	if len(culprits) == 0 {
		return nil
	}
	nearest := slices.MaxFunc(culprits, func(a, b Culprit) int { return a.compare(b.Refusal) })
	return &nearest
}
