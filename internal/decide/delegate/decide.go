// Package delegate decides when to ask the cluster's own autoscaler for a node, for a pod that it refuses
// because of a volume. It asks with a placeholder: a pod with the same needs and no volume.
package delegate

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// Action names a try in the metrics that all actions share.
const Action pins.Action = "RequestNode"

// The bounds go by what was recorded, so a node counts even after the autoscaler has removed it.
const (
	maxTries     = 12
	maxZoneTries = 3
	// maxMisses bounds the nodes in a wrong zone that one pool is asked for, by all pods together.
	maxMisses = 3
	// maxNodes bounds one pod's nodes, and the hour's misses of a namespace's pods that need the same zone.
	maxNodes = 6
)

// Options are what requests go by, beside the settings of every action.
type Options struct {
	// DryRun is set by --scaler-dry-run too.
	DryRun bool
	Plan   plan.Options
	// Delay is how long the autoscaler has a pod to itself, and NewPodDelay the least age of a pod.
	Delay, NewPodDelay time.Duration
	Ledger             Ledger
	// Image is what placeholders run.
	Image string
}

// Step is what to do for a pod, or the reason of a recovery.Wait. Each is also the reason of the pod's Event.
type Step string

// The steps. Each changes a claim's Annotation.
const (
	Ask    Step = "NodeRequested"         // Your autoscaler was asked for a node.
	End    Step = "NodeRequestEnded"      // The request ended, and the pod still waits.
	GiveUp Step = "NodeRequestsExhausted" // Unmoor has given up asking.
)

// Decision is the next step for one pod.
type Decision struct {
	Pod     *cluster.Pod
	Step    Step
	Message string

	// Claim holds the pod's tries. Record, unless it is empty, is the new value of its Annotation, with Try as the last.
	Claim  cluster.Key
	Record string
	Try    Try
	// Placeholder is set for Ask. Create it only once Record is written.
	Placeholder *corev1.Pod
	// Spent is the placeholder of the try that End ends, if it has one. Delete it at once, before it buys another node.
	Spent *cluster.Pod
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
	Options
	repairs *recovery.Decisions
	view    *cluster.View
	events  cluster.EventIndex
	now     time.Time
	// wait is what keeps every action back.
	wait recovery.Wait
	// waiting has the pods with a claim that still want a node.
	waiting map[types.UID]*cluster.Pod
	// byNamespace has the tries on the claims of every namespace with one, and proven those that hold for all namespaces.
	byNamespace map[string][]Try
	proven      []Try
	// used is each namespace's part of the allowance.
	allowance recovery.Allowance
	used      map[string]int
}

// Decide adds the requests for nodes to the other decisions on a view. The Events have the autoscalers' answers.
func Decide(repairs *recovery.Decisions, events map[cluster.Key]*corev1.Event, options Options, now time.Time) (decisions Decisions) {
	view := repairs.View
	d := &decider{
		Options: options, repairs: repairs, view: view, events: cluster.IndexEvents(events), now: now,
		wait: repairs.Stopped(options.DryRun), waiting: map[types.UID]*cluster.Pod{}, byNamespace: map[string][]Try{},
	}
	for _, pod := range cluster.Filter(view.Pods.Pending(), func(pod *cluster.Pod) bool { return len(pod.Claims) > 0 && !pod.Deleting }) {
		d.waiting[pod.UID] = pod
	}
	decisions.Pruned = map[cluster.Key]string{}
	for key, claim := range view.Claims {
		tries, _ := read(claim)
		d.byNamespace[key.Namespace] = append(d.byNamespace[key.Namespace], tries...)
		if current := cluster.Filter(tries, d.counts); len(current) < len(tries) && d.wait.Reason == "" {
			decisions.Pruned[key] = encode(current)
		}
	}
	d.readLedger()
	needs := d.findNeeds()
	for _, pod := range inTurns(view.Pods.Pending(), now) {
		if decision, open := d.decide(pod, needs[pod.Key]); open {
			decisions.Open = append(decisions.Open, pod)
		} else if decision.Step != "" {
			decision.Pod = pod
			decisions.Pods = append(decisions.Pods, decision)
		}
	}
	slices.SortFunc(decisions.Pods, func(a, b Decision) int { return cluster.ComparePods(a.Pod, b.Pod) })
	decisions.Obsolete = d.obsolete()
	return decisions
}

// inTurns has another namespace come first each second, so that one whose tries always fail to begin starves no other.
func inTurns(pods []*cluster.Pod, now time.Time) []*cluster.Pod {
	firsts := slices.CompactFunc(slices.Clone(pods), func(a, b *cluster.Pod) bool { return a.Namespace == b.Namespace })
	if len(firsts) == 0 {
		return nil
	}
	first := slices.Index(pods, firsts[rand.New(rand.NewPCG(uint64(now.Unix()), 0)).IntN(len(firsts))])
	return slices.Concat(pods[first:], pods[:first])
}

