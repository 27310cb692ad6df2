// Package volumes reads the claims of the pods to be placed, and binds them as the scheduler and the
// PersistentVolume controller would.
package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// Claim is a PersistentVolumeClaim that a pod to be placed mounts.
type Claim struct {
	// Object is made up if the claim does not exist.
	Object *corev1.PersistentVolumeClaim
	// Volume is set for a bound claim, and Class for one that binds once its pod has a node.
	Volume *corev1.PersistentVolume
	Class  *storagev1.StorageClass
	// Topology is the volume's node affinity or, if a volume must be provisioned, the class's allowed topologies.
	Topology *nodematch.Selector
	// SelectedNode is set once the scheduler has picked the node to provision for.
	SelectedNode *nodematch.Selector
	Disk         Disk
	// Shared is set if more than one pod mounts the claim.
	Shared bool

	problem *Problem
	mounted bool
	binding
}

// HasMode reports whether the claim asks for the access mode.
func (c *Claim) HasMode(mode corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(c.Object.Spec.AccessModes, mode)
}

// Problem is why a pod with some claim cannot be scheduled on any node.
type Problem struct {
	Reason, Message string
	// Class is the storage class that has no free volume, if that is the reason.
	Class string
}

// The reasons of problems.
const (
	ReasonClaimMissing  = "ClaimMissing"
	ReasonClaimUnbound  = "ClaimUnbound"
	ReasonClaimUnusable = "ClaimUnusable"
	ReasonClassMissing  = "StorageClassMissing"
	ReasonVolumeMissing = "VolumeMissing"
	ReasonNoFreeVolume  = "NoFreeVolume"
)

func (c *Claim) hopeless(reason, what string) *Problem {
	return &Problem{Reason: reason, Message: "Claim " + c.Object.Name + " " + what + ", so no node would help."}
}

// Claims holds each claim once, however many pods mount it.
type Claims struct {
	view      *cluster.View
	selectors *nodematch.Registry
	byKey     map[cluster.Key]*Claim
	// available is read when the first unbound claim needs it.
	available *availablePVs
	pools     []*Pool
	// These are by class.
	static  map[string]*staticClass
	tracked map[string]*trackedClass
}

// NewClaims returns an empty set, which registers the affinities of its claims with the selectors.
func NewClaims(view *cluster.View, pools []*Pool, selectors *nodematch.Registry) *Claims {
	return &Claims{
		view: view, pools: pools, selectors: selectors, byKey: map[cluster.Key]*Claim{},
		static: map[string]*staticClass{}, tracked: map[string]*trackedClass{},
	}
}

// Read returns the claims of a pod to be placed, and the first of their problems. Call it once for each pod.
func (s *Claims) Read(pod *cluster.Pod) (claims []*Claim, first *Problem) {
	for _, mount := range pod.Claims {
		key := cluster.Key{Namespace: pod.Namespace, Name: mount.Name}
		c := intern.Get(s.byKey, key, func() *Claim { return s.newClaim(key, mount.Template) })
		if !slices.Contains(claims, c) {
			c.Shared, c.mounted = c.mounted, true
			claims = append(claims, c)
		}
		first = cmp.Or(first, c.problem)
		if first == nil && mount.Template != nil && s.view.Claims[key] != nil && !isOwner(pod, c.Object) {
			first = &Problem{Reason: ReasonClaimUnusable, Message: "Claim " + key.Name + " has the name of the pod's ephemeral volume, but does not belong to the pod."}
		}
	}
	return claims, first
}

// SharedWith returns those claims of some other pod that Read has seen, and marks them as shared.
func (s *Claims) SharedWith(pod *cluster.Pod) (shared []*Claim) {
	for _, mount := range pod.Claims {
		if c := s.byKey[cluster.Key{Namespace: pod.Namespace, Name: mount.Name}]; c != nil {
			c.Shared = true
			shared = append(shared, c)
		}
	}
	return shared
}

func isOwner(pod *cluster.Pod, claim *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner != nil && owner.UID == pod.UID
}

// newClaim takes the template of an ephemeral volume for the claim that its controller has yet to create.
func (s *Claims) newClaim(key cluster.Key, template *corev1.PersistentVolumeClaimSpec) *Claim {
	c := &Claim{Object: s.view.Claims[key]}
	if c.Object == nil {
		c.Object = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		if template == nil {
			c.problem = &Problem{Reason: ReasonClaimMissing, Message: "The pod mounts claim " + key.Name + ", which does not exist."}
			return c
		}
		c.Object.Spec = *template
	}
	switch {
	case c.Object.DeletionTimestamp != nil:
		c.problem = c.hopeless(ReasonClaimUnusable, "is being deleted")
	case c.Object.Spec.VolumeName != "":
		c.problem = s.readBound(c, s.view.Volumes[c.Object.Spec.VolumeName])
	default:
		c.problem = s.readUnbound(c, key)
	}
	return c
}

