package main

import (
	"strconv"

	"github.com/spf13/pflag"

	"unmoor.io/unmoor/internal/findings"
	"unmoor.io/unmoor/internal/leader"
	"unmoor.io/unmoor/internal/stuck"
	"unmoor.io/unmoor/internal/viewcache"
)

// findingsPart warns of stuck pods. It has no flags, and goes by those of the repairs and the planner.
type findingsPart struct {
	common  *runFlags
	repairs *repairsPart
	scaler  *scalerPart
}

func (*findingsPart) addFlags(*pflag.FlagSet) {}
func (*findingsPart) validate() error         { return nil }
func (*findingsPart) features() features      { return nil }

// leaseLabels tell `unmoor explain` how the leader runs.
func (f *findingsPart) leaseLabels() map[string]string {
	return map[string]string{leader.ScalerLabel: strconv.FormatBool(f.scaler.ownsPools()), leader.DryRunLabel: strconv.FormatBool(f.common.dryRun)}
}

func (f *findingsPart) setup(p process) error {
	return stuck.Setup(p.manager, p.cache, p.recorder, stuck.Options{
		Options: findings.Options{Plan: f.scaler.options.Plan, OnlyClaimPods: f.scaler.scope() == viewcache.ForRepairs},
		Repairs: f.repairs.settings(), OwnPools: f.scaler.ownsPools(),
	})
}
