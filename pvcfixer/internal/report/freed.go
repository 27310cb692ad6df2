package report

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
)

// creditFor allows for a new node to boot. A pod that starts later was freed by something else.
const creditFor = 30 * time.Minute

// freed counts the pods that were stuck on a claim and started after Unmoor acted on it. It is safe for concurrent use.
type freed struct {
	clock clock.PassiveClock

	mutex   sync.Mutex
	pending map[cluster.Key]acted
}

type acted struct {
	action pins.Action
	at     time.Time
}

// Unblocked notes that a pod was stuck on the claim, so that it counts as freed once it runs.
func (c *freed) Unblocked(action pins.Action, claim cluster.Key) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	// A taint would have freed the pod by itself, so the detach beside it gets no credit.
	if action == pins.DetachVolume && c.pending[claim].action == pins.TaintOutOfService {
		return
	}
	c.pending[claim] = acted{action: action, at: c.clock.Now()}
}

// observe counts each pod that runs on a noted claim, once.
func (c *freed) observe(view *cluster.View) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.DeleteFunc(c.pending, func(_ cluster.Key, last acted) bool { return c.clock.Since(last.at) > creditFor })
	if len(c.pending) == 0 {
		return
	}
	var used []cluster.Key
	for pod := range view.Pods.All() {
		// A pod of a lost node keeps its last status, which may say Running.
		if !pod.Running || !pod.Ready || pod.Deleting || view.Nodes[pod.NodeName] == nil || !nodestate.Ready(view.Nodes[pod.NodeName]) {
			continue
		}
		var by acted
		for _, key := range pod.ClaimKeys() {
			if last, noted := c.pending[key]; noted {
				by, used = last, append(used, key)
			}
		}
		if by.action != "" {
			podsFreed.WithLabelValues(string(by.action)).Inc()
			downtime.WithLabelValues(string(by.action)).Observe(max(0, c.clock.Since(downSince(view, pod, by.at)).Seconds()))
		}
	}
	for _, claim := range used {
		delete(c.pending, claim)
	}
}

// downSince looks for the pod's predecessor in the outages that it was still down in at the action, which may be noted late.
func downSince(view *cluster.View, pod *cluster.Pod, action time.Time) (since time.Time) {
	for _, outage := range view.Outages {
		for _, hit := range outage.Status.Pods {
			same := hit.Namespace == pod.Namespace && slices.Contains(hit.Claims, pod.Claims[0].Name)
			if over := cmp.Or(hit.RanAgain, outage.Status.Ended); same && (over.IsZero() || action.Sub(over.Time) < time.Minute) {
				since = cluster.Latest(since, hit.Stopped.Time)
			}
		}
	}
	return cluster.Earliest(since, pod.Created)
}
