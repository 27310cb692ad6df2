package volumerepair

import (
	"context"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/absence"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/pvcfixer/internal/report"
	"unmoor.io/unmoor/test/lab/objects"
)

// harness runs a reconciler on a fixture, by a clock of its own. The view follows the record alone.
type harness struct {
	*testing.T
	*fixture
	reconciler *Reconciler
	clock      *clocktesting.FakeClock
	stored     client.Client
	reads      int
}

func newHarness(t *testing.T, f *fixture) *harness {
	f.settings.Limits = recovery.Limits{Concurrent: 1, PerHour: 1}
	h := &harness{T: t, fixture: f, clock: clocktesting.NewFakeClock(now)}
	stored := fake.NewClientBuilder().WithScheme(api.Scheme()).WithObjects(f.objects()...).Build()
	counted := interceptor.NewClient(stored, interceptor.Funcs{
		Get: func(ctx context.Context, next client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			h.reads++
			return next.Get(ctx, key, object)
		},
	})
	h.stored, h.reconciler = stored, NewReconciler(Config{
		Client: counted, Clock: h.clock, Decisions: f.decide, Replan: func() {}, Absence: absence.NewShared(counted, h.clock, func() {}),
		Outcomes: report.NewOutcomes(events.New(&record.FakeRecorder{}), logr.Discard(), h.clock, func(string, func(*api.NodeOutage)) {}, nil),
		Timeout:  10 * time.Minute, Retention: time.Hour,
	})
	return h
}

// reconcileAfter returns when the reconciler wants to be called again, and whether the record is still stored.
func (h *harness) reconcileAfter(duration time.Duration) (requeue time.Duration, exists bool) {
	h.Helper()
	h.clock.Step(duration)
	key, latest := client.ObjectKeyFromObject(h.record), &api.VolumeRepair{}
	result, err := h.reconciler.Reconcile(h.Context(), reconcile.Request{NamespacedName: key})
	if err == nil {
		err = h.stored.Get(h.Context(), key, latest)
	}
	if client.IgnoreNotFound(err) != nil {
		h.Fatal(err)
	}
	h.record = latest
	return result.RequeueAfter, !apierrors.IsNotFound(err)
}

func TestAWaitShowsAndThenCountsAsStuck(t *testing.T) {
	h := newHarness(t, newFixture(t, pins.ReleaseClaim, podOn("gone")))
	for _, want := range []struct {
		after  time.Duration
		state  api.RepairState
		reason string
		reads  int
	}{
		{0, api.RepairPending, "", 0},
		{showWaitAfter, api.RepairPending, recovery.WaitNoPod, 1},
		{time.Minute, api.RepairPending, recovery.WaitNoPod, 1},
		{9 * time.Minute, api.RepairStuck, recovery.WaitNoPod, 2},
		{time.Hour, api.RepairStuck, recovery.WaitNoPod, 2},
	} {
		requeue, _ := h.reconcileAfter(want.after)
		status := h.record.Status
		stalled := meta.IsStatusConditionTrue(status.Conditions, api.ConditionStalled)
		if status.State != want.state || status.Reason != want.reason || stalled != (want.state == api.RepairStuck) || h.reads != want.reads || requeue == 0 {
			t.Fatalf("after %d reads it has %+v and looks again in %s, want %+v", h.reads, status, requeue, want)
		}
	}
}

func TestAFinishedRecordIsKeptForTheRetention(t *testing.T) {
	h := newHarness(t, newFixture(t, pins.ReleaseClaim, func(f *fixture) {
		f.record.Finalizers, f.record.Status = nil, api.VolumeRepairStatus{State: api.RepairSucceeded, Finished: metav1.NewTime(now)}
	}))
	requeue, exists := h.reconcileAfter(time.Minute)
	if requeue != 59*time.Minute || !exists {
		t.Fatalf("it exists: %t, and is looked at again in %s", exists, requeue)
	}
	if _, exists := h.reconcileAfter(requeue); exists {
		t.Error("it is still there")
	}
}

func TestAPlaceThatWasReservedAndNotUsedIsReturned(t *testing.T) {
	h := newHarness(t, newFixture(t, pins.ReleaseClaim))
	h.reconciler.Work(h.decide(), func(cluster.Key, string) {})
	if wait := h.reconciler.budget.reserve(h.record, now); wait != nil {
		t.Fatal(wait)
	}
	h.reconciler.Work(h.decide(), func(cluster.Key, string) {})
	if h.reconcileAfter(0); h.reconciler.budget.hasReserved(h.record.UID) {
		t.Error("the repair waits for the place that it holds")
	}
}

func TestARepairThatWroteAndWaitsIsNotWokenEarly(t *testing.T) {
	h := newHarness(t, newFixture(t, pins.RewriteAffinity, begun, committed, replaced, claimLost))
	delay, _ := h.reconcileAfter(0)
	reads := h.reads
	if h.reconcileAfter(delay / 2); h.reads != reads {
		t.Error("it took a step before its time")
	}
	if h.reconcileAfter(delay / 2); h.reads == reads {
		t.Error("it took no step at its time")
	}
}

func TestAFinishedPodKeepsItsClaimFromBeingDeleted(t *testing.T) {
	for _, policy := range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyAlways} {
		pod := objects.Pod("shop", "tool", objects.Mounting("data-db-0"), objects.OnNode("gone"))
		pod.Spec.RestartPolicy, pod.Status = policy, corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"}
		h := newHarness(t, newFixture(t, pins.ReleaseClaim, begun, secured, committed, func(f *fixture) { f.others = append(f.others, pod) }))
		h.reconcileAfter(0)
		if err := h.stored.Get(t.Context(), client.ObjectKeyFromObject(h.claim), &corev1.PersistentVolumeClaim{}); err != nil {
			t.Errorf("with a pod that restarts %s: %v", policy, err)
		}
	}
}
