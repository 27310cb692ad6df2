package pins

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/terminal"
)

// stranded is a volume that no node can use. Its methods word each possible answer.
type stranded struct {
	claimInfo
	// lost starts with the nodes of the pins. It is nil if the cause is a retired key.
	lost []NodeRef
	// outages tell a Node that stays from one that is gone.
	outages *liveness.Index
}

// fate says what became of a node that the rules do not see.
func fate(outages *liveness.Index, ref NodeRef) string {
	if outage := outages.Find(ref.Label, ref.Value); outage != nil && !outage.NodeDeleted() {
		return "whose machine is off"
	}
	return "which is gone"
}

// identifiesNode is false if all that is known is a custom label that no node has.
func (s stranded) identifiesNode() bool {
	return s.wipe != nil || slices.ContainsFunc(s.lost, func(ref NodeRef) bool { return !ref.custom() })
}

// repair starts every message with the cause.
func (s stranded) repair(action Action, reason, consequence string) Repair {
	repair := Repair{Action: action, Reason: reason, Claim: s.key(), Volume: s.volume.Name, Lost: s.lost, Wipe: s.wipe, Decided: s.onLoss.onVolume}
	var cause string
	switch {
	case s.wipe != nil:
		cause, consequence = s.wipe.cause(), onLiveNode.Replace(consequence)
	case s.lost == nil:
		cause = "needs a retired failure-domain.beta.kubernetes.io label that no node carries"
	case !s.identifiesNode():
		cause = fmt.Sprintf("is pinned by the label %s=%s, which no node has", s.lost[0].Label, s.lost[0].Value)
	case s.lost[0].Label == "":
		cause = fmt.Sprintf("is pinned by matchFields to node %s, %s", repair.LostNodes(), fate(s.outages, s.lost[0]))
	default:
		cause = fmt.Sprintf("is pinned by %s to node %s, %s", s.lost[0].Label, repair.LostNodes(), fate(s.outages, s.lost[0]))
	}
	repair.Cause = fmt.Sprintf("Volume %s %s.", s.volume.Name, cause)
	repair.Message = repair.Cause + " " + consequence
	return repair
}

func (s stranded) report(reason, consequence, fix string) Repair {
	repair := s.repair(Report, reason, consequence)
	repair.Fix = fix
	return repair
}

// undecided is a report that a person can end by giving the data up. Its command, for the whole replica, is added later.
func (s stranded) undecided(reason, consequence, decision string) Repair {
	repair := s.repair(Report, reason, consequence)
	repair.Decision = decision
	return repair
}

// manifestEdit says how a volume's manifest must change to match a rewrite.
func manifestEdit(affinity *corev1.VolumeNodeAffinity) string {
	if affinity == nil {
		return "remove spec.nodeAffinity"
	}
	return "set spec.nodeAffinity to " + EncodeAffinity(affinity)
}

// ManifestAdvice says what to change in the manifest of a volume that gets this affinity. It is empty if there is no manifest.
func ManifestAdvice(volume *corev1.PersistentVolume, affinity *corev1.VolumeNodeAffinity) string {
	if deployTool(volume) == "" && !metav1.HasAnnotation(volume.ObjectMeta, corev1.LastAppliedConfigAnnotation) {
		return ""
	}
	return fmt.Sprintf("In the volume's manifest, %s, or applying it again fails on that immutable field.", manifestEdit(affinity))
}

func (s stranded) rewriteTo(affinity *corev1.VolumeNodeAffinity, reason, consequence string) Repair {
	repair := s.repair(RewriteAffinity, reason, consequence)
	repair.NodeAffinity = affinity
	if repair.ManifestAdvice = ManifestAdvice(s.volume, affinity); repair.ManifestAdvice != "" {
		repair.Message += " " + repair.ManifestAdvice
	}
	return repair
}

func (s stranded) dropPins(affinity *corev1.VolumeNodeAffinity) Repair {
	if s.driver.place == zonal {
		return s.rewriteTo(affinity, ReasonNodeGone, "The disk is not on that node, so the pin can be dropped and the zone kept.")
	}
	return s.rewriteTo(affinity, ReasonNodeGone, "Its data is not on that node, so the pin can be dropped.")
}

func (s stranded) renameKeys(affinity *corev1.VolumeNodeAffinity) Repair {
	return s.rewriteTo(affinity, ReasonRetiredKey, "The current topology.kubernetes.io label can take its place.")
}

