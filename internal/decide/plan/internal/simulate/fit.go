package simulate

import (
	"cmp"
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// attempt is a pod looking for a node, and on what terms.
type attempt struct {
	*Pod
	// constraints are the pod's own, or stricter ones at the same indices.
	constraints []*plugins.Constraint
	// preempting counts the room that expendable pods hold as free.
	preempting bool
}

func (p *Pod) attempt() attempt { return attempt{Pod: p, constraints: p.Info.Constraints} }

// placement is a node that accepts a pod.
type placement struct {
	node *state.Node
	// zone is set if the node is planned for any zone, and must move into this one for the pod.
	zone *state.Template
}

// template returns nil for a node that exists.
func (p placement) template() *state.Template { return cmp.Or(p.zone, p.node.List.Template) }

func (p placement) class() *nodematch.Class {
	if p.zone != nil {
		return p.zone.Class
	}
	return p.node.Class
}

// RefusedEverywhere checks the constraints that are the same for every node.
func (p *Pod) RefusedEverywhere() Refusal {
	for i := p.group.firstEverywhere; i < p.group.firstPerNode; i++ {
		if !p.Info.Constraints[i].Filter(plugins.Candidate{}) {
			return unmet(i)
		}
	}
	return Refusal{}
}

// mayFitClass checks the constraints that are the same for all nodes of a class.
func (a attempt) mayFitClass(class *nodematch.Class) bool {
	if class.Zones != nil {
		return slices.ContainsFunc(class.Zones, a.mayFitClass)
	}
	for _, i := range a.group.perClass {
		if !a.constraints[i].Filter(plugins.Candidate{Class: class}) {
			return false
		}
	}
	return true
}

// check goes through all the constraints that the node filter does not, as if the node were of the class.
func (a attempt) check(node *state.Node, class *nodematch.Class) Refusal {
	at := plugins.Candidate{Node: &node.NodeInfo, Class: class, Preempting: a.preempting}
	for i := a.group.firstPerNode; i < len(a.constraints); i++ {
		if !a.constraints[i].Filter(at) {
			return unmet(i)
		}
	}
	return Refusal{}
}

// try checks a node that passes the node filter. One whose zone the cloud will pick must suit the pod in every
// zone, unless it is only planned and can still be asked for in the zone that does.
func (a attempt) try(node *state.Node) (placement, Refusal) {
	if node.Class.Zones == nil {
		return placement{node: node}, a.check(node, node.Class)
	}
	var suitable *state.Template
	var last Refusal
	for _, zone := range node.List.Template.Zones {
		r := a.group.filter.templates[zone.ID]
		if !r.Refused() {
			r = a.check(node, zone.Class)
		}
		if r.Refused() {
			last = r
		} else if suitable == nil && !zone.OutOfReach {
			suitable = zone
		}
	}
	switch {
	case !last.Refused() && !a.Info.DependsOnZone(&node.NodeInfo):
		return placement{node: node}, Refusal{}
	case suitable == nil:
		return placement{}, cmp.Or(last, Refusal{Cause: ZoneNotChosen})
	case node.List.Stage == state.Planned:
		return placement{node, suitable}, Refusal{}
	}
	return placement{}, Refusal{Cause: ZoneNotChosen}
}