// decide takes a nil need for a pod that Unmoor may not ask for.
func (d *decider) decide(pod *cluster.Pod, need *need) (_ Decision, open bool) {
	claim, tries := triesOf(d.view, pod)
	if number := len(tries); number > 0 {
		switch last := &tries[number-1]; {
		case last.GaveUp:
			return Decision{Step: GiveUp, Message: describeGivingUp(tries)}, false
		case last.open() && d.wait.Reason != "":
			return Decision{}, false
		case last.open():
			quote := d.review(pod, need, last, number)
			if last.open() {
				return Decision{}, true
			}
			last.Ended = metav1.NewTime(d.now)
			decision := d.record(End, claim, tries, fmt.Sprintf("Try %d, for %s, has ended: %s.%s", number, last.request(), last.result(), quote))
			decision.Spent = d.view.Pods.Get(d.placeholderKey(pod.UID, number))
			return decision, false
		}
	}
	if need == nil || len(need.helpful) == 0 || need.driverInDoubt || d.heard(d.events.OnPod(pod)).NodeComing {
		return Decision{}, false
	}
	return d.proceed(need, cmp.Or(claim, need.claim), tries), false
}

// proceed begins the next try of a pod that needs a node and has no open try, or gives up.
func (d *decider) proceed(need *need, claim cluster.Key, tries []Try) Decision {
	if _, err := read(d.view.Claims[claim]); err != nil {
		return Decision{Step: pins.ReasonInvalidAnnotation, Message: fmt.Sprintf(
			"No node is asked for, since the annotation %s of claim %s cannot be read: %v. Remove it.", Annotation, claim.Name, err)}
	}
	next, exhausted := d.nextTry(need, tries)
	if exhausted && d.wait.Reason == "" {
		tries[len(tries)-1].GaveUp = true
		return d.record(GiveUp, claim, tries, describeGivingUp(tries))
	} else if next == nil {
		return Decision{}
	}
	next.Pod, next.Zones, next.Started, next.namespace = need.pod.UID, need.helpful, metav1.NewTime(d.now), claim.Namespace
	if wait := cmp.Or(d.wait, d.limit(need, *next)); wait.Reason != "" {
		return Decision{Step: Step(wait.Reason), Message: fmt.Sprintf("Would do %s, to ask the autoscaler for %s. %s", Action, next.request(), wait.Message)}
	}
	d.used[claim.Namespace]++
	d.allowance.InLastHour++
	tries, d.proven = append(tries, *next), append(d.proven, *next)
	placeholder := d.newPlaceholder(need, *next, len(tries))
	decision := d.record(Ask, claim, tries, fmt.Sprintf("Try %d: placeholder %s/%s asks the autoscaler for %s.", len(tries), placeholder.Namespace, placeholder.Name, next.request()))
	decision.Placeholder = placeholder
	return decision
}

// nextTry returns nil while the pod has to wait, and once its tries are exhausted.
func (d *decider) nextTry(need *need, tries []Try) (next *Try, exhausted bool) {
	if len(tries) == 0 {
		return &Try{}, false
	}
	last, misses := tries[len(tries)-1], d.misses(need)
	since := d.now.Sub(last.Ended.Time)
	switch {
	case last.Outcome == NodeCame && since < d.Delay:
		return nil, false
	case len(tries) >= maxTries, len(cluster.Filter(tries, func(try Try) bool { return try.Outcome != Refused })) >= maxNodes:
		return nil, true
	case last.Outcome == Refused && (last.Fresh || !last.Firm), last.Fresh && last.missed():
		if pool, found := need.poolToGrow(tries, misses); found && d.busy(need, pool) {
			return nil, false
		} else if found {
			return &Try{Fresh: true, Pool: pool}, false
		}
	}
	// A refusal can pass. With the defaults this is Cluster Autoscaler's first backoff.
	backingOff, node := since < d.Plan.MaxNodeProvisionTime/3, d.view.Nodes[last.Node]
	switch {
	// A pool is worth growing only once a node of it has the driver's label, which comes after the node.
	case last.Fresh && last.Outcome == OtherZone && backingOff && node != nil && !need.labelled(node):
		return nil, false
	case len(cluster.Filter(tries, func(try Try) bool { return !try.Fresh })) >= maxZoneTries,
		last.Fresh && slices.ContainsFunc(tries, func(try Try) bool { return try.missed() && misses.spent(try.nodePool()) }):
		return nil, true
	case last.Outcome == Refused && backingOff:
		return nil, false
	}
	return &Try{}, false
}
