package delegate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

const gaveUp = string(GiveUp)

func expect(t *testing.T, w *world, want string) {
	t.Helper()
	if got := w.settle(); got != want {
		t.Fatalf("decided %q, want %q", got, want)
	}
}

func expectPlaceholders(t *testing.T, w *world, want int) {
	t.Helper()
	if got := len(w.placeholders()); got != want {
		t.Fatalf("there are %d placeholders, want %d", got, want)
	}
}

// Each case changes a cluster with one node in zone a, and a pod whose disk is in zone b.
func TestWhoIsAskedFor(t *testing.T) {
	const asked = "ask zone b"
	for name, c := range map[string]struct {
		change func(*world, stuck, *corev1.Node)
		want   string
	}{
		"a zone without nodes":  {func(*world, stuck, *corev1.Node) {}, asked},
		"no nodes at all":       {func(w *world, _ stuck, node *corev1.Node) { w.remove(node) }, asked},
		"a zone that is full":   {func(w *world, _ stuck, _ *corev1.Node) { w.fullNode("main", "b") }, asked},
		"a zone that has room":  {func(w *world, _ stuck, _ *corev1.Node) { w.node("main", "b") }, ""},
		"a pool that is empty":  {func(_ *world, s stuck, _ *corev1.Node) { objects.Selecting("role", "db")(s.Pod) }, asked},
		"larger than all nodes": {func(_ *world, s stuck, _ *corev1.Node) { objects.Requesting("30", "1Gi")(s.Pod) }, asked},
		"larger than any sold":  {func(_ *world, s stuck, _ *corev1.Node) { objects.Requesting("1000", "1Gi")(s.Pod) }, ""},
		"a GPU that no node has": {func(_ *world, s stuck, _ *corev1.Node) {
			s.Spec.Containers[0].Resources.Requests["nvidia.com/gpu"] = resource.MustParse("2")
		}, asked},
		"a key that only nodes show to be the zone": {func(_ *world, s stuck, node *corev1.Node) {
			node.Labels["example.com/site"], s.volume.Spec.NodeAffinity = "a", objects.Affinity(objects.Term(objects.In("example.com/site", "b")))
		}, asked},
		"a key that is not the zone": {func(_ *world, s stuck, node *corev1.Node) {
			node.Labels["example.com/zone"], s.volume.Spec.NodeAffinity = "dmz", objects.Affinity(objects.Term(objects.In("example.com/zone", "lan")))
		}, ""},
		"a disk in two zones": {func(_ *world, s stuck, _ *corev1.Node) {
			s.volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(driverZone, "c")), objects.Term(objects.In(driverZone, "b", "")))
		}, "ask zone b or c"},
		"a disk in two zones, of which the pod allows one": {func(_ *world, s stuck, _ *corev1.Node) {
			s.volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(driverZone, "c", "b")))
			objects.Selecting(driverZone, "b")(s.Pod)
		}, asked},
		"a class that is kept to the zone": {func(w *world, s stuck, _ *corev1.Node) {
			w.remove(s.volume)
			s.claim.Spec.VolumeName, s.claim.Status.Phase, s.claim.Annotations = "", corev1.ClaimPending, nil
			w.add(&storagev1.StorageClass{
				ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Provisioner: driver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
				AllowedTopologies: []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: driverZone, Values: []string{"b"}}}}},
			})
		}, asked},
		"a volume without a zone": {func(w *world, s stuck, node *corev1.Node) { w.remove(node); s.volume.Spec.NodeAffinity = nil }, ""},
		"a pod that wants another zone": {func(_ *world, s stuck, _ *corev1.Node) {
			objects.Selecting(corev1.LabelTopologyZone, "a")(s.Pod)
		}, ""},
		"a pod that names a node": {func(_ *world, s stuck, _ *corev1.Node) { objects.Selecting(corev1.LabelHostname, "gone")(s.Pod) }, ""},
		"a pod that another keeps out of the zone": {func(w *world, s stuck, _ *corev1.Node) {
			objects.OnePerNode("db")(s.Pod)
			s.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey = corev1.LabelTopologyZone
			w.add(objects.Pod("shop", "db", objects.OnNode(w.node("main", "b").Name)))
		}, ""},
		"a second claim that is missing": {func(_ *world, s stuck, _ *corev1.Node) { objects.Mounting("missing")(s.Pod) }, ""},
		"a volume that awaits its repair": {func(_ *world, s stuck, _ *corev1.Node) {
			s.volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(driverZone, "b"), objects.In(corev1.LabelHostname, "gone")))
		}, ""},
		"a volume that was just repaired": {func(w *world, s stuck, _ *corev1.Node) {
			s.claim.Annotations[pins.RepairedAt] = w.now.Add(-time.Second).Format(time.RFC3339)
		}, ""},
		"a claim that opts out":          {func(_ *world, s stuck, _ *corev1.Node) { s.claim.Annotations[pins.OnNodeLoss] = pins.Ignore }, ""},
		"within the delay":               {func(w *world, _ stuck, _ *corev1.Node) { w.options.Delay = time.Hour }, ""},
		"within the pod's own delay":     {func(_ *world, s stuck, _ *corev1.Node) { objects.Annotated(scaleUpDelay, "1h")(s.Pod) }, ""},
		"not tried by the scheduler":     {func(_ *world, s stuck, _ *corev1.Node) { s.Status.Conditions = nil }, ""},
		"expendable":                     {func(_ *world, s stuck, _ *corev1.Node) { s.Spec.Priority = new(int32(-11)) }, ""},
		"taken on by Cluster Autoscaler": {func(w *world, s stuck, _ *corev1.Node) { w.say(s.Pod, "TriggeredScaleUp") }, ""},
		"taken on by Karpenter":          {func(w *world, s stuck, _ *corev1.Node) { w.say(s.Pod, "Nominated") }, ""},
		"taken on and dropped": {func(w *world, s stuck, _ *corev1.Node) {
			w.say(s.Pod, "TriggeredScaleUp")
			w.say(s.Pod, "NotTriggerScaleUp")
		}, asked},
		"a node that is starting": {func(w *world, _ stuck, _ *corev1.Node) {
			node := w.node("main", "b")
			node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse, LastTransitionTime: node.CreationTimestamp}}
		}, ""},
		"a node that waits for its driver": {func(w *world, _ stuck, _ *corev1.Node) { delete(w.node("main", "b").Labels, driverZone) }, ""},
		"a node that never got its driver": {func(w *world, _ stuck, _ *corev1.Node) {
			delete(w.node("main", "b").Labels, driverZone)
			w.wait(time.Hour)
		}, ""},
		"a driver that is not installed": {func(w *world, _ stuck, node *corev1.Node) {
			w.add(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}})
		}, ""},
		"paused":    {func(w *world, _ stuck, _ *corev1.Node) { w.pause(true) }, "Paused"},
		"a dry run": {func(w *world, _ stuck, _ *corev1.Node) { w.options.DryRun = true }, "DryRun"},
		"a namespace that is not selected": {func(w *world, _ stuck, _ *corev1.Node) {
			w.settings.Namespaces = labels.Set{"unmoor": "on"}.AsSelector()
		}, ""},
		"the hour's limit": {func(w *world, _ stuck, _ *corev1.Node) {
			w.options.Ledger = slices.Repeat(Ledger{{namespace: "shop", Started: metav1.NewTime(w.now)}}, 60)
		}, "LimitReached"},
		"an unreadable annotation": {func(_ *world, s stuck, _ *corev1.Node) { s.claim.Annotations[Annotation] = "[{" }, "InvalidAnnotation"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			c.change(w, w.stuck("db-0", "b"), w.node("main", "a"))
			expect(t, w, c.want)
		})
	}
}

