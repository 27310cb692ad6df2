package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// reviewPending corrects the planner's answer for a pod by what the planner does not read. It returns
// the pod's finding, or nil if the pod has no claim or is on its way.
func (f *facts) reviewPending(answer *plan.PodPlan) *Finding {
	pod := answer.Pod
	if pod.Gates != nil || pod.Deleting {
		return nil
	}
	since, waiting := WaitingSince(f.view, pod)
	repair := f.awaitedRepair(pod)
	finding := Finding{Since: since}
	if repair != nil && repair.Action == pins.Report && answer.Verdict == plan.Blocked && answer.Reason == plan.ReasonVolumeStranded {
		answer.Message, answer.Fix = repair.Message, repair.Fix
		return f.awaiting(repair).from(since)
	}
	if fault := f.claimFault(answer, f.overdue(since)); fault != nil {
		*answer = plan.PodPlan{Pod: pod, Verdict: plan.Blocked, Reason: fault.Reason, Message: fault.Message, Fix: fault.Command, AwaitsRepair: answer.AwaitsRepair}
		finding.Claims = fault.Claims
	} else if answer.Reason == plan.ReasonTiedToNode {
		f.adviseOnTie(answer)
	} else if answer.Reason == plan.ReasonVolumeInUse {
		f.adviseOnHolder(answer)
	} else {
		f.reviewPlacement(answer)
		f.adviseOnSilence(answer)
	}
	finding.Reason, finding.Message, finding.Command = answer.Reason, answer.Message, answer.Fix

	switch {
	case !waiting:
		return nil
	case repair != nil && repair.Action != pins.Report:
		answer.Fix = cmp.Or(answer.Fix, repair.Fix)
		return f.awaiting(repair).from(since)
	case answer.Verdict == plan.Blocked, answer.Verdict == plan.NeedsScaleUp && f.overdue(since):
		return &finding
	}
	return nil
}

// awaitedRepair prefers a Report, which needs a person, and then the repair whose command covers the others.
func (f *facts) awaitedRepair(pod *cluster.Pod) (awaited *recovery.Decision) {
	for _, claim := range pod.ClaimKeys() {
		switch repair := f.repairs[claim]; {
		case repair == nil:
		case repair.Action == pins.Report:
			return repair
		case awaited == nil || repair.Action.GivesUpData():
			awaited = repair
		}
	}
	return awaited
}

// awaiting is the finding of a pod that waits for a decision about its claim.
func (f *facts) awaiting(repair *recovery.Decision) *Finding {
	finding := &Finding{Reason: repair.Reason, Message: repair.Message, Command: repair.Fix, Claims: repair.Claims}
	if repair.Action != pins.Report {
		finding.Reason, finding.Message = ReasonAwaitsRepair, sentences(repair.Message, f.progressOf(repair))
	}
	return finding
}

func (f *Finding) from(since time.Time) *Finding {
	f.Since = since
	return f
}

func (f *facts) progressOf(decision *recovery.Decision) string {
	if decision.Node == "" {
		if record := f.decisions.OpenRepair(f.view.Claims[decision.Claim].UID); record != nil {
			return sentences(fmt.Sprintf("%s is under way.", decision.Action), quoting("VolumeRepair "+record.Name, record.Status.Message))
		}
	}
	return sentences(fmt.Sprintf("%s has not been done yet.", decision.Action), decision.Wait.Message)
}

