// Package nodematch matches node selectors and tolerations against classes of nodes.
//
// A Registry first collects the selectors of the pods to be placed. It then puts nodes that none of those
// can tell apart into one Class, so that a selector is matched once for each class and not once for each node.
package nodematch

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
)

// Registry shares equal selectors, and holds the classes that follow from them.
type Registry struct {
	selectors map[string]*Selector
	// general knows the labels that most selectors read, and pinning those of selectors that name single nodes.
	general, pinning labelIndex
	classes          []*Class
	capabilities     []Capability

	csiNodes      map[string]*storagev1.CSINode
	usesMigration bool
	scratch       intern.Key
}

// NewRegistry takes the cluster's CSINodes, which say what in-tree volume plugins each node has migrated.
func NewRegistry(csiNodes map[string]*storagev1.CSINode) *Registry {
	return &Registry{selectors: map[string]*Selector{}, general: newLabelIndex(), pinning: newLabelIndex(), csiNodes: csiNodes}
}

// ReadPresence keeps nodes that have the label in other classes than nodes that lack it.
func (r *Registry) ReadPresence(key string) { r.general.use(key) }

// ReadValue keeps nodes that differ in the label in different classes.
func (r *Registry) ReadValue(key string) { r.general.use(key).everyValue = true }

// Reads reports whether anything that was registered looks at the label.
func (r *Registry) Reads(key string) bool {
	return r.general.uses[key] != nil || r.pinning.uses[key] != nil
}

// Keys returns every label that Reads is true for.
func (r *Registry) Keys() []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(r.general.uses)), maps.Keys(r.pinning.uses))
	slices.Sort(keys)
	return slices.Compact(keys)
}

type label struct{ key, value string }

// labelIndex knows which labels some selectors read, and which classes have each of those labels.
type labelIndex struct {
	uses map[string]*labelUse
	// keys are those of uses, sorted. They are fixed when the first node is classified.
	keys        []string
	bySignature map[string]*Class
	byLabel     map[label][]*Class
}

// labelUse has the values of one key that selectors name. To them, all other values are alike.
type labelUse struct {
	values     map[string]bool
	everyValue bool
}

func newLabelIndex() labelIndex {
	return labelIndex{uses: map[string]*labelUse{}, bySignature: map[string]*Class{}, byLabel: map[label][]*Class{}}
}

func (x *labelIndex) use(key string) *labelUse {
	if x.keys != nil {
		panic("label " + key + " was registered after nodes were classified")
	}
	return intern.Get(x.uses, key, func() *labelUse { return &labelUse{values: map[string]bool{}} })
}

func (x *labelIndex) register(selector *corev1.NodeSelector) {
	for _, term := range selector.NodeSelectorTerms {
		for _, requirement := range requirementsOf(term) {
			use := x.use(requirement.Key)
			if requirement.Operator == corev1.NodeSelectorOpGt || requirement.Operator == corev1.NodeSelectorOpLt {
				use.everyValue = true
			}
			for _, value := range requirement.Values {
				use.values[value] = true
			}
		}
	}
}

// appendSignature adds all that the selectors can see of the node, and reports whether they name one of its values.
func (x *labelIndex) appendSignature(signature intern.Key, node *corev1.Node) (_ intern.Key, anyNamed bool) {
	if x.keys == nil {
		x.keys = slices.AppendSeq([]string{}, maps.Keys(x.uses))
		slices.Sort(x.keys)
	}
	for _, key := range x.keys {
		value, present := labelOf(node, key)
		use := x.uses[key]
		named := present && (use.everyValue || use.values[value])
		if signature = signature.Bool(present).Bool(named); named {
			signature, anyNamed = signature.Text(value), true
		}
	}
	return signature, anyNamed
}

// narrowest returns the term's In requirement that the fewest classes meet, or nil if it has none.
func (x *labelIndex) narrowest(term corev1.NodeSelectorTerm) (narrowest *corev1.NodeSelectorRequirement) {
	requirements, fewest := requirementsOf(term), 0
	for i, requirement := range requirements {
		if requirement.Operator != corev1.NodeSelectorOpIn {
			continue
		}
		classes := 0
		for _, value := range requirement.Values {
			classes += len(x.byLabel[label{requirement.Key, value}])
		}
		if narrowest == nil || classes < fewest {
			narrowest, fewest = &requirements[i], classes
		}
	}
	return narrowest
}
