package findings

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

// scenario is a change to the healthy world, and the one finding that it gives. No reason means none.
type scenario struct {
	name   string
	change func(*world)
	reason string
	// says is part of the message, and command the start of the command.
	says, command string
}

func (s scenario) check(t *testing.T, found []Finding) {
	t.Helper()
	if s.reason == "" && len(found) == 0 {
		return
	}
	if len(found) != 1 {
		t.Fatalf("want the reason %q, got %+v", s.reason, found)
	}
	got := found[0]
	if got.Reason != s.reason || !strings.Contains(got.Message, s.says) || !strings.HasPrefix(got.Command, s.command) || (got.Command == "") != (s.command == "") {
		t.Errorf("got  %s: %s\n     %s\nwant %s: %s\n     %s", got.Reason, got.Message, got.Command, s.reason, s.says, s.command)
	}
}

const n1IsOff = "unmoor fix node/n1 --machine-is-off"

var withNode = []scenario{
	{"healthy", func(*world) {}, "", "", ""},
	{"Terminating on an unreachable node", func(w *world) {
		own(w.pod, "StatefulSet", "db")
		w.terminating()
		setReady(w.n1, corev1.ConditionUnknown)
	},
		ReasonStuckOnNode, "StatefulSet db makes no successor", n1IsOff},
	{"the same with local data, which the taint would not free", func(w *world) { w.localOn("n1"); w.terminating(); setReady(w.n1, corev1.ConditionUnknown) },
		ReasonStuckOnNode, "bring the node back", n1IsOff},
	{"the same, tainted and held by a finalizer", func(w *world) {
		w.terminating()
		setReady(w.n1, corev1.ConditionUnknown)
		w.n1.Spec.Taints[0].Key, w.pod.Finalizers = corev1.TaintNodeOutOfService, []string{"example.com/backup"}
	}, ReasonStuckOnNode, "example.com/backup", n1IsOff},
	{"held by a replica of a Deployment whose name would be a flag", func(w *world) {
		w.starting("n2")
		w.add(own(newPod("holder", "n1"), "ReplicaSet", "--all-1"))
		own(w.pod, "ReplicaSet", "--all-1")
	}, ReasonVolumeHeld, "Stop that pod", ""},
	{"Terminating where the kubelet still reports", func(w *world) { w.terminating(); setReady(w.n1, corev1.ConditionFalse) }, ReasonStuckOnNode, "the machine runs", ""},
	{"not yet evicted from an unreachable node", func(w *world) { setReady(w.n1, corev1.ConditionUnknown) }, ReasonNodeDown, "n1, which is unreachable", n1IsOff},
	{"running on a node that reports itself not ready", func(w *world) { setReady(w.n1, corev1.ConditionFalse) }, "", "", ""},
	{"on a deleted node", func(w *world) { w.remove(w.n1) }, ReasonNodeDeleted, "DetachVolume has not been done yet. This happens once the node has been gone for 10s (--node-gone-grace). " +
		"Unmoor first checks that the kubelet of n1 sends no heartbeat", "unmoor fix db -n apps"},
	{"on a deleted node whose kubelet answers", func(w *world) { w.remove(w.n1); w.answering() }, ReasonNodeDeleted, "Restart the kubelet on n1", ""},
	{"on a node that is only reported as silent", func(w *world) { setReady(w.n1, corev1.ConditionUnknown); w.answering() }, "", "", ""},
	{"on a silent node, from which it could fail over", func(w *world) { setReady(w.n1, corev1.ConditionUnknown) }, ReasonNodeDown, pins.FailoverAfter, n1IsOff},
	{"on a silent node, and it asks to", func(w *world) { setReady(w.n1, corev1.ConditionUnknown); w.failoverAfter("1m") }, ReasonNodeDown, "DetachVolume has not been done", n1IsOff},
	{"on a stopped instance", func(w *world) {
		w.onEKS()
		setReady(w.n1, corev1.ConditionUnknown)
		w.n1.Spec.Taints[0].Key = "node.cloudprovider.kubernetes.io/shutdown"
	}, ReasonNodeDown, "marked its machine as stopped", n1IsOff},
	{"its disk was wiped", func(w *world) { w.wiped() }, pins.ReasonLocalData, `"/mnt/ssd" does not exist`, "unmoor fix db -n apps --give-up-data"},
	{"on a deleted node, with nothing to detach", func(w *world) { w.remove(w.n1, w.attachment) }, ReasonNodeDeleted, "n1 was deleted", ""},
	{"within its grace period", func(w *world) { w.pod.DeletionTimestamp = new(metav1.NewTime(now.Add(time.Hour))) }, "", "", ""},
	{"past its grace period", func(w *world) { w.terminating() }, ReasonStuckTerminating, "kubelet", ""},

	{"just scheduled", func(w *world) { w.starting("n1"); w.justNow(); w.attachment.Status.Attached = false }, "", "", ""},
	{"just moved, while the old node unmounts", func(w *world) { w.starting("n2"); w.justNow() }, "", "", ""},
	{"the old node never unmounts", func(w *world) { w.starting("n2") }, ReasonAwaitsDetach, "has not reported it unmounted", ""},
	{"attached to a gone node", func(w *world) { w.starting("n2"); w.justNow(); w.remove(w.n1) }, ReasonAwaitsDetach, "DetachVolume has not been done", "unmoor fix db -n apps"},
	{"attached to a gone node by a driver that is no fence", func(w *world) { w.starting("n2"); w.remove(w.n1); w.volume.Spec.CSI.Driver = "csi.example.com" },
		ReasonAwaitsDetach, "six minutes", n1IsOff},
	{"attached to a gone node, with the detach switched off", func(w *world) {
		w.starting("n2")
		w.remove(w.n1)
		w.settings.Disabled = []pins.Action{pins.DetachVolume}
	},
		ReasonAwaitsDetach, "--detach-from-gone-nodes=false", ""},
	{"attached to an unreachable node", func(w *world) { w.starting("n2"); setReady(w.n1, corev1.ConditionUnknown) }, ReasonAwaitsDetach, "unreachable", n1IsOff},
	{"a shared volume waits for no detach", func(w *world) {
		w.starting("n2")
		w.justNow()
		w.remove(w.n1)
		w.volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	}, "", "", ""},
	{"the detach fails", func(w *world) {
		w.starting("n2")
		w.attachment.Status.DetachError = &storagev1.VolumeError{Message: "UnauthorizedOperation"}
	}, ReasonDetachFailing, "UnauthorizedOperation", ""},
	{"the detach is not answered", func(w *world) { w.starting("n2"); w.attachment.DeletionTimestamp = &hourAgo }, ReasonDetachFailing, "No pod of the driver's controller", ""},
	{"the attach fails", func(w *world) {
		w.starting("n1")
		w.attachment.Status = storagev1.VolumeAttachmentStatus{AttachError: &storagev1.VolumeError{Message: "AttachmentLimitExceeded"}}
	}, ReasonAttachFailing, "AttachmentLimitExceeded", ""},
	{"the attach is not answered", func(w *world) { w.starting("n1"); w.attachment.Status.Attached = false }, ReasonAttachFailing, "No pod of the driver's controller", ""},
	{"a rollout's old pod has the disk", func(w *world) {
		w.starting("n2")
		own(w.pod, "ReplicaSet", "my-web-b")
		w.add(own(newPod("old", "n1"), "ReplicaSet", "my-web-a"))
	}, ReasonVolumeHeld, "pod old uses it on node n1", "kubectl patch deployment my-web -n apps"},
	{"another replica has it", func(w *world) {
		w.starting("n2")
		own(w.pod, "ReplicaSet", "web-a")
		w.add(own(newPod("first", "n1"), "ReplicaSet", "web-a"))
	}, ReasonVolumeHeld, "Both are replicas", "kubectl scale deployment web -n apps --replicas=1"},
	{"a stranger has it", func(w *world) { w.starting("n2"); w.add(newPod("backup", "n1")) }, ReasonVolumeHeld, "pod backup", ""},
	{"the mount fails", func(w *world) {
		w.starting("n1")
		w.event(w.pod, "kubelet", "FailedMount", "bad superblock", time.Minute)
	}, ReasonMountFailing, "bad superblock", ""},
	{"an earlier pod of that name failed to mount", func(w *world) {
		w.starting("n1")
		w.event(w.pod, "kubelet", "FailedMount", "bad superblock", time.Minute).InvolvedObject.UID = "earlier"
	}, ReasonNotStarted, "no volume, attachment or Event", ""},
	{"mounted at last, and pulling a large image", func(w *world) {
		w.starting("n1")
		w.event(w.pod, "kubelet", "FailedMount", "timed out", 9*time.Minute)
		w.event(w.pod, "kubelet", "Pulling", "", 5*time.Minute)
	}, "", "", ""},
	{"the image is missing", func(w *world) {
		w.starting("n1")
		w.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	}, "", "", ""},
	{"the network fails", func(w *world) { w.starting("n1"); w.event(w.pod, "kubelet", "FailedCreatePodSandBox", "no IP", 0) }, ReasonNotStarted, "no IP", ""},
	{"the driver is not on the node", func(w *world) { w.starting("n1"); w.onEKS(); w.csiNode.Spec.Drivers = nil }, ReasonDriverMissing, ebs, "eksctl create addon"},
	{"assigned outside the disk's zone", func(w *world) { w.starting("n1"); w.remove(w.attachment); w.inZone("b") }, ReasonWrongNode, "topology.kubernetes.io/zone in b", ""},
	{"a new machine has the name", func(w *world) { w.starting("n1"); w.localOn("n1"); w.n1.CreationTimestamp = hourAgo }, ReasonOlderThanNode, "2026-12-01T11:00:00Z", ""},
	{"nodeName bypassed the scheduler", func(w *world) { w.starting("n1"); w.unbound("") }, ReasonCannotBind, "bypassed",
		"kubectl annotate pvc data -n apps volume.kubernetes.io/selected-node=n1"},
	{"assigned, and its claim is missing", func(w *world) { w.starting("n1"); w.remove(w.claim) }, plan.ReasonClaimMissing, "claim data", ""},
	{"assigned, and its class is missing", func(w *world) { w.starting("n1"); w.unbound(""); w.remove(w.class) }, plan.ReasonClassMissing, "gp3", ""},
	{"assigned, and its volume is missing", func(w *world) { w.starting("n1"); w.remove(w.volume) }, plan.ReasonVolumeMissing, "volume pv", ""},
}

