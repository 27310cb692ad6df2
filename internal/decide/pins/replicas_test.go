package pins_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	released = release + " "
	mostGone = pins.HoldMostNodesGone + " "
	allLost  = pins.HoldAllReplicasLost + " "
)

func TestMostNodesGone(t *testing.T) {
	attached := func(deleted *metav1.Time) func(fleet) {
		return func(f fleet) {
			for _, node := range []string{"x", "y", "z"} {
				f.Add(&storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: node, DeletionTimestamp: deleted}, Spec: storagev1.VolumeAttachmentSpec{NodeName: node}})
			}
		}
	}
	checkFleets(t, []fleetRule{
		{"two of three", newFleet(1).singles(2), released + released},
		{"half", newFleet(3).singles(3), strings.Repeat(released, 3)},
		{"most", newFleet(2).singles(3), strings.Repeat(mostGone, 3)},
		{"the only node", newFleet(0).set("db", 1, "gone"), mostGone},
		{"a person decides for one", newFleet(2).singles(3).annotate("release", "data-single1-0"), mostGone + released + mostGone},
		{"a standing value is no decision", newFleet(2).singles(3).standing("data-single1-0"), strings.Repeat(mostGone, 3)},
		{"caches wait too", newFleet(2).singles(3).change(func(f fleet) { f.Classes["class"].Annotations[pins.OnNodeLoss] = "recreate" }), strings.Repeat(mostGone, 3)},
		{"many volumes of one node", newFleet(1).set("a", 2, "gone", "n0").set("b", 2, "gone", "n0").set("c", 2, "gone", "n0"), strings.Repeat(released, 3)},
		{"a node counts once under its name and its hostname", newFleet(1).singles(2).set("static", 2, "gone0", "n0").change(func(f fleet) {
			for i := range 2 {
				f.Claims[inApps(fmt.Sprintf("data-single%d-0", i))].Annotations = map[string]string{pins.SelectedNode: fmt.Sprintf("gone%d.internal", i)}
				f.Add(objects.Pod("apps", fmt.Sprint("pod", i), objects.OnNode(fmt.Sprintf("gone%d.internal", i)), objects.Mounting("other")))
			}
		}), strings.Repeat(released, 3)},
		{"claims left from a scale-down do not add up", newFleet(1).set("db", 2, "gone", "n0", "old1", "old2", "old3"), released + strings.Repeat(pins.ReasonNotRecreated+" ", 3)},
		{"disks still attached to missing nodes count", newFleet(1).singles(1).change(attached(nil)), mostGone},
		{"detaches that never end do not", newFleet(1).singles(1).change(attached(new(metav1.Now()))), released},
	})
}

