// Package failover carries out the actions on a node. It keeps no journal: each write is safe alone,
// and the view shows what is left.
package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/absence"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

const (
	// lookAgainAfter covers a write that was outdated, and a pod that a finalizer holds.
	lookAgainAfter = 2 * time.Second
	// retaintAfter is time for the view to show a Node that has just changed.
	retaintAfter = 250 * time.Millisecond
)

var errNodeBack = errors.New("the node is back")

var executors = map[pins.Action]func(*Reconciler, context.Context, *recovery.Decisions, recovery.Decision) error{
	pins.TaintOutOfService: (*Reconciler).taint, pins.DetachVolume: (*Reconciler).detach,
}

// Reconciler works on one node at a time. Its client is uncached.
type Reconciler struct {
	Client   client.Client
	Clock    clock.PassiveClock
	Absence  *absence.Shared
	Outcomes *report.Outcomes
}

// Work queues the nodes that have an action due or a taint to lift, with the number of things to do.
func (r *Reconciler) Work(d *recovery.Decisions, queue func(cluster.Key, string)) {
	work := map[string]int{}
	for _, decision := range d.All {
		if decision.Node != "" && decision.Due() {
			work[decision.Node]++
		}
	}
	for _, node := range d.Returned() {
		work[node] = -1
	}
	for node, count := range work {
		queue(cluster.Key{Name: node}, strconv.Itoa(count))
	}
}

// Reconcile does all that is due on a node.
func (r *Reconciler) Reconcile(ctx context.Context, d *recovery.Decisions, key cluster.Key) (after time.Duration, failed error) {
	if node := d.View.Nodes[key.Name]; node != nil && slices.Contains(d.Returned(), node.Name) {
		return lookAgainAfter, r.Outcomes.Failed(node, pins.TaintOutOfService, r.liftTaint(ctx, node))
	}
	for _, decision := range d.All {
		if decision.Node != key.Name || !decision.Due() {
			continue
		}
		err := executors[decision.Action](r, ctx, d, decision)
		if errors.Is(err, errNodeBack) {
			return lookAgainAfter, nil
		}
		// Kubernetes edits a Node that has just failed. A detach that went first would leave no claim there to taint it for.
		if decision.Action == pins.TaintOutOfService && guarded.Outdated(err) {
			return retaintAfter, nil
		}
		after, failed = lookAgainAfter, errors.Join(failed, r.Outcomes.Failed(report.Claim(d, decision.Claim), decision.Action, err))
	}
	return after, failed
}

// confirm asks the API server just before each write, since a kubelet may come back at any time.
func (r *Reconciler) confirm(ctx context.Context, decision recovery.Decision) error {
	switch lost, err := r.Absence.Confirm(ctx, decision, 0); {
	case err != nil:
		return fmt.Errorf("confirm that node %s is lost: %w", decision.Node, err)
	case !lost:
		return errNodeBack
	}
	return nil
}
