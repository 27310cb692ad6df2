package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

const (
	// listed is how many repairs of a block, and risks of a reason, are spelled out.
	listed = 3
	// blocksPerReason keeps one cause with many pods from burying the others.
	blocksPerReason = 10
)

// headline is how a pod's state is shown. The pods that need a person come first.
type headline struct {
	order int
	words string
	style style
}

var (
	stuckOnNode = headline{0, "stuck", red}
	noPod       = headline{5, "no pod waits for it", bold}
	headlines   = map[plan.Verdict]headline{
		plan.Blocked:      {1, "blocked", red},
		plan.NeedsScaleUp: {2, "needs a new node", yellow},
		plan.FitsUpcoming: {3, "fits a node that is on its way", yellow},
		plan.FitsNode:     {4, "fits an existing node", green},
	}
)

// block is pods with the same answer and the repairs of their claims, or a repair that no pod waits for.
type block struct {
	cause
	pods    []string
	age     string
	pools   []plan.PoolAnswer
	repairs []recovery.Decision
}

type cause struct {
	headline
	namespace, reason, message, command string
}

func (a Answer) blocks() (blocks []*block) {
	byCause, byClaim := map[cause]*block{}, map[cluster.Key]map[*block]bool{}
	ages, reasons := map[*cluster.Pod]string{}, map[*cluster.Pod]string{}
	add := func(pod *cluster.Pod, why cause, pools []plan.PoolAnswer) {
		if byCause[why] == nil {
			byCause[why] = &block{cause: why, age: ages[pod], pools: pools}
			blocks = append(blocks, byCause[why])
		}
		same := byCause[why]
		same.pods = append(same.pods, pod.Name)
		for _, claim := range pod.ClaimKeys() {
			if byClaim[claim] == nil {
				byClaim[claim] = map[*block]bool{}
			}
			byClaim[claim][same] = true
		}
	}
	for _, stuck := range a.Stuck {
		if age := a.now.Sub(stuck.Since); !stuck.Since.IsZero() && age >= findings.StuckAfter {
			ages[stuck.Pod] = " for " + duration.HumanDuration(age)
		}
		if reasons[stuck.Pod] = stuck.Reason; stuck.Pod.NodeName != "" {
			add(stuck.Pod, cause{stuckOnNode, stuck.Pod.Namespace, stuck.Reason, stuck.Message, stuck.Command}, nil)
		}
	}
	for _, pod := range a.Pods {
		if pod.Reason == plan.ReasonVolumeStranded {
			// The Report's own reason is the one that Events and metrics have.
			pod.Reason = cmp.Or(reasons[pod.Pod], pod.Reason)
		}
		add(pod.Pod, cause{headlines[pod.Verdict], pod.Pod.Namespace, pod.Reason, pod.Message, pod.Fix}, pod.Pools)
	}
	for _, repair := range a.Repairs {
		if repair.Tidying {
			continue
		}
		users := map[*block]bool{}
		for _, claim := range repair.Claims {
			maps.Copy(users, byClaim[claim])
		}
		for user := range users {
			user.repairs = append(user.repairs, repair)
		}
		if len(users) == 0 {
			blocks = append(blocks, &block{cause: cause{headline: noPod, reason: repair.Reason}, repairs: []recovery.Decision{repair}})
		}
	}
	slices.SortStableFunc(blocks, func(a, b *block) int { return cmp.Compare(a.order, b.order) })
	return blocks
}

// WriteText writes the answer for a person.
func (a Answer) WriteText(out io.Writer) error {
	p := printer{out: bufio.NewWriter(out), colour: terminal.WantsColour(out)}
	if len(a.Pods)+len(a.Stuck) == 0 && a.subject == nil {
		fmt.Fprintln(p.out, "No pod is waiting for a node or a volume.")
		p.endBlock()
	}
	p.blocks(a.blocks())
	p.risks(a.risks)
	p.actions(a)
	for _, notice := range a.notices {
		p.field("Note", notice.Message)
		p.command(notice.Command)
	}
	return p.out.Flush()
}

func (p printer) blocks(blocks []*block) {
	seen, total := map[string]int{}, map[string]int{}
	for _, b := range blocks {
		total[b.reason]++
	}
	for _, b := range blocks {
		if seen[b.reason]++; seen[b.reason] <= blocksPerReason {
			p.block(b)
		} else if seen[b.reason] == blocksPerReason+1 {
			fmt.Fprintf(p.out, "… and %d more with the reason %s; name a pod, or use -o json.\n\n", total[b.reason]-blocksPerReason, b.reason)
		}
	}
}