func inEmptyZone(w *world) { w.pending(); w.inZone("b") }

var withoutNode = []scenario{
	{"about to be placed", func(w *world) { w.pending(); w.justNow() }, "", "", ""},
	{"gated", func(w *world) {
		inEmptyZone(w)
		w.pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}}
	}, "", "", ""},
	{"without a claim", func(w *world) { w.pending(); w.pod.Spec.Volumes = nil; objects.Requesting("64", "1Gi")(w.pod) }, "", "", ""},
	{"no node in the zone", inEmptyZone, ReasonNoNodeInZone, "Volume pv is in zone b, which has no node. Add a node in b.", ""},
	{"the same on EKS", func(w *world) { inEmptyZone(w); w.onEKS() }, ReasonNoNodeInZone, "EKS node group workers", "aws autoscaling describe-auto-scaling-groups"},
	{"the zone's node is cordoned", func(w *world) {
		inEmptyZone(w)
		w.n2.Labels[corev1.LabelTopologyZone], w.n2.Spec.Unschedulable = "b", true
	},
		ReasonNoNodeInZone, "n2 is cordoned", "kubectl uncordon n2"},
	{"the zone is named by the volume's label", func(w *world) {
		w.pending()
		w.volume.Spec.NodeAffinity, w.volume.Labels = nil, map[string]string{corev1.LabelTopologyZone: "b__c"}
	}, ReasonNoNodeInZone, "zone b or c", ""},
	{"the zone's nodes are full", func(w *world) { w.pending(); w.onEKS(); w.remove(w.n2); w.add(filler("n1")) }, plan.ReasonNoRoom, "node n1", "aws eks update-nodegroup-config"},
	{"a replica has the zone, so no pool would help", func(w *world) {
		w.pending()
		w.onEKS()
		peer := filler("n1")
		objects.OnePerNode("db")(w.pod)
		peer.Labels, w.pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey = w.pod.Labels, corev1.LabelTopologyZone
		w.add(peer)
	}, plan.ReasonPodAntiAffinity, "apps/filler", ""},
	{"the pod asks for another zone than its disk's", func(w *world) { inEmptyZone(w); w.onEKS(); objects.Selecting(corev1.LabelTopologyZone, "a")(w.pod) },
		plan.ReasonConflictingRules, "volume pv", ""},
	{"the scheduler goes on refusing it", func(w *world) { w.pending() }, plan.ReasonSchedulerRefuses, "0/2 nodes are available", ""},
	{"its selected node is down", func(w *world) { w.pending(); w.unbound("n1"); setReady(w.n1, corev1.ConditionUnknown) },
		plan.ReasonTiedToNode, "chooses again", "kubectl annotate pvc data -n apps volume.kubernetes.io/selected-node-"},
	{"its local volume's node is down", func(w *world) { w.pending(); w.localOn("n1"); setReady(w.n1, corev1.ConditionUnknown) }, plan.ReasonTiedToNode, "--give-up-data", n1IsOff},
	{"a node is coming", func(w *world) {
		inEmptyZone(w)
		w.event(w.pod, "cluster-autoscaler", "TriggeredScaleUp", "b 0->1", time.Minute)
	}, "", "", ""},
	{"it never came", func(w *world) {
		inEmptyZone(w)
		w.event(w.pod, "cluster-autoscaler", "TriggeredScaleUp", "b 0->1", 20*time.Minute)
	},
		ReasonNoNodeInZone, `the pod still waits: "b 0->1"`, ""},
	{"Unmoor's own Event is no other autoscaler's", func(w *world) { inEmptyZone(w); w.event(w.pod, "unmoor", "TriggeredScaleUp", "", 0) }, ReasonNoNodeInZone, "", ""},
	{"none will come", func(w *world) {
		inEmptyZone(w)
		w.event(w.pod, "cluster-autoscaler", "TriggeredScaleUp", "a 2->3", 5*time.Minute)
		w.event(w.pod, "cluster-autoscaler", "NotTriggerScaleUp", "max node group size reached", time.Minute)
	}, ReasonNoNodeInZone, `Cluster Autoscaler adds no node: "max node group size reached"`, ""},
	{"Karpenter refuses", func(w *world) {
		inEmptyZone(w)
		w.event(w.pod, "karpenter", "FailedScheduling", "incompatible requirements", time.Minute)
		w.event(w.pod, "default-scheduler", "FailedScheduling", "0/2 nodes", 0)
	}, ReasonNoNodeInZone, `Karpenter adds no node: "incompatible requirements"`, ""},
	{"so does EKS Auto Mode", func(w *world) {
		inEmptyZone(w)
		w.event(w.pod, "eks-auto-mode/compute", "FailedScheduling", "incompatible requirements", time.Minute)
	}, ReasonNoNodeInZone, `Karpenter adds no node: "incompatible requirements"`, ""},
	{"its group is backed off", func(w *world) {
		inEmptyZone(w)
		w.options.Plan.AutoscalerNamespace = "autoscaling"
		w.add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "autoscaling", Name: cluster.StatusConfigMapName}, Data: map[string]string{
			"status": "nodeGroups:\n- name: spot-b\n  scaleUp: {status: Backoff, backoffInfo: {errorMessage: no capacity}}"}})
	}, ReasonNoNodeInZone, `spot-b as backed off: "no capacity"`, ""},
	{"a view without the pod's companions believes the scheduler", func(w *world) {
		w.pending()
		w.options.OnlyClaimPods = true
		w.pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "cache"}}}}}}
	}, plan.ReasonSchedulerRefuses, "0/2 nodes are available", ""},

	{"being provisioned", func(w *world) { w.pending(); w.justNow(); w.unbound("n1") }, "", "", ""},
	{"the provisioner is silent", func(w *world) { w.pending(); w.unbound("n1") }, ReasonProvisionerSilent, ebs, ""},
	{"the provisioner is absent", func(w *world) { w.pending(); w.unbound("n1"); w.onEKS(); w.csiNode.Spec.Drivers = nil }, ReasonProvisionerMissing, ebs, "eksctl create addon"},
	{"the same for a class that binds at once", func(w *world) {
		w.pending()
		w.unbound("")
		w.class.VolumeBindingMode, w.csiNode.Spec.Drivers = nil, nil
	},
		ReasonProvisionerMissing, ebs, ""},
	{"a provisioner that is no CSI driver is never called absent", func(w *world) { w.pending(); w.unbound("n1"); w.class.Provisioner = "rancher.io/local-path" },
		ReasonProvisionerSilent, "rancher.io/local-path", ""},
	{"the provisioner fails", func(w *world) {
		w.pending()
		w.unbound("n1")
		w.event(w.claim, ebs, "ProvisioningFailed", "KMS key is disabled", 30*time.Minute)
	},
		ReasonProvisioningFailing, "KMS key is disabled", ""},
	{"it names a Released volume", func(w *world) { w.pending(); w.released() }, ReasonVolumeReleased, "claimRef", "kubectl patch pv pv"},
	{"which its policy deletes", func(w *world) {
		w.pending()
		w.released()
		w.volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	}, ReasonVolumeReleased, "may be gone", ""},
	{"its static volume was Released", func(w *world) {
		w.pending()
		w.released()
		w.claim.Spec.VolumeName, w.class.Provisioner = "", "kubernetes.io/no-provisioner"
	}, ReasonVolumeReleased, "would suit it", "kubectl patch pv pv"},
	{"it names the volume of a live claim", func(w *world) {
		w.pending()
		other := objects.Claim("shop", "orders", "gp3")
		other.UID, w.volume.Spec.ClaimRef = "other", &corev1.ObjectReference{Namespace: "shop", Name: "orders", UID: "other"}
		w.add(other)
	}, ReasonCannotBind, "shop/orders", ""},
	{"it names a volume of another class", func(w *world) {
		w.pending()
		w.volume.Spec.ClaimRef, w.volume.Spec.StorageClassName, w.claim.Status.Phase = nil, "gp2", corev1.ClaimPending
	}, ReasonCannotBind, `"gp2"`, ""},

	{"a strip is due", func(w *world) { w.pending(); w.unbound("gone") }, ReasonAwaitsRepair, "StripSelectedNode has not been done", "unmoor fix db -n apps"},
	{"a rewrite is under way", func(w *world) {
		w.pending()
		w.pinnedTo("gone")
		w.add(&api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: api.VolumeRepairSpec{Claim: api.ClaimReference{UID: w.claim.UID}},
			Status: api.VolumeRepairStatus{Message: "still attached"}})
	}, ReasonAwaitsRepair, "still attached", "unmoor fix db -n apps"},
	{"paused", func(w *world) {
		w.pending()
		w.pinnedTo("gone")
		w.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "own", Annotations: map[string]string{pins.PausedAnnotation: "true"}}})
	}, pins.HoldPaused, "waits while Unmoor is paused", "kubectl annotate namespace own unmoor.io/paused-"},
	{"local data is lost", func(w *world) { w.pending(); w.localOn("gone") }, pins.ReasonLocalData, "gone", "unmoor fix db -n apps --give-up-data"},
	{"only the pin fences it", func(w *world) {
		w.pending()
		w.pinnedTo("gone")
		w.volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{ISCSI: &corev1.ISCSIPersistentVolumeSource{TargetPortal: "san.example"}}
	}, pins.ReasonPinIsOnlyFence, "", "unmoor fix db -n apps --unpin"},
	{"an unknown driver gets no command", func(w *world) { w.pending(); w.pinnedTo("gone"); w.volume.Spec.CSI.Driver = "csi.example.com" }, pins.ReasonUnknownDriver, "", ""},
}

