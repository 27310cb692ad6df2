package pins

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// servedByItsNode finds a network protocol whose server is the node itself: loopback, or a node
// that the volume is pinned to.
func servedByItsNode(volume *corev1.PersistentVolume) bool {
	server := serverOf(volume)
	if server == "" {
		return false
	}
	address, _ := netip.ParseAddr(server)
	if address.IsLoopback() || address.IsUnspecified() || sameHost(server, "localhost") {
		return true
	}
	return slices.ContainsFunc(termsOf(volume.Spec.NodeAffinity), func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(pin corev1.NodeSelectorRequirement) bool {
			return IsNodePin(pin) && slices.ContainsFunc(pin.Values, func(node string) bool { return sameHost(server, node) })
		})
	})
}

// servedBySelectedNode covers a server that is given by the node's name, where the pin has another hostname.
func servedBySelectedNode(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	node := claim.Annotations[SelectedNode]
	return node != "" && anyRequirement(volume, IsNodePin) && sameHost(serverOf(volume), node)
}

// serverOf returns the host that serves a volume, without a port, or "" if the volume names none.
func serverOf(volume *corev1.PersistentVolume) string {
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
