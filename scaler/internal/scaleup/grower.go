package scaleup

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/scaler/internal/backoff"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/pools"
	"unmoor.io/unmoor/scaler/internal/poolstate"
	"unmoor.io/unmoor/scaler/internal/step"
	"unmoor.io/unmoor/scaler/internal/telemetry"
)

const (
	// growthGap lets pods that arrive after a write gather for the next one.
	growthGap = 2 * time.Second
	// maxUnclearFailures growths in a row may fail without a clear cause before the pool is backed off.
	maxUnclearFailures = 3
	// unreachableFor is how long a zone that a pool cannot get to is left to other pools.
	unreachableFor = time.Minute
)

// grower turns a plan into calls to the cloud, and remembers what came of them.
type grower struct {
	env   step.Env
	pools *pools.Registry
	// byPool is by pool name.
	byPool   map[string]*poolHistory
	launches map[types.UID]decide.LaunchHistory
}

// poolHistory is what the grower remembers of one pool.
type poolHistory struct {
	notBefore       time.Time
	unclearFailures int
	// unreachable lists the zones that balancing would not get to before the maximum, as of unreachableAt.
	unreachable   []string
	unreachableAt time.Time
	// backoff is the last one that noteBackoffs has handled.
	backoff *api.Backoff
}

func newGrower(env step.Env, registry *pools.Registry) *grower {
	return &grower{env: env, pools: registry, byPool: map[string]*poolHistory{}, launches: map[types.UID]decide.LaunchHistory{}}
}

func (g *grower) history(pool string) *poolHistory {
	if g.byPool[pool] == nil {
		g.byPool[pool] = &poolHistory{}
	}
	return g.byPool[pool]
}

// readyAt is the earliest time for the pool's next growth.
func (g *grower) readyAt(pool string) time.Time { return g.history(pool).notBefore }

func (g *grower) forgetPodsExcept(pending sets.Set[types.UID]) {
	maps.DeleteFunc(g.launches, func(uid types.UID, _ decide.LaunchHistory) bool { return !pending.Has(uid) })
}

// noteBackoffs reports whether a pool has just been backed off. A launch for which the cloud made no
// machine is then taken off its pods' counts.
func (g *grower) noteBackoffs() (found bool) {
	for _, p := range g.pools.All() {
		history := g.history(p.Name)
		if p.Backoff == nil || p.Backoff == history.backoff {
			continue
		}
		found, history.backoff = true, p.Backoff
		if p.Backoff.Reason == poolstate.TimedOut || p.Backoff.Reason == poolstate.MachineFailed {
			continue
		}
		for uid, pod := range g.launches {
			if pod.Pool == p.Name && pod.Launches > 0 && !pod.Discounted {
				pod.Launches, pod.Discounted = pod.Launches-1, true
				g.launches[uid] = pod
			}
		}
	}
	return found
}

// unreachableZones returns, by pool, the zones that plans should leave to other pools.
func (g *grower) unreachableZones(now time.Time) map[string][]string {
	zones := map[string][]string{}
	for name, history := range g.byPool {
		if now.Sub(history.unreachableAt) >= unreachableFor {
			history.unreachable = nil
		}
		zones[name] = history.unreachable
	}
	return zones
}

// mustWait reports whether the pool's last growth keeps another from starting now.
func (g *grower) mustWait(p *pools.Pool, now time.Time) bool {
	return p.Growing() || p.ReadPredatesGrowth() || now.Before(g.readyAt(p.Name))
}

// grow starts the pool's part of the plan, unless the pool has to wait. It reports whether more machines
// were ordered than planned, and whether a zone was given up.
func (g *grower) grow(p *pools.Pool, made plan.Plan, in step.Input) (surplus, unreachable bool) {
	if g.mustWait(p, in.Now) {
		return false, false
	}
	history := g.history(p.Name)
	want, wanted := decide.Want{}, int32(0)
	for _, up := range made.ScaleUps {
		if up.Pool == p.Name && up.Ready > 0 {
			want[up.Zone] += up.Ready
			wanted += up.Ready
		}
	}
	growth := decide.Grow(p.State, want, wanted+g.headroom(made, in))
	if len(growth.OutOfReach) > 0 {
		history.unreachable, history.unreachableAt = append(history.unreachable, growth.OutOfReach...), in.Now
	}
	g.start(p, growth, podsServed(made, p.Name, growth), in.Now)
	return growth.Add() > wanted, len(growth.OutOfReach) > 0
}

// growToMinimum starts to add what the pool lacks, unless it has to wait.
func (g *grower) growToMinimum(p *pools.Pool, made plan.Plan, in step.Input) {
	if add := min(p.Min-p.Desired, g.headroom(made, in)); add > 0 && !g.mustWait(p, in.Now) {
		g.start(p, decide.Growth{Calls: []cloud.Growth{{Add: add}}, Orders: []api.Order{{Count: add}}}, nil, in.Now)
	}
}

