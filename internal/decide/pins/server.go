package pins

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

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
	return pinnedToAny(volume, func(node string) bool { return sameHost(server, node) })
}

// servedByLookup is servedByItsNode for what the volume alone does not show: a server that is given by
// the node's address, or by its name where the pin has another hostname.
func servedByLookup(view *cluster.View, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	server, selected := ServerOf(volume), claim.Annotations[SelectedNode]
	hasAddress := func(name string) bool {
		if outage := view.Outages[name]; outage != nil && slices.Contains(outage.Spec.Addresses, server) {
			return true
		}
		return view.Nodes[name] != nil && slices.Contains(nodestate.Addresses(view.Nodes[name]), server)
	}
	return server != "" && pinnedToAny(volume, func(node string) bool { return hasAddress(node) || hasAddress(selected) || sameHost(server, selected) })
}

func pinnedToAny(volume *corev1.PersistentVolume, matches func(node string) bool) bool {
	return slices.ContainsFunc(termsOf(volume.Spec.NodeAffinity), func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(pin corev1.NodeSelectorRequirement) bool {
			return IsNodePin(pin) && slices.ContainsFunc(pin.Values, matches)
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
