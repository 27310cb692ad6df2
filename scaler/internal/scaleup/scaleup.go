// Package scaleup plans for the pods that have no node, and grows the pools that the plan calls on.
package scaleup

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/pools"
	"unmoor.io/unmoor/scaler/internal/step"
	"unmoor.io/unmoor/scaler/internal/telemetry"
)

const (
	// action labels growth in the metric of held actions.
	action = "ScaleUp"
	// surplusReplan is the delay before the plan that uses the extra machines from zone balancing.
	surplusReplan = 20 * time.Millisecond
)

// ScaleUp is the part of the loop that grows pools.
type ScaleUp struct {
	env   step.Env
	pools *pools.Registry
	// clock only times the plans.
	clock clock.PassiveClock

	// view and reads are as Observe last saw them.
	view  *cluster.View
	reads int

	pending  pendingPods
	schedule schedule
	others   otherAutoscalers
	grower   *grower

	plan   plan.Plan
	demand decide.Demand
}

// New returns the part.
func New(env step.Env, registry *pools.Registry, stopwatch clock.PassiveClock) *ScaleUp {
	telemetry.PublishPlan(plan.Plan{})
	return &ScaleUp{env: env, pools: registry, clock: stopwatch, view: cluster.NewView(), grower: newGrower(env, registry)}
}

// Busy reports whether any pod is unschedulable.
func (s *ScaleUp) Busy() bool { return s.pending.refused.Any() }

// Demand returns what the last plan needs.
func (s *ScaleUp) Demand() decide.Demand {
	demand := s.demand
	demand.Unplanned = s.Busy() && s.schedule.urgent
	return demand
}

// Observe notes what has changed since the last step. It runs before the pools have been scanned too,
// so that pods are batched from when they arrive.
func (s *ScaleUp) Observe(in step.Input) {
	if in.View.Pods != s.view.Pods {
		s.schedule.urgent = s.pending.update(in.View.Pods, in.Now) || s.schedule.urgent
		s.grower.forgetPodsExcept(s.pending.uids)
	}
	s.schedule.urgent = s.grower.noteBackoffs() || s.schedule.urgent
	s.schedule.changed = s.schedule.changed || !sameObjects(in.View, s.view) || s.pools.Reads() != s.reads
	s.view, s.reads = in.View, s.pools.Reads()
}

// Step plans when it is time to, and starts a growth in each pool that the plan calls on.
func (s *ScaleUp) Step(in step.Input) (result step.Result) {
	if !s.Busy() {
		s.adopt(plan.Plan{}, in.Now)
	} else if !in.Now.Before(s.nextPlan()) {
		s.makePlan(in)
		result = s.carryOut(in)
	}
	if s.Busy() {
		result.WakeAt(cluster.Latest(s.nextPlan(), in.Now.Add(surplusReplan)))
	}
	short := s.belowMinimum(in.Now)
	for _, p := range short {
		if hold := in.Holds.OnAny(); hold != "" {
			s.env.ReportHold(p.Reference(), hold, "The pool is not grown to its minimum")
			continue
		}
		s.grower.growToMinimum(p, s.plan, in)
		if ready := s.grower.readyAt(p.Name); ready.After(in.Now) {
			result.WakeAt(ready)
		}
	}
	held := telemetry.Held{in.Holds.OnAny(): s.demand.Growing.Len() + len(short)}
	held.Publish(action)
	return result
}

// belowMinimum returns the pools to grow to their minimum. Those that pods wait for come later, so that
// the pods' zones count toward it.
func (s *ScaleUp) belowMinimum(now time.Time) (short []*pools.Pool) {
	if !s.env.Settings.EnforceMinSize || s.Demand().Unplanned {
		return nil
	}
	for _, p := range s.pools.All() {
		if p.Usable() && p.Desired < p.Min && !p.BackedOff(now) && !s.demand.Growing.Has(p.Name) {
			short = append(short, p)
		}
	}
	return short
}

// nextPlan is when to plan, if nothing more changes.
func (s *ScaleUp) nextPlan() time.Time {
	next := s.schedule.next()
	for name := range s.demand.Growing {
		// The pool may have had to wait when the last plan was made.
		if ready := s.grower.readyAt(name); ready.After(s.schedule.last) && ready.Before(next) {
			next = ready
		}
	}
	if s.pending.batch.size > 0 {
		return cluster.Latest(next, s.pending.batch.closes())
	}
	return next
}

