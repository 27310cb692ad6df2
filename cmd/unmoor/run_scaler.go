package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/view/viewcache"
	"unmoor.io/unmoor/scaler"
)

// The values of --scaler.
const (
	scalerOff        = "off"
	scalerDelegate   = "delegate"
	scalerCompanion  = "companion"
	scalerStandalone = "standalone"
)

// scalerFlags set the scaler, or the delegation that takes its place.
type scalerFlags struct {
	cloudFlags
	mode               string
	terminationSeconds int32
	image              string
}

func (s *scalerFlags) addFlags(set *pflag.FlagSet) {
	s.cloudFlags.addFlags(set)
	o := &s.options
	set.StringVar(&s.mode, "scaler", scalerOff, "How to get a node for a waiting pod: off, delegate (ask your autoscaler), companion (grow pools beside it) or standalone (replace it)")
	set.BoolVar(&o.DryRun, "scaler-dry-run", false, "Report what the scaler would do; change and taint no pool or node. Other repairs go on")
	set.DurationVar(&o.CompanionDelay, "companion-delay", o.CompanionDelay, "How long delegate and companion leave an unschedulable pod to the other autoscaler")
	set.DurationVar(&o.NewPodDelay, "new-pod-scale-up-delay", o.NewPodDelay, "No node is added for a pod younger than this")
	set.DurationVar(&o.ScanInterval, "scan-interval", o.ScanInterval, "How often the cloud is read while pools are changing")
	set.DurationVar(&o.ReadLag, "cloud-read-lag", o.ReadLag, "Longest that the cloud's API may take to show a change")
	set.DurationVar(&o.InitialBackoff, "initial-node-group-backoff-duration", o.InitialBackoff, "How long a pool is passed over after its first failure")
	set.DurationVar(&o.MaxBackoff, "max-node-group-backoff-duration", o.MaxBackoff, "Longest that a failing pool is passed over")
	set.BoolVar(&o.EnforceMinSize, "enforce-node-group-min-size", false, "Let a standalone scaler grow a pool that is below its minimum")
	set.StringVar(&s.image, "placeholder-image", delegate.DefaultImage, "Image of the pods with which --scaler=delegate asks for a node")
}

func (s *scalerFlags) addScaleDownFlags(set *pflag.FlagSet) {
	o := &s.options
	set.BoolVar(&o.ScaleDown, "scale-down-enabled", o.ScaleDown, "Remove unneeded nodes")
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
func (s *scalerFlags) ownsPools() bool {
	return s.mode == scalerCompanion || s.mode == scalerStandalone
}

func (s *scalerFlags) validate() error {
	switch provider := s.options.Provider; {
	case provider != "" && provider != clouds.AWS && provider != clouds.Azure:
		return fmt.Errorf("--cloud-provider=%s: want aws or azure", provider)
	case s.mode == scalerOff:
		return nil
	case s.mode == scalerDelegate && (s.image == "" || strings.ContainsAny(s.image, " \t\n")):
		return fmt.Errorf("--placeholder-image=%q: want an image such as %s", s.image, delegate.DefaultImage)
	case s.mode == scalerDelegate && s.namesPools():
		return errors.New("--scaler=delegate resizes no pool: leave the pools out, or use --scaler=companion")
	case s.mode == scalerDelegate:
		return cmp.Or(s.validatePlanner(), s.validateLimits())
	case !s.ownsPools():
		return fmt.Errorf("--scaler=%s: want off, delegate, companion or standalone", s.mode)
	case provider == "":
		return fmt.Errorf("--scaler=%s: want --cloud-provider=aws or azure too", s.mode)
	}
	return cmp.Or(s.validatePlanner(), s.options.CheckPools(), s.validateLimits())
}

func (s *scalerFlags) validateLimits() error {
	o := &s.options
	if o.EnforceMinSize && s.mode != scalerStandalone {
		return errors.New("--enforce-node-group-min-size: want --scaler=standalone too, since a companion leaves sizes to the other autoscaler")
	}
	return cmp.Or(
		atLeast("companion-delay", o.CompanionDelay, 0),
		atLeast("new-pod-scale-up-delay", o.NewPodDelay, 0),
		atLeast("scan-interval", o.ScanInterval, 100*time.Millisecond),
		atLeast("cloud-read-lag", o.ReadLag, time.Second),
		atLeast("initial-node-group-backoff-duration", o.InitialBackoff, time.Second),
		atLeast("max-node-group-backoff-duration", o.MaxBackoff, o.InitialBackoff),
		atLeast("scale-down-unneeded-time", o.UnneededTime, 0),
		atLeast("scale-down-unready-time", o.UnreadyTime, 0),
		atLeast("node-delete-delay-after-taint", o.DelayAfterTaint, 0),
		atLeast("max-pod-eviction-time", o.MaxEvictionTime, 0),
		check(o.UtilizationThreshold >= 0 && o.UtilizationThreshold <= 1, "scale-down-utilization-threshold", o.UtilizationThreshold, "0 to 1"),
		atLeast("max-scale-down-parallelism", o.MaxRemovals, 1),
		atLeast("max-drain-parallelism", o.MaxDrains, 0),
		atLeast("max-graceful-termination-sec", s.terminationSeconds, 0),
	)
}

// scalerOptions are the flags as the scaler takes them.
func (f *runFlags) scalerOptions() scaler.Options {
	options := f.scaler.options
	options.Standalone = f.scaler.mode == scalerStandalone
	options.DryRun = options.DryRun || f.dryRun
	options.MaxTerminationTime = time.Duration(f.scaler.terminationSeconds) * time.Second
	options.Repairs = f.repairSettings().Policy
	return options
}

func (s *scalerFlags) scope() viewcache.Scope {
	switch s.mode {
	case scalerOff:
		return viewcache.ForRepairs
	case scalerDelegate:
		return viewcache.ForDelegation
	}
	return viewcache.ForScaling
}

func (f *runFlags) setupScaler(p process) error {
	if !f.scaler.ownsPools() {
		return nil
	}
	return scaler.Setup(p.manager, p.cache, p.recorder, f.scalerOptions())
}
