package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"unmoor.io/unmoor/internal/viewcache"
	"unmoor.io/unmoor/scaler"
)

// The values of --scaler.
const (
	scalerOff        = "off"
	scalerDelegate   = "delegate"
	scalerCompanion  = "companion"
	scalerStandalone = "standalone"
)

// scalerPart runs the scaler.
type scalerPart struct {
	common  *runFlags
	repairs *repairsPart

	cloudFlags
	mode               string
	terminationSeconds int32
}

func (s *scalerPart) addFlags(set *pflag.FlagSet) {
	s.cloudFlags.addFlags(set)
	o := &s.options
	set.StringVar(&s.mode, "scaler", scalerOff, "off, delegate (asks the cluster's own autoscaler), companion (beside another autoscaler; only grows) or standalone (the only one)")
	set.BoolVar(&o.DryRun, "scaler-dry-run", false, "Report what the scaler would do; change no pool or node. Repairs stay live")
	set.DurationVar(&o.CompanionDelay, "companion-delay", o.CompanionDelay, "How long delegate and companion leave an unschedulable pod to the other autoscaler")
	set.DurationVar(&o.NewPodDelay, "new-pod-scale-up-delay", o.NewPodDelay, "No node is added for a pod younger than this")
	set.DurationVar(&o.ScanInterval, "scan-interval", o.ScanInterval, "How often the cloud is read while anything is in motion. Pods never wait for it")
	set.DurationVar(&o.ReadLag, "cloud-read-lag", o.ReadLag, "Longest that the cloud's reads are taken to trail its writes")
	set.DurationVar(&o.InitialBackoff, "initial-node-group-backoff-duration", o.InitialBackoff, "How long a pool is passed over after its first failure")
	set.DurationVar(&o.MaxBackoff, "max-node-group-backoff-duration", o.MaxBackoff, "Longest that a failing pool is passed over")
	set.BoolVar(&o.EnforceMinSize, "enforce-node-group-min-size", false, "Let a standalone scaler grow a pool that is below its minimum")

	set.BoolVar(&o.ScaleDown, "scale-down-enabled", o.ScaleDown, "Let a standalone scaler remove unneeded nodes")
	set.DurationVar(&o.UnneededTime, "scale-down-unneeded-time", o.UnneededTime, "How long a node must be unneeded before it is removed")
	set.DurationVar(&o.UnreadyTime, "scale-down-unready-time", 0, "How long a NotReady node must be unneeded before it is removed with the pods stuck terminating on it; 0 keeps it")
	set.BoolVar(&o.IgnoreDaemonSets, "ignore-daemonsets-utilization", false, "Leave DaemonSet pods out of a node's utilization")
	set.Float64Var(&o.UtilizationThreshold, "scale-down-utilization-threshold", o.UtilizationThreshold, "Share of requested resources below which a node may be drained")
	set.IntVar(&o.MaxRemovals, "max-scale-down-parallelism", o.MaxRemovals, "Most nodes being removed at a time")
	set.IntVar(&o.MaxDrains, "max-drain-parallelism", o.MaxDrains, "Most nodes with pods being removed at a time")
	set.DurationVar(&o.DelayAfterTaint, "node-delete-delay-after-taint", o.DelayAfterTaint, "Time that the scheduler gets to see a node's taint before the node is checked")
	set.DurationVar(&o.MaxEvictionTime, "max-pod-eviction-time", o.MaxEvictionTime, "How long a refused eviction is tried again")
	set.Int32Var(&s.terminationSeconds, "max-graceful-termination-sec", int32(o.MaxTerminationTime.Seconds()), "Seconds that evicted pods get to stop before their node is kept")
	set.BoolVar(&o.SkipLocalStorage, "skip-nodes-with-local-storage", o.SkipLocalStorage, "Keep nodes whose pods have hostPath or on-disk emptyDir volumes")
	set.BoolVar(&o.SkipSystemPods, "skip-nodes-with-system-pods", o.SkipSystemPods, "Keep nodes with kube-system pods that have no PodDisruptionBudget")
}

