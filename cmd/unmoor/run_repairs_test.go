package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"unmoor.io/unmoor/internal/decide/pins"
)

func TestBadRepairFlagsAreNamed(t *testing.T) {
	for _, argument := range []string{
		"--node-gone-grace=-1s", "--release-grace=-1s", "--max-concurrent-repairs=0", "--max-repairs-per-hour=0",
		"--repair-timeout=0s", "--repair-retention=30s", "--repair-namespace-selector=a in b",
	} {
		flags, set := &repairFlags{}, pflag.NewFlagSet("run", pflag.ContinueOnError)
		flags.addFlags(set)
		if err := set.Parse([]string{argument}); err != nil {
			t.Fatal(err)
		}
		if err := flags.validate(); err == nil || !strings.HasPrefix(err.Error(), argument+": want ") {
			t.Errorf("%s gives: %v", argument, err)
		}
	}
}

func TestWhatTheFlagsSwitchOff(t *testing.T) {
	for argument, want := range map[string][]pins.Action{
		"--v=0":                          nil,
		"--scaler-dry-run":               {pins.TaintOutOfService},
		"--taint-out-of-service=false":   {pins.TaintOutOfService},
		"--detach-from-gone-nodes=false": {pins.DetachVolume},
		"--release-claims=false":         {pins.ReleaseClaim, pins.RecreateClaim},
	} {
		flags, set := &runFlags{}, pflag.NewFlagSet("run", pflag.ContinueOnError)
		flags.addFlags(set)
		if err := set.Parse([]string{argument}); err != nil || !slices.Equal(flags.repairSettings().Disabled, want) {
			t.Errorf("%s switches off %v, want %v: %v", argument, flags.repairSettings().Disabled, want, err)
		}
	}
}
