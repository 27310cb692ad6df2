package main

import (
	"strings"
	"testing"
)

// flow undoes the wrapping of lines.
func flow(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestExplainText(t *testing.T) {
	for args, wants := range map[string][]string{
		"ebs-volume-pinned-to-gone-node.yaml": {
			"apps/web: needs a new node", "can only be used on node gone", "Pool pool-a cannot help:", "Pool pool-b can help:",
			"Repair RewriteAffinity on pv/pv-data", "Grow pool pool-b by 1",
		},
		"local-volume-on-gone-node.yaml": {
			"apps/db-0: blocked", "Its data was on that node", "Run unmoor fix db-0 -n apps --give-up-data", "Unmoor will change nothing.",
		},
		"ten-replicas-kept-apart.yaml":                 {"10 pods in apps (pause-0, pause-1, pause-2, …): needs a new node", "Grow pool low by 10"},
		"ten-replicas-kept-apart.yaml pause-3":         {"apps/pause-3: needs a new node"},
		"ten-replicas-kept-apart.yaml pod/pause-3":     {"apps/pause-3: needs a new node"},
		"ten-replicas-kept-apart.yaml apps/pause-3":    {"apps/pause-3: needs a new node"},
		"ten-replicas-kept-apart.yaml -n elsewhere":    {"No pod is waiting for a node or a volume. Unmoor will change nothing."},
		"ten-replicas-kept-apart.yaml -n elsewhere -A": {"10 pods in apps"},
		"zonal-disk-and-multi-zone-pool.yaml":          {"Grow pool workers in eu-west-1c by 1"},
	} {
		out, _, err := execute("", strings.Fields("explain -f "+cases+args)...)
		for _, want := range wants {
			if err != nil || !strings.Contains(flow(out), want) {
				t.Errorf("%s: %v; want %q in:\n%s", args, err, want, out)
			}
		}
	}
}

func TestExplainTellsOfADiskThatADeadNodeHolds(t *testing.T) {
	placed := strings.Replace(readFile(t, cases+"ebs-volume-pinned-to-gone-node.yaml"), "    containers:\n", "    nodeName: n1\n    containers:\n", 1) + `
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata: {name: csi-1}
  spec: {attacher: ebs.csi.aws.com, nodeName: gone, source: {persistentVolumeName: pv-data}}
  status: {attached: true}
`
	out, _, err := execute(placed, "explain", "-f", "-", "web")
	if err != nil || !strings.Contains(out, "apps/web: stuck") || !strings.Contains(flow(out), "to detach from node gone") {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestExplainPrintsEmptyListsAndWarnsOnStandardError(t *testing.T) {
	withoutClasses := strings.Replace(readFile(t, cases+"unbound-claim-on-gone-node.yaml"), "kind: StorageClass", "kind: Other", 1)
	out, warnings, err := execute(withoutClasses, "explain", "-f", "-", "-o", "json", "-n", "elsewhere")
	if err != nil || !strings.HasPrefix(flow(out), `{ "repairs": [], "scaleUps": [], "pods": [], "findings": []`) || !strings.Contains(warnings, "has no storageclasses") {
		t.Errorf("%v\nstdout: %s\nstderr: %s", err, out, warnings)
	}
}

func TestExplainRefusesAPodThatIsNotThere(t *testing.T) {
	_, _, err := execute("", "explain", "-f", cases+"ten-replicas-kept-apart.yaml", "pause-3", "-n", "elsewhere")
	if err == nil || !strings.Contains(err.Error(), "no unfinished pod pause-3 in namespace elsewhere") {
		t.Errorf("got %v", err)
	}
}

func TestClusterTextCannotControlTheTerminal(t *testing.T) {
	hostile := strings.NewReplacer("name: web", `name: "web\e[2J\u009b"`, "selected-node: gone", `selected-node: "gone\e]0;x\a"`).
		Replace(readFile(t, cases+"unbound-claim-on-gone-node.yaml"))
	for _, format := range []string{"text", "json"} {
		out, _, err := execute(hostile, "explain", "-f", "-", "-o", format)
		if err != nil || strings.ContainsAny(out, "\x1b\u009b\a") || !strings.Contains(out, "[2J") {
			t.Errorf("%s: %v: %q", format, err, out)
		}
	}
}
