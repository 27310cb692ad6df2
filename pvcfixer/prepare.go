package pvcfixer

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
)

// obstacleInView finds the long waits of a repair that has not begun, without a request.
func (j *job) obstacleInView() error {
	o := j.outlook.Load()
	if o == nil {
		return errViewStale
	}
	repair, needed := o.changes()[j.record.Spec.Claim.UID]
	switch {
	case !needed || string(repair.Action) != j.record.Spec.Action || j.options.DryRun:
		// A closer look will cancel it.
		return nil
	case time.Now().Before(j.dueAt(o, repair)):
		return errGrace
	case j.releases() && len(o.waitingPods()[repair.Claim]) == 0:
		return waitFor(waitNoPod, "Pod %s is not waiting for a node yet.", j.record.Spec.Pod)
	case j.releases():
		if earlier := o.earlierReplica(repair); earlier != "" && !j.ledger.replicaBegun(j.record.UID) {
			return waitFor(waitReplica, "Pod %s of the same StatefulSet goes first.", earlier)
		}
	case !j.mustReplace:
		return nil
	case o.attachments()[repair.Volume] != nil:
		return stillAttached(o.attachments()[repair.Volume][0].Spec.NodeName)
	}
	return j.ledger.room(j.record.UID, time.Now())
}

// prepare is the step of a repair that has changed nothing yet. It rewrites in place if it can,
// and else begins once nothing stands in the way.
func (j *job) prepare(ctx context.Context, found sighting) error {
	if !j.releases() && !j.options.DryRun && found.hasOriginal(j.record) && hasNewAffinity(found.volume, j.record) {
		return j.conclude(ctx, found, api.RepairSucceeded, fmt.Sprintf("Rewrote the node affinity of volume %s in place.", found.volume.Name))
	}
	objection, err := j.review(ctx, j.record, found)
	if err != nil {
		return err
	}
	if objection != "" {
		return j.finish(ctx, api.RepairCancelled, objection)
	}
	if !j.releases() && !j.mustReplace {
		return j.rewriteInPlace(ctx, found.volume)
	}
	if err := j.obstacleInView(); err != nil {
		return err
	}
	if err := j.checkReady(ctx, found); err != nil {
		return err
	}
	if err := j.ledger.reserve(j.record.UID, time.Now()); err != nil {
		return err
	}
	return j.save(ctx, func(record *api.VolumeRepair) {
		record.Spec.Volume = *journalled(found.volume)
		record.Status.State, record.Status.BegunAs, record.Status.Started = api.RepairRunning, record.UID, metav1.Now()
	})
}

// rewriteInPlace finds out by a dry run whether this API server lets the affinity change.
func (j *job) rewriteInPlace(ctx context.Context, volume *corev1.PersistentVolume) error {
	rewrite := func(volume *corev1.PersistentVolume) {
		volume.Spec.NodeAffinity = j.record.Spec.NodeAffinity.DeepCopy()
	}
	err := patch(ctx, j.client, volume, rewrite, client.DryRunAll)
	switch {
	case err == nil:
		err = patch(ctx, j.client, volume, rewrite)
	case apierrors.IsInvalid(err) && j.record.Spec.LostNode != "":
		// With no lost node the volume may be in use, and a renamed key is not worth a replacement.
		j.mustReplace = true
		return nil
	}
	if err != nil {
		return fmt.Errorf("rewrite the affinity in place: %w", err)
	}
	return nil
}

// checkReady runs before a repair begins, and again just before its delete.
func (j *job) checkReady(ctx context.Context, found sighting) error {
	if j.releases() {
		if err := j.checkTurn(ctx); err != nil {
			return err
		}
		return j.checkUnused(ctx, found.claim)
	}
	if err := checkFinalizers(found.volume); err != nil {
		return err
	}
	if err := j.checkUnused(ctx, found.claim); err != nil {
		return err
	}
	if err := j.checkDetached(ctx, found.volume.Name); err != nil {
		return err
	}
	// The name is checked last, so "already exists" means that all else was accepted.
	switch err := j.client.Create(ctx, replacementOf(j.record), client.DryRunAll); {
	case err == nil || apierrors.IsAlreadyExists(err):
		return nil
	case apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err):
		return waitFor(waitRefused, "The API server would refuse the new volume, so the old one stays: %v", err)
	default:
		return fmt.Errorf("try the new volume out: %w", err)
	}
}
