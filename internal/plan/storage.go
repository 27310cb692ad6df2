package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
)

// storage follows the subjects' claims.
type storage struct {
	view   *cluster.View
	rules  *ruleBook
	claims map[cluster.Key]*claim

	// These are made when first needed.
	stock       *stock
	attachments map[string][]disk
}

// The rules of a claim.
const (
	// topologyRule is a bound volume's affinity, or where the class can make a volume.
	topologyRule = iota
	// placeRule is a bound volume's zone labels, or the node that the scheduler selected.
	placeRule
	claimRules
)

// claim is a PersistentVolumeClaim that a subject mounts.
type claim struct {
	object *corev1.PersistentVolumeClaim
	// obstacle is set for a claim with which no pod can be scheduled.
	obstacle *obstacle
	rules    [claimRules]*rule
	disk     disk
	// volume is set for a bound claim, and class for one that binds once its pod has a node.
	volume *corev1.PersistentVolume
	class  *storagev1.StorageClass
	// shelf is set where the claim may bind to a free volume. Otherwise one is made for it.
	shelf *shelf

	// mounts counts the pods that name the claim, and users those of them that have a node.
	mounts int
	users  int32
	// A claim that the plan has bound has either the free volume that it took, or the node that one is made for.
	taken   *freeVolume
	madeFor *node
}

func newStorage(view *cluster.View, rules *ruleBook) storage {
	return storage{view: view, rules: rules, claims: map[cluster.Key]*claim{}}
}

// claimsOf returns a subject's claims, and the first obstacle among them.
func (t *storage) claimsOf(pod *cluster.Pod) (claims []*claim, first *obstacle) {
	for _, mounted := range pod.Claims {
		key := cluster.Key{Namespace: pod.Namespace, Name: mounted.Name}
		c := intern(t.claims, key, func() *claim { return t.newClaim(key, mounted.Template) })
		if !slices.Contains(claims, c) {
			c.mounts++
			claims, first = append(claims, c), cmp.Or(first, c.obstacle)
		}
		if mounted.Template != nil && first == nil && t.view.Claims[key] != nil && !isOwner(pod, c.object) {
			first = &obstacle{ReasonClaimUnusable, fmt.Sprintf("Claim %s has the name of the pod's ephemeral volume, but does not belong to the pod.", key.Name), describeClaim(key)}
		}
	}
	return claims, first
}

func isOwner(pod *cluster.Pod, object *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return owner != nil && owner.UID == pod.UID
}

// share returns the claims that a pod which is no subject has in common with the subjects.
func (t *storage) share(pod *cluster.Pod) []*claim {
	var shared []*claim
	for _, mounted := range pod.Claims {
		if c := t.claims[cluster.Key{Namespace: pod.Namespace, Name: mounted.Name}]; c != nil {
			c.mounts++
			shared = append(shared, c)
		}
	}
	return shared
}

func (t *storage) newClaim(key cluster.Key, template *corev1.PersistentVolumeClaimSpec) *claim {
	c := &claim{object: t.view.Claims[key]}
	if c.object == nil {
		c.object = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		if template == nil {
			c.obstacle = &obstacle{ReasonClaimMissing, fmt.Sprintf("The pod mounts claim %s, which does not exist.", key.Name), kubectl(key.Namespace, "get pvc")}
			return c
		}
		c.object.Spec = *template
	}
	switch {
	case c.object.DeletionTimestamp != nil:
		c.block(ReasonClaimUnusable, "is being deleted")
	case c.object.Spec.VolumeName != "":
		t.readBound(c, t.view.Volumes[c.object.Spec.VolumeName])
	default:
		t.readUnbound(c)
	}
	return c
}

func (c *claim) key() cluster.Key {
	return cluster.Key{Namespace: c.object.Namespace, Name: c.object.Name}
}

func (c *claim) block(reason, format string, args ...any) {
	c.obstacle = &obstacle{reason, fmt.Sprintf("Claim %s %s, so no node would help.", c.object.Name, fmt.Sprintf(format, args...)), describeClaim(c.key())}
}

