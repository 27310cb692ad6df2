// Package scaledown finds the nodes that the cluster can do without, drains them and removes their
// machines. None of its state outlives the process: the next one starts each wait afresh, and lifts
// the taints that it finds.
package scaledown

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/pools"
	"unmoor.io/unmoor/scaler/internal/removal"
	"unmoor.io/unmoor/scaler/internal/step"
	"unmoor.io/unmoor/scaler/internal/telemetry"
)

const (
	// action labels scale-down in the metric of held actions.
	action = "ScaleDown"
	// checksPerWait is how often a node is found unneeded before it goes, scan interval permitting.
	checksPerWait = 10
)

// ScaleDown is the part of the loop that removes unneeded nodes.
type ScaleDown struct {
	env     step.Env
	pools   *pools.Registry
	drainer *drainer

	// checkedAt is when the unneeded nodes were last worked out, and holds what was in force then.
	checkedAt     time.Time
	holds         decide.Holds
	unneededSince map[wait]time.Time
}

// wait identifies a node's time as unneeded. It starts again when the node stops or resumes being Ready.
type wait struct {
	node    types.UID
	unready bool
	// unreadySince shows a kubelet that has reported between two checks.
	unreadySince int64
}

func waitOf(candidate decide.Candidate) wait {
	if candidate.Unready {
		return wait{candidate.Node.UID, true, nodestate.ReadinessSince(candidate.Node).Unix()}
	}
	return wait{node: candidate.Node.UID}
}

// New returns the part.
func New(env step.Env, registry *pools.Registry) *ScaleDown {
	return &ScaleDown{env: env, pools: registry, drainer: newDrainer(env)}
}

// Busy reports whether a node is being drained.
func (s *ScaleDown) Busy() bool { return len(s.drainer.drains) > 0 }

// Step starts the drains that are due, and advances those under way.
func (s *ScaleDown) Step(in step.Input, demand decide.Demand) (result step.Result) {
	// Pods that have just been refused may be about to fill the nodes that look empty.
	if !demand.Unplanned && !in.Now.Before(s.nextCheck(in.Holds)) {
		if s.holds.OnUnreadyRemoval() != "" && in.Holds.OnUnreadyRemoval() == "" {
			// After an outage nodes return one by one, and the last need their full time.
			maps.DeleteFunc(s.unneededSince, func(w wait, _ time.Time) bool { return w.unready })
		}
		s.checkedAt, s.holds, s.drainer.ended = in.Now, in.Holds, false
		s.startDrains(s.findUnneeded(in, demand), in, demand)
	}
	result = s.drainer.step(in, demand)
	if !demand.Unplanned {
		result.WakeAt(s.nextCheck(in.Holds))
	}
	return result
}

func (s *ScaleDown) nextCheck(holds decide.Holds) time.Time {
	if s.drainer.ended || holds != s.holds {
		return s.checkedAt.Add(time.Second)
	}
	return s.checkedAt.Add(min(max(s.env.Settings.UnneededTime/checksPerWait, s.env.Settings.ScanInterval), time.Minute))
}

// Halt ends the drains and forgets which nodes were unneeded. It is for steps without a fresh view.
// A drain with a task under way is left for a later step.
func (s *ScaleDown) Halt() {
	s.unneededSince = nil
	for _, name := range s.drainer.nodeNames() {
		if d := s.drainer.drains[name]; !d.busy {
			s.drainer.abandon(d, step.ErrHalted)
		}
	}
}

// FindLeftoverTaints looks for removal taints that neither a drain nor a termination accounts for, as after a crash.
func (s *ScaleDown) FindLeftoverTaints(view *cluster.View) {
	for name, node := range view.Nodes {
		if tainted(node) && s.drainer.drains[name] == nil && s.pools.Spared(node) {
			s.drainer.leftovers.add(name)
		}
	}
}

// LiftTaints lifts the removal taints that are left over. It needs no view, so it goes on while the
// scaler is halted or stopping.
func (s *ScaleDown) LiftTaints(now time.Time) step.Result {
	return s.drainer.leftovers.lift(s.env.Log, now)
}

