package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func validateScaler(t *testing.T, arguments string) (*runFlags, error) {
	t.Helper()
	flags, set := &runFlags{}, pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.addFlags(set)
	if err := set.Parse(strings.Fields(arguments)); err != nil {
		t.Fatal(err)
	}
	return flags, flags.validate()
}

const goodScaler = "--scaler=standalone --cloud-provider=aws --nodes=0:5:workers "

func TestABadScalerFlagIsNamed(t *testing.T) {
	for arguments, want := range map[string]string{
		"--scaler=on":                                         "--scaler=on",
		"--scaler=companion":                                  "--cloud-provider",
		goodScaler + "--nodes=5:1:other":                      "--nodes=5:1:other",
		goodScaler + "--cloud-read-lag=0s":                    "--cloud-read-lag=0s",
		goodScaler + "--max-node-provision-time=0s":           "--max-node-provision-time=0s",
		goodScaler + "--max-node-group-backoff-duration=1m":   "--max-node-group-backoff-duration=1m0s",
		goodScaler + "--scale-down-utilization-threshold=NaN": "--scale-down-utilization-threshold=NaN",
		goodScaler + "--max-scale-down-parallelism=0":         "--max-scale-down-parallelism=0",
	} {
		if _, err := validateScaler(t, arguments); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that names %s", arguments, err, want)
		}
	}
}

func TestDryRunImpliesTheScalers(t *testing.T) {
	flags, err := validateScaler(t, goodScaler+"--dry-run")
	if err != nil || !flags.scalerOptions().DryRun {
		t.Errorf("got dry run %t and error %v", flags.scalerOptions().DryRun, err)
	}
}
