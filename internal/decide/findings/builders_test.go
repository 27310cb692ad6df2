package findings

import (
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

const ebs = "ebs.csi.aws.com"

var (
	now     = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	hourAgo = metav1.NewTime(now.Add(-time.Hour))
	dayAgo  = metav1.NewTime(now.Add(-24 * time.Hour))
)

// world starts healthy: pod db runs on node n1 in zone a, with its disk attached. Node n2 is there too.
type world struct {
	n1, n2     *corev1.Node
	csiNode    *storagev1.CSINode
	class      *storagev1.StorageClass
	claim      *corev1.PersistentVolumeClaim
	volume     *corev1.PersistentVolume
	attachment *storagev1.VolumeAttachment
	pod        *corev1.Pod
	others     []client.Object
	removed    map[client.Object]bool
	options    Options
	settings   recovery.Settings
}

func newWorld() *world {
	w := &world{
		n1: newNode("n1", "a"), n2: newNode("n2", "a"),
		csiNode: &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: ebs}}}},
		class:   &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "gp3"}, Provisioner: ebs, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)},
		claim:   objects.Claim("apps", "data", "gp3"),
		pod:     newPod("db", "n1"),
		removed: map[client.Object]bool{},
		options: Options{Plan: plan.DefaultOptions()}, settings: recovery.Defaults("own"),
	}
	w.claim.UID, w.claim.Spec.VolumeName, w.claim.Status.Phase = "claim-uid", "pv", corev1.ClaimBound
	w.volume = objects.Volume("pv", ebs, w.claim, objects.Term(objects.In(corev1.LabelTopologyZone, "a")))
	w.volume.CreationTimestamp, w.volume.Status.Phase = dayAgo, corev1.VolumeBound
	w.attachment = &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "csi-1", Finalizers: []string{"external-attacher/ebs"}},
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: ebs, NodeName: "n1", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("pv")}},
		Status:     storagev1.VolumeAttachmentStatus{Attached: true},
	}
	return w
}

func newNode(name, zone string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: dayAgo, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi"), corev1.ResourcePods: resource.MustParse("110")},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: dayAgo}},
		},
	}
}

// newPod runs on the node with claim data.
func newPod(name, node string) *corev1.Pod {
	pod := objects.Pod("apps", name, objects.Mounting("data"), objects.OnNode(node), objects.Requesting("1", "1Gi"))
	pod.UID, pod.CreationTimestamp, pod.Status.Phase = types.UID(name), hourAgo, corev1.PodRunning
	return pod
}

// filler takes all of a node's CPU.
func filler(node string) *corev1.Pod {
	return objects.Pod("apps", "filler", objects.OnNode(node), objects.Requesting("4", "1Gi"))
}

func (w *world) objects() (all []client.Object) {
	for _, object := range append([]client.Object{w.n1, w.n2, w.csiNode, w.class, w.claim, w.volume, w.attachment, w.pod}, w.others...) {
		if !w.removed[object] {
			all = append(all, object)
		}
	}
	return all
}

func (w *world) view() *cluster.View { return cluster.NewView(w.objects()...) }

func (w *world) decide(view *cluster.View, at time.Time) *recovery.Decisions {
	return recovery.Decide(view, w.settings, at)
}

func (w *world) add(others ...client.Object) { w.others = append(w.others, others...) }

func (w *world) remove(objects ...client.Object) {
	for _, object := range objects {
		w.removed[object] = true
	}
}

// starting leaves the pod in ContainerCreating on a node.
func (w *world) starting(node string) {
	w.pod.Spec.NodeName, w.pod.Status.Phase, w.pod.Status.ContainerStatuses = node, corev1.PodPending, nil
}

// pending has the scheduler refuse the pod for an hour.
func (w *world) pending() {
	w.starting("")
	w.remove(w.attachment)
	w.pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: hourAgo, Message: "0/2 nodes are available",
	}}
}

// justNow makes the pod's wait begin now.
func (w *world) justNow() {
	w.pod.CreationTimestamp = metav1.NewTime(now)
	for i := range w.pod.Status.Conditions {
		w.pod.Status.Conditions[i].LastTransitionTime = metav1.NewTime(now)
	}
}

func (w *world) terminating() { w.pod.DeletionTimestamp = &hourAgo }

func setReady(node *corev1.Node, status corev1.ConditionStatus) {
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: hourAgo}}
	node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule}}
}

func (w *world) inZone(zone string) {
	w.volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(corev1.LabelTopologyZone, zone)))
}

func (w *world) pinnedTo(node string) {
	w.volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(corev1.LabelHostname, node), objects.In(corev1.LabelTopologyZone, "a")))
}

func (w *world) localOn(node string) {
	w.pinnedTo(node)
	w.remove(w.attachment)
	w.volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/ssd"}}
}

// unbound takes the claim's volume away. The selected node may be empty.
func (w *world) unbound(selected string) {
	w.remove(w.volume, w.attachment)
	w.claim.Spec.VolumeName, w.claim.Status.Phase = "", corev1.ClaimPending
	if selected != "" {
		w.claim.Annotations = map[string]string{pins.SelectedNode: selected}
	}
}

// released leaves the volume as the delete of an earlier claim does.
func (w *world) released() {
	w.volume.Spec.ClaimRef.UID, w.volume.Status.Phase = "earlier", corev1.VolumeReleased
	w.volume.Spec.PersistentVolumeReclaimPolicy, w.claim.Status.Phase = corev1.PersistentVolumeReclaimRetain, corev1.ClaimPending
}

func (w *world) failoverAfter(value string) {
	w.class.Annotations = map[string]string{pins.FailoverAfter: value}
}

// answering has the kubelet of n1 renew its Lease.
func (w *world) answering() {
	w.add(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: "n1"}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(now))},
	})
}

// wiped leaves the pod on n1, whose kubelet misses the volume's path.
func (w *world) wiped() {
	w.localOn("n1")
	w.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse, LastTransitionTime: hourAgo}}
	w.event(w.pod, "kubelet", "FailedMount", `MountVolume.NewMounter initialization failed for volume "pv" : path "/mnt/ssd" does not exist`, 0)
}

func (w *world) onEKS() {
	for _, node := range []*corev1.Node{w.n1, w.n2} {
		node.Labels["eks.amazonaws.com/nodegroup"], node.Spec.ProviderID = "workers", "aws:///a/i-1"
	}
}

func (w *world) event(about client.Object, component, reason, message string, age time.Duration) *corev1.Event {
	kind := "Pod"
	if about == w.claim {
		kind = "PersistentVolumeClaim"
	}
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: "apps", Name: fmt.Sprint("event-", len(w.others))},
		InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: "apps", Name: about.GetName(), UID: about.GetUID()},
		Source:         corev1.EventSource{Component: component}, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(now.Add(-age)),
	}
	w.add(event)
	return event
}

func own(pod *corev1.Pod, kind, name string) *corev1.Pod {
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}
	return pod
}
