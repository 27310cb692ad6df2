// Package forecast says what each workload with a volume would go through if a node or a zone were lost.
// It plays only the parts of Kubernetes and the cloud. What Unmoor does, and where a pod fits, it asks recovery and plan.
package forecast

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// Outcome is how a loss ends for a workload.
type Outcome string

// The outcomes.
const (
	// Recovers runs again by itself, with its data.
	Recovers Outcome = "Recovers"
	// StartsEmpty runs again by itself, on a new volume.
	StartsEmpty Outcome = "StartsEmpty"
	// NeedsNode waits for a node that the cluster does not have, even if an autoscaler would add it.
	NeedsNode Outcome = "NeedsNode"
	// NeedsPerson stays down until someone acts.
	NeedsPerson Outcome = "NeedsPerson"
)

var severity = []Outcome{Recovers, StartsEmpty, NeedsNode, NeedsPerson}

// Row is the answer for one workload.
type Row struct {
	// Workload is KIND/NAMESPACE/NAME.
	Workload string
	Outcome  Outcome
	// Loss is node/NAME or zone/NAME. It is empty if the workload is not hit, or is down already.
	Loss string
	// Down is about how long its slowest pod would not run. It is zero unless that runs again by itself.
	Down    time.Duration
	Message string
	// Command is to be run now if Prevents is set, and otherwise once the pod is down.
	Command  string
	Prevents bool
	// Healthy is set if it recovers and there is no more to say.
	Healthy bool

	// stuck is the pod that Kubernetes and Unmoor would not free, if that is the trouble.
	stuck *casualty
	// needs is the planner's answer, if a node is what the pod lacks.
	needs plan.PodPlan
}

// compare puts the worse first.
func compare(a, b Row) int {
	rank := func(row Row) int {
		if row.Healthy {
			return -1
		}
		return slices.Index(severity, row.Outcome)
	}
	return cmp.Or(rank(b)-rank(a), cmp.Compare(b.Down, a.Down))
}

// Forecast is sorted with the worst first.
type Forecast struct {
	Rows []Row
	// Notes name the programs that a recovery needs and that one loss would stop.
	Notes []string
}

// Input is the cluster as it is.
type Input struct {
	View     *cluster.View
	Settings recovery.Settings
	// Absent is set if no Unmoor runs there.
	Absent bool
	Plan   plan.Options
	Now    time.Time
}

// forecaster holds what all the losses of one cluster share.
type forecaster struct {
	Input
	present *recovery.Decisions
	// workloads has the pods with claims, and families the same by those that may refill each other.
	workloads, families map[string][]*cluster.Pod
	// idle has, by namespace, the claims that no pod mounts, and volumes each claim's present and former ones.
	idle    map[string][]cluster.Key
	volumes map[cluster.Key][]string
	helpers
	autoscaler autoscalers.Status
	pools      nodepools.Pools
}

// Make answers for the loss of node/NAME or zone/NAME. Given "", it tries each node and keeps each workload's worst.
func Make(in Input, lose string) (Forecast, error) {
	losses, err := lossesOf(in.View, lose)
	if err != nil {
		return Forecast{}, err
	}
	// A file may have no time in it, and the zero time means "never" to the decisions.
	in.Now = cluster.Latest(in.Now, time.Time{}.Add(time.Second))
	f, worst, result := newForecaster(in), map[string]Row{}, Forecast{}
	keep := func(row Row) {
		if other, known := worst[row.Workload]; !known || compare(row, other) < 0 {
			worst[row.Workload] = row
		}
	}
	for _, row := range f.downAlready() {
		keep(row)
	}
	var stories []*story
	for _, loss := range losses {
		s := f.play(loss, nil)
		stories, result.Notes = append(stories, s), append(result.Notes, s.notes...)
	}
	f.place(stories)
	for _, s := range stories {
		for _, c := range s.casualties {
			if len(c.Claims) > 0 {
				keep(s.row(c))
			}
		}
		for _, row := range s.shareRows() {
			keep(row)
		}
	}
	for workload, pods := range f.workloads {
		if slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return pod.NodeName != "" }) {
			keep(Row{Workload: workload, Outcome: Recovers, Healthy: true, Message: "It has no pod on a node that is lost."})
		}
	}
	for _, workload := range slices.Sorted(maps.Keys(worst)) {
		result.Rows = append(result.Rows, f.advise(worst[workload]))
	}
	slices.SortStableFunc(result.Rows, compare)
	return result, nil
}

