package fix

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// preview words the plan for the person who has to agree to it.
func (j *job) preview(out io.Writer, view *cluster.View, p plan, missing []*crd) {
	var lines []string
	for _, definition := range missing {
		lines = append(lines, fmt.Sprintf("Install the CustomResourceDefinition %s, whose records let interrupted work be finished.", definition.Name))
	}
	switch {
	case j.node == "":
		terminal.List(out, fmt.Sprintf("For pod %s:", j.pods[0].Key), slices.Concat(lines, j.changes(p)))
		return
	case j.outage == nil:
		terminal.List(out, fmt.Sprintf("For node %s:", j.node), []string{"Its kubelet answers, so its machine is not off. Remove Unmoor's out-of-service taint, so that pods can run there again."})
		return
	}
	check := "Look at its power switch, its management controller or its hypervisor."
	if command := clouds.PowerCommand(j.outage.Spec.ProviderID); command != "" {
		check = "To check, run: " + command
	}
	terminal.List(out, fmt.Sprintf("Node %s is %s. %s", j.node, j.outage.Status.State, j.outage.Status.Evidence), []string{
		"Go on only if its machine is off, and not hibernated. One that is merely cut off goes on writing beside the new pods, which corrupts data. " + check,
	})
	lines = append(lines, fmt.Sprintf("Record in NodeOutage %s that you confirm that the machine is off. That ends if its kubelet sends a heartbeat.", j.outage.Name))
	terminal.List(out, fmt.Sprintf("For node %s:", j.node), slices.Concat(lines, j.changes(p)))
	var fates []string
	for _, pod := range j.pods {
		if !p.staysDown(pod) {
			fates = append(fates, fmt.Sprintf("Pod %s %s.", pod.Key, j.fate(p, pod)))
		}
	}
	terminal.List(out, "Its pods with claims:", append(fates, j.describeObstacles(view, p)...))
	terminal.List(out, "Note:", j.notes(view, p))
}

func (j *job) fate(p plan, pod *cluster.Pod) string {
	switch {
	case pod.NodeName == j.node && pod.Owner == nil:
		return "is deleted, and has no owner to make it again"
	case slices.ContainsFunc(p.actions, func(decision recovery.Decision) bool {
		return decision.Action.GivesUpData() && mountsAny(pod, decision.Claim)
	}):
		return "starts on another node with a new, empty claim"
	case slices.ContainsFunc(pod.ClaimKeys(), func(claim cluster.Key) bool { return pins.EmptyZone(p.decisions.Usable, claim) != "" }):
		return "keeps its data, and waits for a node in its disk's zone"
	}
	return "starts on another node with its data"
}

func (j *job) changes(p plan) (lines []string) {
	for _, volume := range slices.Sorted(maps.Keys(p.annotations)) {
		lines = append(lines, fmt.Sprintf("Annotate volume %s with %s=%s, as your decision. It stays there, unless this command stops before it has been acted on.", volume, pins.OnNodeLoss, p.annotations[volume]))
	}
	for _, action := range pins.Actions {
		for _, decision := range p.actions {
			if decision.Action == action {
				lines = append(lines, j.describe(decision))
			}
		}
	}
	for _, record := range p.open {
		lines = append(lines, fmt.Sprintf("Finish VolumeRepair %s, a %s of claim %s.", record.Name, record.Spec.Action, record.Spec.Claim.Key()))
	}
	switch {
	case !p.hasWork() && j.node == "":
		lines = append(lines, fmt.Sprintf("Nothing is left to repair, so only wait for the pod. `%s` says why it waits.", explainCommand(j.pods[0])))
	case p.hasWork() && j.controlled && !j.dryRun:
		lines = append(lines, fmt.Sprintf("The controller in namespace %s makes the repairs, with its own waiting times and limits. This command follows them.", j.controller.Namespace))
	}
	return lines
}

func (j *job) describe(decision recovery.Decision) string {
	text := strings.TrimSpace(fmt.Sprintf("%s: %s %s", decision.Action, decision.Message, decision.Wait.Message))
	switch {
	case decision.Action == pins.DetachVolume && j.settings.MachineIsOff:
		return text + " With --detach you confirm that the machine is off. If it still runs, it may go on writing beside the new pod."
	case decision.Action.GivesUpData() && len(decision.Lost) > 0 && decision.Lost[0].IsZone():
		return text + " Unmoor cannot tell a zone that is gone from one whose pool is merely at zero: there the disk is whole, and a new node is all that the pod needs. " +
			"Once the zone has a node again, this brings the old data back: " + terminal.Command("unmoor", "restore", decision.Volume)
	case decision.Action == pins.RewriteAffinity && decision.Lost != nil:
		return text + " For that, the PersistentVolume object usually has to be deleted and created again. The disk and its data are not touched."
	case decision.Action == pins.TaintOutOfService && !j.controlled:
		return text + " " + liftAdvice(decision.Node)
	}
	return text
}

