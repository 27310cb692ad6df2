package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/dependencies"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/terminal"
)

// unusableClaim is for a pod that has a node. Most of these faults keep the scheduler from giving it one.
func (f *facts) unusableClaim(pod *cluster.Pod, key cluster.Key) *Finding {
	claim := f.view.Claims[key]
	switch {
	case claim == nil && f.overdue(pod.ScheduledAt):
		return &Finding{Reason: plan.ReasonClaimMissing, Message: fmt.Sprintf("The pod mounts claim %s, which does not exist.", key.Name)}
	case claim == nil:
		return nil
	case claim.DeletionTimestamp != nil:
		return &Finding{Reason: plan.ReasonClaimUnusable, Message: fmt.Sprintf("Claim %s is being deleted, so it is not mounted, and it stays until this pod goes.", key.Name)}
	case claim.Spec.VolumeName != "" && f.view.Volumes[claim.Spec.VolumeName] == nil && !slices.Contains(claim.Finalizers, pins.Finalizer):
		return &Finding{Reason: plan.ReasonVolumeMissing, Message: fmt.Sprintf("Claim %s names volume %s, which does not exist.", key.Name, claim.Spec.VolumeName)}
	case claim.Spec.VolumeName != "":
		return f.namedVolumeRefuses(claim)
	}
	name := storagehelpers.GetPersistentVolumeClaimClass(claim)
	class := f.view.Classes[name]
	switch {
	case name != "" && class == nil:
		return &Finding{Reason: plan.ReasonClassMissing, Message: fmt.Sprintf("Claim %s asks for storage class %s, which does not exist.", key.Name, name)}
	case class != nil && waitsForConsumer(class) && claim.Annotations[pins.SelectedNode] == "":
		finding := &Finding{Reason: ReasonCannotBind, Message: fmt.Sprintf(
			"Claim %s waits for the scheduler to choose a node, but the pod's spec.nodeName bypassed the scheduler. Use a node selector in its place.", key.Name)}
		if pins.Provisions(class) {
			finding.Message += " For this pod, name its node on the claim."
			finding.Command = terminal.Command("kubectl", "annotate", "pvc", key.Name, "-n", key.Namespace, pins.SelectedNode+"="+pod.NodeName)
		}
		return finding
	}
	overdue := f.overdue(pod.ScheduledAt)
	if finding := cmp.Or(f.formerVolumeWaits(claim), f.notProvisioned(claim, overdue, overdue)); finding != nil || !overdue {
		return finding
	}
	return &Finding{Reason: plan.ReasonClaimUnbound, Message: fmt.Sprintf("Claim %s matches no free volume, and no provisioner makes one for it.", key.Name)}
}

// keptByPod names the pod that keeps a deleted claim from going, and so from being made again.
func (f *facts) keptByPod(claim cluster.Key) *Finding {
	for _, user := range f.decisions.Pods(claim) {
		if user.NodeName != "" {
			return &Finding{Reason: plan.ReasonClaimUnusable, Message: fmt.Sprintf(
				"Claim %s is being deleted, so no new pod can use it. It stays for as long as pod %s on node %s exists.", claim.Name, user.Name, user.NodeName)}
		}
	}
	return nil
}

func waitsForConsumer(class *storagev1.StorageClass) bool {
	return ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
}

// namedVolumeRefuses says why the volume in a claim's spec.volumeName will never bind to it.
func (f *facts) namedVolumeRefuses(claim *corev1.PersistentVolumeClaim) *Finding {
	volume := f.view.Volumes[claim.Spec.VolumeName]
	if volume == nil || storagehelpers.IsVolumeBoundToClaim(volume, claim) {
		return nil
	}
	names := fmt.Sprintf("Claim %s names volume %s", claim.Name, volume.Name)
	if reference := volume.Spec.ClaimRef; reference != nil {
		owner := f.view.Claims[cluster.ClaimOf(volume)]
		switch {
		case owner == claim && claim.UID == "":
			return nil
		case reference.UID == "" || owner != nil && owner.UID == reference.UID:
			return &Finding{Reason: ReasonCannotBind, Message: fmt.Sprintf("%s, whose claimRef reserves it for claim %s.", names, cluster.ClaimOf(volume))}
		}
		return rebind(volume, claim, names+", which")
	}
	if mismatch := pins.Mismatch(volume, claim); mismatch != "" && claim.Status.Phase != corev1.ClaimBound {
		return &Finding{Reason: ReasonCannotBind, Message: fmt.Sprintf("%s, which can never bind to it: %s. Change the volume, or make the claim again.", names, mismatch)}
	}
	return nil
}

// formerVolumeWaits is for an unbound claim that was made again, and that no provisioner serves.
func (f *facts) formerVolumeWaits(claim *corev1.PersistentVolumeClaim) *Finding {
	volume := f.released()[cluster.Key{Namespace: claim.Namespace, Name: claim.Name}]
	if volume == nil || pins.Provisions(f.view.Classes[storagehelpers.GetPersistentVolumeClaimClass(claim)]) ||
		pins.Mismatch(volume, claim) != "" || len(f.nodes.reaching(volume)) == 0 {
		return nil
	}
	return rebind(volume, claim, fmt.Sprintf("Claim %s is not bound. Volume %s would suit it, but", claim.Name, volume.Name))
}

