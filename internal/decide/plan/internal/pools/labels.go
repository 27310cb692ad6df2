package pools

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/clouds"
)

// NewNodeName is the name and hostname of nodes that do not exist yet. It is not valid, so no selector names it.
const NewNodeName = "(new)"

// Zones returns the zones that the pool can add nodes in, sorted. A pool without zones has one, which may be "".
func (p *Pool) Zones() []string {
	if len(p.Status.Zones) == 0 {
		return []string{p.Status.Template.Labels[corev1.LabelTopologyZone]}
	}
	return slices.Compact(slices.Sorted(slices.Values(p.Status.Zones)))
}

// Labeler completes a pool's template with the labels that existing nodes show a new one will have.
type Labeler struct {
	view     *cluster.View
	zoneKeys []string
	region   map[string]string
}

// NewLabeler takes the label keys that the pods to be placed read.
func NewLabeler(view *cluster.View, keys []string) Labeler {
	return Labeler{view, zoneKeys(view, keys), regionLabels(view, keys)}
}

// Labels returns the labels of a new node of the pool in the zone.
func (l Labeler) Labels(p *Pool, zone string) map[string]string {
	labels := maps.Clone(l.region)
	maps.Copy(labels, p.Status.Template.Labels)
	for key, value := range clouds.ZoneLabels(p.Status.Provider, zone, l.zoneKeys) {
		if key == corev1.LabelTopologyZone || !p.lacksZoneLabel(l.view, key) {
			labels[key] = value
		}
	}
	labels[corev1.LabelHostname] = NewNodeName
	return labels
}

// zoneKeys returns those of the keys that repeat the zone on existing nodes: CSI topology keys, and the retired key.
func zoneKeys(view *cluster.View, keys []string) (learned []string) {
	for _, key := range keys {
		if key == corev1.LabelTopologyZone || key == corev1.LabelHostname {
			continue
		}
		for _, node := range view.Nodes {
			if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" && node.Labels[key] == zone && isTopologyKey(view, node, key) {
				learned = append(learned, key)
				break
			}
		}
	}
	return learned
}

func isTopologyKey(view *cluster.View, node *corev1.Node, key string) bool {
	if key == corev1.LabelFailureDomainBetaZone || len(view.CSINodes) == 0 {
		return strings.HasSuffix(key, "zone")
	}
	return reportsTopologyKey(view.CSINodes[node.Name], key)
}

func reportsTopologyKey(csiNode *storagev1.CSINode, key string) bool {
	return csiNode != nil && slices.ContainsFunc(csiNode.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool { return slices.Contains(driver.TopologyKeys, key) })
}

// IsZoneKey reports whether the label is another name for a node's zone. A topology key that no node has yet is
// taken at its name.
func IsZoneKey(view *cluster.View, key string) bool {
	if key == corev1.LabelTopologyZone || key == corev1.LabelFailureDomainBetaZone {
		return true
	}
	if !strings.HasPrefix(key, "topology.") || !strings.HasSuffix(key, "zone") {
		return zoneKeys(view, []string{key}) != nil
	}
	for _, node := range view.Nodes {
		if value, zone := node.Labels[key], node.Labels[corev1.LabelTopologyZone]; value != "" && zone != "" && value != zone {
			return false
		}
	}
	return true
}

// regionLabels returns the region labels on which the existing nodes agree, for templates that lack them.
func regionLabels(view *cluster.View, keys []string) map[string]string {
	labels := map[string]string{}
	for _, key := range []string{corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion} {
		if !slices.Contains(keys, key) {
			continue
		}
		for _, node := range view.Nodes {
			if region, ok := node.Labels[key]; ok {
				if known, ok := labels[key]; ok && known != region {
					delete(labels, key)
					break
				}
				labels[key] = region
			}
		}
	}
	return labels
}
