package recovery

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/terminal"
)

// mostOrdinals bounds the search for earlier replicas, since a tenant chooses a pod's name.
const mostOrdinals = 1000

// Obstacle returns what keeps a journalled action from deleting its volume or its claim. It may be zero.
func (d *Decisions) Obstacle(decision Decision) Wait {
	switch decision.Action {
	case pins.RewriteAffinity:
		return cmp.Or(d.volumeHeld(decision), d.claimInUse(decision, decision.Claim))
	case pins.RecreateClaim:
		return d.claimHeld(decision, decision.Claim)
	}
	if len(d.WaitingPods(decision.Claim)) == 0 && decision.Wipe == nil {
		return waitFor(WaitNoPod, "Pod %s is not waiting for a node yet.", decision.Successor.Pod)
	}
	var wait Wait
	// An instance's claims go together, so what keeps one keeps all.
	for _, name := range append([]string{decision.Claim.Name}, decision.Successor.Claims...) {
		key := cluster.Key{Namespace: decision.Claim.Namespace, Name: name}
		if claim := d.View.Claims[key]; claim != nil && claim.DeletionTimestamp == nil {
			wait = cmp.Or(wait, d.claimHeld(decision, key))
		}
	}
	return cmp.Or(wait, d.earlierReplica(decision.Claim.Namespace, decision.Successor))
}

func (d *Decisions) volumeHeld(decision Decision) Wait {
	if finalizer := pins.ForeignVolumeFinalizer(d.View.Volumes[decision.Volume]); finalizer != "" {
		return waitFor(WaitUnknownFinalizer, "The volume has the finalizer %s, which could block its replacement for ever. Have its owner remove it.", finalizer)
	}
	// Detaching needs the volume's object.
	if attachments := d.Attachments(decision.Volume); len(attachments) > 0 {
		return waitFor(WaitAttached, "The volume is still attached to node %s. Kubernetes detaches it about six minutes after its pod is gone. "+
			"`unmoor explain` says whether Unmoor will do it sooner.", attachments[0].Spec.NodeName)
	}
	return Wait{}
}

// claimHeld also waits for a finalizer that could keep the claim, and so its successor, for ever after a delete that cannot be undone.
func (d *Decisions) claimHeld(decision Decision, key cluster.Key) Wait {
	wait := d.claimInUse(decision, key)
	if finalizer := pins.ForeignClaimFinalizer(d.View.Claims[key]); finalizer != "" {
		return cmp.Or(wait, waitFor(WaitFinalizer, "Claim %s has the finalizer %s, so it is not deleted yet. Have its owner remove it.", key.Name, finalizer))
	}
	return wait
}

// claimInUse waits while the claim is not Bound, or a pod on a node mounts it and is not to be evicted.
func (d *Decisions) claimInUse(decision Decision, key cluster.Key) Wait {
	if phase := d.View.Claims[key].Status.Phase; phase != corev1.ClaimBound {
		return waitFor(WaitNotBound, "The claim is %s, not Bound.", phase)
	}
	for _, pod := range d.Pods(key) {
		switch {
		case pod.NodeName == "":
		case decision.Wipe == nil || pod.Mounted || pod.NodeName != decision.Wipe.Pod.NodeName:
			return waitFor(WaitInUse, "Pod %s on node %s still uses the claim.", pod.Name, pod.NodeName)
		case pod.Owner == nil && !decision.Decided:
			return waitFor(WaitInUse, "Pod %s would be evicted, and no controller makes it again. To accept that: %s",
				pod.Name, terminal.Command("unmoor", "fix", pod.Name, "-n", pod.Namespace, "--give-up-data"))
		}
	}
	return Wait{}
}

// earlierReplica waits while an ordered StatefulSet would make no new claim, since an earlier
// replica is down. Were that one's claim to need releasing too, each release would wait for the other.
func (d *Decisions) earlierReplica(namespace string, successor *pins.Successor) Wait {
	if !ordered(d.View, namespace, successor) {
		return Wait{}
	}
	// The view lacks OpenKruise's sets, which may skip ordinals.
	set := d.View.StatefulSets[cluster.Key{Namespace: namespace, Name: successor.StatefulSet}]
	first := ptr.Deref(ptr.Deref(set, appsv1.StatefulSet{}).Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	for ordinal := first; ordinal < successor.Ordinal && (set != nil || ordinal < mostOrdinals); ordinal++ {
		name := fmt.Sprint(successor.Owner.Name, "-", ordinal)
		if pod := d.View.Pods.Get(cluster.Key{Namespace: namespace, Name: name}); pod == nil && set != nil || pod != nil && !pod.Ready {
			return waitFor(WaitReplica, "Pod %s is not Ready, so the StatefulSet would make no new claim for a later replica.", name)
		}
	}
	return Wait{}
}

// ordered reports whether the owner does nothing for a replica while an earlier one is down. OpenKruise's sets count as such.
func ordered(view *cluster.View, namespace string, successor *pins.Successor) bool {
	set := view.StatefulSets[cluster.Key{Namespace: namespace, Name: successor.StatefulSet}]
	return successor.Owner.Kind == "StatefulSet" && (set == nil || set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement)
}
