package volumes

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// availablePVs are the volumes that unbound claims can bind to.
type availablePVs struct {
	selectors *nodematch.Registry
	// preBound has the volumes that name a claim which is not bound to them yet.
	preBound map[cluster.Key]*corev1.PersistentVolume
	// byClass is sorted from small to large, since a claim takes the smallest volume that will do.
	byClass map[string][]*availablePV
	bySpec  map[string]*matchingPVs
}

type availablePV struct {
	object   *corev1.PersistentVolume
	affinity *nodematch.Selector
	// order is the volume's index in byClass.
	order int
	// node is set, in place of affinity and order, for a volume that the node with this ID has yet to publish.
	node  int32
	taken bool
}

func readAvailablePVs(volumes map[string]*corev1.PersistentVolume, selectors *nodematch.Registry) *availablePVs {
	a := &availablePVs{
		selectors: selectors, preBound: map[cluster.Key]*corev1.PersistentVolume{},
		byClass: map[string][]*availablePV{}, bySpec: map[string]*matchingPVs{},
	}
	for _, volume := range volumes {
		if volume.Status.Phase == corev1.VolumeBound || volume.DeletionTimestamp != nil {
			continue
		}
		if ref := volume.Spec.ClaimRef; ref != nil {
			key := cluster.Key{Namespace: ref.Namespace, Name: ref.Name}
			usable := volume.Status.Phase != corev1.VolumeReleased && volume.Status.Phase != corev1.VolumeFailed
			if other := a.preBound[key]; usable && (other == nil || volume.Name < other.Name) {
				a.preBound[key] = volume
			}
		} else {
			class := volumehelpers.GetPersistentVolumeClass(volume)
			a.byClass[class] = append(a.byClass[class], &availablePV{object: volume})
		}
	}
	for _, list := range a.byClass {
		slices.SortFunc(list, func(a, b *availablePV) int { return compareSizes(a.object, b.object) })
		for i, volume := range list {
			volume.order = i
		}
	}
	return a
}

func compareSizes(a, b *corev1.PersistentVolume) int {
	return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), strings.Compare(a.Name, b.Name))
}

// matchingPVs are the available volumes that suit the claims of one spec, on whichever nodes they are.
type matchingPVs struct {
	id        int
	selectors *nodematch.Registry
	volumes   []*availablePV
	// static is set for a class without a provisioner, and brought has those of its new nodes' volumes that suit.
	static  *staticClass
	brought map[*corev1.PersistentVolume]bool
	// provisionable is where the storage class can make a volume instead.
	provisionable *nodematch.Selector

	// local and others divide the volumes, so that trying a node does not mean looking at every other node's disks.
	local  map[*nodematch.Class][]*availablePV
	others []*availablePV
}

// matching returns nil if no available volume suits the claim, and no new node would bring one.
func (a *availablePVs) matching(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, static *staticClass) *matchingPVs {
	if len(a.byClass[class.Name]) == 0 && static == nil {
		return nil
	}
	wanted := &corev1.PersistentVolumeClaim{Spec: claim.Spec}
	wanted.Spec.StorageClassName = &class.Name
	return intern.Get(a.bySpec, intern.Proto(&wanted.Spec), func() *matchingPVs {
		var volumes []*availablePV
		for _, volume := range a.byClass[class.Name] {
			if suits(volume.object, wanted) {
				volume.affinity = a.selectors.Selector(nodeAffinity(volume.object))
				volumes = append(volumes, volume)
			}
		}
		brought := static.suiting(wanted)
		if len(volumes)+len(brought) == 0 {
			return nil
		}
		return &matchingPVs{
			id: len(a.bySpec) + 1, selectors: a.selectors, volumes: volumes, static: static, brought: brought,
			provisionable: classSelector(a.selectors, class),
		}
	})
}

// suits reports whether the claim could bind to the volume on some node.
func suits(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	anywhere := *volume
	anywhere.Spec.NodeAffinity = nil
	if phase := volume.Status.Phase; phase == "" || phase == corev1.VolumePending {
		anywhere.Status.Phase = corev1.VolumeAvailable
	}
	match, _ := volumehelpers.FindMatchingVolume(claim, []*corev1.PersistentVolume{&anywhere}, &corev1.Node{}, nil, true, true)
	return match != nil
}

// smallest returns the volume that a claim takes on the node, or nil. It passes over those in skip.
func (m *matchingPVs) smallest(node Node, skip []*availablePV) (smallest *availablePV) {
	class := node.Class
	if m.local == nil {
		m.indexByClass()
	}
	for _, volumes := range [][]*availablePV{m.local[class], m.others} {
		i := slices.IndexFunc(volumes, func(v *availablePV) bool {
			return !v.taken && !slices.Contains(skip, v) && v.affinity.Matches(class)
		})
		if i >= 0 && (smallest == nil || volumes[i].order < smallest.order) {
			smallest = volumes[i]
		}
	}
	if smallest != nil || node.Pool == nil || len(m.brought) == 0 {
		return smallest
	}
	for _, volume := range m.static.broughtBy(node) {
		if m.brought[volume.object] && !volume.taken && !slices.Contains(skip, volume) {
			return volume
		}
	}
	return nil
}

func (m *matchingPVs) indexByClass() {
	m.local = map[*nodematch.Class][]*availablePV{}
	for _, volume := range m.volumes {
		if !volume.affinity.PinsNode() {
			m.others = append(m.others, volume)
			continue
		}
		classes, _ := m.selectors.Candidates(volume.affinity)
		for _, class := range classes {
			m.local[class] = append(m.local[class], volume)
		}
	}
}
