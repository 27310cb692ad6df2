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
	"unmoor.io/unmoor/scaler/internal/ledger"
)

// cleanUp removes machines that never registered or have failed.
func (l *Loop) cleanUp() {
	for _, p := range l.pools {
		l.reportSurvivors(p)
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

// reportSurvivors tells of terminations that the cloud accepted and did not carry out. None is repeated.
func (l *Loop) reportSurvivors(p *pool) {
	for _, id := range p.Survivors() {
		l.world.Events.Warning(p.reference(), "ScaleDownFailed",
			"Machine "+id+" is still there, although the cloud accepted its termination. Terminate it yourself")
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
	case p.Skews(map[string]int32{instance.Zone: -1}):
		report(errSkews)
	case l.mayRemove(p, instance) && l.due(p.removeAfter):
		confirm := l.confirmUnregistered(instance, reason)
		if instance.NodeName != "" {
			confirm = l.confirmDead(instance)
		}
		l.remove(p, removal{instance: instance, reason: reason, confirm: confirm, done: report})
	}
}

func (l *Loop) confirmUnregistered(instance api.Instance, reason string) func(context.Context, cloud.Machine) error {
	view := l.view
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
				if seen := view.Nodes[node.Name]; seen == nil || seen.Spec.ProviderID != node.Spec.ProviderID {
					l.world.Cache.Resync(cluster.Nodes)
				}
			}
		}
		if len(doubts) > 0 {
			return errors.New(slices.Min(doubts))
		}
		if instance.Ordered {
			return nil
		}
		local, err := l.readLocalData(ctx, view)
		if err != nil {
			return err
		}
		if volume := local.Homeless(live.Nodes); volume != "" {
			return fmt.Errorf("the Node of the node-local volume %s is gone, and may have been this machine's", volume)
		}
		return nil
	}
}

// confirmDead is for a machine that had a Node. Nothing runs on it, but its disks may hold data.
func (l *Loop) confirmDead(instance api.Instance) func(context.Context, cloud.Machine) error {
	view := l.view
	return func(ctx context.Context, machine cloud.Machine) error {
		if !machine.Dead {
			return errors.New("the machine is running again")
		}
		local, err := l.readLocalData(ctx, view)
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
