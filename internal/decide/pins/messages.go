package pins

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/terminal"
)

// stranded is a volume that no node can use. Its methods word each possible answer: what is wrong, then what to do.
type stranded struct {
	claimInfo
	// lost starts with the nodes of the pins. It is nil if the cause is a retired key.
	lost  []NodeRef
	rules *rules
}

// startEmpty ends a report whose command gives the data up.
const startEmpty = "give up the data and start the pod on a new, empty volume."

// fate says what became of a node that the rules do not see.
func (r *rules) fate(ref NodeRef) string {
	if outage := r.outages.Find(ref.Label, ref.Value); outage != nil && !outage.NodeDeleted() {
		return "whose machine is off"
	}
	return "which no longer exists"
}

// identifiesNode is false if all that is known is a custom label that no node has.
func (s stranded) identifiesNode() bool {
	return s.wipe != nil || slices.ContainsFunc(s.lost, func(ref NodeRef) bool { return !ref.custom() })
}

func (s stranded) lostZone() bool { return len(s.lost) > 0 && s.lost[0].IsZone() }

func (s stranded) cause() string {
	switch names := (Repair{Lost: s.lost}).LostNodes(); {
	case s.wipe != nil:
		return fmt.Sprintf(`is missing on its node %s, so pod %s cannot start there. The kubelet says: "%s"`, s.wipe.Pod.NodeName, s.wipe.Pod.Name, s.wipe.words)
	case s.lost == nil:
		return "needs a node with a retired failure-domain.beta.kubernetes.io label, and no node has one"
	case s.lostZone():
		return fmt.Sprintf("is a disk in zone %s, which has no usable node and was declared lost", names)
	case !s.identifiesNode():
		return fmt.Sprintf("can only be used on a node with the label %s=%s, and no node has it", s.lost[0].Label, s.lost[0].Value)
	case s.lost[0].Label == "":
		return fmt.Sprintf("belongs to node %s, %s", names, s.rules.fate(s.lost[0]))
	default:
		return fmt.Sprintf("can only be used on node %s, %s", names, s.rules.fate(s.lost[0]))
	}
}

// bringBack is the way out that loses nothing. It begins a sentence.
func (s stranded) bringBack() string {
	switch {
	case s.wipe != nil:
		return "Mount its disk again"
	case s.lostZone():
		return "Add a node in that zone"
	}
	return "Bring the node back"
}

// setting finds the object that has this value of OnNodeLoss.
func (s stranded) setting(value string) Setting {
	return settingsOf(s.rules.view, OnNodeLoss, s.claim, s.volume).with(value)
}

// DoesNotApply follows a setting in a message, and comes before the reason.
const DoesNotApply = " does not apply here. "

// unapplied says, before the reason for it, that a Release or Recreate is set and does nothing. It may return "".
func (s stranded) unapplied() string {
	if s.onLoss.giveUp == "" {
		return ""
	}
	return s.setting(s.onLoss.giveUp).String() + DoesNotApply
}

