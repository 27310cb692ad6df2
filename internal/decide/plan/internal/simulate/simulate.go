// Package simulate places pods: on existing nodes, then on nodes on their way, then on new nodes of the best pool.
//
// It is fast because it checks each constraint as seldom as its scope allows. Pods that every node treats alike
// form a group, and a node that has refused one of them is not tried for the rest.
package simulate

import (
	"cmp"
	"time"

	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// Policy is what the caller says of a pod.
type Policy struct {
	// NoNewNode keeps nodes from being added for the pod.
	NoNewNode bool
	// MayPreempt lets expendable pods give way to it.
	MayPreempt bool
	// AwaitsRepair puts it after its replicas, so that as few nodes as possible are bought for the others.
	AwaitsRepair bool
}

// Pod is a pod and what became of it.
type Pod struct {
	*state.Pod
	Policy
	// Nominated is set if the pod is on the node that the scheduler is clearing for it, and Preempts if it takes
	// the room of expendable pods.
	Nominated, Preempts bool
	// FitsNow is set if the pod's place rests on no node that is still to come, and on no repair.
	FitsNow bool
	// Answers is what each of the cluster's templates said when the pod last needed a new node.
	Answers []Refusal

	group *group
}

// Group is the same for pods that every node treats alike. Only a placeable pod has one.
func (p *Pod) Group() int { return p.group.rank }

// Constraint returns the constraint that a refusal of the pod is about. For other causes it has no field set.
func (p *Pod) Constraint(r Refusal) *plugins.Constraint {
	if r.Cause != Unmet {
		return &plugins.Constraint{}
	}
	return p.Info.Constraints[r.constraint]
}

// Cause is why a pod does not get a node. The later ones are nearer to success, so they explain more.
type Cause uint8

// The causes. From PoolSkipped on they are limits: the node would do, but may not be added.
const (
	Accepted Cause = iota
	NodeLeaving
	// Unmet is a constraint of the pod that the node does not meet.
	Unmet
	// ZoneNotChosen is a pod that needs a certain zone, on a node whose zone the cloud will pick.
	ZoneNotChosen
	PoolSkipped
	PoolBackedOff
	PoolFull
	ZoneOutOfReach
	ClusterFull
)

// Refusal is a node's answer to a pod. It holds for all pods of the group. The zero value accepts.
type Refusal struct {
	Cause Cause
	// constraint is an index into the pod's constraints.
	constraint int32
}

func unmet(constraint int) Refusal { return Refusal{Unmet, int32(constraint)} }

// Refused reports whether there is a cause.
func (r Refusal) Refused() bool { return r.Cause != Accepted }

// IsLimit reports whether only a limit of the pool or the cluster is in the way.
func (r Refusal) IsLimit() bool { return r.Cause >= PoolSkipped }

// compare puts the refusal that comes later in the checklist last.
func (r Refusal) compare(other Refusal) int {
	return cmp.Or(cmp.Compare(r.Cause, other.Cause), cmp.Compare(r.constraint, other.constraint))
}

// Place puts the cluster's pods on nodes, adding nodes where it must. The result is in the order of Cluster.Pods.
func Place(c *state.Cluster, policy func(*state.Pod) Policy, now time.Time) []Pod {
	pods := newPods(c, policy)
	groups := formGroups(c, pods)
	p := &placer{cluster: c, groups: groups, now: now}
	p.placeNominated()
	groups.placeAll(p.placeOnExisting)
	noteFitsNow(c, pods)
	// Pods that get no node of their own must not crowd out those that one was bought for.
	groups.placeAll(func(pod *Pod) bool { return !pod.NoNewNode && p.placeAnywhere(pod) })
	groups.placeAll(func(pod *Pod) bool { return (pod.NoNewNode || pod.group.mayRelax) && p.placeAnywhere(pod) })
	repack(c, groups, pods)
	p.answerUnplaced()
	return pods
}

func newPods(c *state.Cluster, policy func(*state.Pod) Policy) []Pod {
	pods := make([]Pod, len(c.Pods))
	for i := range pods {
		pods[i].Pod, pods[i].Policy = &c.Pods[i], policy(&c.Pods[i])
	}
	return pods
}

// noteFitsNow runs before any node is planned. Affinity and spread may be met only thanks to what is to come.
func noteFitsNow(c *state.Cluster, pods []Pod) {
	changing := len(c.NewNodes) > 0
	for _, list := range c.Lists {
		changing = changing || list.Stage == state.Upcoming
	}
	for i := range pods {
		changing = changing || pods[i].Node != nil && pods[i].AwaitsRepair
	}
	for i := range pods {
		pod := &pods[i]
		pod.FitsNow = pod.Node != nil && !pod.AwaitsRepair && (!changing || !pod.group.mayRelax)
	}
}
