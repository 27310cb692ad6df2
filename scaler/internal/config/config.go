// Package config holds the settings that every part of the scaler reads.
package config

import (
	"slices"
	"time"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/poolstate"
)

// Settings are the scaler's policy. Each is a flag of `unmoor run`, where it is described.
type Settings struct {
	// Standalone makes the scaler the pools' only one. Otherwise it is a companion, and never removes a machine.
	Standalone     bool
	DryRun         bool
	EnforceMinSize bool
	StatusTaints   []string

	Plan    plan.Options
	Repairs pins.Policy

	ScanInterval   time.Duration
	ReadLag        time.Duration
	CompanionDelay time.Duration
	NewPodDelay    time.Duration
	InitialBackoff time.Duration
	MaxBackoff     time.Duration

	ScaleDown            bool
	UnneededTime         time.Duration
	UnreadyTime          time.Duration
	IgnoreDaemonSets     bool
	UtilizationThreshold float64
	MaxRemovals          int
	MaxDrains            int
	DelayAfterTaint      time.Duration
	MaxEvictionTime      time.Duration
	MaxTerminationTime   time.Duration
	decide.DrainRules
}

// Default returns a companion's settings, with Cluster Autoscaler's values where it has the setting.
func Default() Settings {
	return Settings{
		Plan:                 plan.DefaultOptions(),
		ScanInterval:         10 * time.Second,
		ReadLag:              time.Minute,
		CompanionDelay:       time.Minute,
		InitialBackoff:       5 * time.Minute,
		MaxBackoff:           30 * time.Minute,
		ScaleDown:            true,
		UnneededTime:         10 * time.Minute,
		UtilizationThreshold: 0.5,
		MaxRemovals:          10,
		MaxDrains:            1,
		DelayAfterTaint:      5 * time.Second,
		MaxEvictionTime:      2 * time.Minute,
		MaxTerminationTime:   10 * time.Minute,
		DrainRules:           decide.DrainRules{SkipLocalStorage: true, SkipSystemPods: true},
	}
}

// Timing returns the settings that a pool's state needs.
func (s *Settings) Timing() poolstate.Timing {
	return poolstate.Timing{ReadLag: s.ReadLag, ProvisionTime: s.Plan.MaxNodeProvisionTime, InitialBackoff: s.InitialBackoff, MaxBackoff: s.MaxBackoff}
}

// TemporaryTaints returns the configured keys of the taints that say nothing of a pool's next node.
func (s *Settings) TemporaryTaints() []string {
	return slices.Concat(s.Plan.StartupTaints, s.StatusTaints)
}
