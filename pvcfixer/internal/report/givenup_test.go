package report

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestWhichRepairsHaveGivenUpData(t *testing.T) {
	const named, none = "[[shop data pv old ReleaseClaim unmoor restore pv]]", "[]"
	now := time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		change func(*api.VolumeRepair)
		want   string
	}{
		"one that has just succeeded": {func(*api.VolumeRepair) {}, named},
		"one of two hours ago":        {func(r *api.VolumeRepair) { r.Status.Finished.Time = now.Add(-2 * time.Hour) }, none},
		"a rewrite":                   {func(r *api.VolumeRepair) { r.Spec.Action = "RewriteAffinity" }, none},
		"a cancelled one":             {func(r *api.VolumeRepair) { r.Status.State, r.Status.Committed = api.RepairCancelled, true }, none},
		"one that is past its delete": {func(r *api.VolumeRepair) { r.Status = api.VolumeRepairStatus{State: api.RepairStuck, Committed: true} }, named},
		"one whose claim still lives": {func(r *api.VolumeRepair) {
			r.Spec.Claim.UID, r.Status = "live", api.VolumeRepairStatus{State: api.RepairRunning, Committed: true}
		}, none},
		"an operator's instance": {func(r *api.VolumeRepair) { r.Spec.InstanceClaims = []string{"data"} }, "[[shop data pv old ReleaseClaim ]]"},
		"an ephemeral volume":    {func(r *api.VolumeRepair) { r.Spec.StatefulSet = "" }, "[[shop data pv old ReleaseClaim ]]"},
	} {
		record := &api.VolumeRepair{
			Spec:   api.VolumeRepairSpec{Action: "ReleaseClaim", Claim: api.ClaimReference{Namespace: "shop", Name: "data", UID: "lost"}, LostNode: "old", Pod: "db-0", StatefulSet: "db"},
			Status: api.VolumeRepairStatus{State: api.RepairSucceeded, Finished: metav1.NewTime(now)},
		}
		claim := objects.Claim("shop", "data", "")
		record.Name, record.Spec.Volume.Name, claim.UID = "pv-1", "pv", "live"
		test.change(record)
		if got := fmt.Sprint(givenUp(&recovery.Decisions{View: cluster.NewView(record, claim), Time: now})); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
