package framework

import (
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// NodeWatcher is a Plugin whose constraints depend on which nodes there are, even empty ones.
type NodeWatcher interface {
	// UpdateNode notes that the node joined the cluster, with a delta of 1, or left it, with -1.
	UpdateNode(node *NodeInfo, delta int32)
}

// LabelConstraint is a Fixed constraint that is one node selector. The search looks its classes up by label.
type LabelConstraint interface {
	Constraint
	Selector() *nodematch.Selector
	// Source names the object that has the selector.
	Source() string
}

// PodRelation is a constraint that another pod breaks or meets, which messages then name.
type PodRelation interface {
	// SameDomain reports whether pods on the other node matter to the candidate.
	SameDomain(at, other Candidate) bool
	Concerns(pod *cluster.Pod) bool
}

// Follower is a PodRelation that needs the other pod.
type Follower interface {
	PodRelation
	// NodeIDs returns the nodes that have such a pod, sorted, if the constraint is PerNode.
	NodeIDs() []int32
	// NeedsOneOf reports whether only those nodes meet the constraint, and there are no more than that many.
	NeedsOneOf(most int) bool
}

// Taggable is a constraint that an empty pool's nodes may meet, though its template does not show that.
type Taggable interface {
	// Tag returns the kind and the name of the node-template tag that would show it. The name is empty if none would.
	Tag(Candidate) (kind, name string)
}

// The remaining interfaces guide the choice of a new node. A plan is valid without them, but may cost more.

// NodeLimiter is a constraint that limits how many replicas share a node.
type NodeLimiter interface {
	MaxPerNode(node *NodeInfo) int64
}

// ZoneLimiter is a constraint that limits how many of the waiting replicas can go to nodes of one class.
type ZoneLimiter interface {
	MaxPerZone(class *nodematch.Class, waiting int64) int64
}

// Spreader is a constraint that is served best by a node in the emptiest domain, or in a new one.
type Spreader interface {
	// Crowding is how many of the counted pods are in the class's domain.
	Crowding(class *nodematch.Class) int32
	// IsNewDomain reports whether the class is in a domain that has no node yet.
	IsNewDomain(class *nodematch.Class) bool
	// IsEmptiest reports whether the node counts, and is in a domain that the skew is measured against.
	IsEmptiest(Candidate) bool
	// WithEmptyDomain returns the constraint as it would be if a domain without pods had a node.
	WithEmptyDomain() Constraint
}
