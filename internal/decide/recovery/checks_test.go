package recovery

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

const recreating = "RecreateClaim(GraceNotOver)"

func TestGraces(t *testing.T) {
	play(t, map[string]func(*world){
		"each runs its time": func(w *world) {
			if w.cache("old", "cache").lose("old").after(5 * second).wants(recreating); !w.All[0].Early {
				w.Error("it is told at once")
			}
			w.after(294 * second).wants(recreating).after(2 * second).wants("RecreateClaim")
		},
		"they outlive restarts": func(w *world) {
			w.cache("old", "cache").lose("old")
			for range 4 {
				w.after(70 * second).wants(recreating).restart()
			}
			w.after(21 * second).wants("RecreateClaim")
		},
		"a returning node ends them": func(w *world) {
			w.cache("old", "cache").lose("old").after(4 * minute).join("old").after(minute).wants("").lose("old").after(4 * minute).wants(recreating)
		},
		"a lifted hold starts the longer again": func(w *world) {
			w.cache("old", "cache").lose("old", "n0", "n1").after(10 * minute).wants("MostNodesGone").join("n0").after(4 * minute).restart().wants(recreating).after(61 * second).wants("RecreateClaim")
		},
		"a person's decision does not": func(w *world) {
			w.cache("old", "cache").lose("old", "n0", "n1").after(10 * minute).wants("MostNodesGone")
			w.view.Volumes["cache"].Annotations = map[string]string{pins.OnNodeLoss: pins.Recreate}
			w.after(second).wants("RecreateClaim")
		},
		"a replica's claims wait together": func(w *world) {
			w.cache("old", "a").cache("n0", "b").pod("", "db", "a", "b").lose("old").after(2 * minute).lose("n0").after(4 * minute).wants(recreating + " " + recreating)
			w.reconnect("n0").after(minute).wants("MachineStillRunning MachineStillRunning")
		},
	})
}

func TestMostNodesGone(t *testing.T) {
	ten := func(w *world) *world { return w.join("n4", "n5", "n6", "n7", "n8").after(minute) }
	eight := strings.Fields("n1 n2 n3 n4 n5 n6 n7 n8")
	play(t, map[string]func(*world){
		"nine of ten, though one had a volume": func(w *world) {
			ten(w).db(ebs).lose(eight...).lose("old").after(minute).wants("MostNodesGone").restart().after(3*time.Hour).counts(9, true).wants("MostNodesGone")
		},
		"lossless repairs go on": func(w *world) {
			ten(w).claim("nfs", nfs, pinnedTo("old"), shared).lose(eight...).lose("old").after(minute).wants("RewriteAffinity")
		},
		"silent Nodes count": func(w *world) {
			w.db(ebs).silence("n0", "n1").lose("old").after(2*minute).counts(3, true).wants("MostNodesGone")
		},
		"two are never most": func(w *world) { w.cordon("n0", "n1").lose("n0", "n1", "n2", "old").after(minute).counts(2, false) },
		"unless none is left": func(w *world) {
			w.cordon("n0", "n1", "n2", "n3").lose("n0", "n1", "n2", "n3", "old").after(minute).counts(1, true)
		},
		"one zone of three": func(w *world) { ten(w).lose("n1", "n2", "n3", "n4").after(minute).counts(4, false) },
		"a scale-down": func(w *world) {
			ten(w).cordon(eight...).cache("n1", "a").cache("n2", "b").cache("n3", "c").lose(eight...).after(minute).counts(0, false)
		},
		"an autoscaler's": func(w *world) {
			w.taint("old", "ToBeDeletedByClusterAutoscaler").lose("old").after(minute).counts(0, false)
		},
		"a returning Node stands only for itself": func(w *world) { ten(w).lose(eight...).after(minute).join("n1").after(second).counts(7, true) },
		"each new node replaces one": func(w *world) {
			ten(w).lose(eight...).after(minute).join("a", "b").after(minute).counts(6, true).restart().join("c").after(minute).counts(5, false)
		},
		"spot nodes that come and go": func(w *world) {
			last := "old"
			for i := range 8 {
				next := fmt.Sprint("spot", i)
				w.lose(last).after(minute).counts(1, false).join(next).after(minute)
				last = next
			}
		},
		"losses hours apart": func(w *world) {
			for _, name := range []string{"n0", "n1", "n2", "n3"} {
				w.silence(name).after(2*minute).counts(1, false).after(2 * time.Hour)
			}
		},
		"a word, or the cloud's answer, explains one and frees it": func(w *world) {
			ten(w).db(ebs).lose(eight...).lose("old").after(minute).outage("n1", cloudSays(api.PowerTerminated)).outage("old", sayOff).counts(7, true).wants(freed)
		},
		"DeletingNode and the shutdown taint do not": func(w *world) {
			w.silence("n0", "n1", "old").after(minute).taint("n0", shutdown).remove("old").after(second)
			w.outage("old", func(outage *api.NodeOutage) { outage.Status.DeletedByCloud = true }).is("old", api.NodeOff).counts(3, true)
		},
		"a tenant's made-up nodes": func(w *world) {
			w.db(ebs).claim("own", nfs)
			for i := range 20 {
				w.pod(fmt.Sprint("made-up-", i), fmt.Sprint("p", i), "own").put(objects.ClaimOn("apps", fmt.Sprint("c", i), "class", fmt.Sprint("Made up ", i)))
			}
			if w.lose("old").after(minute).counts(1, false); len(w.view.Outages) != 1 || !strings.HasSuffix(w.summary(), freed) {
				w.Errorf("%d outages are stored, with %s", len(w.view.Outages), w.summary())
			}
		},
	})
}

