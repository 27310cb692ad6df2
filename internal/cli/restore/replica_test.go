package restore

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

// world has pod db-0, which was released from node old on day 2 and runs on node next.
type world struct{ *cluster.View }

func newWorld() world {
	w := world{cluster.NewView(objects.Pod("apps", "db-0", objects.Mounting("data-db-0"), objects.Mounting("log-db-0"), objects.OnNode("next"), objects.Requesting("1", "1Gi")))}
	for _, name := range []string{"old", "next"} {
		w.Add(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi"), "pods": resource.MustParse("9")}},
		})
	}
	for _, name := range []string{"data", "log"} {
		w.kept(name, "old", 1)
		w.bound(name, "next", 2)
	}
	return w
}

// volume is named like log-1, after its claim and its day.
func (w world) volume(template, node string, day int) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	claim := objects.Claim("apps", template+"-db-0", "class")
	volume := objects.Volume(fmt.Sprint(template, "-", day), "driver", claim, objects.Term(objects.In(corev1.LabelHostname, node)))
	volume.CreationTimestamp = metav1.Date(2026, 1, day, 0, 0, 0, 0, time.UTC)
	claim.CreationTimestamp, claim.Spec.VolumeName = volume.CreationTimestamp, volume.Name
	w.Volumes[volume.Name] = volume
	return volume, claim
}

func (w world) kept(template, node string, day int) {
	volume, claim := w.volume(template, node, day)
	pins.MarkKept(volume, cluster.Key{Namespace: claim.Namespace, Name: claim.Name})
}

func (w world) bound(template, node string, day int) {
	_, claim := w.volume(template, node, day)
	w.Add(claim)
}

func TestAReplicaGoesBackWholeOrNotAtAll(t *testing.T) {
	const partial, unsure = "only part of its data", "cannot tell which"
	for _, test := range []struct {
		name         string
		change       func(world)
		want, reason string
	}{
		{"both were kept", func(world) {}, "data-1 log-1", ""},
		{"a StatefulSet without its pod", func(w world) {
			w.Pods = cluster.NewPodSet()
			set := objects.StatefulSet(objects.Pod("apps", "db"), 0, "class")
			set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, *objects.Claim("", "log", "class"))
			w.Add(set)
		}, "data-1 log-1", ""},
		{"another outage's volume", func(w world) { w.kept("log", "next", 0) }, "data-1 log-1", ""},
		{"a share that stayed", func(w world) { w.bound("log", "old", 1); w.Volumes["log-1"].Spec.NodeAffinity = nil }, "data-1", ""},
		{"the log is back already", func(w world) { w.bound("log", "old", 1); w.kept("log", "next", 2) }, "data-1", ""},
		{"the same, with all on one node", func(w world) { w.bound("log", "old", 1); w.kept("log", "old", 2) }, "", unsure},
		{"two candidates", func(w world) { w.kept("log", "old", 0) }, "", unsure},
		{"the log was deleted", func(w world) { delete(w.Volumes, "log-1") }, "", partial},
		{"and the new one is on the same node", func(w world) { delete(w.Volumes, "log-1"); w.bound("log", "old", 2) }, "", partial},
	} {
		w := newWorld()
		test.change(w)
		volumes, err := replicaVolumes(w.View, w.Volumes["data-1"])
		if strings.Join(volumes, " ") != test.want || err != nil && !strings.Contains(err.Error(), test.reason) {
			t.Errorf("%s: got %v and %v, want %q and %q", test.name, volumes, err, test.want, test.reason)
		}
	}
}

func TestThePodMustFindANode(t *testing.T) {
	for name, change := range map[string]func(world){
		"": func(world) {},
		"a taint": func(w world) {
			w.Nodes["old"].Spec.Taints = []corev1.Taint{{Key: "retired", Effect: corev1.TaintEffectNoSchedule}}
		},
		"no room": func(w world) {
			w.Add(objects.Pod("apps", "other", objects.OnNode("old"), objects.Requesting("1", "1Gi")))
		},
	} {
		w := newWorld()
		change(w)
		var r replica
		for _, name := range []string{"data-1", "log-1"} {
			key := pins.KeptClaim(w.Volumes[name])
			r = append(r, state{kept: w.Volumes[name], key: key, claim: w.Claims[key]})
		}
		if err := unschedulable(w.View, r, time.Now()); (err == nil) != (name == "") {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestABudgetMustSpareAllPodsAtOnce(t *testing.T) {
	pods := []*corev1.Pod{objects.Pod("apps", "a"), objects.Pod("apps", "b")}
	for _, pod := range pods {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	for allowed, refuses := range map[int32]bool{1: true, 2: false} {
		live := fake.NewClientBuilder().WithObjects(&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "all"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}, Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
		}).Build()
		if err := checkEvictions(t.Context(), live, pods); (err != nil) != refuses {
			t.Errorf("with %d allowed: got %v", allowed, err)
		}
	}
}
