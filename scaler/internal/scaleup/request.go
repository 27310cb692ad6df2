package scaleup

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/step"
)

var errOutdated = errors.New("the pool has changed since the plan")

// growRequest is one pool's growth, as its task sees it.
type growRequest struct {
	pool string
	// plannedOn is the pool's size in the plan.
	plannedOn int32
	// clusters are those that its tags named then.
	clusters cloud.Clusters
	growth   decide.Growth
}

type growOutcome struct {
	// read is the pool before the growth, or nil if it could not be read.
	read   *cloud.Pool
	readAt time.Time
	// placed counts the calls that took effect or may have.
	placed int
	err    error
}

// send reads the pool afresh, and grows it only if it still has the size that was planned on.
func (r growRequest) send(ctx context.Context, clients *step.Clients) growOutcome {
	outcome := growOutcome{readAt: clients.Clock.Now()}
	read, err := clients.Cloud.Pool(ctx, r.pool)
	if err != nil {
		outcome.err = err
		return outcome
	}
	outcome.read = new(read)
	if read.Desired != r.plannedOn || read.Skipped != "" || !read.Clusters.Same(r.clusters) || read.Desired+r.growth.Add() > read.Max {
		outcome.err = errOutdated
		return outcome
	}
	for _, call := range r.growth.Calls {
		call.Token = string(uuid.NewUUID())
		sent, err := clients.WriteCloud(ctx, func(ctx context.Context) error { return clients.Cloud.Grow(ctx, read, call) })
		if sent && (err == nil || !cloud.HadNoEffect(err)) {
			outcome.placed++
		}
		if outcome.err = err; err != nil {
			break
		}
		read.Desired += call.Add
	}
	return outcome
}