func (p printer) block(b *block) {
	state := b.words
	if b.style == red && len(b.pods) == 1 {
		state += b.age
	}
	p.heading(b.subject(), fmt.Sprintf("%s (%s)", state, b.reason), b.style)
	if b.message != "" {
		p.field("Why", b.message)
	}
	var commands []string
	for _, repair := range b.repairs[:min(listed, len(b.repairs))] {
		switch {
		case strings.Contains(b.message, repair.Message):
		case repair.Action == pins.Report && repair.Node != "":
			p.field("Node", repair.Message)
		case repair.Action == pins.Report:
			p.field("Volume", repair.Message)
		default:
			p.field("Repair", fmt.Sprintf("%s: %s", repair.Action, repair.Message))
		}
		if wait := repair.Wait; !strings.Contains(b.message, wait.Message) {
			p.field("Waits", wait.Message)
		}
		if until := repair.Wait.Until; !until.IsZero() {
			p.field("Until", fmt.Sprintf("%s at the earliest, for %s", until.UTC().Format(time.RFC3339), repair.Action))
		}
		if repair.Fix != b.command && !slices.Contains(commands, repair.Fix) {
			commands = append(commands, repair.Fix)
		}
	}
	p.more(len(b.repairs))
	for _, pool := range b.pools {
		verdict := "cannot help"
		if pool.Helps {
			verdict = "can help"
		}
		p.field("Pool", fmt.Sprintf("%s %s: %s", inZone(pool.Pool, pool.Zone), verdict, pool.Why))
	}
	for _, command := range append(commands, b.command) {
		p.command(command)
	}
	p.endBlock()
}

func (b *block) subject() string {
	switch len(b.pods) {
	case 0:
		if node := b.repairs[0].Node; node != "" {
			return "Node " + node
		}
		return "Claim " + b.repairs[0].Claim.String()
	case 1:
		return b.namespace + "/" + b.pods[0]
	}
	return fmt.Sprintf("%d pods in %s (%s)", len(b.pods), b.namespace, terminal.Abridge(b.pods))
}

func (p printer) more(total int) {
	if total > listed {
		p.field("", fmt.Sprintf("… and %d more; -o json lists them all.", total-listed))
	}
}

// risks takes them sorted by reason.
func (p printer) risks(risks []findings.Finding) {
	for len(risks) > 0 {
		count := slices.IndexFunc(risks, func(risk findings.Finding) bool { return risk.Reason != risks[0].Reason })
		if count < 0 {
			count = len(risks)
		}
		p.heading("At risk", risks[0].Reason, yellow)
		for _, risk := range risks[:min(listed, count)] {
			p.field("Why", risk.Message)
			p.command(risk.Command)
		}
		p.more(count)
		p.endBlock()
		risks = risks[count:]
	}
}

func inZone(pool, zone string) string {
	if zone == "" {
		return pool
	}
	return pool + " in " + zone
}

func (p printer) actions(a Answer) {
	objects, tidied := map[pins.Action][]string{}, 0
	for _, repair := range a.Repairs {
		switch {
		case repair.Action == pins.Report:
		case repair.Tidying:
			tidied++
		default:
			objects[repair.Action] = append(objects[repair.Action], repair.Object())
		}
	}
	switch {
	case len(objects)+tidied+len(a.ScaleUps) == 0:
		fmt.Fprintln(p.out, "Unmoor will change nothing.")
	case a.acts:
		fmt.Fprintln(p.out, p.styled("Unmoor will", bold))
	default:
		fmt.Fprintln(p.out, p.styled("Where it runs, Unmoor will", bold))
	}
	for _, action := range pins.Actions {
		if names := slices.Compact(objects[action]); len(names) > listed {
			p.field("Repair", fmt.Sprintf("%s on %d objects (%s): %s", action, len(names), terminal.Abridge(names), pins.Traits[action].Effect))
		} else if len(names) > 0 {
			p.field("Repair", fmt.Sprintf("%s on %s: %s", action, terminal.Abridge(names), pins.Traits[action].Effect))
		}
	}
	for _, growth := range a.ScaleUps {
		p.field("Grow", fmt.Sprintf("pool %s by %d", inZone(growth.Pool, growth.Zone), growth.Add))
	}
	for _, balancing := range a.Balancing {
		p.field("", fmt.Sprintf("Pool %s fills its emptiest zone first, so it takes up to %d machines to get %d where needed.", balancing.Pool, balancing.Machines, balancing.Needed))
	}
	if tidied > 0 {
		p.field("Remove", fmt.Sprintf("a deleted node's name from bound claims (%d). No pod waits for that.", tidied))
	}
}
