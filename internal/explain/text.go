package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/internal/plan"
	"unmoor.io/unmoor/internal/terminal"
)

const (
	lineWidth  = 100
	labelWidth = 9
	// listed is how many pods and repairs of a group are named.
	listed = 3
)

type style string

const (
	bold   style = "1"
	red    style = "1;31"
	green  style = "1;32"
	yellow style = "1;33"
)

// headline is how a verdict is shown. The pods that need a person come first.
var headlines = map[plan.Verdict]struct {
	order int
	words string
	style style
}{
	plan.Blocked:      {0, "blocked", red},
	plan.NeedsScaleUp: {1, "needs a new node", yellow},
	plan.FitsUpcoming: {2, "fits a node that is on its way", yellow},
	plan.FitsNode:     {3, "fits an existing node", green},
}

// group is pods with the same answer, and the repairs of their claims.
type group struct {
	plan.PodPlan
	names   []string
	repairs []pins.Repair
}

// groups also returns the repairs that belong to no waiting pod.
func (a Answer) groups() (groups []*group, others []pins.Repair) {
	type answer struct{ namespace, reason, message, fix string }
	byAnswer, byClaim := map[answer]*group{}, map[cluster.Key][]*group{}
	for _, pod := range a.Pods {
		key := answer{pod.Pod.Namespace, pod.Reason, pod.Message, pod.Fix}
		if byAnswer[key] == nil {
			byAnswer[key] = &group{PodPlan: pod}
			groups = append(groups, byAnswer[key])
		}
		same := byAnswer[key]
		same.names = append(same.names, pod.Pod.Name)
		for _, claim := range claimsOf(pod.Pod) {
			if !slices.Contains(byClaim[claim], same) {
				byClaim[claim] = append(byClaim[claim], same)
			}
		}
	}
	for _, repair := range a.Repairs {
		for _, users := range byClaim[repair.Claim] {
			users.repairs = append(users.repairs, repair)
		}
		if len(byClaim[repair.Claim]) == 0 {
			others = append(others, repair)
		}
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(headlines[a.Verdict].order, headlines[b.Verdict].order) })
	return groups, others
}

// WriteText writes the answer for a person.
func (a Answer) WriteText(out io.Writer) error {
	p := printer{out: bufio.NewWriter(out), colour: terminal.WantsColour(out)}
	groups, others := a.groups()
	for _, group := range groups {
		p.group(group)
	}
	for _, wait := range a.Detaching {
		p.heading(wait.Pod.String(), "waits for a disk to detach", yellow)
		p.field("Why", wait.Message)
		p.command(wait.Fix)
		p.endBlock()
	}
	if len(groups)+len(a.Detaching) == 0 {
		p.noneWaiting(a.Subject)
	}
	for _, repair := range others {
		p.heading("Claim "+repair.Claim.String(), "no pod waits for it", bold)
		p.repair(repair)
		p.command(repair.Fix)
		p.endBlock()
	}
	p.actions(a)
	return p.out.Flush()
}

// printer passes everything that it prints through terminal.Line.
type printer struct {
	out    *bufio.Writer
	colour bool
}

func (p printer) styled(text string, style style) string {
	if p.colour {
		return fmt.Sprintf("\x1b[%sm%s\x1b[0m", style, terminal.Line(text))
	}
	return terminal.Line(text)
}

func (p printer) heading(subject, state string, style style) {
	fmt.Fprintf(p.out, "%s: %s\n", p.styled(subject, bold), p.styled(state, style))
}

func (p printer) endBlock() { fmt.Fprintln(p.out) }

func (p printer) row(label, text string) {
	fmt.Fprintf(p.out, "  %-*s%s\n", labelWidth, label, terminal.Line(text))
}

// field wraps its text between words.
func (p printer) field(label, text string) {
	line := ""
	for word := range strings.FieldsSeq(text) {
		if line != "" && 2+labelWidth+len(line)+1+len(word) > lineWidth {
			p.row(label, line)
			label, line = "", ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	p.row(label, line)
}

// command stays on one line, so that it can be copied.
func (p printer) command(command string) {
	if command != "" {
		p.row("Run", command)
	}
}

func (p printer) group(g *group) {
	subject := g.Pod.String()
	if len(g.names) > 1 {
		subject = fmt.Sprintf("%d pods in %s (%s)", len(g.names), g.Pod.Namespace, abridge(g.names))
	}
	p.heading(subject, fmt.Sprintf("%s (%s)", headlines[g.Verdict].words, g.Reason), headlines[g.Verdict].style)
	p.field("Why", g.Message)
	commands := []string{g.Fix}
	for _, repair := range g.repairs[:min(listed, len(g.repairs))] {
		if !strings.Contains(g.Message, repair.Message) {
			p.repair(repair)
		}
		if !slices.Contains(commands, repair.Fix) {
			commands = append(commands, repair.Fix)
		}
	}
	if more := len(g.repairs) - listed; more > 0 {
		p.field("", fmt.Sprintf("… and %d more; -o json lists them all.", more))
	}
	for _, pool := range g.Pools {
		p.field("Pool", describePool(pool))
	}
	for _, command := range commands {
		p.command(command)
	}
	p.endBlock()
}

func (p printer) repair(repair pins.Repair) {
	if repair.Action == pins.Report {
		p.field("Volume", repair.Message)
	} else {
		p.field("Repair", fmt.Sprintf("%s: %s", repair.Action, repair.Message))
	}
}

func describePool(answer plan.PoolAnswer) string {
	verdict := "cannot help"
	if answer.Helps {
		verdict = "can help"
	}
	return fmt.Sprintf("%s %s: %s", inZone(answer.Pool, answer.Zone), verdict, answer.Why)
}

func inZone(pool, zone string) string {
	if zone == "" {
		return pool
	}
	return pool + " in " + zone
}

func abridge(names []string) string {
	if len(names) > listed {
		return strings.Join(names[:listed], ", ") + ", …"
	}
	return strings.Join(names, ", ")
}

func (p printer) noneWaiting(subject *cluster.Pod) {
	if subject == nil {
		fmt.Fprintln(p.out, "No pod is waiting for a node.")
	} else {
		p.heading(subject.String(), "already has node "+subject.NodeName, green)
	}
	p.endBlock()
}

func (p printer) actions(a Answer) {
	objects := map[pins.Action][]string{}
	for _, repair := range a.Repairs {
		objects[repair.Action] = append(objects[repair.Action], repair.Object())
	}
	if len(a.Repairs) == len(objects[pins.Report]) && len(a.ScaleUps) == 0 {
		fmt.Fprintln(p.out, "Unmoor will change nothing.")
		return
	}
	fmt.Fprintln(p.out, p.styled("Where it runs, Unmoor will", bold))
	for _, action := range []pins.Action{pins.StripSelectedNode, pins.RewriteAffinity, pins.ReleaseClaim} {
		if names := objects[action]; len(names) > listed {
			p.field("Repair", fmt.Sprintf("%s on %d objects (%s)", action, len(names), abridge(names)))
		} else if len(names) > 0 {
			p.field("Repair", fmt.Sprintf("%s on %s", action, abridge(names)))
		}
	}
	for _, growth := range a.ScaleUps {
		p.field("Grow", fmt.Sprintf("pool %s by %d", inZone(growth.Pool, growth.Zone), growth.Add))
	}
}