func (j *job) describeObstacles(view *cluster.View, p plan) (lines []string) {
	for _, o := range p.obstacles {
		text := o.Message + j.hint(view, o)
		if j.node != "" {
			text = fmt.Sprintf("Pod %s stays down. %s", o.pod.Key, text)
		}
		lines = append(lines, text)
	}
	return lines
}

// hint names the flags that would get a pod past its obstacle or, if there are none, the obstacle's own command.
func (j *job) hint(view *cluster.View, o obstacle) (text string) {
	offer := func(purpose, flag string, more Consent) {
		_, d := j.annotate(view, more)
		switch decision, found := d.AboutVolume(o.Claim); {
		case o.Node != "" || !found || !j.permits(decision, more):
		case j.node == "":
			text += fmt.Sprintf(" %s, pass %s.", purpose, flag)
		default:
			text += fmt.Sprintf(" %s, run this command with %s, or afterwards: %s", purpose, flag, terminal.Command("unmoor", "fix", o.pod.Name, "-n", o.pod.Namespace, flag))
		}
	}
	if o.Action.GivesUpData() && j.controlled && !j.dryRun {
		text = " An annotation allows that, so the controller does it without this command."
	}
	offer("For a new, empty claim", "--give-up-data", Consent{GiveUpData: true, Unpin: j.consent.Unpin})
	offer("Only if you know that it is safe to use from another node", "--unpin", Consent{Unpin: true})
	switch {
	case o.Action != pins.Report && j.dryRun:
		text += fmt.Sprintf(" The controller in namespace %s runs with --dry-run, and will not make this repair. Turn that off, or scale it to zero.", j.controller.Namespace)
	case o.Reason == pins.ReasonActionDisabled:
		text += fmt.Sprintf(" The controller in namespace %s will not make this repair. Change its flags, or scale it to zero.", j.controller.Namespace)
	case o.Fix != "" && (text == "" || strings.HasPrefix(o.Fix, terminal.Command("unmoor"))):
		return text + " Run: " + o.Fix
	}
	if j.node == "" && o.Node != "" && view.Nodes[o.Node] == nil && o.Reason != pins.ReasonMachineRunning {
		text += " If you know that the machine is off, pass --detach."
	}
	return text
}

// notes are worth knowing, and stop nothing.
func (j *job) notes(view *cluster.View, p plan) (lines []string) {
	for _, decision := range p.decisions.All {
		waitedFor := slices.ContainsFunc(j.pods, func(pod *cluster.Pod) bool { return mountsAny(pod, decision.Claim) })
		switch {
		case leftToKubernetes(decision) && j.node == "" && decision.Reason != pins.ReasonClaimExcluded:
			lines = append(lines, decision.Message+" Kubernetes detaches it about seven minutes after the Node's deletion. If the machine is off, pass --detach.")
		case leftToKubernetes(decision), !waitedFor && decision.Action == pins.Report, !waitedFor && decision.Action.GivesUpData() && j.controlled:
			lines = append(lines, decision.Message)
		}
	}
	for _, pod := range j.pods {
		for _, key := range pod.ClaimKeys() {
			if claim := view.Claims[key]; claim != nil && claim.DeletionTimestamp == nil && !pins.Considers(view, claim, pins.Policy{}) {
				lines = append(lines, fmt.Sprintf("Claim %s is left alone, since it, its volume or its class has %s=ignore.", key, pins.OnNodeLoss))
			} else if zone := pins.EmptyZone(p.decisions.Usable, key); zone != "" && (!j.consent.GiveUpData || j.node != "") {
				lines = append(lines, fmt.Sprintf("The disk of claim %s is in zone %s, which has no usable node. Add one there. Only if the zone is gone, start the pod empty in another: %s",
					key, zone, terminal.Command("unmoor", "fix", pod.Name, "-n", pod.Namespace, "--give-up-data")))
			}
		}
	}
	return lines
}

func explainCommand(pod *cluster.Pod) string {
	return terminal.Command("unmoor", "explain", pod.Name, "-n", pod.Namespace)
}
