package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// DetachWait is a pod that has a node but cannot start, because its disk is still attached to a dead one.
type DetachWait struct {
	Pod    *cluster.Pod
	Volume string
	// Node is the dead node.
	Node                 string
	Reason, Message, Fix string
}

func detachWaits(view *cluster.View) []DetachWait {
	held := heldByDeadNodes(view)
	if len(held) == 0 {
		return nil
	}
	var waits []DetachWait
	for pod := range view.Pods.All() {
		if pod.Running || pod.Deleting || pod.NodeName == "" {
			continue
		}
		for _, claim := range pod.Claims {
			if attachment := held[cluster.Key{Namespace: pod.Namespace, Name: claim.Name}]; attachment != nil && attachment.Spec.NodeName != pod.NodeName {
				waits = append(waits, newDetachWait(view, pod, attachment))
				break
			}
		}
	}
	slices.SortFunc(waits, func(a, b DetachWait) int { return cluster.ComparePods(a.Pod, b.Pod) })
	return waits
}

// heldByDeadNodes returns, by claim, the attachments that keep a disk from going to another node.
func heldByDeadNodes(view *cluster.View) map[cluster.Key]*storagev1.VolumeAttachment {
	held := map[cluster.Key]*storagev1.VolumeAttachment{}
	for _, attachment := range view.Attachments {
		name := attachment.Spec.Source.PersistentVolumeName
		if node := view.Nodes[attachment.Spec.NodeName]; name == nil || node != nil && readiness(node) == corev1.ConditionTrue {
			continue
		}
		volume := view.Volumes[*name]
		if volume == nil || volume.Spec.ClaimRef == nil ||
			slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(volume.Spec.AccessModes, corev1.ReadOnlyMany) {
			continue
		}
		key := cluster.Key{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name}
		if other := held[key]; other == nil || attachment.Name < other.Name {
			held[key] = attachment
		}
	}
	return held
}

func newDetachWait(view *cluster.View, pod *cluster.Pod, attachment *storagev1.VolumeAttachment) DetachWait {
	wait := DetachWait{Pod: pod, Volume: *attachment.Spec.Source.PersistentVolumeName, Node: attachment.Spec.NodeName, Reason: ReasonAwaitsDetach}
	waiting := fmt.Sprintf("The pod waits for volume %s to detach from node %s", wait.Volume, wait.Node)
	if view.Nodes[wait.Node] == nil {
		wait.Message = waiting + ", which is gone: Kubernetes forces that about six minutes after the node's pods are deleted."
		wait.Fix = kubectl("", "describe volumeattachment", attachment.Name)
		return wait
	}
	wait.Message = waiting + ", which is not ready: if, and only if, that machine is off, the out-of-service taint frees the disk at once."
	wait.Fix = kubectl("", "taint node", wait.Node, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
	return wait
}
