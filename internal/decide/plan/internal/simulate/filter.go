package simulate

import (
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// nodeFilter is where a pod's Fixed constraints let it go. No placement changes that, so it is worked out once for
// all groups that have the same.
type nodeFilter struct {
	constraints []*plugins.Constraint
	// lists are those that pass: where the cloud picks the zone, in at least one zone.
	lists [state.Stages][]*state.NodeList
	// templates is by template ID.
	templates []Refusal
}

func newNodeFilter(c *state.Cluster, constraints []*plugins.Constraint) *nodeFilter {
	f := &nodeFilter{constraints: constraints, templates: make([]Refusal, len(c.Templates))}
	candidates, _ := candidateLists(c, constraints)
	for _, list := range candidates {
		if !f.check(list, list.Class).Refused() {
			f.lists[list.Stage] = append(f.lists[list.Stage], list)
		}
	}

	for _, t := range c.Templates {
		if t.Zones == nil {
			f.templates[t.ID] = f.check(t.Planned, t.Class)
		} else if !slices.ContainsFunc(t.Zones, f.passesTemplate) {
			f.templates[t.ID] = f.templates[t.Zones[0].ID]
		}
		if f.passesTemplate(t) {
			f.lists[state.Planned] = append(f.lists[state.Planned], t.Planned)
			if t.Upcoming.Slots() > 0 {
				f.lists[state.Upcoming] = append(f.lists[state.Upcoming], t.Upcoming)
			}
		}
	}
	return f
}

// candidateLists returns the lists of existing nodes that the narrowest selector leaves, and its refusal of the rest.
// A selector that names single nodes always wins, since only the lists that it finds can tell those from others.
func candidateLists(c *state.Cluster, constraints []*plugins.Constraint) (lists []*state.NodeList, narrowedBy Refusal) {
	lists, pinned := c.Lists, false
	for i, constraint := range constraints {
		pins := constraint.Selector.NeedsChildClasses()
		if pinned && !pins {
			continue
		}
		if narrowed, ok := c.ListsMatching(constraint.Selector); ok && (len(narrowed) < len(lists) || pins && !pinned) {
			lists, narrowedBy, pinned = narrowed, unmet(i), pins
		}
	}
	return lists, narrowedBy
}

// check takes the list's own class, or that of one of its nodes.
func (f *nodeFilter) check(list *state.NodeList, class *nodematch.Class) Refusal {
	if list.Leaving {
		return Refusal{Cause: NodeLeaving}
	}
	for i, constraint := range f.constraints {
		if !constraint.Filter(plugins.Candidate{Class: class}) {
			return unmet(i)
		}
	}
	return Refusal{}
}

// choice is how many lists pass.
func (f *nodeFilter) choice() int {
	return len(f.lists[state.Existing]) + len(f.lists[state.Upcoming]) + len(f.lists[state.Planned])
}

func (f *nodeFilter) passesTemplate(t *state.Template) bool { return !f.templates[t.ID].Refused() }

func (f *nodeFilter) passes(node *state.Node) bool {
	if t := node.List.Template; t != nil {
		return f.passesTemplate(t)
	}
	return !f.check(node.List, node.Class).Refused()
}
