package findings

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// The flags by which a person tells `unmoor fix` to take a risk.
const (
	giveUpData = "--give-up-data"
	unpin      = "--unpin"
)

func fixCommand(pod *cluster.Pod, flags ...string) string {
	return terminal.Command(append([]string{"unmoor", "fix", pod.Name, "-n", pod.Namespace}, flags...)...)
}

// present makes a decision fit to show: with its command, and with what a reader who remembers nothing can say of its wait.
func present(d *recovery.Decisions, decision recovery.Decision) recovery.Decision {
	if wait := decision.Wait; wait.Reason == pins.HoldPaused {
		// Programs know a pause as a Report, like any other hold, and the planner must not count on the repair.
		decision.Action, decision.Held, decision.Reason, decision.NodeAffinity = pins.Report, decision.Action, wait.Reason, nil
		decision.Message, decision.Fix, decision.Wait = sentences(decision.Message, wait.Message), wait.Command, recovery.Wait{}
		return decision
	}
	decision.Fix = cmp.Or(commandFor(d, decision), decision.Fix)
	if decision.Wait.Reason != recovery.WaitGrace {
		decision.Wait = cmp.Or(d.WaitOf(decision), d.TurnOf(decision))
		return decision
	}
	decision.Wait.Message = sentences(decision.Wait.Message, d.AwaitsSilence(&decision).Message)
	// Without a NodeOutage nothing says when a grace began. The short one of a harmless repair counts as over.
	if slices.ContainsFunc(decision.Outages, func(outage *api.NodeOutage) bool { return outage.UID == "" }) {
		if decision.Wait.Until = (time.Time{}); !decision.Drastic() {
			decision.Wait = recovery.Wait{}
		}
	}
	return decision
}

// commandFor prefers `unmoor fix` to an annotation, which does nothing where no controller runs. It may return "".
func commandFor(d *recovery.Decisions, decision recovery.Decision) string {
	flags, helps := fixFlags(&decision.Repair)
	switch {
	case !helps:
		return ""
	case d.View.Nodes[decision.Node] != nil:
		return liveness.MachineIsOffCommand(decision.Node)
	case decision.Wipe != nil:
		return fixCommand(decision.Wipe.Pod, flags...)
	}
	for _, pod := range d.Pods(decision.Claim) {
		if !pod.Deleting && (pod.NodeName == "" || decision.Node != "" && pod.NodeName != decision.Node) {
			return fixCommand(pod, flags...)
		}
	}
	if len(decision.Pods) > 0 {
		return fixCommand(decision.Pods[0])
	}
	return ""
}

func fixFlags(repair *pins.Repair) (flags []string, helps bool) {
	_, advised, _ := strings.Cut(repair.Fix, pins.OnNodeLoss+"=")
	switch {
	case repair.Action.GivesUpData() || repair.Decision != "":
		return []string{giveUpData}, true
	case advised == pins.Unpin:
		return []string{unpin}, true
	}
	return nil, repair.Action != pins.Report && !repair.Tidying
}

func withholdAll(view *cluster.View) map[cluster.Key]string {
	withheld := map[cluster.Key]string{}
	if len(view.Pools) > 0 {
		for _, pod := range view.Pods.Pending() {
			withheld[pod.Key] = "The pod needs a new node, and none is added while Unmoor is paused."
		}
	}
	return withheld
}
