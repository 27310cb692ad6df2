package report

import (
	"cmp"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

func (r *Reporter) reportKept(d *recovery.Decisions) {
	var gone, returned float64
	for _, kept := range pins.Kept(d.View) {
		if kept.ReturnedNode == "" {
			gone++
			continue
		}
		returned++
		if !d.Selects(kept.Claim) {
			continue
		}
		claim := d.View.Claims[kept.Claim]
		message := fmt.Sprintf("Node %s exists again. If it is the same machine, volume %s still has the earlier data of claim %s. %s",
			kept.ReturnedNode, kept.Volume, kept.Claim, cmp.Or(pins.CannotRestore(d.View, kept),
				withCommand("It can be put back under that claim.", terminal.Command("unmoor", "restore", kept.Volume))))
		r.Normal(d.View.Volumes[kept.Volume], eventNodeReturned, message)
		if claim != nil {
			r.Normal(claim, eventNodeReturned, message)
		}
	}
	keptVolumes.WithLabelValues("gone").Set(gone)
	keptVolumes.WithLabelValues("returned").Set(returned)
}

func (r *Reporter) reportPause(d *recovery.Decisions) {
	switch {
	case d.Paused && r.pausedAt.IsZero():
		r.pausedAt = d.Time
		r.log.Info("Paused; no new action begins", "annotation", pins.PausedAnnotation)
	case !d.Paused && !r.pausedAt.IsZero():
		r.pausedAt = time.Time{}
		r.log.Info("No longer paused")
	}
	if own := d.View.Namespaces[d.OwnNamespace]; d.Paused {
		// With a namespace in the reference, the Event is stored there rather than in "default".
		r.Warning(&corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Namespace: own.Name, Name: own.Name, UID: own.UID}, pins.HoldPaused, fmt.Sprintf(
			"Unmoor found itself paused at %s, and begins no new action. A volume replacement under way is finished. To resume: %s",
			r.pausedAt.UTC().Format(time.RFC3339), pins.ResumeCommand(own.Name)))
	}
}

func (r *Reporter) reportUndecodables(view *cluster.View) {
	found := sets.New[string]()
	for _, bad := range findings.Undecodables(view) {
		r.Warning(bad.Stored, bad.Reason, withCommand(bad.Message, bad.Command))
		if found.Insert(bad.Message); !r.undecodable.Has(bad.Message) {
			r.log.Info("Skipping an object that cannot be decoded", "resource", bad.Resource, "name", path.Base(bad.Object), "cause", api.DecodeError(bad.Stored))
		}
	}
	r.undecodable = found
}
