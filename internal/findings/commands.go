package findings

import (
	"fmt"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/internal/terminal"
)

// The flags by which a person tells `unmoor fix` to take a risk.
const (
	giveUpData = "--give-up-data"
	unpin      = "--unpin"
	detach     = "--detach"
)

func fixCommand(pod *cluster.Pod, flags ...string) string {
	return terminal.Command(append([]string{"unmoor", "fix", pod.Name, "-n", pod.Namespace}, flags...)...)
}

// addFixCommands prefers `unmoor fix` to an annotation, which does nothing where no controller runs.
func addFixCommands(view *cluster.View, repairs []pins.Repair) {
	waiting := map[cluster.Key]*cluster.Pod{}
	for _, pod := range slices.Backward(view.Pods.Pending()) {
		for _, claim := range pod.ClaimKeys() {
			waiting[claim] = pod
		}
	}
	for i := range repairs {
		repair := &repairs[i]
		if flags, helps := fixFlags(repair); helps && waiting[repair.Claim] != nil {
			repair.Fix = fixCommand(waiting[repair.Claim], flags...)
		}
	}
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

// holdForPause turns repairs into Reports, as the rules do for the other holds. Tidying is left out.
func holdForPause(repairs []pins.Repair, policy pins.Policy) []pins.Repair {
	repairs = slices.DeleteFunc(repairs, func(repair pins.Repair) bool { return repair.Tidying })
	for i, repair := range repairs {
		if repair.Action != pins.Report {
			repairs[i] = pins.Repair{
				Action: pins.Report, Reason: pins.HoldPaused, Held: repair.Action, Claim: repair.Claim, Volume: repair.Volume, Lost: repair.Lost,
				Message: fmt.Sprintf("%s %s waits while Unmoor is paused.", repair.Message, repair.Action), Fix: pins.ResumeCommand(policy.OwnNamespace),
			}
		}
	}
	return repairs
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
