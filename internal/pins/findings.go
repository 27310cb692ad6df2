package pins

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// finding is a volume that no node can use. Its methods word each possible answer.
type finding struct {
	subject
	// lost is nil if the cause is a retired key.
	lost []NodeRef
}

// repair starts every message with the cause.
func (f finding) repair(action Action, reason, consequence string) Repair {
	repair := Repair{Action: action, Reason: reason, Claim: f.key(), Volume: f.volume.Name, Lost: f.lost}
	cause := "needs a retired failure-domain.beta.kubernetes.io label that no node carries"
	if f.lost != nil {
		cause = fmt.Sprintf("is pinned by %s to node %s, which is gone", f.lost[0].Label, repair.LostNodes())
	}
	repair.Message = fmt.Sprintf("Volume %s %s. %s", f.volume.Name, cause, consequence)
	return repair
}

func (f finding) report(reason, consequence, fix string) Repair {
	repair := f.repair(Report, reason, consequence)
	repair.Fix = fix
	return repair
}

func (f finding) annotate(wish string) string {
	return fmt.Sprintf("kubectl annotate --overwrite pv %s %s=%s", f.volume.Name, OnNodeLoss, wish)
}

func (f finding) dropPins(affinity *corev1.VolumeNodeAffinity) Repair {
	consequence := "Its data is not on that node, so the pin can be dropped."
	if f.driver.place == zonal {
		consequence = "The disk is not on that node, so the pin can be dropped and the zone kept."
	}
	repair := f.repair(RewriteAffinity, ReasonNodeGone, consequence)
	repair.NodeAffinity = affinity
	return repair
}

func (f finding) renameKeys(affinity *corev1.VolumeNodeAffinity) Repair {
	repair := f.repair(RewriteAffinity, ReasonRetiredKey, "The current topology.kubernetes.io label can take its place.")
	repair.NodeAffinity = affinity
	return repair
}

func (f finding) releaseClaim(successor *Successor) Repair {
	repair := f.repair(ReleaseClaim, ReasonNodeGone, fmt.Sprintf(
		"%s=release lets its data go: the volume is kept as Retain, claim %s is deleted, and pod %s gets a new, empty one.",
		OnNodeLoss, f.key(), successor.Pod))
	repair.Successor = successor
	return repair
}

func (f finding) localData() Repair {
	return f.report(ReasonLocalData,
		"Its data was on that node. Bring the node back, or give the data up with the annotation "+OnNodeLoss+"=release on the volume or its class.",
		f.annotate(release))
}

func (f finding) unknownDriver() Repair {
	return f.report(ReasonUnknownDriver, fmt.Sprintf(
		"Unmoor does not know where driver %s keeps data. If any node can reach it, set the annotation %s=unpin on the volume or its class; to give it up, set release.",
		driverName(f.volume), OnNodeLoss),
		f.annotate(unpin))
}

func (f finding) zoneUnknown() Repair {
	return f.report(ReasonZoneUnknown,
		"It is a zonal disk, and without the pin nothing would keep its pod in the disk's zone. Label the volume with that zone.",
		fmt.Sprintf("kubectl label pv %s %s=ZONE", f.volume.Name, corev1.LabelTopologyZone))
}

func (f finding) managedElsewhere(tool string, affinity *corev1.VolumeNodeAffinity) Repair {
	change := "remove spec.nodeAffinity"
	if affinity != nil {
		change = "set spec.nodeAffinity to " + EncodeAffinity(affinity)
	}
	return f.report(ReasonManagedElsewhere, fmt.Sprintf(
		"%s owns it and would put the pin back. In Git, %s; then set the annotation %s=unpin so that Unmoor replaces the volume.",
		tool, change, OnNodeLoss),
		f.annotate(unpin))
}

func (f finding) pinReturned(marked string) Repair {
	return f.report(ReasonPinReturned,
		"Unmoor removed this pin once and something put it back. Correct that writer, then remove the annotation "+RemovedAffinity+" to allow another repair.",
		fmt.Sprintf("kubectl annotate %s %s-", marked, RemovedAffinity))
}

func (f finding) notRecreated() Repair {
	return f.report(ReasonNotRecreated, fmt.Sprintf(
		"Its data may be given up, but no StatefulSet or waiting pod's ephemeral volume would make a new claim. Set the volume to Retain, then delete claim %s and create it again yourself.", f.key()),
		fmt.Sprintf(`kubectl patch pv %s -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}' && kubectl delete pvc %s -n %s`, f.volume.Name, f.claim.Name, f.claim.Namespace))
}

func (f finding) machineRunning(machine string) Repair {
	return f.report(ReasonMachineRunning, fmt.Sprintf(
		"Its claim is not released while machine %s still runs and may hold the data. Restart its kubelet or terminate it.", machine), "")
}

func (f finding) disabled(action Action) Repair {
	return f.report(ReasonActionDisabled, fmt.Sprintf("%s would repair it, but that action is switched off.", action), "")
}

func (f finding) invalidAnnotation() Repair {
	return f.report(ReasonInvalidAnnotation, f.wishes.complaint(), "")
}

func (f finding) beingDeleted() Repair {
	return f.report(ReasonVolumeDeleting,
		"Someone has deleted it, and it stays only until its claim goes. Unmoor does not bring a deleted volume back: replace it by hand to keep the data.", "")
}
