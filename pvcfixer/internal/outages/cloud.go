package outages

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/paging"
	"unmoor.io/unmoor/pvcfixer/internal/decisions"
)

const (
	lookEvery = time.Second
	// The cloud is asked at once about a new outage, every askEvery while one is young, and then every askLaterEvery.
	askEvery      = 5 * time.Second
	askLaterEvery = 30 * time.Second
	youngFor      = 15 * time.Minute
	askTimeout    = 20 * time.Second
	// runsFor outlasts throttling and a short outage of the cloud's API. After it, Unmoor acts as it does without credentials.
	runsFor = 10 * time.Minute
	// eventWithin is how close to a Node's deletion the cloud's controller writes its Event.
	eventWithin = time.Minute
)

// PowerReader asks a cloud about machines by their provider IDs. Its answer has only those that it is sure of.
type PowerReader func(ctx context.Context, providerIDs []string) (map[string]api.Power, error)

// Cloud finds out what the cloud knows of the machines of lost nodes: from its controller's Events and, given a reader, by asking.
type Cloud struct {
	Client client.Reader
	Clock  clock.Clock
	Loop   *decisions.Loop
	Power  PowerReader

	askedAt    map[string]time.Time
	answeredAt time.Time
}

// Start looks until the context ends.
func (c *Cloud) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, c.look, lookEvery)
	return nil
}

func (c *Cloud) look(ctx context.Context) {
	d := c.Loop.Current()
	if d == nil {
		return
	}
	var machines []*api.NodeOutage
	due, now := false, c.Clock.Now()
	for _, outage := range d.View.Outages {
		if outage.Open() && outage.Spec.ProviderID != "" && d.WorthStoring(outage) {
			pause := askEvery
			if now.Sub(outage.Status.Began.Time) > youngFor {
				pause = askLaterEvery
			}
			machines, due = append(machines, outage), due || now.Sub(c.askedAt[outage.Spec.ProviderID]) >= pause
		}
	}
	if !due && machines != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	c.askedAt = map[string]time.Time{}
	for _, outage := range machines {
		c.askedAt[outage.Spec.ProviderID] = now
		if err := c.findDeletion(ctx, outage, now); err != nil {
			log.FromContext(ctx).Error(err, "Cannot tell whether the cloud's controller deleted a Node", "node", outage.Spec.Node)
		}
	}
	if c.Power != nil {
		c.Loop.SetPower(c.ask(ctx, d, machines))
	}
}

// ask drops the earlier answers even if it gets none, since a stopped machine may have been started.
// Only that a machine runs is believed for a while longer.
func (c *Cloud) ask(ctx context.Context, d *recovery.Decisions, machines []*api.NodeOutage) map[string]api.Power {
	if machines == nil {
		return nil
	}
	answers, err := c.Power(ctx, liveness.ProviderIDs(d.View.Nodes, slices.Values(machines)))
	if err == nil {
		c.answeredAt = c.Clock.Now()
		return answers
	}
	log.FromContext(ctx).Error(err, "Cannot ask the cloud whether the machines of lost nodes are off")
	power := map[string]api.Power{}
	for _, outage := range machines {
		if outage.Status.Machine == api.PowerRunning && c.Clock.Since(c.answeredAt) < runsFor {
			power[outage.Spec.ProviderID] = api.PowerRunning
		}
	}
	maps.Copy(power, answers)
	return power
}

func (c *Cloud) findDeletion(ctx context.Context, outage *api.NodeOutage, now time.Time) error {
	deleted := outage.Status.Deleted.Time
	if outage.Status.DeletedByCloud || !liveness.MayBeDeletedByCloud(outage) || now.Sub(deleted) > youngFor {
		return nil
	}
	return paging.Each(ctx, c.Client, &corev1.EventList{}, func(event *corev1.Event) {
		if event.Source.Component == "cloud-node-lifecycle-controller" && event.CreationTimestamp.Sub(deleted).Abs() <= eventWithin {
			c.Loop.Note(outage.Name, func(o *api.NodeOutage) { o.Status.DeletedByCloud = o.Spec.NodeUID == outage.Spec.NodeUID })
		}
	}, client.InNamespace(metav1.NamespaceDefault), client.MatchingFields{"reason": "DeletingNode", "involvedObject.uid": string(outage.Spec.NodeUID)})
}
