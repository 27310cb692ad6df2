package findings

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/test/lab/objects"
)

const ebsZone = "topology.ebs.csi.aws.com/zone"

// aloneInZone leaves the pod's disk with node n1.
func aloneInZone(w *world) { w.pending(); w.n2.Labels[corev1.LabelTopologyZone] = "b" }

func withoutDriver(w *world) {
	w.pending()
	w.add(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "n2"}})
}

// orderedInVain leaves n1 as the latest of many nodes that Karpenter has ordered for the pod.
func orderedInVain(w *world) {
	aloneInZone(w)
	w.n1.CreationTimestamp, w.n1.Spec.ProviderID = metav1.NewTime(now.Add(-3*time.Minute)), "aws:///a/i-1"
	for _, age := range []time.Duration{4 * time.Minute, 12 * time.Minute, 20 * time.Minute} {
		w.event(w.pod, "karpenter", "Nominated", "Pod should schedule on: nodeclaim/general", age)
	}
}

// atFault are pods without a node, whose finding must name an object.
var atFault = []scenario{
	{"Cluster Autoscaler is removing the zone's node", func(w *world) {
		aloneInZone(w)
		w.n1.Spec.Unschedulable, w.n1.Spec.Taints = true, []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule}}
	}, ReasonNoNodeInZone, "n1 is being removed", ""},
	{"the zone's node is silent", func(w *world) { aloneInZone(w); setReady(w.n1, corev1.ConditionUnknown) }, ReasonNoNodeInZone, "n1 is unreachable", n1IsOff},
	{"and its pool can grow", func(w *world) { aloneInZone(w); w.onEKS(); setReady(w.n1, corev1.ConditionUnknown) }, ReasonNoNodeInZone, n1IsOff, "aws eks update-nodegroup-config"},
	{"it only reports itself not ready", func(w *world) { aloneInZone(w); setReady(w.n1, corev1.ConditionFalse) }, ReasonNoNodeInZone, "n1 is not ready", ""},
	{"a replica on a silent node has the zone", func(w *world) {
		w.pending()
		peer := filler("n1")
		objects.OnePerNode("db")(w.pod)
		peer.Labels, w.pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey = w.pod.Labels, corev1.LabelTopologyZone
		w.add(peer)
		setReady(w.n1, corev1.ConditionUnknown)
	}, plan.ReasonPodAntiAffinity, "apps/filler on node n1", n1IsOff},
	{"the zone's nodes lack the driver's label", func(w *world) {
		w.pending()
		w.onEKS()
		w.csiNode.Spec.Drivers, w.volume.Spec.NodeAffinity = nil, objects.Affinity(objects.Term(objects.In(ebsZone, "a")))
	}, plan.ReasonVolumeTopology, "Node n1 is in that zone, but lacks the label. Driver " + ebs, "eksctl create addon"},
	{"node after node keeps its startup taint", func(w *world) {
		orderedInVain(w)
		w.n1.Spec.Taints = []corev1.Taint{{Key: ebs + "/agent-not-ready", Effect: corev1.TaintEffectNoExecute}}
	}, plan.ReasonSchedulerRefuses, "n1 still has taint " + ebs + "/agent-not-ready", ""},
	{"or never gets the driver", func(w *world) {
		orderedInVain(w)
		w.csiNode.Spec.Drivers, w.volume.Spec.NodeAffinity = nil, objects.Affinity(objects.Term(objects.In(ebsZone, "a")))
	}, plan.ReasonVolumeTopology, "node after node", ""},
	{"Karpenter counts on a full node, so its pool is not at fault", func(w *world) {
		aloneInZone(w)
		w.n1.Labels["karpenter.sh/nodepool"] = "general"
		w.add(filler("n1"))
		w.event(w.pod, "karpenter", "Nominated", "Pod should schedule on: nodeclaim/general, node/n1", 0)
	}, plan.ReasonNoRoom, "expects one that exists", ""},
	{"every node is silent", func(w *world) { aloneInZone(w); n2Dies(w); setReady(w.n1, corev1.ConditionUnknown) }, ReasonNoNodeInZone, "n1 is not ready", ""},
	{"an empty group lacks a tag", func(w *world) {
		w.pending()
		w.onEKS()
		w.volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(ebsZone, "b")))
		objects.Selecting("team", "data")(w.pod)
		w.event(w.pod, "cluster-autoscaler", "NotTriggerScaleUp", "1 node(s) had volume node affinity conflict", time.Minute)
	}, ReasonNoNodeInZone, "node-template/label/team, k8s.io/cluster-autoscaler/node-template/label/" + ebsZone, "aws autoscaling describe-auto-scaling-groups"},
	{"a pod keeps its deleted claim", func(w *world) {
		w.pending()
		w.claim.DeletionTimestamp = &hourAgo
		w.add(newPod("backup", "n2"))
	}, plan.ReasonClaimUnusable, "pod backup on node n2", ""},
	{"the provisioner is on a silent node", func(w *world) {
		w.pending()
		w.unbound("n1")
		w.component("kube-system", "ebs-csi-controller-0", "StatefulSet", "csi-provisioner", "n2")
		n2Dies(w)
	}, ReasonProvisionerSilent, "ebs-csi-controller-0 is on node n2", "kubectl delete pod ebs-csi-controller-0"},
	{"it fails", func(w *world) {
		w.pending()
		w.unbound("n1")
		w.component("kube-system", "ebs-csi-controller-0", "StatefulSet", "csi-provisioner", "n2")
		w.event(w.claim, ebs, "ProvisioningFailed", "rpc error", time.Minute)
	}, ReasonProvisioningFailing, "rpc error", "kubectl logs ebs-csi-controller-0"},
	{"its claim chose a node without the driver", func(w *world) { withoutDriver(w); w.unbound("n2") }, ReasonDriverMissing, "not registered on node n2", ""},
	{"and has been sent back to choose again", func(w *world) {
		withoutDriver(w)
		w.unbound("")
		w.event(w.claim, ebs, "ProvisioningFailed", `error generating accessibility requirements: no topology key found on CSINode n2`, time.Minute)
	}, ReasonProvisioningFailing, "not registered on node n2", ""},
}
