package simulate

import (
	"cmp"
	"slices"
	"sort"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// Diagnosis is what stands in the way of a group whose pods found no node.
type Diagnosis struct {
	// Template is the one that came nearest to taking the pods. It is nil if there is no pool.
	Template *state.Template
	// TemplatePod is set if a running pod is why it refuses.
	TemplatePod *cluster.Pod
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
	// Needed are nodes that cannot take the pods, though the pods' spread or affinity allows no other. For an
	// affinity, Partner is the pod to join; if that has no node either, Needed is nil.
	Needed  *Culprit
	Partner *cluster.Pod
}

// Culprit is some existing nodes that refuse a pod for the same reason.
type Culprit struct {
	Refusal
	// Nodes has up to maxCulprits nodes.
	Nodes []*state.Node
	// Pod is set if a running pod is why the first node refuses.
	Pod *cluster.Pod

	// taints has the keys of those that refuse, and passing is set if one is not meant to stay.
	taints  string
	passing bool
}

// maxCulprits is one more than a message names, so that it can tell when there are others.
const maxCulprits = 4

// Survey looks only at the existing nodes, and only at a few of each class. The result holds for the pod's whole group.
func Survey(c *state.Cluster, pod *Pod) *Diagnosis {
	d := &Diagnosis{}
	d.findCulprits(c, pod)
	for i := range d.Culprits {
		if culprit := &d.Culprits[i]; pod.Constraint(culprit.Refusal).Scope == plugins.PerNode {
			culprit.Pod = pod.conflictingPod(c, culprit.Refusal, culprit.Nodes[0])
		}
	}
	return d
}

// Diagnose is Survey and all else, for a placeable pod without a node.
func Diagnose(c *state.Cluster, pod *Pod, isZoneKey func(string) bool) *Diagnosis {
	d := Survey(c, pod)
	if len(d.Culprits) > 0 {
		d.Culprits[0].Pod = pod.conflictingPod(c, d.Nearest, d.Culprits[0].Nodes[0])
	}
	d.readSelectors(c, pod, isZoneKey)
	refusals := []Refusal{d.Nearest}
	if d.Template = pod.nearestTemplate(c); d.Template != nil {
		refusals = []Refusal{pod.Answers[d.Template.ID], d.Nearest}
		if d.TemplatePod = pod.conflictingPod(c, refusals[0], c.NextNode(d.Template)); refusals[0].IsLimit() {
			d.NodesNeeded = int32(newEstimate(pod, placement{node: c.NextNode(d.Template)}, groups{pod.group}, 0).nodes)
		}
	}
	for _, r := range refusals {
		if spread := pod.Constraint(r).Spread; spread != nil && d.Needed == nil {
			d.Needed = pod.findNeeded(c, spread.IsEmptiest, r)
		}
	}
	if i := slices.IndexFunc(pod.Info.Constraints, func(c *plugins.Constraint) bool { return c.Follows }); i >= 0 && d.Needed == nil {
		d.findPartner(c, pod, unmet(i))
	}
	return d
}

func (d *Diagnosis) findPartner(c *state.Cluster, pod *Pod, affinity Refusal) {
	if needed := pod.findNeeded(c, pod.Constraint(affinity).Filter, affinity); needed != nil {
		if d.Partner = pod.relatedPod(c, affinity, needed.Nodes[0]); d.Partner != nil {
			d.Needed = needed
		}
		return
	}
	// A pod that seeks its own kind waits for none of its replicas.
	follower := pod.Constraint(affinity)
	if follower.Concerns(pod.Pod.Pod) {
		return
	}
	first := sort.Search(len(c.Pods), func(i int) bool { return c.Pods[i].Namespace >= pod.Namespace })
	for i := first; i < len(c.Pods) && c.Pods[i].Namespace == pod.Namespace && d.Partner == nil; i++ {
		if other := &c.Pods[i]; other.Node == nil && follower.Concerns(other.Pod) {
			d.Partner = other.Pod
		}
	}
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
		selector := constraint.Selector
		if selector == nil {
			continue
		}
		if selector.PinsNode() && !d.Pin.Refused() {
			d.Pin, d.Pinned = unmet(i), pod.findPinned(c, selector)
		}
		for j, earlier := range selectors {
			if d.Conflict == nil && pod.group.filter.choice() == 0 && nodematch.Conflict(earlier, selector, isZoneKey) {
				d.Conflict = []Refusal{refusals[j], unmet(i)}
			}
		}
		selectors, refusals = append(selectors, selector), append(refusals, unmet(i))
	}
	d.Zones = nodematch.Zones(selectors, isZoneKey)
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
	return &Culprit{Refusal: r, Nodes: []*state.Node{node}, Pod: p.conflictingPod(c, r, node)}
}

