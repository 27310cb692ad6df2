package plugins

import (
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/topology"
)

// Constraint is one thing that a pod asks of a node. All fields after Explain are optional.
type Constraint struct {
	// Reason is given for a pod that the constraint blocks.
	Reason string
	Scope  Scope
	// key has all else that Filter's answer depends on.
	key intern.Key
	// Filter reports whether the node meets the constraint. It changes nothing.
	Filter func(Candidate) bool
	// Explain says why the node does not, as the rest of a sentence that begins with the node.
	Explain func(Candidate) string

	// Selector is set for a Fixed constraint that is one node selector, and Source names the object that has it.
	Selector *nodematch.Selector
	Source   string
	// Tag returns the node-template tag that would show that an empty pool's nodes meet the constraint. The name
	// is empty if none would.
	Tag func(Candidate) (kind, name string)

	// Concerns picks the pods that break or meet the constraint, which messages then name.
	Concerns func(*cluster.Pod) bool
	// Counts has those pods by domain, for affinity, anti-affinity and spread.
	Counts *topology.Counts
	// Follows is set if the pod needs other pods to be placed first, and KeepsApart if it limits their choice.
	Follows, KeepsApart bool
	// NeedsOneOf goes with Follows. It reports whether only the nodes in Counts will do, and there are no more than that many.
	NeedsOneOf func(most int) bool
	// Relaxations is nil if a refusal stands however many pods are placed. Otherwise it returns a number that
	// changes whenever a single node that was refused may have come to meet the constraint.
	Relaxations func() int

	// The rest guide the choice of a new node. A plan is valid without them, but may cost more.
	// MaxPerNode limits how many replicas share a node, and MaxPerZone how many go to nodes of one class.
	MaxPerNode func(*NodeInfo) int64
	MaxPerZone func(class *nodematch.Class, waiting int64) int64
	Spread     *Spread
}

// Scope is what a constraint's answer depends on. The less that is, the less often it is asked.
type Scope uint8

const (
	// PerNode depends on the node and its pods.
	PerNode Scope = iota
	// PerClass depends on where pods are, but is the same for all nodes of a class. Candidate.Node may be nil.
	PerClass
	// Everywhere is the same for every node. The Candidate may be empty, and Explain returns a whole clause.
	Everywhere
	// Fixed depends on the class's labels and taints alone. Candidate.Node may be nil.
	Fixed
)

// scopeOf is that of a constraint over the key's domains.
func scopeOf(key *topology.Key) Scope {
	if key.PerNode {
		return PerNode
	}
	return PerClass
}

// AppendKeys adds the same for lists of constraints that every node answers alike.
func AppendKeys(key intern.Key, constraints []*Constraint) intern.Key {
	key = key.Int(int64(len(constraints)))
	for _, c := range constraints {
		key = append(key.Text(c.Reason).Int(int64(c.Scope)).Int(int64(len(c.key))), c.key...)
	}
	return key
}