func TestStuckPods(t *testing.T) {
	for _, s := range slices.Concat(withNode, withDependencies, withManyPods, withoutNode, atFault) {
		t.Run(s.name, func(t *testing.T) {
			w := newWorld()
			s.change(w)
			s.check(t, Diagnose(w.decide(w.view(), now), w.options).Stuck)
		})
	}
}

func keep(w *world, node string) {
	w.localOn(node)
	w.released()
	w.volume.Labels, w.volume.Annotations = map[string]string{pins.KeptLabel: "true"}, map[string]string{pins.KeptFor: "apps/data"}
}

func onSpot(w *world) { w.n1.Labels["eks.amazonaws.com/capacityType"] = "SPOT" }

var risks = []scenario{
	{"healthy", func(w *world) { w.localOn("n1") }, "", "", ""},
	{"a node that is back with Unmoor's taint", func(w *world) { w.n1.Spec.Taints = []corev1.Taint{nodestate.OutOfService} }, ReasonStillTainted, "n1 is Ready again", "unmoor fix node/n1"},
	{"a network disk on a spot node", onSpot, "", "", ""},
	{"local data on a spot node", func(w *world) { w.localOn("n1"); onSpot(w) }, ReasonLocalDataOnSpot, "apps/data", ""},
	{"which its class calls a cache", func(w *world) {
		w.localOn("n1")
		onSpot(w)
		w.class.Annotations = map[string]string{pins.OnNodeLoss: pins.Recreate}
	}, "", "", ""},
	{"running on a younger node", func(w *world) { w.localOn("n1"); w.n1.CreationTimestamp = hourAgo }, ReasonOlderThanNode, "n1", ""},
	{"Released on a gone node", func(w *world) { w.localOn("n9"); w.released() }, ReasonReleasedOfGone, "n9", "kubectl delete pv pv"},
	{"the same of a driver that may react", func(w *world) { w.pinnedTo("n9"); w.released(); w.volume.Spec.CSI.Driver = "io.openebs.csi-mayastor" }, ReasonReleasedOfGone, "n9", ""},
	{"Released on a live node", func(w *world) { w.localOn("n1"); w.released() }, "", "", ""},
	{"kept", func(w *world) { keep(w, "n9") }, ReasonKept, "apps/data", ""},
	{"kept, and its node is back", func(w *world) { keep(w, "n1") }, ReasonKeptNodeReturned, "n1 is back", "unmoor restore pv"},
	{"but not its claim", func(w *world) { keep(w, "n1"); w.remove(w.claim) }, ReasonKept, "no longer exists", ""},
	{"which a restore has deleted", func(w *world) { keep(w, "n1"); w.remove(w.claim); w.volume.Annotations[pins.RestoringClaim] = "{}" },
		ReasonKeptNodeReturned, "n1 is back", "unmoor restore pv"},
	{"its disk was missing, and its claim has gone", func(w *world) { keep(w, "n1"); w.remove(w.claim); w.volume.Annotations[pins.MissingOn] = "n1" },
		ReasonKept, "node n1. That claim no longer exists", ""},
	{"set aside by a restore", func(w *world) { keep(w, "n1"); w.volume.Annotations[pins.SetAsideFor] = "old" }, ReasonKept, "was restored", ""},
	{"a Node held by a finalizer", func(w *world) {
		w.n2.DeletionTimestamp, w.n2.Finalizers = &hourAgo, []string{"karpenter.sh/termination"}
	}, ReasonNodeFinalizers, "karpenter.sh/termination", ""},
	{"a Node that drains", func(w *world) {
		w.n2.DeletionTimestamp, w.n2.Finalizers = new(metav1.NewTime(now)), []string{"karpenter.sh/termination"}
	}, "", "", ""},
	{"a claim held by a finalizer", func(w *world) {
		w.claim.DeletionTimestamp, w.claim.Finalizers = &hourAgo, []string{"example.com/snapshot"}
	}, ReasonClaimFinalizers, "example.com/snapshot", ""},
	{"undecodable", func(w *world) {
		w.add(&api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{Name: "r"}, DecodeError: "bad quantity"})
	}, ReasonUndecodable, "bad quantity", "kubectl edit volumerepair r"},
	{"an undecodable outage", func(w *world) {
		w.add(&api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: "stored"}, DecodeError: "bad time"})
	}, ReasonUndecodable, "bad time", "kubectl edit nodeoutage n1"},
	{"kept, since its disk was missing", func(w *world) { keep(w, "n1"); w.volume.Annotations[pins.MissingOn] = "n1" }, ReasonKept, "missing on node n1", ""},

	{"a misspelled annotation", func(w *world) { w.class.Annotations = map[string]string{pins.OnNodeLoss + "s": pins.Release} }, ReasonNoEffect, pins.OnNodeLoss, "kubectl edit storageclass"},
	{"a failover that would work", func(w *world) { w.failoverAfter("40s") }, "", "", ""},
	{"a failover without a unit", func(w *world) { w.failoverAfter("60") }, ReasonCannotFailOver, `"60"`, ""},
	{"a failover too soon", func(w *world) { w.failoverAfter("39s") }, ReasonCannotFailOver, "only after 40s", ""},
	{"a failover that is switched off", func(w *world) { w.failoverAfter("1m"); w.settings.Disabled = []pins.Action{pins.DetachVolume} },
		ReasonCannotFailOver, "--detach-from-gone-nodes=false", ""},
	{"a failover without a fence", func(w *world) { w.failoverAfter("1m"); w.volume.Spec.CSI.Driver = "csi.example.com" }, ReasonCannotFailOver, "may not stop a running machine", ""},
	{"a failover of local data", func(w *world) { w.failoverAfter("1m"); w.localOn("n1") }, ReasonCannotFailOver, "claim data has no VolumeAttachment", ""},
	{"a failover beside a share", func(w *world) {
		w.failoverAfter("1m")
		w.pod.Spec.Volumes = append(w.pod.Spec.Volumes, corev1.Volume{Name: "uploads", VolumeSource: corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{}}})
	}, ReasonCannotFailOver, "uploads", ""},
	{"a failover of a pod that is starting", func(w *world) { w.failoverAfter("1m"); w.starting("n1"); w.remove(w.attachment) }, "", "", ""},
}