func TestAllReplicasLost(t *testing.T) {
	silent := func(f fleet) {
		f.Nodes["n1"].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	}
	emptiedFirst := func() fleet {
		return newFleet(9).set("db", 2, "x", "y").annotate("release", "data-db-0").change(replaced("data-db-0"))
	}
	allThree := func() fleet { return newFleet(9).set("db", 3, "x", "y", "z") }
	checkFleets(t, []fleetRule{
		{"one of two", newFleet(9).set("db", 2, "x", "n1"), released},
		{"two of three", newFleet(9).set("db", 3, "x", "n1", "z"), allLost + allLost},
		{"two of three, after a person has emptied one", newFleet(9).set("db", 3, "x", "n1", "z").annotate("release", "data-db-0").change(replaced("data-db-0")), allLost},
		{"one of three, and another's node is silent", newFleet(9).set("db", 3, "x", "n1", "n2").change(silent), allLost},
		{"two of five", newFleet(9).set("db", 5, "x", "n1", "z", "n2", "n3"), released + released},
		{"two of five, the first replaced", newFleet(9).set("db", 5, "x", "n1", "z", "n2", "n3").change(replaced("data-db-0")), released},
		{"the peer crashes", newFleet(9).set("db", 2, "x", "n1").pod("db-1", "n1", objects.Mounting("data-db-1"), crashing), allLost},
		{"one of two peers crashes", newFleet(9).set("db", 3, "x", "n1", "n2").pod("db-1", "n1", objects.Mounting("data-db-1"), crashing), released},
		{"only a backup job mounts the peer's claim", newFleet(9).set("db", 2, "x").claim("data-db-1", "n1", nil).pod("backup", "n1", objects.Mounting("data-db-1")), allLost},
		{"the peer was added after the loss", newFleet(9).set("db", 2, "x", "n1").since("data-db-1", 0.1), allLost},
		{"or together with the waiting pod", newFleet(9).set("db", 2, "x", "n1").since("data-db-1", 0), allLost},
		{"or before it", newFleet(9).set("db", 2, "x", "n1").since("data-db-1", -0.1), released},
		{"a standing value on a set of one", newFleet(9).set("db", 1, "x").standing("data-db-0"), allLost},
		{"a decision on a set of one", newFleet(9).set("db", 1, "x").annotate("release", "data-db-0"), released},
		{"an ordered set's next pod is younger than the replica that a person emptied", emptiedFirst().since("data-db-0", -0.01), allLost},
		{"a person emptied the peer in an earlier outage", emptiedFirst().since("data-db-0", -30), released},
		{"all three", allThree(), strings.Repeat(allLost, 3)},
		{"both on one node", newFleet(9).set("db", 2, "x", "x"), allLost + allLost},
		{"a set of one", newFleet(9).set("db", 1, "x"), allLost},
		{"the others were never made", newFleet(9).set("db", 3, "x"), allLost},
		{"only a replica that was scaled away has data", newFleet(9).set("db", 2, "x", "y", "n1"), allLost + allLost},
		{"another set has data", allThree().set("db-2", 1, "n1"), strings.Repeat(allLost, 3)},
		{"another template has data", allThree().claim("logs-db-1", "n1", nil), strings.Repeat(allLost, 3)},
		{"the peer's node is NotReady", newFleet(9).set("db", 2, "x", "n1").change(silent), allLost},
		{"the peer's claim is new and unbound", newFleet(9).set("db", 2, "x").change(func(f fleet) { f.Add(objects.Claim("apps", "data-db-1", "class")) }), allLost},
		{"a person decides for one", allThree().annotate("release", "data-db-0"), released + allLost + allLost},
		{"and its empty claim unlocks no other", allThree().annotate("release", "data-db-0").change(replaced("data-db-0")), allLost + allLost},
		{"a peer that was emptied since does not count", allThree().change(replaced("data-db-0")), allLost + allLost},
		{"caches need no peer", allThree().change(func(f fleet) { f.Classes["class"].Annotations[pins.OnNodeLoss] = "recreate" }), strings.Repeat(recreate+" ", 3)},
	})
}