// Each case is the nodes, as POOL:ZONE, of a cluster whose autoscaler refuses zone b. All are full.
func TestWhichPoolIsAskedForAFreshNode(t *testing.T) {
	for nodes, want := range map[string]string{
		"":                                     "Refused, ask pool ",
		"main:a":                               "Refused, ask pool main",
		"aside:a wide:a wide:c":                "Refused, ask pool wide",
		"many:a many:c many:d wide:a wide:b":   "Refused, ask pool wide",
		"main:a main:b main:b":                 "Refused",
		"first:a second:b third:c":             "Refused",
		"first:a second:b spread:a spread:c":   "Refused, ask pool spread",
		"main:a main:a main:b main:c main:c":   "Refused, ask pool main",
		"main:a main:b main:b other:a other:c": "Refused, ask pool other",
	} {
		t.Run(nodes, func(t *testing.T) {
			w := newWorld()
			w.stuck("db-0", "b")
			for node := range strings.FieldsSeq(nodes) {
				pool, zone, _ := strings.Cut(node, ":")
				w.fullNode(pool, zone)
			}
			expect(t, w, "ask zone b")
			w.refuse()
			expect(t, w, want)
		})
	}
}

// asking returns a cluster with one node in zone a, and an open try for zone z.
func asking(t *testing.T) (*world, stuck) {
	w := newWorld()
	w.node("main", "a")
	s := w.stuck("db-0", "z")
	expect(t, w, "ask zone z")
	return w, s
}

