// Package stuck reports the findings of a live cluster: a Warning on each pod that has been stuck
// for two minutes and on its claim, and the counts as metrics. It changes nothing else.
package stuck

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/report/metrics"
	"unmoor.io/unmoor/internal/view/viewcache"
)

const (
	interval = 10 * time.Second
	// riskInterval is longer because risks take a look at every volume.
	riskInterval = time.Minute
	// lookAfter is early enough to see that a node is on its way before the pod would count as stuck.
	lookAfter = findings.StuckAfter / 2
)

// Options are the findings' settings.
type Options struct {
	findings.Options
	Repairs recovery.Settings
	// OwnPools is set if this process keeps the ScalingPools current. Otherwise they are leftovers.
	OwnPools bool
}

// Setup adds the reporter, which runs on the leader.
func Setup(mgr manager.Manager, cache *viewcache.Cache, recorder *events.Recorder, options Options) error {
	r := newReporter(mgr.GetClient(), recorder, options)
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		var risksCounted time.Time
		cache.AwaitFresh(ctx)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			view, fresh := cache.View()
			if !fresh {
				return
			}
			r.report(ctx, view, time.Now())
			if time.Since(risksCounted) >= riskInterval {
				risksCounted = time.Now()
				r.reportRisks(view, risksCounted)
			}
		}, interval)
		return nil
	}))
}

type reporter struct {
	recorder      *events.Recorder
	options       Options
	evidence      evidence
	counts, risks tally
	named         metrics.Named
	// movedAt is when a waiting pod last had a node on its way, or was first seen if nothing records when its wait began.
	movedAt map[types.UID]time.Time
}

var digits = regexp.MustCompile(`\d+`)

func newReporter(reader client.Reader, recorder *events.Recorder, options Options) *reporter {
	return &reporter{
		recorder: recorder, options: options, named: metrics.Named{Gauge: stuckWorkloads},
		counts: tally{stuckPods, sets.New(findings.PodReasons...)}, risks: tally{risks, sets.New(findings.RiskReasons...)},
		evidence: evidence{reader: reader, events: viewcache.EventLists{}, onlyClaimPods: options.OnlyClaimPods, autoscalerNamespace: options.Plan.AutoscalerNamespace},
	}
}

func (r *reporter) report(ctx context.Context, view *cluster.View, now time.Time) {
	waiting := r.waitingPods(view, now)
	if len(waiting) == 0 {
		r.evidence.forget()
		r.counts.set(nil)
		r.named.Set(nil)
		return
	}
	view, allPods := r.evidence.addTo(ctx, view, waiting, now)
	if !r.options.OwnPools {
		view.Pools = nil
	}
	options := r.options.Options
	options.OnlyClaimPods = !allPods
	diagnosis := findings.Diagnose(recovery.Decide(view, r.options.Repairs, now), options)
	for _, answer := range diagnosis.Pods {
		if _, tracked := r.movedAt[answer.Pod.UID]; tracked && answer.Verdict == plan.FitsUpcoming && !answer.AwaitsRepair {
			r.movedAt[answer.Pod.UID] = now
		}
	}
	stuck := slices.DeleteFunc(diagnosis.Stuck, func(finding findings.Finding) bool {
		moved, tracked := r.movedAt[finding.Pod.UID]
		return !tracked || now.Sub(moved) < findings.StuckAfter || now.Sub(finding.Since) < findings.StuckAfter
	})
	r.counts.set(stuck)
	r.named.Set(workloadsOf(stuck))
	for _, finding := range stuck {
		r.warn(view, finding)
	}
}

// reportRisks counts them all, and warns of annotations that do nothing, which their author would learn of only in an outage.
func (r *reporter) reportRisks(view *cluster.View, now time.Time) {
	decisions := recovery.Decide(view, r.options.Repairs, now)
	found := findings.Risks(decisions)
	r.risks.set(found)
	for _, risk := range found {
		if risk.Reason != findings.ReasonCannotFailOver && risk.Reason != findings.ReasonNoEffect {
			continue
		}
		// A class can have thousands of claims, so only one is warned, and the pods that wait.
		switch kind, name, _ := strings.Cut(risk.Object, "/"); {
		case len(risk.Claims) > 0:
			r.recorder.Warning(view.Claims[risk.Claims[0]], risk.Reason, risk.Message)
		case kind == "node":
			r.recorder.Warning(view.Nodes[name], risk.Reason, risk.Message)
		default:
			r.recorder.Warning(view.Namespaces[name], risk.Reason, risk.Message)
		}
		for _, claim := range risk.Claims {
			for _, pod := range decisions.WaitingPods(claim) {
				r.recorder.Warning(events.Pod(pod), risk.Reason, risk.Message)
			}
		}
	}
}

// waitingPods returns the pods that are worth a diagnosis, and forgets all others.
func (r *reporter) waitingPods(view *cluster.View, now time.Time) (pods []*cluster.Pod) {
	movedAt := map[types.UID]time.Time{}
	for pod := range view.Pods.Unreplaced() {
		since, waiting := findings.WaitingSince(view, pod)
		if !waiting || now.Sub(since) < lookAfter || r.leftAlone(view, pod) {
			continue
		}
		moved := r.movedAt[pod.UID]
		if moved.IsZero() && since.IsZero() {
			moved = now
		}
		pods, movedAt[pod.UID] = append(pods, pod), moved
	}
	r.movedAt = movedAt
	return pods
}

// leftAlone is true outside the selected namespaces, and for a pod with a claim that has opted out.
func (r *reporter) leftAlone(view *cluster.View, pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.ClaimKeys(), func(key cluster.Key) bool {
		claim := view.Claims[key]
		if claim == nil || claim.DeletionTimestamp != nil {
			claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		}
		return !pins.Considers(view, claim, r.options.Repairs.Policy)
	})
}

func (r *reporter) warn(view *cluster.View, finding findings.Finding) {
	// The repair controller warns of these, without waiting.
	if finding.Reason == pins.HoldPaused || slices.Contains(pins.ReportReasons, finding.Reason) {
		return
	}
	message := finding.Message
	if finding.Command != "" {
		message += " Command: " + finding.Command
	}
	// The cause has the command without its digits, so that other advice is news and another size is not.
	recorder := r.recorder.Because(string(finding.Pod.UID) + "/" + digits.ReplaceAllString(finding.Command, ""))
	recorder.Warning(events.Pod(finding.Pod), finding.Reason, message)
	for _, key := range finding.Claims {
		if claim := view.Claims[key]; claim != nil {
			recorder.Warning(claim, finding.Reason, fmt.Sprintf("Pod %s is stuck. %s", finding.Pod.Name, message))
		}
	}
}
