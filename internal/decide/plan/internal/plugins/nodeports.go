package plugins

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
)

// ReasonHostPort is given for a host port that another pod holds.
const ReasonHostPort = "HostPort"

// nodePorts gives each host port of a node to one pod.
type nodePorts struct {
	// holders is by node ID.
	holders map[int32][]*framework.PodInfo
	needed  bool
}

func newNodePorts() *nodePorts { return &nodePorts{holders: map[int32][]*framework.PodInfo{}} }

func (p *nodePorts) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	for _, port := range pod.HostPorts {
		list, p.needed = append(list, &freePort{p, port}), true
	}
	return list
}

func (p *nodePorts) Usage(pod *framework.PodInfo) framework.Usage {
	if !p.needed || len(pod.HostPorts) == 0 {
		return nil
	}
	return nodeUsage(func(node *framework.NodeInfo, delta int32) {
		p.holders[node.ID] = adjust(p.holders[node.ID], pod, delta)
	})
}

type freePort struct {
	plugin *nodePorts
	port   corev1.ContainerPort
}

var (
	_ framework.NodeLimiter = (*freePort)(nil)
	_ framework.PodRelation = (*freePort)(nil)
)

func (c *freePort) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonHostPort, KeepsApart: true}
}

func (c *freePort) AppendKey(key intern.Key) intern.Key { return key.Text(intern.Proto(&c.port)) }

func (c *freePort) Filter(at framework.Candidate) bool {
	return !slices.ContainsFunc(c.plugin.holders[at.Node.ID], func(other *framework.PodInfo) bool { return c.Concerns(other.Pod) })
}

func (c *freePort) SameDomain(at, other framework.Candidate) bool { return at.Node == other.Node }

func (c *freePort) Concerns(pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.HostPorts, c.overlaps)
}

func (c *freePort) overlaps(other corev1.ContainerPort) bool {
	const everyAddress = "0.0.0.0"
	address, otherAddress := cmp.Or(c.port.HostIP, everyAddress), cmp.Or(other.HostIP, everyAddress)
	return c.port.HostPort == other.HostPort && cmp.Or(c.port.Protocol, corev1.ProtocolTCP) == cmp.Or(other.Protocol, corev1.ProtocolTCP) &&
		(address == otherAddress || address == everyAddress || otherAddress == everyAddress)
}

func (c *freePort) MaxPerNode(*framework.NodeInfo) int64 { return 1 }

func (c *freePort) Explain(framework.Candidate) string {
	return fmt.Sprintf("has another pod on host port %d", c.port.HostPort)
}
