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
	holders holders
	needed  bool
}

func (p *nodePorts) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	for _, port := range pod.HostPorts {
		p.needed = true
		list = append(list, &exclusive{
			holders: p.holders, reason: ReasonHostPort, key: intern.Proto(&port), what: fmt.Sprint("host port ", port.HostPort),
			conflicts: func(other *cluster.Pod) bool {
				return slices.ContainsFunc(other.HostPorts, func(held corev1.ContainerPort) bool { return portsConflict(port, held) })
			},
		})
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

func portsConflict(a, b corev1.ContainerPort) bool {
	const everyAddress = "0.0.0.0"
	address, otherAddress := cmp.Or(a.HostIP, everyAddress), cmp.Or(b.HostIP, everyAddress)
	return a.HostPort == b.HostPort && cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(address == otherAddress || address == everyAddress || otherAddress == everyAddress)
}

// holders has, by node ID, the pods that have host ports, or those that have inline disks.
type holders map[int32][]*framework.PodInfo

// exclusive is a host port or an inline disk, which a node gives to one pod.
type exclusive struct {
	holders           holders
	reason, key, what string
	conflicts         func(*cluster.Pod) bool
}

var (
	_ framework.NodeLimiter = (*exclusive)(nil)
	_ framework.PodRelation = (*exclusive)(nil)
)

func (c *exclusive) Traits() framework.Traits {
	return framework.Traits{Reason: c.reason, KeepsApart: true}
}
func (c *exclusive) AppendKey(key intern.Key) intern.Key { return key.Text(c.reason).Text(c.key) }

func (c *exclusive) Filter(at framework.Candidate) bool {
	return !slices.ContainsFunc(c.holders[at.Node.ID], func(other *framework.PodInfo) bool { return c.conflicts(other.Pod) })
}

func (c *exclusive) SameDomain(at, other framework.Candidate) bool { return at.Node == other.Node }
func (c *exclusive) Concerns(pod *cluster.Pod) bool                { return c.conflicts(pod) }
func (c *exclusive) MaxPerNode(*framework.NodeInfo) int64          { return 1 }
func (c *exclusive) Explain(framework.Candidate) string            { return "has another pod on " + c.what }
