package main

import (
	"regexp"
	"strings"
	"testing"
)

const discovery = " --cloud-provider=aws --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled "

func TestUsualArgumentsOfClusterAutoscalerAreAccepted(t *testing.T) {
	for args, want := range map[string]string{
		discovery + "--v=4 --stderrthreshold=info --skip-nodes-with-local-storage=false --expander=least-waste": "--stderrthreshold=info --expander=least-waste",
		discovery + "--balance-similar-node-groups --skip-nodes-with-system-pods=false":                         "--balance-similar-node-groups=true",
		discovery + "--expander priority,least-waste --logtostderr -v 2 --expendable-pods-priority-cutoff -5":   "--expander=priority,least-waste --logtostderr=true",
		"--cloud-provider=azure --nodes=1:10:pool --log_file_max_size=5 --scale-down-delay-after-delete=0m":     "--log-file-max-size=5 --scale-down-delay-after-delete=0m",
		"--aws-use-static-instance-list=False --cordon-node-before-terminating --leader-elect-lease-duration=15s": "--aws-use-static-instance-list=False " +
			"--cordon-node-before-terminating=true --leader-elect-lease-duration=15s",
	} {
		flags := newRunCommand().Flags()
		if accepted, err := parseRunFlags(flags, strings.Fields(args)); err != nil || strings.Join(accepted, " ") != want || flags.NArg() > 0 {
			t.Errorf("%s: accepted %q, left %q: %v", args, accepted, flags.Args(), err)
		}
	}
}

func TestAllOtherForeignFlagsAreNamedAtOnce(t *testing.T) {
	refused := []string{"--expander=most-pods", "--scale-down-delay-after-add=10m", "--scale-up-from-zero=false", "--enable-provisioning-requests=true", "--bogus"}
	_, _, err := execute("", append([]string{"run", "--logtostderr", "--kubeconfig=/nonexistent"}, refused...)...)
	for _, want := range append(refused, "5 unknown flags") {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s in it", err, want)
		}
	}
}

func TestAdviceNamesOnlyFlagsThatExist(t *testing.T) {
	flags := newRunCommand().Flags()
	for _, rule := range foreignRules {
		for _, match := range regexp.MustCompile(`--([a-z-]+)`).FindAllStringSubmatch(rule.advice, -1) {
			if flags.Lookup(match[1]) == nil {
				t.Errorf("the advice for %s names --%s", rule.names, match[1])
			}
		}
	}
}

func TestRunHasHelpAndNoArguments(t *testing.T) {
	if out, _, err := execute("", "run", "--help"); err != nil || !strings.Contains(out, "--node-gone-grace") {
		t.Errorf("%v: %s", err, out)
	}
	if _, _, err := execute("", "run", "--kubeconfig=/nonexistent", "--dry-run", "false"); err == nil || !strings.Contains(err.Error(), `only flags, and got ["false"]`) {
		t.Errorf("got %v", err)
	}
}
