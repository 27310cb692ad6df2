package manifests_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"unmoor.io/unmoor/test/lab/binaries"
)

func TestAPlatformOnlyFillsInValuesThatAreNotSet(t *testing.T) {
	const offKarpenter = `affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
  {weight: 100, preference: {matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]}}]}}`
	const delegate, noVolumes = "scaler: {mode: delegate}\n", "webhook: {volumes: false}\n"
	render := func(values string) string {
		path := filepath.Join(t.TempDir(), "values.yaml")
		if err := os.WriteFile(path, []byte(values), 0o600); err != nil {
			t.Fatal(err)
		}
		return must(template(t, "--values", path))(t)
	}
	for _, test := range []struct{ platform, with, want string }{
		{"eks", "", delegate + offKarpenter},
		{"aks", "", delegate + noVolumes},
		{"gke", "", delegate + noVolumes},
		{"bare-metal", "", ""},
		{"aks", "scaler: {mode: 'off'}", noVolumes},
		{"aks", "scaler: {mode: off}\nwebhook: {volumes: true}", ""},
		{"eks", "affinity: {}", delegate},
		{"eks", "affinity: {podAffinity: {}}", delegate + "affinity: {podAffinity: {}}"},
		{"gke", "admissionPolicies: {enabled: false}", noVolumes + "admissionPolicies: {enabled: false}"},
		{"aks", "readOnly: true", delegate + "readOnly: true"},
		{"aks", read(t, "testdata/values-0.2.0.yaml"), read(t, "testdata/values-0.2.0.yaml")},
	} {
		if diff := cmp.Diff(render(test.want), render(test.with+"\nplatform: "+test.platform)); diff != "" {
			t.Errorf("%s with %.80q: %s", test.platform, test.with, diff)
		}
	}
}

func TestTheNotesEndWithCheck(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	for values, want := range map[string]string{
		"platform=aks":        "with the scaler delegate",
		"platform=bare-metal": "unmoor fix node/NAME --machine-is-off",
		scalerOn + "off":      "no pool will grow",
	} {
		_, notes, _ := strings.Cut(must(run(t, must(binaries.Find("helm"))(t), "install", "unmoor", "chart", "--dry-run=client", "--set="+values))(t), "\nNOTES:")
		if !strings.Contains(notes, want) || !strings.HasSuffix(strings.TrimSpace(notes), "\n  unmoor check") {
			t.Errorf("%s: the notes lack %q, or end otherwise:\n%s", values, want, notes)
		}
	}
}
