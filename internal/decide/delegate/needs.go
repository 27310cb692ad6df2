package delegate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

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
	// suitable are the nodes, by name, whose like in the right zone has the labels, taints and size for the pod.
	suitable []*corev1.Node

	// hasNode is set if the pod fits a node that exists, though that may still be starting.
	hasNode bool
	// helpful are the zones in which a new node would place the pod.
	helpful []string
	// driverInDoubt is set if only new nodes show the driver to be missing. No try begins, and an open one goes on.
	driverInDoubt bool
}

// findNeeds returns the needs by pod, each with the planner's answer.
func findNeeds(view *cluster.View, options Options, now time.Time) map[cluster.Key]*need {
	due := slices.DeleteFunc(slices.Clone(view.Pods.Pending()), func(pod *cluster.Pod) bool { return !isDue(view, pod, options, now) })
	if len(due) == 0 {
		return nil
	}
	nodes := slices.SortedFunc(maps.Values(view.Nodes), func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	keys := zoneKeys{nodes: nodes, known: map[string]bool{corev1.LabelTopologyZone: true}}
	var needs []*need
	for _, pod := range due {
		if need := newNeed(view, pod, keys); need != nil {
			needs = append(needs, need)
		}
	}
	if len(needs) == 0 {
		return nil
	}

	repairs := recovery.Repairs(view, options.Repairs, now)
	needs = slices.DeleteFunc(needs, func(n *need) bool {
		return slices.ContainsFunc(repairs, func(repair pins.Repair) bool {
			return !repair.Tidying && slices.Contains(n.pod.ClaimKeys(), repair.Claim)
		})
	})
	askPlanner(view, needs, options.Plan, now)
	byPod := map[cluster.Key]*need{}
	for _, need := range needs {
		need.checkDriver(view, now.Add(-options.Plan.MaxNodeProvisionTime))
		byPod[need.pod.Key] = need
	}
	return byPod
}

// isDue reports whether the autoscaler has had its time for a pod with claims that are Unmoor's to touch.
// A repair starts that time again, since the autoscaler may now accept the pod.
func isDue(view *cluster.View, pod *cluster.Pod, options Options, now time.Time) bool {
	if len(pod.Claims) == 0 || pod.Deleting || pod.UnschedulableSince.IsZero() || now.Sub(pod.UnschedulableSince) < options.Delay {
		return false
	}
	own, _ := time.ParseDuration(pod.Annotations[scaleUpDelay]) // Cluster Autoscaler ignores a bad value too.
	if now.Sub(pod.Created) < max(own, options.NewPodDelay) {
		return false
	}
	return !slices.ContainsFunc(pod.ClaimKeys(), func(key cluster.Key) bool {
		claim := view.Claims[key]
		if claim == nil || !pins.MayAct(view, claim, options.Repairs) || slices.Contains(claim.Finalizers, pins.Finalizer) {
			return true
		}
		repaired, err := time.Parse(time.RFC3339, claim.Annotations[pins.RepairedAt])
		return err == nil && now.Sub(repaired) < options.Delay
	})
}

// newNeed returns nil unless the pod's volumes name a zone, and none has its data on one node.
func newNeed(view *cluster.View, pod *cluster.Pod, keys zoneKeys) *need {
	n := &need{pod: pod}
	for _, key := range pod.ClaimKeys() {
		claim := view.Claims[key]
		volume := view.Volumes[claim.Spec.VolumeName]
		if volume != nil && pins.NodeLocal(volume) {
			return nil
		}
		zones, zoneKeys := keys.ofClaim(view, claim)
		if len(zones) == 0 {
			continue
		}
		n.claim, n.zones, n.zoneKeys = cmp.Or(n.claim, key), append(n.zones, zones...), append(n.zoneKeys, zoneKeys...)
		if volume != nil && volume.Spec.CSI != nil {
			n.drivers = append(n.drivers, volume.Spec.CSI.Driver)
		}
	}
	if len(n.zones) == 0 {
		return nil
	}
	n.zones = slices.Compact(slices.Sorted(slices.Values(n.zones)))
	n.rules = rulesOf(pod, n.zones, keys)
	selected := matcher(n.rules.selector, n.rules.affinity())
	for _, node := range keys.nodes {
		if node.DeletionTimestamp == nil && nodestate.Readiness(node) != corev1.ConditionUnknown && selected(node) && nodepools.Accepts(node, pod) {
			n.suitable = append(n.suitable, node)
		}
	}
	return n
}

func (n *need) inZones(node *corev1.Node) bool { return slices.Contains(n.zones, nodestate.Zone(node)) }

// labelled reports whether the node has the labels that the volumes go by. A CSI driver adds its own once it runs.
func (n *need) labelled(node *corev1.Node) bool {
	return !slices.ContainsFunc(n.zoneKeys, func(key string) bool { _, found := node.Labels[key]; return !found })
}

// checkDriver corrects the planner's answer by what the nodes show of the volumes' driver.
// A node that was created after newSince may still get it.
func (n *need) checkDriver(view *cluster.View, newSince time.Time) {
	settled := func(node *corev1.Node) bool { return !node.CreationTimestamp.After(newSince) }
	awaitsLabel := func(node *corev1.Node) bool { return n.inZones(node) && !n.labelled(node) && !settled(node) }
	switch {
	case slices.ContainsFunc(n.suitable, awaitsLabel):
		n.hasNode, n.helpful = true, nil
	case !n.lacksDriver(view):
	case slices.ContainsFunc(n.suitable, settled):
		n.helpful = nil
	default:
		n.driverInDoubt = true
	}
}

// lacksDriver reports whether the nodes show that one more would not get the volumes' driver either.
func (n *need) lacksDriver(view *cluster.View) bool {
	inZones := slices.DeleteFunc(slices.Clone(n.suitable), func(node *corev1.Node) bool { return !n.inZones(node) })
	if len(inZones) > 0 && !slices.ContainsFunc(inZones, n.labelled) {
		return true
	}
	return len(n.suitable) > 0 && len(view.CSINodes) > 0 && slices.ContainsFunc(n.drivers, func(driver string) bool { return !registered(view, driver) })
}

func registered(view *cluster.View, driver string) bool {
	for _, node := range view.CSINodes {
		if slices.ContainsFunc(node.Spec.Drivers, func(entry storagev1.CSINodeDriver) bool { return entry.Name == driver }) {
			return true
		}
	}
	return false
}
