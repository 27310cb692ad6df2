package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
)

var errSkews = errors.New("the pool's zones would be uneven, and AWS would terminate instances to rebalance them; suspend the group's AZRebalance process")

// removal is one machine to terminate.
type removal struct {
	instance api.Instance
	reason   string
	// confirm runs in the task, just before the call, and asks the API server whether it is safe.
	confirm func(context.Context, cloud.Machine) error
	// done hears whether the cloud accepted the call.
	done func(error)
}

// mayRemove gives way to growth: no removal starts while one is wanted, under way or not yet certain
// to show in reads.
func (l *Loop) mayRemove(p *pool, instance api.Instance) bool {
	return p.Usable() && p.removing == "" && !p.wanted && !p.growing && p.Resize == nil &&
		p.Removable(instance.ID, l.now()) && p.Spare() > 0 && !p.Skews(map[string]int32{instance.Zone: -1})
}

// remove is the only way to a termination: record the intent, read the pool, confirm, then call.
func (l *Loop) remove(p *pool, r removal) {
	name, id := p.Name, r.instance.ID
	p.removing = id
	p.Intend(id, r.reason, l.now())
	p.record(func(err error) {
		if err != nil {
			// The intent stays open, since another writer may hold one for the same machine.
			p.removing = ""
			r.done(fmt.Errorf("record the intent: %w", err))
			return
		}
		l.start(func(ctx context.Context) func() {
			sent, err := l.callRemove(ctx, name, r)
			return func() {
				l.bookRemoval(p, r, sent, err)
				r.done(err)
			}
		})
	})
}

func (l *Loop) callRemove(ctx context.Context, name string, r removal) (sent bool, err error) {
	read, err := l.world.Cloud.Pool(ctx, name)
	if err != nil {
		return false, fmt.Errorf("read the pool: %w", err)
	}
	i := slices.IndexFunc(read.Machines, func(machine cloud.Machine) bool { return machine.ID == r.instance.ID })
	switch {
	case i < 0 || read.Machines[i].State == api.InstanceTerminating:
		return false, errors.New("the machine is leaving the pool already")
	case read.Skipped != "":
		return false, errors.New(read.Skipped)
	case read.Desired <= read.Min:
		return false, errors.New("the pool is at its minimum")
	}
	if err := r.confirm(ctx, read.Machines[i]); err != nil {
		return false, err
	}
	return l.writeCloud(ctx, func(ctx context.Context) error { return l.world.Cloud.Remove(ctx, read, read.Machines[i]) })
}

func (l *Loop) bookRemoval(p *pool, r removal, sent bool, err error) {
	id := r.instance.ID
	p.removing, p.reread = "", true
	log := l.world.Log.WithValues("pool", p.Name, "machine", id, "node", r.instance.NodeName, "reason", r.reason)
	switch {
	case err == nil:
		p.Conclude(id, api.RemovalAccepted, "", l.now())
		machinesRemoved.WithLabelValues(p.Name, r.reason).Inc()
		log.Info("Removed a machine")
	case sent && !cloud.HadNoEffect(err):
		p.Conclude(id, api.RemovalUnknown, err.Error(), l.now())
		log.Info("A removal's outcome is unknown until reads settle", "cause", err.Error())
	default:
		p.Conclude(id, api.RemovalNoEffect, err.Error(), l.now())
		log.Info("A machine was not removed", "cause", err.Error())
	}
	p.removeAfter = l.now().Add(pauseAfter(err, 0))
}

// readLocalData reads the volumes uncached, and takes their claims and pods from the view.
func (l *Loop) readLocalData(ctx context.Context, view *cluster.View) (*decide.LocalData, error) {
	live, err := l.world.API.Read(ctx, cluster.Volumes)
	if err != nil {
		return nil, err
	}
	live.Claims, live.Pods = view.Claims, view.Pods
	return decide.FindLocalData(live), nil
}
