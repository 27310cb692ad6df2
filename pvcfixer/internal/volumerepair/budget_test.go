package volumerepair

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
)

var setDB = api.PodOwner{Group: "apps", Kind: "StatefulSet", Name: "db"}

func recordOf(uid types.UID, state api.RepairState, reason, pod string, age time.Duration) *api.VolumeRepair {
	record := &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{Name: string(uid), UID: uid}, Status: api.VolumeRepairStatus{State: state, Reason: reason}}
	record.Spec.Claim.Name = string(uid)
	if state != api.RepairPending {
		record.Status.BegunAs, record.Status.Started = uid, metav1.NewTime(now.Add(-age))
	}
	if pod != "" {
		record.Spec.StatefulSet, record.Spec.Pod = "db", pod
	}
	return record
}

func byName(records ...*api.VolumeRepair) map[string]*api.VolumeRepair {
	named := map[string]*api.VolumeRepair{}
	for _, record := range records {
		named[record.Name] = record
	}
	return named
}

func TestLimits(t *testing.T) {
	done := func(uid types.UID, age time.Duration) *api.VolumeRepair {
		return recordOf(uid, api.RepairSucceeded, "", "", age)
	}
	restored := recordOf("a", api.RepairRunning, "", "db-1", 0)
	restored.UID = "copy"
	for _, test := range []struct {
		name   string
		others map[string]*api.VolumeRepair
		want   string
	}{
		{"beside a pending one", byName(recordOf("a", api.RepairPending, waitAttached, "db-1", 0)), ""},
		{"beside a running one", byName(recordOf("a", api.RepairRunning, "", "", 0)), waitLimit},
		{"beside a stuck one", byName(recordOf("a", api.RepairStuck, waitFinalizer, "", 0)), ""},
		{"beside one from a backup", byName(restored), ""},
		{"beside its own pod's other claim", byName(recordOf("a", api.RepairRunning, waitReplica, "db-0", 0)), ""},
		{"beside another replica, even a stuck one", byName(recordOf("a", api.RepairStuck, waitReplica, "db-1", 0)), waitReplica},
		{"after two in the hour", byName(done("a", 0), done("b", 59*time.Minute)), waitLimit},
		{"once one is an hour old", byName(done("a", 0), done("b", time.Hour)), ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			b, own := newBudget(recovery.Limits{Concurrent: 1, PerHour: 2}), recordOf("own", api.RepairPending, "", "db-0", 0)
			b.plan(test.others, []request{{claim: own.Spec.Claim.Key(), owner: setDB, pod: "db-0"}}, now)
			var got string
			if wait := b.reserve(own, now); wait != nil {
				got = wait.reason
			}
			if got != test.want {
				t.Errorf("it waits for %q, want %q", got, test.want)
			}
		})
	}
}

func TestAPlaceIsHeldUntilTheViewShowsItOrItIsReturned(t *testing.T) {
	first, second := recordOf("b", api.RepairPending, "", "", 0), recordOf("a", api.RepairPending, "", "", 0)
	b, records := newBudget(recovery.Limits{Concurrent: 1, PerHour: 1}), byName(first, second)
	b.plan(records, []request{{claim: first.Spec.Claim.Key()}}, now)
	if wait := b.reserve(first, now); wait != nil {
		t.Fatal(wait)
	}
	both := []request{{claim: first.Spec.Claim.Key()}, {claim: second.Spec.Claim.Key()}}
	if b.plan(records, both, now); b.reserve(second, now) == nil {
		t.Fatal("a second repair got the only place")
	}
	b.unreserve(first.UID)
	if b.plan(records, both, now); b.reserve(second, now) != nil {
		t.Error("the place was not returned")
	}
}

func TestDeletingAFinishedRecordFreesNoPlace(t *testing.T) {
	b, next := newBudget(recovery.Limits{Concurrent: 1, PerHour: 1}), []request{{claim: cluster.Key{Name: "next"}}}
	b.plan(byName(recordOf("a", api.RepairSucceeded, "", "", 0)), nil, now)
	if b.plan(nil, next, now); b.answer(next[0].claim) == nil {
		t.Error("the hour's only repair was given twice")
	}
}

func TestAPostponedRepairKeepsNoPlace(t *testing.T) {
	b, requests := newBudget(recovery.Limits{Concurrent: 1, PerHour: 9}), []request{{claim: cluster.Key{Name: "a"}}, {claim: cluster.Key{Name: "b"}}}
	b.postpone(requests[0].claim)
	if b.plan(nil, requests, now); b.answer(requests[1].claim) != nil {
		t.Error("a repair that cannot begin holds up the next")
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
		{claim: cluster.Key{Namespace: "pg", Name: "db-1"}, owner: setDB, pod: "db-1", together: 2},
		{claim: cluster.Key{Namespace: "pg", Name: "db-1-wal"}, owner: setDB, pod: "db-1", together: 2},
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
			for claim, wait := range newUsage(recovery.Limits{Concurrent: 1000, PerHour: test.perHour}).share(slices.Clone(test.requests)) {
				if wait == nil {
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
	for lossless, want := range map[bool]int{true: 100, false: 60} {
		requests, begin := requestsIn("shop", 100, false), 0
		for i := range requests {
			requests[i].lossless = lossless
		}
		for _, wait := range newUsage(recovery.Limits{Concurrent: 1000}).share(requests) {
			if wait == nil {
				begin++
			}
		}
		if begin != want {
			t.Errorf("lossless %v: %d may begin, want %d", lossless, begin, want)
		}
	}
}
