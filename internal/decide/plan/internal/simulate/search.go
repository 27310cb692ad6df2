package simulate

import "unmoor.io/unmoor/internal/decide/plan/internal/state"

// fewPartners is how many nodes are quicker to try one by one than to search for.
const fewPartners = 16

// search is how far a group has got through the nodes. As pods are placed, a node that has refused the group goes
// on refusing it, so no node is tried twice. The exceptions change the epoch, and the search starts again.
type search struct {
	epoch epoch
	// cursors is by stage. The extra one is for existing nodes with preemption.
	cursors [state.Stages + 1][]cursor
}

type epoch struct{ generation, relaxations int }

// cursor is a list, and the first of its slots that has not refused the group.
type cursor struct {
	list *state.NodeList
	next int
}

func (a attempt) cursors(c *state.Cluster, stage state.Stage) *[]cursor {
	g, now := a.group, epoch{generation: c.Generation}
	for _, relaxations := range g.relaxations {
		now.relaxations += relaxations()
	}
	if g.search.epoch != now {
		g.search = search{epoch: now}
	}
	cursors := &g.search.cursors[stage]
	if a.preempting {
		cursors = &g.search.cursors[state.Stages]
	}
	if *cursors == nil {
		*cursors = make([]cursor, len(g.filter.lists[stage]))
		for i, list := range g.filter.lists[stage] {
			(*cursors)[i].list = list
		}
	}
	return cursors
}

// advance returns the cursor's first node that accepts the pod, if it has one.
func (a attempt) advance(at *cursor) (placement, bool) {
	if at.next >= at.list.Slots() || !a.mayFitClass(at.list.Class) {
		return placement{}, false
	}
	// A node without a zone that refuses the pod for the sake of one zone may accept it later.
	refusalsStand := at.list.Class.Zones == nil || !a.group.mayRelax
	for next := at.next; ; {
		node, slot := at.list.FirstWithRoom(next, a.Info.Requests)
		if node == nil {
			if refusalsStand {
				at.next = at.list.Slots()
			}
			return placement{}, false
		}
		if refusalsStand {
			at.next = slot
		}
		found, r := a.try(node)
		if !r.Refused() {
			return found, true
		}
		// The zone stops mattering once other pods have taken the free volumes that only some zones have.
		if r.Cause == ZoneNotChosen && a.Info.Binds {
			refusalsStand = false
		}
		next = slot + 1
	}
}

// findExisting returns the first existing node that accepts the pod.
func (a attempt) findExisting(c *state.Cluster) (placement, bool) {
	for i := a.group.firstPerNode; a.group.follows && i < len(a.constraints); i++ {
		if constraint := a.constraints[i]; constraint.Follows && constraint.NeedsOneOf(fewPartners) {
			return a.findAmong(c, constraint.Counts.NodeIDs())
		}
	}
	cursors := a.cursors(c, state.Existing)
	for len(*cursors) > 0 && (*cursors)[0].next >= (*cursors)[0].list.Slots() {
		*cursors = (*cursors)[1:]
	}
	for i := range *cursors {
		if found, ok := a.advance(&(*cursors)[i]); ok {
			return found, true
		}
	}
	return placement{}, false
}

// findAmong skips the IDs of nodes that do not exist yet, which come after all others.
func (a attempt) findAmong(c *state.Cluster, ids []int32) (placement, bool) {
	for _, id := range ids {
		if int(id) > len(c.Nodes) {
			break
		}
		if node := &c.Nodes[id-1]; !node.Removed && node.List.Stage == state.Existing && a.group.filter.passes(node) {
			if found, r := a.try(node); !r.Refused() {
				return found, true
			}
		}
	}
	return placement{}, false
}

// findComing looks among the nodes of a stage that is still to come. It returns the node that got its first pod
// earliest or, failing that, chooses among the empty ones as among templates. So once a plan's nodes have been
// ordered, the next plan packs them in the same way and needs no more.
func (p *placer) findComing(a attempt, stage state.Stage) (used placement, ok bool) {
	var empty []placement
	cursors := *a.cursors(p.cluster, stage)
	for i := range cursors {
		switch found, ok := a.advance(&cursors[i]); {
		case !ok:
		case len(found.node.Pods) == 0:
			empty = append(empty, found)
		case used.node == nil || found.goesBefore(used):
			used = found
		}
	}
	if used.node == nil && empty != nil {
		return p.choose(a.Pod, empty), true
	}
	return used, used.node != nil
}

// goesBefore prefers a node whose zone need not be chosen for the pod.
func (p placement) goesBefore(other placement) bool {
	if chooses, otherChooses := p.zone != nil, other.zone != nil; chooses != otherChooses {
		return otherChooses
	}
	return p.node.FirstStep < other.node.FirstStep
}

func firstNode(list *state.NodeList) *state.Node {
	for node := range list.Nodes() {
		return node
	}
	return nil
}
