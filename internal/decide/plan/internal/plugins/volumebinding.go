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
	ReasonNoFreeVolume    = volumes.ReasonNoFreeVolume
	ReasonStorageCapacity = "NoStorageCapacity"
)

// volumeBinding holds a pod to the nodes that can mount its bound volumes, and can bind its other claims.
type volumeBinding struct{}

func (volumeBinding) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	for _, claim := range pod.Volumes {
		for _, selector := range []*nodematch.Selector{claim.Topology, claim.SelectedNode} {
			if selector != nil {
				list = append(list, volumeSelector(selector, claim))
			}
		}
		if claim.Class != nil && claim.Shared {
			list = append(list, sharedBinding{claim})
		}
	}
	for _, claim := range pod.Volumes {
		if claim.MayTakeVolume() {
			list = append(list, &bindable{volumes.Failure{Claim: claim}, pod.Volumes})
		}
	}
	for _, claim := range pod.Volumes {
		if claim.NeedsCapacity() {
			list = append(list, &bindable{volumes.Failure{Claim: claim, NoCapacity: true}, pod.Volumes})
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

// volumeSelector is where a claim's volume is, or can be provisioned.
func volumeSelector(selector *nodematch.Selector, claim *volumes.Claim) *nodeSelector {
	c := &nodeSelector{selector: selector, reason: ReasonVolumeTopology}
	switch {
	case claim.Volume != nil:
		c.source = "volume " + claim.Volume.Name + " of claim " + claim.Object.Name
	case selector == claim.SelectedNode:
		c.source = "the selected-node annotation of claim " + claim.Object.Name
	default:
		c.source = "storage class " + claim.Class.Name + " of claim " + claim.Object.Name
	}
	return c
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

// bindable rules out one way for a claim to fail, once the pod's other claims have chosen: it finds neither an
// available volume nor a provisioner, or its driver has too little capacity left.
type bindable struct {
	volumes.Failure
	all []*volumes.Claim
}

func (c *bindable) Traits() framework.Traits {
	if c.NoCapacity {
		return framework.Traits{Reason: ReasonStorageCapacity}
	}
	return framework.Traits{Reason: ReasonNoFreeVolume}
}

func (c *bindable) AppendKey(key intern.Key) intern.Key {
	return c.Claim.AppendKey(key).Bool(c.NoCapacity)
}

func (c *bindable) Filter(at framework.Candidate) bool {
	return volumes.Check(c.all, storageNode(at)) != c.Failure
}

func (c *bindable) Tag(framework.Candidate) (kind, name string) { return "storage", c.Claim.Class.Name }

func (c *bindable) Explain(framework.Candidate) string {
	claim, class := c.Claim.Object, c.Claim.Class.Name
	if c.NoCapacity {
		return "lacks the " + claim.Spec.Resources.Requests.Storage().String() + " in storage class " + class + " that claim " + claim.Name + " requests"
	}
	return "has no free volume for claim " + claim.Name + ", and storage class " + class + " cannot make one there"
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