// claimFault finds a claim with which no node would help. A pod that gets a new node is left to the plan,
// which is what the scaler carries out.
func (f *facts) claimFault(answer *plan.PodPlan, overdue bool) *Finding {
	if answer.Verdict != plan.Blocked && answer.Verdict != plan.FitsNode {
		return nil
	}
	onlyUnbound := slices.Contains([]string{plan.ReasonClaimUnbound, plan.ReasonNoFreeVolume}, answer.Reason)
	hasNode := answer.Verdict == plan.FitsNode || answer.Reason == plan.ReasonSchedulerRefuses
	for _, key := range answer.Pod.ClaimKeys() {
		var finding *Finding
		switch claim := f.view.Claims[key]; {
		case claim == nil || f.repairs[key] != nil:
		case claim.DeletionTimestamp != nil:
			finding = f.keptByPod(key)
		case claim.Spec.VolumeName != "":
			finding = f.namedVolumeRefuses(claim)
		case onlyUnbound:
			finding = cmp.Or(f.formerVolumeWaits(claim), f.notProvisioned(claim, true, overdue))
		default:
			finding = f.notProvisioned(claim, overdue, overdue && hasNode)
		}
		if finding != nil {
			finding.Claims = []cluster.Key{key}
			return finding
		}
	}
	return nil
}

// adviseOnTie adds the way out for a pod that a claim ties to a node that is down.
func (f *facts) adviseOnTie(answer *plan.PodPlan) {
	if len(answer.NodesAtFault) == 0 || answer.Fix != "" {
		return
	}
	pod, node := answer.Pod, f.view.Nodes[answer.NodesAtFault[0]]
	if nodestate.Ready(node) {
		return
	}
	for _, key := range pod.ClaimKeys() {
		if claim := f.view.Claims[key]; claim != nil && claim.Spec.VolumeName == "" && claim.Annotations[pins.SelectedNode] == node.Name {
			answer.Message += " The claim has no volume yet, so without that annotation the scheduler chooses again. A disk that is being made for it just now could be left behind."
			if f.lost(node.Name) {
				answer.Message += fmt.Sprintf(" If the machine is off, `%s` frees all that waits for it.", liveness.MachineIsOffCommand(node.Name))
			}
			answer.Fix = chooseAgain(claim)
			return
		}
	}
	switch volumes := f.view.VolumesOf(pod); {
	case volumes == nil:
	case !f.lost(node.Name):
		answer.Message += " Its kubelet still reports, so the machine runs: repair the node."
	case slices.ContainsFunc(volumes, pins.NodeLocal):
		answer.Message, answer.Fix = sentences(answer.Message, f.ifOff(pod, node.Name)), liveness.MachineIsOffCommand(node.Name)
	default:
		answer.Message += " Bring the node back, or check that its machine is off and then run the command: only then may the volume be used from another node."
		answer.Fix = liveness.MachineIsOffCommand(node.Name)
	}
}

// adviseOnHolder adds the way out for a pod whose claim another pod holds on a lost node.
func (f *facts) adviseOnHolder(answer *plan.PodPlan) {
	for _, claim := range answer.Pod.ClaimKeys() {
		for _, holder := range f.decisions.Pods(claim) {
			if holder.NodeName != "" && f.lost(holder.NodeName) {
				advice, command := f.wayOut(answer.Pod, holder.NodeName, "")
				answer.Message, answer.Fix = sentences(answer.Message, fmt.Sprintf("Pod %s is on lost node %s.", holder.Name, holder.NodeName), advice), command
				return
			}
		}
	}
}

// adviseOnSilence adds the way out where a node that the pod needs, or that runs a pod in its way, has fallen silent.
func (f *facts) adviseOnSilence(answer *plan.PodPlan) {
	for _, node := range answer.NodesAtFault {
		// When most nodes fall silent, the cause is seldom in their machines.
		if outage := f.outageOf(node); outage != nil && outage.Status.State == api.NodeUnreachable && !f.decisions.Losses.Most() {
			command, how := liveness.MachineIsOffCommand(node), "the command"
			if answer.Fix = cmp.Or(answer.Fix, command); answer.Fix != command {
				how = "`" + command + "`"
			}
			answer.Message += fmt.Sprintf(" Node %s is unreachable: bring it back, or check that its machine is off and then run %s, so that its pods and disks can move.", node, how)
			return
		}
	}
}

