package recovery

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// unseen lets things happen while Unmoor does not run.
func (w *world) unseen(events func()) *world {
	w.down = true
	events()
	w.down = false
	return w.restart()
}

// finish ends a pod of the node "old" in the given state.
func (w *world) finish(state corev1.ContainerState, name string, claims ...string) *world {
	pod := newPod("old", name, claims...)
	pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{State: state}}}
	return w.put(pod)
}

func TestNoProofOutlivesWhatContradictsIt(t *testing.T) {
	down := func(w *world) *world { return w.silence("old").after(minute) }
	play(t, map[string]func(*world){
		"the node returns and is deleted unseen": func(w *world) {
			down(w.db(ceph)).outage("old", sayOff).unseen(func() { w.reconnect("old").after(minute).lose("old") })
			w.after(second).is("old", api.NodeGone).after(2 * minute).wants("DetachIsNoFence")
		},
		"its kubelet is then asked": func(w *world) {
			down(w.db(ebs)).unseen(func() { w.reconnect("old").after(minute).remove("old") })
			w.after(second).wants(asking).after(minute).wants("MachineStillRunning")
		},
		"only a standby saw that": func(w *world) {
			down(w.db(ebs)).down = true
			w.reconnect("old").after(minute).remove("old").down = false
			w.after(second).wants(asking)
		},
		"a pod has run there unseen since the drain": func(w *world) {
			w.claim("nfs", nfs, pinnedTo("old")).pod("old", "db", "nfs").finish(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}, "db", "nfs")
			down(w).unseen(func() {
				down(w.reconnect("old").after(minute).pod("old", "db", "nfs")).finish(corev1.ContainerState{}, "db", "nfs")
			})
			w.after(minute).remove("old").after(minute).wants("PinIsOnlyFence")
		},
		"the first heartbeat ever came unseen": func(w *world) {
			w.unseen(func() { w.db(ceph).lose("old") }).after(minute).outage("old", sayOff).wants(freed)
			w.unseen(func() { down(w.reconnect("old").after(minute)) }).after(2 * minute).wants("DetachIsNoFence")
		},
		"the cloud saw it run, and then cannot be asked": func(w *world) {
			down(w.db(ebs)).taint("old", shutdown).outage("old", sayOff).outage("old", cloudSays(api.PowerRunning))
			w.outage("old", cloudSays("")).wants("ShutdownUnproven").outage("old", cloudSays(api.PowerStopped)).wants(tainted)
		},
		"an earlier loss's explanation": func(w *world) {
			down(w.db(ebs).cordon("old")).counts(0, false).reconnect("old").after(minute).edit("old", func(node *corev1.Node) { node.Spec.Unschedulable = false })
			w.unseen(func() { w.lose("old") }).after(minute).counts(1, false)
		},
	})
}

func TestADeadKubeletWhoseClockWasAhead(t *testing.T) {
	w := newWorld(t).db(ebs)
	w.unseen(func() { w.silence("old").lease("old", new(metav1.NewMicroTime(w.now.Add(time.Hour)))) })
	w.after(minute).taint("old", shutdown).after(second).wants(tainted)
}

func TestAShareThatTheLostNodeServedKeepsItsAffinity(t *testing.T) {
	for server, want := range map[string]string{"10.0.0.7": pins.ReasonLocalData, "10.0.0.8": string(pins.RewriteAffinity)} {
		w := newWorld(t).claim("nfs", nfs, shared, pinnedTo("old"), func(volume *corev1.PersistentVolume) {
			volume.Spec.CSI.VolumeAttributes = map[string]string{"server": server}
		})
		w.edit("old", func(node *corev1.Node) {
			node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.7"}}
		})
		w.lose("old").after(minute).restart().after(minute).wants(want)
	}
}

func TestAllThatANodeWritesToIsWeighed(t *testing.T) {
	play(t, map[string]func(*world){
		"between a pod's collection and its successor": func(w *world) {
			w.db(ebs).claim("nfs", nfs).pod("old", "db", "data", "nfs").lose("old").after(minute).wants("NoAttachment")
			w.finish(corev1.ContainerState{}, "db", "data", "nfs").after(second).wants("NoAttachment")
		},
		"an inline volume in that gap": func(w *world) {
			pod := newPod("old", "db", "data")
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "inline", VolumeSource: corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nas"}}})
			w.db(ebs).put(cluster.Trim(pod)).lose("old").after(minute).wants("NoAttachment")
			w.finish(corev1.ContainerState{}, "db", "data").after(second).wants("NoAttachment")
		},
		"a pod without a claim, which the taint would move too": func(w *world) {
			pod := newPod("old", "lun")
			pod.Spec.Volumes = []corev1.Volume{{Name: "inline", VolumeSource: corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{}}}}
			w.db(ebs).put(cluster.Trim(pod)).silence("old").after(minute).taint("old", shutdown).after(second).wants("ShutdownUnproven " + freed)
		},
	})
}
