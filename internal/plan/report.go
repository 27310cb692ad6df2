package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func (s *simulation) scaleUps() []ScaleUp {
	var scaleUps []ScaleUp
	for _, o := range s.offers {
		step := ScaleUp{Pool: o.pool.name, Zone: o.aim()}
		for _, n := range o.sites[planned].nodes {
			if n != nil {
				step.Add++
				step.Ready += int32(flag(slices.ContainsFunc(n.subjects, func(sub *subject) bool { return sub.awaited == nil })))
			}
		}
		if step.Add > 0 {
			scaleUps = append(scaleUps, step)
		}
	}
	slices.SortStableFunc(scaleUps, func(a, b ScaleUp) int {
		return cmp.Or(strings.Compare(a.Pool, b.Pool), strings.Compare(a.Zone, b.Zone))
	})
	return scaleUps
}

// outcome is what the words of a PodPlan depend on, for a pod without claims.
type outcome struct {
	group               *group
	site                *site
	answers             *refusal
	nominated, preempts bool
}

func (s *simulation) podPlans() []PodPlan {
	for _, g := range s.groups {
		if len(g.waiting) > 0 {
			s.askOffers(attempt{subject: g.waiting[0]})
		}
		for _, sub := range g.waiting {
			sub.answers = g.answers
		}
	}
	plans := make([]PodPlan, len(s.subjects))
	worded := map[outcome]*PodPlan{}
	for i, sub := range s.subjects {
		plan := &plans[i]
		if key, common := sub.outcome(); !common {
			*plan = s.word(sub)
		} else if like := worded[key]; like != nil {
			*plan = *like
		} else {
			*plan, worded[key] = s.word(sub), plan
		}
		plan.Pod, plan.AwaitsRepair, plan.Node, plan.Machine, plan.Step = sub.pod, sub.awaited != nil, "", 0, 0
		switch n := sub.node; {
		case n == nil:
		case n.object != nil:
			plan.Node, plan.Step = n.object.Name, sub.step
		default:
			plan.Machine, plan.Step = int(n.id), sub.step
		}
	}
	return plans
}

// outcome also reports whether other pods can have the same words.
func (sub *subject) outcome() (outcome, bool) {
	key := outcome{group: sub.group, nominated: sub.nominated, preempts: sub.preempts}
	if sub.node != nil {
		key.site = sub.node.site
	}
	if len(sub.answers) > 0 {
		key.answers = &sub.answers[0]
	}
	return key, sub.node != nil && len(sub.claims) == 0
}

func (s *simulation) word(sub *subject) PodPlan {
	if sub.node == nil {
		return s.wordBlocked(sub)
	}
	plan := s.wordPlaced(sub)
	if sub.awaited != nil {
		plan.Message = "Once " + sub.awaited.Object() + " is repaired, " + plan.Message
	}
	plan.Message = sentence(plan.Message)
	return plan
}

func (s *simulation) wordPlaced(sub *subject) PodPlan {
	n := sub.node
	switch {
	case sub.nominated:
		return PodPlan{Verdict: FitsNode, Reason: ReasonNominated, Message: "the scheduler is making room for the pod on an existing node"}
	case sub.preempts:
		return PodPlan{Verdict: FitsNode, Reason: ReasonPreempts, Message: "the pod fits an existing node if the scheduler preempts expendable pods there"}
	case n.site.stage == existing:
		return PodPlan{Verdict: FitsNode, Reason: ReasonRoomOnNode, Message: "the pod fits an existing node"}
	}
	var plan PodPlan
	where := ""
	if n.pool != nil {
		plan.Pool, where = n.pool.name, " in pool "+n.pool.name
	}
	if n.site.offer != nil && n.site.offer.aim() != "" {
		plan.Zone = n.site.offer.aim()
		where += " and zone " + plan.Zone
	}
	if n.site.stage == upcoming {
		plan.Verdict, plan.Reason, plan.Message = FitsUpcoming, ReasonCapacityOnItsWay, "the pod fits a node that is on its way"+where
		return plan
	}
	plan.Verdict, plan.Reason, plan.Pools = NeedsScaleUp, ReasonNeedsNode, s.poolAnswers(sub)
	plan.Message = "the pod gets a new node" + where + ", because " + s.describeShortage(sub, sub.group.shortage, "existing")
	return plan
}

func (s *simulation) wordBlocked(sub *subject) PodPlan {
	plan := PodPlan{Verdict: Blocked}
	o := sub.obstacle
	if claim := sub.claimInUse(); o == nil && claim != nil {
		o = &obstacle{ReasonVolumeInUse, fmt.Sprintf("Claim %s is ReadWriteOncePod and another pod has it, so no node would help.", claim.object.Name), describeClaim(claim.key())}
	}
	if o == nil {
		o, plan.Pools = s.diagnose(sub), s.poolAnswers(sub)
	}
	plan.Reason, plan.Message, plan.Fix = o.reason, o.message, o.fix
	return plan
}