func TestLimitsCountNodes(t *testing.T) {
	const waits = "DetachVolume(LimitReached)"
	acted := func(w *world, node string) *world {
		return w.outage(node, func(outage *api.NodeOutage) {
			outage.Status.Actions = []api.OutageAction{{Action: string(pins.DetachVolume), Time: metav1.NewMicroTime(w.now)}}
		})
	}
	lost := func(w *world) *world {
		return w.cordon("n0", "n1", "n2").disk("n0", "a", ebs).disk("n0", "b", ebs).disk("n1", "c", ebs).disk("n2", "d", ebs).lose("n0", "n1", "n2").after(minute)
	}
	play(t, map[string]func(*world){
		"none by default": func(w *world) { lost(w).wants("disk:a disk:b disk:c disk:d") },
		"a node whose every write fails gives its place up": func(w *world) {
			w.settings.Limits = Limits{Concurrent: 1}
			lost(w).wants("disk:a disk:b " + waits + " " + waits).restart().after(minute).wants("disk:a disk:b disk:c " + waits)
		},
		"and does not take the next hour's": func(w *world) {
			w.settings.Limits = Limits{PerHour: 1}
			lost(w).after(59 * minute).wants("disk:a disk:b " + waits + " " + waits).after(minute).wants("disk:a disk:b disk:c " + waits)
		},
		"those that are set, across restarts": func(w *world) {
			w.settings.Limits = Limits{Concurrent: 1, PerHour: 2}
			acted(lost(w).wants("disk:a disk:b "+waits+" "+waits), "n0").restart().after(30 * second).wants("disk:a disk:b " + waits + " " + waits)
			// A detach that is stuck takes no place.
			acted(w.after(minute).wants("disk:a disk:b disk:c "+waits), "n1").after(50 * minute).wants("disk:a disk:b disk:c " + waits)
			delete(w.view.Attachments, "a")
			delete(w.view.Attachments, "b")
			w.after(9 * minute).wants("disk:c disk:d")
		},
	})
}

func TestAnOutageTellsItsCourse(t *testing.T) {
	w := newWorld(t).db(ebs)
	silentAt := w.now
	w.silence("old").after(minute).remove("old").after(second)
	w.view.Pods = cluster.NewPodSet()
	clear(w.view.Attachments)
	successor := newPod("n0", "db", "data")
	w.put(successor).after(2 * time.Hour)
	if !w.view.Outages["old"].Open() {
		t.Error("it has ended while its pod waits")
	}
	successor.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	status := w.put(successor).after(second).view.Outages["old"].Status
	want := []api.OutagePod{{Namespace: "apps", Name: "db", Claims: []string{"data"}, Stopped: metav1.NewMicroTime(silentAt), RanAgain: metav1.NewMicroTime(w.now)}}
	if diff := cmp.Diff(want, status.Pods); diff != "" || !status.Began.Time.Equal(silentAt) || !status.Ended.Time.Equal(w.now) {
		t.Errorf("it lasted from %s to %s, with the pods (-want +got):\n%s", status.Began, status.Ended, diff)
	}
	if status.PodsDown != "0 of 1" || status.Downtime != "2h1m2s" {
		t.Errorf("kubectl shows %s down, for %s", status.PodsDown, status.Downtime)
	}
}

