package explain

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/forecast"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// reasonSinglePoint is the notice that one loss would stop Unmoor or a CSI driver's controller.
const reasonSinglePoint = "SinglePointOfFailure"

// Check is what `unmoor check` answers.
type Check struct {
	Rows    []forecast.Row
	notices []findings.Finding
}

// NewCheck goes by the settings of the Unmoor that runs. A file that holds only part of a cluster may just lack it, and gets the defaults.
func NewCheck(view *cluster.View, lose string, options plan.Options, now time.Time) (Check, error) {
	unmoor := findInstallation(view, now)
	view, leftovers := unmoor.believed(view, now)
	assumed := !unmoor.seen() && view.Namespaces[corev1.NamespaceNodeLease] == nil
	result, err := forecast.Make(forecast.Input{View: view, Settings: unmoor.settings, Absent: !unmoor.running && !assumed, Plan: options, Now: now}, lose)
	check := Check{Rows: result.Rows, notices: unmoor.notices(recovery.Decide(view, unmoor.settings, now), leftovers)}
	for i, notice := range check.notices {
		if notice.Reason == reasonNotInstalled && assumed {
			check.notices[i].Message = "This is only part of a cluster, and shows no Unmoor. The answer is for one that runs with its defaults."
		}
	}
	for _, note := range result.Notes {
		check.notices = append(check.notices, findings.Finding{Reason: reasonSinglePoint, Message: note})
	}
	return check, err
}

var outcomeStyles = map[forecast.Outcome]style{forecast.NeedsPerson: red, forecast.NeedsNode: yellow, forecast.StartsEmpty: yellow, forecast.Recovers: green}

// WriteText writes the answer for a person.
func (c Check) WriteText(out io.Writer) error {
	p := printer{out: bufio.NewWriter(out), colour: terminal.WantsColour(out)}
	var healthy, spared []string
	var longest time.Duration
	told := map[forecast.Outcome]int{}
	for _, row := range c.Rows {
		switch {
		case row.Healthy && row.Loss == "":
			spared = append(spared, row.Workload)
		case row.Healthy:
			healthy, longest = append(healthy, row.Workload), max(longest, row.Down)
		default:
			told[row.Outcome]++
			p.forecast(row, told[row.Outcome] <= blocksPerReason)
		}
	}
	if slices.ContainsFunc(c.Rows, func(row forecast.Row) bool { return told[row.Outcome] > blocksPerReason }) {
		fmt.Fprint(p.out, "For the reasons that are left out, use --lose or -o json.\n\n")
	}
	if healthy != nil {
		p.heading(fmt.Sprintf("%s within %s", forecast.Recovers, about(longest)), counted(healthy), green)
	}
	if spared != nil {
		p.heading("Not hit", counted(spared), green)
	}
	if len(c.Rows) == 0 {
		fmt.Fprintln(p.out, "No pod on a node has a PersistentVolumeClaim.")
	}
	for _, notice := range c.notices {
		p.field("Note", notice.Message)
		p.command(notice.Command)
	}
	return p.out.Flush()
}

func (p printer) forecast(row forecast.Row, explained bool) {
	state := string(row.Outcome)
	if row.Down > 0 {
		state += " after " + about(row.Down)
	}
	if row.Loss != "" {
		state += ", if " + row.Loss + " is lost"
	}
	if p.heading(row.Workload, state, outcomeStyles[row.Outcome]); !explained {
		return
	}
	p.field("Why", row.Message)
	if row.Command != "" && row.Loss != "" && !row.Prevents {
		p.row("If so", row.Command)
	} else {
		p.command(row.Command)
	}
	p.endBlock()
}

func about(down time.Duration) string {
	if down = down.Round(10 * time.Second); down < 2*time.Minute {
		return fmt.Sprintf("about %.0f s", down.Seconds())
	}
	return fmt.Sprintf("about %.0f min", down.Minutes())
}

func counted(workloads []string) string {
	if slices.Sort(workloads); len(workloads) <= listed {
		return strings.Join(workloads, ", ")
	}
	return fmt.Sprintf("%d workloads (%s, …)", len(workloads), strings.Join(workloads[:2], ", "))
}

// These types are the promised JSON form. Fields may be added, but none changed or removed.
type (
	jsonCheck struct {
		Workloads []jsonWorkload `json:"workloads"`
		Notices   []jsonFinding  `json:"notices,omitempty"`
	}
	jsonWorkload struct {
		Workload    string           `json:"workload"`
		Outcome     forecast.Outcome `json:"outcome"`
		Message     string           `json:"message"`
		Command     string           `json:"command,omitempty"`
		Prevents    bool             `json:"prevents,omitempty"`
		Loss        string           `json:"loss,omitempty"`
		DownSeconds int              `json:"downSeconds,omitempty"`
	}
)

// WriteJSON writes the answer for a program.
func (c Check) WriteJSON(out io.Writer) error {
	answer := jsonCheck{Workloads: []jsonWorkload{}, Notices: jsonFindings(c.notices)}
	for _, row := range c.Rows {
		answer.Workloads = append(answer.Workloads, jsonWorkload{row.Workload, row.Outcome, row.Message, row.Command, row.Prevents && row.Command != "", row.Loss, int(row.Down.Seconds())})
	}
	return terminal.WriteJSON(out, answer)
}
