package volumerepair

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

// review asks whether a repair that has deleted nothing is still wanted and due. If it is not, review
// returns the step to take instead.
func (r *repair) review() (_ recovery.Decision, instead *step) {
	if why := r.objection(); why != "" {
		return recovery.Decision{}, new(r.cancel(why))
	}
	if r.decisions == nil {
		return recovery.Decision{}, new(waiting(errViewStale))
	}
	decision, found := r.decisions.AboutVolume(r.claimKey())
	switch {
	case r.nodeBack:
		instead = new(r.cancel(nodeIsBack + "."))
	case !found:
		instead = new(r.cancel(nodeIsBack + ", or the claim is no longer Unmoor's to repair.").needing(liveRules))
	case !r.carriesOut(decision):
		instead = new(r.cancel("This repair is no longer called for. " + decision.Message).needing(liveRules))
	case r.finishesRegardless():
	case !decision.Due():
		instead = new(waiting(waitOn(decision.Wait)))
	}
	return decision, instead
}

func (r *repair) objection() string {
	switch {
	case r.record.Status.CancelledBecause != "":
		return r.record.Status.CancelledBecause
	case r.record.DeletionTimestamp != nil:
		return "The VolumeRepair was deleted."
	case r.dryRun && !r.finishesRegardless():
		return "Unmoor runs with --dry-run."
	case !r.claimLives():
		return "The claim was deleted."
	// The rules say whether a deleted volume's claim may be given up: it may if the lost Node owned the volume.
	case !r.hasOriginal() || r.volume.DeletionTimestamp != nil && !r.action().GivesUpData():
		return "Someone else deleted the volume."
	}
	return ""
}

// finishesRegardless reports whether the repair goes on through a pause, a dry run and a new grace.
// A replacement does once it has begun, since it loses nothing.
func (r *repair) finishesRegardless() bool {
	return r.record.Begun() && !r.action().GivesUpData()
}

func (r *repair) carriesOut(decision recovery.Decision) bool {
	return decision.Action == r.action() && (decision.Wipe != nil) == r.record.Spec.DiskMissing &&
		equality.Semantic.DeepEqual(decision.NodeAffinity, r.record.Spec.NodeAffinity)
}

// begin takes a place in the budget and marks the record, once the checks have passed.
func (r *repair) begin(decision recovery.Decision, checks ...write) step {
	if wait := cmp.Or(waitOn(r.decisions.Obstacle(decision)), r.limit); wait != nil {
		return waiting(wait)
	}
	reserve := write{do: func(_ context.Context, e effects) error {
		if wait := e.budget.reserve(r.record, r.now); wait != nil {
			return wait
		}
		return nil
	}}
	return writing(append(checks, reserve, r.save("begin the repair", func(record *api.VolumeRepair) {
		record.Spec.Volume = *journalled(r.volume)
		record.Status.State, record.Status.BegunAs, record.Status.Started = api.RepairRunning, record.UID, metav1.NewTime(r.now)
	}), notifying(func(outcomes *report.Outcomes) {
		outcomes.Record(decision, "volumerepair/"+r.record.Name)
	}))...).needing(liveRules)
}

// secure returns the next step towards a volume that the journal holds as it is, and whose disk cannot
// be reclaimed. It returns nil once both are so.
func (r *repair) secure() *step {
	if original := originalOf(r.volume, r.record); !equality.Semantic.DeepEqual(original, &r.record.Spec.Volume) {
		return new(writing(r.save("back the PersistentVolume up", func(record *api.VolumeRepair) { record.Spec.Volume = *original })))
	}
	if !retained(r.volume, r.record) {
		return new(writing(r.patchVolume("set the volume to Retain", func(volume *corev1.PersistentVolume) { retain(volume, r.record) })))
	}
	return nil
}