func TestRisks(t *testing.T) {
	for _, s := range risks {
		t.Run(s.name, func(t *testing.T) {
			w := newWorld()
			s.change(w)
			s.check(t, Risks(w.decide(w.view(), now)))
		})
	}
}

func TestAPauseStopsGrowth(t *testing.T) {
	for value, scaleUps := range map[string]int{"false": 1, "true": 0} {
		w := newWorld()
		inEmptyZone(w)
		w.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "own", Annotations: map[string]string{pins.PausedAnnotation: value}}},
			&api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: "b"}, Status: api.ScalingPoolStatus{
				Provider: "aws", Max: 3, Zones: []string{"b"}, Template: api.NodeTemplate{Allocatable: w.n1.Status.Allocatable}}})
		if got := Diagnose(w.decide(w.view(), now), w.options); len(got.ScaleUps) != scaleUps || len(got.Stuck) != 1 {
			t.Errorf("paused=%s: %+v", value, got)
		}
	}
}

func TestARepairShowsWhatItsRecordWaitsFor(t *testing.T) {
	claim, pod := objects.Claim("apps", "data", ""), objects.Pod("apps", "db", objects.Mounting("data"))
	claim.UID, claim.Spec.VolumeName, claim.Status.Phase = "data", "pv", corev1.ClaimBound
	volume := objects.Volume("pv", "ebs.csi.aws.com", claim, objects.Term(objects.In(corev1.LabelHostname, "gone"), objects.In(corev1.LabelTopologyZone, "a")))
	record := &api.VolumeRepair{
		ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: api.VolumeRepairSpec{Action: string(pins.RewriteAffinity), Claim: api.ClaimReference{UID: claim.UID}},
		Status: api.VolumeRepairStatus{Reason: recovery.WaitLimit, Message: "The limit is reached."},
	}
	view := cluster.NewView(claim, pod, volume, record, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "live"}})
	repairs := Diagnose(recovery.Decide(view, recovery.Settings{}, time.Now()), Options{Plan: plan.DefaultOptions()}).Repairs
	if want := (recovery.Wait{Reason: recovery.WaitLimit, Message: record.Status.Message}); len(repairs) != 1 || repairs[0].Wait != want {
		t.Errorf("got %+v, want one repair that waits for %+v", repairs, want)
	}
}
