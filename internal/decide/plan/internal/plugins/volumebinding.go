package plugins

import (
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// The reasons of volumeBinding: a volume that is, or must be, elsewhere, a claim without a volume to take, and one
// that is too large for the storage that is left.
const (
	ReasonVolumeTopology  = "VolumeTopology"
	ReasonNoFreeVolume    = "NoFreeVolume"
	ReasonStorageCapacity = "NoStorageCapacity"
)

// volumeBinding holds a pod to the nodes that can mount its bound volumes, and can bind its other claims.
type volumeBinding struct{}

func (volumeBinding) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	for _, claim := range pod.Volumes {
		for _, selector := range []*nodematch.Selector{claim.Topology, claim.SelectedNode} {
			if selector != nil {
				list = append(list, &volumeNodeSelector{selector, claim})
			}
		}
		if claim.Class != nil && claim.Shared {
			list = append(list, sharedBinding{claim})
		}
	}
	for _, claim := range pod.Volumes {
		if claim.MayTakeVolume() {
			list = append(list, &bindable{claim, pod.Volumes})
		}
	}
	for _, claim := range pod.Volumes {
		if claim.NeedsCapacity() {
			list = append(list, &provisionable{claim, pod.Volumes})
		}
	}
	return list
}

func (volumeBinding) Usage(pod *framework.PodInfo) framework.Usage {
	var unbound boundClaims
	for _, claim := range pod.Volumes {
		if claim.Class != nil {
			unbound = append(unbound, claim)
		}
	}
	if unbound == nil {
		return nil
	}
	return unbound
}

// volumeNodeSelector is where a claim's volume is, or can be provisioned.
type volumeNodeSelector struct {
	selector *nodematch.Selector
	claim    *volumes.Claim
}

var _ framework.LabelConstraint = (*volumeNodeSelector)(nil)

func (c *volumeNodeSelector) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonVolumeTopology, Scope: framework.Fixed}
}

func (c *volumeNodeSelector) AppendKey(key intern.Key) intern.Key {
	return key.Int(int64(c.selector.ID))
}
func (c *volumeNodeSelector) Filter(at framework.Candidate) bool    { return c.selector.Matches(at.Class) }
func (c *volumeNodeSelector) Selector() *nodematch.Selector         { return c.selector }
func (c *volumeNodeSelector) Explain(at framework.Candidate) string { return explainLabels(c, at) }

func (c *volumeNodeSelector) Tag(at framework.Candidate) (kind, name string) {
	return "label", c.selector.AbsentKey(at.Class)
}

func (c *volumeNodeSelector) Source() string {
	switch claim := c.claim; {
	case claim.Volume != nil:
		return "volume " + claim.Volume.Name + " of claim " + claim.Object.Name
	case c.selector == claim.SelectedNode:
		return "the selected-node annotation of claim " + claim.Object.Name
	default:
		return "storage class " + claim.Class.Name + " of claim " + claim.Object.Name
	}
}

// sharedBinding is an unbound claim of several pods. The first to be placed decides where the others can go.
type sharedBinding struct{ claim *volumes.Claim }

func (c sharedBinding) Traits() framework.Traits            { return framework.Traits{Reason: ReasonVolumeInUse} }
func (c sharedBinding) AppendKey(key intern.Key) intern.Key { return c.claim.AppendKey(key) }
func (c sharedBinding) Filter(at framework.Candidate) bool {
	return c.claim.Reaches(storageNode(at))
}

func (c sharedBinding) Explain(framework.Candidate) string {
	return "cannot mount claim " + c.claim.Object.Name + ", which binds where another pod that mounts it goes"
}

// bindable is a claim that needs an available volume, or a provisioner, once the pod's other claims have chosen.
type bindable struct {
	claim *volumes.Claim
	all   []*volumes.Claim
}

func (c *bindable) Traits() framework.Traits            { return framework.Traits{Reason: ReasonNoFreeVolume} }
func (c *bindable) AppendKey(key intern.Key) intern.Key { return c.claim.AppendKey(key) }

func (c *bindable) Filter(at framework.Candidate) bool {
	return volumes.Check(c.all, storageNode(at)) != volumes.Failure{Claim: c.claim}
}

func (c *bindable) Tag(framework.Candidate) (kind, name string) { return "storage", c.claim.Class.Name }

func (c *bindable) Explain(framework.Candidate) string {
	return "has no free volume for claim " + c.claim.Object.Name + ", and storage class " + c.claim.Class.Name + " cannot make one there"
}

// provisionable is a claim that needs its driver to have enough capacity left, unless it takes a volume.
type provisionable struct {
	claim *volumes.Claim
	all   []*volumes.Claim
}

func (c *provisionable) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonStorageCapacity}
}
func (c *provisionable) AppendKey(key intern.Key) intern.Key { return c.claim.AppendKey(key) }

func (c *provisionable) Filter(at framework.Candidate) bool {
	return volumes.Check(c.all, storageNode(at)) != volumes.Failure{Claim: c.claim, NoCapacity: true}
}

func (c *provisionable) Tag(framework.Candidate) (kind, name string) {
	return "storage", c.claim.Class.Name
}

func (c *provisionable) Explain(framework.Candidate) string {
	return "lacks the " + c.claim.Object.Spec.Resources.Requests.Storage().String() + " in storage class " + c.claim.Class.Name +
		" that claim " + c.claim.Object.Name + " requests"
}

// boundClaims are the claims that bind when their pod gets a node.
type boundClaims []*volumes.Claim

func (u boundClaims) Traits() framework.UsageTraits {
	return framework.UsageTraits{Binds: slices.ContainsFunc(u, func(c *volumes.Claim) bool { return c.MayTakeVolume() || c.Shared })}
}

func (u boundClaims) AppendKey(key intern.Key) intern.Key { return key }

func (u boundClaims) DependsOnZone(node *framework.NodeInfo) bool {
	return !volumes.BindAlike(u, storageNode(framework.Candidate{Node: node, Class: node.Class}))
}

func (u boundClaims) Update(node *framework.NodeInfo, delta int32) {
	if delta < 0 {
		volumes.Unbind(u)
	} else {
		volumes.Bind(u, storageNode(framework.Candidate{Node: node, Class: node.Class}))
	}
}

func storageNode(at framework.Candidate) volumes.Node {
	return volumes.Node{ID: at.Node.ID, Class: at.Class, Object: at.Node.Object, Pool: at.Node.PoolStorage}
}
