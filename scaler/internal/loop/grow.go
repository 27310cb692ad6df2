package loop

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/plan"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

const (
	// growthGap lets pods that arrive after a write gather for the next one.
	growthGap = 2 * time.Second
	// maxStrikes growths in a row may fail without a clear cause before the pods go elsewhere.
	maxStrikes = 3
)

var errOutdated = errors.New("the pool has changed since the plan")

// headroom is how many machines beyond the plan's --max-nodes-total allows.
func (l *Loop) headroom() int32 {
	if l.settings.Plan.MaxNodesTotal == 0 {
		return math.MaxInt32 / 2
	}
	headroom := int32(min(l.settings.Plan.MaxNodesTotal-len(l.view.Nodes), math.MaxInt32/2))
	for _, pool := range l.pools {
		headroom -= pool.Desired
		for i := range pool.Instances {
			if pool.Instances[i].State != api.InstanceTerminating && l.nodes.Of(&pool.Instances[i]) != nil {
				headroom++
			}
		}
	}
	for _, up := range l.demand.plan.ScaleUps {
		headroom -= up.Ready
	}
	return max(0, headroom)
}

// grow starts the pool's part of the plan. It returns how many machines it orders beyond the plan's.
func (l *Loop) grow(p *pool) (surplus int32) {
	if p.growing || p.Behind() || !l.due(p.growAfter) {
		return 0
	}
	want, wanted := decide.Want{}, int32(0)
	for _, up := range l.demand.plan.ScaleUps {
		if up.Pool == p.Name && up.Ready > 0 {
			want[up.Zone] += up.Ready
			wanted += up.Ready
		}
	}
	growth := decide.Grow(p.Ledger, want, wanted+l.headroom())
	for _, zone := range growth.OutOfReach {
		p.outOfReach, p.outOfReachAt, l.demand.changed = append(p.outOfReach, zone), l.now(), true
	}
	pods := l.podsServedBy(p, growth)
	switch {
	case len(growth.Orders) == 0:
	case l.settings.DryRun:
		l.rehearseGrowth(p, growth, pods)
	case len(growth.Calls) == 0:
		p.Order(growth.Orders, 0, l.now())
		p.reread, p.followUp = true, firstFollowUp
		l.world.Log.Info("Waiting again for capacity that the pool still owes", "pool", p.Name, "unfilled", p.Unfilled)
	default:
		l.order(p, growth, pods)
	}
	return max(0, growth.Add()-wanted)
}

