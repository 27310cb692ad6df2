package topology

import (
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// EligibleNodes are the nodes that a spread constraint looks at, counted by domain.
type EligibleNodes struct {
	key      *Key
	eligible func(*nodematch.Class) bool
	byClass  map[*nodematch.Class]bool
	// certain counts the nodes in each domain. possible adds those that the cloud may yet put there.
	certain, possible map[Domain]int32
}

// NewEligibleNodes starts without nodes. It asks eligible once about each class whose zone is known.
func (r *Registry) NewEligibleNodes(key *Key, eligible func(*nodematch.Class) bool) *EligibleNodes {
	e := &EligibleNodes{
		key: key, eligible: eligible, byClass: map[*nodematch.Class]bool{},
		certain: map[Domain]int32{}, possible: map[Domain]int32{},
	}
	r.eligible = append(r.eligible, e)
	return e
}

// Includes reports whether the nodes of the class count.
func (e *EligibleNodes) Includes(class *nodematch.Class) bool {
	return intern.Get(e.byClass, class, func() bool {
		if class.Zones != nil {
			return slices.ContainsFunc(class.Zones, e.Includes)
		}
		return e.eligible(class)
	})
}

// HasOneIn reports whether the domain is sure to have an eligible node.
func (e *EligibleNodes) HasOneIn(d Domain) bool { return e.certain[d] > 0 }

// UpdateNode notes that the class's node with that ID joined the cluster, with a delta of 1, or left it, with -1.
func (r *Registry) UpdateNode(class *nodematch.Class, node, delta int32) {
	for _, e := range r.eligible {
		if !e.Includes(class) {
			continue
		}
		if d := e.key.OfNode(class, node); d != NoDomain {
			addTo(e.certain, d, delta)
			addTo(e.possible, d, delta)
			continue
		}
		for _, zone := range class.Zones {
			if e.Includes(zone) {
				addTo(e.possible, e.key.OfNode(zone, node), delta)
			}
		}
	}
}

// move notes that a domain's count has changed.
func (c *Counts) move(before, after int32) {
	for len(c.domainsWith) <= int(max(before, after)) {
		c.domainsWith = append(c.domainsWith, 0)
	}
	c.domainsWith[before]--
	c.domainsWith[after]++
	c.least = max(min(c.least, after), 1)
}

// Minimum is what the scheduler calls the global minimum: the count against which skew is measured.
func (c *Counts) Minimum(minDomains int32) int32 {
	if len(c.pods) == 0 || c.HasEmptyDomain() || len(c.Nodes.certain) < int(minDomains) {
		return 0
	}
	for c.domainsWith[c.least] == 0 {
		c.least++
	}
	return c.least
}

// HasEmptyDomain reports whether some domain has, or may get, an eligible node and has no pod.
func (c *Counts) HasEmptyDomain() bool { return len(c.pods) < len(c.Nodes.possible) }