// volumeFate says what becomes of the volume when its claim is given up.
func (s stranded) volumeFate() string {
	switch {
	case s.volume.DeletionTimestamp != nil && (s.volume.Spec.Local != nil || s.volume.Spec.HostPath != nil):
		return "the volume object goes with the Node that owned it, its disk is left as it is, Unmoor makes it again as Retain or prints the command for that"
	case s.volume.DeletionTimestamp != nil:
		return "the volume object goes with the Node that owned it and is made again, to be kept as Retain"
	}
	return "the volume is kept as Retain"
}

func (s stranded) releaseClaim(successor *Successor) Repair {
	outcome := fmt.Sprintf("pod %s gets a new, empty one", successor.Pod)
	if successor.DeletePod {
		outcome = fmt.Sprintf("so are pod %s and its other claims. The operator then copies a new instance from a peer", successor.Pod)
	}
	repair := s.repair(ReleaseClaim, ReasonNodeGone, fmt.Sprintf(
		"%s=%s lets its data go: %s, claim %s is deleted, and %s.", OnNodeLoss, s.onLoss.giveUp, s.volumeFate(), s.key(), outcome))
	repair.Successor = successor
	return repair
}

func (s stranded) recreateClaim() Repair {
	return s.repair(RecreateClaim, ReasonNodeGone, fmt.Sprintf(
		"%s=recreate marks its data as a cache: %s, and claim %s is deleted and made again, empty.", OnNodeLoss, s.volumeFate(), s.key()))
}

// held words a repair that waits.
func (s stranded) held(waiting Repair, hold, why string) Repair {
	report := s.undecided(hold, why, s.onLoss.giveUp)
	report.Held, report.Successor = waiting.Action, waiting.Successor
	return report
}

const orDecide = "or until you decide by annotating the volume itself."

func (s stranded) tooFewPeers(waiting Repair, c census) Repair {
	pod, owner := waiting.Successor.Pod, waiting.Successor.Owner.Name
	var why string
	switch {
	case c.replicas == 1:
		why = fmt.Sprintf("Pod %s is the only replica of %s, so nothing could refill a new, empty volume. If the data is a cache, set %s=recreate on the class. "+
			"Otherwise the pod waits until the node is back, %s", pod, owner, OnNodeLoss, orDecide)
	case c.peers == 0:
		why = fmt.Sprintf("No other replica of %s is Ready with data from before the loss, so nothing could refill pod %s. It waits until one is, %s", owner, pod, orDecide)
	default:
		why = fmt.Sprintf("Of the %d replicas of %s, %d would start or have started empty, and could outvote the %d Ready with data from before the loss. "+
			"Pod %s waits until more are, %s", c.replicas, owner, c.lacking, c.peers, pod, orDecide)
	}
	return s.held(waiting, HoldAllReplicasLost, why)
}

// noPrimary offers no command: this instance may be the primary, with writes that no other has.
func (s stranded) noPrimary(waiting Repair) Repair {
	why := fmt.Sprintf("No other instance of %s is a Ready primary, and CloudNativePG copies a new instance only from one. "+
		"Pod %s keeps its claims until the operator has failed over. If it cannot, bring a node back, or restore from a backup.",
		waiting.Successor.Owner.Name, waiting.Successor.Pod)
	if s.onLoss.onVolume {
		return s.report(ReasonNotRecreated, why, "")
	}
	report := s.held(waiting, HoldAllReplicasLost, why)
	report.Decision = ""
	return report
}

func (s stranded) noInstanceToCopy() Repair {
	return s.report(ReasonNotRecreated,
		"Its data may be given up, but its operator makes a new instance only from a peer, and there is none. Bring the node back, or restore from a backup.", "")
}

func (s stranded) claimMustStay(claim string, successor *Successor) Repair {
	return s.report(ReasonOperatorStep, fmt.Sprintf(
		"CloudNativePG replaces instance %s only once all its claims are gone, and claim %s is not Unmoor's to release. "+
			"Destroy the instance yourself, which deletes that claim too.", successor.Pod, claim),
		terminal.Command("kubectl", "cnpg", "destroy", successor.Owner.Name, fmt.Sprint(successor.Ordinal), "-n", s.claim.Namespace))
}