func (t *storage) readBound(c *claim, volume *corev1.PersistentVolume) {
	if volume == nil && slices.Contains(c.object.Finalizers, pins.Finalizer) {
		c.obstacle = &obstacle{ReasonVolumeMissing, fmt.Sprintf(
			"The pod waits while a repair replaces the object of volume %s. The disk is not touched.", c.object.Spec.VolumeName), "kubectl get volumerepairs"}
		return
	}
	if volume == nil {
		c.block(ReasonVolumeMissing, "is bound to volume %s, which does not exist", c.object.Spec.VolumeName)
		return
	}
	if ref := volume.Spec.ClaimRef; ref != nil && (ref.Name != c.object.Name || ref.UID != "" && c.object.UID != "" && ref.UID != c.object.UID) {
		c.block(ReasonClaimUnusable, "names volume %s, which belongs to another claim", volume.Name)
		return
	}
	translated := asCSI(volume)
	c.volume, c.disk = volume, diskOf(translated)
	c.rules[topologyRule], c.rules[placeRule] = t.rules.volumeRule(volume, translated), t.rules.zoneLabelRule(volume)
}

func (t *storage) readUnbound(c *claim) {
	stock := t.takeStock()
	if volume := stock.reserved[c.key()]; volume != nil && volumehelpers.IsVolumeBoundToClaim(volume, c.object) {
		t.readBound(c, volume)
		return
	}
	name := t.className(c.object)
	class := t.view.Classes[name]
	switch {
	case name == "":
		c.block(ReasonClaimUnbound, "has no storage class and is not bound to a volume")
		return
	case class == nil:
		c.block(ReasonClassMissing, "asks for storage class %s, which does not exist", name)
		c.obstacle.fix = "kubectl get storageclass"
		return
	case ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer:
		c.block(ReasonClaimUnbound, "is not bound yet, and storage class %s binds before a node is chosen", name)
		return
	}
	c.class, c.disk = class, unmadeDisk(c.key(), class)
	c.rules[topologyRule] = t.rules.classRule(class)
	if selected, ok := c.object.Annotations[volumehelpers.AnnSelectedNode]; ok {
		c.rules[placeRule] = t.rules.nameRule(selected)
	} else if c.shelf = t.shelfFor(c); c.shelf != nil {
		// A free volume may be outside the class's topologies, so they are checked only where none is found.
		c.rules[topologyRule] = nil
	}
	if c.shelf == nil && !provisions(class) {
		c.obstacle = &obstacle{ReasonNoFreeVolume, fmt.Sprintf(
			"Claim %s matches no free volume, and storage class %s makes none.", c.object.Name, name), "kubectl get pv"}
	}
}

func provisions(class *storagev1.StorageClass) bool {
	return class.Provisioner != "" && class.Provisioner != volumehelpers.NotSupportedProvisioner
}

// className gives a claim without a class the newest default one, as the control plane will.
func (t *storage) className(object *corev1.PersistentVolumeClaim) string {
	if volumehelpers.PersistentVolumeClaimHasClass(object) {
		return volumehelpers.GetPersistentVolumeClaimClass(object)
	}
	return t.takeStock().defaultClass
}

func (c *claim) hasMode(mode corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(c.object.Spec.AccessModes, mode)
}

// inUse reports whether the claim allows one pod only, and has it.
func (c *claim) inUse() bool { return c.users > 0 && c.hasMode(corev1.ReadWriteOncePod) }

// appendKind adds to a group's key what makes claims differ to a node, their rules aside.
func (c *claim) appendKind(key []byte) []byte {
	key = appendText(key, c.disk.driver)
	if c.mounts > 1 {
		key = appendText(key, c.object.Namespace, c.object.Name)
	}
	if c.shelf != nil {
		key = appendNumber(key, c.shelf.id)
	}
	return append(key, 0)
}

func (c *claim) use(n *node, delta int32) {
	c.users += delta
	switch {
	case c.class == nil:
	case c.users == 0:
		if c.taken != nil {
			c.taken.taken = false
		}
		c.taken, c.madeFor = nil, nil
	case c.taken == nil && c.madeFor == nil && !c.hasMode(corev1.ReadWriteMany) && !c.hasMode(corev1.ReadOnlyMany):
		c.madeFor = n
	}
}
