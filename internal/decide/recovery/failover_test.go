package recovery

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	second, minute = time.Second, time.Minute
	freed          = "pod:db disk:data"
	tainted        = "TaintOutOfService " + freed
	asking         = "DetachVolume(AwaitsSilence)"
)

func TestADeletedNodeIsAsked(t *testing.T) {
	play(t, map[string]func(*world){
		"no answer": func(w *world) {
			w.db(ebs).lose("old").after(5*second).wants("DetachVolume(GraceNotOver)").after(35*second).wants(asking).after(3*second).wants(freed).is("old", api.NodeGone)
		},
		"it was silent up to its deletion": func(w *world) {
			w.db(ebs).silence("old").after(minute).wants("").is("old", api.NodeUnreachable).remove("old").after(second).wants(freed)
		},
		"an answer, until the machine goes off": func(w *world) {
			w.db(ebs).cache("old", "cache").remove("old")
			for range 10 {
				w.after(minute).wants("MachineStillRunning MachineStillRunning").is("old", api.NodeAlive)
			}
			w.silence("old").after(45 * second).wants("RecreateClaim(GraceNotOver) DetachVolume(GraceNotOver)").after(10 * second).wants("RecreateClaim(GraceNotOver) " + freed)
		},
		"a late answer beats the silence": func(w *world) {
			w.cache("old", "cache").lose("old").after(4 * minute).reconnect("old").after(2 * minute).wants("MachineStillRunning")
		},
		"so does one that came while Unmoor was down": func(w *world) {
			w.db(ebs).silence("old").after(minute).remove("old").after(5 * second).wants(freed)
			w.down = true
			w.reconnect("old").after(minute).silence("old").after(minute).restart()
			w.down = false
			w.after(20 * second).wants(asking).after(minute).wants(freed)
		},
		"a probe that cannot be made is no silence": func(w *world) {
			w.noProbes = true
			w.db(ebs).lose("old").after(10 * minute).wants(asking)
		},
		"nor is a time when no kubelet is heard": func(w *world) {
			w.db(ebs).lose("old").after(15*second).silence("n0", "n1", "n2", "n3").after(30 * second).wants(asking)
			w.reconnect("n0", "n1", "n2", "n3").after(30 * second).wants(asking).after(30 * second).wants(freed)
		},
		"a kubelet whose clock is behind still answers": func(w *world) {
			w.db(ebs).lose("old").after(5 * second)
			for range 10 {
				w.lease("old", new(metav1.NewMicroTime(w.now.Add(-time.Hour))))
				w.after(10 * second).wants("MachineStillRunning")
			}
		},
		"the cloud sees it run": func(w *world) {
			w.db(ebs).lose("old").after(minute).outage("old", cloudSays(api.PowerRunning)).wants("MachineStillRunning").outage("old", sayOff).wants("MachineStillRunning")
		},
		"a word does not spare the question": func(w *world) {
			w.db(ceph).remove("old").after(second).outage("old", sayOff).after(2 * minute).wants("MachineStillRunning")
			w.silence("old").after(2*minute).wants("DetachIsNoFence").outage("old", sayOff).wants(freed)
		},
		"a dry run asks nobody": func(w *world) {
			w.settings.DryRun = true
			if w.db(ebs).lose("old").after(minute).wants("DetachVolume(DryRun)"); w.view.NodeLeases["old"] != nil {
				w.Error("it made a Lease")
			}
		},
	})
}

