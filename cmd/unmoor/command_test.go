package main

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

const cases = "../../test/cases/testdata/"

func execute(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	command := newRootCommand("unmoor")
	command.SetArgs(args)
	command.SetIn(strings.NewReader(stdin))
	command.SetOut(&out)
	command.SetErr(&errOut)
	err = command.Execute()
	return out.String(), errOut.String(), err
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAWrongFlagIsNamedInOneLine(t *testing.T) {
	for args, want := range map[string]string{
		"run --bogus":                       "unknown flag: --bogus",
		"run --node-gone-grace=soon":        "--node-gone-grace",
		"run --node-gone-grace=-1s":         "--node-gone-grace=-1s: want",
		"run --namespace=Not_Valid":         "--namespace=Not_Valid",
		"run --metrics-bind-address=8080":   "--metrics-bind-address=8080: want",
		"run --webhook-bind-address=:70000": "--webhook-bind-address=:70000: want",
		"run --scaler=on":                   "--scaler=on: want",
		"run --scaler=standalone":           "--cloud-provider",
		"run --certs=vault":                 "--certs=vault",
		"run --address=:8085":               "use --metrics-bind-address",
		"run --expander=price":              "priority ConfigMap",
		"run --scale-down-delay-after-add":  "use --scale-down-unneeded-time",
		"run --cores-total=0:10":            "use --max-nodes-total",
		"run":                               "--kubeconfig: stat /nonexistent",
		"explain -o wide":                   "--output=wide: want text or json",
		"explain -f /nonexistent.yaml":      "/nonexistent.yaml: no such file",
		"fix":                               "fix takes one argument, POD or node/NAME",
		"fix db-0 --timeout=0s":             "--timeout=0s: want",
		"fix node/ --machine-is-off":        "lacks the node's name",
		"fix db-0 --machine-is-off":         "want node/NAME",
		"restore a b":                       "restore takes at most one argument",
		"run dry-run":                       `run takes only flags, and got ["dry-run"]`,
		"snapshot -o text":                  "--output=text: want yaml or json",

		"run --scaler=companion --cloud-provider=gce":                "--cloud-provider=gce",
		"run --scaler=companion --cloud-provider=aws --nodes=5:1:xs": "--nodes=5:1:xs",
	} {
		// The kubeconfig keeps a check that lets its flag through from reaching any cluster.
		_, _, err := execute("", append(strings.Fields(args), "--kubeconfig=/nonexistent")...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line with %q", args, err, want)
		}
	}
}

func TestHelpShowsEveryFlagAndTheFewCommonOnesFirst(t *testing.T) {
	for _, command := range newRootCommand("unmoor").Commands() {
		help, _, err := execute("", command.Name(), "--help")
		if err != nil || command.HasFlags() && !strings.Contains(help, "Examples:") {
			t.Errorf("%s --help has no example: %v", command.Name(), err)
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !regexp.MustCompile(`(?m)^  (-., |    )--`+flag.Name+` `).MatchString(help) {
				t.Errorf("%s --help lacks --%s", command.Name(), flag.Name)
			}
		})
	}
	help, _, _ := execute("", "run", "--help")
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	if first, _, _ := strings.Cut(flags, "\n\n"); !strings.Contains(first, "--dry-run") || strings.Count(first, "  --") > 10 {
		t.Errorf("run --help begins with:\n%s", first)
	}
}
