package volumerepair

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/terminal"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

const (
	eventKept    = "VolumeKept"    // The old volume stays, as Retain.
	eventNotKept = "VolumeNotKept" // A volume went with its Node, and could not be made again.
)

func isNode(owner metav1.OwnerReference) bool {
	return owner.APIVersion == "v1" && owner.Kind == "Node"
}

// nodeOwned reports whether the garbage collector deletes the recorded volume with its Node.
func (r *repair) nodeOwned() bool {
	return slices.ContainsFunc(r.record.Spec.Volume.OwnerReferences, isNode)
}

func (r *repair) volumeLives() bool { return r.hasOriginal() && r.volume.DeletionTimestamp == nil }

// markKept lets people find the volume, and keeps Kubernetes from removing it or its disk.
func (r *repair) markKept(volume *corev1.PersistentVolume) {
	volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	volume.OwnerReferences = slices.DeleteFunc(volume.OwnerReferences, isNode)
	pins.MarkKept(volume, r.claimKey())
	if r.record.Spec.DiskMissing {
		volume.Annotations[pins.MissingOn] = r.record.Spec.LostNode
	}
}

// keepVolume returns the next write towards keeping the volume of the deleted claim, or nil.
func (r *repair) keepVolume() *step {
	switch ours := marked(r.volume, r.record); {
	case r.volumeLives() && ours && r.volume.Labels[pins.KeptLabel] == "":
		return new(writing(r.patchVolume("label the old volume as kept", r.markKept)))
	case !r.nodeOwned() || r.volumeLives():
		return nil
	case r.volume == nil && !r.copyRefused:
		return new(writing(r.createCopy()))
	case ours && !r.hasOriginal():
		// From now on a delete is a person's, and is not undone.
		return new(writing(r.save("record the copy of the old volume", func(record *api.VolumeRepair) {
			original := &record.Spec.Volume
			original.UID, original.OwnerReferences = r.volume.UID, slices.DeleteFunc(original.OwnerReferences, isNode)
		})))
	case retained(r.volume, r.record) && slices.ContainsFunc(r.volume.Finalizers, pins.IsReclaimFinalizer):
		// The provisioner drops it from a volume that is Retain, but may have gone with the node.
		return new(writing(r.patchVolume("remove the provisioner's finalizer", func(volume *corev1.PersistentVolume) {
			volume.Finalizers = slices.DeleteFunc(volume.Finalizers, pins.IsReclaimFinalizer)
		})))
	}
	return nil
}

// createCopy names the deleted claim's UID or none that a claim can have, so the copy is Released and does not bind.
func (r *repair) createCopy() write {
	return write{"create the old volume again", func(ctx context.Context, e effects) error {
		volume := r.record.Spec.Volume.DeepCopy()
		volume.UID, volume.Finalizers = "", nil
		retain(volume, r.record)
		r.markKept(volume)
		if pins.HostPath(volume) != "" && volume.Spec.ClaimRef != nil {
			volume.Spec.ClaimRef.UID = pins.NoClaim
		}
		err := e.client.Create(ctx, volume)
		if !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) {
			return err
		}
		// A policy of the cluster's own may refuse it. The disk is safe, so the repair goes on.
		e.progress.copyRefused = true
		e.outcomes.Warning(claimStub(r.record), eventNotKept, fmt.Sprintf("Volume %s went with its Node, and Unmoor may not make it again: %v. "+
			"Its disk is untouched. To keep it, run this before the VolumeRepair expires. Command: %s", volume.Name, err, r.copyCommand()))
		return nil
	}}
}

func (r *repair) copyCommand() string {
	patch := fmt.Sprintf(`{"metadata":{"uid":null,"ownerReferences":null,"finalizers":null,"labels":{%q:"true"},"annotations":{%q:%q}},`+
		`"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`, pins.KeptLabel, pins.KeptFor, r.claimKey().String())
	return terminal.Command("kubectl", "get", "volumerepair", r.record.Name, "-o", "jsonpath={.spec.volume}") + " | " +
		terminal.Command("kubectl", "patch", "--local", "-f", "-", "--type=merge", "-o", "json", "-p", patch) + " | " +
		terminal.Command("kubectl", "create", "-f", "-")
}

// onceKept holds a repair's last step back while the volume has yet to go and be made again.
func (r *repair) onceKept(last step) step {
	if r.nodeOwned() && r.hasOriginal() && !r.volumeLives() && r.record.DeletionTimestamp == nil {
		return waiting(finalizersWait(r.volume))
	}
	return last
}

// keptNote says where the old data can be found.
func (r *repair) keptNote() string {
	switch {
	case r.volumeLives() && len(r.record.Spec.InstanceClaims) > 0:
		return "The old volume is kept as Retain."
	case r.volumeLives():
		return "The old volume is kept as Retain. If its data comes back, this returns it to the claim: " + terminal.Command("unmoor", "restore", r.volume.Name)
	case r.nodeOwned() && r.volume == nil:
		return "The volume's object went with its Node, and its disk is untouched. To keep it, run: " + r.copyCommand()
	}
	return "The volume's object had been deleted; spec.volume of VolumeRepair " + r.record.Name + " has a copy."
}

// keepReplacement ends a replacement whose claim was deleted under it. Kubernetes had called that claim
// Lost and its data gone, so whoever deleted it may not have meant the disk.
func (r *repair) keepReplacement() step {
	message := fmt.Sprintf("The claim was deleted while volume %s was replaced. The volume still has the data, and is kept as Retain.", r.volume.Name)
	if r.volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain && !marked(r.volume, r.record) && pins.KeptClaim(r.volume) == r.claimKey() {
		return writing(r.conclude(api.RepairSucceeded, message)...)
	}
	return writing(
		r.patchVolume("keep the volume", func(volume *corev1.PersistentVolume) {
			r.markKept(volume)
			delete(volume.Annotations, pins.RetainedBy)
		}),
		notifying(func(outcomes *report.Outcomes) {
			if r.wantedAgain() {
				r.warnOfStaleClaimRef(outcomes)
				return
			}
			advice := message + " To use it, create the claim again and restore the volume. Command: " + terminal.Command("unmoor", "restore", r.volume.Name)
			outcomes.Warning(claimStub(r.record), eventKept, advice)
			outcomes.Warning(r.volume, eventKept, advice)
		}),
	)
}

// wantedAgain reports whether someone has made the claim again, for this volume.
func (r *repair) wantedAgain() bool {
	return r.nextClaim != nil && r.nextClaim.Spec.VolumeName == r.volume.Name
}

func (r *repair) warnOfStaleClaimRef(outcomes *report.Outcomes) {
	outcomes.Warning(r.nextClaim, eventKept, fmt.Sprintf(
		"Volume %s is left as Retain, since it still names the earlier claim and would be reclaimed. Remove its spec.claimRef.uid to bind it to this one.", r.volume.Name))
}
