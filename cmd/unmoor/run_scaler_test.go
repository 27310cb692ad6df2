package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func validateScaler(t *testing.T, flags *runFlags, arguments string) (*scalerPart, error) {
	t.Helper()
	part, set := &scalerPart{common: flags, repairs: &repairsPart{common: flags}}, pflag.NewFlagSet("run", pflag.ContinueOnError)
	part.repairs.scaler = part
	part.addFlags(set)
	part.repairs.addFlags(set)
	if err := set.Parse(strings.Fields(arguments)); err != nil {
		t.Fatal(err)
	}
	return part, part.validate()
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
		if _, err := validateScaler(t, &runFlags{}, arguments); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that names %s", arguments, err, want)
		}
	}
}

func TestDryRunImpliesTheScalers(t *testing.T) {
	part, err := validateScaler(t, &runFlags{dryRun: true}, goodScaler)
	if err != nil || !part.scalerOptions().DryRun {
		t.Errorf("got dry run %t and error %v", part.scalerOptions().DryRun, err)
	}
}
