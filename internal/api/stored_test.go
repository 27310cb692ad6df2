package api_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/api"
)

// A later version has to finish a repair that this one began.
func TestStoredVolumeRepairOpensWhole(t *testing.T) {
	for _, sample := range []string{"volumerepairs.yaml", "volumerepairs-with-conditions.yaml"} {
		t.Run(sample, func(t *testing.T) {
			list := openWhole[api.VolumeRepairList](t, sample)
			if open, finished := list.Items[0], list.Items[1]; !open.Open() || finished.Open() {
				t.Errorf("%s is open: %t; %s is open: %t", open.Status.State, open.Open(), finished.Status.State, finished.Open())
			}
		})
	}
}

// A later version has to run the graces of an outage from the times that this one stored.
func TestStoredNodeOutageOpensWhole(t *testing.T) {
	list := openWhole[api.NodeOutageList](t, "nodeoutages.yaml")
	if open, ended := list.Items[0], list.Items[1]; !open.Open() || ended.Open() {
		t.Errorf("%s is open: %t; %s is open: %t", open.Name, open.Open(), ended.Name, ended.Open())
	}
}

func TestStoredTimelineOpensWhole(t *testing.T) {
	if status := openWhole[api.NodeOutageList](t, "nodeoutages-timeline.yaml").Items[0].Status; len(status.Earlier) != 1 || len(status.Waits) != 1 {
		t.Errorf("it has %d earlier losses and %d waits", len(status.Earlier), len(status.Waits))
	}
}

func openWhole[List api.VolumeRepairList | api.NodeOutageList](t *testing.T, sample string) (list List) {
	t.Helper()
	stored, err := os.ReadFile("testdata/" + sample)
	if err != nil {
		t.Fatal(err)
	}
	if err := yaml.UnmarshalStrict(stored, &list); err != nil {
		t.Fatal(err)
	}
	written, err := json.Marshal(list)
	if err != nil {
		t.Fatal(err)
	}
	var want, got any
	if err := errors.Join(yaml.Unmarshal(stored, &want), yaml.Unmarshal(written, &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("after opening and writing (-stored +written):\n%s", diff)
	}
	return list
}

func TestOneUndecodableObjectSparesItsList(t *testing.T) {
	var repairs api.VolumeRepairList
	var pools api.ScalingPoolList
	err := errors.Join(
		json.Unmarshal([]byte(`{"items":[
			{"metadata":{"name":"bad"},"spec":{"claim":{"name":"data"},"volume":{"spec":{"capacity":{"storage":"10GB"}}}}},
			{"metadata":{"name":"good"}}]}`), &repairs),
		json.Unmarshal([]byte(`{"items":[
			{"metadata":{"name":"bad"},"status":{"cloudName":"Bad","max":"many"}},
			{"metadata":{"name":"good"}}]}`), &pools))
	if err != nil {
		t.Fatal(err)
	}
	if bad, good := repairs.Items[0], repairs.Items[1]; bad.DecodeError == "" || bad.Spec.Claim.Name != "data" || good.DecodeError != "" || good.Name != "good" {
		t.Errorf("the repairs are %+v", repairs.Items)
	}
	if bad, good := pools.Items[0], pools.Items[1]; bad.DecodeError == "" || bad.PoolName() != "Bad" || good.DecodeError != "" || good.Name != "good" {
		t.Errorf("the pools are %+v", pools.Items)
	}
}
