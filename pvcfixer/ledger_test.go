package pvcfixer

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
)

func TestLimits(t *testing.T) {
	now := time.Now()
	record := func(uid types.UID, state api.RepairState, reason, pod string, age time.Duration) *api.VolumeRepair {
		record := &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{UID: uid}, Status: api.VolumeRepairStatus{State: state, Reason: reason}}
		if state != api.RepairPending {
			record.Status.BegunAs, record.Status.Started = uid, metav1.NewTime(now.Add(-age))
		}
		if pod != "" {
			record.Spec.StatefulSet, record.Spec.Pod = "db", pod
		}
		return record
	}
	done := func(uid types.UID, age time.Duration) *api.VolumeRepair {
		return record(uid, api.RepairSucceeded, "", "", age)
	}
	restored := record("a", api.RepairRunning, "", "db-1", 0)
	restored.UID = "copy"
	for _, test := range []struct {
		name   string
		others []*api.VolumeRepair
		want   string
	}{
		{"beside a pending one", []*api.VolumeRepair{record("a", api.RepairPending, waitAttached, "db-1", 0)}, ""},
		{"beside a running one", []*api.VolumeRepair{record("a", api.RepairRunning, "", "", 0)}, waitLimit},
		{"beside a stuck one", []*api.VolumeRepair{record("a", api.RepairStuck, waitFinalizer, "", 0)}, ""},
		{"beside one from a backup", []*api.VolumeRepair{restored}, ""},
		{"beside its own pod's other claim", []*api.VolumeRepair{record("a", api.RepairRunning, waitReplica, "db-0", 0)}, ""},
		{"beside another replica, even a stuck one", []*api.VolumeRepair{record("a", api.RepairStuck, waitReplica, "db-1", 0)}, waitReplica},
		{"after two in the hour", []*api.VolumeRepair{done("a", 0), done("b", 59*time.Minute)}, waitLimit},
		{"once one is an hour old", []*api.VolumeRepair{done("a", 0), done("b", time.Hour)}, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			l := newLedger(1, 2)
			l.load(append(test.others, record("own", api.RepairPending, "", "db-0", 0))...)
			var got string
			if wait, waits := errors.AsType[*waitError](l.reserve("own", now)); waits {
				got = wait.reason
			}
			if got != test.want {
				t.Errorf("it waits for %q, want %q", got, test.want)
			}
		})
	}
}

func TestAnUnusedReservationIsReturned(t *testing.T) {
	first, second := &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{UID: "a"}}, &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{UID: "b"}}
	l := newLedger(1, 1)
	l.load(first, second)
	if l.reserve("a", time.Now()) != nil || l.reserve("b", time.Now()) == nil {
		t.Fatal("want room for the first alone")
	}
	l.update(first)
	if err := l.reserve("b", time.Now()); err != nil {
		t.Error(err)
	}
}

func TestOnlyFailuresBackOff(t *testing.T) {
	a, key, now := newAttempts(), attemptKey{claim: "claim"}, time.Now()
	pause := func(version string) time.Duration {
		at, _ := a.retryAt(key, version)
		return max(at.Sub(now), 0)
	}
	for _, want := range []float64{2, 4, 8, 16, 32, 60, 60} {
		a.begin(key, "1")
		if _, idle := a.retryAt(key, "2"); idle {
			t.Fatal("a running attempt counts as idle")
		}
		a.end(key, true, now)
		if got := pause("2"); got.Seconds() != want {
			t.Errorf("the pause is %s, want %gs", got, want)
		}
	}
	a.begin(key, "1")
	a.end(key, false, now)
	if same, changed := pause("1"), pause("2"); same != firstRetry || changed != 0 {
		t.Errorf("the pause is %s for the same claim and %s for a changed one", same, changed)
	}
}
