package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
)

func (b *bench) deletedNode(ctx context.Context) error {
	return b.onRealNodes(ctx, "deleted-node", result{work: "A silent Node is deleted, to the first write on another", medianLimit: 45, limit: 80})
}

func (b *bench) shutdownTaint(ctx context.Context) error {
	return b.onRealNodes(ctx, "shutdown-taint", result{work: "A silent Node gets the shutdown taint, to the first write on another", medianLimit: 20})
}

func (b *bench) failoverAfter(ctx context.Context) error {
	return b.onRealNodes(ctx, "failover-after", result{work: "The end of `failover-after`, to the first write on another node", medianLimit: 40})
}

// onRealNodes has another program measure, since real nodes need root and namespaces of their own.
func (b *bench) onRealNodes(ctx context.Context, loss string, r result) error {
	command := exec.CommandContext(ctx, "go", "run", "unmoor.io/unmoor/test/nodes/bench", "-loss="+loss, fmt.Sprint("-runs=", b.runs))
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		return fmt.Errorf("measure on real nodes: %w", err)
	}
	var seconds struct{ Unmoor, Kubernetes []float64 }
	if err := json.Unmarshal(output, &seconds); err != nil {
		return fmt.Errorf("read the times from real nodes: %w", err)
	}
	r.unit, r.ours, r.other, r.theirs = "s", seconds.Unmoor, "Kubernetes alone", seconds.Kubernetes
	b.results = append(b.results, &r)
	return nil
}
