package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/pools"
	"unmoor.io/unmoor/internal/decide/plan/internal/simulate"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
	"unmoor.io/unmoor/internal/terminal"
)

func blocked(reason, message string) PodPlan {
	return PodPlan{Verdict: Blocked, Reason: reason, Message: message}
}

func (r *reporter) explainBlocked(pod *simulate.Pod) PodPlan {
	if e := pod.Exclusion; e != nil {
		return blocked(e.Reason, e.Message)
	}
	if p := pod.Unusable; p != nil {
		plan := blocked(p.Reason, p.Message)
		if p.Reason == ReasonNoFreeVolume {
			plan.Message += r.missingTag(func(*state.Template) (kind, name string) { return "storage", p.Class })
		}
		return plan
	}
	if refusal := pod.RefusedEverywhere(); refusal.Refused() {
		c := pod.Constraint(refusal)
		return blocked(c.Reason, sentence(c.Explain(plugins.Candidate{})+", so no node would help"))
	}
	d := intern.Get(r.diagnoses, pod.Group(), func() *simulate.Diagnosis { return simulate.Diagnose(r.cluster, pod, r.isZoneKey) })
	plan := r.explainDiagnosis(pod, d)
	plan.Zones, plan.Pools = d.Zones, r.poolAnswers(pod)
	slices.Sort(plan.NodesAtFault)
	plan.NodesAtFault = slices.Compact(plan.NodesAtFault)
	return plan
}

func (r *reporter) isZoneKey(key string) bool {
	return intern.Get(r.zoneKeys, key, func() bool { return pools.IsZoneKey(r.view, key) })
}

// explainDiagnosis picks what most stands in the way of a pod that no node, old or new, has taken.
func (r *reporter) explainDiagnosis(pod *simulate.Pod, d *simulate.Diagnosis) (plan PodPlan) {
	var answer simulate.Refusal
	if d.Template != nil {
		answer = pod.Answers[d.Template.ID]
	}
	poolHelps := d.Template != nil && (!answer.Refused() || answer.IsLimit())
	if !poolHelps {
		switch report := r.repairs.reported(pod.Pod.Pod); {
		case report != nil:
			return PodPlan{Verdict: Blocked, Reason: ReasonVolumeStranded, Message: report.Message, Fix: report.Fix}
		case d.Conflict != nil:
			return explainConflict(pod, d.Conflict)
		case d.Pin.Refused():
			return explainPin(pod, d)
		}
	}
	existing, nodes := explainExisting(pod, d)
	switch {
	case pod.NoNewNode && (poolHelps || d.Template == nil):
		return r.explainNoNewNode(pod, existing)
	case poolHelps:
		plan = r.explainLimit(d, answer.Cause)
	case d.Template == nil:
		// Without ScalingPools, only the existing nodes can say what is wrong.
		plan = blocked(ReasonNoRoom, sentence("the pod needs a node with "+describeNeeds(pod, r.cluster.Resources)+", but "+existing))
		if reason := pod.Constraint(d.Nearest).Reason; reason != "" && reason != ReasonTooLarge {
			plan.Reason = reason
		}
	default:
		tag := r.missingTag(func(t *state.Template) (kind, name string) {
			if c := pod.Constraint(pod.Answers[t.ID]); c.Tag != nil {
				return c.Tag(r.cluster.NextNode(t).Candidate())
			}
			return "", ""
		})
		plan = blocked(pod.Constraint(answer).Reason, fmt.Sprintf("No pool can run the pod: at best, a new node in pool %s %s%s.%s",
			d.Template.Pool.Name, explainRefusal(pod, answer, r.cluster.NextNode(d.Template)), namely(d.TemplatePod), tag))
	}
	if d.Template != nil && (nodes != nil || d.Partner != nil) {
		plan.Message += " " + sentence(existing)
	}
	plan.WantsNode, plan.NodesAtFault, plan.Fix = true, nodes, cmp.Or(plan.Fix, uncordon(pod, d))
	return plan
}

