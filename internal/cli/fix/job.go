package fix

import (
	"context"
	"math"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// job is what the person has asked for, and the settings that it is decided by.
type job struct {
	consent    Consent
	controller leader.Leader
	// controlled is set while the cluster's controller runs, and beside if this command has to act next to it.
	controlled, beside bool
	// settings select the job's claims. They are never a dry run: dryRun says whether the controller's are.
	settings recovery.Settings
	dryRun   bool

	// pods are those to wait for, as they were at the start.
	pods []*cluster.Pod
	// node is set for a node's job. Its outage, as it was shown, is nil if the node is back.
	node   string
	outage *api.NodeOutage
}

func newJob(controller leader.Leader, consent Consent) *job {
	j := &job{consent: consent, controller: controller, settings: recovery.Defaults(controller.Namespace)}
	if !controller.Running(time.Now()) {
		j.takeOver()
		return j
	}
	j.controlled, j.settings = true, controller.Settings()
	j.dryRun, j.settings.DryRun = j.settings.DryRun, false
	// A controller that publishes no settings is older than the NodeOutages.
	_, published := recovery.Published(controller.Lease)
	j.beside = !published
	return j
}

// takeOver lets the person's agreement take the place of the graces and the limits. The kubelet is still asked.
func (j *job) takeOver() {
	j.controlled, j.dryRun = false, false
	j.settings.NodeGoneGrace, j.settings.ReleaseGrace = 0, 0
	j.settings.Limits = recovery.Limits{Concurrent: math.MaxInt16, PerHour: math.MaxInt16}
}

func (j *job) believed(view *cluster.View) *cluster.View {
	if j.controlled {
		return view
	}
	return liveness.WithoutCloud(view)
}

func (j *job) aimAtPod(ctx context.Context, live client.Reader, view *cluster.View, key cluster.Key) error {
	pod, err := findPod(ctx, live, view, key)
	if err != nil {
		return err
	}
	j.pods, j.settings.Claims = []*cluster.Pod{pod}, pod.ClaimKeys()
	onDeletedNode := func(decision recovery.Decision) bool { return decision.Node != "" && view.Nodes[decision.Node] == nil }
	if j.consent.Detach && slices.ContainsFunc(j.decide(view).All, onDeletedNode) {
		j.beside, j.settings.MachineIsOff = true, true
		j.settings.Disabled = slices.DeleteFunc(j.settings.Disabled, func(action pins.Action) bool { return action == pins.DetachVolume })
	}
	return nil
}

func (j *job) decide(view *cluster.View) *recovery.Decisions {
	return recovery.Decide(view, j.settings, time.Now())
}

// keptTo returns the settings of a controller that does what the person has been shown, and nothing else.
func (j *job) keptTo(p plan) recovery.Settings {
	settings := j.settings
	settings.Agreed = map[recovery.Step]bool{{Node: j.node}: true}
	for _, decision := range p.actions {
		// Next to the cluster's controller, what that will do is left to its graces and limits.
		if j.controlled && j.settings.MachineIsOff && decision.Action != pins.DetachVolume {
			continue
		}
		for _, claim := range decision.Claims {
			settings.Agreed[recovery.Step{Action: decision.Action, Claim: claim, Node: decision.Node}] = true
		}
		for _, outage := range decision.Outages {
			if leavesRecord(decision) {
				settings.Agreed[recovery.Step{Node: outage.Spec.Node}] = true
			}
		}
	}
	if j.settings.MachineIsOff && j.controlled {
		settings.NodeGoneGrace, settings.Limits = 0, recovery.Limits{}
	}
	if j.blocked(p) {
		settings.Claims = []cluster.Key{}
	}
	for _, record := range p.open {
		settings.Claims = append(slices.Clip(settings.Claims), record.Spec.Claim.Key())
		settings.Agreed[recovery.Step{Action: pins.Action(record.Spec.Action), Claim: record.Spec.Claim.Key()}] = true
		settings.Agreed[recovery.Step{Node: record.Spec.LostNode}] = true
	}
	return settings
}

// blocked reports whether nothing new may begin. A node's other pods are freed even if one stays down.
func (j *job) blocked(p plan) bool { return j.node == "" && len(p.obstacles) > 0 }

func leavesRecord(decision recovery.Decision) bool { return decision.Action != pins.StripSelectedNode }
