// Package topology counts pods in each zone, on each node or in any other topology domain. The counts are
// kept up to date as pods are placed, so that affinity and spread never have to look at the pods again.
package topology

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// Domain numbers a value of a topology key.
type Domain int32

// NoDomain is that of a node without the label, or in a zone that the cloud has yet to pick.
const NoDomain Domain = -1

// Key is a label that divides nodes into domains.
type Key struct {
	Name string
	// PerNode is set for the hostname, under which each node is its own domain, whatever its class.
	PerNode bool

	nodes   *nodematch.Registry
	byValue map[string]Domain
	byClass []Domain
}

// Domain returns the candidate's domain. Only a PerNode key needs the node.
func (k *Key) Domain(c framework.Candidate) Domain {
	d := k.classDomain(c.Class)
	if k.PerNode && d != NoDomain {
		return Domain(c.Node.ID)
	}
	return d
}

// IsOn reports whether the nodes of the class have the label.
func (k *Key) IsOn(class *nodematch.Class) bool { return k.classDomain(class) != NoDomain }

// Domains is how many values a key that is not PerNode has, on nodes and on the pools' templates.
func (k *Key) Domains() int {
	k.numberClasses()
	return len(k.byValue)
}

// Scope is that of a constraint over the key's domains.
func (k *Key) Scope() framework.Scope {
	if k.PerNode {
		return framework.PerNode
	}
	return framework.PerClass
}

func (k *Key) classDomain(class *nodematch.Class) Domain {
	if class.ID >= len(k.byClass) {
		k.numberClasses()
	}
	return k.byClass[class.ID]
}

func (k *Key) numberClasses() {
	for _, class := range k.nodes.Classes()[len(k.byClass):] {
		d := NoDomain
		if value, has := class.Sample.Labels[k.Name]; has {
			d = intern.Get(k.byValue, value, func() Domain { return Domain(len(k.byValue)) })
		}
		k.byClass = append(k.byClass, d)
	}
}

// Registry makes keys and counts, each with an ID of its own.
type Registry struct {
	nodes  *nodematch.Registry
	keys   map[string]*Key
	lastID int
}

// NewRegistry returns a registry that has its keys keep the classes of nodes apart.
func NewRegistry(nodes *nodematch.Registry) *Registry {
	return &Registry{nodes: nodes, keys: map[string]*Key{}}
}

// Key returns the one Key for the label.
func (r *Registry) Key(name string) *Key {
	return intern.Get(r.keys, name, func() *Key {
		key := &Key{Name: name, PerNode: name == corev1.LabelHostname, nodes: r.nodes, byValue: map[string]Domain{}}
		if key.PerNode {
			r.nodes.ReadPresence(name)
		} else {
			r.nodes.ReadValue(name)
		}
		return key
	})
}

// NewCounts returns counts of zero over the label.
func (r *Registry) NewCounts(key string) *Counts {
	r.lastID++
	return &Counts{ID: r.lastID, Key: r.Key(key), pods: map[Domain]int32{}}
}

// Counts is the number of certain pods in each domain of a key. A pod's Usage says which counts it is in.
type Counts struct {
	ID  int
	Key *Key
	// pods has no zeros.
	pods map[Domain]int32
	// spread is set for the counts of a spread constraint.
	spread *SpreadCounts

	// readers is how many waiting pods have a constraint on the counts, and lastReader is one of them.
	readers    int
	lastReader *framework.PodInfo
}

// In returns the count in a domain.
func (c *Counts) In(d Domain) int32 { return c.pods[d] }

// Occupied is how many domains have a pod.
func (c *Counts) Occupied() int { return len(c.pods) }

// NodeIDs returns, sorted, the nodes that have a pod, for a key that is PerNode.
func (c *Counts) NodeIDs() (ids []int32) {
	for domain := range c.pods {
		ids = append(ids, int32(domain))
	}
	slices.Sort(ids)
	return ids
}

// AddReader notes that the pod has a constraint on the counts.
func (c *Counts) AddReader(pod *framework.PodInfo) {
	if pod.Waiting > 0 {
		c.readers, c.lastReader = c.readers+pod.Waiting, pod
	}
}

func (c *Counts) add(node *framework.NodeInfo, delta int32) {
	d := c.Key.Domain(framework.Candidate{Node: node, Class: node.Class})
	if d == NoDomain || c.spread != nil && !c.spread.nodes.includes(node.Class) {
		return
	}
	after := addTo(c.pods, d, delta)
	if c.spread != nil {
		c.spread.move(after-delta, after)
	}
}

// addTo keeps zeros out of the map, and returns the new count.
func addTo(counts map[Domain]int32, d Domain, delta int32) int32 {
	sum := counts[d] + delta
	if sum == 0 {
		delete(counts, d)
	} else {
		counts[d] = sum
	}
	return sum
}

// usage is the counts that a pod is in.
type usage struct {
	counts []*Counts
	pod    *framework.PodInfo
	sought bool
}

// NewUsage returns nil for a pod that is in no counts. It is sought if some of them serve pod affinity.
func NewUsage(pod *framework.PodInfo, counts []*Counts, sought bool) framework.Usage {
	if len(counts) == 0 {
		return nil
	}
	slices.SortFunc(counts, func(a, b *Counts) int { return cmp.Compare(a.ID, b.ID) })
	return &usage{slices.Compact(counts), pod, sought}
}

func (u *usage) Traits() framework.UsageTraits {
	return framework.UsageTraits{Counted: true, Sought: u.sought}
}

func (u *usage) AppendKey(key intern.Key) intern.Key {
	for _, c := range u.counts {
		key = key.Int(int64(c.ID))
	}
	return key.Int(0)
}

func (u *usage) Update(node *framework.NodeInfo, delta int32) {
	for _, c := range u.counts {
		c.add(node, delta)
	}
}

func (u *usage) DependsOnZone(node *framework.NodeInfo) bool {
	class := node.Class
	return slices.ContainsFunc(u.counts, func(c *Counts) bool {
		readByOthers := c.readers > 1 || c.readers == 1 && c.lastReader != u.pod
		return readByOthers && !c.Key.IsOn(class) && c.Key.IsOn(class.Zones[0])
	})
}