func (g *grower) start(p *pools.Pool, growth decide.Growth, pods []*plan.PodPlan, now time.Time) {
	history := g.history(p.Name)
	switch {
	case len(growth.Orders) == 0:
	case g.env.Settings.DryRun:
		history.notBefore = now.Add(g.env.Settings.ScanInterval)
		g.env.Log.Info("Dry run: would grow a pool", "pool", p.Name, "from", p.Desired, "add", growth.Add(), "pods", len(pods))
		if len(pods) == 0 {
			g.env.Events.Normal(p.Reference(), "ScaledUpGroup", fmt.Sprintf("Dry run: would grow from %d to %d", p.Desired, p.Desired+growth.Add()))
		}
		for _, pod := range pods {
			g.env.Events.Because("dry run in "+p.Name).Normal(events.Pod(pod.Pod), autoscalers.ReasonNotTriggered, "Dry run: "+pod.Message)
		}
	case len(growth.Calls) == 0:
		p.Expect(growth.Orders, 0, now)
		g.env.Log.Info("Waiting again for capacity that the pool still owes", "pool", p.Name, "unfilled", p.Unfilled)
	default:
		request := growRequest{pool: p.Name, plannedOn: p.Desired, clusters: p.Read.Clusters, growth: growth}
		call := step.NewTask(request.send, func(outcome growOutcome, now time.Time) { g.finish(p, growth, pods, outcome, now) })
		p.BeginGrowth(growth.Orders, growth.Add(), now, call, func(now time.Time) { history.notBefore = now.Add(step.RetryDelay) })
	}
}

// headroom is how many machines beyond the plan's --max-nodes-total allows.
func (g *grower) headroom(made plan.Plan, in step.Input) int32 {
	const unlimited = math.MaxInt32 / 2
	if g.env.Settings.Plan.MaxNodesTotal == 0 {
		return unlimited
	}
	headroom := int32(min(g.env.Settings.Plan.MaxNodesTotal-len(in.View.Nodes), unlimited))
	for _, p := range g.pools.All() {
		headroom -= p.Desired
		for i := range p.Instances {
			if p.Instances[i].State != api.InstanceTerminating && in.Nodes.Of(&p.Instances[i]) != nil {
				headroom++
			}
		}
	}
	for _, up := range made.ScaleUps {
		headroom -= up.Ready
	}
	return max(0, headroom)
}

func podsServed(made plan.Plan, pool string, growth decide.Growth) (pods []*plan.PodPlan) {
	for i := range made.Pods {
		pod := &made.Pods[i]
		if pod.Verdict == plan.NeedsScaleUp && pod.Pool == pool && !pod.AwaitsRepair && !slices.Contains(growth.OutOfReach, pod.Zone) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// finish records the part of a growth that the cloud may have accepted.
func (g *grower) finish(p *pools.Pool, growth decide.Growth, pods []*plan.PodPlan, outcome growOutcome, now time.Time) {
	p.EndGrowth()
	if outcome.read != nil {
		g.pools.Observe(p, *outcome.read, outcome.readAt, now)
	}
	from := p.Desired
	if outcome.placed > 0 {
		// A growth of several calls has one order for each.
		if outcome.placed < len(growth.Calls) {
			growth.Calls, growth.Orders = growth.Calls[:outcome.placed], growth.Orders[:outcome.placed]
		}
		p.Expect(growth.Orders, growth.Add(), now)
	}
	history := g.history(p.Name)
	history.notBefore = now.Add(cloud.RetryDelay(outcome.err, growthGap))
	if outcome.err != nil {
		g.failed(p, outcome, now)
		return
	}
	history.unclearFailures = 0
	telemetry.MachinesAdded(p.Name, growth.Add())
	g.env.Log.Info("Grew a pool", "pool", p.Name, "from", from, "to", p.Desired, "pods", len(pods))
	g.env.Events.Normal(p.Reference(), "ScaledUpGroup", fmt.Sprintf("Grew from %d to %d (max %d); pods waiting: %d", from, p.Desired, p.Max, len(pods)))
	for _, pod := range pods {
		g.launches[pod.Pod.UID] = decide.LaunchHistory{Launches: g.launches[pod.Pod.UID].Launches + 1, Pool: p.Name, Time: now}
		g.env.Events.Normal(events.Pod(pod.Pod), autoscalers.ReasonTriggered, pod.Message)
	}
}

func (g *grower) failed(p *pools.Pool, outcome growOutcome, now time.Time) {
	err, history := outcome.err, g.history(p.Name)
	g.env.Log.Info("A pool was not grown as planned", "pool", p.Name, "cause", err.Error())
	_, throttled := errors.AsType[*cloud.ThrottledError](err)
	switch {
	case errors.Is(err, errOutdated):
		history.notBefore = now.Add(replanDelay)
	case throttled || step.Interrupted(err):
	case outcome.read != nil && cloud.HadNoEffect(err) && !errors.Is(err, cloud.ErrConflict):
		p.BackOff(poolstate.ReasonFor(err), err.Error(), now)
	default:
		history.notBefore = now.Add(backoff.Exponential(growthGap, 2*history.unclearFailures, g.env.Settings.InitialBackoff))
		if history.unclearFailures++; history.unclearFailures >= maxUnclearFailures {
			history.unclearFailures = 0
			p.BackOff(poolstate.CloudError, err.Error(), now)
		}
	}
}
