package placeholders

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

const (
	// quickAnswers is the oldest reading that a new try, or the wait for a refusal, goes by.
	quickAnswers = time.Second
	// slowAnswers is Cluster Autoscaler's scan interval.
	slowAnswers = 10 * time.Second
	// keepAnswers is how long a pod that an autoscaler has taken on is left before Unmoor looks again.
	keepAnswers = time.Minute
)

// answers holds what autoscalers have said in Events. Those are too many to watch, so they are listed
// for the namespaces where a decision rests on them.
type answers struct {
	client      client.Reader
	byNamespace map[string]namespaceEvents
}

type namespaceEvents struct {
	events map[cluster.Key]*corev1.Event
	readAt time.Time
}

// refresh lists the namespaces whose reading is older than their maxAge, and reports whether there were any.
func (a answers) refresh(ctx context.Context, maxAge map[string]time.Duration, now time.Time) (changed bool, err error) {
	maps.DeleteFunc(a.byNamespace, func(_ string, read namespaceEvents) bool { return now.Sub(read.readAt) >= keepAnswers })
	for namespace, age := range maxAge {
		if now.Sub(a.byNamespace[namespace].readAt) < age {
			continue
		}
		var list corev1.EventList
		if err := a.client.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{"involvedObject.kind": "Pod", "type": corev1.EventTypeNormal}); err != nil {
			return changed, fmt.Errorf("list the Events of namespace %s: %w", namespace, err)
		}
		read := cluster.NewView()
		for i := range list.Items {
			read.Add(&list.Items[i])
		}
		a.byNamespace[namespace], changed = namespaceEvents{events: read.Events, readAt: now}, true
	}
	return changed, nil
}

func (a answers) addTo(view *cluster.View) *cluster.View {
	heard := *view
	heard.Events = map[cluster.Key]*corev1.Event{}
	for _, read := range a.byNamespace {
		maps.Copy(heard.Events, read.events)
	}
	return &heard
}
