package pins

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// servedByItsNode finds a network protocol whose server is the node itself: loopback, or a node
// that the volume is pinned to.
func servedByItsNode(volume *corev1.PersistentVolume) bool {
	server := ServerOf(volume)
	if server == "" {
		return false
	}
	address, _ := netip.ParseAddr(server)
	if address.IsLoopback() || address.IsUnspecified() || sameHost(server, "localhost") {
		return true
	}
	return pinnedToAny(volume, func(pin NodeRef) bool { return sameHost(server, pin.Value) })
}

// servedByLookup is servedByItsNode for what the volume alone does not show: a server that is given by
// the node's address, or by its name where the pin has another hostname.
func (r *rules) servedByLookup(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	server, selected := ServerOf(volume), NodeRef{Value: claim.Annotations[SelectedNode]}
	serves := func(ref NodeRef) bool {
		for _, outage := range []*api.NodeOutage{r.view.Outages[ref.Value], r.outages.Find(ref.Label, ref.Value)} {
			if outage != nil && (slices.Contains(outage.Spec.Addresses, server) || sameHost(server, outage.Spec.Node)) {
				return true
			}
		}
		node := r.view.Nodes[ref.Value]
		if node == nil {
			node = r.nodes.find(ref)
		}
		return sameHost(server, ref.Value) || node != nil && (slices.Contains(nodestate.Addresses(node), server) || sameHost(server, node.Name))
	}
	return server != "" && pinnedToAny(volume, func(pin NodeRef) bool { return serves(pin) || serves(selected) })
}

func pinnedToAny(volume *corev1.PersistentVolume, matches func(NodeRef) bool) bool {
	return slices.ContainsFunc(cluster.Terms(volume.Spec.NodeAffinity), func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(pin corev1.NodeSelectorRequirement) bool {
			return IsNodePin(pin) && slices.ContainsFunc(refsOf(pin), matches)
		})
	})
}

// ServerOf returns the host that serves a volume, without a port, or "" if the volume names none.
func ServerOf(volume *corev1.PersistentVolume) string {
	var server string
	switch source := &volume.Spec; {
	case source.NFS != nil:
		server = source.NFS.Server
	case source.ISCSI != nil:
		server = source.ISCSI.TargetPortal
	case source.CSI != nil && source.CSI.Driver == smb:
		share := strings.ReplaceAll(parameter(source.CSI.VolumeAttributes, "source"), `\`, "/")
		server, _, _ = strings.Cut(strings.TrimLeft(share, "/"), "/")
	case source.CSI != nil:
		server = parameter(source.CSI.VolumeAttributes, "server")
	}
	if host, _, err := net.SplitHostPort(server); err == nil {
		return host
	}
	return strings.Trim(server, "[]")
}

// sameHost ignores domains, and knows that EC2 names a node ip-10-0-0-7 after its address.
func sameHost(a, b string) bool {
	short := func(host string) string {
		if _, err := netip.ParseAddr(host); err == nil {
			return "ip-" + strings.ReplaceAll(host, ".", "-")
		}
		name, _, _ := strings.Cut(host, ".")
		return name
	}
	return strings.EqualFold(short(a), short(b))
}
