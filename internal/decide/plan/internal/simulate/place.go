package simulate

import (
	"slices"
	"time"

	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// placer finds one pod at a time a node, and puts it there.
type placer struct {
	cluster *state.Cluster
	groups  groups
	now     time.Time

	// Most groups get the same answers from the templates as the one before, and share the slice.
	lastAnswers, scratchAnswers []Refusal
	scratchAccepting            []placement
}

// placeNominated keeps the room that the scheduler is clearing for a pod.
func (p *placer) placeNominated() {
	for _, g := range p.groups {
		g.waiting = slices.DeleteFunc(g.waiting, func(pod *Pod) bool {
			node := p.cluster.Node(pod.NominatedNode)
			if pod.Nominated = node != nil && node.List.Stage == state.Existing && g.filter.passes(node); pod.Nominated {
				p.cluster.AddPod(pod.Pod, node)
			}
			return pod.Nominated
		})
	}
}

func (p *placer) placeOnExisting(pod *Pod) bool {
	if pod.RefusedEverywhere().Refused() {
		return false
	}
	a := pod.attempt()
	found, ok := a.findExisting(p.cluster)
	if !ok && pod.MayPreempt && p.cluster.HasPreemptible {
		a.preempting = true
		found, ok = a.findExisting(p.cluster)
		pod.Preempts = ok
	}
	if ok {
		p.put(pod, found)
	}
	return ok
}

func (p *placer) placeAnywhere(pod *Pod) bool {
	g := pod.group
	if pod.RefusedEverywhere().Refused() {
		return false
	}
	if g.mayRelax && p.placeOnExisting(pod) {
		return true
	}
	if found, ok := p.findComing(pod.attempt(), state.Upcoming); ok {
		p.put(pod, found)
		return true
	}
	if pod.NoNewNode {
		return false
	}
	// The scheduler does not insist on spreading into zones that have no node yet, so that is only tried first.
	if strict, ok := p.withEmptyDomains(pod); ok && p.placeOnNew(strict) {
		return true
	}
	return p.placeOnNew(pod.attempt())
}

func (p *placer) placeOnNew(a attempt) bool {
	g := a.group
	found, ok := p.findComing(a, state.Planned)
	if !ok || g.answers == nil {
		var accepting []placement
		if accepting, g.answers = p.askAll(a); !ok && len(accepting) > 0 {
			found, ok = p.choose(a.Pod, accepting), true
			p.cluster.PlanNode(found.template())
		}
	}
	if a.Answers = g.answers; ok {
		p.put(a.Pod, found)
	}
	return ok
}

func (p *placer) put(pod *Pod, at placement) {
	if at.zone != nil {
		p.cluster.ChooseZone(at.node, at.zone)
	}
	p.cluster.AddPod(pod.Pod, at.node)
}

// withEmptyDomains makes spread constraints count the domains that have no node yet, but where a pool could add
// one for the pod. It returns false if there is no such domain.
func (p *placer) withEmptyDomains(pod *Pod) (strict attempt, changed bool) {
	strict = pod.attempt()
	for _, i := range pod.group.perClass {
		spread := pod.Info.Constraints[i].Spread
		if spread == nil || !slices.ContainsFunc(p.cluster.Templates, func(t *state.Template) bool {
			return spread.IsNewDomain(t.Class) && !p.ask(pod.attempt(), t).Refused()
		}) {
			continue
		}
		if !changed {
			strict.constraints, changed = slices.Clone(strict.constraints), true
		}
		strict.constraints[i] = spread.WithEmptyDomain()
	}
	return strict, changed
}

// answerUnplaced asks the templates once more, now that the other pods have used up what they will.
func (p *placer) answerUnplaced() {
	for _, g := range p.groups {
		if len(g.waiting) > 0 {
			_, g.answers = p.askAll(g.waiting[0].attempt())
		}
		for _, pod := range g.waiting {
			pod.Answers = g.answers
		}
	}
}
