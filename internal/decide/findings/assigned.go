package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/terminal"
)

// reviewAssigned looks at a pod that has a node and a claim. It returns nil if nothing is wrong yet.
func (f *facts) reviewAssigned(pod *cluster.Pod) *Finding {
	since, waiting := WaitingSince(f.view, pod)
	var finding *Finding
	switch node := f.view.Nodes[pod.NodeName]; {
	case !waiting:
	case pod.Ended() && !pod.Deleting:
		if f.overdue(since) {
			finding = f.ended(pod)
		}
	case node == nil:
		advice, command := f.wayOut(pod, pod.NodeName, "kube-controller-manager removes such a pod in about a minute.")
		finding = &Finding{Reason: ReasonNodeDeleted, Command: command, Message: sentences(
			fmt.Sprintf("The pod's node %s was deleted.", pod.NodeName), heldByFinalizers(pod), noSuccessor(pod), advice)}
	// A node that reports itself not ready may still run the pods that it has started.
	case f.lost(node.Name), !nodestate.Ready(node) && (pod.Deleting || !pod.Mounted):
		finding = f.onDownNode(pod)
	case pod.Deleting && f.overdue(since):
		why := lead{message: heldByFinalizers(pod)}
		if why.message == "" {
			why = f.unmountFault(node, f.view.VolumesOf(pod)...)
		}
		finding = (&Finding{Reason: ReasonStuckTerminating, Message: sentences(
			fmt.Sprintf("The pod is still Terminating on node %s after its grace period.", node.Name), noSuccessor(pod))}).with(why)
	case pod.Deleting:
	case halted(f.view, pod):
		finding = f.brokenMount(pod, node)
	case !pod.Mounted:
		finding = f.notMounted(pod, node)
	}
	if finding != nil {
		finding.Since = since
	}
	return finding
}

// reviewInline finds a pod that cannot mount a share or disk which it names without a claim.
// The controller does not watch such pods, so only the commands show them.
func (f *facts) reviewInline(pod *cluster.Pod) *Finding {
	if pod.Mounted || pod.Deleting || len(pod.InlineShares)+len(pod.InlineDisks) == 0 || f.lost(pod.NodeName) {
		return nil
	}
	event := f.lastStartupEvent(pod)
	if event == nil || volumeIn(event) == "" {
		return nil
	}
	return f.mountFailing(pod, f.view.Nodes[pod.NodeName], event).from(pod.MountingSince)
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
	overdue, event := f.overdue(pod.MountingSince), f.lastStartupEvent(pod)
	if f.leftOut(pod, event) != nil {
		return f.mountFailing(pod, node, event)
	}
	for _, key := range pod.ClaimKeys() {
		finding := f.unusableClaim(pod, key)
		if volume := f.view.VolumeOf(key); finding == nil && volume != nil {
			finding = f.unreachableVolume(pod, node, key, volume)
		}
		if finding != nil {
			finding.Claims = []cluster.Key{key}
			return finding
		}
	}
	mountFails := event != nil && event.Reason != "Pulling" && event.Reason != "FailedCreatePodSandBox"
	switch {
	case !overdue && !mountFails, event != nil && event.Reason == "Pulling":
		return nil
	case event != nil && !mountFails:
		return &Finding{Reason: ReasonNotStarted, Message: sentences(
			fmt.Sprintf("The pod's volumes are mounted on node %s, but it has not started.", node.Name), quoting("The kubelet", event.Message))}
	case !mountFails:
		return cmp.Or(f.likelyCause(node, f.view.VolumesOf(pod), ""), (&Finding{Reason: ReasonNotStarted,
			Message: fmt.Sprintf("The pod has not started on node %s, and no volume, attachment or Event says why.", node.Name)}).with(kubeletLog(node.Name)))
	}
	return f.mountFailing(pod, node, event)
}

func (f *facts) mountFailing(pod *cluster.Pod, node *corev1.Node, event *corev1.Event) *Finding {
	volumes, quote := f.volumesIn(event, pod), quoting("Its "+event.Reason+" Event", event.Message)
	if cause := f.likelyCause(node, volumes, event.Message); cause != nil {
		return cause.with(lead{message: quote})
	}
	var volume *corev1.PersistentVolume
	subject := "A volume of the pod"
	if len(volumes) == 1 {
		volume, subject = volumes[0], "Volume "+volumes[0].Name
	}
	volume = cmp.Or(volume, f.leftOut(pod, event))
	fails, more := "mount on", f.mounterLog(volume, node.Name)
	if event.Reason == "FailedAttachVolume" {
		fails = "attach to"
		if volume != nil && volume.Spec.CSI != nil {
			more = f.controllerOf(volume.Spec.CSI.Driver, cluster.Attacher)
		}
	}
	finding := &Finding{Reason: ReasonMountFailing, Message: sentences(fmt.Sprintf("%s does not %s node %s.", subject, fails, node.Name), quote)}
	return finding.with(f.goOn(event.Message, volume, node.Name, attachOrMount, more))
}

// leftOut stands in for the Event's volume, where a file has no volumes. Only a bound one gets as far as an error.
func (f *facts) leftOut(pod *cluster.Pod, event *corev1.Event) *corev1.PersistentVolume {
	if event == nil || len(f.view.Volumes) > 0 || volumeIn(event) == "" {
		return nil
	}
	name := volumeIn(event)
	for _, key := range pod.ClaimKeys() {
		if claim := f.view.Claims[key]; claim != nil && claim.Spec.VolumeName == name && claim.Status.Phase != corev1.ClaimLost ||
			len(f.view.Claims) == 0 && len(pod.Claims) == 1 && strings.HasPrefix(name, "pv") {
			return &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{Namespace: key.Namespace, Name: key.Name}}}
		}
	}
	return nil
}