func (s *ScaleUp) makePlan(in step.Input) {
	began := s.clock.Now()
	s.pools.UpdateBackoffs(in)
	s.grower.noteBackoffs()
	view := s.pools.PlanningView(in.View)
	s.adopt(plan.Make(view, recovery.Repairs(view, s.env.Settings.Repairs, in.Now), s.planOptions(in), in.Now), in.Now)
	telemetry.Planned(s.clock.Since(began))
	for i := range s.plan.Pods {
		if pod := &s.plan.Pods[i]; pod.Verdict == plan.Blocked && !pod.Pod.UnschedulableSince.IsZero() {
			s.env.Events.Because(causeOf(pod)).Normal(events.Pod(pod.Pod), autoscalers.ReasonNotTriggered, pod.Message)
		}
	}
	s.pending.batch, s.schedule = batch{}, schedule{last: s.clock.Now(), cost: s.clock.Since(began)}
}

// causeOf is a blocked pod's message without what it says of the existing nodes.
func causeOf(pod *plan.PodPlan) string {
	switch {
	case pod.Reason == plan.ReasonSchedulerRefuses, pod.Reason == plan.ReasonExpendable, pod.WantsNode && len(pod.Pools) == 0:
		return pod.Reason
	case pod.WantsNode:
		aboutPools, _, _ := strings.Cut(pod.Message+" ", ". ")
		return aboutPools
	}
	return pod.Message
}

func (s *ScaleUp) planOptions(in step.Input) plan.Options {
	settings := s.env.Settings
	policy := decide.ScaleUpPolicy{
		Companion: !settings.Standalone, CompanionDelay: settings.CompanionDelay, NewPodDelay: settings.NewPodDelay,
		LaunchHistory: s.grower.launches, OtherScaleUps: s.others.scaleUps, Refused: s.pending.refused,
	}
	options := settings.Plan
	options.OutOfReach, options.Withheld = s.grower.unreachableZones(in.Now), map[cluster.Key]string{}
	for _, pod := range in.View.Pods.Pending() {
		if why := policy.Withhold(pod, in.Now); why != "" {
			options.Withheld[pod.Key] = why
		}
	}
	return options
}

func (s *ScaleUp) adopt(made plan.Plan, now time.Time) {
	if len(made.Pods) == 0 && len(s.plan.Pods) == 0 {
		return
	}
	for _, warning := range made.Warnings {
		if !slices.Contains(s.plan.Warnings, warning) {
			s.env.Log.Info("The planner has a warning", "warning", warning)
		}
	}
	s.plan, s.demand = made, s.demand.Next(made, now)
	telemetry.PublishPlan(made)
}

// carryOut starts the growths of a plan that has just been made.
func (s *ScaleUp) carryOut(in step.Input) step.Result {
	switch {
	case s.demand.Growing.Len() == 0:
		return step.Result{}
	case in.Holds.OnAny() != "":
		s.reportHold(in.Holds.OnAny())
		return step.Result{}
	case !s.env.Settings.Standalone && s.others.outdated(s.schedule.last.Add(-s.schedule.cost), s.env.Settings.DryRun):
		return s.others.refresh(s.env, func() { s.schedule.urgent = true })
	}
	// The extra machines from zone balancing can take other pods, so pools of several zones go first
	// and the rest is planned again.
	for _, multiZone := range []bool{true, false} {
		for _, p := range s.pools.All() {
			if !s.demand.Growing.Has(p.Name) || multiZone != (len(p.Zones) > 1) {
				continue
			}
			surplus, unreachable := s.grower.grow(p, s.plan, in)
			s.schedule.changed = s.schedule.changed || unreachable
			if surplus {
				s.schedule.urgent = true
				return step.Result{}
			}
		}
	}
	return step.Result{}
}

func (s *ScaleUp) reportHold(hold string) {
	for _, name := range sets.List(s.demand.Growing) {
		s.env.ReportHold(s.pools.Get(name).Reference(), hold, "The pool is not grown for the pods that wait")
	}
	for i := range s.plan.Pods {
		if pod := &s.plan.Pods[i]; pod.Verdict == plan.NeedsScaleUp {
			s.env.Events.Normal(events.Pod(pod.Pod), autoscalers.ReasonNotTriggered, "Pool "+pod.Pool+" is not grown for the pod: "+decide.ExplainHold(hold))
		}
	}
}
