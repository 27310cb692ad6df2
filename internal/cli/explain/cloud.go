package explain

import (
	"context"
	"fmt"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// AskCloud puts into the view what the cloud says of the machines of lost nodes. It makes no call if there are none.
func AskCloud(ctx context.Context, view *cluster.View, read func(context.Context, []string) (map[string]api.Power, error), now time.Time) error {
	var ids []string
	outages, nodes := liveness.Assess(view, now).Outages, nodestate.NewIndex(view.Nodes)
	for _, outage := range outages {
		// A scale set gives a new machine the provider ID of a deleted one.
		if id := outage.Spec.ProviderID; outage.Open() && id != "" && (nodes.WithProviderID(id) == nil || nodes.WithProviderID(id).Name == outage.Spec.Node) {
			ids = append(ids, id)
		}
	}
	if ids == nil {
		return nil
	}
	power, err := read(ctx, ids)
	if err != nil {
		return fmt.Errorf("ask the cloud about the machines of lost nodes: %w", err)
	}
	for name, outage := range outages {
		if answer := power[outage.Spec.ProviderID]; answer != "" && outage.Open() {
			outage.Status.Machine, view.Outages[name] = answer, outage
		}
	}
	return nil
}
