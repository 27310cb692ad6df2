package volumes

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// Node is a node that claims could bind on.
type Node struct {
	ID    int32
	Class *nodematch.Class
	// Object is nil for a node that does not exist yet.
	Object *corev1.Node
	// Pool is set for such a node, and for a young member, whose local storage may not be published yet.
	Pool *Pool
}

// Pool is what tells which local storage a pool's new nodes bring.
type Pool struct {
	// Declared comes from the pool's tags. For its classes, the members are not looked at.
	Declared []api.LocalStorage
	Members  []*corev1.Node
	// IsSettled reports whether a member has had the time to publish its storage.
	IsSettled func(*corev1.Node) bool
}

func (p *Pool) declared(class string) *api.LocalStorage {
	if i := slices.IndexFunc(p.Declared, func(d api.LocalStorage) bool { return d.Class == class }); i >= 0 {
		return &p.Declared[i]
	}
	return nil
}

// byNodeLabel files objects under the label that names their node.
type byNodeLabel[T any] map[string]map[string][]T

func (b byNodeLabel[T]) add(key, value string, object T) {
	if b[key] == nil {
		b[key] = map[string][]T{}
	}
	b[key][value] = append(b[key][value], object)
}

func (b byNodeLabel[T]) on(node *corev1.Node) (objects []T) {
	if node == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(b)) {
		if value, ok := node.Labels[key]; ok {
			objects = append(objects, b[key][value]...)
		}
	}
	return objects
}

// localVolumes returns the volumes of a class, bound or not, that are each on one node.
func localVolumes(view *cluster.View, class string) byNodeLabel[*corev1.PersistentVolume] {
	local := byNodeLabel[*corev1.PersistentVolume]{}
	for _, volume := range view.Volumes {
		affinity := nodeAffinity(volume)
		if affinity == nil || len(affinity.NodeSelectorTerms) != 1 || volumehelpers.GetPersistentVolumeClass(volume) != class {
			continue
		}
		requirements := affinity.NodeSelectorTerms[0].MatchExpressions
		if i := slices.IndexFunc(requirements, pins.IsNodePin); i >= 0 && len(requirements[i].Values) == 1 {
			local.add(requirements[i].Key, requirements[i].Values[0], volume)
		}
	}
	return local
}

// staticClass is a class without a provisioner, whose local volumes appear once a node has booted.
type staticClass struct {
	existing byNodeLabel[*corev1.PersistentVolume]
	byPool   map[*Pool][]*corev1.PersistentVolume
	// byNode is by node ID.
	byNode map[int32][]*availablePV
}

func newStaticClass(view *cluster.View, class *storagev1.StorageClass, pools []*Pool) *staticClass {
	s := &staticClass{byPool: map[*Pool][]*corev1.PersistentVolume{}, byNode: map[int32][]*availablePV{}}
	if len(pools) > 0 {
		s.existing = localVolumes(view, class.Name)
	}
	for _, pool := range pools {
		if declared := pool.declared(class.Name); declared != nil {
			s.byPool[pool] = declaredVolumes(declared)
		} else {
			s.byPool[pool] = s.learn(pool)
		}
	}
	return s
}

// maxDeclaredVolumes is above the disks of any machine, and keeps a broken status from exhausting memory.
const maxDeclaredVolumes = 127

// declaredVolumes have no volumeMode, which stands for either.
func declaredVolumes(declared *api.LocalStorage) []*corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{
		StorageClassName: declared.Class, Capacity: corev1.ResourceList{corev1.ResourceStorage: declared.Size},
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
	}}
	return slices.Repeat([]*corev1.PersistentVolume{volume}, int(min(max(declared.Count, 0), maxDeclaredVolumes)))
}

// learn returns what most members have at least, so that neither a volume made by hand nor a failed disk misleads.
func (s *staticClass) learn(pool *Pool) (fresh []*corev1.PersistentVolume) {
	var byMember [][]*corev1.PersistentVolume
	for _, member := range pool.Members {
		if volumes := s.existing.on(member); volumes != nil || pool.IsSettled(member) {
			byMember = append(byMember, volumes)
		}
	}
	if byMember == nil {
		return nil
	}
	slices.SortStableFunc(byMember, func(a, b []*corev1.PersistentVolume) int { return len(a) - len(b) })
	for _, volume := range slices.SortedFunc(slices.Values(byMember[(len(byMember)-1)/2]), compareSizes) {
		like := &corev1.PersistentVolume{Spec: volume.Spec}
		like.Labels, like.Annotations, like.Spec.ClaimRef = volume.Labels, volume.Annotations, nil
		if like.Spec.VolumeMode == nil {
			like.Spec.VolumeMode = new(corev1.PersistentVolumeFilesystem)
		}
		fresh = append(fresh, like)
	}
	return fresh
}

// suiting returns the volumes of new nodes that the claim could bind to. The class may be nil.
func (s *staticClass) suiting(claim *corev1.PersistentVolumeClaim) map[*corev1.PersistentVolume]bool {
	if s == nil {
		return nil
	}
	suiting := map[*corev1.PersistentVolume]bool{}
	for _, volumes := range s.byPool {
		for _, volume := range volumes {
			moded := *volume
			if moded.Spec.VolumeMode = cmp.Or(volume.Spec.VolumeMode, claim.Spec.VolumeMode); suits(&moded, claim) {
				suiting[volume] = true
			}
		}
	}
	return suiting
}

// broughtBy returns the volumes that the node has yet to publish, from small to large.
func (s *staticClass) broughtBy(node Node) []*availablePV {
	volumes, known := s.byNode[node.ID]
	if !known {
		if s.existing.on(node.Object) == nil {
			for _, object := range s.byPool[node.Pool] {
				volumes = append(volumes, &availablePV{object: object, node: node.ID})
			}
		}
		s.byNode[node.ID] = volumes
	}
	return volumes
}

func bytesOf(quantity *resource.Quantity) int64 {
	// Sums of absurd sizes must not overflow.
	const largest = 1 << 55
	switch {
	case quantity == nil:
		return 0
	case quantity.AsApproximateFloat64() > largest:
		return largest
	}
	return quantity.Value()
}