// rebind reserves the volume for the claim. Clearing the whole claimRef would offer its data to any claim.
func rebind(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim, subject string) *Finding {
	finding := &Finding{Reason: ReasonVolumeReleased, Message: fmt.Sprintf("%s is Released: its claimRef still refers to the deleted claim %s.", subject, cluster.ClaimOf(volume))}
	if volume.DeletionTimestamp != nil || volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		finding.Message += " It is being deleted, or its policy is Delete, so its disk may be gone."
		return finding
	}
	finding.Message += " If the old data is meant for this claim, point the claimRef at it."
	finding.Command = terminal.Command("kubectl", "patch", "pv", volume.Name, "--type=merge", "-p",
		fmt.Sprintf(`{"spec":{"claimRef":{"namespace":%q,"name":%q,"uid":null,"resourceVersion":null}}}`, claim.Namespace, claim.Name))
	return finding
}

// failureLife is twice the longest backoff of a CSI provisioner.
const failureLife = 10 * time.Minute

// notProvisioned looks at a claim that names no volume. The flags say whether the pod has waited long
// enough to blame a driver that is not registered, and one that has said nothing.
func (f *facts) notProvisioned(claim *corev1.PersistentVolumeClaim, blameAbsence, blameSilence bool) *Finding {
	class := f.view.Classes[storagehelpers.GetPersistentVolumeClaimClass(claim)]
	if !pins.Provisions(class) {
		return nil
	}
	// The annotation has the CSI driver that serves an in-tree class.
	provisioner := cmp.Or(claim.Annotations[storagehelpers.AnnStorageProvisioner], claim.Annotations[storagehelpers.AnnBetaStorageProvisioner], class.Provisioner)
	asked := !waitsForConsumer(class) || f.view.Nodes[claim.Annotations[pins.SelectedNode]] != nil
	failures := f.events().On("PersistentVolumeClaim", cluster.Key{Namespace: claim.Namespace, Name: claim.Name}, claim.UID)
	waits := fmt.Sprintf("Claim %s waits for provisioner %s of storage class %s", claim.Name, provisioner, class.Name)
	var controller lead
	if len(f.driverPods()[provisioner][cluster.Provisioner]) > 0 {
		controller = f.controllerOf(provisioner, cluster.Provisioner)
	} else if strings.Contains(provisioner, "/") {
		controller = once(f.controllers, role{driver: provisioner}, func() lead {
			return f.downOrLog("Provisioner "+provisioner, "the provisioner", dependencies.Provisioners(f.view, provisioner))
		})
	}
	switch selected := claim.Annotations[pins.SelectedNode]; {
	case len(failures) > 0 && (asked || f.now.Sub(failures[0].LastTimestamp.Time) < failureLife):
		// A provisioner that fails for a node may clear the annotation, and then only its words tell which.
		nodes := append([]string{selected}, strings.FieldsFunc(failures[0].Message, func(r rune) bool { return strings.ContainsRune(` "':,`, r) })...)
		finding := &Finding{Reason: ReasonProvisioningFailing, Message: sentences(waits+", which fails.", quoting("It", failures[0].Message))}
		return finding.with(cmp.Or(f.choseNodeWithout(provisioner, claim, nodes...), f.goOn(failures[0].Message, nil, "", create, controller)))
	case !asked:
	// Only the names of CSI drivers have no slash.
	case blameAbsence && len(f.view.CSINodes) > 0 && !f.drivers()[provisioner] && !strings.Contains(provisioner, "/"):
		return &Finding{Reason: ReasonProvisionerMissing, Message: waits + ", and no node has that driver. Install it; a new node would not help.", Command: f.nodes.installer(provisioner)}
	case blameAbsence && f.choseNodeWithout(provisioner, claim, selected) != (lead{}):
		return (&Finding{Reason: ReasonDriverMissing, Message: waits + "."}).with(f.choseNodeWithout(provisioner, claim, selected))
	case blameSilence:
		finding := &Finding{Reason: ReasonProvisionerSilent, Message: waits + ", which has neither made a volume nor reported an error."}
		return finding.with(cmp.Or(controller, lead{message: "Check that it is installed and runs."}))
	}
	return nil
}

// choseNodeWithout finds the first of the names that is a node which, unlike others, lacks the driver.
func (f *facts) choseNodeWithout(driver string, claim *corev1.PersistentVolumeClaim, names ...string) lead {
	for _, name := range names {
		node := f.view.Nodes[name]
		if node == nil || !f.drivers()[driver] || f.view.CSINodes[name] != nil && !f.unregistered(driver, name) {
			continue
		}
		why, orElse := f.whyUnregistered(driver, node, false), "If the driver cannot run there, keep the pod off that node with a node selector"
		if claim.Annotations[pins.SelectedNode] == name {
			orElse += fmt.Sprintf(", and then run `%s`", chooseAgain(claim))
		}
		return lead{sentences(fmt.Sprintf("Driver %s is not registered on node %s, which the scheduler chose for the claim, though it is on others.", driver, name),
			why.message, orElse+"."), why.command}
	}
	return lead{}
}

func chooseAgain(claim *corev1.PersistentVolumeClaim) string {
	return terminal.Command("kubectl", "annotate", "pvc", claim.Name, "-n", claim.Namespace, pins.SelectedNode+"-")
}
