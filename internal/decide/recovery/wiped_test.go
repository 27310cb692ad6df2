package recovery_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

// wipedSet is a StatefulSet of three with local volumes, whose class allows a release. Each slice is by ordinal.
type wipedSet struct {
	now     time.Time
	class   *storagev1.StorageClass
	nodes   []*corev1.Node
	pods    []*corev1.Pod
	volumes []*corev1.PersistentVolume
	event   *corev1.Event
	others  []client.Object
}

func (s *wipedSet) ago(age time.Duration) metav1.Time { return metav1.NewTime(s.now.Add(-age)) }

func newWipedSet() *wipedSet {
	s := &wipedSet{now: time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)}
	s.class = &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "local", Annotations: map[string]string{pins.OnNodeLoss: pins.Release}}}
	s.others = append(s.others, s.class, objects.StatefulSet(objects.Pod("apps", "db"), 3, "local"))
	for i := range 3 {
		name := fmt.Sprint("n", i)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: s.ago(time.Hour)}}
		claim := objects.Claim("apps", fmt.Sprint("data-db-", i), "local")
		claim.Spec.VolumeName, claim.CreationTimestamp = fmt.Sprint("pv-", i), s.ago(1000*time.Hour)
		volume := objects.Volume(claim.Spec.VolumeName, "", claim, objects.Term(objects.In(corev1.LabelHostname, name)))
		volume.Spec.PersistentVolumeSource, volume.Annotations = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/disk"}}, map[string]string{}
		pod := objects.Pod("apps", fmt.Sprint("db-", i), objects.OnNode(name), objects.Mounting(claim.Name))
		pod.UID, pod.Status.Phase = types.UID(pod.Name), corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		s.nodes, s.pods, s.volumes = append(s.nodes, node), append(s.pods, pod), append(s.volumes, volume)
		s.others = append(s.others, node, claim, volume, pod)
	}
	s.event = s.wipe(0)
	return s
}

// wipe leaves a replica as a real kubelet does, an hour after a restart without the disk.
func (s *wipedSet) wipe(i int) *corev1.Event {
	pod := s.pods[i]
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse, LastTransitionTime: s.ago(time.Hour)}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 255}}}}
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: pod.Name}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: pod.Name, UID: pod.UID},
		Source: corev1.EventSource{Component: "kubelet"}, Reason: "FailedMount", FirstTimestamp: s.ago(time.Hour), LastTimestamp: s.ago(time.Minute),
		Message: fmt.Sprintf(`MountVolume.NewMounter initialization failed for volume "pv-%d" : path "/disk" does not exist`, i),
	}
	s.others = append(s.others, event)
	return event
}

func (s *wipedSet) csi(driver, failure string) {
	s.volumes[0].Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver}}
	s.event.Message = `MountVolume.SetUp failed for volume "pv-0" : rpc error: code = ` + failure
}

// view goes by trimmed objects, as a snapshot's does.
func (s *wipedSet) view() *cluster.View {
	view := cluster.NewView()
	for _, object := range s.others {
		view.Add(cluster.Trim(object))
	}
	return view
}