func TestWhatIsDetachedFromAGoneNode(t *testing.T) {
	inline := func(source corev1.VolumeSource) func(*world) {
		return func(w *world) {
			pod := newPod("old", "db", "data")
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "inline", VolumeSource: source})
			w.db(ebs).put(cluster.Trim(pod))
		}
	}
	for name, test := range map[string]struct {
		stage func(*world)
		want  string
	}{
		"a fenced disk":              {func(w *world) { w.db(ebs).pod("old", "stateless") }, freed},
		"its pod is already deleted": {func(w *world) { w.disk("old", "data", ebs) }, "disk:data"},
		"its detach has begun": {func(w *world) {
			w.disk("old", "data", ebs).view.Attachments["data"].DeletionTimestamp = new(metav1.Now())
		}, ""},
		"a live node":                      {func(w *world) { w.disk("n0", "data", ebs).pod("n0", "db", "data") }, ""},
		"a detach that is no fence":        {func(w *world) { w.db(ceph) }, "DetachIsNoFence"},
		"a disk with several writers":      {func(w *world) { w.disk("old", "data", ebs, shared).pod("old", "db", "data") }, "DetachIsNoFence"},
		"no attacher would detach it":      {func(w *world) { w.db(ebs).view.Attachments["data"].Finalizers = nil }, "DetachIsNoFence"},
		"storage without an attachment":    {func(w *world) { w.claim("nfs", nfs).pod("old", "db", "nfs") }, ""},
		"such storage beside a disk":       {func(w *world) { w.db(ebs).claim("nfs", nfs, shared).pod("old", "db", "data", "nfs") }, "NoAttachment"},
		"once only its successor shows it": {func(w *world) { w.disk("old", "data", ebs).claim("nfs", nfs).pod("n0", "db", "data", "nfs") }, "NoAttachment"},
		"mounted read-only": {func(w *world) {
			pod := newPod("old", "db", "data", "nfs")
			pod.Spec.Volumes[1].PersistentVolumeClaim.ReadOnly = true
			w.db(ebs).claim("nfs", nfs).put(pod)
		}, freed},
		"a pod that shares a disk with such a pod": {func(w *world) {
			w.db(ebs).claim("nfs", nfs).pod("old", "web", "data", "nfs").disk("old", "other", ebs)
		}, "NoAttachment disk:other"},
		"an inline LUN":            {inline(corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{}}), "NoAttachment"},
		"an inline share":          {inline(corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nas"}}), "NoAttachment"},
		"one that is read-only":    {inline(corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "secrets-store.csi.k8s.io", ReadOnly: new(true)}}), freed},
		"a volume without a claim": {func(w *world) { clear(w.disk("old", "data", ebs).view.Claims) }, ""},
		"ignored":                  {func(w *world) { w.db(ebs).annotate("data", pins.OnNodeLoss, "ignore") }, ""},
		"a misspelt annotation":    {func(w *world) { w.db(ebs).annotate("data", pins.OnNodeLoss, "Ignore") }, ""},
		"one of a pod's claims is ignored": {func(w *world) {
			w.db(ebs).disk("old", "log", ebs).pod("old", "db", "data", "log").annotate("log", pins.OnNodeLoss, "ignore")
		}, "ClaimExcluded"},
		"another namespace":   {func(w *world) { w.db(ebs).settings.Namespaces = labels.SelectorFromSet(labels.Set{"a": "b"}) }, ""},
		"another pod's claim": {func(w *world) { w.db(ebs).disk("old", "other", ebs).settings.Claims = []cluster.Key{inApps("data")} }, freed},
		"switched off":        {func(w *world) { w.db(ebs).settings.Disabled = []pins.Action{pins.DetachVolume} }, "ActionDisabled"},
		"paused":              {func(w *world) { w.db(ebs).and(pause) }, "DetachVolume(Paused)"},
		"a person asks":       {func(w *world) { w.db(ceph).settings.MachineIsOff = true }, freed},
	} {
		t.Run(name, func(t *testing.T) { newWorld(t).and(test.stage).lose("old").after(minute).wants(test.want) })
	}
}

