package dependencies

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
)

const (
	nameLabel      = "app.kubernetes.io/name"
	managedByLabel = "app.kubernetes.io/managed-by"
)

// Operators are the pods that look like an operator's, sorted.
type Operators []*cluster.Pod

// FindOperators goes by the names of their workloads.
func FindOperators(view *cluster.View) Operators { return view.Pods.Sorted(operates) }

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

// Of returns the pods whose names are most like the owner's API group, and like what the pod says manages it.
func (o Operators) Of(pod *cluster.Pod, owner *metav1.OwnerReference) []*cluster.Pod {
	// In postgresql.cnpg.io, the maker's name tells more than the product's.
	_, maker, _ := strings.Cut(groupOf(owner), ".")
	words := append(wordsOf(groupOf(owner), owner.Kind, pod.Labels[managedByLabel]), wordsOf(maker)...)
	// Zalando's operator is named after neither.
	if maker == "zalan.do" {
		words = append(words, "postgres-operator")
	}
	manager := pod.Labels[managedByLabel]
	byOperator := len(wordsOf(manager)) > 0
	return highest(o, func(operator *cluster.Pod) int {
		// An operator's own products, such as Strimzi's entity operator, are named like it.
		if operator == pod || byOperator && operator.Labels[managedByLabel] == manager && operator.Namespace == pod.Namespace {
			return 0
		}
		return matches(words, operator.Namespace+" "+workloadOf(operator)+" "+operator.Labels[nameLabel])
	})
}
