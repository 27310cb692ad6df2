package pools

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/scaler/internal/step"
)

// membership is what follows from matching all pools with the Nodes.
type membership struct {
	byNode map[string]member
	// unhealthy has the pools in which a machine that is not terminating lacks a Ready Node.
	unhealthy map[*Pool]bool
	// unlisted is set while there is a new Node that the last scan may have been too early for.
	unlisted bool
}

// member is the machine that a pool lists under a Node's provider ID.
type member struct {
	pool *Pool
	id   string
}

func (r *Registry) findMembers(in step.Input) membership {
	found := membership{
		byNode:    make(map[string]member, len(in.View.Nodes)),
		unhealthy: map[*Pool]bool{},
	}
	for _, p := range r.pools {
		for i := range p.Instances {
			instance := &p.Instances[i]
			node := in.Nodes.WithProviderID(instance.ProviderID)
			if instance.State != api.InstanceTerminating && (node == nil || !nodestate.Ready(node)) {
				found.unhealthy[p] = true
			}
			if node != nil {
				found.byNode[node.Name] = member{p, instance.ID}
			}
		}
	}
	for name, node := range in.View.Nodes {
		if _, listed := found.byNode[name]; !listed && node.CreationTimestamp.After(r.scanner.last) {
			found.unlisted = true
		}
	}
	return found
}

// Unhealthy reports whether any machine that is not terminating lacks a Ready Node.
func (r *Registry) Unhealthy() bool { return len(r.members.unhealthy) > 0 }

// Spared reports whether the Node is a machine of the scaler's cloud, in a pool or not, and no call to
// terminate it can have taken effect.
func (r *Registry) Spared(node *corev1.Node) bool {
	if member, listed := r.members.byNode[node.Name]; listed {
		return !member.pool.record.undecodable && !member.pool.RemovalIssued(member.id)
	}
	return clouds.ProviderOf(node.Spec.ProviderID) == r.env.Provider && !slices.ContainsFunc(r.pools, func(p *Pool) bool {
		return p.record.undecodable || slices.ContainsFunc(p.Removals, func(removal api.Removal) bool {
			// A machine that was detached just then leaves its pool's list as a terminated one does, but its Node stays Ready.
			survived := nodestate.Ready(node) && p.ReadAt.Sub(removal.Time.Time) > r.env.Settings.Plan.MaxNodeProvisionTime
			return removal.Outcome != api.RemovalNoEffect && !survived && strings.EqualFold(removal.ProviderID, node.Spec.ProviderID)
		})
	})
}