func TestANodeThatStays(t *testing.T) {
	down := func(w *world) *world { return w.silence("old").after(minute) }
	play(t, map[string]func(*world){
		"silence alone": func(w *world) { down(w.db(ebs).cache("old", "cache")).after(10 * minute).wants("") },
		"pins to Nodes that are silent, cordoned or well": func(w *world) {
			for _, node := range []string{"old", "n0", "n1"} {
				w.claim(node, nfs, shared, pinnedTo(node)).put(objects.ClaimOn("apps", "unbound-"+node, "class", node))
			}
			down(w.cordon("n0")).after(10 * minute).wants("").remove("old").after(minute).wants("RewriteAffinity StripSelectedNode")
		},
		"a stopped instance": func(w *world) {
			down(w.db(ebs)).taint("old", shutdown).after(second).wants(tainted).is("old", api.NodeOff)
		},
		"with no claim": func(w *world) { down(w).taint("old", shutdown).after(second).wants("") },
		"a detach that no attacher has answered": func(w *world) {
			attachment := w.disk("old", "data", ebs).view.Attachments["data"]
			attachment.DeletionTimestamp = new(metav1.Now())
			if down(w).taint("old", corev1.TaintNodeOutOfService).after(second); len(w.All) != 1 || !w.All[0].Due() || w.All[0].Disks == nil {
				w.Errorf("the attacher's pod is not looked for: %+v", w.All)
			}
			attachment.Status.DetachError = &storagev1.VolumeError{Message: "busy"}
			if w.after(second); w.All != nil {
				w.Errorf("an attacher that works is looked for: %+v", w.All)
			}
		},
		"a Terminating claim": func(w *world) {
			w.db(ebs).view.Claims[inApps("data")].DeletionTimestamp = new(metav1.Now())
			down(w).taint("old", shutdown).after(second).wants(tainted)
		},
		"an ignored claim keeps the taint off, but not the others' detach": func(w *world) {
			down(w.db(ebs).disk("old", "other", ebs).annotate("other", pins.OnNodeLoss, "ignore")).taint("old", shutdown).after(second).wants("ClaimExcluded " + freed)
		},
		"it may be hibernated": func(w *world) {
			down(w.db(ebs).claim("nfs", nfs).pod("old", "web", "nfs")).taint("old", shutdown).after(second).wants("ShutdownUnproven " + freed + " ShutdownUnproven")
			w.outage("old", cloudSays(api.PowerStopped)).wants("ShutdownUnproven "+freed+" ShutdownUnproven").outage("old", cloudSays(api.PowerTerminated)).wants(tainted + " pod:web")
		},
		"Azure's taint is no proof": func(w *world) {
			w.db(ebs).edit("old", func(node *corev1.Node) { node.Spec.ProviderID = "azure:///subscriptions/s/virtualMachines/i-0" })
			down(w).taint("old", shutdown).after(minute).wants("ShutdownUnproven")
		},
		"nor is a taint that the kubelet has outlived, even after a restart": func(w *world) {
			down(w.db(ebs)).taint("old", shutdown).after(second).wants(tainted).reconnect("old").after(minute).wants("")
			down(w.restart()).after(minute).wants("ShutdownUnproven")
		},
		"nor one that the cloud contradicts": func(w *world) {
			down(w.db(ebs)).taint("old", shutdown).outage("old", cloudSays(api.PowerRunning)).wants("ShutdownUnproven")
		},
		"someone else's taint is gone on from, and stays": func(w *world) {
			down(w.db(ceph)).taint("old", corev1.TaintNodeOutOfService).after(second).wants(freed).reconnect("old").after(minute).wants("")
			if down(w).wants(""); w.Returned() != nil {
				w.Error("it is to be lifted")
			}
		},
		"a taint that comes early in a node's second outage": func(w *world) {
			down(w.db(ebs)).reconnect("old").after(minute).silence("old").after(20*second).taint("old", corev1.TaintNodeOutOfService)
			w.after(minute).is("old", api.NodeOff).wants(freed)
		},
		"a word lapses when the node returns, and the taint is lifted": func(w *world) {
			down(w.db(ceph)).outage("old", sayOff).wants(tainted)
			w.edit("old", func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService, Value: "unmoor"}}
			})
			if w.after(second).wants(freed); w.Returned() != nil {
				w.Error("it is lifted while the machine is off")
			}
			if w.and(pause).reconnect("old").after(10 * second); len(w.Returned()) != 1 {
				w.Error("it is not lifted")
			}
			down(w).is("old", api.NodeUnreachable)
		},
		"local data goes a release grace after the proof": func(w *world) {
			down(w.cache("old", "cache")).after(10*minute).outage("old", sayOff).after(4 * minute).wants("RecreateClaim(GraceNotOver)").after(minute).wants("RecreateClaim")
			if cause := w.All[0].Cause; !strings.HasSuffix(cause, "node old, whose machine is off.") {
				w.Errorf("the cause is %q", cause)
			}
		},
		"the owner accepts the risk": func(w *world) {
			w.db(ebs).annotate("data", pins.FailoverAfter, "2m").disk("old", "other", ebs).pod("old", "other", "other")
			down(w).after(55*second).wants("DetachVolume(GraceNotOver)").after(15*second).wants(freed).is("old", api.NodeUnreachable)
		},
		"from the last heartbeat, though Kubernetes notices later": func(w *world) {
			w.db(ebs).annotate("data", pins.FailoverAfter, "2m").after(minute).silence("old")
			w.after(w.renewed["old"].Add(119 * second).Sub(w.now)).wants("DetachVolume(GraceNotOver)").after(second).wants(freed)
		},
		"but not without a fence": func(w *world) {
			down(w.db(ceph).annotate("data", pins.FailoverAfter, "1m")).after(5 * minute).wants("DetachIsNoFence")
		},
		"nor for the time that no kubelet was heard": func(w *world) {
			w.db(ebs).annotate("data", pins.FailoverAfter, "2m").silence("old", "n0", "n1", "n2", "n3").after(10 * minute).wants("MostNodesGone")
			w.reconnect("n0", "n1", "n2", "n3").after(100 * second).wants("DetachVolume(GraceNotOver)").after(40 * second).wants(freed)
		},
	})
}

