package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// domain numbers a value of a topology key.
type domain int32

// noDomain is that of a node without the label, or in a zone that is not decided.
const noDomain domain = -1

// topologyKey is a label that divides nodes into domains.
type topologyKey struct {
	name  string
	index int
	// perNode is set for the hostname, under which each node is its own domain, whatever its site.
	perNode bool
	domains map[string]domain
}

// domainOf returns the node's domain, were it at the site. Only a perNode key needs the node.
func (k *topologyKey) domainOf(n *node, at *site) domain {
	d := at.domains[k.index]
	if k.perNode && d != noDomain {
		return domain(n.id)
	}
	return d
}

// undecidedAt reports whether the domain depends on the zone that the cloud picks.
func (k *topologyKey) undecidedAt(at *site) bool {
	return at.zones != nil && at.domains[k.index] == noDomain && at.zones[0].domains[k.index] != noDomain
}

// tally counts some pods in each domain of a key. It is kept up to date as pods are placed.
type tally struct {
	id  int
	key *topologyKey
	// counts has no zeros.
	counts map[domain]int32
	// about describes the pods that are counted.
	about string
	// readers is how many subjects' rules look at the tally.
	readers int

	// scope is set for a spread constraint, which counts only on some nodes.
	scope *scope
	// levels is how many domains have each count. None has a count between 1 and least.
	levels []int32
	least  int32
}

func (t *tally) add(n *node, delta int32) {
	d := t.key.domainOf(n, n.site)
	if d == noDomain || t.scope != nil && !t.scope.includes(n.site) {
		return
	}
	before := t.counts[d]
	after := before + delta
	if after == 0 {
		delete(t.counts, d)
	} else {
		t.counts[d] = after
	}
	if t.scope != nil {
		for len(t.levels) <= int(max(before, after)) {
			t.levels = append(t.levels, 0)
		}
		t.levels[before]--
		t.levels[after]++
		t.least = max(min(t.least, after), 1)
	}
}

// floor returns the lowest count in the scope's domains, against which skew is measured.
func (t *tally) floor(minDomains int32) int32 {
	if len(t.counts) == 0 || len(t.counts) < len(t.scope.possible) || len(t.scope.certain) < int(minDomains) {
		return 0
	}
	for t.levels[t.least] == 0 {
		t.least++
	}
	return t.least
}

// scope is the nodes that a spread constraint looks at, and their domains.
type scope struct {
	scopeKey
	// keys are those of all the pod's constraints. A node that lacks one counts for none.
	keys     []*topologyKey
	included map[*site]bool
	// certain counts the nodes in each domain. possible adds those that the cloud may yet put there.
	certain, possible map[domain]int32
}

type scopeKey struct {
	key      *topologyKey
	keyNames string
	// These are nil where the constraint's policy is to ignore them.
	selector, affinity *rule
	tolerance          *tolerance
}

func (c *scope) includes(at *site) bool {
	included, known := c.included[at]
	if !known {
		if at.zones != nil {
			included = slices.ContainsFunc(at.zones, c.includes)
		} else {
			included = c.selector.admits(at) && c.affinity.admits(at) &&
				(c.tolerance == nil || c.tolerance.untolerated(at.sample.Spec.Taints) < 0) &&
				!slices.ContainsFunc(c.keys, func(key *topologyKey) bool { return at.domains[key.index] == noDomain })
		}
		c.included[at] = included
	}
	return included
}

func (c *scope) add(n *node, delta int32) {
	if !c.includes(n.site) {
		return
	}
	if d := c.key.domainOf(n, n.site); d != noDomain {
		count(c.certain, d, delta)
		count(c.possible, d, delta)
		return
	}
	for _, zone := range n.site.zones {
		if c.includes(zone) {
			count(c.possible, c.key.domainOf(n, zone), delta)
		}
	}
}

func count(counts map[domain]int32, d domain, delta int32) {
	if sum := counts[d] + delta; sum == 0 {
		delete(counts, d)
	} else {
		counts[d] = sum
	}
}

func (t *topology) key(name string) *topologyKey {
	if i := slices.IndexFunc(t.keys, func(key *topologyKey) bool { return key.name == name }); i >= 0 {
		return t.keys[i]
	}
	key := &topologyKey{name: name, index: len(t.keys), perNode: name == corev1.LabelHostname, domains: map[string]domain{}}
	mention := t.rules.mention(name)
	mention.every = mention.every || !key.perNode
	t.keys = append(t.keys, key)
	return key
}

func (t *topology) domainsOf(labels map[string]string) []domain {
	domains := make([]domain, len(t.keys))
	for i, key := range t.keys {
		value, ok := labels[key.name]
		if !ok {
			domains[i] = noDomain
			continue
		}
		if _, ok := key.domains[value]; !ok {
			key.domains[value] = domain(len(key.domains))
		}
		domains[i] = key.domains[value]
	}
	return domains
}

func (t *topology) newTally(key, about string) *tally {
	t.tallies++
	return &tally{id: t.tallies, key: t.key(key), about: about, counts: map[domain]int32{}}
}