// repair starts every message with the cause.
func (s stranded) repair(action Action, reason, consequence string) Repair {
	cause := fmt.Sprintf("Volume %s %s.", s.volume.Name, s.cause())
	return Repair{
		Action: action, Reason: reason, Claim: s.key(), Volume: s.volume.Name, Lost: s.lost, Wipe: s.wipe, Decided: s.onLoss.onVolume,
		Cause: cause, Message: cause + " " + consequence,
	}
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

func (s stranded) rewriteTo(affinity *corev1.VolumeNodeAffinity) Repair {
	reason, consequence := ReasonNodeGone, "Its data is not on that node, so the node can be removed from its node affinity."
	switch {
	case s.lost == nil:
		reason, consequence = ReasonRetiredKey, "The current topology.kubernetes.io label can take its place."
	case s.driver.place == zonal:
		consequence = "It is a cloud disk, so its node affinity can be widened to its zone."
	}
	repair := s.repair(RewriteAffinity, reason, strings.TrimSpace(consequence+" "+ManifestAdvice(s.volume, affinity)))
	repair.NodeAffinity = affinity
	return repair
}

// volumeFate says what becomes of the volume when its claim is given up.
func (s stranded) volumeFate() string {
	if s.volume.DeletionTimestamp != nil {
		return "The old volume's object is deleted with its Node. Its disk is not touched, and Unmoor creates the object again as Retain, or prints the command for that."
	}
	return "The old volume is kept, as Retain."
}

func (s stranded) releaseClaim(successor *Successor) Repair {
	outcome := fmt.Sprintf("claim %s is deleted, and pod %s starts on a new, empty volume", s.key(), successor.Pod)
	if successor.DeletePod {
		outcome = fmt.Sprintf("claim %s is deleted with pod %s and its other claims, and the operator copies a new instance from the primary", s.key(), successor.Pod)
	}
	repair := s.repair(ReleaseClaim, ReasonNodeGone, fmt.Sprintf("As %s allows, %s. %s", s.setting(s.onLoss.giveUp), outcome, s.volumeFate()))
	repair.Successor = successor
	return repair
}

func (s stranded) recreateClaim() Repair {
	return s.repair(RecreateClaim, ReasonNodeGone, fmt.Sprintf(
		"As %s allows, claim %s is deleted and created again, empty. %s", s.setting(Recreate), s.key(), s.volumeFate()))
}

// held words a repair that waits.
func (s stranded) held(waiting Repair, hold, why string) Repair {
	report := s.undecided(hold, why, s.onLoss.giveUp)
	report.Held, report.Successor = waiting.Action, waiting.Successor
	return report
}

func (s stranded) tooFewPeers(waiting Repair, c census) Repair {
	var why string
	switch pod, owner := waiting.Successor.Pod, waiting.Successor.Owner.Name; {
	case c.replicas == 1:
		why = fmt.Sprintf("Pod %s is the only replica of %s, so nothing could refill an empty volume. For a cache, set the value to recreate", pod, owner)
	case c.peers == 0:
		why = fmt.Sprintf("No other replica of %s is Ready with data from before the loss, so nothing could refill pod %s until one is", owner, pod)
	default:
		why = fmt.Sprintf("Of the %d replicas of %s, %d would be empty and could outvote the %d Ready with data from before the loss, so pod %s waits until more are Ready",
			c.replicas, owner, c.lacking, c.peers, pod)
	}
	return s.held(waiting, HoldAllReplicasLost, fmt.Sprintf("%s%s. %s, or %s", s.unapplied(), why, s.bringBack(), startEmpty))
}

// noPrimary offers no command: this instance may be the primary, with writes that no other has.
func (s stranded) noPrimary(waiting Repair) Repair {
	why := fmt.Sprintf("%sNo other instance of %s is a Ready primary, and CloudNativePG copies a new instance only from one. "+
		"Pod %s keeps its claims until the operator has failed over. %s, or restore from a backup, only if it does not.",
		s.unapplied(), waiting.Successor.Owner.Name, waiting.Successor.Pod, s.bringBack())
	if s.onLoss.onVolume {
		return s.report(ReasonNotRecreated, why, "")
	}
	report := s.held(waiting, HoldAllReplicasLost, why)
	report.Decision = ""
	return report
}

func (s stranded) noInstanceToCopy() Repair {
	return s.report(ReasonNotRecreated, fmt.Sprintf(
		"%sCloudNativePG copies a new instance from another one, and there is none. %s, or restore from a backup.", s.unapplied(), s.bringBack()), "")
}

func (s stranded) claimMustStay(claim string, successor *Successor) Repair {
	return s.report(ReasonOperatorStep, fmt.Sprintf(
		"%sCloudNativePG replaces instance %s only once all its claims are gone, and Unmoor may not delete claim %s, which is intact or ignored. "+
			"Destroy the instance yourself, which deletes that claim too.", s.unapplied(), successor.Pod, claim),
		terminal.Command("kubectl", "cnpg", "destroy", successor.Owner.Name, fmt.Sprint(successor.Ordinal), "-n", s.claim.Namespace))
}

const allOrNone = "A pod's lost claims are replaced together or not at all."

func (s stranded) otherClaimIgnored(other claimInfo, pod string) Repair {
	return s.report(ReasonLocalData, fmt.Sprintf("%sPod %s has lost claim %s too, and %s keeps Unmoor from that one. %s %s, or remove that annotation.",
		s.unapplied(), pod, other.claim.Name, stranded{claimInfo: other, rules: s.rules}.setting(Ignore), allOrNone, s.bringBack()), "")
}

// waitsForOtherClaim shares the other claim's hold, if it has one.
func (s stranded) waitsForOtherClaim(waiting, other Repair, pod string) Repair {
	why := fmt.Sprintf("%sPod %s has lost claim %s too, which cannot be replaced yet (%s). %s", s.unapplied(), pod, other.Claim.Name, other.Reason, allOrNone)
	report := s.undecided(ReasonLocalData, why, s.onLoss.giveUp)
	if other.Held != "" {
		report = s.held(waiting, other.Reason, why)
	}
	if other.Decision == "" {
		report.Decision = ""
	}
	return report
}

func (s stranded) localData(decision string) Repair {
	when := "whenever other replicas can refill it"
	if decision == Recreate {
		when = "every time, which suits a cache"
	}
	return s.undecided(ReasonLocalData, fmt.Sprintf("Its data was on that node. %s, or %s With %s=%s on its StorageClass, Unmoor does that by itself %s.",
		s.bringBack(), startEmpty, OnNodeLoss, decision, when), decision)
}

// operatorReason is ReasonOperatorStep only if the operator is what keeps an annotation from applying.
func (s stranded) operatorReason() string {
	if s.onLoss.giveUp == "" {
		return ReasonLocalData
	}
	return ReasonOperatorStep
}

func (s stranded) redisData(decision string) Repair {
	return s.undecided(s.operatorReason(), fmt.Sprintf(
		"Its data was on that node. %sA Redis or Valkey primary that starts empty empties its replicas. %s, or make sure that another replica is the primary, then %s",
		s.unapplied(), s.bringBack(), startEmpty), decision)
}

func (s stranded) leftToOperator(step operatorStep) Repair {
	report := s.report(s.operatorReason(), "Its data was on that node. "+s.unapplied()+step.advice+s.standingNote(), step.command)
	report.LeftToOperator = true
	return report
}

func (s stranded) cannotBeKept(decision string) Repair {
	return s.undecided(ReasonManagedElsewhere, fmt.Sprintf(
		"%s%s manages the volume and would undo Retain, so the old data would be destroyed with the claim. "+
			"Set persistentVolumeReclaimPolicy to Retain in its manifest and apply that, or accept that risk and %s", s.unapplied(), deployTool(s.volume), startEmpty), decision)
}

func (s stranded) labelMayBeMissing() Repair {
	return s.undecided(ReasonLocalData,
		s.unapplied()+"Nothing records the node's name, so it may still exist and only lack the label. Label it again or, if it is gone, "+startEmpty, s.onLoss.giveUp)
}

func (s stranded) awaitsPod(operator string) Repair {
	return s.report(ReasonNotRecreated, fmt.Sprintf(
		"%s applies once a pod waits for claim %s, and %s has made none. If it should have, read that operator's log.", s.setting(s.onLoss.giveUp), s.key(), operator), "")
}

func (s stranded) notRecreated() Repair {
	return s.undecided(ReasonNotRecreated, fmt.Sprintf(
		"%sNo StatefulSet or known operator would create claim %s again. With the value recreate, Unmoor does so itself. %s, or %s",
		s.unapplied(), s.key(), s.bringBack(), startEmpty), Recreate)
}

// unknownDriver gives no command: most pinned volumes are node-local, and unpinning one hides the loss.
func (s stranded) unknownDriver() Repair {
	return s.report(ReasonUnknownDriver, fmt.Sprintf(
		"Unmoor does not know where driver %s keeps data; most likely it was on that node. %s, or annotate the volume %s=release to start the pod on a new, empty one. "+
			"Use the value unpin, which keeps the volume, only if the driver's documentation says that any node can reach the data.",
		driverName(s.volume), s.bringBack(), OnNodeLoss), "")
}

func (s stranded) mayBeWhole() Repair {
	return s.report(ReasonUnknownDriver, fmt.Sprintf(
		"%sDriver %s may have a copy of the data elsewhere: check with its tools. If other nodes can reach the data, annotate the volume %s=unpin. "+
			"If it is lost, use the value release, and the pod starts on a new, empty volume.%s", s.unapplied(), driverName(s.volume), OnNodeLoss, s.standingNote()), "")
}

// standingNote is for a report that advises a decision and gives no command for it.
func (s stranded) standingNote() string {
	if s.volume.Annotations[SeenWhileWell] == "" {
		return ""
	}
	return " The volume had its value before this outage, so remove its annotation " + SeenWhileWell + " too."
}

func (s stranded) unsafeToReplace() Repair {
	unapplied := s.unapplied()
	if s.onLoss.unpin {
		unapplied = s.setting(Unpin).String() + DoesNotApply
	}
	return s.report(ReasonUnsafeToReplace, fmt.Sprintf(
		"%sA repair could mean deleting the PersistentVolume object, and driver %s may then %s, even under Retain. Do not delete it: "+
			"give a node the label that its node affinity asks for, or recover the data with the driver's tools.", unapplied, driverName(s.volume), s.driver.onDelete), "")
}

func (s stranded) pinIsOnlyFence() Repair {
	return s.report(ReasonPinIsOnlyFence,
		"Its data is intact, but that machine may still run, and only the volume's node affinity keeps a second node from writing at the same time. "+
			"Once you know that the machine is off, let the volume move.", annotateCommand(Unpin, []string{s.volume.Name}))
}

func (s stranded) pinNotEnforced() Repair {
	return s.report(ReasonPinNotEnforced, fmt.Sprintf(
		"%sIts node affinity uses matchFields, which the scheduler ignores on a volume, so its pod can start on another node without the data. "+
			"Stop the pod until the node is back, or replace claim %s.", s.unapplied(), s.key()), "")
}

func (s stranded) pinMismatch(node *corev1.Node) Repair {
	pin := s.lost[0]
	if i := slices.IndexFunc(s.lost, func(ref NodeRef) bool { return ref.Label != "" && ref.Value == node.Name }); i >= 0 {
		pin = s.lost[i]
	}
	repair := s.report(ReasonPinMismatch, "", "")
	found, advice := "lacks that label", "label it"
	if value, labelled := node.Labels[pin.Label]; labelled {
		found, advice = "has the value "+value, "correct the label or the kubelet's --hostname-override, or create a new PersistentVolume for the same data"
	} else if pin.Label != corev1.LabelHostname {
		repair.Fix = terminal.Command("kubectl", "label", "node", node.Name, pin.Label+"="+pin.Value)
	}
	repair.Message = fmt.Sprintf("Volume %s can only be used on a node with the label %s=%s, and no node has it. Node %s, which the volume or its claim names, exists and %s, "+
		"so Unmoor does not take it for lost. %sIf it is the volume's node, %s.", s.volume.Name, pin.Label, pin.Value, node.Name, found, s.unapplied(), advice)
	return repair
}

func (s stranded) zoneUnknown() Repair {
	return s.report(ReasonZoneUnknown,
		"It is a cloud disk that names no zone, so without that node its pod could land in a zone that cannot attach it. Look up the disk's zone in the cloud, and label the volume "+
			corev1.LabelTopologyZone+"=ZONE.", "")
}

func (s stranded) managedElsewhere(tool string, affinity *corev1.VolumeNodeAffinity) Repair {
	steps := fmt.Sprintf("In Git, %s; then set the annotation %s=unpin so that Unmoor replaces the volume. Syncs fail on that immutable field until it has.",
		manifestEdit(affinity), OnNodeLoss)
	if tool == helm {
		steps = fmt.Sprintf("First set the annotation %s=unpin, and wait until Unmoor has replaced the volume. Then, in the chart or its values, %s, and upgrade; "+
			"an upgrade in between fails on the immutable field. Helm 4 needs --force-conflicts whenever it later changes the volume.", OnNodeLoss, manifestEdit(affinity))
	}
	return s.report(ReasonManagedElsewhere, "Its data is intact, but "+tool+" manages the volume and would undo a repair. "+steps, annotateCommand(Unpin, []string{s.volume.Name}))
}

func (s stranded) pinReturned(marked ...string) Repair {
	return s.report(ReasonPinReturned,
		"Unmoor has already removed that node from its node affinity once, and something put it back, such as a deploy tool or a restore. Stop that, then remove the annotation "+
			RemovedAffinity+" to allow another repair.", terminal.Command(slices.Concat([]string{"kubectl", "annotate"}, marked, []string{RemovedAffinity + "-"})...))
}

func (s stranded) invalidAnnotation() Repair {
	invalid := s.setting(s.onLoss.invalid).invalid()
	return s.report(ReasonInvalidAnnotation, invalid.Message, invalid.Command)
}

func (s stranded) beingDeleted() Repair {
	return s.report(ReasonVolumeDeleting, fmt.Sprintf(
		"Someone has deleted the volume, so Unmoor does not repair it, and it goes with claim %s. To keep the data, set its reclaim policy to Retain and create a new PersistentVolume for it.",
		s.key()), "")
}
