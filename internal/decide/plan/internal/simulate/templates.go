package simulate

import (
	"slices"
	"time"

	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// templateAsker tries pods on the nodes that the pools could add.
type templateAsker struct {
	cluster *state.Cluster
	now     time.Time

	// Most groups get the same answers as the one before, and share the slice.
	lastAnswers      []Refusal
	scratchAnswers   []Refusal
	scratchAccepting []placement
}

// askAll returns the new nodes that would accept the pod, which are valid until the next call, and every answer.
func (q *templateAsker) askAll(a attempt) (accepting []placement, answers []Refusal) {
	accepting, answers = q.scratchAccepting[:0], q.scratchAnswers[:0]
	for _, t := range q.cluster.Templates {
		r := q.ask(a, t)
		if answers = append(answers, r); r.Refused() {
			continue
		}
		if t.Zones != nil {
			// Any zone will do, so none is asked for.
			accepting = slices.DeleteFunc(accepting, func(p placement) bool { return p.node.Pool == t.Pool })
		}
		accepting = append(accepting, placement{node: q.cluster.NextNode(t)})
	}
	q.scratchAccepting, q.scratchAnswers = accepting, answers
	if slices.Equal(a.group.answers, answers) {
		return accepting, a.group.answers
	}
	if !slices.Equal(q.lastAnswers, answers) {
		q.lastAnswers = slices.Clone(answers)
	}
	return accepting, q.lastAnswers
}

// ask tries the pod on the template's next node. Limits come last: they matter only if the pod would fit.
func (q *templateAsker) ask(a attempt, t *state.Template) Refusal {
	if r := a.group.filter.templates[t.ID]; r.Refused() {
		return r
	}
	if !t.Pool.HasTemplate() {
		return Refusal{Cause: PoolSkipped}
	}
	var found placement
	var r Refusal
	q.cluster.Preview(t, a.group.mayRelax, func(node *state.Node) { found, r = a.try(node) })
	switch {
	case r.Refused():
		return r
	case found.zone != nil:
		return Refusal{Cause: ZoneNotChosen}
	}
	return Refusal{Cause: q.limit(t)}
}

// limit says what keeps one more node of the template from being added.
func (q *templateAsker) limit(t *state.Template) Cause {
	switch backoff := t.Pool.Status.Backoff; {
	case t.Pool.Unusable() != "":
		return PoolSkipped
	case backoff != nil && backoff.Until.After(q.now):
		return PoolBackedOff
	case t.Pool.IsFull():
		return PoolFull
	case q.cluster.NodesLeft() <= 0:
		return ClusterFull
	case t.OutOfReach:
		return ZoneOutOfReach
	}
	return Accepted
}