func TestOperators(t *testing.T) {
	const notRecreated, step = pins.ReasonNotRecreated + " ", pins.ReasonOperatorStep + " "
	checkFleets(t, []fleetRule{
		{"OpenKruise", newFleet(9).run(kruise, "db", "n0", "x"), released},
		{"OpenKruise, all lost", newFleet(9).run(kruise, "db", "x", "y"), allLost + allLost},
		{"OpenKruise, with a claim left from a scale-down", newFleet(9).run(kruise, "db", "x").claim("data-db-1", "n1", nil), allLost},
		{"OpenKruise, a claim that it did not make", newFleet(9).run(operator{kruise.apiVersion, kruise.kind, "app", []string{"%s-shared"}}, "db", "x"), notRecreated},
		{"an unknown owner", newFleet(9).run(operator{"example.com/v1", "StatefulSet", "app", kruise.claims}, "db", "n0", "x"), notRecreated},
		{"Strimzi", newFleet(9).run(strimzi, "kafka", "n0", "x"), released},
		{"Strimzi, one broker", newFleet(9).run(strimzi, "kafka", "x"), allLost},
		{"Strimzi, brokers cannot refill a controller", newFleet(9).run(strimzi, "controllers", "x").run(strimzi, "kafka", "n0", "n1"), allLost},
		{"Strimzi, a controller of another pool can", newFleet(9).run(strimzi, "controllers-a", "x").run(strimzi, "controllers-b", "n0"), released},
		{"Strimzi, both roles need a peer", newFleet(9).run(strimzi, "broker-controller", "x").run(strimzi, "kafka", "n0", "n1"), allLost},
		{"Strimzi, both roles have one", newFleet(9).run(strimzi, "broker-controller", "x").run(strimzi, "kafka", "n0").run(strimzi, "controllers", "n1"), released},
		{"Strimzi, a broker counts once for all its disks", newFleet(9).run(operator{strimzi.apiVersion, strimzi.kind, strimzi.label, []string{"data-0-%s", "data-1-%s"}}, "a", "n0").
			run(strimzi, "b", "x", "y"), allLost + allLost},
		{"Strimzi, all lost", newFleet(9).run(strimzi, "kafka", "x", "y").run(strimzi, "controllers", "n0"), allLost + allLost},
		{"Strimzi, a pool for each zone", newFleet(9).run(strimzi, "a", "x").run(strimzi, "b", "n1"), released},
		{"Strimzi, every pool lost", newFleet(9).run(strimzi, "a", "x").run(strimzi, "b", "y").run(strimzi, "controllers", "n0"), allLost + allLost},
		{"Strimzi, without a pod", newFleet(9).claim("data-0-kafka-0", "x", map[string]string{strimzi.label: "main"}), notRecreated},
		{"CloudNativePG", newFleet(9).run(cnpg, "pg", "n0", "x"), released + released},
		{"CloudNativePG, the primary before a failover", newFleet(9).run(cnpg, "pg", "x", "n1", "n2"), allLost + allLost},
		{"CloudNativePG, even on a person's word", newFleet(9).run(cnpg, "pg", "x", "n1", "n2").annotate("release", "pg-0", "pg-0-wal"), notRecreated + notRecreated},
		{"CloudNativePG, a peer is still being cloned", newFleet(9).run(cnpg, "pg", "n0", "x", "n2").change(func(f fleet) {
			claim := f.Claims[inApps("pg-2")]
			claim.Annotations = map[string]string{"cnpg.io/pvcStatus": "initializing"}
			f.Add(claim)
		}), allLost + allLost},
		{"CloudNativePG, never a cache", newFleet(9).run(cnpg, "pg", "n0", "x").annotate("recreate", "pg-1", "pg-1-wal"), released + released},
		{"CloudNativePG, all lost", newFleet(9).run(cnpg, "pg", "x", "y"), strings.Repeat(allLost, 4)},
		{"CloudNativePG, a decision needs a peer too", newFleet(9).run(cnpg, "pg", "x", "y").annotate("release", "pg-0", "pg-0-wal"), notRecreated + notRecreated + allLost + allLost},
		{"CloudNativePG, one instance", newFleet(9).run(cnpg, "pg", "x"), notRecreated + notRecreated},
		{"CloudNativePG, a claim is ignored", newFleet(9).run(cnpg, "pg", "n0", "x").annotate("ignore", "pg-1-wal"), step},
		{"CloudNativePG, the WAL is whole", newFleet(9).run(cnpg, "pg", "n0", "x").change(func(f fleet) { f.Volumes["pg-1-wal"].Spec.NodeAffinity = nil }), step},
		{"CloudNativePG, half released", newFleet(9).run(cnpg, "pg", "n0", "x").change(func(f fleet) { delete(f.Claims, inApps("pg-1")) }), released},
		{"CloudNativePG, half decided under a hold", newFleet(1).run(cnpg, "pg", "n0", "x").singles(2).annotate("release", "pg-1"), strings.Repeat(mostGone, 4)},
	})
}