func TestWaitingChangesNoRecord(t *testing.T) {
	w := newWorld(t).db(ceph).cache("n0", "cache").claim("nfs", nfs, pinnedTo("never-seen")).remove("n0").silence("old").after(2 * minute)
	before := fmt.Sprint(w.view.Outages["old"], w.view.Outages["n0"], w.view.Outages["never-seen"])
	w.after(10 * minute).restart().after(10 * minute)
	if after := fmt.Sprint(w.view.Outages["old"], w.view.Outages["n0"], w.view.Outages["never-seen"]); after != before {
		t.Errorf("they were\n%s\nand are\n%s", before, after)
	}
}

// Whatever happens in whatever order, no kubelet that can be heard loses anything, and no disk is taken from a pod that stays.
func TestNothingIsTakenFromAKubeletThatIsHeard(t *testing.T) {
	due := 0
	for seed := range uint64(60) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t)
		w.settings.NodeGoneGrace, w.settings.ReleaseGrace = 0, 0
		nodes := []string{"old", "n0"}
		for i := range 6 {
			w.disk(nodes[i%2], fmt.Sprint("c", i), []string{ebs, ebs, ceph}[random.IntN(3)]).annotate(fmt.Sprint("c", i), pins.FailoverAfter, "1s")
		}
		for i := range 3 {
			w.pod("old", fmt.Sprint("p", i), fmt.Sprint("c", 2*random.IntN(3)), fmt.Sprint("c", 2*random.IntN(3)))
		}
		w.cache("old", "cache")
		heardSince := map[string]time.Time{}
		for range 30 {
			w.mishap(nodes[random.IntN(2)], random.IntN(8), heardSince)
			for range random.IntN(45) {
				for _, decision := range w.after(second).All {
					if !decision.Due() || !decision.Drastic() {
						continue
					}
					due++
					// A kubelet takes up to 10 s to renew.
					if node := decision.Outages[0].Spec.Node; w.heard[node] && w.now.Sub(heardSince[node]) > 12*second {
						t.Fatalf("seed %d: %s is due, and %s is heard: %+v", seed, decision.Action, node, decision.Outages[0].Status)
					}
					w.checkNoPodLosesADisk(seed, decision)
				}
			}
		}
	}
	if due < 1000 {
		t.Errorf("only %d actions were due", due)
	}
}

func (w *world) checkNoPodLosesADisk(seed uint64, decision Decision) {
	for _, disk := range decision.Disks {
		if slices.ContainsFunc(w.Pods(disk.Claim), func(pod *cluster.Pod) bool { return !slices.Contains(decision.Pods, pod) }) {
			w.Fatalf("seed %d: %s is taken from a pod that stays", seed, disk.Claim)
		}
	}
}

func (w *world) mishap(node string, kind int, heardSince map[string]time.Time) {
	switch kind {
	case 0, 1:
		w.silence(node)
	case 2:
		if !w.heard[node] {
			w.reconnect(node)
			heardSince[node] = w.now
		}
	case 3:
		if w.view.Nodes[node] == nil {
			w.join(node)
		} else {
			w.remove(node)
		}
	case 4:
		w.restart()
	case 5:
		if w.view.Outages[node] != nil && w.view.Outages[node].Open() {
			sayOff(w.view.Outages[node])
		}
	}
}

func TestSettingsAreThoseOfTheLeasesHolder(t *testing.T) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "own"}, Spec: coordinationv1.LeaseSpec{HolderIdentity: new("a")}}
	want := Defaults("own")
	want.Disabled, want.DryRun, want.Limits = []pins.Action{pins.DetachVolume}, true, Limits{Concurrent: 1, PerHour: 2}
	want.Namespaces, _ = labels.Parse("tier in (a,b),!test")
	want.Publish(lease)
	if got, found := Published(lease); !found || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %+v", got)
	}
	lease.Spec.HolderIdentity = new("b")
	if _, found := Published(lease); found {
		t.Error("another holder inherits them")
	}
}

// BenchmarkDecide has a third of the nodes deleted, each with ten pods and their disks.
func BenchmarkDecide(b *testing.B) {
	for _, nodes := range []int{200, 2000} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			w := newWorld(b)
			for i := range nodes {
				node := fmt.Sprint("node-", i)
				if i%3 != 0 {
					w.join(node)
				}
				for j := range 10 {
					claim := fmt.Sprint(node, "-", j)
					w.disk(node, claim, ebs).pod(node, claim, claim)
				}
			}
			for b.Loop() {
				if w.pass(); len(w.All) < 10*nodes/3 {
					b.Fatalf("%d decisions", len(w.All))
				}
			}
		})
	}
}