// checkExisting goes through the whole checklist.
func (p *Pod) checkExisting(node *state.Node) Refusal {
	if r := p.group.filter.check(node.List, node.Class); r.Refused() {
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
			d.Culprits = pod.addCulprit(d.Culprits, pod.checkExisting(node), node)
		}
	}
	slices.SortStableFunc(d.Culprits, nearerFirst)
	if d.Nearest = wrongLabels; len(d.Culprits) > 0 {
		d.Nearest = d.Culprits[0].Refusal
	}
}

// nearerFirst puts a taint that should go before one that sets nodes aside.
func nearerFirst(a, b Culprit) int {
	return cmp.Or(b.compare(a.Refusal), falseFirst(b.passing, a.passing))
}

func (p *Pod) checkLabels(class *nodematch.Class) Refusal {
	for i, constraint := range p.group.filter.constraints {
		if !constraint.Selector.Matches(class) {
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

func (p *Pod) addCulprit(culprits []Culprit, r Refusal, node *state.Node) []Culprit {
	added := Culprit{Refusal: r}
	if p.Constraint(r).Reason == plugins.ReasonTaint {
		for _, taint := range nodematch.Untolerated(node.Object, p.Tolerations) {
			added.taints += taint.Key + " "
			added.passing = added.passing || nodestate.IsStatusTaint(taint.Key) || nodestate.IsStartupTaint(taint.Key, nil)
		}
	}
	i := slices.IndexFunc(culprits, func(c Culprit) bool { return c.Refusal == r && c.taints == added.taints })
	switch {
	case !r.Refused():
	case i < 0:
		added.Nodes = []*state.Node{node}
		return append(culprits, added)
	case len(culprits[i].Nodes) < maxCulprits:
		culprits[i].Nodes = append(culprits[i].Nodes, node)
	}
	return culprits
}

// conflictingPod returns a running pod that is the reason for the node's refusal, or nil.
func (p *Pod) conflictingPod(c *state.Cluster, r Refusal, node *state.Node) *cluster.Pod {
	if p.Constraint(r).Follows {
		return nil
	}
	return p.relatedPod(c, r, node)
}

// relatedPod returns a running pod in the node's domain that the constraint is about, or nil.
func (p *Pod) relatedPod(c *state.Cluster, r Refusal, node *state.Node) *cluster.Pod {
	relation := p.Constraint(r)
	if relation.Concerns == nil {
		return nil
	}
	on := func(node *state.Node) (first *cluster.Pod) {
		for _, resident := range node.Residents {
			if relation.Concerns(resident.Pod) && (first == nil || cluster.ComparePods(resident.Pod, first) < 0) {
				first = resident.Pod
			}
		}
		return first
	}
	if found := on(node); found != nil || relation.Scope == plugins.PerNode {
		return found
	}
	for _, id := range relation.Counts.Hosts {
		if key := relation.Counts.Key; int(id) <= len(c.Nodes) && key.OfClass(c.Nodes[id-1].Class) == key.OfClass(node.Class) {
			if found := on(&c.Nodes[id-1]); found != nil {
				return found
			}
		}
	}
	return nil
}

// findNeeded returns those of the nodes that a constraint wants which come nearest to taking the pod.
func (p *Pod) findNeeded(c *state.Cluster, wants func(plugins.Candidate) bool, own Refusal) *Culprit {
	var culprits []Culprit
	try := func(node *state.Node) {
		if wants(node.Candidate()) {
			if r := p.checkExisting(node); r != own {
				culprits = p.addCulprit(culprits, r, node)
			}
		}
	}
	switch constraint := p.Constraint(own); {
	case constraint.Scope != plugins.PerNode:
		for _, list := range c.Lists {
			for _, node := range p.sampleOf(list) {
				try(node)
			}
		}
	case constraint.Follows:
		// The nodes that exist are numbered from 1, before all others.
		for _, id := range constraint.Counts.NodeIDs() {
			if int(id) <= len(c.Nodes) {
				try(&c.Nodes[id-1])
			}
		}
	default:
		for i := range c.Nodes {
			try(&c.Nodes[i])
		}
	}
	if len(culprits) == 0 {
		return nil
	}
	nearest := slices.MinFunc(culprits, nearerFirst)
	nearest.Pod = p.conflictingPod(c, nearest.Refusal, nearest.Nodes[0])
	return &nearest
}
