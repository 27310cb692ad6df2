package pins

import (
	"cmp"
	"strconv"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
)

// Successor says what makes a new claim once a released one is gone.
type Successor struct {
	// Pod is the pod that the new claim is for.
	Pod string
	// Owner is zero if the claim is the pod's ephemeral volume. Release one pod of an owner at a time.
	Owner api.PodOwner
	// StatefulSet is the owner's name if that is Kubernetes's own StatefulSet.
	StatefulSet string
	// Ordinal is the number that ends the pod's name.
	Ordinal int32

	// DeletePod means that the owner does nothing until all of Claims, and then the pod, are deleted.
	DeletePod bool
	// Claims is set with DeletePod. Decide releases all of them that still exist, or none.
	Claims []string

	// template is nil if the view lacks the owner.
	template *corev1.PersistentVolumeClaim
}

// workloadIndex finds the pods and owners of claims. Each index is built on first use.
type workloadIndex struct {
	view *cluster.View
	// templates is keyed by TEMPLATE-SET, which is how a replica's claim's name begins.
	templates func() map[cluster.Key][]claimTemplate
	// pods is keyed by claim.
	pods func() map[cluster.Key]*cluster.Pod
}

type claimTemplate struct {
	set   *appsv1.StatefulSet
	claim *corev1.PersistentVolumeClaim
}

func newWorkloadIndex(view *cluster.View) *workloadIndex {
	w := &workloadIndex{view: view}
	w.templates, w.pods = sync.OnceValue(w.indexTemplates), sync.OnceValue(w.indexPods)
	return w
}

func (w *workloadIndex) indexTemplates() map[cluster.Key][]claimTemplate {
	templates := map[cluster.Key][]claimTemplate{}
	for _, set := range w.view.StatefulSets {
		for i := range set.Spec.VolumeClaimTemplates {
			claim := &set.Spec.VolumeClaimTemplates[i]
			prefix := cluster.Key{Namespace: set.Namespace, Name: claim.Name + "-" + set.Name}
			templates[prefix] = append(templates[prefix], claimTemplate{set: set, claim: claim})
		}
	}
	return templates
}

// indexPods prefers the pod that a claim is named after, since a backup job may mount it too.
func (w *workloadIndex) indexPods() map[cluster.Key]*cluster.Pod {
	pods := map[cluster.Key]*cluster.Pod{}
	for pod := range w.view.Pods.All() {
		for _, claim := range pod.Claims {
			key := cluster.Key{Namespace: pod.Namespace, Name: claim.Name}
			other := pods[key]
			if other == nil {
				pods[key] = pod
			} else if named, otherNamed := strings.Contains(claim.Name, pod.Name), strings.Contains(claim.Name, other.Name); named && !otherNamed || named == otherNamed && pod.Name < other.Name {
				pods[key] = pod
			}
		}
	}
	return pods
}

// podOf returns a pod that mounts the claim, or nil.
func (w *workloadIndex) podOf(claim *corev1.PersistentVolumeClaim) *cluster.Pod {
	return w.pods()[cluster.Key{Namespace: claim.Namespace, Name: claim.Name}]
}

// successorOf returns nil if nothing would make the claim again.
func (w *workloadIndex) successorOf(claim *corev1.PersistentVolumeClaim) *Successor {
	return cmp.Or(w.ephemeralSuccessor(claim), w.operatorSuccessor(claim), w.replicaSuccessor(claim))
}

func (w *workloadIndex) ephemeralSuccessor(claim *corev1.PersistentVolumeClaim) *Successor {
	if !Ephemeral(claim) {
		return nil
	}
	owner := metav1.GetControllerOfNoCopy(claim)
	pod := w.view.Pods.Get(cluster.Key{Namespace: claim.Namespace, Name: owner.Name})
	if pod == nil || pod.UID != owner.UID || pod.NodeName != "" || pod.Deleting {
		return nil
	}
	for _, mounted := range pod.Claims {
		if mounted.Name == claim.Name && mounted.Template != nil {
			return &Successor{Pod: pod.Name, template: &corev1.PersistentVolumeClaim{Spec: *mounted.Template}}
		}
	}
	return nil
}

// operatorSuccessor goes by the claim's pod, which is the only sign that its owner still wants it.
func (w *workloadIndex) operatorSuccessor(claim *corev1.PersistentVolumeClaim) *Successor {
	pod := w.podOf(claim)
	if pod == nil || pod.Owner == nil {
		return nil
	}
	kind := groupKindOf(pod.Owner)
	rule, listed := ownerRules[kind]
	_, suffix := splitOrdinal(pod.Name)
	ordinal, numbered := parseOrdinal(suffix)
	if !listed || !numbered || !rule.makes(claim.Name, pod.Name) {
		return nil
	}
	successor := &Successor{
		Pod: pod.Name, Owner: api.PodOwner{Group: kind.Group, Kind: kind.Kind, Name: pod.Owner.Name}, Ordinal: ordinal, DeletePod: rule.replacesInstance,
	}
	for _, mounted := range pod.Claims {
		if rule.replacesInstance && rule.makes(mounted.Name, pod.Name) {
			successor.Claims = append(successor.Claims, mounted.Name)
		}
	}
	return successor
}

// replicaSuccessor reads the claim's name as TEMPLATE-SET-ORDINAL.
func (w *workloadIndex) replicaSuccessor(claim *corev1.PersistentVolumeClaim) *Successor {
	prefix, suffix := splitOrdinal(claim.Name)
	for _, template := range w.templates()[cluster.Key{Namespace: claim.Namespace, Name: prefix}] {
		if ordinal, wanted := Replica(template.set, suffix); wanted {
			name := template.set.Name
			return &Successor{
				Pod: name + "-" + suffix, Owner: api.PodOwner{Group: appsv1.GroupName, Kind: "StatefulSet", Name: name},
				StatefulSet: name, Ordinal: ordinal, template: template.claim,
			}
		}
	}
	return nil
}

// Replica reports whether the set keeps a pod whose name ends in this number.
func Replica(set *appsv1.StatefulSet, number string) (ordinal int32, wanted bool) {
	ordinal, numbered := parseOrdinal(number)
	if !numbered || set.DeletionTimestamp != nil {
		return 0, false
	}
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	return ordinal, ordinal >= first && ordinal-first < ptr.Deref(set.Spec.Replicas, 1)
}

func splitOrdinal(name string) (prefix, suffix string) {
	dash := strings.LastIndexByte(name, '-')
	return name[:max(dash, 0)], name[dash+1:]
}

// parseOrdinal accepts a number only as a controller would print it.
func parseOrdinal(number string) (ordinal int32, ok bool) {
	parsed, err := strconv.ParseInt(number, 10, 32)
	return int32(parsed), err == nil && strconv.FormatInt(parsed, 10) == number
}
