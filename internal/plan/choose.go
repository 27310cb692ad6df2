package plan

import (
	"cmp"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// lookahead is how many groups an estimate takes in. It keeps the cost of choosing a node constant.
const lookahead = 16

// bid is an empty node that would accept a pod, and how well its kind would serve the pods that wait.
type bid struct {
	spot
	estimate
}

type estimate struct {
	// excess is how many more nodes the pods would need than the cluster may have.
	excess int64
	// waste is the unused share of CPU plus that of memory, in thousandths.
	waste int64
	cpu   int64
}

// choose picks among empty nodes: by the pools' standing, then by least waste.
func (s *simulation) choose(sub *subject, spots []spot) spot {
	first := slices.MinFunc(spots, compareStanding)
	spots = slices.DeleteFunc(spots, func(p spot) bool { return compareStanding(p, first) != 0 })
	if len(spots) == 1 {
		return first
	}
	var best bid
	for _, p := range spots {
		if b := (bid{p, s.estimate(sub, p)}); best.node == nil || b.compare(best, sub.group) < 0 {
			best = b
		}
	}
	return best.spot
}

func compareStanding(a, b spot) int {
	if a.node.pool == nil || b.node.pool == nil {
		return cmp.Compare(flag(a.node.pool != nil), flag(b.node.pool != nil))
	}
	return a.node.pool.compare(b.node.pool)
}

func (b bid) compare(other bid, g *group) int {
	return cmp.Or(
		cmp.Compare(b.excess, other.excess),
		cmp.Compare(flag(b.isSpokenFor()), flag(other.isSpokenFor())),
		cmp.Compare(b.waste, other.waste),
		cmp.Compare(b.cpu, other.cpu),
		cmp.Compare(b.node.free.bulk(), other.node.free.bulk()),
		cmp.Compare(g.crowding(b.site), g.crowding(other.site)),
		cmp.Compare(flag(b.isAimed()), flag(other.isAimed())),
	)
}

// isAimed reports whether the cloud would have to be asked for a zone, which not every pool can honour at once.
func (p spot) isAimed() bool { return p.site.offer != nil && p.site.offer.aim() != "" }

// isSpokenFor reports whether the node was ordered for a zone, and so for a pod that may have no other choice.
func (p spot) isSpokenFor() bool { return p.site.stage == upcoming && p.isAimed() }

// crowding is how many of the pods that the group is spread among are in the site's domains.
func (g *group) crowding(at *site) (pods int32) {
	for _, c := range g.spreads {
		if !c.key.perNode {
			pods += c.counts[c.key.domainOf(nil, at)]
		}
	}
	return pods
}

// batch is a group's pods, as an estimate packs them.
type batch struct {
	requests      amounts
	left, perNode int64
	taken         int64
}

// estimate packs the pods that wait, from the subject's group on, onto nodes like the given one alone.
// It is made anew for each node, so the last few pods can get a smaller machine than the rest.
func (s *simulation) estimate(sub *subject, p spot) estimate {
	batches := make([]batch, 0, lookahead)
	for _, g := range s.groups[sub.group.rank:min(sub.group.rank+lookahead, len(s.groups))] {
		if len(g.waiting) > 0 && (g == sub.group || g.buys && g.admits(p.site) && p.node.free.lacks(g.requests) < 0) {
			batches = append(batches, batch{requests: g.requests, left: g.share(p.site), perNode: s.mostPerNode(g, p.node)})
		}
	}
	var usedCPU, usedMemory float64
	for _, b := range batches {
		usedCPU += float64(b.left) * float64(b.requests[cpu])
		usedMemory += float64(b.left) * float64(b.requests[memory])
	}
	nodes, size := pack(batches, p.node.free), p.node.free
	if p.site.offer != nil {
		size = p.site.offer.allocatable
	}
	waste := 2 - usedCPU/max(float64(nodes)*float64(size[cpu]), 1) - usedMemory/max(float64(nodes)*float64(size[memory]), 1)
	if p.node.pool != nil && p.node.pool.hasGPU && !hasGPU(sub.shape.Requests) {
		waste += 2
	}
	e := estimate{waste: int64(math.Round(waste * 1000)), cpu: nodes * size[cpu]}
	if p.site.stage == planned {
		e.excess = max(nodes-int64(s.nodesLeft()), 0)
	}
	return e
}

// pack returns how many nodes with the given room the batches fill, first fit. Nodes that come out alike are counted at once.
func pack(batches []batch, room amounts) (nodes int64) {
	free := append(make(amounts, 0, 8), room...)
	for {
		copy(free, room)
		repeats := int64(math.MaxInt64)
		for i := range batches {
			b := &batches[i]
			if b.taken = 0; b.left > 0 && free.lacks(b.requests) < 0 {
				b.taken = min(b.left, b.perNode, free.holds(b.requests))
				free.add(b.requests, -b.taken)
				repeats = min(repeats, b.left/b.taken)
			}
		}
		if repeats == math.MaxInt64 {
			return nodes
		}
		for i := range batches {
			batches[i].left -= batches[i].taken * repeats
		}
		nodes += repeats
	}
}

func (g *group) admits(at *site) bool {
	if at.offer != nil {
		return g.fence.admitsOffer(at.offer)
	}
	return slices.Contains(g.fence.sites[at.stage], at)
}

// share guesses how many of the group's waiting pods may go to the site's zone.
func (g *group) share(at *site) int64 {
	pods := int64(len(g.waiting))
	if g.repelsItself(false) {
		return 1
	}
	for _, c := range g.spreads {
		if domains := int64(len(c.key.domains)); !c.key.perNode && c.self > 0 && at.domains[c.key.index] != noDomain {
			pods = (pods + domains - 1) / domains
		}
	}
	return pods
}

// mostPerNode guesses how many of the group's pods one node can take, room aside.
func (s *simulation) mostPerNode(g *group, n *node) int64 {
	if g.exclusive || g.repelsItself(true) {
		return 1
	}
	most := int64(math.MaxInt64)
	for _, c := range g.spreads {
		if c.key.perNode && c.self > 0 && len(c.counts) < len(c.scope.possible) {
			most = min(most, int64(c.maxSkew))
		}
	}
	claims := g.waiting[0].claims
	for _, c := range claims {
		if limit, ok := s.diskLoadOf(n).limits[c.disk.driver]; ok && c.mounts == 1 {
			most = min(most, max(int64(limit)/int64(len(claims)), 1))
		}
	}
	return most
}

func (g *group) repelsItself(perNode bool) bool {
	return slices.ContainsFunc(g.avoided, func(t *tally) bool { return t.key.perNode == perNode && slices.Contains(g.counted, t) })
}

func hasGPU(list corev1.ResourceList) bool {
	for name, quantity := range list {
		if strings.HasSuffix(string(name), "/gpu") && !quantity.IsZero() {
			return true
		}
	}
	return false
}
