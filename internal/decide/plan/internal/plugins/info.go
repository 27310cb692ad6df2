package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/topology"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// PodInfo is a pod as the plugins see it. Replicas without claims share one.
type PodInfo struct {
	Requests resources.Amounts
	// usages are what the pod does to its node beyond taking room, and counts those of topology domains that it is in.
	usages []func(node *NodeInfo, delta int32)
	counts []*topology.Counts
	// Preemptible is set for an expendable pod whose preemption would change nothing but the node's room.
	Preemptible bool
	// Sought is set if other pods' affinity counts the pod.
	Sought bool
	// Binds is set if placing the pod binds a volume that other pods could want, so that it must not be moved.
	Binds bool

	// Pod is any one of the replicas, and Waiting how many of them have no node.
	*cluster.Pod
	Waiting int
	// Volumes are those of the pod's claims that a pod to be placed mounts. The unbound ones bind when it gets a node.
	Volumes, unbound []*volumes.Claim
	// Only a pod that is ToPlace has Constraints. The Fixed ones come first, then those that hold Everywhere.
	ToPlace     bool
	Constraints []*Constraint
}

func (p *PodInfo) require(c *Constraint) {
	if c.Counts != nil {
		c.Counts.AddReaders(p.Pod, p.Waiting)
	}
	p.Constraints = append(p.Constraints, c)
}

// AppendKey adds the same for pods that every node treats alike, and that bear alike on other pods.
func (p *PodInfo) AppendKey(key intern.Key) intern.Key {
	key = AppendKeys(key, p.Constraints).Int(int64(len(p.usages))).Bool(p.unbound != nil)
	for _, counts := range p.counts {
		key = key.Int(counts.ID)
	}
	return key
}

// Update notes that the pod was put on the node, with a delta of 1, or taken off it, with -1.
func (p *PodInfo) Update(node *NodeInfo, delta int32) {
	for _, usage := range p.usages {
		usage(node, delta)
	}
	p.Count(node, delta)
}

// Count is the part of Update that depends on the node's class.
func (p *PodInfo) Count(node *NodeInfo, delta int32) {
	for _, counts := range p.counts {
		counts.Add(node.Class, node.ID, delta)
	}
}

// DependsOnZone reports whether it matters to other pods which of its class's Zones the pod's node turns out to be in.
func (p *PodInfo) DependsOnZone(node *NodeInfo) bool {
	return !volumes.BindAlike(p.unbound, node.Candidate().storage()) || slices.ContainsFunc(p.counts, func(c *topology.Counts) bool {
		return c.IsReadByOthers(p.Pod) && !c.Key.IsOn(node.Class) && c.Key.IsOn(node.Class.Zones[0])
	})
}

// NodeInfo is a node that exists, is on its way or is planned.
type NodeInfo struct {
	// Free is below zero where pods are to be preempted. Preemptible, which may be nil, is what expendable pods hold.
	Free, Preemptible resources.Amounts
	// ID is above zero.
	ID    int32
	Class *nodematch.Class
	// Object is nil for a node that does not exist yet. Only such a node has Allocatable.
	Object      *corev1.Node
	Allocatable resources.Amounts
	// PoolAttachLimits, by CSI driver, stand in for limits that the node's CSINode does not report yet.
	PoolAttachLimits map[string]int32
	// PoolStorage stands in for local volumes and capacity that the node has not published yet. It may be nil.
	PoolStorage *volumes.Pool

	// holders are the node's pods that have host ports or inline disks.
	holders []*cluster.Pod
	disks   nodeDisks
}

// Candidate is the node in its own class.
func (n *NodeInfo) Candidate() Candidate { return Candidate{Node: n, Class: n.Class} }

// Candidate is a node that a pod is tried on.
type Candidate struct {
	Node *NodeInfo
	// Class is the node's own or, while its zone is open, one of that class's Zones.
	Class *nodematch.Class
	// Preempting counts the room that expendable pods hold as free.
	Preempting bool
}

// Domain returns the candidate's domain. Only a PerNode key needs the node.
func (at Candidate) Domain(key *topology.Key) topology.Domain {
	if key.PerNode {
		return key.OfNode(at.Class, at.Node.ID)
	}
	return key.OfClass(at.Class)
}

func (at Candidate) storage() volumes.Node {
	return volumes.Node{ID: at.Node.ID, Class: at.Class, Object: at.Node.Object, Pool: at.Node.PoolStorage}
}
