package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"unmoor.io/unmoor/internal/cli/outages"
)

const night = "testdata/night.yaml"

func TestATimelineOfTwoLosses(t *testing.T) {
	const want = `Node worker-2 was lost at 2027-01-01 23:59:00 UTC, and its outage lasted 11m0s.

  23:59:00  Last heartbeat from the kubelet.
  23:59:50  Unreachable: Its kubelet is silent.
  2027-01-02
  00:01:00  Off: ada has said that its machine is off.
  00:01:00  Waited 1m0s to detach (Paused: shop/files). It waits while Unmoor is paused.
  00:02:00  Asked the driver to detach shop/files.
  00:10:00  Alive: Its kubelet is heard.
  00:10:00  The outage ended.

  POD           OWNER   DOWNTIME
  shop/report   -       not seen to run again

Node worker-2 was lost at 2027-01-02 03:00:00 UTC, and is still Gone after 6m0s.

  03:00:00  Gone: Its Node was deleted.
  03:00:01  Still waiting (LocalDataLost: shop/data-db-0). Its data is \x1b[2Jlost.
  03:05:00  Began to give claim shop/data-kafka-1 a new, empty volume, as a person asked.
  03:05:01  Began to give claim shop/cache a new, empty volume.
  03:05:02  Cancelled the repair of claim shop/cache. The VolumeRepair was deleted.
  03:06:00  Pod shop/kafka-1 runs again.

  POD            OWNER            DOWNTIME
  shop/db-0      StatefulSet/db   6m0s so far
  shop/kafka-1   -                6m0s

  The data of claim shop/data-kafka-1 was given up. The old volume is kept as pv-kafka. Once its node is back,
  this restores it:
    unmoor restore pv-kafka

` + "`unmoor explain` says what frees the pods that are still down.\n"
	for _, node := range []string{"worker-2", "node/worker-2", "host-2"} {
		got, _, err := execute("", "outages", "-f", night, node)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v %s", node, err, diff)
		}
	}
}

func TestOutagesSays(t *testing.T) {
	const stored, noOutage = "../../internal/api/testdata/nodeoutages.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"
	edited := func(from, to string) string { return strings.ReplaceAll(readFile(t, night), from, to) }
	for name, test := range map[string]struct{ stdin, args, want string }{
		"a list":                              {"", "-f " + night, "worker-2 2027-01-01 23:59:00 11m0s Alive 1 of 1 - 0 worker-2 2027-01-02 03:00:00 6m0s so far Gone 1 of 2 6m0s 1 `unmoor"},
		"an older record's word":              {"", "-f " + night + " " + stored + " ip-10-0-0-7.ec2.internal", "12:01:10 Its Node was deleted. 12:04:00 Off: kubernetes-admin has said"},
		"no outage":                           {noOutage, "-f -", "No outage is recorded."},
		"no outage, in JSON":                  {noOutage, "-f - -o json", `{ "outages": [] }`},
		"an empty list from kubectl":          {"{apiVersion: v1, kind: List, items: []}", "-f -", "No outage is recorded."},
		"a node that came back unseen":        {readFile(t, night) + "  - {apiVersion: v1, kind: Node, metadata: {name: worker-2}, status: {conditions: [{type: Ready, status: 'True'}]}}", "-f - worker-2", "03:00:00 UTC, and is Ready again."},
		"a pod that waited before the record": {edited(`[data-db-0], stopped: "2027-01-02T03:00`, `[data-db-0], stopped: "2027-01-02T02:50`), "-f - worker-2", "lost at 2027-01-02 02:50:00 UTC, and is still Gone after 16m0s. 02:50:00 Pod shop/db-0 began to wait"},
		"a restored volume":                   {edited("Released", "Bound"), "-f - worker-2", "pv-kafka, is in use again. `unmoor explain`"},
		"a deleted volume":                    {edited("{name: pv-kafka}", "{name: other}"), "-f - worker-2", "pv-kafka, no longer exists. `unmoor explain`"},
		"an operator's instance":              {strings.Replace(edited("Cancelled", "Succeeded"), "{action: RecreateClaim, claim", "{instanceClaims: [cache], claim", 1) + "  - {apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-cache}}", "-f - worker-2", "kept as pv-cache. It cannot go back"},
		"a broken record":                     {edited("state: Gone\n", "state: [1]\n"), "-f -", "NodeOutage worker-2 cannot be decoded"},
		"a node that was not lost":            {"", "-f " + night + " worker-3", "no outage of node worker-3 is recorded"},
		"a pod":                               {"", "-f " + night + " pod/db-0", "as NAME or node/NAME"},
		"two nodes":                           {"", "-f " + night + " a b", "want one node at most"},
		"a wrong format":                      {"", "-o yaml", "--output=yaml: want text or json"},
	} {
		t.Run(name, func(t *testing.T) {
			stdout, stderr, err := execute(test.stdin, strings.Fields("outages "+test.args)...)
			if err != nil {
				stderr += err.Error()
			}
			if got := strings.Join(strings.Fields(stdout+stderr), " "); !strings.Contains(got, test.want) {
				t.Errorf("want %q in: %s", test.want, got)
			}
		})
	}
}

func TestOutagesAsJSON(t *testing.T) {
	stdout, _, err := execute("", "outages", "-f", night, "-o", "json")
	var got struct{ Outages []outages.Outage }
	if err != nil || json.Unmarshal([]byte(stdout), &got) != nil || len(got.Outages) != 2 {
		t.Fatalf("%v: %s", err, stdout)
	}
	for _, want := range []string{`"downtimeSeconds": 360`, `"command": "unmoor restore pv-kafka"`, `"reason": "Paused"`, `"ended": "2027-01-02T00:10:00Z"`, `"dataGivenUp": []`} {
		if !strings.Contains(stdout, want) {
			t.Errorf("want %s in %s", want, stdout)
		}
	}
}
