package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// attempt is a subject looking for a node, and on what terms.
type attempt struct {
	*subject
	// preempting counts the room that expendable pods hold as free.
	preempting bool
	// widened has a bit for each spread constraint that counts a zone which has no node yet, but could get one.
	widened uint64
}

// try checks a node within the subject's fence. It returns the site that the node must then be in:
// its own, or for a planned node in an undecided zone, a zone that the pod needs.
func (s *simulation) try(a attempt, n *node) (*site, refusal) {
	if n.site.zones == nil {
		return n.site, s.refuse(a, n, n.site)
	}
	var suitable *site
	var last refusal
	for _, zone := range n.site.zones {
		r := a.group.fence.offers[zone.offer.id]
		if !r.refused() {
			r = s.refuse(a, n, zone)
		}
		if r.refused() {
			last = r
		} else if suitable == nil && !zone.offer.outOfReach {
			suitable = zone
		}
	}
	switch {
	case !last.refused() && !a.zoneMatters(n):
		return n.site, refusal{}
	case suitable == nil:
		return nil, cmp.Or(last, refusal{cause: zoneUnknown})
	case n.site.stage == planned:
		return suitable, refusal{}
	}
	return nil, refusal{cause: zoneUnknown}
}

// zoneMatters reports whether other subjects' places depend on the zone that this one ends up in.
func (sub *subject) zoneMatters(n *node) bool {
	for _, tally := range sub.group.counted {
		if tally.key.undecidedAt(n.site) && tally.readers > int(flag(slices.Contains(sub.group.read(), tally))) {
			return true
		}
	}
	first, _ := chooseVolumes(sub.claims, n, n.site.zones[0])
	return slices.ContainsFunc(n.site.zones[1:], func(zone *site) bool {
		chosen, _ := chooseVolumes(sub.claims, n, zone)
		return !slices.Equal(chosen, first)
	})
}

// refuse checks all that the fence does not, as if the node were at the site.
func (s *simulation) refuse(a attempt, n *node, at *site) refusal {
	g, room := a.group, n.free
	if a.preempting && n.yielding != nil {
		room = slices.Clone(room)
		room.add(n.yielding, 1)
	}
	if i := room.lacks(g.requests); i >= 0 {
		return refusal{noRoom, i}
	}
	if g.exclusive {
		if r := g.clash(n); r.refused() {
			return r
		}
	}
	if len(a.claims)+len(g.disks) > 0 {
		if i := s.diskLoadOf(n).exceeded(a.appendDisks(make([]disk, 0, 4))); i >= 0 {
			return refusal{tooManyDisks, i}
		}
		if _, r := chooseVolumes(a.claims, n, at); r.refused() {
			return r
		}
	}
	return a.refuseDomains(n, at)
}

// refuseDomains checks the rules about other pods. Without a node, it checks those that the site decides.
func (a attempt) refuseDomains(n *node, at *site) refusal {
	g := a.group
	for i, c := range g.spreads {
		if n == nil && c.key.perNode {
			continue
		}
		floor := c.floor(c.minDomains)
		if a.widened&(1<<i) != 0 {
			floor = 0
		}
		if d := c.key.domainOf(n, at); d == noDomain || c.counts[d]+c.self-floor > c.maxSkew {
			return refusal{skewed, i}
		}
	}
	for i, tally := range g.needed() {
		if n == nil && tally.key.perNode {
			continue
		}
		if d := tally.key.domainOf(n, at); d == noDomain || tally.counts[d] == 0 && !g.isFirstOfKind() {
			return refusal{noCompanion, i}
		}
	}
	for i, tally := range g.avoided {
		if (n != nil || !tally.key.perNode) && tally.counts[tally.key.domainOf(n, at)] > 0 {
			return refusal{repelled, i}
		}
	}
	return refusal{}
}

func (g *group) isFirstOfKind() bool {
	return g.nearSelf && !slices.ContainsFunc(g.near.tallies, func(t *tally) bool { return len(t.counts) > 0 })
}

// clash finds a host port or an inline disk that another pod on the node holds.
func (g *group) clash(n *node) refusal {
	for i, port := range g.shape.HostPorts {
		for _, other := range n.exclusive {
			if slices.ContainsFunc(other.HostPorts, func(held corev1.ContainerPort) bool { return portsClash(port, held) }) {
				return refusal{portTaken, i}
			}
		}
	}
	for i := range g.shape.InlineDisks {
		for _, other := range n.exclusive {
			for j := range other.InlineDisks {
				if disksClash(&g.shape.InlineDisks[i].VolumeSource, &other.InlineDisks[j].VolumeSource) {
					return refusal{diskTaken, i}
				}
			}
		}
	}
	return refusal{}
}

func portsClash(a, b corev1.ContainerPort) bool {
	const everyAddress = "0.0.0.0"
	addressA, addressB := cmp.Or(a.HostIP, everyAddress), cmp.Or(b.HostIP, everyAddress)
	return a.HostPort == b.HostPort && cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(addressA == addressB || addressA == everyAddress || addressB == everyAddress)
}

// claimInUse returns a ReadWriteOncePod claim of the subject that another pod has, or nil.
func (sub *subject) claimInUse() *claim {
	if i := slices.IndexFunc(sub.claims, (*claim).inUse); i >= 0 {
		return sub.claims[i]
	}
	return nil
}