// diagnose finds what most stands in the way of a pod that no node, old or new, has taken.
func (s *simulation) diagnose(sub *subject) *obstacle {
	var nearest *offer
	for _, o := range s.offers {
		if o.zones == nil && (nearest == nil || nearer(sub.answers[o.id], o, sub.answers[nearest.id], nearest)) {
			nearest = o
		}
	}
	helps := nearest != nil && (!sub.answers[nearest.id].refused() || sub.answers[nearest.id].cause >= poolSkipped)
	if sub.report != nil && !helps {
		return &obstacle{ReasonVolumeStranded, sub.report.Message, sub.report.Fix}
	}
	if i := slices.IndexFunc(sub.group.fence.rules, (*rule).pinsNode); i >= 0 && !helps {
		return s.diagnosePin(sub, i)
	}
	switch {
	case sub.withheld != nil && (helps || nearest == nil):
		return sub.withheld
	case nearest == nil:
		return &obstacle{reason: ReasonNoPool, message: sentence(fmt.Sprintf("the pod needs a node with %s: %s, and no pool is known",
			s.describeNeeds(sub), s.describeShortage(sub, sub.group.shortage, "existing")))}
	case helps:
		return s.diagnoseLimit(nearest.pool, sub.answers[nearest.id].cause)
	}
	r := sub.answers[nearest.id]
	return &obstacle{reasons[r.cause], sentence(fmt.Sprintf("no pool can run the pod: at best, a new node in pool %s %s",
		nearest.pool.name, s.describe(sub, s.blankOf(nearest), r))), fixFor(sub, r)}
}

// nearer prefers acceptance, then the later cause, then of two nodes that are too small the larger.
func nearer(a refusal, offerA *offer, b refusal, offerB *offer) bool {
	switch {
	case !a.refused() || !b.refused():
		return b.refused()
	case a.cause == noRoom && a == b:
		return offerA.room[a.index] > offerB.room[b.index]
	}
	return a.cause > b.cause
}

// diagnosePin explains a pod whose rule names nodes, by what is wrong with the first of them.
func (s *simulation) diagnosePin(sub *subject, index int) *obstacle {
	rule, source := sub.group.fence.rules[index], describeSource(sub, index)
	sites, _ := s.sites.mayMatch(rule)
	if len(sites) == 0 {
		return &obstacle{ReasonTiedToNode, sentence(fmt.Sprintf("%s requires %s, which no node has and no new node would", source, describeRule(rule))),
			fixFor(sub, refusal{outOfReach, index})}
	}
	n := sites[0].nodes[0]
	r := sub.group.fence.refuse(n.site)
	if !r.refused() {
		r = s.refuse(attempt{subject: sub}, n, n.site)
	}
	return &obstacle{ReasonTiedToNode, sentence(fmt.Sprintf("%s ties the pod to node %s, which %s, so no new node would help", source, n.object.Name, s.describe(sub, n, r))),
		kubectl("", "describe node", n.object.Name)}
}

func (s *simulation) diagnoseLimit(p *pool, limit cause) *obstacle {
	o := &obstacle{reason: reasons[limit], message: sentence(fmt.Sprintf("a new node in pool %s could run the pod, but %s", p.name, s.describeLimit(p, limit)))}
	switch {
	case limit == poolFull && p.status.Provider == "aws":
		o.fix = fmt.Sprintf("aws autoscaling update-auto-scaling-group --auto-scaling-group-name %s --max-size NEW_MAXIMUM", quote(p.name))
	case limit == poolFull && p.status.Provider == "azure":
		o.fix = fmt.Sprintf("az vmss update --resource-group RESOURCE_GROUP --name %s --set tags.max=NEW_MAXIMUM", quote(p.name))
	case limit != clusterFull:
		o.fix = "kubectl get scalingpools"
	}
	if limit == poolSkipped {
		o.message = sentence(fmt.Sprintf("only pool %s might run the pod, but %s", p.name, s.describeLimit(p, limit)))
	}
	return o
}

// poolAnswers gives one answer for a pool whose zones agree, and otherwise one for each zone.
func (s *simulation) poolAnswers(sub *subject) []PoolAnswer {
	answers := make([]PoolAnswer, 0, len(s.pools))
	for _, p := range s.pools {
		first := len(answers)
		for _, o := range p.offers {
			if o.zones == nil {
				answers = append(answers, s.poolAnswer(sub, o))
			}
		}
		if !slices.ContainsFunc(answers[first:], func(a PoolAnswer) bool { return a.Why != answers[first].Why }) {
			answers = answers[:first+1]
			answers[first].Zone = ""
		}
	}
	return answers
}

func (s *simulation) poolAnswer(sub *subject, o *offer) PoolAnswer {
	answer := PoolAnswer{Pool: o.pool.name, Zone: o.zone}
	var r refusal
	if sub.answers != nil {
		r = sub.answers[o.id]
	}
	chosen := sub.node != nil && (sub.node.site.offer == o || slices.Contains(sub.node.site.offer.zones, o))
	switch {
	case chosen || !r.refused():
		answer.Helps, answer.Why = true, "a new node can run the pod"
	case r.cause >= poolSkipped:
		answer.Why = s.describeLimit(o.pool, r.cause)
	default:
		answer.Why = "a new node " + s.describe(sub, s.blankOf(o), r)
	}
	return answer
}

var reasons = map[cause]string{
	wrongLabels: ReasonNodeSelector, tainted: ReasonTaint, outOfReach: ReasonVolumeTopology, noRoom: ReasonTooLarge,
	portTaken: ReasonHostPort, diskTaken: ReasonVolumeInUse, tooManyDisks: ReasonAttachLimit, noFreeVolume: ReasonNoFreeVolume,
	claimElsewhere: ReasonVolumeInUse, skewed: ReasonTopologySpread, noCompanion: ReasonPodAffinity, repelled: ReasonPodAntiAffinity,
	poolSkipped: ReasonPoolSkipped, poolBackedOff: ReasonPoolBackedOff, poolFull: ReasonPoolAtMaximum,
	zoneTooFar: ReasonPoolAtMaximum, clusterFull: ReasonMaxNodesTotal,
}
