package main

import (
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	"github.com/spf13/pflag"
)

func TestValidationChangesNoFlag(t *testing.T) {
	flags, set := &runFlags{}, pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.addFlags(set)
	if err := set.Parse(strings.Fields("--dry-run --scaler=standalone --cloud-provider=aws --nodes=0:5:workers --release-claims=false")); err != nil {
		t.Fatal(err)
	}
	before := map[string]string{}
	set.VisitAll(func(flag *pflag.Flag) { before[flag.Name] = flag.Value.String() })
	if err := flags.validate(); err != nil {
		t.Fatal(err)
	}
	set.VisitAll(func(flag *pflag.Flag) {
		if after := flag.Value.String(); after != before[flag.Name] {
			t.Errorf("--%s went from %s to %s", flag.Name, before[flag.Name], after)
		}
	})
}

// The chart makes the same check of its own features as it renders.
func TestEveryFeatureOfThePermissionsIsKnown(t *testing.T) {
	rules, err := permissionRules()
	if err != nil {
		t.Fatal(err)
	}
	flags := &runFlags{}
	flags.addFlags(pflag.NewFlagSet("run", pflag.ContinueOnError))
	known := flags.features()
	for _, rule := range rules {
		for _, feature := range rule.When {
			if _, found := known[feature]; !found {
				t.Errorf("nothing says whether %s is on, so its permissions are never checked", feature)
			}
		}
	}
}

func TestFlagsThatDoNothingAreLogged(t *testing.T) {
	const cloud = "--cloud-provider=aws --nodes=0:5:workers "
	for args, want := range map[string]string{
		cloud:                                  "WARNING: the flags that name pools do nothing",
		"--cloud-provider=aws":                 "",
		cloud + "--scaler=standalone":          "",
		"--logtostderr --expander=least-waste": `"--logtostderr=true --expander=least-waste"`,
	} {
		flags, set := &runFlags{}, pflag.NewFlagSet("run", pflag.ContinueOnError)
		flags.addFlags(set)
		accepted, err := parseRunFlags(set, strings.Fields(args))
		var lines []string
		flags.logIdleFlags(funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}), accepted)
		if err != nil || len(lines) != min(1, len(want)) || !strings.Contains(strings.Join(lines, ""), want) {
			t.Errorf("%s: logged %q, want %q: %v", args, lines, want, err)
		}
	}
}
