package nodestate

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
)

// listingDelay is how long after its Node registers a machine may first show in a scan of the cloud.
const listingDelay = 5 * time.Minute

// Index finds Nodes by provider ID, in any letter case. The zero value is empty.
type Index struct {
	byProviderID map[string]*corev1.Node
}

// NewIndex indexes the Nodes that have a provider ID. Of two that share one, it keeps the newer.
func NewIndex(nodes map[string]*corev1.Node) Index {
	index := make(map[string]*corev1.Node, len(nodes))
	for _, node := range nodes {
		id := strings.ToLower(node.Spec.ProviderID)
		if other := index[id]; id != "" && (other == nil || CompareCreation(node, other) > 0) {
			index[id] = node
		}
	}
	return Index{index}
}

// CompareCreation puts the older Node first, and goes by name within a second.
func CompareCreation(a, b *corev1.Node) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
}

// WithProviderID returns the Node that has the provider ID, or nil. It may be an earlier machine's.
func (x Index) WithProviderID(id string) *corev1.Node { return x.byProviderID[strings.ToLower(id)] }

// Of returns the machine's own Node, or nil. A scale set gives a new VM the provider ID of a deleted
// one, and until the new kubelet reports, the Node with that ID is still the deleted VM's.
func (x Index) Of(instance *api.Instance) *corev1.Node {
	node := x.WithProviderID(instance.ProviderID)
	if node == nil || awaitsRegistration(instance) && deadBefore(node, instance.FirstSeen.Time) {
		return nil
	}
	return node
}

// awaitsRegistration leaves out a running machine that Unmoor did not order, since its age is unknown.
func awaitsRegistration(instance *api.Instance) bool {
	return instance.NodeName == "" &&
		(instance.State == api.InstanceStarting || instance.State == api.InstanceRunning && instance.Ordered)
}

// deadBefore reports whether the Node is not Ready and predates a machine. A hand-written snapshot may
// not say when the machine was first seen.
func deadBefore(node *corev1.Node, firstSeen time.Time) bool {
	switch Readiness(node) {
	case corev1.ConditionUnknown:
		return firstSeen.IsZero() || node.CreationTimestamp.Time.Before(firstSeen)
	case corev1.ConditionFalse:
		// The machine's own Node is NotReady too while it starts.
		return !firstSeen.IsZero() && node.CreationTimestamp.Add(listingDelay).Before(firstSeen)
	default:
		return false
	}
}
