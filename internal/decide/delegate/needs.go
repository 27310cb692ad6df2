package delegate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

const scaleUpDelay = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"

// need is a pod that its volumes keep to some zones, and that the autoscaler has had its time for.
type need struct {
	pod *cluster.Pod
	// claim is the first that names a zone.
	claim cluster.Key
	// zones are all that the claims name, and zoneKeys the labels that they name them by.
	zones, zoneKeys []string
	drivers         []string
	rules           nodeRules
	// nodes are all, by name. The suitable are those whose like in the right zone has the labels, taints and size for the pod.
	nodes, suitable []*corev1.Node

	// hasNode is set if the pod fits a node that exists, though that may still be starting.
	hasNode bool
	// helpful are the zones in which a new node would place the pod.
	helpful []string
	// driverInDoubt is set if only new nodes show the driver to be missing. No try begins, and an open one goes on.
	driverInDoubt bool
}

// findNeeds returns the needs by pod, each with the planner's answer.
func (d *decider) findNeeds() map[cluster.Key]*need {
	due := cluster.Filter(d.view.Pods.Pending(), d.isDue)
	if len(due) == 0 {
		return nil
	}
	nodes := slices.SortedFunc(maps.Values(d.view.Nodes), func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	isZone := zoneKeys(nodes)
	awaitsRepair := func(claim cluster.Key) bool {
		return slices.ContainsFunc(d.repairs.About(claim), func(decision recovery.Decision) bool { return decision.Node == "" && !decision.Tidying })
	}
	needs := map[cluster.Key]*need{}
	for _, pod := range due {
		if need := newNeed(d.view, pod, nodes, isZone); need != nil && !slices.ContainsFunc(pod.ClaimKeys(), awaitsRepair) {
			needs[pod.Key] = need
		}
	}
	if len(needs) > 0 {
		d.askPlanner(needs)
	}
	return needs
}

// isDue reports whether the autoscaler has had its time for a pod with claims that are Unmoor's to touch.
// A repair starts that time again, since the autoscaler may now accept the pod.
func (d *decider) isDue(pod *cluster.Pod) bool {
	own, _ := time.ParseDuration(pod.Annotations[scaleUpDelay]) // Cluster Autoscaler ignores a bad value too.
	if d.waiting[pod.UID] == nil || pod.UnschedulableSince.IsZero() || d.now.Sub(pod.UnschedulableSince) < d.Delay || d.now.Sub(pod.Created) < max(own, d.NewPodDelay) {
		return false
	}
	return !slices.ContainsFunc(pod.ClaimKeys(), func(key cluster.Key) bool {
		claim := d.view.Claims[key]
		if claim == nil || !pins.MayAct(d.view, claim, d.repairs.Policy) || slices.Contains(claim.Finalizers, pins.Finalizer) {
			return true
		}
		repaired, err := time.Parse(time.RFC3339, claim.Annotations[pins.RepairedAt])
		return err == nil && d.now.Sub(repaired) < d.Delay
	})
}

// newNeed returns nil unless the pod's volumes name a zone, and none has its data on one node.
func newNeed(view *cluster.View, pod *cluster.Pod, nodes []*corev1.Node, isZone func(key string) bool) *need {
	n := &need{pod: pod, nodes: nodes}
	for _, key := range pod.ClaimKeys() {
		n.addZones(view, key, isZone)
	}
	if len(n.zones) == 0 || slices.ContainsFunc(view.VolumesOf(pod), pins.NodeLocal) {
		return nil
	}
	n.zones = slices.Compact(slices.Sorted(slices.Values(n.zones)))
	n.rules = rulesOf(pod, n.zones, isZone)
	n.suitable = cluster.Filter(cluster.Filter(nodes, n.rules.matcher()), func(node *corev1.Node) bool {
		return node.DeletionTimestamp == nil && nodestate.Readiness(node) != corev1.ConditionUnknown && nodepools.Accepts(node, pod)
	})
	return n
}

// labelled reports whether the node has the labels that the volumes go by. A CSI driver adds its own once it runs.
func (n *need) labelled(node *corev1.Node) bool {
	return !slices.ContainsFunc(n.zoneKeys, func(key string) bool { _, found := node.Labels[key]; return !found })
}

// checkDriver corrects the planner's answer by what the nodes show of the volumes' driver.
// A node that was created after newSince may still get it.
func (n *need) checkDriver(view *cluster.View, registered map[string]bool, newSince time.Time) {
	settled := func(node *corev1.Node) bool { return !node.CreationTimestamp.After(newSince) }
	inZones := cluster.Filter(n.suitable, func(node *corev1.Node) bool { return slices.Contains(n.zones, nodestate.Zone(node)) })
	// Then one more node would not get the driver either.
	lacksDriver := len(inZones) > 0 && !slices.ContainsFunc(inZones, n.labelled) ||
		len(n.suitable) > 0 && len(view.CSINodes) > 0 && slices.ContainsFunc(n.drivers, func(driver string) bool { return !registered[driver] })
	switch {
	case slices.ContainsFunc(inZones, func(node *corev1.Node) bool { return !n.labelled(node) && !settled(node) }):
		n.hasNode, n.helpful = true, nil
	case lacksDriver && slices.ContainsFunc(n.suitable, settled):
		n.helpful = nil
	default:
		n.driverInDoubt = lacksDriver
	}
}
