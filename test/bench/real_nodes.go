package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
)

// deletedNode times a writer from the deletion of its silent Node to its first write on another. Real nodes need root
// and namespaces of their own, so another program measures.
func (b *bench) deletedNode(ctx context.Context) error {
	command := exec.CommandContext(ctx, "go", "run", "unmoor.io/unmoor/test/nodes/bench", fmt.Sprint("-runs=", b.runs))
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		return fmt.Errorf("measure on real nodes: %w", err)
	}
	var seconds struct{ Unmoor, Kubernetes []float64 }
	if err := json.Unmarshal(output, &seconds); err != nil {
		return fmt.Errorf("read the times from real nodes: %w", err)
	}
	b.results = append(b.results, &result{
		work: "A silent Node is deleted, to the first write on another", unit: "s",
		ours: seconds.Unmoor, other: "Kubernetes alone", theirs: seconds.Kubernetes, medianLimit: 45, limit: 80,
	})
	return nil
}
