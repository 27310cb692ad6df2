package poolstate

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// MatchNodes records each machine's Node. The record stays when the Node is deleted, which tells
// such a machine from one that never registered.
func (s *State) MatchNodes(nodes nodestate.Index, now time.Time) {
	for i := range s.Instances {
		instance := &s.Instances[i]
		node := nodes.Of(instance)
		if node == nil && s.Overdue(instance, now) {
			// The Node of an earlier machine with this provider ID is all that scale-down can remove it by.
			node = nodes.WithProviderID(instance.ProviderID)
		}
		if node != nil && (nodestate.Ready(node) || instance.State != api.InstanceStarting) {
			instance.NodeName, instance.Hostname = node.Name, node.Labels[corev1.LabelHostname]
		}
	}
}

// Overdue reports whether the machine's time to register has run out.
func (s *State) Overdue(instance *api.Instance, now time.Time) bool {
	return now.Sub(instance.FirstSeen.Time) >= s.timing.ProvisionTime
}

// BackOffIfOverdue backs the pool off, once, when a machine's time to register runs out.
func (s *State) BackOffIfOverdue(nodes nodestate.Index, now time.Time) {
	for i := range s.Instances {
		instance := &s.Instances[i]
		if instance.NodeName != "" || instance.State == api.InstanceTerminating || instance.State == api.InstanceFailed {
			continue
		}
		deadline := instance.FirstSeen.Add(s.timing.ProvisionTime)
		handled := s.Backoff != nil && s.Backoff.Until.After(deadline) || now.Sub(deadline) > backoffMemory
		if s.Overdue(instance, now) && !handled && nodes.Of(instance) == nil {
			s.FailOrders(TimedOut, fmt.Sprintf("machine %s did not register within %s", instance.ID, s.timing.ProvisionTime), now)
		}
	}
}
