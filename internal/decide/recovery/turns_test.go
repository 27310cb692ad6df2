package recovery

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

var setDB = api.PodOwner{Group: "apps", Kind: "StatefulSet", Name: "db"}

func recordOf(uid types.UID, state api.RepairState, reason, pod string, age time.Duration) *api.VolumeRepair {
	record := &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{Name: string(uid), UID: uid}, Status: api.VolumeRepairStatus{State: state, Reason: reason}}
	record.Spec.Claim.Name = string(uid)
	if state != api.RepairPending {
		record.Status.BegunAs, record.Status.Started = uid, metav1.NewTime(noon.Add(-age))
	}
	if pod != "" {
		record.Spec.StatefulSet, record.Spec.Pod = "db", pod
	}
	return record
}

// share gives out the limits among the requests.
func share(limits Limits, requests []request) map[cluster.Key]Wait {
	turns := map[cluster.Key]Wait{}
	newRepairAllowance(limits).share(slices.Clone(requests), turns)
	return turns
}

// releaseWaits says why the release of a replica whose pod waits may not begin, or returns "".
func releaseWaits(limits Limits, next pins.Successor, others ...client.Object) string {
	claim := objects.Claim("", "next", "")
	claim.UID, claim.Status.Phase = "next", corev1.ClaimBound
	d, _ := begin(cluster.NewView(append(others, claim, objects.Pod("", next.Pod, objects.Mounting(claim.Name)))...), Settings{Limits: limits}, noon)
	d.All = []Decision{{Repair: pins.Repair{Action: pins.ReleaseClaim, Claim: client.ObjectKeyFromObject(claim), Successor: &next}}}
	return d.TurnOf(d.All[0]).Reason
}

func records(all ...client.Object) []client.Object { return all }

func TestWhatTheRecordsLeaveOfTheLimits(t *testing.T) {
	done := func(uid types.UID, age time.Duration) *api.VolumeRepair {
		return recordOf(uid, api.RepairSucceeded, "", "", age)
	}
	restored := recordOf("a", api.RepairRunning, "", "db-1", 0)
	restored.UID = "copy"
	for _, test := range []struct {
		name   string
		others []client.Object
		want   string
	}{
		{"beside a pending one", records(recordOf("a", api.RepairPending, WaitAttached, "db-1", 0)), ""},
		{"beside a running one", records(recordOf("a", api.RepairRunning, "", "", 0)), WaitLimit},
		{"beside a stuck one", records(recordOf("a", api.RepairStuck, WaitFinalizer, "", 0)), ""},
		{"beside one from a backup", records(restored), ""},
		{"beside its own pod's other claim", records(recordOf("a", api.RepairRunning, WaitReplica, "db-2", 0)), ""},
		{"beside another replica, even a stuck one", records(recordOf("a", api.RepairStuck, WaitReplica, "db-1", 0)), WaitReplica},
		{"behind an obstacle", records(objects.Pod("", "user", objects.Mounting("next"), objects.OnNode("n"))), WaitInUse},
		{"after two in the hour", records(done("a", 0), done("b", 59*time.Minute)), WaitLimit},
		{"once one is an hour old", records(done("a", 0), done("b", time.Hour)), ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := releaseWaits(Limits{Concurrent: 1, PerHour: 2}, pins.Successor{Owner: setDB, StatefulSet: "db", Pod: "db-2", Ordinal: 2}, test.others...); got != test.want {
				t.Errorf("it waits for %q, want %q", got, test.want)
			}
		})
	}
}

func requestsIn(namespace string, count int, idle bool) (requests []request) {
	for i := range count {
		requests = append(requests, request{claim: cluster.Key{Namespace: namespace, Name: fmt.Sprint(i)}, idle: idle})
	}
	return requests
}

func TestSharing(t *testing.T) {
	instance := []request{
		{claim: cluster.Key{Namespace: "pg", Name: "db-1"}, replica: replica{owner: setDB, pod: "db-1"}, together: 2},
		{claim: cluster.Key{Namespace: "pg", Name: "db-1-wal"}, replica: replica{owner: setDB, pod: "db-1"}, together: 2},
	}
	for _, test := range []struct {
		name     string
		perHour  int
		requests []request
		want     string
	}{
		{"idle volumes leave a quarter", 60, requestsIn("idle", 200, true), "map[idle:45]"},
		{"waiting pods go first", 60, slices.Concat(requestsIn("idle", 200, true), requestsIn("shop", 10, false)), "map[idle:35 shop:10]"},
		{"waiting pods may take all", 60, slices.Concat(requestsIn("idle", 200, true), requestsIn("shop", 70, false)), "map[shop:60]"},
		{"namespaces take turns", 10, slices.Concat(requestsIn("a", 100, false), requestsIn("b", 100, false), requestsIn("c", 2, false)), "map[a:4 b:4 c:2]"},
		{"an idle volume never takes the only place", 1, requestsIn("idle", 1, true), "map[]"},
		{"an instance goes whole", 2, slices.Concat(instance, requestsIn("shop", 1, false)), "map[pg:2]"},
		{"or not at all", 1, instance, "map[]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			begin := map[string]int{}
			for claim, wait := range share(Limits{Concurrent: 1000, PerHour: test.perHour}, test.requests) {
				if wait.Reason == "" {
					begin[claim.Namespace]++
				}
			}
			if got := fmt.Sprint(begin); got != test.want {
				t.Errorf("%s may begin, want %s", got, test.want)
			}
		})
	}
}