func (s *ScaleDown) findUnneeded(in step.Input, demand decide.Demand) []decide.Candidate {
	input := decide.ScaleDown{Rules: s.env.Settings.DrainRules, Plan: s.env.Settings.Plan, Spare: map[string]int32{}, Leaving: s.drainer.nodeNames()}
	s.drainer.expireFailures(in.Now)
	for _, p := range s.pools.All() {
		if input.Spare[p.Name] = s.spareNodes(p); input.Spare[p.Name] > 0 {
			input.Candidates = append(input.Candidates, s.candidates(p, in, demand)...)
		}
	}
	unneeded := input.Unneeded(s.pools.PlanningView(in.View), in.Now)
	before := s.unneededSince
	s.unneededSince = make(map[wait]time.Time, len(unneeded))
	for _, candidate := range unneeded {
		s.unneededSince[waitOf(candidate)] = cmp.Or(before[waitOf(candidate)], in.Now)
	}
	return unneeded
}

// spareNodes is how many more nodes the pool may lose. Only registered machines count toward its minimum.
func (s *ScaleDown) spareNodes(p *pools.Pool) int32 {
	if !p.Usable() || p.Read.Unshrinkable != "" {
		return 0
	}
	var registered int32
	for i := range p.Instances {
		if instance := &p.Instances[i]; instance.State == api.InstanceRunning && instance.NodeName != "" && !p.RemovalIssued(instance.ID) {
			registered++
		}
	}
	return min(p.AboveMinimum(), registered-p.Min) - int32(len(s.drainer.machinesIn(p)))
}

func (s *ScaleDown) candidates(p *pools.Pool, in step.Input, demand decide.Demand) (candidates []decide.Candidate) {
	options := optionsOf(p, s.env.Settings)
	for i := range p.Instances {
		instance := &p.Instances[i]
		node := in.Nodes.Of(instance)
		if node == nil || instance.State == api.InstanceTerminating || p.RemovalIssued(instance.ID) || demand.Nodes.Has(node.Name) {
			continue
		}
		starting := !nodestate.Ready(node) && in.Now.Sub(node.CreationTimestamp.Time) < s.env.Settings.Plan.MaxNodeProvisionTime
		if !starting && node.DeletionTimestamp == nil && s.drainer.accepts(node) {
			candidate := decide.Candidate{
				Node: node, Instance: *instance, Pool: p.Name, Threshold: options.threshold, IgnoreDaemonSets: options.ignoreDaemonSets,
				Unready: options.unreadyTime > 0 && !nodestate.Ready(node),
			}
			_, candidate.Waited = s.unneededSince[waitOf(candidate)]
			candidates = append(candidates, candidate)
		}
	}
	return candidates
}

// startDrains takes nodes that have been unneeded for long enough, within the limits on parallelism.
func (s *ScaleDown) startDrains(unneeded []decide.Candidate, in step.Input, demand decide.Demand) {
	held := telemetry.Held{}
	for _, candidate := range unneeded {
		p, node, hold := s.pools.Get(candidate.Pool), candidate.Node, candidate.Hold(in.Holds)
		switch {
		case in.Now.Sub(s.unneededSince[waitOf(candidate)]) < optionsOf(p, s.env.Settings).timeFor(candidate):
		case hold != "":
			held[hold]++
			s.env.ReportHold(node, hold, "The unneeded node is not removed")
		case s.env.Settings.DryRun:
			s.env.Events.Normal(node, "ScaleDown", fmt.Sprintf("Dry run: would evict %d pods and remove this node", len(candidate.Pods)))
		case !s.drainer.hasRoomFor(candidate):
		case len(candidate.Pods) > 0 && in.Now.Before(demand.PlacingUntil):
			// The room that its pods would move to is not free while other pods are about to take it.
		case demand.Growing.Has(p.Name) || demand.Starting.Has(p.Name):
			// The pool's new nodes look unneeded until their pods are bound.
		case p.Resize != nil || !p.Removable(candidate.Instance.ID, in.Now):
		case p.Skews(removalsByZone(append(s.drainer.machinesIn(p), candidate.Instance))):
			if len(s.drainer.machinesIn(p)) == 0 {
				s.env.Events.Warning(node, "ScaleDownFailed", "The node is not removed: "+removal.ErrSkews.Error())
			}
		default:
			s.drainer.start(p, candidate, in.Now)
		}
	}
	held.Publish(action)
}

func removalsByZone(instances []api.Instance) map[string]int32 {
	change := map[string]int32{}
	for _, instance := range instances {
		change[instance.Zone]--
	}
	return change
}
