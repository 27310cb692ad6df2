package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
)

// reviewAssigned looks at a pod that has a node and a claim. It returns nil if nothing is wrong yet.
func (f *facts) reviewAssigned(pod *cluster.Pod) *Finding {
	since, waiting := WaitingSince(f.view, pod)
	var finding *Finding
	switch node := f.view.Nodes[pod.NodeName]; {
	case !waiting:
	case node == nil:
		advice, command := f.wayOut(pod, pod.NodeName, "kube-controller-manager removes such a pod in about a minute.")
		finding = &Finding{Reason: ReasonNodeDeleted, Command: command, Message: sentences(
			fmt.Sprintf("The pod's node %s is gone.", pod.NodeName), heldByFinalizers(pod), noSuccessor(pod), advice)}
	// A node that reports itself not ready may still run the pods that it has started.
	case f.lost(node.Name), !nodestate.Ready(node) && (pod.Deleting || !pod.Mounted):
		finding = f.onDownNode(pod)
	case pod.Deleting && f.overdue(since):
		finding = &Finding{Reason: ReasonStuckTerminating, Message: sentences(
			fmt.Sprintf("The pod is still Terminating on node %s after its grace period.", node.Name),
			cmp.Or(heldByFinalizers(pod), "The kubelet there has not stopped it or unmounted its volumes; its log says why."), noSuccessor(pod))}
	case !pod.Deleting && !pod.Mounted:
		finding = f.notMounted(pod, node)
	}
	if finding != nil {
		finding.Since = since
	}
	return finding
}

func heldByFinalizers(pod *cluster.Pod) string {
	if len(pod.Finalizers) == 0 {
		return ""
	}
	return fmt.Sprintf("It stays until the controller behind finalizer %s lets it go.", strings.Join(pod.Finalizers, ", "))
}

func noSuccessor(pod *cluster.Pod) string {
	if !pod.OwnedBy("StatefulSet") {
		return ""
	}
	return fmt.Sprintf("StatefulSet %s makes no successor while it exists.", pod.Owner.Name)
}

func (f *facts) onDownNode(pod *cluster.Pod) *Finding {
	state, advice, command := "not ready", "Its kubelet still reports, so the machine runs: repair the node, or turn it off.", ""
	if f.lost(pod.NodeName) {
		state = "unreachable"
		advice, command = f.wayOut(pod, pod.NodeName, "")
	}
	if pod.Deleting {
		return &Finding{Reason: ReasonStuckOnNode, Command: command, Message: sentences(
			fmt.Sprintf("The pod is Terminating on node %s, which is %s and has not confirmed that it stopped.", pod.NodeName, state), heldByFinalizers(pod), noSuccessor(pod), advice)}
	}
	return &Finding{Reason: ReasonNodeDown, Command: command, Message: fmt.Sprintf("The pod is on node %s, which is %s. %s", pod.NodeName, state, advice)}
}

// notMounted gives a definite cause at once, and a mere wait only when it is overdue.
func (f *facts) notMounted(pod *cluster.Pod, node *corev1.Node) *Finding {
	if repair := f.awaitedRepair(pod); repair != nil && repair.Wipe != nil {
		return f.awaiting(repair)
	}
	overdue := f.overdue(pod.MountingSince)
	for _, key := range pod.ClaimKeys() {
		finding := f.unusableClaim(pod, key)
		if claim := f.view.Claims[key]; finding == nil && claim != nil && f.view.Volumes[claim.Spec.VolumeName] != nil {
			finding = f.unreachableVolume(pod, node, key, f.view.Volumes[claim.Spec.VolumeName])
		}
		if finding != nil {
			finding.Claims = []cluster.Key{key}
			return finding
		}
	}
	event := f.lastStartupEvent(pod)
	mountFails := event != nil && event.Reason != "Pulling" && event.Reason != "FailedCreatePodSandBox"
	switch {
	case !overdue && !mountFails, event != nil && event.Reason == "Pulling":
		return nil
	case event != nil && !mountFails:
		return &Finding{Reason: ReasonNotStarted, Message: sentences(
			fmt.Sprintf("The pod's volumes are mounted on node %s, but it has not started.", node.Name), quoting("The kubelet", event.Message))}
	}
	finding := cmp.Or(f.likelyCause(pod, node), &Finding{Reason: ReasonNotStarted,
		Message: fmt.Sprintf("The pod has not started on node %s, and no volume, attachment or Event says why. The kubelet's log there does.", node.Name)})
	if mountFails {
		if finding.Reason == ReasonNotStarted {
			finding.Reason, finding.Message = ReasonMountFailing, fmt.Sprintf("The pod's volumes do not mount on node %s.", node.Name)
		}
		finding.Message = sentences(finding.Message, quoting("Its "+event.Reason+" Event", event.Message))
	}
	return finding
}

