package plan

import (
	"cmp"
	"slices"
)

// First fit can leave a small batch of mixed sizes one node over what it needs, which is then a large
// share of the bill. So small plans get a search, of bounded length, for a packing with a node less.
const (
	mostPodsToRepack = 64
	repackAttempts   = 4000
)

// tighten drops planned nodes for as long as the pods can be shared out among the other coming ones.
func (s *simulation) tighten() {
	r := repacking{simulation: s, attempts: repackAttempts}
	for _, sub := range s.subjects {
		if sub.node == nil || sub.node.site.stage == existing {
			continue
		}
		r.pods = append(r.pods, sub)
		if !slices.Contains(r.nodes, sub.node) {
			r.nodes = append(r.nodes, sub.node)
		}
		if len(r.pods) > mostPodsToRepack {
			return
		}
	}
	// Moving pods would upset placements that rest on the order in which they were made.
	if len(s.groups) < 2 || slices.ContainsFunc(s.groups, (*group).mayImprove) || slices.ContainsFunc(r.pods, (*subject).hasBound) {
		return
	}
	slices.SortStableFunc(r.pods, func(a, b *subject) int {
		return cmp.Or(cmp.Compare(b.requests.bulk(), a.requests.bulk()), cmp.Compare(a.group.rank, b.group.rank))
	})
	for _, n := range slices.Backward(slices.Clone(s.machines)) {
		if n.site.stage == planned && r.dropIfPossible(n) {
			n.pool.headroom++
			s.machines = adjust(s.machines, n, -1)
		}
	}
}

// hasBound reports whether the plan has bound one of the subject's claims in a way that other pods rest on.
func (sub *subject) hasBound() bool {
	return slices.ContainsFunc(sub.claims, func(c *claim) bool { return c.shelf != nil || c.class != nil && c.mounts > 1 })
}

type repacking struct {
	*simulation
	pods     []*subject
	nodes    []*node
	attempts int
}

func (r *repacking) dropIfPossible(n *node) bool {
	others := adjust(slices.Clone(r.nodes), n, -1)
	spare := make(amounts, len(r.resources))
	for _, other := range others {
		for i, amount := range other.free {
			spare[i] += max(amount, 0)
		}
	}
	for _, sub := range n.subjects {
		spare.add(sub.requests, -1)
	}
	if r.attempts <= 0 || slices.Min(spare) < 0 {
		return false
	}

	before := make([]*node, len(r.pods))
	for i, sub := range r.pods {
		before[i] = sub.node
		r.lift(sub)
	}
	r.withdraw(n)
	if r.assign(r.pods, others) {
		r.nodes = others
		return true
	}
	r.restore(n)
	for i, sub := range r.pods {
		r.put(sub, before[i])
	}
	return false
}

// assign places all of the pods, so that each node gets one, or places none. Like the scheduler it tries the
// emptiest node first.
func (r *repacking) assign(pods []*subject, nodes []*node) bool {
	if len(pods) == 0 {
		return !slices.ContainsFunc(nodes, func(n *node) bool { return len(n.subjects) == 0 && n.site.stage == planned })
	}
	sub := pods[0]
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(b.free.bulk(), a.free.bulk()) })
	var tried *node
	for _, n := range nodes {
		if r.attempts <= 0 {
			return false
		}
		alike := tried != nil && tried.site == n.site && slices.Equal(tried.free, n.free)
		if alike || !sub.group.admits(n.site) || !sub.group.buys && n.site.stage == planned {
			continue
		}
		if at, refusal := r.try(attempt{subject: sub}, n); refusal.refused() || at != n.site {
			continue
		}
		r.attempts--
		tried = n
		if r.put(sub, n); r.assign(pods[1:], nodes) {
			return true
		}
		r.lift(sub)
	}
	return false
}
