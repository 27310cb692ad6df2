package plugins

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// The reasons of nodeVolumeLimits: more disks than a node can attach, and a CSI driver that it does not run.
const (
	ReasonAttachLimit   = "AttachLimit"
	ReasonDriverMissing = "DriverMissing"
)

// nodeVolumeLimits requires the CSI drivers of a pod's disks, and keeps each within the number that it can attach.
type nodeVolumeLimits struct {
	Input
	// drivers has each that a pod to be placed needs, with nil if no constraint can be made for it.
	drivers map[string]*Constraint
	// attached is by node name.
	attached func() map[string][]volumes.Disk
}

// nodeDisks only lists a node's pods until some pod is tried there, since most nodes never are.
type nodeDisks struct {
	pods []*cluster.Pod
	// limits is by driver. It is nil until the disks have been counted.
	limits map[string]int32
	disks  []nodeDisk
}

// nodeDisk counts against the limit while a pod on the node uses it, and until it has been detached.
type nodeDisk struct {
	volumes.Disk
	users    int32
	attached bool
}

func newNodeVolumeLimits(in Input) *nodeVolumeLimits {
	return &nodeVolumeLimits{in, map[string]*Constraint{}, sync.OnceValue(func() map[string][]volumes.Disk { return volumes.Attached(in.View) })}
}

// constrain adds constraints for each driver, and not for each disk.
func (p *nodeVolumeLimits) constrain(pod *PodInfo) {
	var byDriver []*driverDisks
	add := func(disk volumes.Disk, shared bool) {
		if disk.Driver == "" {
			return
		}
		i := slices.IndexFunc(byDriver, func(d *driverDisks) bool { return d.driver == disk.Driver })
		if i < 0 {
			i, byDriver = len(byDriver), append(byDriver, &driverDisks{driver: disk.Driver})
		}
		byDriver[i].add(disk, shared)
	}
	for _, claim := range pod.Volumes {
		add(claim.Disk, claim.Shared)
	}
	for _, disk := range volumes.InlineDisks(pod.Pod) {
		add(disk, true)
	}
	for _, disks := range byDriver {
		pod.require(p.attachable(disks))
		if driver := p.driver(disks.driver); driver != nil {
			pod.require(driver)
		}
	}
}

// driver returns nil if the view has no CSINodes, or if the name may be that of a provisioner that is no CSI driver.
func (p *nodeVolumeLimits) driver(name string) *Constraint {
	return intern.Get(p.drivers, name, func() *Constraint {
		object := p.View.CSIDrivers[name]
		isCSI := object != nil || strings.Contains(name, "csi") && !strings.Contains(name, "/")
		for _, csiNode := range p.View.CSINodes {
			if isCSI = isCSI || volumes.HasDriver(csiNode, name); isCSI {
				// Existing nodes are checked only if the CSIDriver asks the scheduler to. A new node without it is never worth adding.
				checked := object != nil && ptr.Deref(object.Spec.PreventPodSchedulingIfMissing, false)
				return capable(p.Selectors, nodematch.Capability{Driver: name, NewNodesOnly: !checked}, ReasonDriverMissing,
					"does not run CSI driver "+name+", which the pod's volume needs")
			}
		}
		return nil
	})
}

func (p *nodeVolumeLimits) track(pod *PodInfo) {
	if len(p.drivers) == 0 || len(pod.Claims)+len(pod.InlineDisks) == 0 {
		return
	}
	pod.usages = append(pod.usages, func(node *NodeInfo, delta int32) {
		switch n := &node.disks; {
		case n.limits == nil:
			n.pods = adjust(n.pods, pod.Pod, delta)
		case len(n.limits) > 0:
			n.use(p.Claims.Disks(pod.Pod), delta)
		}
	})
}

// countedOn returns the node's limits and disks.
func (p *nodeVolumeLimits) countedOn(node *NodeInfo) *nodeDisks {
	n := &node.disks
	if n.limits != nil {
		return n
	}
	if n.limits = p.limitsOf(node); len(n.limits) == 0 {
		return n
	}
	if node.Object != nil {
		for _, disk := range p.attached()[node.Object.Name] {
			n.find(disk).attached = true
		}
	}
	for _, pod := range n.pods {
		n.use(p.Claims.Disks(pod), 1)
	}
	return n
}

func (p *nodeVolumeLimits) limitsOf(node *NodeInfo) map[string]int32 {
	if node.Object == nil {
		return node.PoolAttachLimits
	}
	limits := volumes.AttachLimits(p.View.CSINodes[node.Object.Name])
	for driver, limit := range node.PoolAttachLimits {
		if _, reported := limits[driver]; !reported {
			limits[driver] = limit
		}
	}
	return limits
}

func (n *nodeDisks) find(disk volumes.Disk) *nodeDisk {
	i := slices.IndexFunc(n.disks, func(held nodeDisk) bool { return held.Disk == disk })
	if i < 0 {
		i, n.disks = len(n.disks), append(n.disks, nodeDisk{Disk: disk})
	}
	return &n.disks[i]
}

func (n *nodeDisks) use(disks []volumes.Disk, delta int32) {
	for _, disk := range disks {
		if _, limited := n.limits[disk.Driver]; limited {
			n.find(disk).users += delta
		}
	}
}

// driverDisks is a pod's disks of one driver.
type driverDisks struct {
	driver string
	// shared are the disks that other pods may use too, and own the rest.
	shared, own []volumes.Disk
}

func (d *driverDisks) has(disk volumes.Disk) bool {
	return slices.Contains(d.shared, disk) || slices.Contains(d.own, disk)
}

func (d *driverDisks) add(disk volumes.Disk, shared bool) {
	switch {
	case d.has(disk):
	case shared:
		d.shared = append(d.shared, disk)
	default:
		d.own = append(d.own, disk)
	}
}

func (d *driverDisks) fit(n *nodeDisks) bool {
	limit, limited := n.limits[d.driver]
	if !limited {
		return true
	}
	held, added := 0, len(d.own)+len(d.shared)
	for _, disk := range n.disks {
		if disk.Driver != d.driver || disk.users == 0 && !disk.attached {
			continue
		}
		if held++; disk.users > 0 && d.has(disk.Disk) {
			added--
		}
	}
	return added == 0 || held+added <= int(limit)
}

func (p *nodeVolumeLimits) attachable(d *driverDisks) *Constraint {
	key := intern.Key{}.Text(d.driver).Int(int64(len(d.own)))
	for _, disk := range d.shared {
		key = key.Text(disk.Handle)
	}
	return &Constraint{
		Reason: ReasonAttachLimit, key: key,
		Filter: func(at Candidate) bool { return d.fit(p.countedOn(at.Node)) },
		Explain: func(at Candidate) string {
			return fmt.Sprintf("would exceed its limit of %d attached %s volumes", p.countedOn(at.Node).limits[d.driver], d.driver)
		},
		MaxPerNode: func(node *NodeInfo) int64 {
			limit, limited := p.countedOn(node).limits[d.driver]
			if !limited || len(d.own) == 0 {
				return math.MaxInt64
			}
			return max(int64(limit)/int64(len(d.own)+len(d.shared)), 1)
		},
	}
}
