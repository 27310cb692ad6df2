package main

import (
	"errors"
	"regexp"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	const (
		whole = "- {apiVersion: v1, kind: Namespace, metadata: {name: kube-node-lease}}\n"
		own   = "- {apiVersion: v1, kind: Pod, metadata: {namespace: unmoor-system, name: u, labels: {app.kubernetes.io/name: unmoor}}, spec: {nodeName: b1}, " +
			"status: {conditions: [{type: Ready, status: 'True'}]}}\n"
		slow = "- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: unmoor-system, name: unmoor, annotations: " +
			`{unmoor.io/settings: '{"holder": "u", "nodeGoneGrace": "3m"}'}}, spec: {holderIdentity: u}}` + "\n"
	)
	for name, test := range map[string]struct {
		more, args, want string
		fails            error
	}{
		"the worst first": {"", "", `^statefulset/shop/queue: NeedsPerson, if node/a2 is lost Why .* If so unmoor fix queue-0 -n shop --give-up-data ` +
			`statefulset/shop/search: NeedsNode, if node/b1 is lost Why .* Recovers within about 90 s: statefulset/shop/db Note This is only part of a cluster`, nil},
		"one node":            {"", "--lose node/a1 --strict", `^Recovers within about 90 s: statefulset/shop/db Not hit: statefulset/shop/queue, statefulset/shop/search Note`, nil},
		"strict":              {"", "--strict", `NeedsPerson`, errNeedsPerson},
		"strict, with a zone": {"", "--strict --lose zone/b", `^statefulset/shop/search: NeedsNode, if zone/b is lost`, nil},
		"no Unmoor":           {whole, "", `Recovers within about 8 min: statefulset/shop/db Note Unmoor is not installed`, nil},
		"its settings":        {whole + own + slow, "", `Recovers within about 4 min: .*--node-gone-grace=3m0s.* Losing node b1 stops Unmoor`, nil},
		"JSON": {"", "-o json --lose node/a1", `^{ "workloads": \[ { "workload": "statefulset/shop/db", "outcome": "Recovers", "message": "[^"]+", ` +
			`"loss": "node/a1", "downSeconds": 90 },`, nil},
	} {
		out, _, err := execute(readFile(t, "testdata/healthy.yaml")+test.more, strings.Fields("check -f - "+test.args)...)
		if !errors.Is(err, test.fails) || !regexp.MustCompile(test.want).MatchString(flow(out)) {
			t.Errorf("%s: %v; want %s in:\n%s", name, err, test.want, out)
		}
	}
}

func TestCheckRefusesBadInput(t *testing.T) {
	for args, want := range map[string]string{
		"node/a1": "use --lose", "--lose node/z9": "no such node", "--lose=": "want one", "--lose node/a1 --lose node/a2": "want one", "-o wide": "want text or json",
	} {
		out, _, err := execute("", strings.Fields("check --strict -f testdata/healthy.yaml "+args)...)
		if err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%s: got %v and %q, want %q", args, err, out, want)
		}
	}
}
