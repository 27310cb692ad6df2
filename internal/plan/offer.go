package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	ebsZoneKey       = "topology.ebs.csi.aws.com/zone"
	azureDiskZoneKey = "topology.disk.csi.azure.com/zone"
	// newNodeName is the name and hostname of nodes that do not exist yet. No rule can name it: it is not valid.
	newNodeName = "(new)"
)

// offer is the node that a pool can add in one zone, or in a zone of the cloud's choice.
type offer struct {
	id   int
	pool *pool
	zone string
	// outOfReach is set if the pool cannot be asked for this zone. The cloud may still choose it.
	outOfReach bool
	// zones is set where the cloud chooses, and has the offers that it chooses among.
	zones []*offer
	sites [stages]*site
	// room is what the daemons leave of allocatable.
	allocatable, room amounts
	daemons           []*footprint
	// blank is the next node, on which pods are tried before it is added.
	blank *node
}

func (s *simulation) makeOffers() {
	if len(s.pools) == 0 {
		return
	}
	zoneKeys, region := s.zoneKeys(), s.regionLabels()
	for _, p := range s.pools {
		zones := slices.Compact(slices.Sorted(slices.Values(p.status.Zones)))
		if len(zones) == 0 {
			zones = []string{p.status.Template.Labels[corev1.LabelTopologyZone]}
		}
		for _, zone := range zones {
			labels := maps.Clone(region)
			maps.Copy(labels, p.status.Template.Labels)
			maps.Copy(labels, zoneLabels(p.status.Provider, zone, zoneKeys))
			labels[corev1.LabelHostname] = newNodeName
			o := s.addOffer(p, labels)
			o.zone, o.daemons = zone, s.daemonsOfNew(p, o.sites[planned].sample)
			o.outOfReach = slices.Contains(s.options.OutOfReach[p.name], zone)
			for _, daemon := range o.daemons {
				o.room.add(daemon.requests, -1)
			}
		}
		if len(zones) > 1 {
			s.addUndecidedOffer(p)
		}
	}
}

func (s *simulation) addOffer(p *pool, labels map[string]string) *offer {
	sample := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: newNodeName, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: s.lastingTaints(p.status.Template.Taints)},
	}
	o := &offer{id: len(s.offers), pool: p, allocatable: s.resources.allocatable(p.status.Template.Allocatable)}
	o.room = slices.Clone(o.allocatable)
	for _, stage := range []stage{upcoming, planned} {
		o.sites[stage] = s.newSite(stage, sample)
		o.sites[stage].offer = o
	}
	s.offers, p.offers = append(s.offers, o), append(p.offers, o)
	return o
}

// addUndecidedOffer promises only what holds in all of the pool's zones.
func (s *simulation) addUndecidedOffer(p *pool) {
	zones := slices.Clone(p.offers)
	labels := maps.Clone(zones[0].sites[planned].sample.Labels)
	for _, zone := range zones {
		maps.DeleteFunc(labels, func(key, value string) bool { return zone.sites[planned].sample.Labels[key] != value })
	}
	o := s.addOffer(p, labels)
	o.zones = zones
	for _, zone := range zones {
		for i := range o.room {
			o.room[i] = min(o.room[i], zone.room[i])
		}
		for _, daemon := range zone.daemons {
			if !slices.Contains(o.daemons, daemon) {
				o.daemons = append(o.daemons, daemon)
			}
		}
		for _, stage := range []stage{upcoming, planned} {
			o.sites[stage].zones = append(o.sites[stage].zones, zone.sites[stage])
		}
	}
}

// offerIn returns the pool's offer in the zone or, failing that, the one that holds in any of its zones.
func (p *pool) offerIn(zone string) *offer {
	if i := slices.IndexFunc(p.offers, func(o *offer) bool { return o.zone == zone }); i >= 0 {
		return p.offers[i]
	}
	return p.offers[len(p.offers)-1]
}

// aim is the zone that the cloud must be asked for, or "" if it has no choice or may choose.
func (o *offer) aim() string {
	if len(o.pool.offers) == 1 {
		return ""
	}
	return o.zone
}

func (o *offer) hasAny(resource int) bool { return resource >= 0 && o.allocatable[resource] > 0 }

func (s *simulation) blankOf(o *offer) *node {
	if o.blank == nil {
		s.lastNodeID++
		o.blank = &node{id: s.lastNodeID, pool: o.pool, site: o.sites[planned], free: slices.Clone(o.room), daemons: o.daemons}
		for _, daemon := range o.daemons {
			o.blank.hold(daemon.shape, 1)
		}
	}
	return o.blank
}

// open adds the offer's next node to the cluster.
func (s *simulation) open(o *offer, stage stage) *node {
	n := s.blankOf(o)
	o.blank = nil
	o.sites[stage].add(n)
	s.machines = append(s.machines, n)
	s.enter(n, 1)
	if stage == planned {
		o.pool.headroom--
	}
	return n
}

// decideZone moves a planned node, whose pods would do with any zone, into one.
func (s *simulation) decideZone(n *node, zone *site) {
	s.withdraw(n)
	n.daemons = zone.offer.daemons
	zone.add(n)
	s.enter(n, 1)
}

// zoneLabels returns the labels that follow from a node's zone.
func zoneLabels(provider, zone string, learned []string) map[string]string {
	// Outside zones, Azure gives the number of a fault domain as the zone, and its disk driver gives none.
	if provider == "azure" && strings.Trim(zone, "0123456789") == "" {
		if zone == "" {
			zone = "0"
		}
		return map[string]string{corev1.LabelTopologyZone: zone, azureDiskZoneKey: ""}
	}
	labels := map[string]string{}
	if zone == "" {
		return labels
	}
	for _, key := range learned {
		labels[key] = zone
	}
	labels[corev1.LabelTopologyZone] = zone
	switch provider {
	case "aws":
		labels[ebsZoneKey] = zone
	case "azure":
		labels[azureDiskZoneKey] = zone
	}
	return labels
}

func providerOf(providerID string) string {
	provider, _, _ := strings.Cut(providerID, "://")
	return provider
}

// zoneKeys returns the labels that repeat the zone on existing nodes: CSI topology keys, and the retired key.
func (s *simulation) zoneKeys() []string {
	var keys []string
	for _, n := range s.nodes {
		labels := n.object.Labels
		zone := labels[corev1.LabelTopologyZone]
		consider := func(key string) {
			if zone != "" && !slices.Contains(keys, key) && labels[key] == zone {
				keys = append(keys, key)
			}
		}
		consider(corev1.LabelFailureDomainBetaZone)
		if csiNode := s.view.CSINodes[n.object.Name]; csiNode != nil {
			for _, driver := range csiNode.Spec.Drivers {
				for _, key := range driver.TopologyKeys {
					consider(key)
				}
			}
		} else if len(s.view.CSINodes) == 0 {
			for key := range s.rules.mentions {
				if strings.HasSuffix(key, "zone") {
					consider(key)
				}
			}
		}
	}
	return keys
}

// regionLabels returns the region labels on which the existing nodes agree, for templates that lack them.
func (s *simulation) regionLabels() map[string]string {
	labels := map[string]string{}
	for _, key := range []string{corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion} {
		if s.rules.mentions[key] == nil {
			continue
		}
		for _, n := range s.nodes {
			if region, ok := n.object.Labels[key]; ok {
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
