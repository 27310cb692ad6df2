// Package state is the simulated cluster: its nodes, the pods on them, and the nodes that its pools can add.
// It keeps the plugins up to date as pods and nodes come and go, and decides nothing.
package state

import (
	"math"
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/topology"
)

// Cluster can have pods put on nodes and taken off again. Only its methods change it.
type Cluster struct {
	// Pods are the pods to be placed, sorted by namespace and name.
	Pods []Pod
	// Nodes are those that exist, sorted by name.
	Nodes []Node
	// NewNodes are those that are planned, or on their way without a Node.
	NewNodes  []*Node
	Pools     []*Pool
	Templates []*Template
	// Lists divide Nodes by class. They leave out the lists of child classes, which ListsMatching finds.
	Lists     []*NodeList
	Resources *resources.Table
	// Generation changes whenever a node gains room, so that nodes which refused a pod must be tried again.
	Generation int
	// HasPreemptible is set if preempting expendable pods could make room on some node.
	HasPreemptible bool

	selectors     *nodematch.Registry
	topology      *topology.Registry
	byName        map[string]*Node
	byClass       map[*nodematch.Class]*NodeList
	maxNodesTotal int
	lastNodeID    int32
	steps         int
}

// Node returns the existing node of that name, or nil.
func (c *Cluster) Node(name string) *Node { return c.byName[name] }

// NodesLeft is how many more nodes the cluster may have.
func (c *Cluster) NodesLeft() int {
	if c.maxNodesTotal <= 0 {
		return math.MaxInt
	}
	return c.maxNodesTotal - len(c.Nodes) - len(c.NewNodes)
}

// ListsMatching looks up the lists of existing nodes that may match the selector. It returns false for a
// selector that no lookup can narrow.
func (c *Cluster) ListsMatching(selector *nodematch.Selector) ([]*NodeList, bool) {
	classes, ok := c.selectors.Candidates(selector)
	lists := make([]*NodeList, len(classes))
	for i, class := range classes {
		lists[i] = c.byClass[class]
	}
	return lists, ok
}

// AddPod puts a pod on a node that accepts it.
func (c *Cluster) AddPod(pod *Pod, node *Node) {
	c.steps++
	pod.Node, pod.Step = node, c.steps
	if len(node.Pods) == 0 {
		node.FirstStep = c.steps
	}
	node.Pods = append(node.Pods, pod)
	c.updateUsage(node, pod.Info, 1)
}

// RemovePod takes a pod off its node.
func (c *Cluster) RemovePod(pod *Pod) {
	c.Generation++
	c.updateUsage(pod.Node, pod.Info, -1)
	pod.Node.Pods = without(pod.Node.Pods, pod)
	pod.Node = nil
}

func (c *Cluster) updateUsage(node *Node, pod *plugins.PodInfo, delta int32) {
	node.Free.Add(pod.Requests, -int64(delta))
	if pod.Preemptible {
		if node.Preemptible == nil {
			node.Preemptible = make(resources.Amounts, len(node.Free))
		}
		node.Preemptible.Add(pod.Requests, int64(delta))
		c.HasPreemptible = true
	}
	node.reindex()
	pod.Update(&node.NodeInfo, delta)
}

// RemoveNode keeps pods off the node until restore is called. Unless it stays, the plugins no longer count it,
// and it must be empty.
func (c *Cluster) RemoveNode(node *Node, stays bool) (restore func()) {
	update := func(delta int32) {
		c.Generation++
		node.Removed = delta < 0
		node.reindex()
		if !stays {
			c.updateNode(node, delta)
		}
	}
	update(-1)
	return func() { update(1) }
}

// updateNode tells the plugins that the node and its DaemonSet pods have come, with a delta of 1, or gone.
func (c *Cluster) updateNode(node *Node, delta int32) {
	c.topology.UpdateNode(node.Class, node.ID, delta)
	node.updateDaemons(delta)
}

// NextNode returns the node that PlanNode would add. It is not in the cluster.
func (c *Cluster) NextNode(t *Template) *Node {
	if t.next == nil {
		c.lastNodeID++
		t.next = &Node{
			NodeInfo: plugins.NodeInfo{
				ID: c.lastNodeID, Class: t.Class, Free: slices.Clone(t.Room), Allocatable: t.Allocatable,
				PoolAttachLimits: t.Pool.AttachLimits, PoolStorage: t.Pool.Storage,
			},
			List: t.Planned, Pool: t.Pool, daemons: t.daemons,
		}
	}
	return t.next
}

// Preview calls try while the DaemonSet pods of the template's next node count. The node itself counts as a
// topology domain only if asked for, since that is costly and matters to few pods.
func (c *Cluster) Preview(t *Template, asDomain bool, try func(*Node)) {
	node := c.NextNode(t)
	if asDomain {
		c.updateNode(node, 1)
		defer c.updateNode(node, -1)
	} else {
		node.updateDaemons(1)
		defer node.updateDaemons(-1)
	}
	try(node)
}

// PlanNode adds the template's next node.
func (c *Cluster) PlanNode(t *Template) {
	c.addNewNode(t, t.Planned)
	t.Pool.planned++
}

// DropNode undoes PlanNode, for a node that has been removed.
func (c *Cluster) DropNode(node *Node) {
	c.NewNodes = without(c.NewNodes, node)
	node.Pool.planned--
}

func (c *Cluster) addNewNode(t *Template, list *NodeList) {
	node := c.NextNode(t)
	t.next = nil
	node.List, node.slot = list, list.add(node)
	c.NewNodes = append(c.NewNodes, node)
	c.updateNode(node, 1)
}

// ChooseZone moves a planned node, whose pods would do with any of its pool's zones, into one.
func (c *Cluster) ChooseZone(node *Node, zone *Template) {
	c.updateNode(node, -1)
	node.recountPods(-1)
	node.List.vacate(node.slot)

	node.Class, node.daemons = zone.Class, zone.daemons
	node.List, node.slot = zone.Planned, zone.Planned.add(node)
	c.updateNode(node, 1)
	node.recountPods(1)
}

func without[T comparable](list []T, item T) []T {
	i := slices.Index(list, item)
	return slices.Delete(list, i, i+1)
}