// missingTag is for a pool whose nodes Unmoor has never seen, and knows only by its tags.
func (r *reporter) missingTag(lacks func(*state.Template) (kind, name string)) string {
	var tag, lacked string
	var empty []string
	for _, t := range r.cluster.Templates {
		if t.Zones != nil || len(t.Pool.Members) > 0 || t.Pool.Status.TemplateSource == api.TemplateFromMembers {
			continue
		}
		kind, name := lacks(t)
		if wanted := clouds.TemplateTag(t.Pool.Status.Provider, kind, name); name != "" && wanted != "" && cmp.Or(tag, wanted) == wanted {
			tag, lacked, empty = wanted, name, append(empty, t.Pool.Name)
		}
	}
	if tag == "" {
		return ""
	}
	return fmt.Sprintf(" An empty pool is known by its tags: if the nodes of %s do get %s, give that pool the tag %s.", terminal.Abridge(slices.Compact(empty)), lacked, tag)
}

func explainConflict(pod *simulate.Pod, conflict []simulate.Refusal) PodPlan {
	a, b := pod.Constraint(conflict[0]), pod.Constraint(conflict[1])
	return blocked(ReasonConflictingRules, sentence(fmt.Sprintf("%s requires %s, but %s requires %s, and no node can have both",
		a.Source, a.Selector, b.Source, b.Selector)))
}

// explainPin explains a pod whose selector names nodes, by what is wrong with the first of them.
func explainPin(pod *simulate.Pod, d *simulate.Diagnosis) PodPlan {
	pin := pod.Constraint(d.Pin)
	if d.Pinned == nil {
		return blocked(ReasonTiedToNode,
			sentence(fmt.Sprintf("%s requires %s, which no node has and no new node would", pin.Source, pin.Selector)))
	}
	name := d.Pinned.Nodes[0].Object.Name
	plan := blocked(ReasonTiedToNode,
		sentence(fmt.Sprintf("%s ties the pod to node %s, which %s, so no new node would help", pin.Source, name,
			explainRefusal(pod, d.Pinned.Refusal, d.Pinned.Nodes[0])+namely(d.Pinned.Pod))))
	plan.Fix, plan.NodesAtFault = uncordon(pod, d), []string{name}
	return plan
}

func (r *reporter) explainNoNewNode(pod *simulate.Pod, existing string) PodPlan {
	if !r.options.isExpendable(pod.Pod.Pod) {
		return blocked(ReasonWithheld, r.options.Withheld[pod.Key])
	}
	return blocked(ReasonExpendable, fmt.Sprintf(
		"No node is added for the pod, because its priority of %d is below the cutoff of %d for expendable pods. %s",
		pod.Priority, r.options.ExpendablePriorityCutoff, sentence(existing)))
}

func (r *reporter) explainLimit(d *simulate.Diagnosis, limit simulate.Cause) PodPlan {
	pool := d.Template.Pool
	could := "a new node in pool " + pool.Name + " could"
	if limit == simulate.PoolSkipped {
		could = "only pool " + pool.Name + " might"
	}
	reason, why := r.describeLimit(pool, limit)
	plan := blocked(reason, sentence(could+" run the pod, but "+why))
	if limit == simulate.PoolFull {
		plan.Fix = clouds.RaiseMaximum(pool.Name, pool.Status, max(pool.Status.Max, pool.Size())+d.NodesNeeded)
	}
	return plan
}

func (r *reporter) describeLimit(pool *state.Pool, limit simulate.Cause) (reason, why string) {
	switch limit {
	case simulate.PoolSkipped:
		return ReasonPoolSkipped, "Unmoor leaves the pool alone: " + strings.TrimSuffix(pool.Unusable(), ".")
	case simulate.PoolBackedOff:
		return ReasonPoolBackedOff, "the pool is backed off after a failure (" + cmp.Or(pool.Status.Backoff.Reason, "no reason given") + ")"
	case simulate.PoolFull:
		return ReasonPoolAtMaximum, fmt.Sprintf("the pool is limited to a size of %d", pool.Status.Max)
	case simulate.ZoneOutOfReach:
		return ReasonPoolAtMaximum, "the pool balances its zones and would reach its maximum before the pod's; give that zone a pool of its own"
	default:
		return ReasonMaxNodesTotal, fmt.Sprintf("--max-nodes-total limits the cluster to a size of %d", r.options.MaxNodesTotal)
	}
}
