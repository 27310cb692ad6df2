package dependencies

import (
	"iter"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
)

const (
	nameLabel      = "app.kubernetes.io/name"
	managedByLabel = "app.kubernetes.io/managed-by"
)

// Operators are the pods that look like an operator's. Each namespace may have some.
type Operators struct {
	sorted []*cluster.Pod
	// products has their namespaces, each with what they say manages them.
	products map[cluster.Key]bool
	// ranked has them by how many of a kind's words they lack.
	ranked map[kind][][]*cluster.Pod
}

type kind struct{ group, name, manager string }

// Operator is equal for the pods that share one, so that it can be a key.
type Operator struct {
	kind kind
	// The pod itself, and the operator's own products in its namespace, do not count. Each is set only if it matters.
	self      *cluster.Pod
	namespace string
}

// FindOperators goes by the names of their workloads.
func FindOperators(view *cluster.View) *Operators {
	o := &Operators{view.Pods.Sorted(operates), map[cluster.Key]bool{}, map[kind][][]*cluster.Pod{}}
	for _, pod := range o.sorted {
		o.products[cluster.Key{Namespace: pod.Namespace, Name: pod.Labels[managedByLabel]}] = true
	}
	return o
}

func operates(pod *cluster.Pod) bool {
	if pod.Sidecars != 0 || pod.Owner != nil && !pod.OwnedBy("ReplicaSet") && !pod.OwnedBy("StatefulSet") {
		return false
	}
	return matches([]string{"operator", "controller", "cloudnative-pg", "pgo"}, workloadOf(pod)+" "+pod.Labels[nameLabel]+" "+pod.Labels["control-plane"]) > 0
}

// CustomOwner returns the custom resource that owns the pod or its StatefulSet, or nil.
func CustomOwner(view *cluster.View, pod *cluster.Pod) *metav1.OwnerReference {
	owner := pod.Owner
	if pod.OwnedBy("StatefulSet") && groupOf(owner) == "apps" {
		if set := view.StatefulSets[cluster.Key{Namespace: pod.Namespace, Name: owner.Name}]; set != nil && len(set.OwnerReferences) > 0 {
			owner = &set.OwnerReferences[0]
		}
	}
	if owner == nil || !strings.Contains(groupOf(owner), ".") {
		return nil
	}
	return owner
}

func groupOf(owner *metav1.OwnerReference) string {
	return owner.APIVersion[:max(0, strings.IndexByte(owner.APIVersion, '/'))]
}

// Of returns the operator of a pod with that custom owner.
func (o *Operators) Of(pod *cluster.Pod, owner *metav1.OwnerReference) Operator {
	manager := pod.Labels[managedByLabel]
	operator := Operator{kind: kind{groupOf(owner), owner.Kind, manager}}
	if operates(pod) {
		operator.self = pod
	}
	// An operator's own products, such as Strimzi's entity operator, are named like it.
	if o.products[cluster.Key{Namespace: pod.Namespace, Name: manager}] && len(wordsOf(manager)) > 0 {
		operator.namespace = pod.Namespace
	}
	return operator
}

// Pods yields those whose names are most like the owner's API group, and like what the pod says manages it, sorted.
func (o *Operators) Pods(operator Operator) iter.Seq[*cluster.Pod] {
	return func(yield func(*cluster.Pod) bool) {
		ranks, found := o.rank(operator.kind), false
		for i := 0; i < len(ranks) && !found; i++ {
			for _, pod := range ranks[i] {
				if pod == operator.self || pod.Namespace == operator.namespace && pod.Labels[managedByLabel] == operator.kind.manager {
					continue
				}
				if found = true; !yield(pod) {
					return
				}
			}
		}
	}
}

func (o *Operators) rank(k kind) [][]*cluster.Pod {
	if o.ranked[k] != nil {
		return o.ranked[k]
	}
	// In postgresql.cnpg.io, the maker's name tells more than the product's.
	_, maker, _ := strings.Cut(k.group, ".")
	words := append(wordsOf(k.group, k.name, k.manager), wordsOf(maker)...)
	// Zalando's operator is named after neither.
	if maker == "zalan.do" {
		words = append(words, "postgres-operator")
	}
	ranks := make([][]*cluster.Pod, len(words))
	for _, pod := range o.sorted {
		if lacks := len(words) - matches(words, pod.Namespace+" "+workloadOf(pod)+" "+pod.Labels[nameLabel]); lacks < len(words) {
			ranks[lacks] = append(ranks[lacks], pod)
		}
	}
	o.ranked[k] = ranks
	return ranks
}
