package pins

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// Wipe is the evidence that a Ready node lacks a local volume's data, as after a restart on a new disk.
type Wipe struct {
	// Pod waits on that node.
	Pod *cluster.Pod
	// Since is when all the signs first agreed, and Repeated when the kubelet last said so. A disk may merely be mounted late.
	Since, Repeated time.Time

	words string
}

// AwaitsLocalMount reports whether the pod's Events could show a Wipe.
func AwaitsLocalMount(view *cluster.View, pod *cluster.Pod) bool {
	return pod.NodeName != "" && !pod.Mounted && slices.ContainsFunc(view.VolumesOf(pod), NodeLocal)
}

// indexComplaints files the kubelets' Events under the volume that each names. A tenant can write any
// Event, so one counts only while the status of its very pod agrees.
func indexComplaints(view *cluster.View) map[string][]Wipe {
	byVolume, pastMounting := map[string][]Wipe{}, map[*cluster.Pod]time.Time{}
	for _, event := range view.Events {
		about := event.InvolvedObject
		pod := view.Pods.Get(cluster.Key{Namespace: event.Namespace, Name: about.Name})
		if pod == nil || pod.UID != about.UID || event.Source.Component != "kubelet" || pod.Mounted || pod.Deleting || event.LastTimestamp.Time.Before(pod.MountingSince) {
			continue
		}
		switch _, rest, _ := strings.Cut(event.Message, ` for volume "`); event.Reason {
		case "FailedMount", "FailedMapVolume":
			volume, _, _ := strings.Cut(rest, `"`)
			byVolume[volume] = append(byVolume[volume], Wipe{pod, cluster.Latest(pod.MountingSince, event.FirstTimestamp.Time), event.LastTimestamp.Time, event.Message})
		case "FailedCreatePodSandBox", "Pulling":
			pastMounting[pod] = cluster.Latest(pastMounting[pod], event.LastTimestamp.Time)
		}
	}
	for volume, wipes := range byVolume {
		byVolume[volume] = cluster.Filter(wipes, func(w Wipe) bool { return w.Repeated.After(pastMounting[w.Pod]) })
	}
	return byVolume
}

// wipeOf returns nil unless the data can be on one node only, and no pod there runs on it.
func (r *rules) wipeOf(c claimInfo) *Wipe {
	if len(r.view.Events) == 0 || !c.bound() || c.reachable() || r.complaints()[c.volume.Name] == nil {
		return nil
	}
	pinned, byField := lostNodes(c.volume.Spec.NodeAffinity, c.driver, newNodeIndex(nil))
	wipes := cluster.Filter(r.complaints()[c.volume.Name], func(w Wipe) bool {
		node := r.view.Nodes[w.Pod.NodeName]
		return node != nil && nodestate.Ready(node) && saysMissing(c.volume, w.words) && mounts(w.Pod, c.key()) &&
			!slices.ContainsFunc(pinned, func(ref NodeRef) bool { return ref.custom() || !ref.Matches(node) }) &&
			!slices.ContainsFunc(r.view.Pods.On(node.Name), func(other cluster.Resident) bool {
				return other.Mounts && other.Pod.Running && mounts(other.Pod, c.key())
			})
	})
	if wipes == nil || pinned == nil || byField {
		return nil
	}
	// The first pod's words stay the same, and so does the message.
	wipe := slices.MinFunc(wipes, func(a, b Wipe) int { return strings.Compare(a.Pod.Name+" "+a.words, b.Pod.Name+" "+b.words) })
	for _, other := range wipes {
		wipe.Since, wipe.Repeated = cluster.Earliest(wipe.Since, other.Since), cluster.Latest(wipe.Repeated, other.Repeated)
	}
	wipe.Since = cluster.Latest(wipe.Since, nodestate.ReadinessSince(r.view.Nodes[wipe.Pod.NodeName]))
	return &wipe
}

// mounts leaves out an ephemeral volume, which goes with its pod.
func mounts(pod *cluster.Pod, claim cluster.Key) bool {
	return pod.Namespace == claim.Namespace && slices.ContainsFunc(pod.Claims, func(used cluster.PodClaim) bool { return used.Name == claim.Name && used.Template == nil })
}

// saysMissing takes only CSI's own code from a driver: one that is not running gives "no such file or directory" too.
func saysMissing(volume *corev1.PersistentVolume, words string) bool {
	if volume.Spec.CSI != nil {
		return strings.Contains(words, "rpc error: code = NotFound")
	}
	return slices.ContainsFunc([]string{"does not exist", "no such file or directory", "is not a directory"}, func(sign string) bool { return strings.Contains(words, sign) })
}

// awaitsMount reports whether a pod waits on its node for the volume, which is then not seen to be well.
func (w *workloadIndex) awaitsMount(volume *corev1.PersistentVolume) bool {
	pod := w.pods()[cluster.ClaimOf(volume)]
	return pod != nil && AwaitsLocalMount(w.view, pod)
}

func (r *rules) forWiped(s stranded) Repair {
	switch {
	case s.onLoss.invalid != "":
		return s.invalidAnnotation()
	case s.volume.DeletionTimestamp != nil:
		return s.beingDeleted()
	}
	repair := r.giveUp(s)
	if repair.Action.GivesUpData() {
		repair.Message += fmt.Sprintf(" Pod %s is evicted from that node.", s.wipe.Pod.Name)
	}
	return repair
}