func TestAReplicasLostClaimsGoTogether(t *testing.T) {
	const waits, annotate = pins.ReasonLocalData + " ", "kubectl annotate --overwrite pv "
	pair := func(claim, value string) fleet { return newFleet(9).set("db", 2, "x", "n1").second(claim, value) }
	noPeer := func(f fleet) { delete(f.Claims, inApps("data-db-1")) }
	driver := func(name string) func(fleet) { return func(f fleet) { f.Volumes["wal-db-0"].Spec.CSI.Driver = name } }
	manyWriters := func(f fleet) {
		f.Volumes["wal-db-0"].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	}
	both := annotate + "data-db-0 wal-db-0 unmoor.io/on-node-loss=release"
	for _, test := range []struct {
		name      string
		fleet     fleet
		want, fix string
	}{
		{"both may go", pair("wal-db-0", "release"), released + released, ""},
		{"data and a cache", pair("wal-db-0", "recreate"), released + recreate, ""},
		{"the log may not", pair("wal-db-0", ""), waits + waits, both},
		{"a decision about the data alone", pair("wal-db-0", "").annotate("release", "data-db-0"), waits + waits, both},
		{"the log is ignored", pair("wal-db-0", "ignore"), waits, ""},
		{"the log is on the network", pair("wal-db-0", "").change(driver(nfs)).change(manyWriters), released + rewrite, ""},
		{"the log may be whole", pair("wal-db-0", "release").change(driver(linstor)), waits + pins.ReasonUnknownDriver, ""},
		{"a claim that no template makes", pair("own", ""), waits + waits,
			annotate + "data-db-0 unmoor.io/on-node-loss=release && " + annotate + "own unmoor.io/on-node-loss=recreate"},
		{"the log shares the data's hold", pair("wal-db-0", "release").change(noPeer), allLost + allLost, both},
		{"a standing value is made a decision", pair("wal-db-0", "release").change(noPeer).standing("wal-db-0"), allLost + allLost, both + " unmoor.io/on-node-loss-seen-"},
	} {
		repairs := pins.Decide(test.fleet.View)
		if got := summary(repairs); got != strings.TrimSpace(test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
		for _, repair := range repairs {
			if repair.Fix != test.fix {
				t.Errorf("%s: %s has the command %q, want %q", test.name, repair.Claim, repair.Fix, test.fix)
			}
		}
	}
}

func TestRedisWaitsForAPerson(t *testing.T) {
	pod := func(image string, labels map[string]string) change {
		pod := objects.Pod("apps", "db-0", objects.Mounting("data-db-0"))
		pod.Spec.Containers[0].Image, pod.Labels = image, labels
		// As from a snapshot, which names no image.
		return with(cluster.Trim(pod))
	}
	for name, mark := range map[string]change{
		"an image": pod("registry.example.com:5000/bitnami/valkey:8.1", nil),
		"a digest": pod("redis@sha256:0123", nil),
		"a label":  pod("app", map[string]string{"app.kubernetes.io/name": "redis-ha"}),
		"its owner": func(w *world) {
			w.set.OwnerReferences = []metav1.OwnerReference{{APIVersion: "databases.spotahome.com/v1", Kind: "RedisFailover"}}
		},
	} {
		for _, value := range []string{"release", "recreate"} {
			if got := summary(pins.Decide(newWorld(topolvm, mark, onClass(value)).view())); got != pins.ReasonOperatorStep {
				t.Errorf("by %s, with %s on the class: got %s", name, value, got)
			}
		}
		if got := summary(pins.Decide(newWorld(topolvm, mark, onVolume("release")).view())); got != release {
			t.Errorf("by %s, after a person's decision: got %s", name, got)
		}
	}
	if got := summary(pins.Decide(newWorld(topolvm, pod("redistribute:1", nil), onClass("release")).view())); got != release {
		t.Errorf("another program got %s", got)
	}
}

func TestAnOwnersNameStaysText(t *testing.T) {
	f := newFleet(9).run(cnpg, "main; touch x", "n0", "x").annotate("ignore", "main; touch x-1-wal")
	if got, want := pins.Decide(f.View)[0].Fix, "kubectl cnpg destroy 'main; touch x' 1 -n apps"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMarks(t *testing.T) {
	f := newFleet(2)
	f.Nodes["n1"].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	for name, volume := range map[string]struct{ node, value, mark string }{
		"new": {"n0", "release", ""}, "marked": {"n0", "release", "release"}, "changed": {"n0", "recreate", "release"},
		"removed": {"n0", "", "release"}, "unpinned": {"n0", "unpin", ""},
		"silent": {"n1", "release", ""}, "decided": {"x", "release", ""}, "standing": {"x", "release", "release"}, "changed in the outage": {"x", "recreate", "release"},
	} {
		f.claim(name, volume.node, nil).annotate(volume.value, name).Volumes[name].Annotations[pins.SeenWhileWell] = volume.mark
	}
	want := map[string]string{"new": "release", "changed": "recreate", "removed": "", "changed in the outage": ""}
	if diff := cmp.Diff(want, pins.Marks(f.View, pins.Policy{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSuccessors(t *testing.T) {
	for _, test := range []struct {
		fleet fleet
		want  pins.Successor
	}{
		{newFleet(9).set("db", 2, "n0", "x"), pins.Successor{Pod: "db-1", Owner: api.PodOwner{Group: "apps", Kind: "StatefulSet", Name: "db"}, StatefulSet: "db", Ordinal: 1}},
		{newFleet(9).run(kruise, "db", "n0", "x"), pins.Successor{Pod: "db-1", Owner: api.PodOwner{Group: "apps.kruise.io", Kind: "StatefulSet", Name: "db"}, Ordinal: 1}},
		{newFleet(9).run(cnpg, "pg", "n0", "x"), pins.Successor{Pod: "pg-1", Owner: api.PodOwner{Group: "postgresql.cnpg.io", Kind: "Cluster", Name: "pg"}, Ordinal: 1, DeletePod: true, Claims: []string{"pg-1", "pg-1-wal"}}},
	} {
		if diff := cmp.Diff(&test.want, pins.Decide(test.fleet.View)[0].Successor, cmpopts.IgnoreUnexported(pins.Successor{})); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestOperatorsWithAStepOfTheirOwn(t *testing.T) {
	ownedBy := func(apiVersion string) change {
		return func(w *world) { w.set.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion}} }
	}
	pod := func(labels map[string]string) change {
		pod := objects.Pod("apps", "rook-ceph-7d9f", objects.Mounting("data-db-0"))
		pod.Labels = labels
		return with(pod)
	}
	for _, test := range []struct {
		mark         change
		message, fix string
	}{
		{ownedBy("scylla.scylladb.com/v1"), "host ID", "kubectl label service db-0 -n apps scylla/replace="},
		{func(w *world) { w.claim.Labels = map[string]string{"scylla/cluster": "db"} }, "host ID", "kubectl label service db-0 -n apps scylla/replace="},
		{ownedBy("pingcap.com/v1alpha1"), "store delete", ""},
		{pod(map[string]string{"ceph-osd-id": "4"}), "OSD", "kubectl rook-ceph -n apps rook purge-osd 4"},
		{pod(map[string]string{"app": "rook-ceph-mon"}), "monitor", ""},
	} {
		for value, reason := range map[string]string{"": pins.ReasonLocalData, "release": pins.ReasonOperatorStep, "recreate": pins.ReasonOperatorStep} {
			got := pins.Decide(newWorld(topolvm, test.mark, onClass(value)).view())[0]
			if got.Reason != reason || !strings.Contains(got.Message, test.message) || got.Fix != test.fix {
				t.Errorf("with %q on the class, got %s: %s (%s)", value, got.Reason, got.Message, got.Fix)
			}
		}
		if got := summary(pins.Decide(newWorld(topolvm, test.mark, onVolume("release")).view())); got != release {
			t.Errorf("after a person's decision about %q, got %s", test.message, got)
		}
	}
}

// Releases are carried out one at a time, so a hold must survive every state in between.
func TestAClassNeverEmptiesMostOfASet(t *testing.T) {
	held, freed := 0, 0
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		nodes := make([]string, 1+random.IntN(5))
		for i := range nodes {
			nodes[i] = pick(random, "n1", "n1", "n1", "x", "y", "z")
		}
		f := newFleet(9).set("db", int32(len(nodes)), nodes...)
		enoughSurvive, decidedFor := 2*strings.Count(fmt.Sprint(nodes), "n1") >= len(nodes), pick(random, "", "data-db-0")
		if decidedFor != "" {
			f.annotate("release", decidedFor)
		}
		for {
			var releases []string
			repairs := pins.Decide(f.View)
			for _, repair := range repairs {
				if repair.Action == pins.ReleaseClaim {
					releases = append(releases, repair.Claim.Name)
				}
			}
			if releases == nil {
				if enoughSurvive && len(repairs) > 0 {
					t.Fatalf("seed %d: %v is left with %s", seed, nodes, summary(repairs))
				}
				held += len(repairs)
				break
			}
			next := pick(random, releases...)
			if !enoughSurvive && next != decidedFor {
				t.Fatalf("seed %d: %s is released though most of %v are gone", seed, next, nodes)
			}
			replaced(next)(f)
			freed++
		}
	}
	if held < 100 || freed < 100 {
		t.Errorf("only %d were held and %d released", held, freed)
	}
}

// A repair marks a volume as its own even if that was Retain before.
func TestAVolumeFromGitIsReleasedByThePolicyThatItHadBefore(t *testing.T) {
	for before, want := range map[corev1.PersistentVolumeReclaimPolicy]pins.Action{corev1.PersistentVolumeReclaimRetain: pins.ReleaseClaim, corev1.PersistentVolumeReclaimDelete: pins.Report} {
		f := newFleet(1).set("db", 2, "gone", "n0")
		volume := f.Volumes["data-db-0"]
		volume.Labels, volume.Spec.PersistentVolumeReclaimPolicy = map[string]string{"argocd.argoproj.io/instance": "app"}, before
		f.Add(cluster.Trim(&api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{Name: "repair", UID: "uid"}, Spec: api.VolumeRepairSpec{Volume: *volume}}))
		volume.Annotations, volume.Spec.PersistentVolumeReclaimPolicy = map[string]string{pins.RetainedBy: "uid"}, corev1.PersistentVolumeReclaimRetain
		if got := pins.Decide(f.View)[0]; got.Action != want {
			t.Errorf("%s before: got %s, want %s: %s", before, got.Action, want, got.Message)
		}
	}
}

// An outage begins anew when the machine of a deleted Node falls silent, but its replica has been down since the deletion.
func TestAPeerThatWasAddedAfterTheNodeWasDeletedHasNoData(t *testing.T) {
	f := newFleet(1).set("db", 2, "gone", "n0")
	f.Claims[cluster.Key{Namespace: "apps", Name: "data-db-1"}].CreationTimestamp = daysAfterLoss(-1)
	f.Add(&api.NodeOutage{
		ObjectMeta: metav1.ObjectMeta{Name: "gone"},
		Status:     api.NodeOutageStatus{Deleted: metav1.MicroTime(daysAfterLoss(-2)), Began: metav1.MicroTime(daysAfterLoss(0))},
	})
	if got := pins.Decide(f.View)[0]; got.Reason != pins.HoldAllReplicasLost {
		t.Errorf("got %s: %s", got.Action, got.Message)
	}
}
