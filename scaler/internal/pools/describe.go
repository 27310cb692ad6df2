package pools

import (
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/config"
	"unmoor.io/unmoor/scaler/internal/poolstate"
)

// Describe returns the ScalingPools that a first scan would make of these reads.
func Describe(provider string, reads []cloud.Pool, view *cluster.View, settings *config.Settings, now time.Time) []*api.ScalingPool {
	nodes, timing := nodestate.NewIndex(view.Nodes), settings.Timing()
	var states []*poolstate.State
	for _, read := range reads {
		state := poolstate.New(provider, read.Name, timing)
		if object := view.Pools[poolstate.ObjectName(read.Name)]; object != nil {
			if p := resume(object, provider, timing, now); p != nil && p.record.undecodable {
				read.Skipped = skippedAsUndecodable
			} else if p != nil {
				state = p.State
			}
		}
		state.Observe(read, now, now)
		states = append(states, state)
	}
	poolstate.SkipForeign(states, nodes)
	var objects []*api.ScalingPool
	for _, state := range states {
		state.MatchNodes(nodes, now)
		state.LearnTemplate(nodes, view.CSINodes, settings.TemporaryTaints(), now)
		objects = append(objects, state.Object())
	}
	return objects
}
