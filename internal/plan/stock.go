package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
)

// stock is what unbound claims can bind to.
type stock struct {
	defaultClass string
	// reserved has the volumes that name a claim which has not taken them yet.
	reserved map[cluster.Key]*corev1.PersistentVolume
	// free is by class, and from small to large, since a claim takes the smallest that will do.
	free    map[string][]*freeVolume
	shelves map[string]*shelf
	count   int
}

type freeVolume struct {
	object *corev1.PersistentVolume
	rule   *rule
	order  int
	taken  bool
}

// shelf is the free volumes that would do for some claims, wherever they are.
type shelf struct {
	id      int
	volumes []*freeVolume
	// made is where the class can make a volume instead.
	made *rule

	// anywhere and bySite divide the volumes, so that a site need not look at other nodes' disks.
	anywhere []*freeVolume
	bySite   map[*site][]*freeVolume
}

func (t *storage) takeStock() *stock {
	if t.stock != nil {
		return t.stock
	}
	t.stock = &stock{
		defaultClass: defaultClass(t.view.Classes), reserved: map[cluster.Key]*corev1.PersistentVolume{},
		free: map[string][]*freeVolume{}, shelves: map[string]*shelf{},
	}
	for _, volume := range t.view.Volumes {
		if volume.Status.Phase == corev1.VolumeBound || volume.DeletionTimestamp != nil {
			continue
		}
		if ref := volume.Spec.ClaimRef; ref != nil {
			key := cluster.Key{Namespace: ref.Namespace, Name: ref.Name}
			available := volume.Status.Phase != corev1.VolumeReleased && volume.Status.Phase != corev1.VolumeFailed
			if other := t.stock.reserved[key]; available && (other == nil || volume.Name < other.Name) {
				t.stock.reserved[key] = volume
			}
		} else {
			class := volumehelpers.GetPersistentVolumeClass(volume)
			t.stock.free[class] = append(t.stock.free[class], &freeVolume{object: volume})
		}
	}
	for _, volumes := range t.stock.free {
		slices.SortFunc(volumes, func(a, b *freeVolume) int {
			return cmp.Or(a.object.Spec.Capacity.Storage().Cmp(*b.object.Spec.Capacity.Storage()), strings.Compare(a.object.Name, b.object.Name))
		})
		for i, volume := range volumes {
			volume.order = i
		}
	}
	return t.stock
}

func defaultClass(classes map[string]*storagev1.StorageClass) string {
	var newest *storagev1.StorageClass
	for _, class := range classes {
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if isDefault && (newest == nil || cmp.Or(class.CreationTimestamp.Compare(newest.CreationTimestamp.Time), strings.Compare(newest.Name, class.Name)) > 0) {
			newest = class
		}
	}
	if newest == nil {
		return ""
	}
	return newest.Name
}

// shelfFor returns nil if no free volume would do for the claim.
func (t *storage) shelfFor(c *claim) *shelf {
	free := t.stock.free[c.class.Name]
	if len(free) == 0 {
		return nil
	}
	wanted := &corev1.PersistentVolumeClaim{Spec: c.object.Spec}
	wanted.Spec.StorageClassName = &c.class.Name
	return intern(t.stock.shelves, fingerprint(&wanted.Spec), func() *shelf {
		var volumes []*freeVolume
		for _, volume := range free {
			if suits(volume.object, wanted) {
				volume.rule = t.rules.rule(volumeAffinity(volume.object))
				volumes = append(volumes, volume)
			}
		}
		if volumes == nil {
			return nil
		}
		t.stock.count++
		return &shelf{id: t.stock.count, volumes: volumes, made: t.rules.classRule(c.class)}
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

// arrange files the volumes that are on one node under its site.
func (h *shelf) arrange(sites *siteIndex) {
	h.bySite = map[*site][]*freeVolume{}
	for _, volume := range h.volumes {
		if candidates, ok := sites.mayMatch(volume.rule); ok && volume.rule.pinsNode() {
			for _, at := range candidates {
				h.bySite[at] = append(h.bySite[at], volume)
			}
		} else {
			h.anywhere = append(h.anywhere, volume)
		}
	}
}

// smallestAt returns the volume that a claim takes at the site, or nil.
func (h *shelf) smallestAt(at *site, chosen []*freeVolume) *freeVolume {
	var smallest *freeVolume
	for _, volumes := range [][]*freeVolume{h.bySite[at], h.anywhere} {
		i := slices.IndexFunc(volumes, func(v *freeVolume) bool { return !v.taken && !slices.Contains(chosen, v) && v.rule.admits(at) })
		if i >= 0 && (smallest == nil || volumes[i].order < smallest.order) {
			smallest = volumes[i]
		}
	}
	return smallest
}

// chooseVolumes returns the free volume, or nil, that each claim would take on a node at the site.
func chooseVolumes(claims []*claim, n *node, at *site) ([]*freeVolume, refusal) {
	var choosing []int
	for i, c := range claims {
		switch {
		case c.madeFor != nil && c.madeFor != n, c.taken != nil && !c.taken.rule.admits(at):
			return nil, refusal{claimElsewhere, i}
		case c.shelf != nil && c.users == 0:
			choosing = append(choosing, i)
		case c.shelf != nil && c.taken == nil && !c.shelf.made.admits(at):
			return nil, refusal{noFreeVolume, i}
		}
	}
	if choosing == nil {
		return nil, refusal{}
	}
	// As in the scheduler, the smallest claim chooses first.
	slices.SortStableFunc(choosing, func(a, b int) int {
		return claims[a].object.Spec.Resources.Requests.Storage().Cmp(*claims[b].object.Spec.Resources.Requests.Storage())
	})
	chosen := make([]*freeVolume, len(claims))
	for _, i := range choosing {
		c := claims[i]
		if chosen[i] = c.shelf.smallestAt(at, chosen); chosen[i] == nil && (!provisions(c.class) || !c.shelf.made.admits(at)) {
			return nil, refusal{noFreeVolume, i}
		}
	}
	return chosen, refusal{}
}

// bind gives the subject's claims the free volumes that they take on the node.
func bind(sub *subject, n *node) {
	at := n.site
	if at.zones != nil {
		at = at.zones[0]
	}
	chosen, _ := chooseVolumes(sub.claims, n, at)
	for i, volume := range chosen {
		if volume != nil {
			volume.taken, sub.claims[i].taken = true, volume
		}
	}
}

func (t *storage) arrangeShelves(sites *siteIndex) {
	if t.stock == nil {
		return
	}
	for _, shelf := range t.stock.shelves {
		if shelf != nil {
			shelf.arrange(sites)
		}
	}
}
