package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

// unreachableVolume says why a bound volume cannot be attached to the pod's node, if that is known.
func (f *facts) unreachableVolume(pod *cluster.Pod, node *corev1.Node, claim cluster.Key, volume *corev1.PersistentVolume) *Finding {
	own := f.decisions.Attachment(volume.Name, node.Name)
	if own != nil && own.Status.Attached && own.DeletionTimestamp == nil {
		return nil
	}
	if cluster.SingleNode(volume) {
		for _, other := range f.decisions.Attachments(volume.Name) {
			if other != own {
				return f.attachedElsewhere(pod, claim, other)
			}
		}
	}
	switch {
	case own == nil:
	case own.DeletionTimestamp != nil && own.Status.DetachError != nil:
		return f.detachFailing(own, "node "+node.Name+", which it must before it attaches there again")
	case own.Status.AttachError != nil:
		words := own.Status.AttachError.Message
		next := cmp.Or(f.serverFault(volume), f.goOn(words, volume, node.Name, attachOrMount, f.attacherOf(own, node, volume)))
		return (&Finding{Reason: ReasonAttachFailing, Message: sentences(fmt.Sprintf("Volume %s of claim %s fails to attach to node %s.", volume.Name, claim.Name, node.Name),
			quoting("Driver "+own.Spec.Attacher, words))}).with(next)
	}
	return nil
}

// attacherOf leads to the driver's controller, unless the attach waits for the node plugin to register.
func (f *facts) attacherOf(attachment *storagev1.VolumeAttachment, node *corev1.Node, volume *corev1.PersistentVolume) lead {
	if notRegistered.MatchString(attachment.Status.AttachError.Message) {
		return f.pluginFault(volume, node, true, false)
	}
	return f.controllerOf(attachment.Spec.Attacher, cluster.Attacher)
}

func (f *facts) attachUnanswered(volume *corev1.PersistentVolume, node *corev1.Node) *Finding {
	own := f.decisions.Attachment(volume.Name, node.Name)
	if own == nil || own.Status.Attached {
		return nil
	}
	return (&Finding{Reason: ReasonAttachFailing, Message: fmt.Sprintf("Driver %s has neither attached volume %s to node %s nor reported an error.",
		own.Spec.Attacher, volume.Name, node.Name)}).with(f.controllerOf(own.Spec.Attacher, cluster.Attacher))
}

func (f *facts) attachedElsewhere(pod *cluster.Pod, claim cluster.Key, other *storagev1.VolumeAttachment) *Finding {
	name, node := other.Spec.NodeName, f.view.Nodes[other.Spec.NodeName]
	waits := fmt.Sprintf("The pod waits for volume %s to detach from node %s", *other.Spec.Source.PersistentVolumeName, name)
	holder := f.holderOn(name, claim)
	switch {
	case other.Status.DetachError != nil && node == nil:
		return f.detachFailing(other, "node "+name+", which was deleted")
	case other.Status.DetachError != nil:
		return f.detachFailing(other, "node "+name)
	case other.DeletionTimestamp != nil && !f.overdue(other.DeletionTimestamp.Time):
		return &Finding{Reason: ReasonAwaitsDetach, Message: fmt.Sprintf("%s. Driver %s has been asked to.", waits, other.Spec.Attacher)}
	case other.DeletionTimestamp != nil:
		return (&Finding{Reason: ReasonDetachFailing, Message: fmt.Sprintf("%s. Driver %s was asked to, and has neither done it nor reported an error.",
			waits, other.Spec.Attacher)}).with(f.controllerOf(other.Spec.Attacher, cluster.Attacher))
	case f.lost(name):
		state := "is unreachable"
		if node == nil {
			state = "was deleted"
		} else if holder != nil {
			waits += " (pod " + holder.Name + ")"
		}
		advice, command := f.wayOut(pod, name, "Kubernetes forces that about six minutes after the node's pods are deleted.")
		// The detach that follows needs the controller, which may have been on the same node.
		driver := other.Spec.Attacher
		controller := once(f.attachersDown, driver, func() lead {
			return f.down(f.driverPods()[driver][cluster.Attacher]).of("The controller of driver " + driver)
		})
		return &Finding{Reason: ReasonAwaitsDetach, Command: command, Message: sentences(waits+", which "+state+".", advice, controller.beside(command))}
	case holder != nil && !holder.Deleting:
		return heldByPod(pod, holder, claim)
	case !f.overdue(pod.ScheduledAt):
		return nil
	case holder != nil && len(holder.Finalizers) > 0:
		return &Finding{Reason: ReasonVolumeHeld, Message: fmt.Sprintf("%s, where pod %s is still Terminating. %s", waits, holder.Name, heldByFinalizers(holder))}
	}
	finding := &Finding{Reason: ReasonAwaitsDetach, Message: waits + ". No pod there uses it, but that node's kubelet has not reported it unmounted."}
	if holder != nil {
		finding.Reason, finding.Message = ReasonVolumeHeld, fmt.Sprintf("%s, where pod %s is still Terminating.", waits, holder.Name)
	}
	return finding.with(f.unmountFault(node, f.view.Volumes[*other.Spec.Source.PersistentVolumeName]))
}

