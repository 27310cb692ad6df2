// Package cleanup removes machines that never registered or have failed.
package cleanup

import (
	"errors"
	"fmt"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/pools"
	"unmoor.io/unmoor/scaler/internal/removal"
	"unmoor.io/unmoor/scaler/internal/step"
	"unmoor.io/unmoor/scaler/internal/telemetry"
)

// action labels clean-up in the metric of held actions.
const action = "CleanUp"

// Cleanup is the part of the loop that removes such machines.
type Cleanup struct {
	env   step.Env
	pools *pools.Registry
	// nextCheck spaces the checks out, since each may search every pod and volume.
	nextCheck time.Time
}

// New returns the part.
func New(env step.Env, registry *pools.Registry) *Cleanup {
	return &Cleanup{env: env, pools: registry}
}

// Step checks every machine without a Ready Node, once in each scan interval and after each removal.
func (c *Cleanup) Step(in step.Input, demand decide.Demand) step.Result {
	if !in.Now.Before(c.nextCheck) {
		c.nextCheck = in.Now.Add(c.env.Settings.ScanInterval)
		evidence, held := decide.NewEvidence(in.View, in.Nodes), telemetry.Held{}
		for _, p := range c.pools.All() {
			c.reportStuckRemovals(p)
			if p.Usable() && c.pools.Unhealthy() {
				c.checkPool(p, in, demand, evidence, held)
			}
		}
		held.Publish(action)
		if !c.pools.Unhealthy() {
			// That check cost nothing, and no wake-up is needed until a machine or a Node changes.
			c.nextCheck = time.Time{}
		}
	}
	return step.Result{Wake: c.nextCheck}
}

// reportStuckRemovals tells of terminations that the cloud accepted and did not carry out. None is repeated.
func (c *Cleanup) reportStuckRemovals(p *pools.Pool) {
	for _, id := range p.StuckRemovals() {
		c.env.Events.Warning(p.Reference(), "ScaleDownFailed",
			"Machine "+id+" is still there, although the cloud accepted its termination. Terminate it yourself")
	}
}

func (c *Cleanup) checkPool(p *pools.Pool, in step.Input, demand decide.Demand, evidence *decide.Evidence, held telemetry.Held) {
	for i := range p.Instances {
		instance := &p.Instances[i]
		reason := decide.CleanupReason(instance, p.Machine(instance.ID), in.Nodes.Of(instance), c.env.Settings.Timing(), in.Now)
		if reason == "" || p.RemovalIssued(instance.ID) {
			continue
		}
		machine := fmt.Sprintf("%s (%s)", instance.ID, reason)
		hold := in.Holds.OnRemoval(instance)
		if hold != "" {
			held[hold]++
			c.env.ReportHold(p.Reference(), hold, "Machine "+machine+" is not removed")
		}
		switch err := obstacle(p, instance, evidence); {
		case err != nil:
			c.report(p, machine, err)
		case hold != "":
		case c.env.Settings.DryRun:
			c.env.Events.Normal(p.Reference(), "DeleteUnregistered", "Dry run: would remove machine "+machine)
		case !demand.Growing.Has(p.Name) && removal.Allowed(p, instance, in.Now):
			request := removal.Request{Instance: *instance, Reason: reason, Confirm: c.confirmation(p, *instance, reason, in.View).confirm}
			removal.Start(c.env.Log, p, request, in.Now, func(err error) {
				c.nextCheck = time.Time{}
				c.report(p, machine, err)
			})
		}
	}
}

// obstacle says what keeps a machine that looks useless, and may go on keeping it.
func obstacle(p *pools.Pool, instance *api.Instance, evidence *decide.Evidence) error {
	if instance.NodeName == "" {
		if doubt := evidence.Doubt(p.State, instance); doubt != "" {
			return errors.New(doubt + ". Restart its kubelet if it belongs here, or terminate it yourself if it is of no use")
		}
	}
	switch {
	case p.Read.Unshrinkable != "":
		return errors.New(p.Read.Unshrinkable)
	case p.Desired <= p.Min:
		return errors.New("the pool is at its minimum")
	case p.Skews(map[string]int32{instance.Zone: -1}):
		return removal.ErrSkews
	}
	return nil
}

func (c *Cleanup) report(p *pools.Pool, machine string, err error) {
	if err != nil {
		c.env.Events.Warning(p.Reference(), "DeleteUnregisteredFailed", fmt.Sprintf("Machine %s is not removed: %v", machine, err))
	} else {
		c.env.Events.Normal(p.Reference(), "DeleteUnregistered", "Removed machine "+machine)
	}
}

// confirmation must be made before the removal begins, which would leave the machine out of the counts.
func (c *Cleanup) confirmation(p *pools.Pool, instance api.Instance, reason string, view *cluster.View) confirmation {
	view = c.pools.PlanningView(view)
	for name, pool := range view.Pools {
		view.Pools[name] = pool.DeepCopy()
	}
	return confirmation{instance: instance, reason: reason, view: view, pool: p.Clone()}
}
