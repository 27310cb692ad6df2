package pins

import (
	corev1 "k8s.io/api/core/v1"
)

// NodeRef is a node as a claim or a volume refers to it: by name, or by the value of a label.
type NodeRef struct {
	// Label is empty if Value is the node's name.
	Label string
	Value string
}

// Matches reports whether the reference means this node.
func (r NodeRef) Matches(node *corev1.Node) bool {
	return r.Value == identity(node, r.Label)
}

// identity is the value by which the node is known under a label. A node that has just registered
// lacks its storage driver's label, which nearly always repeats its name. It is not gone.
func identity(node *corev1.Node, label string) string {
	if value, labelled := node.Labels[label]; labelled {
		return value
	}
	return node.Name
}

// nodeIndex answers questions about all nodes in constant time, after one pass for each label.
type nodeIndex struct {
	nodes      map[string]*corev1.Node
	identities map[string]map[string]bool
	carried    map[string]bool
}

func newNodeIndex(nodes map[string]*corev1.Node) *nodeIndex {
	return &nodeIndex{nodes: nodes, identities: map[string]map[string]bool{}, carried: map[string]bool{}}
}

func (n *nodeIndex) has(ref NodeRef) bool {
	if ref.Label == "" {
		return n.nodes[ref.Value] != nil
	}
	values, indexed := n.identities[ref.Label]
	if !indexed {
		values = make(map[string]bool, len(n.nodes))
		for _, node := range n.nodes {
			values[identity(node, ref.Label)] = true
		}
		n.identities[ref.Label] = values
	}
	return values[ref.Value]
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
