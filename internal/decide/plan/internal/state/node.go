package state

import (
	"iter"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
)

// Stage is how near a node is to running pods.
type Stage uint8

// The stages. An Upcoming node is on its way: it has been ordered, is booting, or has a Node that is still starting.
const (
	Existing Stage = iota
	Upcoming
	Planned
	Stages
)

// Node is a node that exists, is on its way or is planned. The Object of a starting node shows it as it will be.
type Node struct {
	plugins.NodeInfo
	// List is that of the node's class or, for a child class, of its parent.
	List *NodeList
	slot int
	// childList is set for a node that some selector names.
	childList *NodeList
	childSlot int

	Removed           bool
	starting, leaving bool
	// Pool is nil for a node of no known pool.
	Pool *Pool
	// Residents are the node's pods in the view. Unless they may move, staying has the PodInfo of each.
	Residents []cluster.Resident
	staying   []*plugins.PodInfo
	// Pods are those of the cluster's Pods that are on the node, and FirstStep is the Step of the first.
	Pods      []*Pod
	FirstStep int
	// daemons are pods that the node will get before any other. Free already leaves room for them.
	daemons []*plugins.PodInfo
}

func (n *Node) reindex() {
	n.List.reindex(n.slot)
	if n.childList != nil {
		n.childList.reindex(n.childSlot)
	}
}

func (n *Node) updateDaemons(delta int32) {
	for _, daemon := range n.daemons {
		daemon.Update(&n.NodeInfo, delta)
	}
}

// recountPods updates only the counts by topology domain, which depend on the node's class.
func (n *Node) recountPods(delta int32) {
	for _, pod := range n.Pods {
		pod.Info.Count(&n.NodeInfo, delta)
	}
}

// NodeList is the nodes of one class and stage, indexed by their room. A node keeps its slot in the list.
type NodeList struct {
	Class *nodematch.Class
	Stage Stage
	// Leaving nodes take no pods, though theirs still count.
	Leaving bool
	// Template is set where the nodes do not exist yet.
	Template *Template

	// slots has nil where a node has moved to another list.
	slots []*Node
	// tree is made by the first search.
	tree *resources.Tree
}

// Slots is above every slot that is in use.
func (l *NodeList) Slots() int { return len(l.slots) }

// Nodes yields the nodes that have not been removed.
func (l *NodeList) Nodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, node := range l.slots {
			if node != nil && !node.Removed && !yield(node) {
				return
			}
		}
	}
}

// FirstWithRoom returns the first node, from the given slot on, that has room for the requests if its expendable
// pods are preempted. It returns nil if there is none.
func (l *NodeList) FirstWithRoom(from int, requests resources.Amounts) (node *Node, slot int) {
	if from >= len(l.slots) {
		return nil, 0
	}
	if l.tree == nil {
		l.tree = resources.NewTree(len(l.slots), len(requests), l.addRoom)
	}
	if slot = l.tree.First(from, requests); slot < 0 {
		return nil, 0
	}
	return l.slots[slot], slot
}

func (l *NodeList) addRoom(slot int, room resources.Amounts) {
	if node := l.slots[slot]; node != nil && !node.Removed {
		room.Add(node.Free, 1)
		room.Add(node.Preemptible, 1)
	}
}

func (l *NodeList) add(node *Node) (slot int) {
	l.slots = append(l.slots, node)
	if l.tree != nil && len(l.slots) > l.tree.Capacity() {
		l.tree = nil
	}
	l.reindex(len(l.slots) - 1)
	return len(l.slots) - 1
}

func (l *NodeList) vacate(slot int) {
	l.slots[slot] = nil
	l.reindex(slot)
}

func (l *NodeList) reindex(slot int) {
	if l.tree != nil {
		l.tree.Update(slot)
	}
}