func TestAPlaceholderGoesWithItsPurpose(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world, stuck)
		want   string
	}{
		"a node has come":     {func(w *world, _ stuck) { w.node("main", "z") }, "NodeCame"},
		"it has a node":       {func(w *world, _ stuck) { w.placeholders()[0].Spec.NodeName = w.fullNode("main", "z").Name }, "NodeCame"},
		"the pod is placed":   {func(w *world, s stuck) { s.Spec.NodeName = w.node("main", "z").Name }, ""},
		"the pod is gone":     {func(w *world, s stuck) { w.remove(s.Pod) }, ""},
		"the claim is gone":   {func(w *world, s stuck) { w.remove(s.claim); w.wait(time.Minute) }, ""},
		"the claim opts out":  {func(_ *world, s stuck) { s.claim.Annotations[pins.OnNodeLoss] = pins.Ignore }, "Withdrawn"},
		"the pod is taken on": {func(w *world, s stuck) { w.say(s.Pod, "TriggeredScaleUp") }, "TakenOn"},
		"Unmoor is paused":    {func(w *world, _ stuck) { w.pause(true) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w, s := asking(t)
			expectPlaceholders(t, w, 1)
			c.change(w, s)
			expect(t, w, c.want)
			expectPlaceholders(t, w, 0)
		})
	}
}

func TestAPlaceholderGoesInThePassThatEndsItsTry(t *testing.T) {
	w, _ := asking(t)
	w.refuse()
	if ended := w.decide().Pods[0]; ended.Spent == nil || ended.Spent.UID != w.placeholders()[0].UID {
		t.Errorf("decided %+v", ended)
	}
}

// A node registers before its driver does, so the first node of a cluster's only storage pool shows no driver for a while.
func TestOnlyASettledNodeWithoutTheDriverWithdrawsATry(t *testing.T) {
	w := newWorld()
	for i := range 2 {
		w.stuck(fmt.Sprint("db-", i), "b", objects.OnePerNode("db"))
	}
	expect(t, w, "ask zone b, ask zone b")
	w.add(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: w.node("main", "b").Name}})
	expect(t, w, "NodeCame")
	expectPlaceholders(t, w, 1)

	w.wait(w.options.Plan.MaxNodeProvisionTime)
	expect(t, w, "Withdrawn")
	expectPlaceholders(t, w, 0)
}

func TestTheNextTryWaitsForTheDriverOfAPoolsFirstNode(t *testing.T) {
	for want, change := range map[string]func(*world, *corev1.Node){
		"ask pool main": func(_ *world, node *corev1.Node) { node.Labels[driverZone] = "a" },
		"ask zone z":    func(w *world, _ *corev1.Node) { w.wait(w.options.Plan.MaxNodeProvisionTime / 3) },
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld()
			w.stuck("db-0", "z")
			expect(t, w, "ask zone z")
			w.refuse()
			expect(t, w, "Refused, ask pool ")
			node := w.node("main", "a")
			delete(node.Labels, driverZone)
			expect(t, w, "OtherZone")
			change(w, node)
			expect(t, w, want)
		})
	}
}

func TestFreshNodesStopAtAZoneThatThePoolHad(t *testing.T) {
	w, s := asking(t)
	w.refuse()
	expect(t, w, "Refused, ask pool main")
	w.node("main", "b")
	expect(t, w, "OtherZone, ask pool main")
	w.node("other", "a")
	expect(t, w, "")
	last := w.node("main", "a")
	expect(t, w, "KnownZone, ask pool other")
	for _, want := range []string{"Refused, ask pool ", "Refused, " + gaveUp} {
		w.refuse()
		expect(t, w, want)
	}
	expectPlaceholders(t, w, 0)

	view := w.view()
	told := Describe(view, view.Pods.Get(cluster.Key{Namespace: s.Namespace, Name: s.Name}))
	for _, want := range []string{"try 1 asked the autoscaler for a node in zone z: the autoscaler refused", "try 3", last.Name, "has given up"} {
		if !strings.Contains(told, want) {
			t.Errorf("%q lacks %q", told, want)
		}
	}
}

func TestFreshNodesStopAfterThree(t *testing.T) {
	w, _ := asking(t)
	w.refuse()
	expect(t, w, "Refused, ask pool main")
	for _, zone := range []string{"b", "c"} {
		w.node("main", zone)
		expect(t, w, "OtherZone, ask pool main")
	}
	w.node("main", "d")
	expect(t, w, "OtherZone, ask pool ")
	if w.admits(w.placeholders()[0], like("main", "a")) || !w.admits(w.placeholders()[0], like("other", "a")) {
		t.Errorf("the last try does not ask for another pool: %v", w.placeholders()[0].Spec.Affinity)
	}
	w.refuse()
	expect(t, w, "Refused, "+gaveUp)
}

