package loop

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/plan"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

const (
	// looksPerWait is how often a node is seen to be unneeded before it goes, scan interval permitting.
	looksPerWait = 10
	// Cluster Autoscaler's names for the options in a pool's tags.
	optionThreshold    = "scaledownutilizationthreshold"
	optionUnneededTime = "scaledownunneededtime"
)

// shrinker is the state of scale-down. None of it outlives the process: the next one starts each
// wait afresh, and lifts the taints that it finds.
type shrinker struct {
	lookedAt time.Time
	// lookSoon is set when a drain has ended and left room for another.
	lookSoon bool
	// unneededSince and restUntil are by Node UID, and drains by Node name.
	unneededSince map[types.UID]time.Time
	restUntil     map[types.UID]time.Time
	drains        map[string]*drain
}

func newShrinker() shrinker {
	return shrinker{restUntil: map[types.UID]time.Time{}, drains: map[string]*drain{}}
}

func (l *Loop) drainRules() decide.DrainRules {
	return decide.DrainRules{SkipLocalStorage: l.settings.SkipLocalStorage, SkipSystemPods: l.settings.SkipSystemPods}
}

func (l *Loop) scaleDown() {
	s := &l.shrinker
	if !l.settings.ScaleDown {
		return
	}
	interval := min(max(l.settings.UnneededTime/looksPerWait, l.settings.ScanInterval), time.Minute)
	if s.lookSoon {
		interval = time.Second
	}
	// Pods that have just been refused may be about to fill the nodes that look empty.
	planFirst := l.demand.refused.Any() && l.demand.urgent
	if !planFirst && l.due(s.lookedAt.Add(interval)) {
		s.lookedAt, s.lookSoon = l.now(), false
		l.due(s.lookedAt.Add(interval))
		l.startDrains(l.findUnneeded())
	}
	for _, name := range slices.Sorted(maps.Keys(s.drains)) {
		l.advance(s.drains[name])
	}
}

func (l *Loop) findUnneeded() []decide.Candidate {
	s, view := &l.shrinker, l.planningView()
	maps.DeleteFunc(s.restUntil, func(_ types.UID, until time.Time) bool { return !l.now().Before(until) })
	question := decide.ScaleDown{
		Rules: l.drainRules(), Spare: map[string]int32{}, Leaving: slices.Sorted(maps.Keys(s.drains)),
		NewDrain: func() *plan.Drain { return plan.NewDrain(view, l.settings.Plan, l.now()) },
	}
	needed := map[string]bool{}
	for i := range l.demand.plan.Pods {
		needed[l.demand.plan.Pods[i].Node] = true
	}
	for _, p := range l.pools {
		if question.Spare[p.Name] = l.spareNodes(p); question.Spare[p.Name] > 0 {
			question.Candidates = append(question.Candidates, l.candidates(p, needed)...)
		}
	}
	unneeded := question.Unneeded(view)
	before := s.unneededSince
	s.unneededSince = make(map[types.UID]time.Time, len(unneeded))
	for _, candidate := range unneeded {
		since, waited := before[candidate.Node.UID]
		if !waited {
			since = l.now()
		}
		s.unneededSince[candidate.Node.UID] = since
	}
	return unneeded
}

// spareNodes counts only registered machines toward the pool's minimum.
func (l *Loop) spareNodes(p *pool) int32 {
	if !p.Usable() || p.Read.Unshrinkable != "" {
		return 0
	}
	var registered int32
	for i := range p.Instances {
		if instance := &p.Instances[i]; instance.State == api.InstanceRunning && instance.NodeName != "" && !p.Doomed(instance.ID) {
			registered++
		}
	}
	return min(p.Spare(), registered-p.Min) - int32(len(l.drainsIn(p)))
}

