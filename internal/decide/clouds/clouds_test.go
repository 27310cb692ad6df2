package clouds_test

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
)

func TestZoneLabels(t *testing.T) {
	const zone, ebs, disk = corev1.LabelTopologyZone, "topology.ebs.csi.aws.com/zone", "topology.disk.csi.azure.com/zone"
	for _, c := range []struct {
		providerID, zone string
		want             map[string]string
	}{
		{"aws:///a/i-1", "a", map[string]string{zone: "a", ebs: "a", "learned": "a"}},
		{"aws:///i-1", "", nil},
		{"azure:///vm", "westeurope-2", map[string]string{zone: "westeurope-2", disk: "westeurope-2", "learned": "westeurope-2"}},
		{"azure:///vm", "", map[string]string{zone: "0", disk: ""}},
		{"gce://vm", "1", map[string]string{zone: "1", "learned": "1"}},
	} {
		if got := clouds.ZoneLabels(clouds.ProviderOf(c.providerID), c.zone, []string{"learned"}); !maps.Equal(got, c.want) {
			t.Errorf("%s in zone %q: got %v, want %v", c.providerID, c.zone, got, c.want)
		}
	}
}

func TestMachinesForOneMoreInZoneC(t *testing.T) {
	inC := []api.Instance{{ID: "1", Zone: "c"}}
	for name, c := range map[string]struct {
		pool api.ScalingPoolStatus
		want int32
	}{
		"an empty pool that balances":    {api.ScalingPoolStatus{}, 3},
		"the other zones are on order":   {api.ScalingPoolStatus{Orders: []api.Order{{Zone: "a", Count: 1}, {Zone: "b", Count: 1}}}, 1},
		"a pool that aims":               {api.ScalingPoolStatus{AimsAtZones: true, Instances: inC}, 1},
		"aiming would make it rebalance": {api.ScalingPoolStatus{AimsAtZones: true, Rebalances: true, Instances: inC}, 5},
		"its machine is being removed":   {api.ScalingPoolStatus{Instances: inC, Removals: []api.Removal{{ID: "1", Outcome: api.RemovalAccepted}}}, 3},
	} {
		c.pool.Zones = []string{"a", "b", "c"}
		if got := clouds.MachinesFor(&c.pool, map[string]int32{"c": 1}); got != c.want {
			t.Errorf("%s: got %d machines, want %d", name, got, c.want)
		}
	}
}
