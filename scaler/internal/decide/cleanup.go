package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/poolstate"
)

// CleanupReason says why a machine will never be of use: poolstate.Unregistered, poolstate.Failed, or ""
// if it may be. The node is the machine's own, or nil.
func CleanupReason(instance *api.Instance, machine cloud.Machine, node *corev1.Node, timing poolstate.Timing, now time.Time) string {
	age := now.Sub(instance.FirstSeen.Time)
	switch {
	case instance.State == api.InstanceTerminating:
		return ""
	case node != nil || instance.NodeName != "":
		// A scale set calls some running machines failed, and a machine outlives its deleted Node.
		// One that is off but not failed was switched off by someone, or is the cloud's to replace.
		if machine.Dead && instance.State == api.InstanceFailed && (node == nil || !nodestate.Ready(node)) {
			return poolstate.Failed
		}
	case off(instance, machine) && age >= timing.ReadLag:
		return poolstate.Failed
	case age >= timing.ProvisionTime:
		return poolstate.Unregistered
	}
	return ""
}

// off reports whether a machine has failed and does not run. One whose bootstrap alone failed may yet register.
func off(instance *api.Instance, machine cloud.Machine) bool {
	return instance.State == api.InstanceFailed && (machine.BootError == "" || machine.State == api.InstanceFailed)
}

// MayBeMachine says why a Node is or may be the machine, or returns "".
func MayBeMachine(node *corev1.Node, instance *api.Instance) string {
	switch {
	case strings.EqualFold(node.Spec.ProviderID, instance.ProviderID):
		return fmt.Sprintf("it is node %s", node.Name)
	case node.Spec.ProviderID == "":
		// The node's age proves nothing: a machine can inherit the Node of an earlier one of its name.
		return fmt.Sprintf("node %s has no provider ID and could be this machine", node.Name)
	case strings.HasSuffix(strings.ToLower(node.Spec.ProviderID), "/"+strings.ToLower(instance.ID)):
		return fmt.Sprintf("node %s names it in its provider ID", node.Name)
	}
	return ""
}

// Evidence tells a machine that never registered from one whose Node was lost, or is in another
// cluster. The cloud shows the three alike.
type Evidence struct {
	nodes nodestate.Index
	// These search the whole view, so they run once, and only if asked.
	orphanedVolume, orphanedPod func() string
	orphanedDisk                func() *storagev1.VolumeAttachment
	members                     map[*poolstate.State]memberCounts
}

// memberCounts leaves out the machines of a pool that are on their way out.
type memberCounts struct {
	ready int
	// unexplained machines may be running, have no Node, and are not new ones that Unmoor ordered.
	unexplained int
}

// NewEvidence reads the view's Nodes, pods, claims, volumes and attachments. The index is of those Nodes.
func NewEvidence(view *cluster.View, nodes nodestate.Index) *Evidence {
	return &Evidence{
		nodes: nodes, members: map[*poolstate.State]memberCounts{},
		orphanedVolume: sync.OnceValue(func() string { return FindLocalData(view).Orphaned(view.Nodes) }),
		orphanedPod:    sync.OnceValue(func() string { return orphanedPod(view) }),
		orphanedDisk:   sync.OnceValue(func() *storagev1.VolumeAttachment { return orphanedDisk(view) }),
	}
}

// Doubt says why a machine that has no Node on record may be in use all the same, or returns "".
func (e *Evidence) Doubt(pool *poolstate.State, instance *api.Instance) string {
	members, running := e.count(pool), !off(instance, pool.Machine(instance.ID))
	switch {
	case !instance.Ordered && e.orphanedVolume() != "":
		return fmt.Sprintf("the Node of the node-local volume %s is gone, and may have been this machine's", e.orphanedVolume())
	case running && e.orphanedPod() != "":
		return fmt.Sprintf("pod %s is bound to a Node that is gone, which may have been this machine's", e.orphanedPod())
	case running && e.orphanedDisk() != nil && (!instance.Ordered || !e.orphanedDisk().CreationTimestamp.Before(&instance.FirstSeen)):
		return fmt.Sprintf("a disk is attached to the Node %s, which is gone and may have been this machine's", e.orphanedDisk().Spec.NodeName)
	case members.ready == 0 && (!instance.Ordered || running && members.unexplained > 0):
		return "no machine of its pool is a Ready node here, so the pool may be another cluster's, or its Nodes may have been lost"
	case !instance.Ordered && running && members.unexplained > 1:
		return "other machines of its pool have no Node either, so their Nodes may have been lost"
	}
	return ""
}

func (e *Evidence) count(pool *poolstate.State) memberCounts {
	counts, known := e.members[pool]
	if known {
		return counts
	}
	for i := range pool.Instances {
		instance := &pool.Instances[i]
		node := e.nodes.Of(instance)
		switch {
		case instance.State == api.InstanceTerminating || pool.RemovalIssued(instance.ID):
		case node != nil && nodestate.Ready(node):
			counts.ready++
		case node != nil || instance.State == api.InstanceFailed || pool.Machine(instance.ID).Dead:
		case !instance.Ordered || instance.NodeName != "":
			counts.unexplained++
		}
	}
	e.members[pool] = counts
	return counts
}

// orphanedPod names a pod that is bound to a missing Node. Kubernetes deletes those within about a minute.
func orphanedPod(view *cluster.View) (first string) {
	for pod := range view.Pods.All() {
		if pod.NodeName != "" && view.Nodes[pod.NodeName] == nil && (first == "" || pod.String() < first) {
			first = pod.String()
		}
	}
	return first
}

// orphanedDisk returns the newest attachment to a missing Node, or nil.
func orphanedDisk(view *cluster.View) (newest *storagev1.VolumeAttachment) {
	for _, name := range slices.Sorted(maps.Keys(view.Attachments)) {
		attachment := view.Attachments[name]
		if view.Nodes[attachment.Spec.NodeName] == nil && (newest == nil || newest.CreationTimestamp.Before(&attachment.CreationTimestamp)) {
			newest = attachment
		}
	}
	return newest
}
