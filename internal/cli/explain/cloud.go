package explain

import (
	"maps"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
)

// Cloud is what the cloud has just said. A field is nil if it was not asked.
type Cloud struct {
	Power map[string]api.Power
	Pools []*api.ScalingPool
}

// LostMachines returns the provider IDs that the cloud is to be asked about.
func LostMachines(view *cluster.View, now time.Time) []string {
	return liveness.ProviderIDs(view.Nodes, maps.Values(liveness.Assess(view, now).Outages))
}

func (c Cloud) addTo(view *cluster.View, now time.Time) {
	if c.Power != nil {
		view.Outages = maps.Clone(view.Outages)
		for name, outage := range liveness.Assess(view, now).Outages {
			if answer := c.Power[outage.Spec.ProviderID]; answer != "" && outage.Open() {
				outage.Status.Machine, view.Outages[name] = answer, outage
			}
		}
	}
	if c.Pools != nil {
		view.Pools = map[string]*api.ScalingPool{}
	}
	for _, pool := range c.Pools {
		view.Pools[pool.Name] = pool
	}
}