func (l *Loop) candidates(p *pool, needed map[string]bool) (candidates []decide.Candidate) {
	threshold := l.settings.UtilizationThreshold
	if own, err := strconv.ParseFloat(p.Read.Options[optionThreshold], 64); err == nil && own >= 0 && own <= 1 {
		threshold = own
	}
	for i := range p.Instances {
		instance := &p.Instances[i]
		node := l.nodes.Of(instance)
		if node == nil || instance.State == api.InstanceTerminating || p.Doomed(instance.ID) || needed[node.Name] || l.shrinker.drains[node.Name] != nil {
			continue
		}
		_, resting := l.shrinker.restUntil[node.UID]
		starting := !ledger.Ready(node) && l.now().Sub(node.CreationTimestamp.Time) < l.settings.Plan.MaxNodeProvisionTime
		if !resting && !starting && node.DeletionTimestamp == nil {
			_, waited := l.shrinker.unneededSince[node.UID]
			candidates = append(candidates, decide.Candidate{Node: node, Instance: *instance, Pool: p.Name, Threshold: threshold, Waited: waited})
		}
	}
	return candidates
}

func (l *Loop) unneededTime(p *pool) time.Duration {
	if own, err := time.ParseDuration(p.Read.Options[optionUnneededTime]); err == nil && own >= 0 {
		return own
	}
	return l.settings.UnneededTime
}

// startDrains takes nodes that have been unneeded for long enough, within the budgets.
func (l *Loop) startDrains(unneeded []decide.Candidate) {
	s := &l.shrinker
	evicting := 0
	for _, drain := range s.drains {
		if len(drain.pods) > 0 {
			evicting++
		}
	}
	// The room that evicted pods would move to is not free while others wait for it.
	placing := slices.ContainsFunc(l.demand.plan.Pods, func(pod plan.PodPlan) bool { return pod.Verdict == plan.FitsNode })
	for _, candidate := range unneeded {
		p, empty := l.pool(candidate.Pool), len(candidate.Pods) == 0
		switch {
		case l.now().Sub(s.unneededSince[candidate.Node.UID]) < l.unneededTime(p):
		case l.settings.DryRun:
			l.world.Events.Normal(candidate.Node, "ScaleDown", fmt.Sprintf("Dry run: would evict %d pods and remove this node", len(candidate.Pods)))
		case len(s.drains) >= l.settings.MaxRemovals || !empty && (placing || evicting >= l.settings.MaxDrains):
		case l.awaited(p) || p.Resize != nil || !p.Removable(candidate.Instance.ID, l.now()) || l.tainter.busy[candidate.Node.Name]:
		case p.Skews(l.zonesLeft(p, candidate.Instance)):
			if l.drainsIn(p) == nil {
				l.world.Events.Warning(candidate.Node, "ScaleDownFailed", "The node is not removed: "+errSkews.Error())
			}
		default:
			s.drains[candidate.Node.Name] = newDrain(p, candidate, l.now())
			delete(l.tainter.leftover, candidate.Node.Name)
			if !empty {
				evicting++
			}
		}
	}
}

func (l *Loop) drainsIn(p *pool) (instances []api.Instance) {
	for _, d := range l.shrinker.drains {
		if d.pool == p && !p.Doomed(d.instance.ID) {
			instances = append(instances, d.instance)
		}
	}
	return instances
}

// zonesLeft is the change in each zone once this machine has gone, and those being drained.
func (l *Loop) zonesLeft(p *pool, next api.Instance) map[string]int32 {
	change := map[string]int32{}
	for _, instance := range append(l.drainsIn(p), next) {
		change[instance.Zone]--
	}
	return change
}

// awaited reports whether pods wait for the pool's new nodes, which look unneeded until they are ready.
func (l *Loop) awaited(p *pool) bool {
	return p.wanted || slices.ContainsFunc(l.demand.plan.Pods, func(pod plan.PodPlan) bool {
		return pod.Verdict == plan.FitsUpcoming && pod.Pool == p.Name
	})
}
