package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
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