func newForecaster(in Input) *forecaster {
	f := &forecaster{
		Input: in, present: recovery.Decide(in.View, in.Settings, in.Now),
		workloads: map[string][]*cluster.Pod{}, families: map[string][]*cluster.Pod{}, idle: map[string][]cluster.Key{}, volumes: map[cluster.Key][]string{},
	}
	mounting := in.View.Pods.Sorted(func(pod *cluster.Pod) bool { return len(pod.Claims) > 0 })
	for _, pod := range mounting {
		workload, family := workloadOf(pod), familyOf(pod)
		f.workloads[workload], f.families[family] = append(f.workloads[workload], pod), append(f.families[family], pod)
	}
	f.autoscaler = autoscalers.StatusIn(in.View, in.Plan.AutoscalerNamespace, in.Now)
	f.pools = nodepools.Find(in.View.Nodes, f.autoscaler)
	f.findHelpers(mounting)
	for key := range in.View.Claims {
		if f.present.Pods(key) == nil {
			f.idle[key.Namespace] = append(f.idle[key.Namespace], key)
		}
	}
	for name, volume := range in.View.Volumes {
		key := cluster.ClaimOf(volume)
		f.volumes[key] = append(f.volumes[key], name)
	}
	return f
}

func (f *forecaster) acts() bool { return !f.Absent && !f.Settings.DryRun && !f.present.Paused }

func workloadOf(pod *cluster.Pod) string {
	kind, name := pod.Workload()
	return kind + "/" + pod.Namespace + "/" + name
}

// familyOf is the workload but for Kafka, whose roles span several.
func familyOf(pod *cluster.Pod) string {
	if kafka := pod.Labels["strimzi.io/cluster"]; kafka != "" {
		return pod.Namespace + "/" + kafka
	}
	return workloadOf(pod)
}

// downAlready has a row for each pod that is stuck now.
func (f *forecaster) downAlready() (rows []Row) {
	diagnosis, answers := findings.Diagnose(f.present, findings.Options{Plan: f.Plan}), map[*cluster.Pod]plan.PodPlan{}
	for _, answer := range diagnosis.Pods {
		answers[answer.Pod] = answer
	}
	for _, stuck := range diagnosis.Stuck {
		row := Row{Workload: workloadOf(stuck.Pod), Outcome: NeedsPerson, Message: fmt.Sprintf("Pod %s is down already. %s", stuck.Pod.Name, stuck.Message), Command: stuck.Command}
		switch answer := answers[stuck.Pod]; {
		case answer.AwaitsRepair && !f.acts():
		case wantsNode(answer):
			row.Outcome = NeedsNode
		case answer.Verdict == plan.FitsNode && answer.AwaitsRepair:
			row.Outcome, row.Message = Recovers, row.Message+" No further loss was tried on it: check again once it runs."
			if slices.ContainsFunc(stuck.Claims, func(claim cluster.Key) bool {
				repair, _ := f.present.AboutVolume(claim)
				return repair.Action.GivesUpData()
			}) {
				row.Outcome = StartsEmpty
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// loss is machines that die at once.
type loss struct {
	// name is node/NAME or zone/NAME.
	name  string
	nodes []string
}

// words is "node NAME" or "zone NAME".
func (l loss) words() string { return strings.Replace(l.name, "/", " ", 1) }

func lossesOf(view *cluster.View, lose string) (losses []loss, _ error) {
	nodes, byZone := slices.Sorted(maps.Keys(view.Nodes)), map[string][]string{}
	for _, name := range nodes {
		if zone := nodestate.Zone(view.Nodes[name]); zone != "" {
			byZone[zone] = append(byZone[zone], name)
		}
		losses = append(losses, loss{"node/" + name, []string{name}})
	}
	switch kind, name, _ := strings.Cut(lose, "/"); {
	case len(nodes) == 0:
		return nil, fmt.Errorf("there are no nodes to lose; a file needs the output of `%s`", terminal.Command("kubectl", "get", "nodes", "-o", "yaml"))
	case lose == "":
		return losses, nil
	case name == "" || kind != "node" && kind != "zone":
		return nil, fmt.Errorf("--lose=%s: want node/NAME or zone/NAME", lose)
	case kind == "node" && view.Nodes[name] == nil:
		return nil, fmt.Errorf("--lose=%s: there is no such node; the nodes are %s", lose, terminal.Abridge(nodes))
	case kind == "node":
		return []loss{{lose, []string{name}}}, nil
	case len(byZone) == 0:
		return nil, fmt.Errorf("--lose=%s: no node has the label topology.kubernetes.io/zone", lose)
	case byZone[name] == nil:
		return nil, fmt.Errorf("--lose=%s: no node is in that zone; the zones are %s", lose, strings.Join(slices.Sorted(maps.Keys(byZone)), ", "))
	default:
		return []loss{{lose, byZone[name]}}, nil
	}
}
