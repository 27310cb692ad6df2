package topology

import (
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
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
func NewEligibleNodes(key *Key, eligible func(*nodematch.Class) bool) *EligibleNodes {
	return &EligibleNodes{
		key: key, eligible: eligible, byClass: map[*nodematch.Class]bool{},
		certain: map[Domain]int32{}, possible: map[Domain]int32{},
	}
}

func (e *EligibleNodes) includes(class *nodematch.Class) bool {
	return intern.Get(e.byClass, class, func() bool {
		if class.Zones != nil {
			return slices.ContainsFunc(class.Zones, e.includes)
		}
		return e.eligible(class)
	})
}

// Update notes that the node joined the cluster, with a delta of 1, or left it, with -1.
func (e *EligibleNodes) Update(node *framework.NodeInfo, delta int32) {
	if !e.includes(node.Class) {
		return
	}
	if d := e.key.Domain(framework.Candidate{Node: node, Class: node.Class}); d != NoDomain {
		addTo(e.certain, d, delta)
		addTo(e.possible, d, delta)
		return
	}
	for _, zone := range node.Class.Zones {
		if e.includes(zone) {
			addTo(e.possible, e.key.Domain(framework.Candidate{Node: node, Class: zone}), delta)
		}
	}
}

// SpreadCounts are counts on eligible nodes only, which know their lowest count without looking at every domain.
type SpreadCounts struct {
	*Counts
	nodes *EligibleNodes
	// domainsWith is how many domains have each count above zero. None has a count from 1 to below least.
	domainsWith []int32
	least       int32
}

// NewSpreadCounts returns counts of zero.
func (r *Registry) NewSpreadCounts(nodes *EligibleNodes) *SpreadCounts {
	s := &SpreadCounts{Counts: r.NewCounts(nodes.key.Name), nodes: nodes}
	s.spread = s
	return s
}

// move notes that a domain's count has changed.
func (s *SpreadCounts) move(before, after int32) {
	for len(s.domainsWith) <= int(max(before, after)) {
		s.domainsWith = append(s.domainsWith, 0)
	}
	s.domainsWith[before]--
	s.domainsWith[after]++
	s.least = max(min(s.least, after), 1)
}

// Minimum is what the scheduler calls the global minimum: the count against which skew is measured.
func (s *SpreadCounts) Minimum(minDomains int32) int32 {
	if len(s.pods) == 0 || s.HasEmptyDomain() || len(s.nodes.certain) < int(minDomains) {
		return 0
	}
	for s.domainsWith[s.least] == 0 {
		s.least++
	}
	return s.least
}

// HasEmptyDomain reports whether some domain has, or may get, an eligible node and has no pod.
func (s *SpreadCounts) HasEmptyDomain() bool { return len(s.pods) < len(s.nodes.possible) }

// IsEligible reports whether the nodes of the class count.
func (s *SpreadCounts) IsEligible(class *nodematch.Class) bool { return s.nodes.includes(class) }

// HasNode reports whether the domain is sure to have an eligible node.
func (s *SpreadCounts) HasNode(d Domain) bool { return s.nodes.certain[d] > 0 }
