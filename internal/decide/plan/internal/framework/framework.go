// Package framework is the contract between the simulation and the plugins that say where a pod may run.
package framework

import (
	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// Plugin models one filter plugin of kube-scheduler, and holds whatever that must remember about placed pods.
type Plugin interface {
	// AppendConstraints adds what a pod to be placed asks of a node. It is called before nodes are put into
	// classes, and must register every node label that the constraints read.
	AppendConstraints(list []Constraint, pod *PodInfo) []Constraint
	// Usage returns how any pod, once it is on a node, bears on the plugin's constraints, or nil if it does
	// not. It is called after the last AppendConstraints.
	Usage(pod *PodInfo) Usage
}

// Constraint is one thing that a pod asks of a node.
type Constraint interface {
	Traits() Traits
	// AppendKey adds everything that Filter's answer depends on. Pods with equal keys are placed as one group.
	AppendKey(key intern.Key) intern.Key
	// Filter reports whether the node meets the constraint. It changes nothing.
	Filter(Candidate) bool
	// Explain says why the node does not, as the rest of a sentence that begins with the node.
	Explain(Candidate) string
}

// Traits tell the search how a constraint behaves.
type Traits struct {
	// Reason is given for a pod that the constraint blocks.
	Reason string
	Scope  Scope
	// Relaxations is nil if a refusal stands however many pods are placed. Otherwise it returns a number that
	// changes whenever a single node that was refused may have come to meet the constraint.
	Relaxations func() int
	// Follows is set if the pod needs other pods to be placed first, and KeepsApart if it limits their choice.
	Follows, KeepsApart bool
}

// Scope is what a constraint's answer depends on. The less that is, the less often it is asked.
type Scope uint8

const (
	// PerNode depends on the node and its pods.
	PerNode Scope = iota
	// PerClass depends on where pods are, but is the same for all nodes of a class. Candidate.Node may be nil.
	PerClass
	// Fixed depends on the class's labels and taints alone. Candidate.Node may be nil.
	Fixed
	// Everywhere is the same for every node. The Candidate may be empty, and Explain returns a whole clause.
	Everywhere
)

// Usage is the effect of a pod on the state of one plugin.
type Usage interface {
	Traits() UsageTraits
	// AppendKey adds what sets this effect apart from that of pods with the same constraints.
	AppendKey(key intern.Key) intern.Key
	// Update notes that the pod was put on the node, with a delta of 1, or taken off it, with -1.
	Update(node *NodeInfo, delta int32)
	// DependsOnZone reports whether it matters to other pods which of its class's Zones the node turns out to be in.
	DependsOnZone(node *NodeInfo) bool
}

// UsageTraits tell the search how other pods rest on a pod.
type UsageTraits struct {
	// Counted is set if other pods' affinity, anti-affinity or spread counts the pod, so that preempting it
	// would do more than free its room. Sought is set if their affinity does.
	Counted, Sought bool
	// Binds is set if placing the pod binds a volume that other pods could want, so that it must not be moved.
	Binds bool
}

// PodInfo is a pod as the plugins see it. Replicas without claims share one.
type PodInfo struct {
	Requests resources.Amounts
	// Pod is any one of the replicas.
	*cluster.Pod
	// Volumes are those of the pod's claims that a pod to be placed mounts.
	Volumes []*volumes.Claim
	// Waiting is how many of the replicas have no node.
	Waiting int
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
}

// Candidate is a node that a pod is tried on.
type Candidate struct {
	Node *NodeInfo
	// Class is the node's own or, while its zone is open, one of that class's Zones.
	Class *nodematch.Class
	// Preempting counts the room that expendable pods hold as free.
	Preempting bool
}
