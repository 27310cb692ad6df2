package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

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
func (l *Loop) mayRemove(p *pool, id string) bool {
	return p.Usable() && p.removing == "" && !p.wanted && !p.growing && p.Resize == nil && p.Removable(id, l.now()) && p.Spare() > 0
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

// cleanUp removes machines that never registered or have failed.
func (l *Loop) cleanUp() {
	for _, p := range l.pools {
		if !p.Usable() || !p.suspect {
			continue
		}
		for i := range p.Instances {
			instance := &p.Instances[i]
			reason := decide.Waste(instance, p.Machine(instance.ID), l.nodes.Of(instance), l.settings.timing(), l.now())
			if reason != "" && !p.Doomed(instance.ID) && l.shrinker.drains[instance.NodeName] == nil {
				l.removeWaste(p, *instance, reason)
			}
		}
	}
}

func (l *Loop) removeWaste(p *pool, instance api.Instance, reason string) {
	report := func(err error) {
		if err != nil {
			l.world.Events.Warning(p.reference(), "DeleteUnregisteredFailed", fmt.Sprintf("Machine %s (%s) is not removed: %v", instance.ID, reason, err))
		} else {
			l.world.Events.Normal(p.reference(), "DeleteUnregistered", fmt.Sprintf("Removed machine %s (%s)", instance.ID, reason))
		}
	}
	switch {
	case l.settings.DryRun:
		l.world.Events.Normal(p.reference(), "DeleteUnregistered", fmt.Sprintf("Dry run: would remove machine %s (%s)", instance.ID, reason))
	case p.Read.Unshrinkable != "":
		report(errors.New(p.Read.Unshrinkable))
	case p.Desired <= p.Min:
		report(errors.New("the pool is at its minimum"))
	case l.mayRemove(p, instance.ID) && l.due(p.removeAfter):
		confirm := l.confirmUnregistered(instance, reason)
		if instance.NodeName != "" {
			confirm = l.confirmDead(instance)
		}
		l.remove(p, removal{instance: instance, reason: reason, confirm: confirm, done: report})
	}
}

func (l *Loop) confirmUnregistered(instance api.Instance, reason string) func(context.Context, cloud.Machine) error {
	known := l.view.Nodes
	return func(ctx context.Context, machine cloud.Machine) error {
		if reason == ledger.Failed && machine.State != api.InstanceFailed {
			return errors.New("the machine has recovered")
		}
		live, err := l.world.API.Read(ctx, cluster.Nodes)
		if err != nil {
			return err
		}
		var doubts []string
		for _, node := range live.Nodes {
			if why := decide.CouldBe(node, &instance); why != "" {
				doubts = append(doubts, why)
				if seen := known[node.Name]; seen == nil || seen.Spec.ProviderID != node.Spec.ProviderID {
					l.world.Cache.Resync(cluster.Nodes)
				}
			}
		}
		if len(doubts) > 0 {
			return errors.New(slices.Min(doubts))
		}
		return nil
	}
}

// confirmDead is for a machine that had a Node. Nothing runs on it, but its disks may hold data.
func (l *Loop) confirmDead(instance api.Instance) func(context.Context, cloud.Machine) error {
	claims := l.view.Claims
	return func(ctx context.Context, machine cloud.Machine) error {
		if !machine.Dead {
			return errors.New("the machine is running again")
		}
		local, err := l.readLocalData(ctx, claims)
		if err != nil {
			return err
		}
		live, err := l.world.API.Read(ctx, cluster.Nodes)
		if err != nil {
			return err
		}
		volume := local.Under(instance.NodeName, instance.Hostname)
		if node := ledger.IndexNodes(live.Nodes).Of(&instance); node != nil {
			if ledger.Ready(node) {
				return fmt.Errorf("node %s is Ready", node.Name)
			}
			if why := decide.Protected(node); why != "" {
				return errors.New(why)
			}
			volume = local.On(node)
		}
		if volume != "" {
			return fmt.Errorf("it holds the node-local volume %s", volume)
		}
		return nil
	}
}

func (l *Loop) readLocalData(ctx context.Context, claims map[cluster.Key]*corev1.PersistentVolumeClaim) (*decide.LocalData, error) {
	live, err := l.world.API.Read(ctx, cluster.Volumes)
	if err != nil {
		return nil, err
	}
	live.Claims = claims
	return decide.FindLocalData(live), nil
}
