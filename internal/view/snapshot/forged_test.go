package snapshot

import (
	"strings"
	"testing"
)

func TestATenantCannotMoveTheClock(t *testing.T) {
	state, err := ReadFiles([]string{"-"}, strings.NewReader(`
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1", "creationTimestamp": "2026-01-01T00:00:00Z"}}
{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "tenant", "name": "p"}}
{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "kube-node-lease", "name": "n1"}, "spec": {"renewTime": "2027-01-01T00:00:00.000000Z"}}
{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "tenant", "name": "unmoor"}, "spec": {"renewTime": "2098-01-01T00:00:00.000000Z"}}
{"apiVersion": "v1", "kind": "Event", "metadata": {"namespace": "tenant", "name": "e", "resourceVersion": "7"}, "lastTimestamp": "2099-01-01T00:00:00Z"}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := state.Time.UTC().Year(); got != 2027 {
		t.Errorf("the year is %d, want that of the kubelet's Lease", got)
	}
}

func TestANameThatWouldBeAFlagInACommandIsSkipped(t *testing.T) {
	state, err := ReadFiles([]string{"-"}, strings.NewReader(`
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "--all"}}
{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "p"}}`))
	if err != nil {
		t.Fatal(err)
	}
	if nodes := state.View().Nodes; len(nodes) != 1 || !strings.Contains(strings.Join(state.Warnings, " "), `"--all"`) {
		t.Errorf("got %d nodes and the warnings %q", len(nodes), state.Warnings)
	}
}
