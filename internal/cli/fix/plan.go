package fix

import (
	"fmt"
	"maps"
	"slices"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// plan is what is left to do.
type plan struct {
	// annotations are the person's decisions: a value of pins.OnNodeLoss for each volume that needs one.
	annotations map[string]string
	// decisions are made as if those were set, and actions are the ones to carry out.
	decisions *recovery.Decisions
	actions   []recovery.Decision
	// open are the VolumeRepairs to finish.
	open []*api.VolumeRepair
	// obstacles keep their pods from starting, whatever is done.
	obstacles []obstacle
}

type obstacle struct {
	pod *cluster.Pod
	recovery.Decision
}

// plan changes nothing in the view.
func (j *job) plan(view *cluster.View) plan {
	var p plan
	p.annotations, p.decisions = j.annotate(view, j.consent)
	for _, name := range slices.Sorted(maps.Keys(view.Repairs)) {
		if record := view.Repairs[name]; record.Open() && record.DecodeError == "" && j.settings.Selects(record.Spec.Claim.Key()) && !j.dryRun {
			p.open = append(p.open, record)
		}
	}
	for _, pod := range j.pods {
		for _, decision := range j.obstaclesOf(p, pod) {
			p.obstacles = append(p.obstacles, obstacle{pod, decision})
		}
	}
	// No data is given up, and nothing decided, for a pod that stays down anyway.
	helped := func(claim cluster.Key) bool {
		return slices.ContainsFunc(j.pods, func(pod *cluster.Pod) bool { return mountsAny(pod, claim) }) &&
			!slices.ContainsFunc(p.obstacles, func(o obstacle) bool { return mountsAny(o.pod, claim) })
	}
	tried := len(p.annotations)
	maps.DeleteFunc(p.annotations, func(volume, _ string) bool { return !helped(cluster.ClaimOf(view.Volumes[volume])) })
	if len(p.annotations) < tried {
		p.decisions = j.decide(annotated(view, p.annotations, setDecision))
	}
	for _, decision := range p.decisions.All {
		if !j.blocked(p) && j.permits(decision, j.consent) && (!decision.Action.GivesUpData() || helped(decision.Claim)) {
			p.actions = append(p.actions, decision)
		}
	}
	p.open = slices.DeleteFunc(p.open, func(record *api.VolumeRepair) bool {
		decision, found := p.decisions.AboutVolume(record.Spec.Claim.Key())
		return found && view.Claims[decision.Claim].UID == record.Spec.Claim.UID && !j.permits(decision, j.consent) && !replacing(record)
	})
	return p
}

// permits reports whether the decision is an action that the flags allow and that somebody will take.
func (j *job) permits(decision recovery.Decision, consent Consent) bool {
	return decision.Action != pins.Report && (consent.GiveUpData || !decision.Action.GivesUpData()) &&
		(!j.dryRun || j.settings.MachineIsOff && decision.Action == pins.DetachVolume)
}

// replacing reports whether the rules may see a volume that is neither the old one nor the new.
func replacing(record *api.VolumeRepair) bool {
	return record.Begun() && !pins.Action(record.Spec.Action).GivesUpData()
}

func (j *job) obstaclesOf(p plan, pod *cluster.Pod) (found []recovery.Decision) {
	d := p.decisions
	if now := awaitedPod(d.View, pod); !d.Covers(d.View, pod.Namespace) && (now == nil || !runs(d.View, now)) {
		return []recovery.Decision{report(fmt.Sprintf("The controller's --repair-namespace-selector leaves namespace %s out. Label the namespace, or scale the controller to zero.", pod.Namespace), "")}
	}
	about := slices.DeleteFunc(slices.Clone(d.All), func(decision recovery.Decision) bool { return !mountsAny(pod, decision.Claims...) })
	// One way off a node is enough.
	freed := func(name string) (tainted bool) {
		if node := d.View.Nodes[name]; node != nil {
			tainted, _ = liveness.OutOfService(node)
		}
		return tainted || slices.ContainsFunc(about, func(decision recovery.Decision) bool { return decision.Node == name && j.permits(decision, j.consent) })
	}
	for _, decision := range about {
		switch {
		case j.permits(decision, j.consent) || decision.Tidying:
		case decision.Node == "" && slices.ContainsFunc(p.open, func(record *api.VolumeRepair) bool {
			return replacing(record) && record.Spec.Claim.Key() == decision.Claim
		}):
		case decision.Node != "" && (freed(decision.Node) || leftToKubernetes(decision)):
		default:
			found = append(found, decision)
		}
	}
	for _, name := range holders(d, pod) {
		outage := d.View.Outages[name]
		switch {
		case outage == nil || !outage.Open() || outage.NodeDeleted() || freed(name):
		case slices.ContainsFunc(found, func(decision recovery.Decision) bool { return decision.Node == name }):
		case outage.Status.State == api.NodeOff:
			found = append(found, report(fmt.Sprintf("Node %s is off, but Unmoor is told to leave the claims of pod %s alone: see %s on them, their volumes and their classes.", name, pod.Name, pins.OnNodeLoss), ""))
		default:
			found = append(found, report(fmt.Sprintf("Node %s holds pod %s or its disk. %s While its Node stays, the pod is freed only if the machine is known to be off. Turn it off or check that it is, and then confirm that.",
				name, pod.Name, outage.Status.Evidence), liveness.MachineIsOffCommand(name)))
		}
	}
	return found
}

// leftToKubernetes reports whether a disk that Unmoor does not detach is only late: Kubernetes takes it from a deleted Node in the end.
func leftToKubernetes(decision recovery.Decision) bool {
	return decision.Node != "" && decision.Action == pins.Report && decision.Outages[0].NodeDeleted() &&
		decision.Reason != pins.ReasonMachineRunning && decision.Reason != pins.ReasonActionDisabled
}

func report(message, command string) recovery.Decision {
	return recovery.Decision{Repair: pins.Repair{Action: pins.Report, Message: message, Fix: command}}
}

// hasWork leaves out repairs that no pod waits for.
func (p plan) hasWork() bool {
	return len(p.open) > 0 || slices.ContainsFunc(p.actions, func(decision recovery.Decision) bool { return !decision.Tidying })
}

func (p plan) staysDown(pod *cluster.Pod) bool {
	return slices.ContainsFunc(p.obstacles, func(o obstacle) bool { return o.pod == pod })
}
