package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/pvcfixer"
	"unmoor.io/unmoor/scaler"
)

// repairFlags set the repair controller.
type repairFlags struct {
	options pvcfixer.Options
	// switches has the flags that turn actions off, by name.
	switches          map[string]*bool
	namespaceSelector string
	given             func(flag string) bool
}

func (r *repairFlags) addFlags(set *pflag.FlagSet) {
	defaults := recovery.Defaults("")
	set.DurationVar(&r.options.NodeGoneGrace, "node-gone-grace", defaults.NodeGoneGrace, "How long a node must be lost before anything is repaired")
	set.DurationVar(&r.options.ReleaseGrace, "release-grace", defaults.ReleaseGrace, "How long a node must be lost before its pods start on new, empty volumes")
	r.switches = map[string]*bool{}
	for _, trait := range pins.Traits {
		if trait.Usage != "" {
			r.switches[trait.Switch] = set.Bool(trait.Switch, true, trait.Usage)
		}
	}
	set.StringVar(&r.namespaceSelector, "repair-namespace-selector", "", "Label selector of the namespaces whose claims are repaired; empty means all")
	set.IntVar(&r.options.Concurrent, "max-concurrent-repairs", 0,
		"Most volumes or claims replaced, and most nodes failed over, at a time. Unset: 5 replacements, and any number of nodes")
	set.IntVar(&r.options.PerHour, "max-repairs-per-hour", 0,
		"Most volumes or claims replaced, most nodes failed over, and most nodes asked for, in an hour. Unset: 60 claims, and 60 requests that placed no pod")
	set.DurationVar(&r.options.Timeout, "repair-timeout", 10*time.Minute, "How long a VolumeRepair may wait before it is reported as stuck")
	set.DurationVar(&r.options.Retention, "repair-retention", 7*24*time.Hour, "How long a finished VolumeRepair or NodeOutage is kept")
	r.given = set.Changed
}

func (r *repairFlags) validate() error {
	o := &r.options
	if _, err := labels.Parse(r.namespaceSelector); err != nil {
		return fmt.Errorf("--repair-namespace-selector=%s: want a label selector: %w", r.namespaceSelector, err)
	}
	return cmp.Or(
		check(o.NodeGoneGrace >= 0, "node-gone-grace", o.NodeGoneGrace, "0 or more"),
		check(o.ReleaseGrace >= 0, "release-grace", o.ReleaseGrace, "0 or more"),
		check(o.Concurrent >= 1 || !r.given("max-concurrent-repairs"), "max-concurrent-repairs", o.Concurrent, "1 or more"),
		check(o.PerHour >= 1 || !r.given("max-repairs-per-hour"), "max-repairs-per-hour", o.PerHour, "1 or more"),
		check(o.Timeout > 0, "repair-timeout", o.Timeout, "more than 0"),
		check(o.Retention >= time.Hour, "repair-retention", o.Retention, "1h or more, since the hourly limit counts the VolumeRepairs"),
	)
}

// does also goes by --scaler-dry-run, which promises to change no node.
func (f *runFlags) does(action pins.Action) bool {
	return *f.repairs.switches[pins.Traits[action].Switch] && (action != pins.TaintOutOfService || !f.scaler.options.DryRun)
}

// repairSettings are what every part that repairs or plans goes by. The flags must be valid.
func (f *runFlags) repairSettings() recovery.Settings {
	settings := f.repairs.options.Settings
	settings.DryRun, settings.OwnNamespace = f.dryRun, f.namespace
	settings.Namespaces, _ = labels.Parse(f.repairs.namespaceSelector)
	settings.Disabled = slices.DeleteFunc(slices.Clone(pins.Actions), f.does)
	return settings
}

func (f *runFlags) setupRepairs(p process) (err error) {
	options := f.repairs.options
	options.Settings = f.repairSettings()
	if provider := f.scaler.options.Provider; provider != "" {
		if options.Power, err = scaler.NewPowerReader(context.Background(), provider); err != nil {
			return fmt.Errorf("--cloud-provider=%s: %w", provider, err)
		}
	}
	if o := f.scalerOptions(); f.scaler.mode == scalerDelegate {
		options.Delegate = &delegate.Options{DryRun: o.DryRun, Plan: o.Plan, Delay: o.CompanionDelay, NewPodDelay: o.NewPodDelay, Image: f.scaler.image}
	}
	if f.leaderElect {
		err = p.manager.Add(manager.RunnableFunc(func(ctx context.Context) error { return publishSettings(ctx, p.manager.GetClient(), options.Settings) }))
	}
	return errors.Join(err, pvcfixer.Setup(p.manager, p.cache, p.recorder, options))
}

// publishSettings writes the settings on the Lease that this process has just taken. It tries until it has, or the context ends.
func publishSettings(ctx context.Context, live client.Client, settings recovery.Settings) error {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (done bool, _ error) {
		var lease coordinationv1.Lease
		if live.Get(ctx, cluster.Key{Namespace: settings.OwnNamespace, Name: cluster.LeaseName}, &lease) != nil {
			return false, nil
		}
		settings.Publish(&lease)
		return live.Update(ctx, &lease) == nil, nil
	})
	return nil
}
