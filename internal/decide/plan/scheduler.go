package plan

import (
	"strings"
	"time"

	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// schedulerPatience is how long the scheduler may take to find a place that the planner sees. It tries a pod again
// within ten seconds of a change that could help.
const schedulerPatience = 2 * time.Minute

// schedulerRefuses reports whether the scheduler has had time to put the pod on a node that fits it, and has not.
// It then knows of a constraint that the planner does not.
func schedulerRefuses(pod *state.Pod, node *state.Node, now time.Time) bool {
	isOld := func(t time.Time) bool { return now.Sub(t) >= schedulerPatience }
	if pod.UnschedulableSince.IsZero() || !isOld(pod.UnschedulableSince) || !isOld(node.Object.CreationTimestamp.Time) {
		return false
	}
	if !isOld(nodestate.ReadinessSince(node.Object)) {
		return false
	}
	for _, claim := range pod.Info.Volumes {
		if !isOld(claim.Object.CreationTimestamp.Time) || claim.Volume != nil && !isOld(claim.Volume.CreationTimestamp.Time) {
			return false
		}
	}
	return true
}

func explainSchedulerRefusal(pod *state.Pod) PodPlan {
	message := "The scheduler keeps refusing the pod, for a reason that Unmoor cannot see"
	if said := strings.Join(strings.Fields(pod.SchedulerMessage), " "); said != "" {
		message += `: "` + said + `"`
	}
	return blocked(ReasonSchedulerRefuses, message+".")
}
