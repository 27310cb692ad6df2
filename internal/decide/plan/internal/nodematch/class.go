package nodematch

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
)

// Class stands for nodes that the registered selectors, and all tolerations, treat alike.
type Class struct {
	// ID is the class's index in Registry.Classes.
	ID int
	// Sample has the labels and taints that stand for all the nodes.
	Sample *corev1.Node
	// Parent is set for nodes that a selector names one by one, as that of a DaemonSet's pod does. It is the
	// class that they are in for all other selectors, which so need not visit these nodes one by one.
	Parent *Class
	// Zones is set for new nodes whose zone the cloud will pick. It has the classes that they may turn out to be in.
	Zones []*Class

	isTemplate bool
	migration  migration
	missing    []Capability
}

// Classes returns the classes so far.
func (r *Registry) Classes() []*Class { return r.classes }

func (r *Registry) newClass(class Class) *Class {
	class.ID = len(r.classes)
	r.classes = append(r.classes, &class)
	return &class
}

// TemplateClass makes a class for nodes that a pool can add.
func (r *Registry) TemplateClass(sample *corev1.Node, zones []*Class, missing []Capability) *Class {
	return r.newClass(Class{Sample: sample, Zones: zones, isTemplate: true, missing: missing})
}

// Classify returns the class of a node that exists. Nodes of different partitions never share one.
// After the first call, no more selectors can be registered.
func (r *Registry) Classify(node *corev1.Node, starting bool, missing []Capability, partition intern.Key) *Class {
	migration := r.migrationOf(node, starting)
	signature := append(r.scratch[:0], partition...).Bool(starting).Bool(migration.known).Text(migration.plugins)
	for _, capability := range r.capabilities {
		signature = signature.Bool(slices.Contains(missing, capability))
	}
	signature, _ = r.general.appendSignature(signature, node)
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			signature = signature.Text(taint.Key).Text(taint.Value).Text(string(taint.Effect))
		}
	}
	class := r.classIn(&r.general, signature, Class{Sample: node, migration: migration, missing: missing})

	signature, named := r.pinning.appendSignature(signature[:0].Int(int64(class.ID)), node)
	if r.scratch = signature; !named {
		return class
	}
	return r.classIn(&r.pinning, signature, Class{Sample: node, Parent: class, migration: migration, missing: missing})
}

// classIn returns the index's class with the signature. If there is none yet, the given one becomes it.
func (r *Registry) classIn(x *labelIndex, signature intern.Key, first Class) *Class {
	if class := x.bySignature[string(signature)]; class != nil {
		return class
	}
	class := r.newClass(first)
	x.bySignature[string(signature)] = class
	for _, key := range x.keys {
		if value, ok := labelOf(class.Sample, key); ok {
			x.byLabel[label{key, value}] = append(x.byLabel[label{key, value}], class)
		}
	}
	return class
}

// Candidates looks up the classes of existing nodes that may match the selector, in order. They have a Parent
// exactly if the selector NeedsChildClasses. It returns false for a selector that no lookup can narrow.
func (r *Registry) Candidates(s *Selector) ([]*Class, bool) {
	if s == nil || s.custom != nil {
		return nil, false
	}
	index := r.indexOf(s)
	var classes []*Class
	for _, term := range s.terms.NodeSelectorTerms {
		requirement := index.narrowest(term)
		if requirement == nil {
			return nil, false
		}
		for _, value := range requirement.Values {
			classes = append(classes, index.byLabel[label{requirement.Key, value}]...)
		}
	}
	slices.SortFunc(classes, func(a, b *Class) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(classes), true
}

func (r *Registry) indexOf(s *Selector) *labelIndex {
	if s.NeedsChildClasses() {
		return &r.pinning
	}
	return &r.general
}
