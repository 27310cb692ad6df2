package pins

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/nodestate"
)

// NodeRef is a node as a claim or a volume refers to it: by name, or by the value of a label.
type NodeRef struct {
	// Label is empty if Value is the node's name.
	Label string
	Value string
}

// Matches reports whether the reference may mean this node. The name always counts, since some
// provisioners write it where the label's value belongs.
func (r NodeRef) Matches(node *corev1.Node) bool {
	return r.Value == node.Name || r.Value == labelOrName(node, r.Label)
}

// custom reports whether the reference is by a label that is not known to identify one node.
func (r NodeRef) custom() bool {
	return r.Label != "" && !isNodeKey(r.Label)
}

// labelOrName falls back to the name because a node that has just registered lacks its storage
// driver's label, which nearly always repeats its name.
func labelOrName(node *corev1.Node, label string) string {
	if value, labelled := node.Labels[label]; labelled {
		return value
	}
	return node.Name
}

// nodeIndex answers questions about all nodes in constant time, after one pass for each label.
type nodeIndex struct {
	nodes   map[string]*corev1.Node
	byLabel map[string]map[string]*corev1.Node
	carried map[string]bool
}

func newNodeIndex(nodes map[string]*corev1.Node) *nodeIndex {
	return &nodeIndex{nodes: nodes, byLabel: map[string]map[string]*corev1.Node{}, carried: map[string]bool{}}
}

// find returns a node that satisfies the reference, a Ready one if there is a choice, or nil.
func (n *nodeIndex) find(ref NodeRef) *corev1.Node {
	if ref.Label == "" {
		return n.nodes[ref.Value]
	}
	byValue, indexed := n.byLabel[ref.Label]
	if !indexed {
		byValue = make(map[string]*corev1.Node, len(n.nodes))
		for _, node := range n.nodes {
			if value := labelOrName(node, ref.Label); byValue[value] == nil || nodestate.Ready(node) {
				byValue[value] = node
			}
		}
		n.byLabel[ref.Label] = byValue
	}
	return byValue[ref.Value]
}

// named returns a node that has the reference's value as its name or hostname, or nil.
func (n *nodeIndex) named(ref NodeRef) *corev1.Node {
	return cmp.Or(n.nodes[ref.Value], n.find(NodeRef{Label: corev1.LabelHostname, Value: ref.Value}))
}

// carries reports whether any node has the label.
func (n *nodeIndex) carries(label string) bool {
	carried, known := n.carried[label]
	if !known {
		for _, node := range n.nodes {
			if _, carried = node.Labels[label]; carried {
				break
			}
		}
		n.carried[label] = carried
	}
	return carried
}
