package scaler_test

import (
	"strings"
	"testing"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

func TestReadPoolsKeepsWhatAScalerLearnedAndWritesNothing(t *testing.T) {
	cloud := fakeaws.Start(nil)
	defer cloud.Close()
	for _, setting := range cloud.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	cloud.AddPool(fakecloud.Pool{Name: "Workers", Max: 5})
	options := scaler.DefaultOptions()
	options.Provider, options.Nodes = "aws", []string{"0:5:Workers"}
	read := func(view *cluster.View) *api.ScalingPool {
		pools, err := scaler.ReadPools(t.Context(), options, view)
		if err != nil || len(pools) != 1 {
			t.Fatalf("got %d pools and error %v", len(pools), err)
		}
		return pools[0]
	}

	record := read(cluster.NewView())
	if record.PoolName() != "Workers" || record.Status.Template.Allocatable.Cpu().IsZero() {
		t.Errorf("got pool %s with template %v", record.PoolName(), record.Status.Template)
	}
	record.Status.TemplateSource, record.Status.Template.Labels = api.TemplateFromMembers, map[string]string{"disk": "fast"}
	if labels := read(cluster.NewView(record)).Status.Template.Labels; labels["disk"] != "fast" {
		t.Errorf("the learned label is missing from %v", labels)
	}
	if writes := cloud.Calls(fakecloud.Grow, fakecloud.Remove); len(writes) > 0 {
		t.Errorf("wrote to the cloud: %v", writes)
	}
}
