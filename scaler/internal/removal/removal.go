// Package removal is the only way in which the scaler terminates a machine: record the intent, read
// the pool, confirm against the API server, then call the cloud.
package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/pools"
	"unmoor.io/unmoor/scaler/internal/step"
	"unmoor.io/unmoor/scaler/internal/telemetry"
)

// ErrSkews is why a machine stays whose removal would make the cloud rebalance.
var ErrSkews = errors.New("the pool's zones would be uneven, and the cloud would terminate machines to rebalance them; suspend AZRebalance on AWS, or turn automatic zone rebalancing off on Azure")

// Request is one machine to terminate.
type Request struct {
	Instance api.Instance
	Reason   string
	// Confirm runs in the task, just before the call, with the machine as the cloud lists it then.
	// An error stops the removal.
	Confirm func(context.Context, *step.Clients, cloud.Machine) error
}

// Allowed reports whether the pool can lose the machine now. No removal starts while a growth is
// under way or may not show in reads yet.
func Allowed(p *pools.Pool, instance *api.Instance, now time.Time) bool {
	return p.Usable() && !p.Removing() && !p.Growing() && p.Resize == nil && !now.Before(p.ThrottledUntil) &&
		p.Removable(instance.ID, now) && p.AboveMinimum() > 0 && !p.Skews(map[string]int32{instance.Zone: -1})
}

// Start begins a removal that is Allowed. Between two later steps, done gets nil if the cloud accepted it.
func Start(log logr.Logger, p *pools.Pool, request Request, now time.Time, done func(error)) {
	task := step.NewTask(call{p.Name, p.Read.Clusters, request}.send, func(result outcome, now time.Time) {
		finish(log, p, request, result, now)
		done(result.err)
	})
	p.BeginRemoval(request.Instance.ID, request.Reason, now, task, func(err error, _ time.Time) {
		done(fmt.Errorf("record the intent: %w", err))
	})
}

func finish(log logr.Logger, p *pools.Pool, request Request, result outcome, now time.Time) {
	log = log.WithValues("pool", p.Name, "machine", request.Instance.ID, "node", request.Instance.NodeName, "reason", request.Reason)
	switch err := result.err; {
	case err == nil:
		p.EndRemoval(api.RemovalAccepted, "", now)
		telemetry.MachineRemoved(p.Name, request.Reason)
		log.Info("Removed a machine")
	case result.sent && !cloud.HadNoEffect(err):
		p.EndRemoval(api.RemovalUnknown, err.Error(), now)
		log.Info("A removal's outcome is unknown until reads settle", "cause", err.Error())
	default:
		p.EndRemoval(api.RemovalNoEffect, err.Error(), now)
		log.Info("A machine was not removed", "cause", err.Error())
	}
	p.ThrottledUntil = now.Add(cloud.RetryDelay(result.err, 0))
}

type call struct {
	pool     string
	clusters cloud.Clusters
	Request
}

type outcome struct {
	// sent is set if the request to terminate left the process.
	sent bool
	err  error
}

func (c call) send(ctx context.Context, clients *step.Clients) outcome {
	read, err := clients.Cloud.Pool(ctx, c.pool)
	if err != nil {
		return outcome{err: fmt.Errorf("read the pool: %w", err)}
	}
	i := slices.IndexFunc(read.Machines, func(machine cloud.Machine) bool { return machine.ID == c.Instance.ID })
	switch {
	case i < 0 || read.Machines[i].State == api.InstanceTerminating:
		err = errors.New("the machine is leaving the pool already")
	case read.Skipped != "":
		err = errors.New(read.Skipped)
	case !read.Clusters.Same(c.clusters):
		err = errors.New("the pool is now tagged for another cluster")
	case read.Desired <= read.Min:
		err = errors.New("the pool is at its minimum")
	default:
		err = c.Confirm(ctx, clients, read.Machines[i])
	}
	if err != nil {
		return outcome{err: err}
	}
	sent, err := clients.WriteCloud(ctx, func(ctx context.Context) error { return clients.Cloud.Remove(ctx, read, read.Machines[i]) })
	return outcome{sent, err}
}
