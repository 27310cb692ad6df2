// Package plan decides where pods without a node can run, and which pools must grow for them.
// It simulates kube-scheduler's filters on a view, and holds no client, clock or logger.
package plan

import (
	"maps"
	"slices"
	"time"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan/internal/pools"
	"unmoor.io/unmoor/internal/decide/plan/internal/simulate"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// Options is the policy that a plan follows.
type Options struct {
	// MaxNodesTotal caps the cluster's nodes, those on their way included. Zero is no cap.
	MaxNodesTotal int
	// ExpendablePriorityCutoff is the priority below which a pod gets no new node and gives way to others.
	ExpendablePriorityCutoff int32
	// MaxNodeProvisionTime is how long an order, a machine or a starting node counts as on its way.
	MaxNodeProvisionTime time.Duration
	// StartupTaints are keys of taints that a new node sheds by itself, beyond the well-known ones.
	StartupTaints []string
	// SchedulerNames are schedulers, beside the default one, that filter nodes as kube-scheduler does.
	SchedulerNames []string
	// AutoscalerNamespace is where Cluster Autoscaler's ConfigMaps are.
	AutoscalerNamespace string
	// OutOfReach lists, by pool, the zones that it would not get to before its maximum.
	OutOfReach map[string][]string
	// Withheld has the pods that no node may be added for, each with the reason.
	Withheld map[cluster.Key]string
}

// DefaultOptions returns Cluster Autoscaler's defaults.
func DefaultOptions() Options {
	return Options{AutoscalerNamespace: cluster.PriorityConfigMap.Namespace, ExpendablePriorityCutoff: -10, MaxNodeProvisionTime: 15 * time.Minute}
}

// Plan is what should happen to the pods that wait.
type Plan struct {
	// ScaleUps is sorted by pool and zone.
	ScaleUps []ScaleUp
	// Balancing has the pools that would get more machines than ScaleUps asks of them. It is sorted by pool.
	Balancing []Balancing
	// Pods has every pod without a node, sorted by namespace and name.
	Pods []PodPlan
	// Warnings name input that could not be used, or that the plan had to do without.
	Warnings []string
}

// ScaleUp is a number of nodes to add to a pool.
type ScaleUp struct {
	Pool string
	// Zone is set only where the pool has several zones and the pods need this one.
	Zone string
	Add  int32
	// Ready is how many of those nodes have a pod planned on them that waits for no repair.
	Ready int32
}

// Balancing is a pool whose cloud fills its emptiest zone first, and so adds machines in other zones on the way
// to those that the pods need.
type Balancing struct {
	Pool string
	// Needed is the sum of the pool's ScaleUps, and Machines the most that it takes to get them.
	Needed, Machines int32
}

// Verdict says where a pod goes.
type Verdict string

// The verdicts, in the order in which they are tried.
const (
	FitsNode     Verdict = "FitsNode"
	FitsUpcoming Verdict = "FitsUpcoming"
	NeedsScaleUp Verdict = "ScaleUp"
	Blocked      Verdict = "Blocked"
)

// PodPlan is the answer for one pod.
type PodPlan struct {
	Pod     *cluster.Pod
	Verdict Verdict
	// Reason is one of this package's Reason constants.
	Reason string
	// Message can name existing nodes. With WantsNode and pools, its first sentence is about the pools, and the scaler takes that as the cause.
	Message string
	// Fix is a command that cures the cause, as printed. It is empty where there is none.
	Fix string
	// AwaitsRepair is set while a repair that the pod needs has not landed.
	AwaitsRepair bool

	// Node is set if the pod's node exists, and Machine, a number that pods on one node share, if it does not yet.
	Node    string
	Machine int
	// Pool and Zone are set for a node that is new or on its way. Zone is as in ScaleUp.
	Pool, Zone string
	// Step numbers the placements from 1. One can rest on those before it, as affinity and spread do.
	Step int

	// WantsNode is set for a Blocked pod that a new node of the right kind could run.
	WantsNode bool
	// Zones are those that a Blocked pod's own rules and its volumes leave it. It is empty if they name none.
	Zones []string
	// NodesAtFault are the existing nodes that the message of a Blocked pod names, sorted.
	NodesAtFault []string

	// Pools says why each pool can or cannot help, for a pod that needs a new node. Pods share the slice.
	Pools []PoolAnswer
}

// PoolAnswer says whether a new node of a pool could run a pod.
type PoolAnswer struct {
	Pool string
	// Zone is set where the answer differs between the pool's zones.
	Zone  string
	Helps bool
	Why   string
}

// Make plans for every pod without a node, on the view as it will be once the repairs have landed.
// The same input gives the same plan.
func Make(view *cluster.View, repairs []pins.Repair, options Options, now time.Time) (plan Plan) {
	if len(view.Pods.Pending()) == 0 {
		return plan
	}
	view = pins.Apply(view, repairs)
	warnings := map[string]bool{}
	in := options.input(view, now)
	in.Warn = func(warning string) { warnings[warning] = true }
	c := state.New(in)

	r := newReporter(c, view, repairs, options, now)
	pods := simulate.Place(c, func(pod *state.Pod) simulate.Policy {
		return simulate.Policy{
			NoNewNode:    options.isExpendable(pod.Pod) || options.Withheld[pod.Key] != "",
			MayPreempt:   !options.isExpendable(pod.Pod) && !pod.NeverPreempts,
			AwaitsRepair: r.repairs.awaited(pod.Pod) != nil,
		}
	}, now)
	plan.ScaleUps, plan.Balancing = scaleUps(c, pods)
	plan.Pods, plan.Warnings = r.podPlans(pods), slices.Sorted(maps.Keys(warnings))
	return plan
}

func (o *Options) input(view *cluster.View, now time.Time) state.Input {
	return state.Input{
		View: view, Clock: pools.Clock{Now: now, MaxNodeProvisionTime: o.MaxNodeProvisionTime}, Warn: func(string) {},
		MaxNodesTotal: o.MaxNodesTotal, ExpendablePriorityCutoff: o.ExpendablePriorityCutoff,
		StartupTaints: o.StartupTaints, SchedulerNames: o.SchedulerNames, OutOfReach: o.OutOfReach,
		Priorities: view.ConfigMaps[cluster.Key{Namespace: o.AutoscalerNamespace, Name: cluster.PriorityConfigMap.Name}],
	}
}

func (o *Options) isExpendable(pod *cluster.Pod) bool {
	return pod.Priority < o.ExpendablePriorityCutoff
}