var startupEvents = []string{"FailedAttachVolume", "FailedMount", "FailedMapVolume", "FailedCreatePodSandBox", "Pulling"}

func (f *facts) lastStartupEvent(pod *cluster.Pod) *corev1.Event {
	events := f.eventsOn("Pod", pod.Key, pod.UID)
	if i := slices.IndexFunc(events, func(event *corev1.Event) bool { return slices.Contains(startupEvents, event.Reason) }); i >= 0 {
		return events[i]
	}
	return nil
}

// likelyCause finds what is normal for a moment, or often harmless, but explains a pod that is overdue.
func (f *facts) likelyCause(pod *cluster.Pod, node *corev1.Node) *Finding {
	for _, key := range pod.ClaimKeys() {
		claim := f.view.Claims[key]
		if claim == nil || f.view.Volumes[claim.Spec.VolumeName] == nil {
			continue
		}
		volume := f.view.Volumes[claim.Spec.VolumeName]
		if finding := cmp.Or(f.driverMissing(volume, node), wrongNode(volume, node), f.attachUnanswered(volume, node), olderThanNode(volume, node)); finding != nil {
			finding.Claims = []cluster.Key{key}
			return finding
		}
	}
	return nil
}

func (f *facts) driverMissing(volume *corev1.PersistentVolume, node *corev1.Node) *Finding {
	registered, csi := f.view.CSINodes[node.Name], volume.Spec.CSI
	if csi == nil || registered == nil || slices.ContainsFunc(registered.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool { return driver.Name == csi.Driver }) {
		return nil
	}
	missing := fmt.Sprintf("Volume %s needs driver %s, which is not registered on node %s", volume.Name, csi.Driver, node.Name)
	if f.drivers()[csi.Driver] {
		return &Finding{Reason: ReasonDriverMissing, Message: missing + ". Get the driver's DaemonSet to run there: it may not tolerate the node's taints."}
	}
	return &Finding{Reason: ReasonDriverMissing, Message: missing + " or on any other. Install it.", Command: nodepools.InstallDriver(node, csi.Driver)}
}

// wrongNode leaves out in-tree cloud disks, whose affinity Kubernetes translates before it matches.
func wrongNode(volume *corev1.PersistentVolume, node *corev1.Node) *Finding {
	if volume.Spec.CSI == nil && !pins.NodeLocal(volume) || affinityOf(volume)(node) {
		return nil
	}
	return &Finding{Reason: ReasonWrongNode, Message: fmt.Sprintf(
		"The pod is assigned to node %s, which the affinity of volume %s rules out. Make the pod again without spec.nodeName, so that the scheduler chooses.", node.Name, volume.Name)}
}

// registrationSlack allows for a volume that is created together with its node.
const registrationSlack = 10 * time.Minute

// olderThanNode suspects that a new machine has taken the name of the one that had the data.
func olderThanNode(volume *corev1.PersistentVolume, node *corev1.Node) *Finding {
	if volume.CreationTimestamp.IsZero() || node.CreationTimestamp.Sub(volume.CreationTimestamp.Time) < registrationSlack || termsOf(volume) == nil || !pins.NodeLocal(volume) {
		return nil
	}
	return &Finding{Reason: ReasonOlderThanNode, Message: fmt.Sprintf(
		"Local volume %s is older than its node %s, which registered at %s. If a new machine took that name, the data is not there: "+
			"move the disk to it, or replace the claim.", volume.Name, node.Name, node.CreationTimestamp.UTC().Format(time.RFC3339))}
}
