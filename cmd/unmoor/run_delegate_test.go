package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestDelegateNeedsNoCloudAndNamesABadFlag(t *testing.T) {
	for arguments, want := range map[string]string{
		"":                                     "",
		"--placeholder-image=":                 "--placeholder-image",
		"--companion-delay=-1s":                "--companion-delay=-1s",
		"--max-node-provision-time=0s":         "--max-node-provision-time=0s",
		"--cloud-provider=aws --nodes=0:5:web": "resizes no pool",
		"--cloud-provider=aws":                 "",
	} {
		flags, set := &runFlags{}, pflag.NewFlagSet("run", pflag.ContinueOnError)
		flags.addFlags(set)
		if err := set.Parse(strings.Fields("--scaler=delegate " + arguments)); err != nil {
			t.Fatal(err)
		}
		if err := flags.validate(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", arguments, err, want)
		}
	}
}
