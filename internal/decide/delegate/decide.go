// Package delegate decides when to ask the cluster's own autoscaler for a node, for a pod that it refuses
// because of a volume. It asks with a placeholder: a pod with the same needs and no volume.
// The package reads a view and changes nothing.
package delegate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
)

// Action names a try in the metrics that all actions share.
const Action pins.Action = "RequestNode"

// The bounds on one pod's tries.
const (
	maxTries     = 8
	maxZoneTries = 3
	// maxFreshNodes counts the tries for any zone that were not refused, since each may buy a useless node.
	maxFreshNodes = 3
)

// Options are the settings that decisions go by.
type Options struct {
	Repairs pins.Policy
	Plan    plan.Options
	// Delay is how long the autoscaler has a pod to itself, and NewPodDelay the least age of a pod.
	Delay, NewPodDelay time.Duration
	// MaxPerHour bounds the tries of the whole cluster.
	MaxPerHour int
	Ledger     Ledger
	// Image is what placeholders run.
	Image string
}

// Step is what to do for a pod. Each is also the reason of the pod's Event.
type Step string

// The steps. The last two are tries that have to wait.
const (
	Ask          Step = "NodeRequested"         // Your autoscaler was asked for a node.
	End          Step = "NodeRequestEnded"      // The request ended, and the pod still waits.
	GiveUp       Step = "NodeRequestsExhausted" // Unmoor has given up asking.
	Paused       Step = pins.HoldPaused
	LimitReached Step = "LimitReached" // The hour's limit on requests is reached.
	Unreadable   Step = pins.ReasonInvalidAnnotation
)

// Decision is the next step for one pod.
type Decision struct {
	Pod     *cluster.Pod
	Step    Step
	Message string

	// Claim holds the pod's tries. Record, unless it is empty, is the new value of its Annotation.
	Claim  cluster.Key
	Record string
	// Outcome is set for End.
	Outcome Outcome
	// Placeholder is set for Ask. Create it only once Record is written.
	Placeholder *corev1.Pod

	// try is the one that Ask begins, or that End ends.
	try Try
}

// Decisions are all that a view calls for.
type Decisions struct {
	// Pods has at most one decision for a pod, sorted by pod.
	Pods []Decision
	// Open has the pods whose placeholder waits for the autoscaler.
	Open []*cluster.Pod
	// Obsolete are the placeholders to delete. One whose try has just ended is listed once that is recorded.
	Obsolete []*cluster.Pod
	// Pruned has the new Annotation of each claim with tries that no longer count. An empty one is to be removed.
	Pruned map[cluster.Key]string
}

// decider holds what the decisions for one view share.
type decider struct {
	view    *cluster.View
	options Options
	now     time.Time
	records records
	budget  *budget
	// proven are the tries that hold for every namespace.
	proven []Try
}

// Decide returns what to do now. The autoscalers' answers are read from view.Events.
func Decide(view *cluster.View, options Options, now time.Time) Decisions {
	d := &decider{view: view, options: options, now: now, records: readRecords(view)}
	d.budget, d.proven = d.newBudget(), d.provenTries()
	needs := findNeeds(view, options, now)

	var decisions Decisions
	for _, pod := range inTurns(view.Pods.Pending(), now) {
		decision, open := d.decide(pod, needs[pod.Key])
		if open {
			decisions.Open = append(decisions.Open, pod)
		} else if decision != nil {
			decision.Pod = pod
			decisions.Pods = append(decisions.Pods, *decision)
		}
	}
	slices.SortFunc(decisions.Pods, func(a, b Decision) int { return cluster.ComparePods(a.Pod, b.Pod) })
	decisions.Obsolete = d.obsolete()
	if !options.Repairs.Paused(view) {
		decisions.Pruned = d.records.pruned(now)
	}
	return decisions
}

// inTurns has another namespace come first each second, so that one whose tries always fail to begin starves no other.
func inTurns(pods []*cluster.Pod, now time.Time) []*cluster.Pod {
	var starts []int
	for i, pod := range pods {
		if i == 0 || pod.Namespace != pods[i-1].Namespace {
			starts = append(starts, i)
		}
	}
	if starts == nil {
		return nil
	}
	first := starts[rand.New(rand.NewPCG(uint64(now.Unix()), 0)).IntN(len(starts))]
	return slices.Concat(pods[first:], pods[:first])
}