func (s stranded) otherClaimIgnored(claim, pod string) Repair {
	return s.report(ReasonLocalData, fmt.Sprintf(
		"Pod %s has lost claim %s too, which has %s=ignore on itself, its volume or its class. A pod's lost claims are replaced together or not at all: "+
			"bring the node back, or remove that annotation.", pod, claim, OnNodeLoss), "")
}

// waitsForOtherClaim shares the other claim's hold, if it has one.
func (s stranded) waitsForOtherClaim(waiting, other Repair, pod string) Repair {
	why := fmt.Sprintf("Pod %s has lost claim %s too, which cannot be replaced yet (%s). A pod's lost claims are replaced together or not at all.", pod, other.Claim.Name, other.Reason)
	report := s.undecided(ReasonLocalData, why, s.onLoss.giveUp)
	if other.Held != "" {
		report = s.held(waiting, other.Reason, why)
	}
	if other.Decision == "" {
		report.Decision = ""
	}
	return report
}

func (s stranded) localData() Repair {
	return s.undecided(ReasonLocalData,
		"Its data was on that node. Bring the node back, or give the data up with the annotation "+OnNodeLoss+"=release on the volume. "+
			"On its class, that applies whenever other replicas can refill it.", Release)
}

// localCache is localData for a claim that no owner would make again.
func (s stranded) localCache() Repair {
	return s.undecided(ReasonLocalData,
		"Its data was on that node. Bring the node back, or give the data up and get the same claim again, empty, with the annotation "+OnNodeLoss+"=recreate on the volume or its class.",
		Recreate)
}

func (s stranded) redisData(decision string) Repair {
	reason := ReasonOperatorStep
	if s.onLoss.giveUp == "" {
		reason = ReasonLocalData
	}
	return s.undecided(reason, fmt.Sprintf(
		"Its data was on that node. A Redis or Valkey primary that starts empty empties its replicas, so no standing annotation gives up claim %s. "+
			"Bring the node back, or make sure that another replica is the primary and then decide by annotating the volume itself.", s.key()), decision)
}

func (s stranded) cannotBeKept(decision string) Repair {
	return s.undecided(ReasonManagedElsewhere, fmt.Sprintf(
		"%s owns it and would set it back from Retain, which destroys the old data once its claim is gone. Set persistentVolumeReclaimPolicy to Retain "+
			"in its manifest and apply that, or accept the loss by annotating the volume itself.", deployTool(s.volume)), decision)
}

func (s stranded) labelMayBeMissing() Repair {
	return s.undecided(ReasonLocalData,
		"Nothing records its node's name, so that node may live and only lack the label. Label it again or, if it is gone, give the data up by annotating the volume itself.",
		s.onLoss.giveUp)
}

func (s stranded) leftToOperator(step operatorStep) Repair {
	reason := ReasonOperatorStep
	if s.onLoss.giveUp == "" {
		reason = ReasonLocalData
	}
	report := s.report(reason, "Its data was on that node. "+step.advice+s.standingNote(), step.command)
	report.LeftToOperator = true
	return report
}

func (s stranded) awaitsPod(operator string) Repair {
	return s.report(ReasonNotRecreated, fmt.Sprintf(
		"Its data may be given up, but no pod of %s uses the claim. It is released once one waits for it.", operator), "")
}

// unknownDriver gives no command: most pinned volumes are node-local, and unpinning one hides the loss.
func (s stranded) unknownDriver() Repair {
	return s.report(ReasonUnknownDriver, fmt.Sprintf(
		"Unmoor does not know where driver %s keeps data; a pin usually means on the node. If so, bring the node back, or set the annotation %s to release "+
			"on the volume or its class. Set it to unpin only if the driver's documentation says that any node can reach the data.",
		driverName(s.volume), OnNodeLoss), "")
}

func (s stranded) mayBeWhole() Repair {
	return s.report(ReasonUnknownDriver, fmt.Sprintf(
		"Driver %s may still have the data elsewhere, so a class cannot give it up. Ask the driver: if other nodes can reach the data, set the annotation %s "+
			"to unpin; if it is lost, set it to release on the volume itself.%s", driverName(s.volume), OnNodeLoss, s.standingNote()), "")
}

// standingNote is for a report that advises a decision and gives no command for it.
func (s stranded) standingNote() string {
	if s.volume.Annotations[SeenWhileWell] == "" {
		return ""
	}
	return " The value on the volume dates from before this loss: it counts as your decision only once you remove the annotation " + SeenWhileWell + "."
}

