package pools

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// isSettled reports whether the node has all that it will ever get, so that what it lacks says something of its pool.
func (p *Pool) isSettled(node *corev1.Node) bool {
	return !p.clock.IsYoung(node) && nodestate.Ready(node)
}

// lacks reports whether the pool has a settled member, and none of any age that passes the test.
func (p *Pool) lacks(has func(*corev1.Node) bool) bool {
	return slices.ContainsFunc(p.Members, p.isSettled) && !slices.ContainsFunc(p.Members, has)
}

// LacksDriver reports whether the members show that a new node would not run the CSI driver.
func (p *Pool) LacksDriver(view *cluster.View, driver string) bool {
	return p.lacks(func(member *corev1.Node) bool {
		csiNode := view.CSINodes[member.Name]
		// A kubelet always makes its CSINode, so one that is missing was left out of a snapshot.
		return csiNode == nil && p.isSettled(member) || volumes.HasDriver(csiNode, driver)
	})
}

// lacksZoneLabel reports whether the members show that no driver would give a new node its zone under the key.
func (p *Pool) lacksZoneLabel(view *cluster.View, key string) bool {
	return p.lacks(func(member *corev1.Node) bool {
		_, labelled := member.Labels[key]
		return labelled || member.Labels[corev1.LabelTopologyZone] == "" || reportsTopologyKey(view.CSINodes[member.Name], key)
	})
}

// LacksFeature reports whether the newest member, which a new node is most like, does not declare the feature.
func (p *Pool) LacksFeature(feature string) bool {
	if len(p.Members) == 0 {
		return false
	}
	newest := slices.MaxFunc(p.Members, func(a, b *corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return !slices.Contains(newest.Status.DeclaredFeatures, feature)
}
