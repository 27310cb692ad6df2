package loop

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/events"
	"unmoor.io/unmoor/internal/plan"
)

// The reasons are Cluster Autoscaler's, which people filter on.
const (
	reasonTriggered    = "TriggeredScaleUp"
	reasonNotTriggered = "NotTriggerScaleUp"
)

const (
	noticesPerSecond = 50
	// A pod that stays blocked hears of a changed message after rewordAfter, and of the same one
	// again after remindAfter, before the first Event expires.
	rewordAfter = time.Minute
	remindAfter = 31 * time.Minute
)

// notices paces the Events on pending pods, so that a large batch crowds out no other Event.
type notices struct {
	queue     []notice
	last      map[types.UID]notice
	sentAt    time.Time
	sentSince int
}

type notice struct {
	pod             *cluster.Pod
	reason, message string
	time            time.Time
}

func (l *Loop) notify(pod *cluster.Pod, reason, message string) {
	n := &l.demand.notices
	last, age := n.last[pod.UID], l.now().Sub(n.last[pod.UID].time)
	if reason == reasonNotTriggered && last.reason == reason && (age < rewordAfter || message == last.message && age < remindAfter) {
		return
	}
	n.last[pod.UID] = notice{pod: pod, reason: reason, message: message, time: l.now()}
	n.queue = append(n.queue, n.last[pod.UID])
}

func (l *Loop) explainBlocked() {
	for i := range l.demand.plan.Pods {
		if pod := &l.demand.plan.Pods[i]; pod.Verdict == plan.Blocked && !pod.Pod.UnschedulableSince.IsZero() {
			l.notify(pod.Pod, reasonNotTriggered, pod.Message)
		}
	}
}

func (l *Loop) tellPods() {
	n := &l.demand.notices
	for len(n.queue) > 0 {
		if n.sentSince >= noticesPerSecond && !l.due(n.sentAt.Add(time.Second)) {
			return
		}
		if l.now().Sub(n.sentAt) >= time.Second {
			n.sentAt, n.sentSince = l.now(), 0
		}
		next := n.queue[0]
		n.queue = n.queue[1:]
		// A refusal that has been overtaken would mislead.
		if next.reason == reasonTriggered && l.view.Pods.Get(next.pod.Key) != nil || n.last[next.pod.UID] == next {
			l.world.Events.Normal(events.Pod(next.pod), next.reason, next.message)
			n.sentSince++
		}
	}
	n.queue = nil
}