func (l *Loop) podsServedBy(p *pool, growth decide.Growth) (pods []*plan.PodPlan) {
	for i := range l.demand.plan.Pods {
		pod := &l.demand.plan.Pods[i]
		if pod.Verdict == plan.NeedsScaleUp && pod.Pool == p.Name && !pod.AwaitsRepair && !slices.Contains(growth.OutOfReach, pod.Zone) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (l *Loop) rehearseGrowth(p *pool, growth decide.Growth, pods []*plan.PodPlan) {
	p.growAfter = l.now().Add(l.settings.ScanInterval)
	l.world.Log.Info("Dry run: would grow a pool", "pool", p.Name, "from", p.Desired, "add", growth.Add(), "pods", len(pods))
	for _, pod := range pods {
		l.notify(pod.Pod, reasonNotTriggered, "Dry run: "+pod.Message)
	}
}

// order books the growth, has it recorded, and only then calls the cloud.
func (l *Loop) order(p *pool, growth decide.Growth, pods []*plan.PodPlan) {
	name, planned := p.Name, p.Desired
	undo := p.Order(growth.Orders, growth.Add(), l.now())
	p.growing = true
	p.record(func(err error) {
		if err != nil {
			undo()
			p.growing, p.growAfter = false, l.now().Add(retryPause)
			return
		}
		l.start(func(ctx context.Context) func() {
			outcome := l.callGrow(ctx, name, planned, growth.Calls)
			return func() {
				undo()
				p.growing = false
				l.bookGrowth(p, growth, pods, outcome)
			}
		})
	})
}

type growthOutcome struct {
	read   *cloud.Pool
	readAt time.Time
	// placed counts the calls that took effect or may have.
	placed int
	err    error
}

// callGrow reads the pool afresh and grows it only if it still has the size that was planned on.
func (l *Loop) callGrow(ctx context.Context, name string, planned int32, calls []cloud.Growth) growthOutcome {
	outcome := growthOutcome{readAt: l.now()}
	read, err := l.world.Cloud.Pool(ctx, name)
	if err != nil {
		outcome.err = err
		return outcome
	}
	outcome.read = new(read)
	if read.Desired != planned || read.Skipped != "" || read.Desired+(decide.Growth{Calls: calls}).Add() > read.Max {
		outcome.err = errOutdated
		return outcome
	}
	for _, call := range calls {
		call.Token = string(uuid.NewUUID())
		sent, err := l.writeCloud(ctx, func(ctx context.Context) error { return l.world.Cloud.Grow(ctx, read, call) })
		if sent && (err == nil || !cloud.HadNoEffect(err)) {
			outcome.placed++
		}
		if outcome.err = err; err != nil {
			break
		}
		read.Desired += call.Add
	}
	return outcome
}

func (l *Loop) bookGrowth(p *pool, growth decide.Growth, pods []*plan.PodPlan, outcome growthOutcome) {
	if outcome.read != nil {
		l.takeRead(p, *outcome.read, outcome.readAt)
	}
	from := p.Desired
	if outcome.placed > 0 {
		// A growth of several calls has one order for each.
		if outcome.placed < len(growth.Calls) {
			growth.Calls, growth.Orders = growth.Calls[:outcome.placed], growth.Orders[:outcome.placed]
		}
		p.Order(growth.Orders, growth.Add(), l.now())
		p.followUp, p.followedUpAt = firstFollowUp, l.now()
	}
	p.reread, p.growAfter, l.demand.changed = true, l.now().Add(pauseAfter(outcome.err, growthGap)), true
	if outcome.err != nil {
		l.growthFailed(p, outcome)
		return
	}
	p.strikes = 0
	machinesAdded.WithLabelValues(p.Name).Add(float64(growth.Add()))
	l.world.Log.Info("Grew a pool", "pool", p.Name, "from", from, "to", p.Desired, "pods", len(pods))
	l.world.Events.Normal(p.reference(), "ScaledUpGroup", fmt.Sprintf("Grew from %d to %d (max %d); pods waiting: %d", from, p.Desired, p.Max, len(pods)))
	for _, pod := range pods {
		launches := l.demand.buyer.Purchases[pod.Pod.UID].Launches + 1
		l.demand.buyer.Purchases[pod.Pod.UID] = decide.Purchases{Launches: launches, Pool: p.Name, Time: l.now()}
		l.notify(pod.Pod, reasonTriggered, pod.Message)
	}
}

func (l *Loop) growthFailed(p *pool, outcome growthOutcome) {
	err := outcome.err
	l.world.Log.Info("A pool was not grown as planned", "pool", p.Name, "cause", err.Error())
	_, throttled := errors.AsType[*cloud.ThrottledError](err)
	switch {
	case errors.Is(err, errOutdated):
		p.growAfter = l.now().Add(replanPause)
	case throttled || errors.Is(err, errHalted):
	case outcome.read != nil && cloud.HadNoEffect(err) && !errors.Is(err, cloud.ErrConflict):
		p.Refuse(ledger.ReasonFor(err), err.Error(), l.now())
	default:
		p.growAfter = l.now().Add(ledger.Doubled(growthGap, 2*p.strikes, l.settings.InitialBackoff))
		if p.strikes++; p.strikes >= maxStrikes {
			p.strikes = 0
			p.Refuse(ledger.CloudError, err.Error(), l.now())
		}
	}
}

// pauseAfter is the usual pause, or the longer one that a throttled call asks for.
func pauseAfter(err error, usual time.Duration) time.Duration {
	if throttled, ok := errors.AsType[*cloud.ThrottledError](err); ok {
		return max(usual, throttled.RetryAfter)
	}
	return usual
}
