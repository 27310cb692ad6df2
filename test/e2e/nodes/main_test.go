//go:build nodes

// Package nodes_test loses real nodes under a writer, with Unmoor installed as the README says. It is `make test-nodes`.
// The scenarios mostly wait for Kubernetes' own timers, so all run at once.
package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"unmoor.io/unmoor/test/nodes"
)

const zoneA, zoneB = "us-east-1a", "us-east-1b"

var sharedCluster *nodes.Cluster

// shared is the cluster of the scenarios that leave Unmoor's own two nodes alone.
var shared = sync.OnceValues(func() (_ *nodes.Cluster, err error) {
	ctx := context.Background()
	if sharedCluster, err = nodes.Start(ctx, "shared"); err != nil {
		return nil, err
	}
	if _, err := sharedCluster.AddNodes(ctx, nodes.Machine{Name: "system-1", Zone: zoneB}, nodes.Machine{Name: "system-2", Zone: zoneB}); err != nil {
		return nil, err
	}
	// All else is the default. This grace would add five minutes to the one scenario that gives up data.
	return sharedCluster, sharedCluster.Install(ctx, "repairs.releaseGrace=30s")
})

func TestMain(m *testing.M) {
	nodes.Isolate()
	var err error
	if m.Run() != 0 {
		err = errors.New("the logs are in bin/nodes/logs")
	}
	if sharedCluster != nil {
		err = errors.Join(err, sharedCluster.Stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
