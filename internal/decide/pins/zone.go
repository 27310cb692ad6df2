package pins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// ZoneIsGone is "true" on a zonal disk whose Release or Recreate is a person's decision about its zone. A zone
// whose pool is at zero looks like one that is gone, so without this no value gives up a zonal disk, whatever its age.
const ZoneIsGone = "unmoor.io/zone-is-gone"

// Zonal reports whether the volume is a disk that cannot leave its zones.
func Zonal(volume *corev1.PersistentVolume) bool { return driverOf(volume, nil).place == zonal }

// EmptyZone names the zones of the claim's disk if the view has no node in any of them, and else returns "".
func EmptyZone(view *cluster.View, key cluster.Key) string {
	if volume := view.VolumeOf(key); volume != nil {
		return Repair{Lost: newNodeIndex(view.Nodes).emptyZones(volume)}.LostNodes()
	}
	return ""
}

// emptyZones returns nil unless every term asks for a zone without a node. A node counts by any of the
// zone's labels, since it gets the driver's own only some time after it has joined.
func (n *nodeIndex) emptyZones(volume *corev1.PersistentVolume) (empty []NodeRef) {
	driver := driverOf(volume, nil)
	if driver.place != zonal || len(n.nodes) == 0 {
		return nil
	}
	for _, term := range cluster.Terms(volume.Spec.NodeAffinity) {
		zones := cluster.Filter(term.MatchExpressions, driver.isZone)
		if zones == nil {
			return nil
		}
		for _, zone := range zones[0].Values {
			for _, key := range driver.zoneKeys() {
				if ref := (NodeRef{Label: key, Value: zone}); zone == "" || key != "" && n.find(ref) != nil {
					return nil
				} else if key != "" && !slices.Contains(empty, ref) {
					empty = append(empty, ref)
				}
			}
		}
	}
	return empty
}

// givenUpWithZone reports whether a person has given the disk up for its zone, and that zone is still empty.
func (n *nodeIndex) givenUpWithZone(volume *corev1.PersistentVolume) bool {
	return volume.Annotations[ZoneIsGone] == "true" && Decided(volume) && volume.DeletionTimestamp == nil && n.emptyZones(volume) != nil
}

// lostWithZone also counts an ignored claim, which keeps its pod from starting elsewhere.
func (r *rules) lostWithZone(c claimInfo) bool {
	return c.bound() && (r.nodes.givenUpWithZone(c.volume) || c.onLoss.ignore && r.nodes.emptyZones(c.volume) != nil)
}

// IsZone reports whether the reference is to all the nodes of a zone.
func (r NodeRef) IsZone() bool { return strings.HasSuffix(r.Label, "/zone") }