func (f *facts) detachFailing(attachment *storagev1.VolumeAttachment, from string) *Finding {
	volume, words := *attachment.Spec.Source.PersistentVolumeName, attachment.Status.DetachError.Message
	return (&Finding{Reason: ReasonDetachFailing, Message: sentences(
		fmt.Sprintf("Volume %s fails to detach from %s.", volume, from),
		quoting("Driver "+attachment.Spec.Attacher, words),
		fmt.Sprintf("It stays attached while that error lasts. Removing the finalizer of VolumeAttachment %s would skip the detach, not do it.", attachment.Name),
	)}).with(f.goOn(words, f.view.Volumes[volume], attachment.Spec.NodeName, detach, f.controllerOf(attachment.Spec.Attacher, cluster.Attacher)))
}

// holderOn returns the pod on a node that mounts the claim, and prefers one that is not leaving.
func (f *facts) holderOn(node string, claim cluster.Key) (holder *cluster.Pod) {
	for _, resident := range f.view.Pods.On(node) {
		pod := resident.Pod
		if resident.Mounts && slices.Contains(pod.ClaimKeys(), claim) &&
			(holder == nil || holder.Deleting && !pod.Deleting || holder.Deleting == pod.Deleting && pod.Name < holder.Name) {
			holder = pod
		}
	}
	return holder
}

func heldByPod(pod, holder *cluster.Pod, claim cluster.Key) *Finding {
	finding := &Finding{Reason: ReasonVolumeHeld}
	advice := "Stop that pod, keep both on one node, or give each a claim of its own."
	switch deployment := deploymentOf(pod); {
	case deployment == "" || deployment != deploymentOf(holder):
	case pod.Owner.Name == holder.Owner.Name:
		advice = fmt.Sprintf("Both are replicas of Deployment %s. Run one, or use a StatefulSet to give each a claim.", deployment)
		finding.Command = terminal.Command("kubectl", "scale", "deployment", deployment, "-n", pod.Namespace, "--replicas=1")
	default:
		advice = fmt.Sprintf("The rollout of Deployment %s stops the old pod only once the new one is ready, so waiting does not help. The Recreate strategy stops it first.", deployment)
		finding.Command = terminal.Command("kubectl", "patch", "deployment", deployment, "-n", pod.Namespace, "-p", `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`)
	}
	finding.Message = fmt.Sprintf("Claim %s attaches to one node at a time, and pod %s uses it on node %s. %s", claim.Name, holder.Name, holder.NodeName, advice)
	return finding
}

// deploymentOf goes by the ReplicaSet's name, which is the Deployment's and a hash. Argo Rollouts names its own the same way.
func deploymentOf(pod *cluster.Pod) string {
	if !pod.OwnedBy("ReplicaSet") || pod.Labels["rollouts-pod-template-hash"] != "" || terminal.LooksLikeFlag(pod.Owner.Name) {
		return ""
	}
	return pod.Owner.Name[:max(0, strings.LastIndexByte(pod.Owner.Name, '-'))]
}
