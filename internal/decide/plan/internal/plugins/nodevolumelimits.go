package plugins

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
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
	view      *cluster.View
	claims    *volumes.Claims
	selectors *nodematch.Registry
	needed    bool
	// drivers has nil for a name that no constraint can be made for.
	drivers map[string]*capable
	// nodes is by node ID, and attached by node name.
	nodes    map[int32]*nodeDisks
	attached map[string][]volumes.Disk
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

func newNodeVolumeLimits(view *cluster.View, claims *volumes.Claims, selectors *nodematch.Registry) *nodeVolumeLimits {
	return &nodeVolumeLimits{view: view, claims: claims, selectors: selectors, drivers: map[string]*capable{}, nodes: map[int32]*nodeDisks{}}
}

// AppendConstraints adds constraints for each driver, and not for each disk.
func (p *nodeVolumeLimits) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	var byDriver []*attachable
	add := func(disk volumes.Disk, shared bool) {
		if disk.Driver == "" {
			return
		}
		i := slices.IndexFunc(byDriver, func(c *attachable) bool { return c.driver == disk.Driver })
		if i < 0 {
			i, byDriver = len(byDriver), append(byDriver, &attachable{plugin: p, driver: disk.Driver})
			list, p.needed = append(list, byDriver[i]), true
			if driver := p.driver(disk.Driver); driver != nil {
				list = append(list, driver)
			}
		}
		byDriver[i].add(disk, shared)
	}
	for _, claim := range pod.Volumes {
		add(claim.Disk, claim.Shared)
	}
	for _, disk := range volumes.InlineDisks(pod.Pod) {
		add(disk, true)
	}
	return list
}

// driver returns nil if the view has no CSINodes, or if the name may be that of a provisioner that is no CSI driver.
func (p *nodeVolumeLimits) driver(name string) *capable {
	return intern.Get(p.drivers, name, func() *capable {
		object := p.view.CSIDrivers[name]
		isCSI := object != nil || strings.Contains(name, "csi") && !strings.Contains(name, "/")
		for _, csiNode := range p.view.CSINodes {
			if isCSI = isCSI || volumes.HasDriver(csiNode, name); isCSI {
				// Existing nodes are checked only if the CSIDriver asks the scheduler to. A new node without it is never worth adding.
				checked := object != nil && ptr.Deref(object.Spec.PreventPodSchedulingIfMissing, false)
				return requireCapability(p.selectors, nodematch.Capability{Driver: name, NewNodesOnly: !checked})
			}
		}
		return nil
	})
}

func (p *nodeVolumeLimits) Usage(pod *framework.PodInfo) framework.Usage {
	if !p.needed || len(pod.Claims)+len(pod.InlineDisks) == 0 {
		return nil
	}
	return nodeUsage(func(node *framework.NodeInfo, delta int32) {
		switch n := p.on(node); {
		case n.limits == nil:
			n.pods = adjust(n.pods, pod.Pod, delta)
		case len(n.limits) > 0:
			n.use(p.claims.Disks(pod.Pod), delta)
		}
	})
}

func (p *nodeVolumeLimits) on(node *framework.NodeInfo) *nodeDisks {
	return intern.Get(p.nodes, node.ID, func() *nodeDisks { return &nodeDisks{} })
}

// countedOn returns the node's limits and disks.
func (p *nodeVolumeLimits) countedOn(node *framework.NodeInfo) *nodeDisks {
	n := p.on(node)
	if n.limits != nil {
		return n
	}
	if n.limits = p.limitsOf(node); len(n.limits) == 0 {
		return n
	}
	if node.Object != nil {
		if p.attached == nil {
			p.attached = volumes.Attached(p.view)
		}
		for _, disk := range p.attached[node.Object.Name] {
			n.find(disk).attached = true
		}
	}
	for _, pod := range n.pods {
		n.use(p.claims.Disks(pod), 1)
	}
	return n
}

func (p *nodeVolumeLimits) limitsOf(node *framework.NodeInfo) map[string]int32 {
	if node.Object == nil {
		return node.PoolAttachLimits
	}
	limits := volumes.AttachLimits(p.view.CSINodes[node.Object.Name])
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

// attachable is a pod's disks of one driver.
type attachable struct {
	plugin *nodeVolumeLimits
	driver string
	// shared are the disks that other pods may use too, and own the rest.
	shared, own []volumes.Disk
}

var _ framework.NodeLimiter = (*attachable)(nil)

func (c *attachable) add(disk volumes.Disk, shared bool) {
	switch {
	case slices.Contains(c.shared, disk) || slices.Contains(c.own, disk):
	case shared:
		c.shared = append(c.shared, disk)
	default:
		c.own = append(c.own, disk)
	}
}

func (c *attachable) Traits() framework.Traits { return framework.Traits{Reason: ReasonAttachLimit} }

func (c *attachable) AppendKey(key intern.Key) intern.Key {
	key = key.Text(c.driver).Int(int64(len(c.own))).Int(int64(len(c.shared)))
	for _, disk := range c.shared {
		key = key.Text(disk.Handle)
	}
	return key
}

func (c *attachable) Filter(at framework.Candidate) bool {
	n := c.plugin.countedOn(at.Node)
	limit, limited := n.limits[c.driver]
	if !limited {
		return true
	}
	held, added := 0, len(c.own)+len(c.shared)
	for _, disk := range n.disks {
		if disk.Driver != c.driver || disk.users == 0 && !disk.attached {
			continue
		}
		if held++; disk.users > 0 && (slices.Contains(c.shared, disk.Disk) || slices.Contains(c.own, disk.Disk)) {
			added--
		}
	}
	return added == 0 || held+added <= int(limit)
}

func (c *attachable) MaxPerNode(node *framework.NodeInfo) int64 {
	limit, limited := c.plugin.countedOn(node).limits[c.driver]
	if !limited || len(c.own) == 0 {
		return math.MaxInt64
	}
	return max(int64(limit)/int64(len(c.own)+len(c.shared)), 1)
}

func (c *attachable) Explain(at framework.Candidate) string {
	return fmt.Sprintf("would exceed its limit of %d attached %s volumes", c.plugin.countedOn(at.Node).limits[c.driver], c.driver)
}