func TestOneUselessNodeServesAsProofForAllPods(t *testing.T) {
	w, _ := asking(t)
	w.stuck("db-1", "z")
	expect(t, w, "ask zone z")
	w.refuse()
	expect(t, w, "Refused, Refused, ask pool main")
	w.node("main", "a")
	expect(t, w, "KnownZone, ask pool ")
	w.refuse()
	expect(t, w, "Refused, "+gaveUp+", ask pool ")
	w.refuse()
	expect(t, w, "Refused, "+gaveUp)
	expectPlaceholders(t, w, 0)
}

func TestRefusalsAreTriedAgainLater(t *testing.T) {
	w, _ := asking(t)
	for _, want := range []string{"Refused, ask pool main", "Refused, ask pool ", "Refused"} {
		w.refuse()
		expect(t, w, want)
	}
	w.wait(5 * time.Minute)
	expect(t, w, "ask zone z")
}

func TestABackoffAfterAnOrderIsWaitedOut(t *testing.T) {
	w, _ := asking(t)
	w.say(w.placeholders()[0], "TriggeredScaleUp")
	w.refuse()
	expect(t, w, "")
	for _, want := range []string{"TimedOut, ask zone z", "TimedOut, ask zone z", "TimedOut, " + gaveUp} {
		w.wait(16 * time.Minute)
		expect(t, w, want)
	}
	w.wait(48 * time.Hour)
	expect(t, w, gaveUp)
	expectPlaceholders(t, w, 0)
}

func TestATryWithoutItsPlaceholderIsMadeAgain(t *testing.T) {
	w, _ := asking(t)
	w.remove(w.placeholders()[0])
	expect(t, w, "")
	w.wait(viewLag + time.Second)
	expect(t, w, "Withdrawn, ask zone z")
}

func TestAPlaceholderThatIsSeenBeforeItsTryStays(t *testing.T) {
	w, s := asking(t)
	delete(s.claim.Annotations, Annotation)
	if obsolete := w.decide().Obsolete; len(obsolete) > 0 {
		t.Errorf("would delete %v", obsolete)
	}
}

func TestTriesAreForgottenAnHourAfterThePodHasItsNode(t *testing.T) {
	w, s := asking(t)
	s.Spec.NodeName = w.node("main", "z").Name
	for _, wantKept := range []bool{true, false} {
		w.settle()
		if kept := s.claim.Annotations[Annotation] != ""; kept != wantKept {
			t.Fatalf("at %s the annotation is %q", w.now, s.claim.Annotations[Annotation])
		}
		w.wait(time.Hour)
	}
}

func TestThePlaceholderAsksWhatThePodDoes(t *testing.T) {
	w := newWorld()
	full := w.fullNode("main", "b")
	for i := range 2 {
		s := w.stuck(fmt.Sprint("db-", i), "b", objects.Selecting(poolLabel, "main"), objects.Selecting(driverZone, "b"), objects.Tolerating("db"), objects.OnePerNode("db"))
		s.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db", UID: "set", Controller: new(true)}}
		s.Spec.Containers[0].Resources.Requests["nvidia.com/gpu"] = resource.MustParse("1")
	}
	expect(t, w, "ask zone b, ask zone b")
	placeholder := w.placeholders()[0]
	spec := placeholder.Spec

	unlabelled := w.node("main", "b")
	delete(unlabelled.Labels, driverZone)
	for node, want := range map[*corev1.Node]bool{unlabelled: true, full: false, w.node("main", "a"): false, w.node("other", "b"): false} {
		if w.admits(placeholder, node) != want {
			t.Errorf("admits %s: %t, want %t", node.Name, !want, want)
		}
	}
	resources := spec.Containers[0].Resources
	if _, limited := resources.Limits["nvidia.com/gpu"]; !limited || len(resources.Limits) != 1 || resources.Requests.Cpu().String() != "1" {
		t.Errorf("has resources %v", resources)
	}
	if len(spec.Volumes) > 0 || len(spec.Tolerations) != 1 || spec.Affinity.PodAntiAffinity == nil || placeholder.Labels[objects.AppLabel] != "" {
		t.Errorf("the placeholder is %+v", placeholder)
	}
}

// The annotation outlives an upgrade.
func TestStoredTriesAreRead(t *testing.T) {
	w := newWorld()
	s := w.stuck("db-0", "b")
	s.claim.Annotations[Annotation] = `[{"pod":"` + string(s.UID) + `","started":"2026-01-01T11:00:00Z","zones":["b"],"fresh":true,"pool":"role=db",` +
		`"outcome":"KnownZone","ended":"2026-01-01T11:03:00Z","node":"n1","nodeZone":"a","gaveUp":true}]`
	expect(t, w, gaveUp)
	if told := Describe(w.view(), cluster.NewPod(s.Pod)); !strings.Contains(told, "role=db, which may land in zone b: node n1 came in zone a") {
		t.Errorf("described as %q", told)
	}
}
