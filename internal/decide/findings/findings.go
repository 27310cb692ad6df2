// Package findings says what keeps a pod with a volume from running, and what puts a volume at risk.
// It reads a view and changes nothing, so explain, Events and metrics share one list.
package findings

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// StuckAfter is how long a pod may wait before the wait itself is a finding.
const StuckAfter = 2 * time.Minute

// Finding is one cause, with its cure.
type Finding struct {
	// Object is KIND/NAME or KIND/NAMESPACE/NAME.
	Object string
	Reason string
	// Message stays the same for as long as the cause does, so it holds no age.
	Message string
	// Command is empty where no one command helps.
	Command string

	// Pod is the pod that cannot run. It is nil for a risk.
	Pod *cluster.Pod
	// Claims are those that the finding is about.
	Claims []cluster.Key
	// Since is when the pod's wait began. It is zero where no object records that.
	Since time.Time
}

// Options are the settings that a diagnosis goes by, beside those of the decisions.
type Options struct {
	Plan plan.Options
	// OnlyClaimPods is set if the view lacks the pods that have a node and mount no claim.
	OnlyClaimPods bool
}

// Diagnosis is the repairs and the plan, corrected by what the cluster has reported, and the stuck pods.
type Diagnosis struct {
	// Repairs are every decision, on claims, volumes and nodes. Fix is the command for any that a pod waits for.
	Repairs []recovery.Decision
	plan.Plan
	// Stuck has at most one finding for a pod, sorted by pod.
	Stuck []Finding
}

// Diagnose adds the planner's answer to the decisions, and then looks at every pod that has not started or gone.
func Diagnose(d *recovery.Decisions, options Options) Diagnosis {
	view, diagnosis := d.View, Diagnosis{}
	var repairs []pins.Repair
	for _, decision := range d.All {
		if d.Paused && decision.Tidying {
			continue
		}
		decision = present(d, decision)
		if diagnosis.Repairs = append(diagnosis.Repairs, decision); decision.Node == "" {
			repairs = append(repairs, decision.Repair)
		}
	}
	if d.Paused {
		options.Plan.Withheld = withholdAll(view)
	}
	diagnosis.Plan = plan.Make(view, repairs, options.Plan, d.Time)
	// A placeholder is told as a try of the pod that it stands for.
	diagnosis.Pods = slices.DeleteFunc(diagnosis.Pods, func(answer plan.PodPlan) bool {
		return delegate.IsPlaceholder(answer.Pod, d.OwnNamespace)
	})

	f := newFacts(d, diagnosis.Repairs, repairs, options)
	for i := range diagnosis.Pods {
		answer := &diagnosis.Pods[i]
		if finding := f.reviewPending(answer); finding != nil {
			answer.Message = sentences(answer.Message, f.operatorFault(answer.Pod, answer.Fix))
			diagnosis.Stuck = append(diagnosis.Stuck, f.about(answer.Pod, *finding))
		}
	}
	for pod := range view.Pods.Unreplaced() {
		review := f.reviewAssigned
		if len(pod.Claims) == 0 {
			review = f.reviewInline
		}
		if pod.NodeName != "" {
			if finding := review(pod); finding != nil {
				diagnosis.Stuck = append(diagnosis.Stuck, f.about(pod, *finding))
			}
		}
	}
	diagnosis.addDormantAnnotations(d)
	slices.SortFunc(diagnosis.Stuck, func(a, b Finding) int { return cluster.ComparePods(a.Pod, b.Pod) })
	return diagnosis
}

func (f *facts) about(pod *cluster.Pod, finding Finding) Finding {
	finding.Object, finding.Pod = "pod/"+pod.String(), pod
	// A claim can name the volume of another namespace, whose claim must get no Event about it.
	if finding.Claims == nil || slices.ContainsFunc(finding.Claims, func(claim cluster.Key) bool { return claim.Namespace != pod.Namespace }) {
		finding.Claims = pod.ClaimKeys()
	}
	finding.Message = sentences(finding.Message, f.operatorFault(pod, finding.Command))
	return finding
}

// WaitingSince reports whether a pod with a claim could have a finding at all, and from when at the
// earliest. It spares a controller from diagnosing a cluster in which every pod runs.
func WaitingSince(view *cluster.View, pod *cluster.Pod) (since time.Time, waiting bool) {
	node := view.Nodes[pod.NodeName]
	switch {
	case len(pod.Claims) == 0:
		return time.Time{}, false
	case pod.NodeName == "":
		return cmp.Or(pod.UnschedulableSince, pod.Created), pod.Gates == nil && !pod.Deleting
	case pod.Ended() && !pod.Deleting:
		return pod.Halt.Since, halted(view, pod)
	case node == nil:
		return time.Time{}, true
	case !nodestate.Ready(node):
		return cluster.Latest(nodestate.ReadinessSince(node), pod.ScheduledAt), true
	case pod.Deleting:
		return pod.GraceEnds.Time, true
	case halted(view, pod):
		return pod.Halt.Since, true
	}
	return pod.MountingSince, !pod.Mounted
}

// sentences joins those that are not empty.
func sentences(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// quoting gives a sentence that quotes another program, or "" if that has said nothing.
func quoting(speaker, message string) string {
	if message == "" {
		return ""
	}
	return speaker + ` says: "` + message + `".`
}
