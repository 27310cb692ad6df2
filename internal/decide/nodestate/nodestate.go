// Package nodestate answers the questions about a Node that several decisions share: whether it is
// Ready, which of its taints are temporary, and which machine it belongs to.
package nodestate

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Readiness returns the status of the Node's Ready condition. A kubelet always registers with one, so
// a Node without it was written by hand, as in a snapshot, and counts as Ready.
func Readiness(node *corev1.Node) corev1.ConditionStatus { return readyCondition(node).Status }

// ReadinessSince returns when the Node's Readiness last changed, or the zero time if that is not known.
func ReadinessSince(node *corev1.Node) time.Time { return readyCondition(node).LastTransitionTime.Time }

func readyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{Status: corev1.ConditionTrue}
}

// Ready reports whether the Node's Readiness is True.
func Ready(node *corev1.Node) bool { return Readiness(node) == corev1.ConditionTrue }

// Zone returns the Node's zone by the current label or the retired one, or "".
func Zone(node *corev1.Node) string {
	return cmp.Or(node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelFailureDomainBetaZone])
}

// Addresses returns the node's IP addresses and DNS names.
func Addresses(node *corev1.Node) (addresses []string) {
	for _, address := range node.Status.Addresses {
		addresses = append(addresses, address.Address)
	}
	return addresses
}
