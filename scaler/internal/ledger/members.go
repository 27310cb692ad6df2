package ledger

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
)

// Nodes finds Nodes by provider ID, in any letter case.
type Nodes map[string]*corev1.Node

// IndexNodes indexes the Nodes that have a provider ID. Where two share one, the newer stands.
func IndexNodes(nodes map[string]*corev1.Node) Nodes {
	index := make(Nodes, len(nodes))
	for _, node := range nodes {
		id := strings.ToLower(node.Spec.ProviderID)
		if other := index[id]; id != "" && (other == nil || newer(node, other)) {
			index[id] = node
		}
	}
	return index
}

func newer(a, b *corev1.Node) bool {
	if a.CreationTimestamp.Equal(&b.CreationTimestamp) {
		return a.Name > b.Name
	}
	return a.CreationTimestamp.After(b.CreationTimestamp.Time)
}

// Of returns the instance's Node, or nil.
func (n Nodes) Of(instance *api.Instance) *corev1.Node {
	return n[strings.ToLower(instance.ProviderID)]
}

// Ready reports whether the kubelet says so.
func Ready(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// Link records each machine's Node.
func (l *Ledger) Link(nodes Nodes) {
	for i := range l.Instances {
		instance := &l.Instances[i]
		// A scale set reuses provider IDs, so a dead Node from before the machine may not be its own.
		if node := nodes.Of(instance); node != nil && (Ready(node) || instance.State != api.InstanceStarting) {
			instance.NodeName, instance.Hostname = node.Name, node.Labels[corev1.LabelHostname]
		}
	}
}

// NoteOverdue backs the pool off, once, when a machine's time to register runs out.
func (l *Ledger) NoteOverdue(nodes Nodes, now time.Time) {
	for i := range l.Instances {
		instance := &l.Instances[i]
		if instance.NodeName != "" || instance.State == api.InstanceTerminating || instance.State == api.InstanceFailed {
			continue
		}
		deadline := instance.FirstSeen.Add(l.timing.ProvisionTime)
		noted := l.Backoff != nil && l.Backoff.Until.After(deadline) || now.Sub(deadline) > backoffMemory
		if !now.Before(deadline) && !noted && nodes.Of(instance) == nil {
			l.Fail(TimedOut, fmt.Sprintf("machine %s did not register within %s", instance.ID, l.timing.ProvisionTime), now)
		}
	}
}