// beyondAutoscalers are the reasons that stand whatever node another autoscaler has ordered.
var beyondAutoscalers = []string{
	plan.ReasonConflictingRules, plan.ReasonVolumeStranded, plan.ReasonVolumeInUse, plan.ReasonClaimMissing,
	plan.ReasonClaimUnbound, plan.ReasonClaimUnusable, plan.ReasonClassMissing, plan.ReasonVolumeMissing,
}

// reviewPlacement adds what other autoscalers say, and the pool to grow where Unmoor grows none.
func (f *facts) reviewPlacement(answer *plan.PodPlan) {
	pod := answer.Pod
	if slices.Contains(beyondAutoscalers, answer.Reason) {
		return
	}
	heard := autoscalers.OnPod(f.events().OnPod(pod), f.options.Plan.MaxNodeProvisionTime, f.now)
	switch {
	case answer.Verdict == plan.FitsNode || answer.Verdict == plan.FitsUpcoming:
		// The plan is hopeful of every young node, and one that is ordered in vain is replaced before it is old.
		node := f.view.Nodes[answer.Node]
		if !heard.InVain || !heard.NodeComing || node == nil || answer.AwaitsRepair {
			return
		}
		*answer = plan.PodPlan{Pod: pod, Verdict: plan.Blocked, Reason: plan.ReasonSchedulerRefuses, Message: quoting("The scheduler", pod.SchedulerMessage)}
		if taint := untolerated(node, pod.Tolerations); taint != nil {
			answer.Message = sentences(fmt.Sprintf("Node %s still has taint %s.", node.Name, taint.ToString()), answer.Message)
		}
	case answer.Verdict == plan.Blocked && heard.NodeComing && !heard.InVain:
		*answer = plan.PodPlan{Pod: pod, Verdict: plan.FitsUpcoming, Reason: plan.ReasonCapacityOnItsWay, Message: heard.Message, AwaitsRepair: answer.AwaitsRepair}
		return
	case len(f.view.Pools) > 0:
		answer.Message = sentences(answer.Message, heard.Message)
		return
	}
	f.deferToScheduler(answer)
	f.reviewZones(answer)
	answer.Message = sentences(append([]string{answer.Message, heard.Message, delegate.Describe(f.view, pod)}, f.autoscaler().Obstacles()...)...)
	if poolWouldHelp(answer) && answer.Fix == "" && !heard.InVain {
		advice := f.pools().Grow(pod, answer.Zones)
		answer.Message, answer.Fix = sentences(answer.Message, advice.Message, f.missingTags(pod)), advice.Command
	}
}

// missingTags is for a pod that Cluster Autoscaler has turned down.
func (f *facts) missingTags(pod *cluster.Pod) string {
	events := f.events().OnPod(pod)
	refusal := slices.IndexFunc(events, func(event *corev1.Event) bool { return event.Reason == autoscalers.ReasonNotTriggered })
	if refusal < 0 || len(f.view.Nodes) == 0 || !strings.Contains(events[refusal].Message, "affinity") && !strings.Contains(events[refusal].Message, "Insufficient") {
		return ""
	}
	var keys []string
	for _, volume := range f.repaired().VolumesOf(pod) {
		if key, zones := zonesOf(volume); zones != nil && strings.Contains(strings.ToLower(events[refusal].Message), "volume") {
			keys = append(keys, key)
		}
	}
	if tags := nodepools.Tags(f.nodes.sorted()[0], pod, keys...); tags != nil {
		return fmt.Sprintf("Cluster Autoscaler knows an empty group by its tags, so check that it has %s.", terminal.Abridge(tags))
	}
	return ""
}

// poolWouldHelp is false where the right new node depends on more than a pool's labels, taints, size and zone.
func poolWouldHelp(answer *plan.PodPlan) bool {
	switch answer.Reason {
	case ReasonNoNodeInZone:
		return true
	case plan.ReasonTopologySpread, plan.ReasonPodAffinity, plan.ReasonNoFreeVolume, plan.ReasonDriverMissing:
		return false
	case plan.ReasonTaint:
		// What taints every node, such as a missing network plugin, would taint a new one too.
		return len(answer.Zones) > 0
	case plan.ReasonPodAntiAffinity:
		affinity := answer.Pod.Affinity
		return affinity != nil && affinity.PodAntiAffinity != nil && !slices.ContainsFunc(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
			func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname })
	}
	return answer.WantsNode
}

