package plan

import "slices"

// placeAll gives pods existing nodes, then nodes on their way, then new ones.
func (s *simulation) placeAll() {
	s.placeNominated()
	s.placeGroups(s.placeOnExisting)
	// Pods that get no node of their own must not crowd out those that one was bought for.
	s.placeGroups(func(sub *subject) bool { return sub.group.buys && s.placeAnywhere(sub) })
	s.placeGroups(func(sub *subject) bool {
		return (!sub.group.buys || sub.group.mayImprove()) && s.placeAnywhere(sub)
	})
	s.tighten()
}

// placeNominated keeps the room that the scheduler is clearing for a pod.
func (s *simulation) placeNominated() {
	if !slices.ContainsFunc(s.subjects, func(sub *subject) bool { return sub.pod.NominatedNode != "" }) {
		return
	}
	for _, g := range s.groups {
		g.waiting = slices.DeleteFunc(g.waiting, func(sub *subject) bool {
			n := s.byName[sub.pod.NominatedNode]
			if sub.nominated = n != nil && !n.starting && !g.fence.refuse(n.site).refused(); sub.nominated {
				s.put(sub, n)
			}
			return sub.nominated
		})
	}
}

// placeGroups settles each priority before the next, and then lets affinity and spread reach across them.
func (s *simulation) placeGroups(place func(*subject) bool) {
	var hopeful []*group
	for _, peers := range s.byPriority {
		hopeful = append(hopeful, settle(peers, place)...)
	}
	settle(hopeful, place)
}

// settle places pods until no more can be. Where one pod of a group finds no node, neither would the rest.
// It returns the groups that other pods' placements may yet help.
func settle(groups []*group, place func(*subject) bool) (hopeful []*group) {
	for progress := true; progress; groups = hopeful {
		progress, hopeful = false, nil
		for _, g := range groups {
			for len(g.waiting) > 0 && place(g.waiting[0]) {
				g.waiting, progress = g.waiting[1:], true
			}
			if len(g.waiting) > 0 && g.mayImprove() {
				hopeful = append(hopeful, g)
			}
		}
	}
	return hopeful
}

func (s *simulation) placeOnExisting(sub *subject) bool {
	if sub.claimInUse() != nil {
		return false
	}
	found, ok := s.findExisting(attempt{subject: sub})
	if !ok && s.hasYielding && sub.group.preempts {
		found, ok = s.findExisting(attempt{subject: sub, preempting: true})
		sub.preempts = ok
	}
	return ok && s.take(sub, found)
}

func (s *simulation) placeAnywhere(sub *subject) bool {
	if sub.claimInUse() != nil {
		return false
	}
	if sub.group.mayImprove() && s.placeOnExisting(sub) {
		return true
	}
	if g := sub.group; !g.wantedNew {
		g.wantedNew, g.shortage = true, s.shortage(sub)
	}
	if found, ok := s.findComing(attempt{subject: sub}, upcoming); ok {
		return s.take(sub, found)
	}
	if !sub.group.buys {
		return false
	}
	// Spread over zones that have no node yet is a wish: the scheduler does not insist on it.
	widened := s.widen(sub)
	return s.placeOnNew(attempt{subject: sub, widened: widened}) || widened != 0 && s.placeOnNew(attempt{subject: sub})
}

func (s *simulation) placeOnNew(a attempt) bool {
	g := a.group
	found, ok := s.findComing(a, planned)
	if !ok || g.answers == nil {
		if offered := s.askOffers(a); !ok && len(offered) > 0 {
			found, ok = s.choose(a.subject, offered), true
			s.open(found.site.offer, planned)
		}
	}
	a.answers = g.answers
	return ok && s.take(a.subject, found)
}

// take always succeeds. It returns true so that it can end a condition.
func (s *simulation) take(sub *subject, p spot) bool {
	if p.site != p.node.site {
		s.decideZone(p.node, p.site)
	}
	s.put(sub, p.node)
	return true
}

// askOffers returns the new nodes that would accept the subject, and notes every offer's answer on its group.
func (s *simulation) askOffers(a attempt) []spot {
	s.scratch.answers, s.scratch.spots = s.scratch.answers[:0], s.scratch.spots[:0]
	for _, o := range s.offers {
		r := s.ask(a, o)
		s.scratch.answers = append(s.scratch.answers, r)
		if r.refused() {
			continue
		}
		if o.zones != nil {
			// Any zone will do, so none is asked for.
			s.scratch.spots = slices.DeleteFunc(s.scratch.spots, func(p spot) bool { return p.node.pool == o.pool })
		}
		s.scratch.spots = append(s.scratch.spots, spot{o.blank, o.blank.site})
	}
	if !slices.Equal(a.group.answers, s.scratch.answers) {
		if !slices.Equal(s.lastAnswers, s.scratch.answers) {
			s.lastAnswers = slices.Clone(s.scratch.answers)
		}
		a.group.answers = s.lastAnswers
	}
	return s.scratch.spots
}

// ask tries the subject on the offer's next node. The pool's limits come last: they matter only if it would fit.
func (s *simulation) ask(a attempt, o *offer) refusal {
	if r := a.group.fence.offers[o.id]; r.refused() {
		return r
	}
	limit := s.limit(o.pool)
	if limit == accepted && o.outOfReach {
		limit = zoneTooFar
	}
	if limit == poolSkipped && len(o.pool.status.Template.Allocatable) == 0 {
		return refusal{cause: limit}
	}
	n := s.blankOf(o)
	// The node itself, and its daemons, count for the pod's rules about other pods.
	if a.group.mayImprove() || len(a.group.avoided) > 0 {
		s.enter(n, 1)
		defer s.enter(n, -1)
	}
	switch at, r := s.try(a, n); {
	case r.refused():
		return r
	case at != n.site:
		return refusal{cause: zoneUnknown}
	}
	return refusal{cause: limit}
}

// widen finds the spread constraints under which a pool could give the subject a domain that has no node yet.
func (s *simulation) widen(sub *subject) (widened uint64) {
	for i, c := range sub.group.spreads {
		if !c.key.perNode && slices.ContainsFunc(s.offers, func(o *offer) bool {
			d := c.key.domainOf(nil, o.sites[planned])
			return d != noDomain && c.scope.certain[d] == 0 && !s.ask(attempt{subject: sub}, o).refused()
		}) {
			widened |= 1 << i
		}
	}
	return widened
}
