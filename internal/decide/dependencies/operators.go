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

// Operator is what a pod says of its operator. It is equal for the pods that share one.
type Operator struct{ group, kind, manager string }

// OperatorOf takes the pod's custom owner.
func OperatorOf(pod *cluster.Pod, owner *metav1.OwnerReference) Operator {
	return Operator{groupOf(owner), owner.Kind, pod.Labels[managedByLabel]}
}

// Of returns the pods whose names are most like the owner's API group, and like what manages the pod.
func (o Operators) Of(view *cluster.View, wanted Operator) []*cluster.Pod {
	// In postgresql.cnpg.io, the maker's name tells more than the product's.
	_, maker, _ := strings.Cut(wanted.group, ".")
	words := append(wordsOf(wanted.group, wanted.kind, wanted.manager), wordsOf(maker)...)
	// Zalando's operator is named after neither.
	if maker == "zalan.do" {
		words = append(words, "postgres-operator")
	}
	// A tool such as Argo CD may manage the operator too.
	byOperator := matches(append(wordsOf(wanted.group), "operator"), wanted.manager) > 0
	return highest(o, func(pod *cluster.Pod) int {
		// An operator's own products, such as Strimzi's entity operator, are named like it.
		if owner := CustomOwner(view, pod); owner != nil && groupOf(owner) == wanted.group || byOperator && pod.Labels[managedByLabel] == wanted.manager {
			return 0
		}
		return matches(words, pod.Namespace+" "+workloadOf(pod)+" "+pod.Labels[nameLabel])
	})
}
