package fix

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/recovery"

	"unmoor.io/unmoor/internal/pins"
)

// plan is what is left to do for one pod.
type plan struct {
	// annotations are the person's decisions: a value of pins.OnNodeLoss for each volume that needs one.
	annotations map[string]string
	detaches    []recovery.Decision
	// overrides are the holds and doubts that the decisions set aside.
	overrides []string
	// repairs are what the rules say once the annotations are set.
	repairs []pins.Repair
	// open are the VolumeRepairs to finish.
	open []*api.VolumeRepair

	// obstacles keep the pod from starting whatever is done. With one, the plan holds nothing but open.
	obstacles []string
	// notes are worth knowing, and stop nothing.
	notes []string
}

// makePlan changes nothing in the view.
func makePlan(view *cluster.View, policy pins.Policy, pod *cluster.Pod, consent Consent) plan {
	policy.Claims = pod.ClaimKeys()
	var p plan
	p.annotations, p.repairs = decide(view, policy, consent)
	p.overrides, p.open = overridden(view, policy, p.annotations, p.repairs), openRepairs(view, policy)
	for _, repair := range p.repairs {
		open := slices.IndexFunc(p.open, func(record *api.VolumeRepair) bool { return record.Spec.Claim.UID == view.Claims[repair.Claim].UID })
		// Half-way through a replacement, the rules see a volume that is neither the old one nor the new.
		if permitted(repair, consent) || open >= 0 && p.open[open].Begun() && !pins.Action(p.open[open].Spec.Action).GivesUpData() {
			continue
		}
		p.obstacles = append(p.obstacles, repair.Message+hint(view, policy, repair, consent))
		if open >= 0 {
			p.open = slices.Delete(p.open, open, open+1)
		}
	}
	p.repairs = slices.DeleteFunc(p.repairs, func(repair pins.Repair) bool { return repair.Action == pins.Report })
	p.addDetaches(slices.DeleteFunc(recovery.Decide(view, recovery.Settings{Policy: policy, MachineIsOff: consent.Detach}, time.Now()).All, func(d recovery.Decision) bool { return d.Node == "" }), consent)
	for _, key := range policy.Claims {
		if claim := view.Claims[key]; claim != nil && claim.DeletionTimestamp == nil && !pins.Considers(view, claim, policy) {
			p.notes = append(p.notes, fmt.Sprintf("Claim %s is left alone, since it, its volume or its class has %s=ignore.", key, pins.OnNodeLoss))
		}
	}
	if len(p.obstacles) > 0 {
		return plan{open: p.open, obstacles: p.obstacles, notes: p.notes}
	}
	return p
}

func permitted(repair pins.Repair, consent Consent) bool {
	return repair.Action != pins.Report && (consent.GiveUpData || !repair.Action.GivesUpData())
}

func (p *plan) addDetaches(decisions []recovery.Decision, consent Consent) {
	for _, decision := range decisions {
		switch {
		case decision.Reason == pins.ReasonMachineRunning && consent.Detach:
			p.obstacles = append(p.obstacles, decision.Message)
		case decision.Action == pins.Report:
			p.notes = append(p.notes, decision.Message)
		case !consent.Detach:
			p.notes = append(p.notes, fmt.Sprintf(
				"Node %s is gone and still has a disk of the pod. Kubernetes detaches it about seven minutes after the Node's deletion. If you know that the machine is off, pass --detach.", decision.Node))
		}
		// A disk that has to wait for its pod is listed too, since it is detached once that pod has gone.
		if consent.Detach {
			p.detaches = append(p.detaches, decision)
		}
	}
}

func openRepairs(view *cluster.View, policy pins.Policy) (open []*api.VolumeRepair) {
	for _, name := range slices.Sorted(maps.Keys(view.Repairs)) {
		if record := view.Repairs[name]; record.Open() && record.DecodeError == "" && policy.Selects(record.Spec.Claim.Key()) {
			open = append(open, record)
		}
	}
	return open
}

// hasWork leaves out repairs that no pod waits for.
func (p plan) hasWork() bool {
	return len(p.open)+len(p.detaches) > 0 || slices.ContainsFunc(p.repairs, func(repair pins.Repair) bool { return !repair.Tidying })
}

func (p plan) does(action pins.Action) bool {
	return slices.ContainsFunc(p.repairs, func(repair pins.Repair) bool { return repair.Action == action }) ||
		slices.ContainsFunc(p.open, func(record *api.VolumeRepair) bool { return record.Spec.Action == string(action) })
}

func (p plan) needsJournal() bool {
	return p.does(pins.RewriteAffinity) || p.does(pins.ReleaseClaim) || p.does(pins.RecreateClaim)
}

// scope keeps a controller to the claims and the actions that the person has been shown.
func (p plan) scope(policy pins.Policy, pod *cluster.Pod) pins.Policy {
	policy.Claims = pod.ClaimKeys()
	if len(p.obstacles) > 0 {
		policy.Claims = []cluster.Key{}
		for _, record := range p.open {
			policy.Claims = append(policy.Claims, record.Spec.Claim.Key())
		}
	}
	policy.Disabled = slices.DeleteFunc([]pins.Action{pins.StripSelectedNode, pins.RewriteAffinity, pins.ReleaseClaim, pins.RecreateClaim}, p.does)
	return policy
}

// changes words the plan for the person who has to agree to it.
func (p plan) changes() (lines []string) {
	for _, decision := range p.detaches {
		if decision.Action == pins.Report {
			lines = append(lines, fmt.Sprintf("%s: the pod's disks are detached from node %s once no pod there uses them.", decision.Action, decision.Node))
			continue
		}
		lines = append(lines, fmt.Sprintf("%s: %s If the machine still runs, its unwritten data is lost.", decision.Action, decision.Message))
	}
	for _, volume := range slices.Sorted(maps.Keys(p.annotations)) {
		lines = append(lines, fmt.Sprintf("Annotate volume %s with %s=%s, as your decision. It is taken back if this command stops before it has been acted on.", volume, pins.OnNodeLoss, p.annotations[volume]))
	}
	for _, repair := range p.repairs {
		lines = append(lines, fmt.Sprintf("%s: %s", repair.Action, repair.Message))
	}
	for _, record := range p.open {
		lines = append(lines, fmt.Sprintf("Finish VolumeRepair %s, a %s of claim %s.", record.Name, record.Spec.Action, record.Spec.Claim.Key()))
	}
	return lines
}
