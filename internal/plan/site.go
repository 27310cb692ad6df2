package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// stage is how near a node is to running pods.
type stage uint8

const (
	existing stage = iota
	upcoming
	planned
	stages
)

// site is a set of nodes that no subject's rules on labels and taints can tell apart.
type site struct {
	id    int
	stage stage
	// sample has the labels and taints that stand for all the nodes.
	sample    *corev1.Node
	migration migration
	// leaving nodes take no pods, though theirs still count.
	leaving bool
	// offer is set where the nodes do not exist yet.
	offer *offer
	// zones is set where the cloud will pick the zone, and has the sites that a node may turn out to be in.
	zones []*site
	// domains has the site's domain under each topology key.
	domains []domain

	// nodes has nil where a node has left.
	nodes []*node
	tree  *roomTree
}

// migration is which in-tree volume plugins a node has handed over to CSI drivers.
type migration struct {
	known   bool
	plugins string
}

func (t *site) add(n *node) {
	n.site, n.slot = t, len(t.nodes)
	t.nodes = append(t.nodes, n)
	if t.tree != nil && len(t.nodes) > t.tree.leaves {
		t.tree = nil
	}
	t.refresh(n.slot)
}

func (t *site) set(slot int, n *node) {
	t.nodes[slot] = n
	t.refresh(slot)
}

func (t *site) refresh(slot int) {
	if t.tree != nil {
		t.tree.update(slot, t.nodes[slot])
	}
}

// withRoom returns the first node, from the given slot on, that could have room for the requests.
func (t *site) withRoom(from int, requests amounts) *node {
	if from >= len(t.nodes) {
		return nil
	}
	if t.tree == nil {
		t.tree = newRoomTree(t.nodes, len(requests))
	}
	if slot := t.tree.first(from, requests); slot >= 0 {
		return t.nodes[slot]
	}
	return nil
}

type label struct{ key, value string }

// siteIndex holds the sites of the nodes that exist.
type siteIndex struct {
	all         []*site
	bySignature map[string]*site
	byLabel     map[label][]*site
	// count includes the offers' sites.
	count int
}

func (s *simulation) newSite(stage stage, sample *corev1.Node) *site {
	s.sites.count++
	return &site{id: s.sites.count, stage: stage, sample: sample, domains: s.topology.domainsOf(sample.Labels)}
}

// sortIntoSites gives each node that exists its site.
func (s *simulation) sortIntoSites() {
	s.sites.bySignature, s.sites.byLabel = map[string]*site{}, map[label][]*site{}
	keys := slices.Sorted(maps.Keys(s.rules.mentions))
	var signature []byte
	for _, n := range s.nodes {
		migration := s.migrationOf(n)
		signature = s.appendSignature(signature[:0], n, keys, migration)
		at := s.sites.bySignature[string(signature)]
		if at == nil {
			at = s.newSite(n.stage(), n.object)
			at.leaving, at.migration = n.leaving, migration
			s.sites.all = append(s.sites.all, at)
			s.sites.bySignature[string(signature)] = at
			for _, key := range keys {
				if value, ok := labelOf(n.object, key); ok {
					s.sites.byLabel[label{key, value}] = append(s.sites.byLabel[label{key, value}], at)
				}
			}
		}
		at.add(n)
	}
}

func (s *simulation) appendSignature(signature []byte, n *node, keys []string, migration migration) []byte {
	signature = append(signature, byte(n.stage()), flag(n.leaving), flag(migration.known))
	signature = appendText(signature, migration.plugins)
	if n.starting && n.pool != nil {
		signature = appendText(signature, n.pool.name)
	}
	for _, key := range keys {
		value, present := labelOf(n.object, key)
		mention := s.rules.mentions[key]
		named := present && (mention.every || mention.values[value])
		if signature = append(signature, flag(present), flag(named)); named {
			signature = appendText(signature, value)
		}
	}
	for _, taint := range n.object.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			signature = appendText(signature, taint.Key, taint.Value, string(taint.Effect))
		}
	}
	return signature
}

func (s *simulation) migrationOf(n *node) migration {
	if !s.rules.hasInTree || n.starting {
		return migration{}
	}
	if csiNode := s.view.CSINodes[n.object.Name]; csiNode != nil {
		return migration{known: true, plugins: csiNode.Annotations[corev1.MigratedPluginsAnnotationKey]}
	}
	return migration{known: len(s.view.CSINodes) > 0}
}

func labelOf(object *corev1.Node, key string) (string, bool) {
	if key == nameField {
		return object.Name, true
	}
	value, ok := object.Labels[key]
	return value, ok
}

// mayMatch looks up the sites that have a value the rule insists on. It fails for a rule that insists on none.
func (x *siteIndex) mayMatch(r *rule) ([]*site, bool) {
	if r == nil || r.zoneLabels || r.plugin != "" {
		return nil, false
	}
	var sites []*site
	for _, term := range r.selector.NodeSelectorTerms {
		var fewest []*site
		found := false
		for _, requirement := range requirementsOf(term) {
			if requirement.Operator != corev1.NodeSelectorOpIn {
				continue
			}
			var having []*site
			for _, value := range requirement.Values {
				having = append(having, x.byLabel[label{requirement.Key, value}]...)
			}
			if !found || len(having) < len(fewest) {
				fewest, found = having, true
			}
			if len(fewest) <= 1 {
				break
			}
		}
		if !found {
			return nil, false
		}
		sites = append(sites, fewest...)
	}
	slices.SortFunc(sites, func(a, b *site) int { return cmp.Compare(a.id, b.id) })
	return slices.Compact(sites), true
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func appendText(key []byte, parts ...string) []byte {
	for _, part := range parts {
		key = append(append(key, part...), 0)
	}
	return key
}
