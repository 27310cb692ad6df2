// Package explain presents the findings, the repairs and the plan for a view, to a person or as JSON.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// Answer is what `unmoor run` would decide and report.
type Answer struct {
	findings.Diagnosis
	risks []findings.Finding
	// notices are about Unmoor itself, or about the one pod that was asked for. They have no object.
	notices []findings.Finding
	// acts is set if a controller is known to carry the answer out.
	acts bool
	now  time.Time
	// subject is the one pod that was asked about, if any.
	subject *cluster.Pod
}

// Decide asks the same rules and planner as `unmoor run`. It prefers what the cloud has just said to what the view has.
func Decide(view *cluster.View, cloud Cloud, options plan.Options, now time.Time) Answer {
	unmoor := findInstallation(view, now)
	view, leftovers := unmoor.believed(view, now)
	if cloud.addTo(view, now); cloud.Pools != nil {
		leftovers = nil
	}
	decisions := recovery.Decide(view, unmoor.settings, now)
	answer := Answer{
		Diagnosis: findings.Diagnose(decisions, findings.Options{Plan: options}),
		notices:   unmoor.notices(decisions, leftovers),
		acts:      unmoor.running && !decisions.DryRun,
		now:       now,
	}
	// A risk that has already stopped a pod is told once.
	told := map[string]bool{}
	subject := func(finding findings.Finding) string { return fmt.Sprint(finding.Reason, finding.Claims) }
	for _, stuck := range answer.Stuck {
		told[subject(stuck)] = true
	}
	answer.risks = cluster.Filter(findings.Risks(decisions), func(risk findings.Finding) bool { return !told[subject(risk)] })
	return answer
}

// ForNamespace narrows the answer. The decisions were still made for the whole cluster.
func (a Answer) ForNamespace(namespace string) Answer {
	return a.narrow(
		func(pod *cluster.Pod) bool { return pod.Namespace == namespace },
		func(claim cluster.Key) bool { return claim.Namespace == namespace })
}

// ForPod narrows the answer to a pod and its claims.
func (a Answer) ForPod(subject *cluster.Pod) Answer {
	a = a.narrow(
		func(pod *cluster.Pod) bool { return pod.Key == subject.Key },
		func(claim cluster.Key) bool { return slices.Contains(subject.ClaimKeys(), claim) })
	a.subject = subject
	if len(a.Pods)+len(a.Stuck) == 0 {
		a.notices = append(slices.Clone(a.notices), findings.Finding{Reason: "HasNode",
			Message: fmt.Sprintf("Pod %s is on node %s, and nothing shows a fault with its volumes.", subject.Key, subject.NodeName)})
	}
	return a
}

func (a Answer) narrow(keepsPod func(*cluster.Pod) bool, keepsClaim func(cluster.Key) bool) Answer {
	a.Repairs = cluster.Filter(a.Repairs, func(repair recovery.Decision) bool { return slices.ContainsFunc(repair.Claims, keepsClaim) })
	for i := range a.Repairs {
		a.Repairs[i].Claims = cluster.Filter(a.Repairs[i].Claims, keepsClaim)
	}
	a.Pods = cluster.Filter(a.Pods, func(pod plan.PodPlan) bool { return keepsPod(pod.Pod) })
	a.Stuck = cluster.Filter(a.Stuck, func(stuck findings.Finding) bool { return keepsPod(stuck.Pod) })
	a.risks = cluster.Filter(a.risks, func(risk findings.Finding) bool { return slices.ContainsFunc(risk.Claims, keepsClaim) })
	a.ScaleUps = cluster.Filter(a.ScaleUps, func(growth plan.ScaleUp) bool {
		return slices.ContainsFunc(a.Pods, func(pod plan.PodPlan) bool {
			return pod.Verdict == plan.NeedsScaleUp && pod.Pool == growth.Pool && pod.Zone == growth.Zone
		})
	})
	a.Balancing = cluster.Filter(a.Balancing, func(balancing plan.Balancing) bool {
		return slices.ContainsFunc(a.ScaleUps, func(growth plan.ScaleUp) bool { return growth.Pool == balancing.Pool })
	})
	return a
}

// PodKey takes NAME, pod/NAME or NAMESPACE/NAME.
func PodKey(namespace, argument string) cluster.Key {
	prefix, name, split := strings.Cut(argument, "/")
	switch {
	case !split:
		return cluster.Key{Namespace: namespace, Name: argument}
	case slices.Contains([]string{"po", "pod", "pods"}, prefix):
		return cluster.Key{Namespace: namespace, Name: name}
	}
	return cluster.Key{Namespace: prefix, Name: name}
}

// FindPod takes what PodKey does. Without a namespace, a name that only one pod has is enough.
func FindPod(view *cluster.View, namespace, argument string) (*cluster.Pod, error) {
	key := PodKey(namespace, argument)
	var found *cluster.Pod
	var namespaces []string
	for pod := range view.Pods.Unreplaced() {
		if pod.Name == key.Name && (key.Namespace == "" || pod.Namespace == key.Namespace) {
			found, namespaces = pod, append(namespaces, pod.Namespace)
		}
	}
	slices.Sort(namespaces)
	switch {
	case len(namespaces) > 1:
		return nil, fmt.Errorf("there is a pod %s in each of the namespaces %s; choose one with -n", key.Name, strings.Join(namespaces, ", "))
	case found == nil && key.Namespace != "":
		return nil, fmt.Errorf("no unfinished pod %s in namespace %s", key.Name, key.Namespace)
	case found == nil:
		return nil, fmt.Errorf("no unfinished pod %s in any namespace", key.Name)
	}
	return found, nil
}
