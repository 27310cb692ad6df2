package volumes

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// trackedClass is a class whose driver publishes CSIStorageCapacity objects, which the scheduler then checks.
//
// The scheduler reserves nothing, but a volume that does not fit fails and its pod is scheduled again. So claims
// planned on one node are added up. Those on capacity that nodes share are not, since another node would not help.
type trackedClass struct {
	local  byNodeLabel[capacity]
	shared []capacity
	pools  []*Pool
	// byPool has nil for a pool of which nothing is known.
	byPool map[*Pool]*newCapacity
	// planned is the bytes of the claims planned on each node, by node ID.
	planned map[int32]int64
}

type capacity struct {
	nodes labels.Selector
	// largestVolume is the limit that the scheduler checks. free is zero if the driver gives only that limit.
	largestVolume, free int64
}

// newCapacity is the local capacity that a pool's new node brings.
type newCapacity struct {
	bytes int64
	// exact is false if bytes is a member's free capacity, and no volumes account for the rest.
	exact bool
	// lastJoined is when the newest member was created.
	lastJoined time.Time
}

func tracksCapacity(view *cluster.View, class *storagev1.StorageClass) bool {
	driver := view.CSIDrivers[class.Provisioner]
	return driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false)
}

func newTrackedClass(view *cluster.View, class *storagev1.StorageClass, pools []*Pool, selectors *nodematch.Registry) *trackedClass {
	t := &trackedClass{pools: pools, local: byNodeLabel[capacity]{}, byPool: map[*Pool]*newCapacity{}, planned: map[int32]int64{}}
	for _, object := range view.Capacities {
		if object.StorageClassName == class.Name {
			t.add(object, selectors)
		}
	}
	var volumes byNodeLabel[*corev1.PersistentVolume]
	if len(pools) > 0 && len(t.local) > 0 {
		volumes = localVolumes(view, class.Name)
	}
	for _, pool := range pools {
		if declared := pool.declared(class.Name); declared != nil {
			t.byPool[pool] = &newCapacity{bytes: bytesOf(&declared.Size) * int64(min(declared.Count, maxDeclaredVolumes)), exact: true}
		} else if t.shared == nil {
			t.byPool[pool] = t.learn(pool, volumes)
		}
	}
	return t
}

func (t *trackedClass) add(object *storagev1.CSIStorageCapacity, selectors *nodematch.Registry) {
	nodes, err := metav1.LabelSelectorAsSelector(object.NodeTopology)
	if err != nil || object.NodeTopology == nil {
		return
	}
	c := capacity{nodes: nodes, largestVolume: bytesOf(cmp.Or(object.MaximumVolumeSize, object.Capacity)), free: bytesOf(object.Capacity)}
	requirements, _ := nodes.Requirements()
	for _, requirement := range requirements {
		key := requirement.Key()
		if value, ok := nodes.RequiresExactMatch(key); ok && pins.IsNodePin(nodematch.In(key, value)) {
			t.local.add(key, value, c)
			return
		}
	}
	// A template has only the topology labels that something reads.
	for _, requirement := range requirements {
		selectors.ReadPresence(requirement.Key())
	}
	t.shared = append(t.shared, c)
}

// learn returns the most that any member has, free and in volumes. It returns nil if no member can tell.
func (t *trackedClass) learn(pool *Pool, volumes byNodeLabel[*corev1.PersistentVolume]) (learned *newCapacity) {
	published := false
	for _, member := range pool.Members {
		capacities, held := t.local.on(member), volumes.on(member)
		if capacities == nil && !pool.IsSettled(member) {
			continue
		}
		if learned = cmp.Or(learned, &newCapacity{}); capacities == nil {
			continue
		}
		var bytes int64
		for _, c := range capacities {
			bytes = max(bytes, c.free, c.largestVolume)
		}
		for _, volume := range held {
			bytes += bytesOf(volume.Spec.Capacity.Storage())
		}
		published, learned.bytes, learned.exact = true, max(learned.bytes, bytes), learned.exact || held != nil
		if member.CreationTimestamp.After(learned.lastJoined) {
			learned.lastJoined = member.CreationTimestamp.Time
		}
	}
	if learned != nil && !published {
		learned.exact = true
	}
	return learned
}

// fits reports whether a volume for the claim can be made on the node, beside others of the same pod.
func (t *trackedClass) fits(node Node, claim *Claim, beside int64) bool {
	planned, bytes := t.planned[node.ID]+beside, claim.bytes
	nodeLabels, reported := labels.Set(cmp.Or(node.Object, node.Class.Sample).Labels), false
	for _, c := range t.shared {
		if c.nodes.Matches(nodeLabels) {
			if reported = true; bytes <= c.largestVolume {
				return true
			}
		}
	}
	for _, c := range t.local.on(node.Object) {
		if c.nodes.Matches(nodeLabels) {
			if reported = true; bytes <= c.largestVolume && (c.free == 0 || planned+bytes <= max(c.free, c.largestVolume)) {
				return true
			}
		}
	}
	return !reported && node.Pool != nil && t.byPool[node.Pool].fits(planned, bytes, claim.Object.CreationTimestamp.Time)
}

// fits gives a new node the benefit of the doubt, until one has joined since the claim was made and fallen short.
func (n *newCapacity) fits(planned, bytes int64, claimed time.Time) bool {
	if n == nil {
		return true
	}
	unknown := bytes > n.bytes && !n.exact && (claimed.IsZero() || !n.lastJoined.After(claimed))
	return unknown || planned+bytes <= n.bytes
}
