package forecast

import (
	"maps"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
)

// place asks the planner where each story's successors go. A plan is too costly to make for every node of a large cluster,
// so one simulation first picks out the losses after which there is plainly room.
func (f *forecaster) place(stories []*story) {
	var drain *plan.Drain
	if len(stories) > 1 {
		drain = plan.NewDrain(pins.Apply(f.View, repairsOf(stories...)), f.Plan, f.Now)
	}
	// Once a workload lacks a node, only a volume that Unmoor leaves alone or replaces could make another of its pods fare worse.
	short := map[string]bool{}
	mayBeWorse := func(c *casualty) bool {
		return !short[workloadOf(c.Pod)] || c.story.excluded(c) != "" || c.story.emptied(c) != ""
	}
	for _, s := range stories {
		rivals, moving := s.moving()
		if !slices.ContainsFunc(moving, mayBeWorse) || drain != nil && s.absorbed(drain, rivals, moving) {
			continue
		}
		s.blocked = s.schedule(rivals, moving)
		for _, c := range moving {
			if _, blocked := s.blocked[c.Key]; blocked && s.emptied(c) == "" {
				short[workloadOf(c.Pod)] = true
			}
		}
	}
}

func repairsOf(stories ...*story) (repairs []pins.Repair) {
	for _, s := range stories {
		for _, done := range s.repaired {
			repairs = append(repairs, done.Repair)
		}
	}
	return repairs
}

// moving returns the pods with claims that get a successor, and the others whose successors may take the room first.
func (s *story) moving() (rivals, moving []*casualty) {
	var last time.Duration
	for _, c := range s.casualties {
		if len(c.Claims) > 0 && c.replaced() < never && s.undone(c) == nil {
			moving, last = append(moving, c), max(last, c.replaced())
			for _, key := range c.lasting() {
				last = max(last, s.repaired[key].at)
			}
		}
	}
	for _, c := range s.casualties {
		if len(c.Claims) == 0 && c.replaced() <= last {
			rivals = append(rivals, c)
		}
	}
	return rivals, moving
}

// absorbed moves pods where Kubernetes would make new ones. So it has no answer if an old pod stays, and could keep a successor off a node.
func (s *story) absorbed(drain *plan.Drain, rivals, moving []*casualty) bool {
	var waves [2][]cluster.Key
	for i, wave := range [][]*casualty{rivals, moving} {
		for _, c := range wave {
			unshared := func(key cluster.Key) bool { return pins.GuardOf(s.View, key) != pins.Shared }
			if len(c.lasting()) < len(c.Claims) || c.removed == never && (c.Affinity != nil || slices.ContainsFunc(c.lasting(), unshared)) {
				return false
			}
			waves[i] = append(waves[i], c.Key)
		}
	}
	return drain.Survives(s.nodes[0], moving[0].stays, waves[0], waves[1])
}

// schedule plans for the successors wave by wave, and returns the answers for those that fit no node, by the pod that they replace.
func (s *story) schedule(waves ...[]*casualty) map[cluster.Key]plan.PodPlan {
	view, blocked := pins.Apply(s.without(s.loss), repairsOf(s)), map[cluster.Key]plan.PodPlan{}
	if strings.HasPrefix(s.name, "zone/") {
		// A pool would offer new nodes in that very zone.
		view.Pools = nil
	}
	var gone []cluster.Key
	var placed []*cluster.Pod
	for _, c := range s.casualties {
		if c.removed < never {
			gone = append(gone, c.Key)
		} else if c.replaced() < never {
			terminating := *c.Pod
			terminating.Deleting, placed = true, append(placed, &terminating)
		}
	}
	for _, wave := range waves {
		if len(wave) == 0 {
			continue
		}
		replaces := map[*cluster.Pod]*casualty{}
		for _, c := range wave {
			replaces[c.successor(s.Now)] = c
		}
		view.Pods = s.View.Pods.With(gone, slices.AppendSeq(slices.Clip(placed), maps.Keys(replaces)))
		for _, answer := range plan.Make(view, nil, s.Plan, s.Now).Pods {
			switch c := replaces[answer.Pod]; {
			case c == nil:
			case answer.Verdict == plan.FitsNode:
				answer.Pod.NodeName, placed = answer.Node, append(placed, answer.Pod)
			default:
				blocked[c.Key] = answer
			}
		}
	}
	return blocked
}

func wantsNode(answer plan.PodPlan) bool {
	return answer.WantsNode || answer.Verdict == plan.NeedsScaleUp || answer.Verdict == plan.FitsUpcoming || answer.Reason == plan.ReasonExpendable
}