// ownsPools reports whether the mode speaks to a cloud.
func (s *scalerPart) ownsPools() bool { return s.mode == scalerCompanion || s.mode == scalerStandalone }

func (s *scalerPart) validate() error {
	o := &s.options
	switch {
	case s.mode == scalerOff:
		return nil
	case s.mode == scalerDelegate:
		return cmp.Or(s.validatePlanner(), s.validateLimits())
	case !s.ownsPools():
		return fmt.Errorf("--scaler=%s: want off, delegate, companion or standalone", s.mode)
	case o.Provider == "":
		return fmt.Errorf("--scaler=%s: want --cloud-provider=aws or azure too", s.mode)
	}
	if err := s.cloudFlags.validate(); err != nil {
		return err
	}
	return s.validateLimits()
}

func (s *scalerPart) validateLimits() error {
	o := &s.options
	for _, limit := range []struct {
		flag         string
		value, least time.Duration
	}{
		{"companion-delay", o.CompanionDelay, 0},
		{"new-pod-scale-up-delay", o.NewPodDelay, 0},
		{"scan-interval", o.ScanInterval, 100 * time.Millisecond},
		{"cloud-read-lag", o.ReadLag, time.Second},
		{"initial-node-group-backoff-duration", o.InitialBackoff, time.Second},
		{"max-node-group-backoff-duration", o.MaxBackoff, o.InitialBackoff},
		{"scale-down-unneeded-time", o.UnneededTime, 0},
		{"scale-down-unready-time", o.UnreadyTime, 0},
		{"node-delete-delay-after-taint", o.DelayAfterTaint, 0},
		{"max-pod-eviction-time", o.MaxEvictionTime, 0},
	} {
		if limit.value < limit.least {
			return fmt.Errorf("--%s=%s: want %s or more", limit.flag, limit.value, limit.least)
		}
	}
	switch {
	case !(o.UtilizationThreshold >= 0 && o.UtilizationThreshold <= 1):
		return fmt.Errorf("--scale-down-utilization-threshold=%g: want 0 to 1", o.UtilizationThreshold)
	case o.EnforceMinSize && s.mode != scalerStandalone:
		return errors.New("--enforce-node-group-min-size: want --scaler=standalone too, since a companion leaves sizes to the other autoscaler")
	case o.MaxRemovals < 1:
		return fmt.Errorf("--max-scale-down-parallelism=%d: want 1 or more", o.MaxRemovals)
	case o.MaxDrains < 0:
		return fmt.Errorf("--max-drain-parallelism=%d: want 0 or more", o.MaxDrains)
	case s.terminationSeconds < 0:
		return fmt.Errorf("--max-graceful-termination-sec=%d: want 0 or more", s.terminationSeconds)
	}
	return nil
}

// scalerOptions are the flags as the scaler takes them.
func (s *scalerPart) scalerOptions() scaler.Options {
	options := s.options
	options.Standalone = s.mode == scalerStandalone
	options.DryRun = options.DryRun || s.common.dryRun
	options.MaxTerminationTime = time.Duration(s.terminationSeconds) * time.Second
	options.Repairs = s.repairs.settings().Policy
	return options
}

func (s *scalerPart) scope() viewcache.Scope {
	switch s.mode {
	case scalerOff:
		return viewcache.ForRepairs
	case scalerDelegate:
		return viewcache.ForDelegation
	}
	return viewcache.ForScaling
}

func (s *scalerPart) features() features {
	o := s.scalerOptions()
	return features{
		"scaler":     s.ownsPools(),
		"companion":  s.mode == scalerCompanion,
		"standalone": o.Standalone && !o.DryRun,
		"scaleDown":  o.Standalone && !o.DryRun && o.ScaleDown,
	}
}

func (s *scalerPart) setup(p process) error {
	if !s.ownsPools() {
		return nil
	}
	return scaler.Setup(p.manager, p.cache, p.recorder, s.scalerOptions())
}