// decide takes a nil need for a pod that Unmoor may not ask for.
func (d *decider) decide(pod *cluster.Pod, need *need) (_ *Decision, open bool) {
	claim, tries := d.records.of(pod)
	if len(tries) > 0 {
		last := &tries[len(tries)-1]
		switch {
		case last.GaveUp:
			return &Decision{Step: GiveUp, Message: describeGivingUp(tries)}, false
		case last.open() && d.options.Repairs.Paused(d.view):
			return nil, false
		case last.open():
			if *last = d.review(pod, need, *last, len(tries)); last.open() {
				return nil, true
			}
			last.Ended = metav1.NewTime(d.now)
			message := fmt.Sprintf("Try %d, for %s, has ended: %s.", len(tries), last.request(), last.result())
			return &Decision{Step: End, Outcome: last.Outcome, try: *last, Message: message, Claim: claim, Record: d.records.with(claim, tries, d.now)}, false
		}
	}
	if need == nil || len(need.helpful) == 0 || need.driverInDoubt || d.takenOn(pod) {
		return nil, false
	}
	if len(tries) == 0 {
		claim = need.claim
	}
	if err := d.records.unreadable[claim]; err != nil {
		return &Decision{Step: Unreadable, Message: fmt.Sprintf(
			"No node is asked for, since the annotation %s of claim %s cannot be read: %v. Remove it.", Annotation, claim.Name, err)}, false
	}
	return d.proceed(need, claim, tries), false
}

// proceed begins the next try of a pod that needs a node and has no open try, or gives up.
func (d *decider) proceed(need *need, claim cluster.Key, tries []Try) *Decision {
	next, exhausted := d.nextTry(need, tries)
	switch {
	case next == nil && !exhausted:
		return nil
	case d.options.Repairs.Paused(d.view):
		return &Decision{Step: Paused, Message: "No node is asked for while Unmoor is paused."}
	case exhausted:
		tries[len(tries)-1].GaveUp = true
		return &Decision{Step: GiveUp, Message: describeGivingUp(tries), Claim: claim, Record: d.records.with(claim, tries, d.now)}
	case d.budget.left > 0 && d.budget.shared && d.budget.used[claim.Namespace] >= d.budget.left:
		return &Decision{Step: LimitReached, Message: fmt.Sprintf(
			"No node is asked for yet: namespace %s has had its share of the %d tries that --max-repairs-per-hour allows.", claim.Namespace, d.options.MaxPerHour)}
	case d.budget.left <= 0:
		return &Decision{Step: LimitReached, Message: fmt.Sprintf(
			"No node is asked for yet: the cluster has had the %d tries that --max-repairs-per-hour allows.", d.options.MaxPerHour)}
	}
	next.Pod, next.Zones, next.Started = need.pod.UID, need.helpful, metav1.NewTime(d.now)
	d.budget.take(claim.Namespace)
	tries, d.proven = append(tries, *next), append(d.proven, *next)
	placeholder := newPlaceholder(need, *next, len(tries), d.view.Nodes, d.options)
	return &Decision{
		Step: Ask, try: *next, Claim: claim, Record: d.records.with(claim, tries, d.now), Placeholder: placeholder,
		Message: fmt.Sprintf("Try %d: placeholder %s/%s asks the autoscaler for %s.", len(tries), placeholder.Namespace, placeholder.Name, next.request()),
	}
}

// nextTry returns nil while the pod has to wait, and once its tries are exhausted.
func (d *decider) nextTry(need *need, tries []Try) (next *Try, exhausted bool) {
	if len(tries) == 0 {
		return &Try{}, false
	}
	last := tries[len(tries)-1]
	since := d.now.Sub(last.Ended.Time)
	if last.Outcome == NodeCame && since < d.options.Delay {
		return nil, false
	}
	freshLeft := count(tries, func(try Try) bool { return try.Fresh && try.Outcome != Refused }) < maxFreshNodes
	if last.Outcome == KnownZone || len(tries) >= maxTries || last.Outcome == OtherZone && !freshLeft {
		return nil, true
	}
	if freshLeft && (last.Outcome == Refused || last.Outcome == OtherZone) {
		// One at a time for a pool: the first node shows whether more are worth buying.
		if pool, found := d.poolToGrow(need, tries); found && d.busy(need.pod.Namespace, pool) {
			return nil, false
		} else if found {
			return &Try{Fresh: true, Pool: pool}, false
		}
	}
	// A refusal can pass. With the defaults this is Cluster Autoscaler's first backoff.
	backingOff := since < d.options.Plan.MaxNodeProvisionTime/3
	// A pool is worth growing only once a node of it has the driver's label, which comes after the node.
	if node := d.view.Nodes[last.Node]; last.Outcome == OtherZone && backingOff && node != nil && !need.labelled(node) {
		return nil, false
	}
	if count(tries, func(try Try) bool { return !try.Fresh }) >= maxZoneTries {
		return nil, true
	}
	if last.Outcome == Refused && backingOff {
		return nil, false
	}
	return &Try{}, false
}

func count(tries []Try, matches func(Try) bool) int {
	return len(slices.DeleteFunc(slices.Clone(tries), func(try Try) bool { return !matches(try) }))
}