func (s *Claims) readBound(c *Claim, volume *corev1.PersistentVolume) *Problem {
	name := c.Object.Spec.VolumeName
	if volume == nil && slices.Contains(c.Object.Finalizers, pins.Finalizer) {
		return &Problem{Reason: ReasonVolumeMissing, Message: "The pod waits while a repair replaces the object of volume " + name + ". The disk is not touched."}
	}
	if c.Volume = volume; volume == nil {
		return c.hopeless(ReasonVolumeMissing, "is bound to volume "+name+", which does not exist")
	}
	if ref := volume.Spec.ClaimRef; ref != nil && !refersTo(ref, c.Object) {
		return c.hopeless(ReasonClaimUnusable, "names volume "+volume.Name+", which belongs to another claim")
	}
	if volume.Spec.ClaimRef == nil && c.Object.Status.Phase != corev1.ClaimBound && pins.Mismatch(volume, c.Object) != "" {
		return c.hopeless(ReasonClaimUnusable, "names volume "+name+", which it can never bind to ("+pins.Mismatch(volume, c.Object)+")")
	}
	translated := asCSI(volume)
	c.Disk, c.Topology = diskOf(translated), volumeSelector(s.selectors, volume, translated)
	return nil
}

// refersTo lets a hand-written snapshot leave out the namespace and the UIDs.
func refersTo(ref *corev1.ObjectReference, claim *corev1.PersistentVolumeClaim) bool {
	return ref.Name == claim.Name && (ref.Namespace == "" || ref.Namespace == claim.Namespace) && (ref.UID == "" || claim.UID == "" || ref.UID == claim.UID)
}

func (s *Claims) readUnbound(c *Claim, key cluster.Key) *Problem {
	if s.available == nil {
		s.available = readAvailablePVs(s.view.Volumes, s.selectors)
	}
	if volume := s.available.preBound[key]; volume != nil && volumehelpers.IsVolumeBoundToClaim(volume, c.Object) {
		return s.readBound(c, volume)
	}
	className := s.className(c.Object)
	class := s.view.Classes[className]
	switch {
	case className == "":
		return c.hopeless(ReasonClaimUnbound, "has no storage class and is not bound to a volume")
	case class == nil:
		return c.hopeless(ReasonClassMissing, "asks for storage class "+className+", which does not exist")
	case ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer:
		return c.hopeless(ReasonClaimUnbound, "is not bound yet, and storage class "+className+" binds before a node is chosen")
	}
	c.Class, c.Disk, c.Topology = class, futureDisk(key, class), classSelector(s.selectors, class)
	var static *staticClass
	switch c.bytes = bytesOf(c.Object.Spec.Resources.Requests.Storage()); {
	case !pins.Provisions(class):
		static = intern.Get(s.static, class.Name, func() *staticClass { return newStaticClass(s.view, class, s.pools) })
	case c.bytes > 0 && tracksCapacity(s.view, class):
		c.tracked = intern.Get(s.tracked, class.Name, func() *trackedClass { return newTrackedClass(s.view, class, s.pools, s.selectors) })
	}
	if selected, ok := c.Object.Annotations[volumehelpers.AnnSelectedNode]; ok {
		c.SelectedNode = s.selectors.ForName(selected)
	} else if c.matching = s.available.matching(c.Object, class, static); c.matching != nil {
		// An available volume may be outside the class's topologies, so those count only where none is found.
		c.Topology = nil
	}
	if c.matching == nil && !pins.Provisions(class) {
		return &Problem{ReasonNoFreeVolume, "Claim " + key.Name + " matches no free volume, and storage class " + className + " makes none.", className}
	}
	return nil
}

// className gives a claim without a class the default one, as the control plane will.
func (s *Claims) className(claim *corev1.PersistentVolumeClaim) string {
	if volumehelpers.PersistentVolumeClaimHasClass(claim) {
		return volumehelpers.GetPersistentVolumeClaimClass(claim)
	}
	if class := pins.DefaultClass(s.view.Classes); class != nil {
		return class.Name
	}
	return ""
}