func (s stranded) unsafeToReplace() Repair {
	return s.report(ReasonUnsafeToReplace, fmt.Sprintf(
		"Changing that can take deleting the PersistentVolume object, at which driver %s may %s, even under Retain. Do not delete it: "+
			"give a node the label that it asks for, or recover the data with the driver's tools.", driverName(s.volume), s.driver.onDelete), "")
}

func (s stranded) pinIsOnlyFence() Repair {
	return s.report(ReasonPinIsOnlyFence,
		"Its data is whole, but nothing except the pin keeps a second node from writing beside that machine, which may still run. Once you know that the machine is off, unpin it.",
		annotateCommand(Unpin, []string{s.volume.Name}))
}

func (s stranded) pinNotEnforced() Repair {
	return s.report(ReasonPinNotEnforced,
		"The scheduler ignores matchFields on a volume, so its pod can start on another node without its data. Stop the pod until the node is back, or replace the claim.", "")
}

func (s stranded) pinMismatch(node *corev1.Node) Repair {
	pin := s.lost[0]
	if i := slices.IndexFunc(s.lost, func(ref NodeRef) bool { return ref.Label != "" && ref.Value == node.Name }); i >= 0 {
		pin = s.lost[i]
	}
	repair := s.report(ReasonPinMismatch, "", "")
	found, advice := "lacks that label", "If it is the volume's node, label it."
	if value, labelled := node.Labels[pin.Label]; labelled {
		found, advice = "has the value "+value, "If it is the volume's node, make the two agree: by the kubelet's --hostname-override or the label, or by a new PersistentVolume for the same data."
	} else if pin.Label != corev1.LabelHostname {
		repair.Fix = terminal.Command("kubectl", "label", "node", node.Name, pin.Label+"="+pin.Value)
	}
	repair.Message = fmt.Sprintf("Volume %s asks for the label %s=%s, which no node has. Node %s, which the volume or its claim names, exists and %s, so nothing is given up. %s",
		s.volume.Name, pin.Label, pin.Value, node.Name, found, advice)
	return repair
}

func (s stranded) zoneUnknown() Repair {
	return s.report(ReasonZoneUnknown,
		"It is a zonal disk, and without the pin nothing would keep its pod in the disk's zone. Look that zone up, and give it to the volume as the label "+
			corev1.LabelTopologyZone+".", "")
}

func (s stranded) managedElsewhere(tool string, affinity *corev1.VolumeNodeAffinity) Repair {
	steps := fmt.Sprintf("In Git, %s; then set the annotation %s=unpin so that Unmoor replaces the volume. Syncs fail on that immutable field until it has.",
		manifestEdit(affinity), OnNodeLoss)
	if tool == helm {
		steps = fmt.Sprintf("First set the annotation %s=unpin, and wait until Unmoor has replaced the volume. Then, in the chart or its values, %s, and upgrade; "+
			"an upgrade in between fails on the immutable field. Helm 4 needs --force-conflicts whenever it later changes the volume.", OnNodeLoss, manifestEdit(affinity))
	}
	return s.report(ReasonManagedElsewhere, tool+" owns it and would put the pin back. "+steps, annotateCommand(Unpin, []string{s.volume.Name}))
}

func (s stranded) pinReturned(marked ...string) Repair {
	return s.report(ReasonPinReturned,
		"Unmoor removed this pin once and something put it back. Correct that writer, then remove the annotation "+RemovedAffinity+" to allow another repair.",
		terminal.Command(slices.Concat([]string{"kubectl", "annotate"}, marked, []string{RemovedAffinity + "-"})...))
}

func (s stranded) notRecreated() Repair {
	return s.undecided(ReasonNotRecreated, fmt.Sprintf(
		"Its data may be given up, but no owner that Unmoor knows would make claim %s again. With the annotation %s=recreate Unmoor does, empty.", s.key(), OnNodeLoss),
		Recreate)
}

func (s stranded) invalidAnnotation() Repair {
	return s.report(ReasonInvalidAnnotation, s.onLoss.invalidMessage(), "")
}

func (s stranded) beingDeleted() Repair {
	return s.report(ReasonVolumeDeleting,
		"Someone has deleted it, and it stays only until its claim goes. Unmoor does not bring a deleted volume back: replace it by hand to keep the data.", "")
}
