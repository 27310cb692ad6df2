package findings

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

// outage arranges one stuck pod, which a controller warns of and leaves alone.
type outage struct {
	reason   string
	arrange  func(scene) *corev1.Pod
	mentions []string
	// cured is set if the printed command frees the pod, and shows is part of the output of one that only reads.
	// An outage with neither has no command, or a cloud's.
	cured bool
	shows string
	// then stands in for a program that the lab lacks, once the command has run.
	then func(scene)
}

var outages = map[string]outage{
	"dead node":          {reason: "TerminatingOnDownNode", arrange: terminatingOnDeadNode, mentions: []string{"-first", "StatefulSet db"}, cured: true},
	"rollout":            {reason: "VolumeHeldByPod", arrange: rolloutToAnotherNode, mentions: []string{"Deployment web", "-first"}, cured: true},
	"two replicas":       {reason: "VolumeHeldByPod", arrange: replicasShareADisk, mentions: []string{"Both are replicas"}, cured: true},
	"released volume":    {reason: "VolumeReleased", arrange: claimNamesReleasedVolume, mentions: []string{"claimRef"}, cured: true},
	"scheduler bypassed": {reason: "ClaimCannotBind", arrange: schedulerBypassed, mentions: []string{"spec.nodeName"}, cured: true},
	"empty zone":         {reason: "NoNodeInZone", arrange: zoneLosesItsNode, mentions: []string{"-b, which has no node", `"1 node(s) had volume node affinity conflict"`, "aws eks update-nodegroup-config"}},
	"cordoned zone":      {reason: "NoNodeInZone", arrange: func(s scene) *corev1.Pod { return cordoned(s, csi.ClassEBS) }, mentions: []string{"-first is cordoned"}, cured: true},
	"cordoned node":      {reason: "TiedToNode", arrange: func(s scene) *corev1.Pod { return cordoned(s, csi.ClassLocal) }, mentions: []string{"-first"}, cured: true},
	"chosen node down":   {reason: "TiedToNode", arrange: selectedNodeIsDown, mentions: []string{"-first"}, cured: true, then: spareProvisions},
	"full zone":          {reason: "NoRoom", arrange: zonesNodeIsFull, mentions: []string{"-first", "from 1 to 2 nodes"}},
	"no provisioner":     {reason: "ProvisionerMissing", arrange: driverNotInstalled, mentions: []string{"csi.example.com"}},

	"ended by a shutdown":   {reason: "PodEnded", arrange: endedByShutdown, mentions: []string{"Terminated"}, cured: true, then: operatorMakesAnother},
	"attacher on dead node": {reason: "AttachFailing", arrange: attacherOnDeadNode, mentions: []string{"attacher-0", "-rack"}, cured: true, then: attacherAnswers},
	"attacher has no node":  {reason: "AttachFailing", arrange: attacherUnschedulable, mentions: []string{"attacher-0 has no node"}, shows: "FailedScheduling"},
	"unknown driver error":  {reason: "AttachFailing", arrange: attachFailsOddly, mentions: []string{"error 47"}, shows: "/attacher-1/csi-attacher\n"},
	"plugin not registered": {reason: "DriverMissing", arrange: pluginNotRegistered, mentions: []string{"has not registered"}, cured: true, then: pluginRegisters},
	"node without plugin":   {reason: "DriverMissing", arrange: nodeWithoutPlugin, mentions: []string{"has no pod there"}, shows: "Node-Selector"},
	"plugin evicted":        {reason: "AwaitsDetach", arrange: pluginEvicted, mentions: []string{"example.com/repair"}, cured: true, then: pluginUnmounts},
	"server on dead node":   {reason: "MountFailing", arrange: serverOnDeadNode, mentions: []string{"nas-0", "-rack"}, cured: true, then: serverAnswers},
	"server scaled to zero": {reason: "MountFailing", arrange: serverScaledToZero, mentions: []string{"no pod has its labels"}, shows: "statefulset.apps/nas"},
}

func terminatingOnDeadNode(s scene) *corev1.Pod {
	dead := s.node("first", "a")
	shared.Create(s.t, objects.StatefulSet(s.pod("db"), 1, csi.ClassEBS))
	pod := s.await("the pod runs", running)
	s.node("spare", "a")
	s.halt(dead)
	lab.Must(s.t, shared.Client.Delete(s.t.Context(), pod))
	return pod
}

func replicasShareADisk(s scene) *corev1.Pod {
	s.node("first", "a")
	deployment := objects.Deployment(s.pod("web", objects.Mounting("data"), objects.Requesting("3", "1Gi")), 1)
	shared.Create(s.t, objects.Claim(s.namespace, "data", csi.ClassEBS), deployment)
	s.await("the first replica runs", running)
	second := s.node("second", "a")
	s.patch(deployment, `{"spec":{"replicas":2}}`)
	return s.await("the second has a node", func(pod *corev1.Pod) bool { return pod.Spec.NodeName == second })
}

