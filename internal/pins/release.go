package pins

import (
	"strconv"
	"strings"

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
	// StatefulSet is empty if the claim is the pod's ephemeral volume.
	StatefulSet string
	Ordinal     int32

	template *corev1.PersistentVolumeClaim
}

type claimTemplate struct {
	set   *appsv1.StatefulSet
	claim *corev1.PersistentVolumeClaim
}

// successorOf returns nil if nothing would make the claim again.
func (r *rules) successorOf(claim *corev1.PersistentVolumeClaim) *Successor {
	if successor := r.ephemeralSuccessor(claim); successor != nil {
		return successor
	}
	return r.replicaSuccessor(claim)
}

func (r *rules) ephemeralSuccessor(claim *corev1.PersistentVolumeClaim) *Successor {
	owner := metav1.GetControllerOfNoCopy(claim)
	if owner == nil || owner.Kind != "Pod" {
		return nil
	}
	pod := r.view.Pods.Get(cluster.Key{Namespace: claim.Namespace, Name: owner.Name})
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

// replicaSuccessor reads the claim's name as TEMPLATE-SET-ORDINAL.
func (r *rules) replicaSuccessor(claim *corev1.PersistentVolumeClaim) *Successor {
	dash := strings.LastIndexByte(claim.Name, '-')
	if dash < 0 {
		return nil
	}
	prefix, suffix := claim.Name[:dash], claim.Name[dash+1:]
	for _, template := range r.claimTemplates()[cluster.Key{Namespace: claim.Namespace, Name: prefix}] {
		if ordinal, wanted := Replica(template.set, suffix); wanted {
			return &Successor{Pod: template.set.Name + "-" + suffix, StatefulSet: template.set.Name, Ordinal: ordinal, template: template.claim}
		}
	}
	return nil
}

// Replica reports whether the set keeps a pod whose name ends in this number.
func Replica(set *appsv1.StatefulSet, number string) (ordinal int32, wanted bool) {
	parsed, err := strconv.ParseInt(number, 10, 32)
	if err != nil || strconv.FormatInt(parsed, 10) != number || set.DeletionTimestamp != nil {
		return 0, false
	}
	ordinal = int32(parsed)
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	return ordinal, ordinal >= first && ordinal-first < ptr.Deref(set.Spec.Replicas, 1)
}

func (r *rules) claimTemplates() map[cluster.Key][]claimTemplate {
	if r.templates == nil {
		r.templates = map[cluster.Key][]claimTemplate{}
		for _, set := range r.view.StatefulSets {
			for i := range set.Spec.VolumeClaimTemplates {
				claim := &set.Spec.VolumeClaimTemplates[i]
				prefix := cluster.Key{Namespace: set.Namespace, Name: claim.Name + "-" + set.Name}
				r.templates[prefix] = append(r.templates[prefix], claimTemplate{set: set, claim: claim})
			}
		}
	}
	return r.templates
}

// runningMachine returns the provider ID of a machine that has lost only its Node object.
func (r *rules) runningMachine(lost []NodeRef) string {
	if r.machines == nil {
		r.machines = map[string]string{}
		for _, pool := range r.view.Pools {
			for _, instance := range pool.Status.Instances {
				if instance.NodeName != "" && (instance.State == api.InstanceRunning || instance.State == api.InstanceStarting) {
					r.machines[instance.NodeName] = instance.ProviderID
					r.machines[instance.Hostname] = instance.ProviderID
				}
			}
		}
	}
	for _, node := range lost {
		if machine := r.machines[node.Value]; machine != "" {
			return machine
		}
	}
	return ""
}
