package poolstate

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

var (
	start  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	timing = Timing{ReadLag: time.Minute, ProvisionTime: 15 * time.Minute, InitialBackoff: 5 * time.Minute, MaxBackoff: 30 * time.Minute}
)

func at(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }

func machine(id, zone string, state api.InstanceState) cloud.Machine {
	return cloud.Machine{ID: id, ProviderID: "aws:///" + id, Zone: zone, State: state}
}

func running(id string) cloud.Machine { return machine(id, "a", api.InstanceRunning) }

func read(desired int32, machines ...cloud.Machine) cloud.Pool {
	return cloud.Pool{Name: "pool", Max: 10, Desired: desired, Machines: machines}
}

func (s *State) see(seconds int, pool cloud.Pool) *State {
	s.Observe(pool, at(seconds), at(seconds))
	return s
}

func fresh(pool cloud.Pool) *State { return New(clouds.AWS, "pool", timing).see(0, pool) }

func check[T any](t *testing.T, what string, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, append(options, cmpopts.EquateEmpty())...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestOrders(t *testing.T) {
	failing := func(seconds int, pool cloud.Pool) cloud.Pool {
		pool.Failures = []cloud.Failure{{ID: "f", Time: at(seconds), Err: cloud.ErrNoCapacity}}
		return pool
	}
	both := []api.Order{{Count: 1, Zone: "a"}, {Count: 1, Zone: "b"}}
	for name, c := range map[string]struct {
		seconds  int
		read     cloud.Pool
		orders   []api.Order
		unfilled int32
		behind   bool
		backoff  string
	}{
		"a lagging read keeps them":           {seconds: 30, read: read(0), orders: both, behind: true},
		"a settled read without them":         {seconds: 60, read: read(0)},
		"a machine fills its own zone's":      {seconds: 5, read: read(2, machine("1", "b", api.InstanceStarting)), orders: both[:1]},
		"a machine elsewhere uses the oldest": {seconds: 5, read: read(2, machine("1", "c", api.InstanceStarting)), orders: both[1:]},
		"someone else's growth is covered":    {seconds: 5, read: read(3), orders: append(both[:2:2], api.Order{Count: 1, Foreign: true})},
		"a failure ends them":                 {seconds: 5, read: failing(3, read(2)), unfilled: 2, backoff: NoCapacity},
		"an old failure does not":             {seconds: 5, read: failing(-600, read(2)), orders: both},
		"a failed machine ends them":          {seconds: 5, read: read(2, machine("1", "a", api.InstanceFailed)), unfilled: 1, backoff: MachineFailed},
		"the provision time ends them":        {seconds: 900, read: read(2), unfilled: 2, backoff: TimedOut},
		"an unread pool changes nothing":      {seconds: 5, read: cloud.Pool{Skipped: "throttled", Unread: true}, orders: both, behind: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := fresh(read(0))
			s.Order(both, 2, at(0))
			s.see(c.seconds, c.read)
			check(t, "orders", s.Orders, c.orders, cmpopts.IgnoreTypes(metav1.Time{}))
			check(t, "unfilled", s.Unfilled, c.unfilled)
			check(t, "behind", s.ReadPredatesGrowth(), c.behind)
			check(t, "usable", s.Usable(), true)
			var backoff string
			if s.BackedOff(at(c.seconds)) {
				backoff = s.Backoff.Reason
			}
			check(t, "backoff", backoff, c.backoff)
		})
	}
}

func TestAPlaceHeldByATerminatingMachineIsSoonNotCapacity(t *testing.T) {
	held := read(1, machine("1", "a", api.InstanceTerminating))
	s := fresh(held)
	s.Order([]api.Order{{Count: 1}}, 1, at(0))
	s.see(60, read(2, held.Machines[0], running("2")))
	check(t, "orders", s.Orders, nil)
	check(t, "backoff", s.Backoff, nil)
	s.BackOff(Quota, "", at(60))
	check(t, "reusable", s.Reusable(), 0)
}

func TestAReadOlderThanTheLastTakesNoMachineAway(t *testing.T) {
	s := fresh(read(0))
	s.Order([]api.Order{{Count: 1}}, 1, at(0))
	s.see(5, read(1, machine("1", "a", api.InstanceStarting))).see(10, read(1))
	check(t, "machines while reads may lag", len(s.Instances), 1)
	check(t, "machines once they have settled", len(s.see(65, read(1)).Instances), 0)
}

func TestARemovedMachineFillsNoOrder(t *testing.T) {
	s, order := fresh(read(1, running("1"))), []api.Order{{Count: 2}}
	s.RecordIntent("1", Unneeded, at(1))
	s.RecordOutcome("1", api.RemovalAccepted, "", at(1))
	s.see(5, read(0)).Order(order, 2, at(6))
	for i, lagging := range []cloud.Pool{read(1, running("1")), read(2), read(0, machine("1", "a", api.InstanceTerminating))} {
		check(t, "orders", s.see(7+i, lagging).Orders, order, cmpopts.IgnoreTypes(metav1.Time{}))
	}
}

// Without it, no machine that lacks a Node counts towards MostNodesGone.
func TestTheRecordSaysHowLongAMachineHasToRegister(t *testing.T) {
	check(t, "seconds", fresh(read(0)).Object().Status.ProvisionSeconds, 900)
}

func TestBackoffDoublesUpToItsLimitAndIsForgotten(t *testing.T) {
	s, now := fresh(read(0)), start
	for _, minutes := range []float64{5, 10, 20, 30, 30} {
		s.FailOrders(Quota, "", now)
		s.FailOrders(Quota, "", now.Add(time.Second))
		check(t, "minutes of pause", s.Backoff.Until.Sub(now).Minutes(), minutes)
		now = s.Backoff.Until.Time
	}
	check(t, "backoff", s.see(6*3600, read(0)).Backoff, nil)
}

