package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// binding is what the simulation has made of a claim that waits for its first consumer.
type binding struct {
	// matching is nil if a volume must be provisioned, and tracked unless that needs published capacity.
	matching *matchingPVs
	tracked  *trackedClass
	bytes    int64

	// consumers counts the pods that mount the claim and have a node.
	consumers int32
	// With its first consumer, the claim either takes a volume or gets one for that consumer's node.
	taken     *availablePV
	firstNode int32
}

// MayTakeVolume reports whether the claim is unbound and some available volume suits it.
func (c *Claim) MayTakeVolume() bool { return c.matching != nil }

// NeedsCapacity reports whether the claim is unbound and its driver publishes how much storage is left.
func (c *Claim) NeedsCapacity() bool { return c.tracked != nil }

// Key has what makes the claim bind differently from another with the same Topology and SelectedNode.
func (c *Claim) Key() (key intern.Key) {
	if key = key.Bool(c.Shared); c.Shared {
		key = key.Text(c.Object.Namespace).Text(c.Object.Name)
	}
	if key = key.Bool(c.matching != nil); c.matching != nil {
		key = key.Int(int64(c.matching.id))
	}
	if key = key.Bool(c.tracked != nil); c.tracked != nil {
		key = key.Text(c.Class.Name).Int(c.bytes)
		for _, pool := range c.tracked.pools {
			key = key.Bool(c.tracked.byPool[pool].fits(0, c.bytes, c.Object.CreationTimestamp.Time))
		}
	}
	return key
}

// Reaches reports whether the node can mount the volume that the claim got for an earlier pod, if it got one.
func (c *Claim) Reaches(node Node) bool {
	switch {
	case c.consumers == 0:
		return true
	case c.taken != nil && c.taken.node == 0:
		return c.taken.affinity.Matches(node.Class)
	case c.taken == nil && (c.HasMode(corev1.ReadWriteMany) || c.HasMode(corev1.ReadOnlyMany)):
		return true
	}
	return c.firstNode == node.ID
}

// Failure is a claim that cannot bind on a node. The zero value stands for none.
type Failure struct {
	Claim *Claim
	// NoCapacity is set if its class could make a volume there, but not one so large.
	NoCapacity bool
}

// Check returns the first of a pod's claims that cannot bind on the node.
func Check(claims []*Claim, node Node) Failure {
	chosen, failed := choose(claims, node)
	if failed != nil {
		return Failure{Claim: failed}
	}
	provisioned := func(i int) bool {
		return claims[i].tracked != nil && claims[i].consumers == 0 && (chosen == nil || chosen[i] == nil)
	}
	for i, c := range claims {
		if !provisioned(i) {
			continue
		}
		var beside int64
		for j, earlier := range claims[:i] {
			if earlier.tracked == c.tracked && provisioned(j) {
				beside += earlier.bytes
			}
		}
		if !c.tracked.fits(node, c, beside) {
			return Failure{c, true}
		}
	}
	return Failure{}
}

// BindAlike reports whether a pod's claims would take the same volumes in whichever zone the node turns out to be.
func BindAlike(claims []*Claim, node Node) bool {
	in := func(zone *nodematch.Class) []*availablePV {
		chosen, _ := choose(claims, Node{ID: node.ID, Class: zone, Pool: node.Pool})
		return chosen
	}
	first := in(node.Class.Zones[0])
	return !slices.ContainsFunc(node.Class.Zones[1:], func(zone *nodematch.Class) bool { return !slices.Equal(in(zone), first) })
}

// choose returns the available volume, or nil, that each claim would take on the node.
func choose(claims []*Claim, node Node) (chosen []*availablePV, failed *Claim) {
	var choosing []int
	for i, c := range claims {
		switch {
		case c.matching == nil:
		case c.consumers == 0:
			choosing = append(choosing, i)
		case c.taken == nil && !c.matching.provisionable.Matches(node.Class):
			return nil, c
		}
	}
	if choosing == nil {
		return nil, nil
	}
	// As in the scheduler, the smallest claim chooses first.
	slices.SortStableFunc(choosing, func(a, b int) int { return cmp.Compare(claims[a].bytes, claims[b].bytes) })
	chosen = make([]*availablePV, len(claims))
	for _, i := range choosing {
		c := claims[i]
		if chosen[i] = c.matching.smallest(node, chosen); chosen[i] == nil && (!pins.Provisions(c.Class) || !c.matching.provisionable.Matches(node.Class)) {
			return nil, c
		}
	}
	return chosen, nil
}

// Bind notes that a pod with these unbound claims has been put on the node.
func Bind(claims []*Claim, node Node) {
	if node.Class.Zones != nil {
		// The zone is left open only if the claims bind alike in all.
		node.Class = node.Class.Zones[0]
	}
	chosen, _ := choose(claims, node)
	for i, c := range claims {
		if c.consumers++; c.consumers > 1 {
			continue
		}
		if c.firstNode = node.ID; chosen != nil && chosen[i] != nil {
			c.taken, chosen[i].taken = chosen[i], true
		} else if c.tracked != nil {
			c.tracked.planned[node.ID] += c.bytes
		}
	}
}

// Unbind undoes Bind. A claim gives its volume back with its last consumer.
func Unbind(claims []*Claim) {
	for _, c := range claims {
		if c.consumers--; c.consumers > 0 {
			continue
		}
		if c.taken != nil {
			c.taken.taken, c.taken = false, nil
		} else if c.tracked != nil {
			c.tracked.planned[c.firstNode] -= c.bytes
		}
	}
}
