package liveness

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// shutdownTaint is the cloud controller manager's. It stays until the Node is Ready again.
const shutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"

// weigh brings an open outage up to date. seen is its Node, as it is or was last seen, or nil.
func (n *Nodes) weigh(outage *api.NodeOutage, seen *corev1.Node) {
	status, wasAlive := &outage.Status, outage.Status.State == api.NodeAlive
	n.listen(outage)
	if status.Machine == api.PowerRunning {
		// What the cloud contradicts must not count again when it cannot be asked.
		outage.Spec.MachineIsOff, status.DeletedByCloud = nil, false
		for i, taint := range status.Taints {
			status.Taints[i].Outlived = taint.Outlived || taint.Key == shutdownTaint
		}
	}
	if status.State, status.Evidence = n.state(outage); wasAlive && status.State != api.NodeAlive {
		status.Began = n.stamp()
	}
	if status.State != api.NodeOff {
		status.OffSince = metav1.MicroTime{}
	} else if status.OffSince.IsZero() {
		status.OffSince = n.stamp()
	}
	if seen != nil {
		status.Explanation = cmp.Or(status.Explanation, removal(seen))
	}
	if n.terminated(outage.Spec.ProviderID) {
		status.Explanation = cmp.Or(status.Explanation, "Unmoor's scaler terminated its machine.")
	}
	n.noteStoppedClaims(outage, seen != nil)
}

// state lets any sign of life beat any proof of death.
func (n *Nodes) state(outage *api.NodeOutage) (api.NodeState, string) {
	spec, status := &outage.Spec, &outage.Status
	switch runs := status.Machine == api.PowerRunning || status.Machine == "" && n.running[spec.Node] != ""; {
	case n.renewing(spec.Node, outage):
		return api.NodeAlive, "Its Node was deleted, but its kubelet still answers."
	case runs && outage.NodeDeleted():
		return api.NodeAlive, fmt.Sprintf("Its Node was deleted, but the cloud says that machine %s still runs.", cmp.Or(n.running[spec.Node], spec.ProviderID))
	case spec.MachineIsOff != nil:
		return api.NodeOff, cmp.Or(spec.MachineIsOff.By, "Someone") + " has confirmed that its machine is off."
	case status.Machine == api.PowerTerminated:
		return api.NodeOff, "The cloud says that its machine is off."
	case proves(outage, corev1.TaintNodeOutOfService):
		return api.NodeOff, "Someone has tainted it out of service."
	case status.Machine == api.PowerRunning:
		return api.NodeUnreachable, "Its kubelet is silent, and the cloud says that its machine runs."
	case deletedByCloud(outage):
		return api.NodeOff, "The cloud's controller deleted its Node, since its machine no longer exists."
	case status.Machine == api.PowerStopped:
		return api.NodeOff, "The cloud says that its machine is stopped."
	case proves(outage, shutdownTaint):
		return api.NodeOff, "The cloud's controller has marked its machine as stopped."
	case !outage.NodeDeleted():
		return api.NodeUnreachable, "Its kubelet is silent."
	case status.SilentSince.IsZero():
		return api.NodeGone, "Its Node was deleted."
	}
	return api.NodeGone, "Its Node was deleted, and its kubelet is silent."
}

// deletedByCloud guards against a forged Event: it must be about a Node that Unmoor saw fall silent and go.
func deletedByCloud(outage *api.NodeOutage) bool {
	status := &outage.Status
	return status.DeletedByCloud && MayBeDeletedByCloud(outage) && !status.SilentSince.IsZero()
}

// MayBeDeletedByCloud reports whether the Event DeletingNode would prove anything.
func MayBeDeletedByCloud(outage *api.NodeOutage) bool {
	return outage.Spec.NodeUID != "" && outage.Status.Began.Before(&outage.Status.Deleted) && clouds.NodeDeletionIsProof(outage.Spec.ProviderID)
}

// MayResume reports whether a machine that is Off may be hibernated, and go on writing when it wakes.
func MayResume(outage *api.NodeOutage) bool {
	return outage.Spec.MachineIsOff == nil && outage.Status.Machine != api.PowerTerminated &&
		!proves(outage, corev1.TaintNodeOutOfService) && !deletedByCloud(outage)
}

// OffForGood reports whether nothing that ran on the node can write again. The outage may be nil.
func OffForGood(outage *api.NodeOutage) bool {
	return outage != nil && outage.Status.State == api.NodeOff && !MayResume(outage)
}

