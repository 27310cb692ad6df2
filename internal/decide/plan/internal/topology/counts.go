// Package topology counts pods in each zone, on each node or in any other topology domain. The counts are
// kept up to date as pods are placed, so that affinity and spread never have to look at the pods again.
package topology

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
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

// OfClass returns the domain of the class's nodes, for a key that is not PerNode.
func (k *Key) OfClass(class *nodematch.Class) Domain {
	if class.ID >= len(k.byClass) {
		k.numberClasses()
	}
	return k.byClass[class.ID]
}

// OfNode returns the domain of the class's node with that ID.
func (k *Key) OfNode(class *nodematch.Class, node int32) Domain {
	d := k.OfClass(class)
	if k.PerNode && d != NoDomain {
		return Domain(node)
	}
	return d
}

// IsOn reports whether the nodes of the class have the label.
func (k *Key) IsOn(class *nodematch.Class) bool { return k.OfClass(class) != NoDomain }

// Domains is how many values a key that is not PerNode has, on nodes and on the pools' templates.
func (k *Key) Domains() int {
	k.numberClasses()
	return len(k.byValue)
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

// Registry makes the keys, selectors and counts of one cluster.
type Registry struct {
	nodes    *nodematch.Registry
	keys     map[string]*Key
	eligible []*EligibleNodes
	lastID   int64

	namespaces      map[string]*corev1.Namespace
	namespaceLabels map[string]labels.Set
	warn            func(string)
}

// NewRegistry has its keys keep the classes of nodes apart. It warns of selectors that cannot be followed.
func NewRegistry(nodes *nodematch.Registry, namespaces map[string]*corev1.Namespace, warn func(string)) *Registry {
	return &Registry{nodes: nodes, keys: map[string]*Key{}, namespaces: namespaces, namespaceLabels: map[string]labels.Set{}, warn: warn}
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

// NewCounts returns counts of zero over the label. Only those of a spread constraint have eligible nodes.
func (r *Registry) NewCounts(selector *PodSelector, key string, nodes *EligibleNodes) *Counts {
	r.lastID++
	return &Counts{ID: r.lastID, Selector: selector, Key: r.Key(key), Nodes: nodes, pods: map[Domain]int32{}}
}

// Counts is the number of pods that match a selector, or that have it, in each domain of a key.
type Counts struct {
	ID       int64
	Selector *PodSelector
	Key      *Key
	// pods has no zeros.
	pods map[Domain]int32
	// Hosts has the ID of each node that has ever had one of them, unless the key is PerNode.
	Hosts []int32

	// Nodes, if set, are the only ones whose pods count. Such counts know their Minimum.
	Nodes *EligibleNodes
	// domainsWith is how many domains have each count above zero. None has a count from 1 to below least.
	domainsWith []int32
	least       int32

	// readers is how many waiting pods have a constraint on the counts, and lastReader is one of them.
	readers    int
	lastReader *cluster.Pod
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

// AddReaders notes that so many waiting replicas of the pod have a constraint on the counts.
func (c *Counts) AddReaders(pod *cluster.Pod, waiting int) {
	if waiting > 0 {
		c.readers, c.lastReader = c.readers+waiting, pod
	}
}

// IsReadByOthers reports whether a waiting pod other than this one has a constraint on the counts.
func (c *Counts) IsReadByOthers(pod *cluster.Pod) bool {
	return c.readers > 1 || c.readers == 1 && c.lastReader != pod
}

// Add counts a pod that was put on the class's node with that ID, with a delta of 1, or taken off it, with -1.
func (c *Counts) Add(class *nodematch.Class, node, delta int32) {
	d := c.Key.OfNode(class, node)
	if d == NoDomain || c.Nodes != nil && !c.Nodes.Includes(class) {
		return
	}
	if !c.Key.PerNode && delta > 0 && (c.Hosts == nil || c.Hosts[len(c.Hosts)-1] != node) {
		c.Hosts = append(c.Hosts, node)
	}
	if after := addTo(c.pods, d, delta); c.Nodes != nil {
		c.move(after-delta, after)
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