func TestAPinThatIsTheOnlyFence(t *testing.T) {
	const stays = "PinIsOnlyFence"
	share := func(w *world) *world { return w.claim("nfs", nfs, pinnedTo("old")).pod("old", "db", "nfs") }
	end := func(w *world, name string, state corev1.ContainerState) *world {
		pod := newPod("old", name, "nfs")
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{State: state}}}
		return w.put(pod)
	}
	terminated, running := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	deletedByCloud := func(outage *api.NodeOutage) { outage.Status.DeletedByCloud = true }
	play(t, map[string]func(*world){
		"a cut-off machine may still write": func(w *world) {
			share(w).lose("old").after(10*minute).wants(stays).outage("old", sayOff).wants("RewriteAffinity pod:db")
		},
		"a stopped one may wake": func(w *world) {
			share(w).silence("old").after(minute).taint("old", shutdown).remove("old").after(minute).wants(stays + " ShutdownUnproven")
		},
		"many writers need no fence": func(w *world) {
			w.claim("nfs", nfs, pinnedTo("old"), shared).lose("old").after(11 * second).wants("RewriteAffinity")
		},
		"unpin waits for the kubelet": func(w *world) {
			share(w).view.Volumes["nfs"].Annotations = map[string]string{pins.OnNodeLoss: pins.Unpin}
			w.lose("old").after(20 * second).wants("RewriteAffinity(AwaitsSilence)").after(30 * second).wants("RewriteAffinity")
		},
		"after a drain, though the machine runs and Unmoor restarts": func(w *world) {
			end(share(w), "db", terminated).remove("old").after(second).restart().after(minute).wants("RewriteAffinity")
		},
		"a pod that was only marked as failed": func(w *world) { end(share(w), "db", running).lose("old").after(minute).wants(stays) },
		"a pod since then": func(w *world) {
			end(end(share(w), "db", terminated).pod("old", "db", "nfs"), "db", running).lose("old").after(minute).wants(stays)
		},
		"one of two pods": func(w *world) {
			end(end(share(w).pod("old", "web", "nfs"), "web", running), "db", terminated).lose("old").after(minute).wants(stays)
		},
		"a pod that ended before Unmoor began": func(w *world) {
			end(w.claim("nfs", nfs, pinnedTo("old")), "job", terminated).lose("old").after(minute).wants(stays)
		},
		"the cloud's controller deleted the Node": func(w *world) {
			share(w).silence("old").after(minute).remove("old").after(11*second).wants(stays).outage("old", deletedByCloud).wants("RewriteAffinity pod:db")
		},
		"an Event about a Node that never fell silent": func(w *world) { share(w).lose("old").after(minute).outage("old", deletedByCloud).wants(stays) },
		"a later loss of the name inherits nothing": func(w *world) {
			share(w).lose("old").after(minute).outage("old", sayOff).wants("RewriteAffinity pod:db").join("old").after(minute).wants("").lose("old").after(minute).wants(stays)
		},
		"even if Unmoor never decided in between": func(w *world) {
			share(w).lose("old").after(minute).outage("old", sayOff).join("old").lose("old").after(minute).wants(stays)
		},
	})
}
