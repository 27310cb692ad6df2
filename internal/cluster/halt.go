package cluster

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Halt is how a pod with a claim has stopped in a way that its kubelet does not mend.
type Halt struct {
	Since time.Time
	// Ended is the reason of a pod that has finished, or else its phase.
	Ended string
	// Volume is the one on whose broken mount a container cannot start, and Symptom what the runtime saw there.
	Volume, Symptom string
}

var brokenMount = regexp.MustCompile(`(?is)kubernetes\.io~(?:csi|nfs|cephfs|iscsi|rbd|fc|local-volume)/([a-z0-9.-]+).*: ` +
	`(stale (?:nfs )?file handle|transport endpoint is not connected|host is down|input/output error|file exists)`)

// endedEarly reports whether a pod with a claim has finished though it was meant to run for ever, and may be
// in the way of a successor. A ReplicaSet does not wait for such a pod, and can leave thousands behind.
func endedEarly(pod *corev1.Pod) bool {
	if !Finished(pod) || pod.Spec.NodeName == "" || !MountsClaim(pod) || cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) != corev1.RestartPolicyAlways {
		return false
	}
	// A file that was written by hand may lack the policy of a pod that ran to its end.
	if pod.Spec.RestartPolicy == "" && pod.Status.Reason == "" && pod.DeletionTimestamp == nil &&
		!slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == corev1.DisruptionTarget }) {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner == nil || owner.Kind != "Job" &&
		(pod.DeletionTimestamp != nil || !slices.Contains([]string{"ReplicaSet", "ReplicationController", "DaemonSet"}, owner.Kind))
}

func haltOf(pod *corev1.Pod) *Halt {
	if endedEarly(pod) {
		return &Halt{Since: unreadySince(pod), Ended: cmp.Or(pod.Status.Reason, string(pod.Status.Phase))}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			if match := brokenMount.FindStringSubmatch(startError(&statuses[i])); match != nil && MountsClaim(pod) {
				return &Halt{Since: unreadySince(pod), Volume: match[1], Symptom: match[2]}
			}
		}
	}
	return nil
}

// startError is what the runtime said of a container that it could not start. It is never the container's own last words.
func startError(status *corev1.ContainerStatus) string {
	switch last := status.LastTerminationState.Terminated; {
	case status.State.Waiting == nil:
		return ""
	case status.State.Waiting.Reason == "CrashLoopBackOff" && last != nil && (last.Reason == "StartError" || last.Reason == "ContainerCannotRun"):
		return last.Message
	}
	return status.State.Waiting.Message
}

// keepHalt gives a trimmed pod just enough for haltOf to say the same of it.
func keepHalt(pod, trimmed *corev1.Pod) {
	switch halt := haltOf(pod); {
	case halt == nil:
	case halt.Ended != "":
		trimmed.Spec.RestartPolicy, trimmed.Status.Reason = corev1.RestartPolicyAlways, pod.Status.Reason
	default:
		trimmed.Status.ContainerStatuses = append(trimmed.Status.ContainerStatuses, corev1.ContainerStatus{State: corev1.ContainerState{
			Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerError", Message: "kubernetes.io~csi/" + halt.Volume + ": " + halt.Symptom},
		}})
	}
}

// ties names the claims and the owner of a pod with a claim. Its successor has one of them too.
func (p *Pod) ties() []Key {
	ties := p.ClaimKeys()
	if len(ties) > 0 && p.Owner != nil {
		ties = append(ties, Key{Namespace: p.Namespace, Name: p.Owner.Kind + "/" + p.Owner.Name})
	}
	return ties
}

// replacedBy reports whether the next pod has taken the place of this ended one: its owner has made it since, or it has all its claims.
func (p *Pod) replacedBy(next *Pod) bool {
	if next == p || next.Ended() && !next.Created.After(p.Created) {
		return false
	}
	// An operator may give the successor new claims.
	if p.Owner != nil && next.Owner != nil && p.Owner.Kind == next.Owner.Kind && p.Owner.Name == next.Owner.Name {
		return !next.Created.Before(p.Halt.Since)
	}
	return !slices.ContainsFunc(p.Claims, func(claim PodClaim) bool {
		return !slices.ContainsFunc(next.Claims, func(own PodClaim) bool { return own.Name == claim.Name })
	})
}

func unreadySince(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return cmp.Or(condition.LastTransitionTime.Time, pod.CreationTimestamp.Time)
		}
	}
	return pod.CreationTimestamp.Time
}

// rebooted finds a pod whose containers went with a restart of its node, where no condition tells of its sandbox.
func rebooted(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodRunning || len(pod.Status.ContainerStatuses) == 0 ||
		slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == corev1.PodReadyToStartContainers }) {
		return false
	}
	return !slices.ContainsFunc(pod.Status.InitContainerStatuses, startsNow) && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		if ended := status.State.Terminated; ended != nil {
			return ended.Reason != "Unknown" && ended.Reason != "ContainerStatusUnknown"
		}
		return status.State.Waiting == nil || pastMounting(status)
	})
}

func startsNow(status corev1.ContainerStatus) bool {
	return status.State.Terminated == nil && pastMounting(status)
}
