package placeholders

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// keepAnswers is how long a pod that an autoscaler has taken on is left before Unmoor looks again.
const keepAnswers = time.Minute

// answers are one namespace's Events. Those are too many to watch, so they are listed where a decision rests on them.
type answers struct {
	events map[cluster.Key]*corev1.Event
	readAt time.Time
}

// decide repeats until it has the autoscaler's latest word on every pod that it would act for.
func (c *controller) decide(ctx context.Context, view cluster.View) (_ delegate.Decisions, cost time.Duration, _ error) {
	now := c.clock.Now()
	maps.DeleteFunc(c.answers, func(_ string, read answers) bool { return now.Sub(read.readAt) >= keepAnswers })
	for {
		view.Events = map[cluster.Key]*corev1.Event{}
		for _, read := range c.answers {
			maps.Copy(view.Events, read.events)
		}
		began := c.clock.Now()
		decisions, cost, outdated := delegate.Decide(&view, c.options, now), c.clock.Since(began), false
		for namespace, maxAge := range c.namespacesOf(decisions) {
			if now.Sub(c.answers[namespace].readAt) < maxAge {
				continue
			}
			list, read := &corev1.EventList{}, cluster.NewView()
			if err := c.client.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{"involvedObject.kind": "Pod"}); err != nil {
				return decisions, cost, fmt.Errorf("list the Events of namespace %s: %w", namespace, err)
			}
			for i := range list.Items {
				read.Add(&list.Items[i])
			}
			c.answers[namespace], outdated = answers{events: read.Events, readAt: now}, true
		}
		if !outdated {
			return decisions, cost, nil
		}
	}
}

// namespacesOf lists where the Events are that the decisions rest on, with how old each reading may be.
func (c *controller) namespacesOf(decisions delegate.Decisions) map[string]time.Duration {
	maxAge := map[string]time.Duration{}
	for _, pod := range decisions.Open {
		// Cluster Autoscaler scans every ten seconds.
		maxAge[pod.Namespace], maxAge[c.options.OwnNamespace] = 10*time.Second, time.Second
	}
	for _, decision := range decisions.Pods {
		// A dry run and a failing step decide the same again and again.
		if decision.Step == recovery.WaitDryRun || decision.Record != "" && c.resting() {
			maxAge[decision.Pod.Namespace] = keepAnswers
		} else if decision.Record != "" {
			maxAge[decision.Pod.Namespace] = time.Second
		}
	}
	return maxAge
}
