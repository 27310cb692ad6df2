package findings

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

// halted reports whether the pod has ended or lost a mount, and has a volume to which that matters.
func halted(view *cluster.View, pod *cluster.Pod) bool {
	return pod.Halt != nil && slices.ContainsFunc(view.VolumesOf(pod), func(volume *corev1.PersistentVolume) bool {
		return pod.Ended() || volume.Name == pod.Halt.Volume
	})
}

// ended is for a pod that a shutdown, an eviction or the like has ended, and that has no successor.
func (f *facts) ended(pod *cluster.Pod) *Finding {
	finding := &Finding{Reason: ReasonPodEnded, Message: fmt.Sprintf(
		"The pod has ended on node %s (%s), as after a shutdown or an eviction, and is never started again. No pod has taken its place.", pod.NodeName, pod.Halt.Ended)}
	return finding.with(makeAgain(pod))
}

func (f *facts) brokenMount(pod *cluster.Pod, node *corev1.Node) *Finding {
	volume := f.view.Volumes[pod.Halt.Volume]
	finding := &Finding{Reason: ReasonMountFailing, Message: fmt.Sprintf(
		"The mount of volume %s on node %s is broken (%s), so a container cannot start. Only a new pod mounts it again.", volume.Name, node.Name, pod.Halt.Symptom)}
	if fault := f.mountFault(volume, node, ""); fault != nil {
		return finding.with(lead{fault.Message, fault.Command})
	}
	return finding.with(makeAgain(pod))
}

// makeAgain deletes only a pod that something else makes again.
func makeAgain(pod *cluster.Pod) lead {
	if pod.Owner == nil {
		return lead{message: "It has no owner to replace it: save its manifest, delete it and create it again. Its claims stay, except ephemeral ones."}
	}
	return lead{fmt.Sprintf("Delete it, so that %s %s makes another. Its claims stay, except ephemeral ones.", pod.Owner.Kind, pod.Owner.Name),
		terminal.Command("kubectl", "delete", "pod", pod.Name, "-n", pod.Namespace)}
}
