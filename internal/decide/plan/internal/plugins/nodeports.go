package plugins

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
)

// ReasonHostPort is given for a host port that another pod holds.
const ReasonHostPort = "HostPort"

// nodePorts gives each host port of a node to one pod.
func nodePorts(pod *PodInfo) {
	for _, port := range pod.HostPorts {
		pod.require(exclusive(ReasonHostPort, intern.Proto(&port), fmt.Sprint("host port ", port.HostPort), func(other *cluster.Pod) bool {
			return slices.ContainsFunc(other.HostPorts, func(held corev1.ContainerPort) bool { return portsConflict(port, held) })
		}))
	}
}

func portsConflict(a, b corev1.ContainerPort) bool {
	const everyAddress = "0.0.0.0"
	address, otherAddress := cmp.Or(a.HostIP, everyAddress), cmp.Or(b.HostIP, everyAddress)
	return a.HostPort == b.HostPort && cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(address == otherAddress || address == everyAddress || otherAddress == everyAddress)
}

// exclusive requires a host port or an inline disk, which a node gives to one pod.
func exclusive(reason, key, what string, conflicts func(*cluster.Pod) bool) *Constraint {
	return &Constraint{
		Reason: reason, key: intern.Key(key), Concerns: conflicts, KeepsApart: true,
		Filter:     func(at Candidate) bool { return !slices.ContainsFunc(at.Node.holders, conflicts) },
		Explain:    func(Candidate) string { return "has another pod on " + what },
		MaxPerNode: func(*NodeInfo) int64 { return 1 },
	}
}

func trackExclusive(pod *PodInfo) {
	if len(pod.HostPorts)+len(pod.InlineDisks) > 0 {
		pod.usages = append(pod.usages, func(node *NodeInfo, delta int32) { node.holders = adjust(node.holders, pod.Pod, delta) })
	}
}