// deferToScheduler replaces a cause that rests on other pods when the view lacks some of them.
func (f *facts) deferToScheduler(answer *plan.PodPlan) {
	pod := answer.Pod
	needsOthers := len(pod.Spread) > 0 || pod.Affinity != nil && pod.Affinity.PodAffinity != nil
	if f.options.OnlyClaimPods && needsOthers && pod.SchedulerMessage != "" && answer.Verdict == plan.Blocked {
		*answer = plan.PodPlan{Pod: pod, Verdict: plan.Blocked, Reason: plan.ReasonSchedulerRefuses, Message: quoting("The scheduler", pod.SchedulerMessage)}
	}
}

// reviewZones rewrites the answer if one of the pod's disks is in a zone where no node takes pods.
func (f *facts) reviewZones(answer *plan.PodPlan) {
	for _, volume := range f.repaired().VolumesOf(answer.Pod) {
		key, zones := zonesOf(volume)
		if zones == nil || pins.NodeLocal(volume) {
			continue
		}
		if len(answer.Zones) == 0 {
			answer.Zones = zones
		}
		state, where := f.nodes.inZones(key, zones), strings.Join(zones, " or ")
		switch node := state.usable; {
		case node == nil && state.unusable == nil:
			answer.Reason, answer.Message = ReasonNoNodeInZone, fmt.Sprintf("Volume %s is in zone %s, which has no node.", volume.Name, where)
		case node == nil:
			answer.Reason, answer.Message = ReasonNoNodeInZone, fmt.Sprintf("Volume %s is in zone %s, which has no usable node: %s.", volume.Name, where, terminal.Abridge(state.unusable))
		case volume.Spec.CSI != nil && node.Labels[key] == "" && len(f.nodes.reaching(volume)) == 0:
			// Another node like it would lack the label too.
			answer.Reason, answer.WantsNode = plan.ReasonVolumeTopology, false
			answer.Message = fmt.Sprintf("Volume %s needs a node with the label %s=%s. Node %s is in that zone, but lacks the label.", volume.Name, key, where, node.Name)
			if csi := volume.Spec.CSI; f.unregistered(csi.Driver, node.Name) {
				why := f.whyUnregistered(csi.Driver, node, false)
				answer.Message, answer.Fix = sentences(answer.Message, fmt.Sprintf("Driver %s sets it, and is not registered there.", csi.Driver), why.message), why.command
			}
		case answer.Reason == plan.ReasonSchedulerRefuses:
			answer.Message = sentences(answer.Message, fmt.Sprintf("Volume %s keeps the pod in zone %s.", volume.Name, where))
			continue
		default:
			continue
		}
		return
	}
}

// zonesOf returns the zones that a volume is limited to, and the label that it names them by.
func zonesOf(volume *corev1.PersistentVolume) (key string, zones []string) {
	for _, term := range cluster.Terms(volume.Spec.NodeAffinity) {
		i := slices.IndexFunc(term.MatchExpressions, func(requirement corev1.NodeSelectorRequirement) bool {
			return requirement.Operator == corev1.NodeSelectorOpIn && strings.HasSuffix(requirement.Key, "/zone")
		})
		// An empty zone is how Azure admits the nodes that have none.
		if i < 0 || slices.Contains(term.MatchExpressions[i].Values, "") {
			return "", nil
		}
		key, zones = term.MatchExpressions[i].Key, append(zones, term.MatchExpressions[i].Values...)
	}
	if label := volume.Labels[corev1.LabelTopologyZone]; zones == nil && label != "" {
		key, zones = corev1.LabelTopologyZone, strings.Split(label, "__")
	}
	slices.Sort(zones)
	return key, slices.Compact(zones)
}