// Unheard reports whether the kubelet has had its chance to answer. Only a word about a deleted Node needs that on top of being Off.
func Unheard(outage *api.NodeOutage) bool {
	status := &outage.Status
	return status.State != api.NodeAlive && !status.SilentSince.IsZero() ||
		status.State == api.NodeOff && (!outage.NodeDeleted() || outage.Spec.MachineIsOff == nil)
}

// StillDown reports whether a Node that has just been read is the very one of the outage, and no better.
func StillDown(outage *api.NodeOutage, node *corev1.Node) bool {
	return outage.Spec.Node == node.Name && outage.Spec.NodeUID == node.UID && !outage.NodeDeleted() && unreported(node)
}

// MarkedShutDown reports whether the Node has the shutdown taint, be that proof or not.
func MarkedShutDown(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == shutdownTaint })
}

// OutOfService reports whether the Node has the out-of-service taint, and whether that is Unmoor's own.
func OutOfService(node *corev1.Node) (tainted, own bool) {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeOutOfService {
			tainted, own = true, own || taint.Value == nodestate.OutOfService.Value
		}
	}
	return tainted, own
}

func provingTaints(node *corev1.Node) (keys []string) {
	if tainted, own := OutOfService(node); tainted && !own {
		keys = append(keys, corev1.TaintNodeOutOfService)
	}
	if MarkedShutDown(node) && clouds.ShutdownTaintIsProof(node.Spec.ProviderID) {
		keys = append(keys, shutdownTaint)
	}
	return keys
}

func proves(outage *api.NodeOutage, key string) bool {
	return slices.ContainsFunc(outage.Status.Taints, func(taint api.SeenTaint) bool { return taint.Key == key && !taint.Outlived })
}

func (n *Nodes) noteTaints(outage *api.NodeOutage, node *corev1.Node) {
	var taints []api.SeenTaint
	beat := n.history().Heartbeats[node.Name]
	for _, key := range provingTaints(node) {
		taint := api.SeenTaint{Key: key, Seen: n.stamp()}
		if at := slices.IndexFunc(outage.Status.Taints, func(known api.SeenTaint) bool { return known.Key == key }); at >= 0 {
			taint = outage.Status.Taints[at]
		}
		// A cloud's controller taints no Node that is Ready.
		taint.Outlived = taint.Outlived || key == shutdownTaint && nodestate.Ready(node) ||
			beat.Renewed && beat.Quiet.After(taint.Seen.Time) || n.heardAgain(outage) && taint.Seen.Time.Before(n.now)
		taints = append(taints, taint)
	}
	outage.Status.Taints = taints
}

// dropProofs forgets all that a sign of life contradicts.
func (n *Nodes) dropProofs(outage *api.NodeOutage) {
	status := &outage.Status
	outage.Spec.MachineIsOff, status.Machine, status.DeletedByCloud = nil, "", false
	status.LastHeartbeat, status.SilentSince = metav1.MicroTime{}, metav1.MicroTime{}
	for i := range status.Taints {
		status.Taints[i].Outlived = status.Taints[i].Outlived || status.Taints[i].Seen.Time.Before(n.now)
	}
}

func (n *Nodes) findStoppedClaims() map[string][]string {
	byNode := map[string][]string{}
	for claim, stop := range n.history().Stops {
		if stop.Reported {
			byNode[stop.Node] = append(byNode[stop.Node], claim.String())
		}
	}
	return byNode
}

func (n *Nodes) noteStoppedClaims(outage *api.NodeOutage, seen bool) {
	claims := outage.Status.StoppedClaims
	if seen {
		claims = slices.Compact(slices.Sorted(slices.Values(slices.Concat(claims, n.stopped()[outage.Spec.Node]))))
	}
	for _, resident := range n.view.Pods.On(outage.Spec.Node) {
		for _, used := range resident.Pod.ClaimKeys() {
			claims = slices.DeleteFunc(claims, func(claim string) bool { return claim == used.String() })
		}
	}
	outage.Status.StoppedClaims = claims
}

// HasNoWriter reports whether the kubelet reported the claim's pods there as terminated. The outage may be nil.
func HasNoWriter(outage *api.NodeOutage, claim cluster.Key) bool {
	return outage != nil && slices.Contains(outage.Status.StoppedClaims, claim.String())
}
