package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/pools"
	"unmoor.io/unmoor/internal/decide/plan/internal/simulate"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

func blocked(reason, message string) PodPlan {
	return PodPlan{Verdict: Blocked, Reason: reason, Message: message}
}

func (r *reporter) explainBlocked(pod *simulate.Pod) PodPlan {
	if !pod.IsPlaceable() {
		return explainUnplaceable(pod.Pod)
	}
	if c := pod.Constraint(pod.RefusedEverywhere()); c != nil {
		return blocked(c.Traits().Reason, sentence(c.Explain(framework.Candidate{})+", so no node would help"))
	}
	d := r.diagnoses[pod.Group()]
	if d == nil {
		d = simulate.Diagnose(r.cluster, pod, r.isZoneKey)
		r.diagnoses[pod.Group()] = d
	}
	plan := r.explainDiagnosis(pod, d)
	plan.Zones, plan.Pools = d.Zones, r.poolAnswers(pod)
	slices.Sort(plan.NodesAtFault)
	return plan
}

func (r *reporter) isZoneKey(key string) bool {
	if _, known := r.zoneKeys[key]; !known {
		r.zoneKeys[key] = pools.IsZoneKey(r.view, key)
	}
	return r.zoneKeys[key]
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
	switch {
	case pod.NoNewNode && (poolHelps || d.Template == nil):
		return r.explainNoNewNode(pod)
	case poolHelps:
		plan = r.explainLimit(d, answer.Cause)
	case d.Template == nil:
		plan = r.explainExistingNodes(pod, d)
	default:
		plan = r.explainTemplate(pod, d, answer)
	}
	plan.WantsNode = true
	return plan
}

func explainConflict(pod *simulate.Pod, conflict []simulate.Refusal) PodPlan {
	a, b := pod.Constraint(conflict[0]).(framework.LabelConstraint), pod.Constraint(conflict[1]).(framework.LabelConstraint)
	return blocked(ReasonConflictingRules, sentence(fmt.Sprintf("%s requires %s, but %s requires %s, and no node can have both",
		a.Source(), a.Selector(), b.Source(), b.Selector())))
}

// explainPin explains a pod whose selector names nodes, by what is wrong with the first of them.
func explainPin(pod *simulate.Pod, d *simulate.Diagnosis) PodPlan {
	pin := pod.Constraint(d.Pin).(framework.LabelConstraint)
	if d.Pinned == nil {
		return blocked(ReasonTiedToNode,
			sentence(fmt.Sprintf("%s requires %s, which no node has and no new node would", pin.Source(), pin.Selector())))
	}
	name := d.Pinned.Nodes[0].Object.Name
	plan := blocked(ReasonTiedToNode,
		sentence(fmt.Sprintf("%s ties the pod to node %s, which %s, so no new node would help", pin.Source(), name, explainCulprit(pod, d.Pinned))))
	plan.Fix, plan.NodesAtFault = uncordon(pod, d.Pinned), []string{name}
	return plan
}

func (r *reporter) explainNoNewNode(pod *simulate.Pod) PodPlan {
	if !r.options.isExpendable(pod.Pod.Pod) {
		return blocked(ReasonWithheld, r.options.Withheld[pod.Key])
	}
	return blocked(ReasonExpendable, fmt.Sprintf(
		"No node is added for the pod, because its priority of %d is below the cutoff of %d for expendable pods.",
		pod.Priority, r.options.ExpendablePriorityCutoff))
}

// explainExistingNodes is for a cluster without ScalingPools, where only the existing nodes can say what is wrong.
func (r *reporter) explainExistingNodes(pod *simulate.Pod, d *simulate.Diagnosis) PodPlan {
	plan := blocked(ReasonNoRoom, "")
	if c := pod.Constraint(d.Nearest); c != nil && c.Traits().Reason != ReasonTooLarge {
		plan.Reason = c.Traits().Reason
	}
	var culprits string
	culprits, plan.NodesAtFault = explainCulprits(pod, d.Culprits, d.Emptiest)
	plan.Message = sentence("the pod needs a node with " + describeNeeds(pod, r.cluster.Resources) + ", but " +
		explainShortage(pod, d.Nearest) + culprits)
	for i := range d.Culprits[:min(len(d.Culprits), maxClauses)] {
		plan.Fix = cmp.Or(plan.Fix, uncordon(pod, &d.Culprits[i]))
	}
	return plan
}

// explainTemplate names existing nodes only where the pod's selectors single them out.
func (r *reporter) explainTemplate(pod *simulate.Pod, d *simulate.Diagnosis, answer simulate.Refusal) PodPlan {
	c := pod.Constraint(answer)
	var existing []simulate.Culprit
	if _, ok := c.(framework.LabelConstraint); ok {
		existing = d.Culprits
	}
	culprits, nodes := explainCulprits(pod, existing, d.Emptiest)
	plan := blocked(c.Traits().Reason, sentence(fmt.Sprintf("no pool can run the pod: at best, a new node in pool %s %s%s",
		d.Template.Pool.Name, explainRefusal(pod, answer, r.cluster.NextNode(d.Template)), culprits)))
	plan.NodesAtFault = nodes
	return plan
}

var limitReasons = map[simulate.Cause]string{
	simulate.PoolSkipped:    ReasonPoolSkipped,
	simulate.PoolBackedOff:  ReasonPoolBackedOff,
	simulate.PoolFull:       ReasonPoolAtMaximum,
	simulate.ZoneOutOfReach: ReasonPoolAtMaximum,
	simulate.ClusterFull:    ReasonMaxNodesTotal,
}

func (r *reporter) explainLimit(d *simulate.Diagnosis, limit simulate.Cause) PodPlan {
	pool := d.Template.Pool
	could := "a new node in pool " + pool.Name + " could"
	if limit == simulate.PoolSkipped {
		could = "only pool " + pool.Name + " might"
	}
	plan := blocked(limitReasons[limit], sentence(could+" run the pod, but "+r.describeLimit(pool, limit)))
	if limit == simulate.PoolFull {
		plan.Fix = clouds.RaiseMaximum(pool.Name, pool.Status, max(pool.Status.Max, pool.Size())+d.NodesNeeded)
	}
	return plan
}

func (r *reporter) describeLimit(pool *state.Pool, limit simulate.Cause) string {
	switch limit {
	case simulate.PoolSkipped:
		return "Unmoor leaves the pool alone: " + strings.TrimSuffix(pool.Unusable(), ".")
	case simulate.PoolBackedOff:
		return "the pool is backed off after a failure (" + cmp.Or(pool.Status.Backoff.Reason, "no reason given") + ")"
	case simulate.PoolFull:
		return fmt.Sprintf("the pool is limited to a size of %d", pool.Status.Max)
	case simulate.ZoneOutOfReach:
		return "the pool balances its zones and would reach its maximum before the pod's; give that zone a pool of its own"
	default:
		return fmt.Sprintf("--max-nodes-total limits the cluster to a size of %d", r.options.MaxNodesTotal)
	}
}
