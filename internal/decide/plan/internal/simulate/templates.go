package simulate

import (
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// askAll returns the new nodes that would accept the pod, which are valid until the next call, and every answer.
func (p *placer) askAll(a attempt) (accepting []placement, answers []Refusal) {
	accepting, answers = p.scratchAccepting[:0], p.scratchAnswers[:0]
	for _, t := range p.cluster.Templates {
		r := p.ask(a, t)
		if answers = append(answers, r); r.Refused() {
			continue
		}
		if t.Zones != nil {
			// Any zone will do, so none is asked for.
			accepting = slices.DeleteFunc(accepting, func(at placement) bool { return at.node.Pool == t.Pool })
		}
		accepting = append(accepting, placement{node: p.cluster.NextNode(t)})
	}
	p.scratchAccepting, p.scratchAnswers = accepting, answers
	if slices.Equal(a.group.answers, answers) {
		return accepting, a.group.answers
	}
	if !slices.Equal(p.lastAnswers, answers) {
		p.lastAnswers = slices.Clone(answers)
	}
	return accepting, p.lastAnswers
}

// ask tries the pod on the template's next node. Limits come last: they matter only if the pod would fit.
func (p *placer) ask(a attempt, t *state.Template) Refusal {
	if r := a.group.filter.templates[t.ID]; r.Refused() {
		return r
	}
	if !t.Pool.HasTemplate() {
		return Refusal{Cause: PoolSkipped}
	}
	var found placement
	var r Refusal
	p.cluster.Preview(t, a.group.mayRelax, func(node *state.Node) { found, r = a.try(node) })
	switch {
	case r.Refused():
		return r
	case found.zone != nil:
		return Refusal{Cause: ZoneNotChosen}
	}
	return Refusal{Cause: p.limit(t)}
}

// limit says what keeps one more node of the template from being added.
func (p *placer) limit(t *state.Template) Cause {
	switch backoff := t.Pool.Status.Backoff; {
	case t.Pool.Unusable() != "":
		return PoolSkipped
	case backoff != nil && backoff.Until.After(p.now):
		return PoolBackedOff
	case t.Pool.IsFull():
		return PoolFull
	case p.cluster.NodesLeft() <= 0:
		return ClusterFull
	case t.OutOfReach:
		return ZoneOutOfReach
	}
	return Accepted
}