func cordoned(s scene, class string) *corev1.Pod {
	node := s.node("first", "a")
	shared.Create(s.t, objects.ClaimOn(s.namespace, "data", class, node))
	shared.AwaitBound(s.t, s.namespace, "data")
	s.patch(nodeNamed(node), `{"spec":{"unschedulable":true}}`)
	return s.refusedPod()
}

// refusedPod is pod db, with claim data, once the scheduler has found no node for it.
func (s scene) refusedPod() *corev1.Pod {
	shared.Create(s.t, s.pod("db", objects.Mounting("data")))
	return s.await("the pod is refused", unschedulable)
}

func selectedNodeIsDown(s scene) *corev1.Pod {
	dead := s.node("first", "a")
	s.halt(dead)
	s.node("spare", "a")
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Provisioner: "example.com/per-node", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	shared.Create(s.t, class, objects.ClaimOn(s.namespace, "data", class.Name, dead))
	return s.refusedPod()
}

func spareProvisions(s scene) {
	claim := s.awaitSelected(s.namespace + "-spare")
	shared.Create(s.t, objects.Volume(s.namespace, csi.Local, claim))
}

func (s scene) awaitSelected(node string) *corev1.PersistentVolumeClaim {
	claim := objects.Claim(s.namespace, "data", "")
	lab.Eventually(s.t, "the scheduler selects node "+node, func() error {
		if err := shared.Refresh(s.t.Context(), claim); err != nil || claim.Annotations[objects.SelectedNode] == node {
			return err
		}
		return errors.New("it has not")
	})
	return claim
}

func rolloutToAnotherNode(s scene) *corev1.Pod {
	s.node("first", "a")
	deployment := objects.Deployment(s.pod("web", objects.Mounting("data")), 1)
	shared.Create(s.t, objects.Claim(s.namespace, "data", csi.ClassEBS), deployment)
	s.await("the old pod runs", running)
	second := s.node("second", "a")
	s.patch(deployment, `{"spec":{"template":{"spec":{"nodeSelector":{%q:%q}}}}}`, corev1.LabelHostname, second)
	return s.await("the new pod has a node", func(pod *corev1.Pod) bool { return pod.Spec.NodeName == second })
}

func claimNamesReleasedVolume(s scene) *corev1.Pod {
	s.node("first", "a")
	claim := objects.Claim(s.namespace, "data", csi.ClassEBS)
	volume := objects.Volume(s.namespace, csi.EBS, claim)
	volume.Spec.PersistentVolumeReclaimPolicy, volume.Spec.ClaimRef.UID, claim.Spec.VolumeName = corev1.PersistentVolumeReclaimRetain, "an-earlier-claim", volume.Name
	shared.Create(s.t, volume, claim, s.pod("db", objects.Mounting("data")))
	return s.await("the pod is refused", unschedulable)
}

func schedulerBypassed(s scene) *corev1.Pod {
	pod := s.pod("db", objects.Mounting("data"), objects.OnNode(s.node("first", "a")))
	shared.Create(s.t, objects.Claim(s.namespace, "data", csi.ClassEBS), pod)
	return pod
}

func zoneLosesItsNode(s scene) *corev1.Pod {
	old := s.runningPod("b")
	s.node("spare", "a")
	lab.Must(s.t, shared.Kubelets.RemoveNode(s.t.Context(), old.Spec.NodeName))
	pod := s.pod("successor", objects.Mounting("data"))
	shared.Create(s.t, pod)
	shared.Create(s.t, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: s.namespace, Name: "refusal"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: s.namespace, Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Component: "cluster-autoscaler"}, LastTimestamp: metav1.Now(),
		Reason: "NotTriggerScaleUp", Message: "1 node(s) had volume node affinity conflict",
	})
	return s.await("the pod is refused", unschedulable)
}

// zonesNodeIsFull needs a pod without a claim, which the controller does not cache.
func zonesNodeIsFull(s scene) *corev1.Pod {
	node := s.node("first", "a")
	shared.Create(s.t, s.pod("filler", objects.OnNode(node), objects.Requesting("4", "1Gi")), objects.ClaimOn(s.namespace, "data", csi.ClassEBS, node))
	s.await("the filler runs", running)
	shared.AwaitBound(s.t, s.namespace, "data")
	shared.Create(s.t, s.pod("db", objects.Mounting("data"), objects.Requesting("1", "1Gi")))
	return s.await("the pod is refused", unschedulable)
}

func driverNotInstalled(s scene) *corev1.Pod {
	s.node("first", "a")
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Provisioner: "csi.example.com", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	claim, pod := objects.Claim(s.namespace, "data", class.Name), s.pod("db", objects.Mounting("data"))
	shared.Create(s.t, class, claim, pod)
	s.awaitSelected(s.namespace + "-first")
	return pod
}
