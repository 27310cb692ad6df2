package explain

import (
	"context"
	"fmt"
	"maps"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
)

// AskCloud puts into the view what the cloud says of the machines of lost nodes. It makes no call if there are none.
func AskCloud(ctx context.Context, view *cluster.View, read func(context.Context, []string) (map[string]api.Power, error), now time.Time) error {
	outages := liveness.Assess(view, now).Outages
	ids := liveness.ProviderIDs(view.Nodes, maps.Values(outages))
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
