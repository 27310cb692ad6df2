package aws

import (
	"context"
	"testing"
	"time"

	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

func wantUnknown(t *testing.T, err error) {
	t.Helper()
	if err == nil || cloud.HadNoEffect(err) {
		t.Fatalf("got error %v, want one of unknown outcome", err)
	}
}

func TestLaunchThatHangsIsAskedForAgain(t *testing.T) {
	rig := start(t)
	pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9, Zones: zones})
	rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.Hang, Operation: "LaunchInstances", Times: 1})
	rig.Want(rig.Grow(t.Context(), pool, cloud.Growth{Add: 2, Zone: zones[0]}), nil)
	equal(t, "machines", len(rig.Fake.History("p")), 2)
}

func TestLaunchThatTimesOutLeavesTimeForTheSize(t *testing.T) {
	rig := start(t)
	rig.Fake.SetBehaviour(fakecloud.Behaviour{LaunchKeepsDesired: true})
	pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9, Zones: zones})
	rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.Hang, Operation: "LaunchInstances"})
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
	defer cancel()
	operations := rig.Operations(func() { wantUnknown(t, rig.Grow(ctx, pool, cloud.Growth{Add: 2, Zone: zones[0]})) })
	equal(t, "last call", operations[len(operations)-1], "DescribeAutoScalingGroups")
}

func TestUnansweredLaunchIsCoveredByTheSize(t *testing.T) {
	rig := start(t)
	rig.Fake.SetBehaviour(fakecloud.Behaviour{LaunchKeepsDesired: true})
	pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9, Zones: zones})
	loseReplyThenDeny(rig.Fake)
	wantUnknown(t, rig.Grow(t.Context(), pool, cloud.Growth{Add: 2, Zone: zones[0]}))
	equal(t, "size", rig.Fake.Desired("p"), 2)
	equal(t, "aims", rig.Read("p").AimsAtZones, true)
}

func loseReplyThenDeny(fake fakecloud.Cloud) {
	fake.Inject(fakecloud.Fault{Effect: fakecloud.LoseReply, Operation: "LaunchInstances", Times: 1})
	fake.Inject(fakecloud.Fault{Effect: fakecloud.Deny, Operation: "LaunchInstances", Times: 1})
}

func TestRepeatOfAnUnansweredGrowthKeepsItsToken(t *testing.T) {
	for name, test := range map[string]struct {
		lag      time.Duration
		machines int
	}{
		"while reads hide it":      {time.Hour, 2},
		"once reads have shown it": {0, 4},
	} {
		t.Run(name, func(t *testing.T) {
			rig := start(t)
			pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9, Zones: zones})
			rig.Fake.LagReads(test.lag)
			loseReplyThenDeny(rig.Fake)
			wantUnknown(t, rig.Grow(t.Context(), pool, cloud.Growth{Add: 2, Zone: zones[0], Token: "first"}))

			// The read lag has passed.
			rig.Provider.(*provider).sizeGuard = cloud.NewSizeGuard(0)
			rig.Want(rig.Grow(t.Context(), rig.Read("p"), cloud.Growth{Add: 2, Zone: zones[0], Token: "second"}), nil)
			equal(t, "machines", len(rig.Fake.History("p")), test.machines)
		})
	}
}

func TestNoSizeIsWrittenAfterAFailedRead(t *testing.T) {
	for _, effect := range []fakecloud.Effect{fakecloud.ServerError, fakecloud.Throttle} {
		rig := start(t)
		rig.Fake.SetBehaviour(fakecloud.Behaviour{LaunchKeepsDesired: true})
		pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9, Zones: zones})
		// Another writer has grown the group since it was read.
		rig.Want(rig.Provider.(*provider).setSize(t.Context(), "p", 5), nil)
		rig.Restart()
		rig.Fake.Inject(fakecloud.Fault{Effect: effect, Operation: "DescribeAutoScalingGroups"})
		wantUnknown(t, rig.Grow(t.Context(), pool, cloud.Growth{Add: 1, Zone: zones[0]}))
		equal(t, "size after "+string(effect), rig.Fake.Desired("p"), 5)
	}
}
