package plan

import "slices"

// search is how far a group has got through the nodes. As pods are placed, a node that has refused the
// group goes on refusing it, so no node is tried twice. The exceptions change the epoch.
type search struct {
	epoch epoch
	// lanes is by stage. The extra one is for existing nodes with preemption.
	lanes [stages + 1][]lane
}

const preemptingLanes = stages

type epoch struct {
	lifts int
	// opened grows when a rule about pods on the same node comes to allow more nodes.
	opened int
}

// lane is a site, and the first of its nodes that has not refused the group.
type lane struct {
	site *site
	next int
}

func (s *simulation) lanesOf(a attempt, stage stage) *[]lane {
	g, now := a.group, epoch{lifts: s.lifts}
	for _, c := range g.spreads {
		if c.key.perNode {
			now.opened += int(c.floor(c.minDomains))
		}
	}
	for _, tally := range g.needed() {
		if tally.key.perNode {
			now.opened += len(tally.counts)
		}
	}
	if g.search.epoch != now {
		g.search = search{epoch: now}
	}
	lanes := &g.search.lanes[stage]
	if a.preempting {
		lanes = &g.search.lanes[preemptingLanes]
	}
	if *lanes == nil {
		*lanes = make([]lane, len(g.fence.sites[stage]))
		for i, at := range g.fence.sites[stage] {
			(*lanes)[i].site = at
		}
	}
	return lanes
}

// spot is a node that accepts a subject, provided that it is at the site.
type spot struct {
	node *node
	site *site
}

// advance returns the lane's first node that accepts the subject, if it has one.
func (s *simulation) advance(a attempt, l *lane) (spot, bool) {
	if l.next >= len(l.site.nodes) || !a.mayEnter(l.site) {
		return spot{}, false
	}
	// What an undecided site refuses for the sake of a zone, it may accept later.
	settled := l.site.zones == nil || !a.group.mayImprove()
	for next := l.next; ; {
		n := l.site.withRoom(next, a.group.requests)
		if n == nil {
			if settled {
				l.next = len(l.site.nodes)
			}
			return spot{}, false
		}
		if settled {
			l.next = n.slot
		}
		if at, r := s.try(a, n); !r.refused() {
			return spot{n, at}, true
		}
		next = n.slot + 1
	}
}

func (a attempt) mayEnter(at *site) bool {
	if at.zones != nil {
		return slices.ContainsFunc(at.zones, a.mayEnter)
	}
	return !a.refuseDomains(nil, at).refused()
}

// findExisting returns the first existing node that accepts the subject.
func (s *simulation) findExisting(a attempt) (spot, bool) {
	lanes := s.lanesOf(a, existing)
	for len(*lanes) > 0 && (*lanes)[0].next >= len((*lanes)[0].site.nodes) {
		*lanes = (*lanes)[1:]
	}
	for i := range *lanes {
		if found, ok := s.advance(a, &(*lanes)[i]); ok {
			return found, true
		}
	}
	return spot{}, false
}

// findComing returns a node that is on its way or planned. It fills nodes in the order in which they were
// begun, and chooses among empty ones as among offers. So once a plan's nodes have been ordered, the next
// plan packs them in the same way and needs no more.
func (s *simulation) findComing(a attempt, stage stage) (spot, bool) {
	var begun spot
	var empty []spot
	lanes := *s.lanesOf(a, stage)
	for i := range lanes {
		switch found, ok := s.advance(a, &lanes[i]); {
		case !ok:
		case len(found.node.subjects) == 0:
			empty = append(empty, found)
		case begun.node == nil || found.goesBefore(begun):
			begun = found
		}
	}
	switch {
	case begun.node != nil:
		return begun, true
	case empty != nil:
		return s.choose(a.subject, empty), true
	}
	return spot{}, false
}

// goesBefore prefers a node whose zone need not be decided for the pod.
func (p spot) goesBefore(other spot) bool {
	if decides, otherDecides := p.site != p.node.site, other.site != other.node.site; decides != otherDecides {
		return otherDecides
	}
	return p.node.begun < other.node.begun
}

// shortage says how near the existing nodes come to accepting the subject. It looks at one node of each site.
func (s *simulation) shortage(sub *subject) refusal {
	nearest := sub.group.fence.nearest
	for _, at := range sub.group.fence.sites[existing] {
		if !slices.ContainsFunc(at.nodes, func(n *node) bool { return n != nil }) {
			// The site's only nodes are the ones being drained.
			continue
		}
		r := refusal{cause: noRoom}
		if n := at.withRoom(0, sub.group.requests); n != nil {
			r = s.refuse(attempt{subject: sub}, n, at)
		}
		if r.cause > nearest.cause {
			nearest = r
		}
	}
	return nearest
}
