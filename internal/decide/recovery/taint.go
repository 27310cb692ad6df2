package recovery

import (
	"fmt"
	"slices"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
)

// taint has Kubernetes free a Node that stays and whose machine is off. It returns at most one decision.
func (d *Decisions) taint(outage *api.NodeOutage, groups []*group) []Decision {
	node, off := d.View.Nodes[outage.Spec.Node], outage.Status.State == api.NodeOff
	if node == nil || !off && !liveness.MarkedShutDown(node) {
		return nil
	}
	var claims []cluster.Key
	for _, g := range groups {
		claims = append(claims, g.claims...)
	}
	own, excluded := d.split(claims)
	// Where a detach frees the pods instead, the taint is not missed.
	missed := !slices.Contains(d.Disabled, pins.TaintOutOfService) || slices.Contains(d.Disabled, pins.DetachVolume)
	if tainted, _ := liveness.OutOfService(node); tainted || own == nil || !missed {
		return nil
	}
	slices.SortFunc(own, cluster.CompareKeys)
	decision := aboutNode(pins.TaintOutOfService, outage, own, "The out-of-service taint makes Kubernetes delete its pods and detach their disks at once.")
	command := liveness.MachineIsOffCommand(node.Name)
	// The taint also moves the pods that have no claim.
	for _, resident := range slices.SortedFunc(slices.Values(d.View.Pods.On(node.Name)), func(a, b cluster.Resident) int { return cluster.ComparePods(a.Pod, b.Pod) }) {
		if !resident.Mounts && resident.Shape.InlineDisks != nil {
			groups = append(slices.Clip(groups), &group{pods: []*cluster.Pod{resident.Pod}})
		}
	}
	switch h, unsafe := d.ifResumed(groups...); {
	case !off:
		decision.refuse(pins.ReasonShutdownUnproven, "It has the taint node.cloudprovider.kubernetes.io/shutdown, which here does not prove that its machine is off. Check that in the cloud, and then confirm it.", command)
	case excluded.Name != "":
		decision.refuse(pins.ReasonClaimExcluded, fmt.Sprintf("It is not tainted out of service, since that would also affect claim %s, which "+pins.OnNodeLoss+" or --repair-namespace-selector tells Unmoor to leave alone.", excluded), "")
	case unsafe && liveness.MayResume(outage):
		decision.refuse(pins.ReasonShutdownUnproven, mayResume(h), command)
	}
	return []Decision{decision}
}

// Returned names the nodes that have Unmoor's taint and a kubelet that is heard again. Lifting it undoes an
// action, so no hold or limit applies. It does not wait for Ready: the taint could keep off the pods that the node needs for that.
func (d *Decisions) Returned() (names []string) {
	if d.DryRun || slices.Contains(d.Disabled, pins.TaintOutOfService) {
		return nil
	}
	for name, node := range d.View.Nodes {
		if _, own := liveness.OutOfService(node); own && d.LooksAfter(name) {
			if outage := d.View.Outages[name]; outage == nil || !outage.Open() {
				names = append(names, name)
			}
		}
	}
	return names
}
