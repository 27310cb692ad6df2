package loop

import (
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

// Describe returns the ScalingPools that a first scan would make of these reads.
func Describe(provider string, reads []cloud.Pool, view *cluster.View, settings Settings, now time.Time) []*api.ScalingPool {
	nodes := ledger.IndexNodes(view.Nodes)
	var pools []*api.ScalingPool
	for _, read := range reads {
		books := ledger.New(provider, read.Name, settings.timing())
		if record := view.Pools[ledger.ObjectName(read.Name)]; record != nil && record.Status.Provider == provider {
			books = ledger.Resume(record, settings.timing(), now)
		}
		books.Observe(read, now, now)
		books.Link(nodes)
		books.Learn(nodes, view.CSINodes, settings.Plan.StartupTaints, now)
		pools = append(pools, books.Object())
	}
	return pools
}
