package outages

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"unmoor.io/unmoor/internal/terminal"
)

const lineWidth = 110

// WriteJSON writes the whole of each outage.
func WriteJSON(out io.Writer, outages []Outage) error {
	return terminal.WriteJSON(out, map[string][]Outage{"outages": outages})
}

// WriteList writes a row for each outage.
func WriteList(out io.Writer, outages []Outage) error {
	if len(outages) == 0 {
		_, err := fmt.Fprintln(out, "No outage is recorded.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NODE\tBEGAN (UTC)\tLASTED\tSTATE\tPODS DOWN\tLONGEST DOWNTIME\tCLAIMS EMPTIED")
	for _, o := range outages {
		down, longest, lasted := 0, int64(0), o.lasted.String()
		for _, pod := range o.Pods {
			if longest = max(longest, pod.Downtime); pod.RanAgain.IsZero() {
				down++
			}
		}
		downtime := seconds(longest).String()
		if longest == 0 {
			downtime = "-"
		}
		if o.back {
			lasted = "unknown"
		} else if o.Ended.IsZero() {
			lasted += " so far"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d of %d\t%s\t%d\n", terminal.Line(o.Node), o.Began.Format(time.DateTime), lasted,
			terminal.Line(string(o.State)), down, len(o.Pods), downtime, len(o.DataGivenUp))
	}
	fmt.Fprintln(table, "\n`unmoor outages NODE` shows a timeline.")
	return table.Flush()
}

// WriteTimelines writes plain text that can be pasted into a report.
func WriteTimelines(out io.Writer, outages []Outage) error {
	var text bytes.Buffer
	for i, o := range outages {
		if i > 0 {
			text.WriteString("\n")
		}
		o.write(&text)
	}
	_, err := text.WriteTo(out)
	return err
}

func (o Outage) write(out *bytes.Buffer) {
	lasted := fmt.Sprint("and its outage lasted ", o.lasted)
	if o.back {
		lasted = "and is Ready again. No controller has recorded since when"
	} else if o.Ended.IsZero() {
		lasted = fmt.Sprintf("and is still %s after %s", o.State, o.lasted)
	}
	fmt.Fprint(out, terminal.Line(fmt.Sprintf("Node %s was lost at %s UTC, %s.", o.Node, o.Began.Format(time.DateTime), lasted)), "\n\n")
	day := o.Began.Format(time.DateOnly)
	for _, entry := range o.Timeline {
		if next := entry.Time.Format(time.DateOnly); next != day {
			day = next
			fmt.Fprintf(out, "  %s\n", day)
		}
		terminal.Wrap(out, "  "+entry.Time.Format(time.TimeOnly)+" ", entry.Message, lineWidth)
	}
	if o.Truncated {
		fmt.Fprintln(out, "  The record is full, so later entries may be missing.")
	}
	table, stuck := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0), false
	if len(o.Pods) > 0 {
		fmt.Fprintln(table, "\n  POD\tOWNER\tDOWNTIME")
	}
	for _, pod := range o.Pods {
		downtime := seconds(pod.Downtime).String()
		if pod.RanAgain.IsZero() && o.Ended.IsZero() {
			downtime, stuck = downtime+" so far", true
		} else if pod.RanAgain.IsZero() {
			downtime = "not seen to run again"
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", terminal.Line(pod.Pod), terminal.Line(cmp.Or(pod.Owner, "-")), downtime)
	}
	_ = table.Flush() // A buffer takes everything.
	for _, lost := range o.DataGivenUp {
		out.WriteString("\n")
		if terminal.Wrap(out, " ", fmt.Sprintf("The data of claim %s was given up. %s", lost.Claim, lost.Message), lineWidth); lost.Command != "" {
			fmt.Fprintln(out, "   ", terminal.Line(lost.Command))
		}
	}
	if stuck {
		fmt.Fprintln(out, "\n`unmoor explain` says what frees the pods that are still down.")
	}
}

func seconds(count int64) time.Duration { return time.Duration(count) * time.Second }