func TestAMachineThatNeverRegistersBacksItsPoolOffOnce(t *testing.T) {
	s := fresh(read(1, running("1")))
	s.BackOffIfOverdue(nodestate.Index{}, at(899))
	check(t, "backoff", s.Backoff, nil)
	s.BackOffIfOverdue(nodestate.Index{}, at(900))
	s.BackOffIfOverdue(nodestate.Index{}, at(2000))
	check(t, "failures", s.Backoff.Failures, 1)
}

func TestRemovals(t *testing.T) {
	there := read(1, running("1"))
	for name, c := range map[string]struct {
		outcome   api.RemovalOutcome
		seconds   int
		read      cloud.Pool
		want      api.RemovalOutcome
		removable bool
	}{
		"success is final":             {api.RemovalAccepted, 7200, there, api.RemovalAccepted, false},
		"unknown waits for reads":      {api.RemovalUnknown, 59, there, api.RemovalUnknown, false},
		"unknown and still there":      {api.RemovalUnknown, 60, there, api.RemovalNoEffect, true},
		"unknown and terminating":      {api.RemovalUnknown, 60, read(0, machine("1", "a", api.InstanceTerminating)), api.RemovalAccepted, false},
		"a refusal is not tried again": {api.RemovalNoEffect, 59, there, api.RemovalNoEffect, false},
		"until reads have settled":     {api.RemovalNoEffect, 60, there, api.RemovalNoEffect, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := fresh(there)
			s.RecordIntent("1", Unregistered, at(0))
			s.RecordOutcome("1", c.outcome, "", at(0))
			s.see(c.seconds, c.read)
			check(t, "outcome", s.Removal("1").Outcome, c.want)
			check(t, "removable", s.Removable("1", at(c.seconds)), c.removable)
		})
	}
}

func TestAnotherWritersCallsWaitForReadsToSettleAgain(t *testing.T) {
	there := read(1, running("1"))
	theirs := fresh(there)
	theirs.RecordIntent("1", Unneeded, at(0))
	theirs.Order([]api.Order{{Count: 2}}, 2, at(0))
	merged := fresh(there)
	merged.Merge(&theirs.ScalingPoolStatus, at(600))
	for _, s := range []*State{merged, Resume(theirs.Object(), timing, at(600))} {
		s.see(630, there)
		check(t, "removable", s.Removable("1", at(630)), false)
		check(t, "behind", s.ReadPredatesGrowth(), true)
	}
}

func TestTheSameReadChangesNothing(t *testing.T) {
	s := fresh(read(2, running("1"), running("2")))
	stored := *s.DeepCopy()
	check(t, "equal after a reordered read", s.see(10, read(2, running("2"), running("1"))).Equal(stored), true)
	check(t, "equal after a change", s.see(20, read(1, running("2"))).Equal(stored), false)
}

func TestObjectNamesAreValidAndDistinct(t *testing.T) {
	taken := map[string]bool{}
	for _, pool := range []string{"eks-spot", "EKS-spot", "eks_spot", "___", strings.Repeat("Long name ", 25)} {
		name := ObjectName(pool)
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 || taken[name] {
			t.Errorf("ObjectName(%q) = %q, which is taken or invalid: %v", pool, name, problems)
		}
		taken[name] = true
		check(t, "pool name", New(clouds.AWS, pool, timing).Object().PoolName(), pool)
	}
}

func TestAStoredRecordOpensWhole(t *testing.T) {
	for _, sample := range []string{"scalingpool.yaml", "scalingpool-with-storage.yaml"} {
		stored, err := os.ReadFile("testdata/" + sample)
		if err != nil {
			t.Fatal(err)
		}
		var record api.ScalingPool
		if err := yaml.UnmarshalStrict(stored, &record); err != nil {
			t.Fatal(err)
		}
		resumed := Resume(&record, timing, record.Status.Resize.Time.Time)
		record.Status.StartedAt = nil // Each process writes its own.
		check(t, sample+", resumed", resumed.ScalingPoolStatus, record.Status)
	}
}

func TestSkews(t *testing.T) {
	pool := read(4, running("1"), running("2"), machine("3", "b", api.InstanceRunning), machine("4", "c", api.InstanceRunning))
	pool.Zones, pool.Rebalances = []string{"a", "b", "c"}, true
	for name, c := range map[string]struct {
		change map[string]int32
		want   bool
	}{
		"from the fullest zone":   {map[string]int32{"a": -1}, false},
		"from another":            {map[string]int32{"b": -1}, true},
		"from both":               {map[string]int32{"a": -1, "b": -1}, false},
		"twice from the fullest":  {map[string]int32{"a": -2}, false},
		"into the fullest zone":   {map[string]int32{"a": 1}, true},
		"into another":            {map[string]int32{"b": 1}, false},
		"wherever the cloud puts": {map[string]int32{"": 5}, false},
	} {
		check(t, name, fresh(pool).Skews(c.change), c.want)
	}
	pool.Rebalances = false
	check(t, "without rebalancing", fresh(pool).Skews(map[string]int32{"b": -1}), false)
}

func TestAMachineThatOutlivesItsTerminationIsASurvivor(t *testing.T) {
	pool := read(1, running("1"))
	s := fresh(pool)
	s.RecordIntent("1", Unneeded, at(0))
	s.RecordOutcome("1", api.RemovalAccepted, "", at(0))
	check(t, "while reads may lag", s.see(100, pool).StuckRemovals(), nil)
	check(t, "long after", s.see(1000, pool).StuckRemovals(), []string{"1"})
	check(t, "removable", s.Removable("1", at(1000)), false)
}