func TestWipedDisk(t *testing.T) {
	const release, waits = "ReleaseClaim", recovery.WaitGrace
	for name, c := range map[string]struct {
		change func(*wipedSet)
		want   string
	}{
		"the class allows it": {func(*wipedSet) {}, release},
		"a cache":             {func(s *wipedSet) { s.class.Annotations[pins.OnNodeLoss] = pins.Recreate }, "RecreateClaim"},
		"no annotation":       {func(s *wipedSet) { s.class.Annotations = nil }, pins.ReasonLocalData},
		"ignored":             {func(s *wipedSet) { s.volumes[0].Annotations[pins.OnNodeLoss] = pins.Ignore }, ""},
		"a new pod":           {func(s *wipedSet) { s.pods[0].Status.Phase, s.pods[0].Status.ContainerStatuses = corev1.PodPending, nil }, release},
		"a driver misses it":  {func(s *wipedSet) { s.csi("topolvm.io", "NotFound desc = failed to find LV") }, release},

		"two of three":         {func(s *wipedSet) { s.wipe(1) }, pins.HoldAllReplicasLost},
		"a person has decided": {func(s *wipedSet) { s.wipe(1); s.volumes[0].Annotations[pins.OnNodeLoss] = pins.Release }, release},
		"Git would undo Retain": {func(s *wipedSet) {
			s.volumes[0].Spec.PersistentVolumeReclaimPolicy, s.volumes[0].Labels = corev1.PersistentVolumeReclaimDelete, map[string]string{"argocd.argoproj.io/instance": "db"}
		}, pins.ReasonManagedElsewhere},

		"a backdated Event":        {func(s *wipedSet) { s.pods[0].Status.Conditions[0].LastTransitionTime = s.ago(2 * time.Minute) }, waits},
		"a new complaint":          {func(s *wipedSet) { s.event.FirstTimestamp = s.ago(2 * time.Minute) }, waits},
		"the node restarted again": {func(s *wipedSet) { s.nodes[0].Status.Conditions[0].LastTransitionTime = s.ago(2 * time.Minute) }, waits},
		"not said since the grace": {func(s *wipedSet) {
			s.event.FirstTimestamp, s.event.LastTimestamp = s.ago(6*time.Minute), s.ago(4*time.Minute)
		}, waits},
		"not said for half an hour": {func(s *wipedSet) { s.event.LastTimestamp = s.ago(30 * time.Minute) }, waits},
		"said before the restart":   {func(s *wipedSet) { s.event.LastTimestamp = s.ago(2 * time.Hour) }, ""},
		"the pod has its sandbox":   {func(s *wipedSet) { s.pods[0].Status.Conditions = nil }, ""},
		"an earlier pod's Event":    {func(s *wipedSet) { s.event.InvolvedObject.UID = "earlier" }, ""},
		"another namespace's Event": {func(s *wipedSet) { s.event.Namespace = "tenant" }, ""},
		"another volume is missing": {func(s *wipedSet) { s.event.Message = strings.Replace(s.event.Message, "pv-0", "pv-1", 1) }, ""},
		"another fault":             {func(s *wipedSet) { s.event.Message = `MountVolume.SetUp failed for volume "pv-0" : permission denied` }, ""},
		"a driver that is down": {func(s *wipedSet) {
			s.csi("topolvm.io", "Unavailable desc = dial unix csi.sock: no such file or directory")
		}, ""},
		"a disk that is not local":   {func(s *wipedSet) { s.csi("ebs.csi.aws.com", "NotFound desc = no device") }, ""},
		"the node is not Ready":      {func(s *wipedSet) { s.nodes[0].Status.Conditions[0].Status = corev1.ConditionFalse }, ""},
		"the pod is on another node": {func(s *wipedSet) { s.pods[0].Spec.NodeName = "n1" }, ""},
		"the data may be on another": {func(s *wipedSet) {
			s.volumes[0].Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(corev1.LabelHostname, "n0", "n1")))
		}, ""},
		"nothing says where the data": {func(s *wipedSet) { s.volumes[0].Spec.NodeAffinity = nil }, ""},
		"another pod runs on it": {func(s *wipedSet) {
			backup := objects.Pod("apps", "backup", objects.OnNode("n0"), objects.Mounting("data-db-0"))
			backup.Status.Phase, s.others = corev1.PodRunning, append(s.others, backup)
		}, ""},
		"mounted late, and the network fails": {func(s *wipedSet) {
			later := s.event.DeepCopy()
			later.Name, later.Reason, later.LastTimestamp, s.others = "later", "FailedCreatePodSandBox", s.ago(0), append(s.others, later)
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newWipedSet()
			c.change(s)
			d := recovery.Decide(s.view(), recovery.Defaults("unmoor"), s.now)
			decision, _ := d.AboutVolume(cluster.Key{Namespace: "apps", Name: "data-db-0"})
			got := cmp.Or(decision.Wait.Reason, string(decision.Action))
			if decision.Action == pins.Report {
				got = decision.Reason
			}
			if got != c.want || c.want == "" && len(d.All) > 0 || len(d.View.Outages) > 0 {
				t.Fatalf("got %q, want %q and no outage: %+v", got, c.want, d.All)
			}
			for _, words := range []string{"pv-0", "node n0", "pod db-0", s.event.Message} {
				if c.want != "" && (!strings.Contains(decision.Message, words) || strings.Contains(decision.Message, "node back")) {
					t.Errorf("want %q, and no advice about a lost node, in: %s", words, decision.Message)
				}
			}
		})
	}
}

func TestADecisionOutlastsOnlyTheMissingDisk(t *testing.T) {
	s := newWipedSet()
	s.volumes[0].Annotations[pins.OnNodeLoss] = pins.Release
	if marks := pins.Marks(s.view(), pins.Policy{}); len(marks) > 0 {
		t.Errorf("the decision was spent because the Node is Ready: %v", marks)
	}
	s.pods[0].Status.Conditions = nil
	if marks := pins.Marks(s.view(), pins.Policy{}); marks["pv-0"] != pins.Release {
		t.Errorf("the decision stands although the disk is back: %v", marks)
	}
}