func TestByDefaultOnlyWhatGivesDataUpHasAnHourlyLimit(t *testing.T) {
	for action, want := range map[pins.Action]int{pins.RewriteAffinity: 100, pins.ReleaseClaim: 60, pins.RecreateClaim: 60} {
		requests, begin := requestsIn("shop", 100, false), 0
		for i := range requests {
			requests[i].action = action
		}
		for _, wait := range share(Limits{Concurrent: 1000}, requests) {
			if wait.Reason == "" {
				begin++
			}
		}
		if begin != want {
			t.Errorf("%s: %d may begin, want %d", action, begin, want)
		}
	}
}

func TestAReleaseDoesNotWaitForOneThatWaitsForIt(t *testing.T) {
	kruise := api.PodOwner{Group: "apps.kruise.io", Kind: "StatefulSet", Name: "db"}
	postgres := api.PodOwner{Group: "postgresql.cnpg.io", Kind: "Cluster", Name: "db"}
	parallel := objects.StatefulSet(objects.Pod("", "db"), 3, "")
	parallel.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	// The release of db-2 is open.
	for _, test := range []struct {
		name   string
		next   pins.Successor
		others []client.Object
		goes   bool
	}{
		{"an earlier replica", pins.Successor{Owner: kruise, Pod: "db-1", Ordinal: 1}, nil, true},
		{"a later replica", pins.Successor{Owner: kruise, Pod: "db-3", Ordinal: 3}, nil, false},
		{"an earlier replica, while the other refills", pins.Successor{Owner: kruise, Pod: "db-1", Ordinal: 1}, []client.Object{objects.Pod("", "db-2", objects.OnNode("n"))}, false},
		{"an earlier replica of a parallel set", pins.Successor{Owner: setDB, StatefulSet: "db", Pod: "db-1", Ordinal: 1}, []client.Object{parallel}, false},
		{"a broker", pins.Successor{Owner: api.PodOwner{Kind: "StrimziPodSet", Name: "db"}, Pod: "db-1", Ordinal: 1}, nil, false},
		{"an instance, once the other's claims are gone", pins.Successor{Owner: postgres, Pod: "db-3", Ordinal: 3, DeletePod: true}, nil, true},
		{"an instance, while the other has a claim", pins.Successor{Owner: postgres, Pod: "db-3", Ordinal: 3, DeletePod: true}, []client.Object{objects.Claim("", "db-2-wal", "")}, false},
	} {
		open := recordOf("open", api.RepairRunning, WaitReplica, "", 0)
		open.Spec.Owner, open.Spec.Pod, open.Spec.InstanceClaims = test.next.Owner, "db-2", []string{"db-2", "db-2-wal"}
		if wait := releaseWaits(Limits{}, test.next, append(test.others, open)...); wait != map[bool]string{false: WaitReplica}[test.goes] {
			t.Errorf("%s waits for %q", test.name, wait)
		}
	}
}

func TestAViewShowsWhichRepairsWaitForTheLimits(t *testing.T) {
	w := newWorld(t)
	w.settings.Limits = Limits{Concurrent: 2, PerHour: 3}
	for _, name := range []string{"a", "b", "c", "d"} {
		w.claim(name, nfs, pinnedTo("old"), func(volume *corev1.PersistentVolume) {
			volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		}).put(newPod("", name, name))
		w.view.Claims[cluster.Key{Namespace: "apps", Name: name}].UID = types.UID(name)
		w.view.Claims[cluster.Key{Namespace: "apps", Name: name}].Status.Phase = corev1.ClaimBound
		w.view.Volumes[name].Spec.ClaimRef.UID = types.UID(name)
	}
	wants := func(want ...string) {
		t.Helper()
		var got []string
		for _, decision := range w.after(time.Second).All {
			got = append(got, w.TurnOf(decision).Message)
		}
		if !slices.Equal(got, want) {
			t.Errorf("they wait for %q, want %q", got, want)
		}
	}
	const atOnce = "The limit of 2 volume repairs at a time is reached (--max-concurrent-repairs)."
	const hourly = "The limit of 3 volume repairs an hour is reached (--max-repairs-per-hour)."
	w.lose("old").after(time.Minute)
	wants("", "", atOnce, atOnce)

	// A repair that could not begin keeps no place.
	w.view.Volumes["a"].Finalizers = []string{"example.com/backup"}
	wants("", "", "", atOnce)

	for _, uid := range []types.UID{"x", "y"} {
		done := recordOf(uid, api.RepairSucceeded, "", "", 0)
		done.Status.Started.Time = w.now
		w.put(done)
	}
	wants("", "", hourly, hourly)
}
