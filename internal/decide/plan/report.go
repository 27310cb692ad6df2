package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/simulate"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// reporter puts the outcome of a simulation into words.
type reporter struct {
	cluster *state.Cluster
	view    *cluster.View
	repairs repairsByClaim
	options Options
	now     time.Time

	// diagnoses and surveys are by group.
	diagnoses, surveys map[int]*simulate.Diagnosis
	zoneKeys           map[string]bool
}

func newReporter(c *state.Cluster, view *cluster.View, repairs []pins.Repair, options Options, now time.Time) *reporter {
	return &reporter{
		cluster: c, view: view, repairs: indexRepairs(repairs), options: options, now: now,
		diagnoses: map[int]*simulate.Diagnosis{}, surveys: map[int]*simulate.Diagnosis{}, zoneKeys: map[string]bool{},
	}
}

// outcome is all that the words depend on, for a pod that has a node and no claims.
type outcome struct {
	group               int
	list                *state.NodeList
	answers             *simulate.Refusal
	nominated, preempts bool
	// node is set where the words name it.
	node *corev1.Node
}

func outcomeOf(pod *simulate.Pod) outcome {
	key := outcome{group: pod.Group(), list: pod.Node.List, nominated: pod.Nominated, preempts: pod.Preempts}
	if len(pod.Answers) > 0 {
		key.answers = &pod.Answers[0]
	}
	if pod.Nominated || key.list.Stage == state.Upcoming {
		key.node = pod.Node.Object
	}
	return key
}

func (r *reporter) podPlans(pods []simulate.Pod) []PodPlan {
	plans := make([]PodPlan, len(pods))
	explained := map[outcome]*PodPlan{}
	for i := range pods {
		pod, plan := &pods[i], &plans[i]
		switch {
		case pod.Node == nil:
			*plan = r.explainBlocked(pod)
		case pod.FitsNow && !pod.Nominated && schedulerRefuses(pod.Pod, pod.Node, r.now):
			*plan = explainSchedulerRefusal(pod.Pod)
		case len(pod.Claims) > 0:
			*plan = r.explainPlaced(pod)
		default:
			key := outcomeOf(pod)
			if like := explained[key]; like != nil {
				*plan = *like
			} else {
				*plan, explained[key] = r.explainPlaced(pod), plan
			}
		}
		plan.Pod, plan.AwaitsRepair = pod.Pod.Pod, pod.AwaitsRepair
		switch {
		case plan.Verdict == Blocked:
		case pod.Node.Object != nil:
			plan.Node, plan.Step = pod.Node.Object.Name, pod.Step
		default:
			plan.Machine, plan.Step = int(pod.Node.ID), pod.Step
		}
	}
	return plans
}

func (r *reporter) explainPlaced(pod *simulate.Pod) PodPlan {
	plan := PodPlan{Verdict: FitsNode}
	switch {
	case pod.Nominated:
		plan.Reason, plan.Message = ReasonNominated, "the scheduler is making room for the pod on node "+pod.Node.Object.Name
	case pod.Preempts:
		plan.Reason, plan.Message = ReasonPreempts, "the pod fits an existing node if the scheduler preempts expendable pods there"
	case pod.Node.List.Stage == state.Existing:
		plan.Reason, plan.Message = ReasonRoomOnNode, "the pod fits an existing node"
	default:
		plan = r.explainComing(pod)
	}
	if pod.AwaitsRepair {
		plan.Message = "Once " + r.repairs.awaited(pod.Pod.Pod).Object() + " is repaired, " + plan.Message
	}
	plan.Message = sentence(plan.Message)
	return plan
}

func (r *reporter) explainComing(pod *simulate.Pod) (plan PodPlan) {
	node, where := pod.Node, ""
	if node.Pool != nil {
		plan.Pool, where = node.Pool.Name, " in pool "+node.Pool.Name
	}
	if t := node.List.Template; t != nil && t.AskedZone() != "" {
		plan.Zone = t.AskedZone()
		where += " and zone " + plan.Zone
	}
	if node.List.Stage == state.Upcoming {
		plan.Verdict, plan.Reason, plan.Message = FitsUpcoming, ReasonCapacityOnItsWay, "the pod fits a node that is on its way"+where
		if node.Object != nil {
			plan.Message += ": " + node.Object.Name + " is still starting"
		}
		return plan
	}
	survey := intern.Get(r.surveys, pod.Group(), func() *simulate.Diagnosis { return simulate.Survey(r.cluster, pod) })
	existing, _ := explainExisting(pod, survey)
	plan.Verdict, plan.Reason, plan.Pools = NeedsScaleUp, ReasonNeedsNode, r.poolAnswers(pod)
	plan.Message = "the pod gets a new node" + where + ", because " + existing
	return plan
}

// poolAnswers gives one answer for a pool whose zones agree, and otherwise one for each zone.
func (r *reporter) poolAnswers(pod *simulate.Pod) []PoolAnswer {
	answers := make([]PoolAnswer, 0, len(r.cluster.Pools))
	for _, pool := range r.cluster.Pools {
		first := len(answers)
		for _, t := range pool.Templates {
			if t.Zones == nil {
				answers = append(answers, r.poolAnswer(pod, t))
			}
		}
		if !slices.ContainsFunc(answers[first:], func(a PoolAnswer) bool { return a.Why != answers[first].Why }) {
			answers = answers[:first+1]
			answers[first].Zone = ""
		}
	}
	return answers
}

func (r *reporter) poolAnswer(pod *simulate.Pod, t *state.Template) PoolAnswer {
	answer := PoolAnswer{Pool: t.Pool.Name, Zone: t.Zone}
	var refusal simulate.Refusal
	if pod.Answers != nil {
		refusal = pod.Answers[t.ID]
	}
	chosen := pod.Node != nil && (pod.Node.List.Template == t || slices.Contains(pod.Node.List.Template.Zones, t))
	switch {
	case chosen || !refusal.Refused():
		answer.Helps, answer.Why = true, "a new node can run the pod"
	case refusal.IsLimit():
		_, answer.Why = r.describeLimit(t.Pool, refusal.Cause)
	default:
		answer.Why = "a new node " + explainRefusal(pod, refusal, r.cluster.NextNode(t))
	}
	return answer
}
