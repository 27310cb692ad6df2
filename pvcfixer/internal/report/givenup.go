package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// givenUpFor is long enough for an alert to reach someone.
const givenUpFor = time.Hour

// givenUp has a series for each claim whose data has just been given up, the newest first. It goes by the VolumeRepairs,
// since a counter would miss what happened before a restart or the first scrape, and what `unmoor fix` did.
func givenUp(d *recovery.Decisions) (series [][]string) {
	recent := slices.DeleteFunc(slices.Collect(maps.Values(d.View.Repairs)), func(record *api.VolumeRepair) bool {
		claim := record.Spec.Claim.Key()
		return !record.GaveUpData(d.View.Claims[claim]) || !record.Open() && d.Time.Sub(record.Status.Finished.Time) > givenUpFor
	})
	slices.SortFunc(recent, func(a, b *api.VolumeRepair) int {
		return cmp.Or(b.Status.Started.Compare(a.Status.Started.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, record := range recent {
		spec, command := &record.Spec, ""
		if record.Restorable() {
			command = terminal.Command("unmoor", "restore", spec.Volume.Name)
		}
		series = append(series, []string{spec.Claim.Namespace, spec.Claim.Name, spec.Volume.Name, spec.LostNode, spec.Action, command})
	}
	return series
}
