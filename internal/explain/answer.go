// Package explain presents the repairs and the plan for a view, to a person or as JSON.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/internal/plan"
)

// Answer is what `unmoor run` would decide.
type Answer struct {
	Repairs []pins.Repair
	plan.Plan
	// Subject is the one pod that was asked about, if any.
	Subject *cluster.Pod
}

// Decide asks the same rules and planner as `unmoor run`.
func Decide(view *cluster.View, options plan.Options, now time.Time) Answer {
	repairs := pins.Decide(view, pins.Policy{})
	return Answer{Repairs: repairs, Plan: plan.Make(view, repairs, options, now)}
}

// ForNamespace narrows the answer. The decisions were still made for the whole cluster.
func (a Answer) ForNamespace(namespace string) Answer {
	return a.narrow(
		func(pod *cluster.Pod) bool { return pod.Namespace == namespace },
		func(claim cluster.Key) bool { return claim.Namespace == namespace })
}

// ForPod narrows the answer to a pod and its claims.
func (a Answer) ForPod(subject *cluster.Pod) Answer {
	a.Subject = subject
	return a.narrow(
		func(pod *cluster.Pod) bool { return pod.Key == subject.Key },
		func(claim cluster.Key) bool { return slices.Contains(claimsOf(subject), claim) })
}

func (a Answer) narrow(keepsPod func(*cluster.Pod) bool, keepsClaim func(cluster.Key) bool) Answer {
	a.Repairs = filter(a.Repairs, func(repair pins.Repair) bool { return keepsClaim(repair.Claim) })
	a.Pods = filter(a.Pods, func(pod plan.PodPlan) bool { return keepsPod(pod.Pod) })
	a.Detaching = filter(a.Detaching, func(wait plan.DetachWait) bool { return keepsPod(wait.Pod) })
	a.ScaleUps = filter(a.ScaleUps, func(growth plan.ScaleUp) bool {
		return slices.ContainsFunc(a.Pods, func(pod plan.PodPlan) bool {
			return pod.Verdict == plan.NeedsScaleUp && pod.Pool == growth.Pool && pod.Zone == growth.Zone
		})
	})
	return a
}

func filter[T any](items []T, keeps func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keeps(item) })
}

func claimsOf(pod *cluster.Pod) []cluster.Key {
	var claims []cluster.Key
	for _, claim := range pod.Claims {
		claims = append(claims, cluster.Key{Namespace: pod.Namespace, Name: claim.Name})
	}
	return claims
}

// FindPod takes NAME, pod/NAME or NAMESPACE/NAME. Without a namespace, a name that only one pod has is enough.
func FindPod(view *cluster.View, namespace, argument string) (*cluster.Pod, error) {
	name := argument
	if prefix, rest, split := strings.Cut(argument, "/"); split {
		name = rest
		if !slices.Contains([]string{"po", "pod", "pods"}, prefix) {
			namespace = prefix
		}
	}
	var found *cluster.Pod
	var namespaces []string
	for pod := range view.Pods.All() {
		if pod.Name == name && (namespace == "" || pod.Namespace == namespace) {
			found, namespaces = pod, append(namespaces, pod.Namespace)
		}
	}
	slices.Sort(namespaces)
	switch {
	case len(namespaces) > 1:
		return nil, fmt.Errorf("there is a pod %s in each of the namespaces %s; choose one with -n", name, strings.Join(namespaces, ", "))
	case found == nil && namespace != "":
		return nil, fmt.Errorf("no unfinished pod %s in namespace %s", name, namespace)
	case found == nil:
		return nil, fmt.Errorf("no unfinished pod %s in any namespace", name)
	}
	return found, nil
}