// likelyCause finds what is normal for a moment, or often harmless, but explains a pod that is overdue.
func (f *facts) likelyCause(node *corev1.Node, volumes []*corev1.PersistentVolume, words string) *Finding {
	for _, volume := range volumes {
		if cause := cmp.Or(f.mountFault(volume, node, words), wrongNode(volume, node), f.attachUnanswered(volume, node), olderThanNode(volume, node)); cause != nil {
			if volume.Spec.ClaimRef != nil {
				cause.Claims = []cluster.Key{cluster.ClaimOf(volume)}
			}
			return cause
		}
	}
	return nil
}

var startupEvents = []string{"FailedAttachVolume", "FailedMount", "FailedMapVolume", "FailedCreatePodSandBox", "Pulling"}

// retryRound is how long a failing mount may take to give its real error again, between timeouts.
const retryRound = 30 * time.Minute

// lastStartupEvent passes over a timeout, if an earlier Event has said why the volume fails.
func (f *facts) lastStartupEvent(pod *cluster.Pod) (last *corev1.Event) {
	summary := func(event *corev1.Event) bool { return strings.HasPrefix(event.Message, "Unable to ") }
	timeout := func(event *corev1.Event) bool {
		return hangs.MatchString(event.Message) || strings.HasSuffix(event.Message, "context deadline exceeded")
	}
	attached := func(volume *corev1.PersistentVolume) bool {
		own := f.decisions.Attachment(volume.Name, pod.NodeName)
		return own != nil && own.Status.Attached
	}
	for _, event := range f.events().OnPod(pod) {
		switch ofMount := event.Reason == "FailedMount" || event.Reason == "FailedMapVolume"; {
		// A pod that has lost its sandbox has Events from its earlier start.
		case !slices.Contains(startupEvents, event.Reason), event.Reason == "Pulling" && event.LastTimestamp.Time.Before(pod.MountingSince):
		case last == nil:
			last = event
		case summary(event):
		case summary(last):
			if ofMount || event.Reason == "FailedAttachVolume" && !slices.ContainsFunc(f.volumesIn(event, pod), attached) {
				last = event
			}
		case !timeout(last) || last.LastTimestamp.Sub(event.LastTimestamp.Time) > retryRound:
			return last
		// A driver that hangs in a call has registered since.
		case ofMount && !timeout(event) && !notRegistered.MatchString(event.Message) && volumeIn(event) == volumeIn(last):
			return event
		}
	}
	return last
}

// volumeIn returns "" if the Event names no volume.
func volumeIn(event *corev1.Event) string {
	_, rest, _ := strings.Cut(event.Message, ` for volume "`)
	name, _, _ := strings.Cut(rest, `"`)
	return name
}

// volumesIn returns the pod's volumes that an Event may be about. There are none if it names another, such as a Secret's.
func (f *facts) volumesIn(event *corev1.Event, pod *cluster.Pod) []*corev1.PersistentVolume {
	name := volumeIn(event)
	return slices.DeleteFunc(f.view.VolumesOf(pod), func(volume *corev1.PersistentVolume) bool { return name != "" && name != volume.Name })
}

// mountFault finds that the driver's node plugin or the share's server is down. The words are the kubelet's, if any.
func (f *facts) mountFault(volume *corev1.PersistentVolume, node *corev1.Node, words string) *Finding {
	if fault := f.pluginFault(volume, node, notRegistered.MatchString(words), false); fault != (lead{}) {
		return (&Finding{Reason: ReasonDriverMissing}).with(fault)
	}
	if fault := f.serverFault(volume); fault != (lead{}) {
		return (&Finding{Reason: ReasonMountFailing}).with(fault)
	}
	return nil
}

// wrongNode leaves out in-tree cloud disks, whose affinity Kubernetes translates before it matches.
func wrongNode(volume *corev1.PersistentVolume, node *corev1.Node) *Finding {
	if volume.Spec.CSI == nil && !pins.NodeLocal(volume) || affinityOf(volume)(node) {
		return nil
	}
	var needs []string
	for _, term := range cluster.Terms(volume.Spec.NodeAffinity) {
		var labels []string
		for _, requirement := range term.MatchExpressions {
			labels = append(labels, fmt.Sprintf("%s %s %s", requirement.Key, strings.ToLower(string(requirement.Operator)), terminal.Abridge(requirement.Values)))
		}
		needs = append(needs, strings.Join(labels, " and "))
	}
	return &Finding{Reason: ReasonWrongNode, Message: fmt.Sprintf("The pod is assigned to node %s, but volume %s needs a node with %s. "+
		"Make the pod again without spec.nodeName, so that the scheduler chooses.", node.Name, volume.Name, strings.Join(needs, ", or "))}
}

// registrationSlack allows for a volume that is created together with its node.
const registrationSlack = 10 * time.Minute

// olderThanNode suspects that a new machine has taken the name of the one that had the data.
func olderThanNode(volume *corev1.PersistentVolume, node *corev1.Node) *Finding {
	if volume.CreationTimestamp.IsZero() || node.CreationTimestamp.Sub(volume.CreationTimestamp.Time) < registrationSlack || cluster.Terms(volume.Spec.NodeAffinity) == nil || !pins.NodeLocal(volume) {
		return nil
	}
	return &Finding{Reason: ReasonOlderThanNode, Message: fmt.Sprintf(
		"Local volume %s is older than its node %s, which registered at %s. If a new machine took that name, the data is not there: "+
			"move the disk to it, or replace the claim.", volume.Name, node.Name, node.CreationTimestamp.UTC().Format(time.RFC3339))}
}
