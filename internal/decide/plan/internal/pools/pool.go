// Package pools reads the ScalingPools: their members, the machines on their way, and what a new node looks like.
package pools

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// Pool is what a plan needs to know of a ScalingPool. It does not change while pods are placed.
type Pool struct {
	Name   string
	Status *api.ScalingPoolStatus
	// Members are the pool's nodes that will stay, and Leaving those that are being removed.
	Members, Leaving []*corev1.Node
	// Expected has the zone, or "" where it is not known, of each machine on its way that has no Node.
	Expected []string
	// Headroom is how many more nodes the pool may get.
	Headroom int32
	// AttachLimits is by CSI driver.
	AttachLimits map[string]int32
	Storage      *volumes.Pool

	clock Clock
	// priority is from Cluster Autoscaler's ConfigMap. The highest is used first.
	priority int
	// decodeError is set if Status may lack part of what is stored.
	decodeError string
}

// Clock says what is still on its way.
type Clock struct {
	Now                  time.Time
	MaxNodeProvisionTime time.Duration
}

// IsRecent reports whether something that began at the time may still be starting.
func (c Clock) IsRecent(began time.Time) bool { return c.Now.Sub(began) < c.MaxNodeProvisionTime }

// IsYoung reports whether the node may still be starting.
func (c Clock) IsYoung(node *corev1.Node) bool {
	return !node.CreationTimestamp.IsZero() && c.IsRecent(node.CreationTimestamp.Time)
}

// Read returns the view's pools, sorted by name.
func Read(view *cluster.View, priorityConfig *corev1.ConfigMap, clock Clock, warn func(string)) []*Pool {
	priorities := readPriorities(priorityConfig, warn)
	if len(view.Pools) == 0 {
		return nil
	}
	nodes := nodestate.NewIndex(view.Nodes)
	objects := slices.SortedFunc(maps.Values(view.Pools), func(a, b *api.ScalingPool) int {
		return cmp.Or(strings.Compare(a.PoolName(), b.PoolName()), strings.Compare(a.Name, b.Name))
	})
	pools := make([]*Pool, len(objects))
	for i, object := range objects {
		p := &Pool{Name: object.PoolName(), Status: &object.Status, clock: clock, priority: priorities.of(object.PoolName()), decodeError: object.DecodeError}
		p.readInstances(nodes, clock)
		p.AttachLimits = p.attachLimits(view)
		p.Storage = &volumes.Pool{Declared: p.Status.Template.LocalStorage, Members: p.Members, IsSettled: p.isSettled}
		pools[i] = p
	}
	return pools
}

func (p *Pool) readInstances(nodes nodestate.Index, clock Clock) {
	unlisted, terminating := p.Status.Desired, int32(0)
	for i := range p.Status.Instances {
		instance := &p.Status.Instances[i]
		if instance.State == api.InstanceTerminating {
			terminating++
		} else {
			unlisted--
		}
		switch node := nodes.Of(instance); {
		case node == nil && isBooting(instance, clock):
			p.Expected = append(p.Expected, instance.Zone)
		case node == nil:
		case instance.State == api.InstanceTerminating || node.DeletionTimestamp != nil:
			p.Leaving = append(p.Leaving, node)
		default:
			p.Members = append(p.Members, node)
		}
	}
	if p.Headroom = p.Status.Max - p.Status.Desired; p.Status.Backoff != nil {
		// The scaler orders again what the pool failed to deliver, without raising its size.
		p.Headroom += max(p.Status.Unfilled-terminating, 0)
	}
	p.Expected = append(p.Expected, orderedZones(p.Status, unlisted, clock)...)
	if p.Unusable() != "" {
		p.Expected = nil
	}
}

func isBooting(instance *api.Instance, clock Clock) bool {
	return (instance.State == api.InstanceStarting || instance.State == api.InstanceRunning) && instance.NodeName == "" &&
		(instance.FirstSeen.IsZero() || clock.IsRecent(instance.FirstSeen.Time))
}

// maxUnlisted is far above what any cloud allows a pool, and keeps a broken status from exhausting memory.
const maxUnlisted = 20_000

// orderedZones returns the zone of each machine that the cloud owes the pool, and may still deliver.
func orderedZones(status *api.ScalingPoolStatus, unlisted int32, clock Clock) []string {
	unlisted = min(max(unlisted-status.Unfilled, 0), maxUnlisted)
	if len(status.Orders) == 0 && status.Backoff == nil {
		return make([]string, unlisted)
	}
	// The cloud answers the oldest orders first.
	var zones []string
	for _, order := range slices.Backward(status.Orders) {
		if clock.IsRecent(order.Time.Time) {
			count := min(max(order.Count, 0), unlisted)
			zones, unlisted = append(zones, slices.Repeat([]string{order.Zone}, int(count))...), unlisted-count
		}
	}
	return zones
}

// attachLimits completes the template's limits from a member.
func (p *Pool) attachLimits(view *cluster.View) map[string]int32 {
	limits := map[string]int32{}
	for _, member := range p.Members {
		if csiNode := view.CSINodes[member.Name]; csiNode != nil && len(csiNode.Spec.Drivers) > 0 {
			limits = volumes.AttachLimits(csiNode)
			break
		}
	}
	maps.Copy(limits, p.Status.Template.AttachLimits)
	return limits
}

// HasTemplate reports whether the size of the pool's machines is known.
func (p *Pool) HasTemplate() bool { return len(p.Status.Template.Allocatable) > 0 }

// Unusable says why nothing can be planned on the pool, or returns "".
func (p *Pool) Unusable() string {
	switch {
	case p.decodeError != "":
		return "its ScalingPool cannot be read whole: " + p.decodeError
	case p.Status.Skipped == "" && !p.HasTemplate():
		return "the size of its machines is not known"
	}
	return p.Status.Skipped
}

// Compare puts pools that have not failed first, then those of high priority.
func (p *Pool) Compare(other *Pool) int {
	return cmp.Or(cmp.Compare(p.failures(), other.failures()), cmp.Compare(other.priority, p.priority))
}

func (p *Pool) failures() int32 {
	if p.Status.Backoff == nil {
		return 0
	}
	return max(p.Status.Backoff.Failures, 1)
}
