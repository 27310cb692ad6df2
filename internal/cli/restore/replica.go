package restore

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/terminal"
)

// begunWith returns the volumes of the unfinished restore that has this one among them, or nil.
func begunWith(view *cluster.View, volume string) []string {
	for _, name := range slices.Sorted(maps.Keys(view.Volumes)) {
		annotations := view.Volumes[name].Annotations
		if volumes := strings.Split(annotations[storedVolumes], ","); annotations[storedClaim] != "" && slices.Contains(volumes, volume) {
			return volumes
		}
	}
	return nil
}

// awaitingWith returns a restored volume, and those that wait for the same pod.
func awaitingWith(view *cluster.View, s state) []string {
	volumes, pod := []string{s.kept.Name}, s.kept.Annotations[storedPod]
	for name, volume := range view.Volumes {
		bound := pins.KeptClaim(volume).Name == "" && volume.Status.Phase == corev1.VolumeBound && volume.Spec.ClaimRef != nil
		if pod != "" && name != s.kept.Name && volume.Annotations[storedPod] == pod && bound && volume.Spec.ClaimRef.Namespace == s.key.Namespace {
			volumes = append(volumes, name)
		}
	}
	return volumes
}

// replicaVolumes returns the kept volume and those that must go back with it. A replica's data without
// its log, or with another day's, is worse than none.
func replicaVolumes(view *cluster.View, kept *corev1.PersistentVolume) ([]string, error) {
	volumes, claims := []string{kept.Name}, []cluster.Key{pins.KeptClaim(kept)}
	for i := 0; i < len(volumes); i++ {
		for _, key := range claimsBeside(view, pins.KeptClaim(view.Volumes[volumes[i]])) {
			if slices.Contains(claims, key) {
				continue
			}
			claims = append(claims, key)
			partner, err := partnerOf(view, kept, key)
			if err != nil {
				return nil, err
			}
			if partner != "" {
				volumes = append(volumes, partner)
			}
		}
	}
	return volumes, nil
}

// claimsBeside returns the claims that a pod mounts together with this one, or would.
func claimsBeside(view *cluster.View, key cluster.Key) (keys []cluster.Key) {
	names := map[string]bool{}
	for _, pod := range podsOf(view, key) {
		for _, claim := range pod.Claims {
			if claim.Template == nil {
				names[claim.Name] = true
			}
		}
	}
	for _, set := range view.StatefulSets {
		for _, template := range set.Spec.VolumeClaimTemplates {
			number, named := strings.CutPrefix(key.Name, template.Name+"-"+set.Name+"-")
			if _, err := strconv.ParseUint(number, 10, 32); !named || err != nil || set.Namespace != key.Namespace {
				continue
			}
			for _, other := range set.Spec.VolumeClaimTemplates {
				names[other.Name+"-"+set.Name+"-"+number] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		keys = append(keys, cluster.Key{Namespace: key.Namespace, Name: name})
	}
	return keys
}

func podsOf(view *cluster.View, claims ...cluster.Key) (pods []*cluster.Pod) {
	for pod := range view.Pods.All() {
		if slices.ContainsFunc(pod.ClaimKeys(), func(key cluster.Key) bool { return slices.Contains(claims, key) }) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, cluster.ComparePods)
	return pods
}

// partnerOf returns the volume that the claim had when the kept one was in use, or "" if it has that one still.
func partnerOf(view *cluster.View, kept *corev1.PersistentVolume, key cluster.Key) (string, error) {
	beside := func(volume *corev1.PersistentVolume) bool { return len(nodesFor(view.Nodes, kept, volume)) > 0 }
	var candidates []string
	for _, name := range slices.Sorted(maps.Keys(view.Volumes)) {
		if volume := view.Volumes[name]; pins.KeptClaim(volume) == key && beside(volume) {
			candidates = append(candidates, name)
		}
	}
	own := pins.KeptClaim(kept)
	present, successor := view.VolumeOf(key), view.VolumeOf(own)
	mayStay := present != nil && beside(present)
	// After half a restore, a claim's kept volume is the newer of its two.
	crossed := len(candidates) == 1 && mayStay && successor != nil && compareAge(kept, successor)*compareAge(view.Volumes[candidates[0]], present) < 0
	switch {
	case len(candidates) > 1 || crossed:
		return "", fmt.Errorf("claim %s of the same replica has the old volume %s, and Unmoor cannot tell which data belongs with this one. Unmark each that does not, as with `%s`",
			key, strings.Join(candidates, " and "), terminal.Command("kubectl", "label", "pv", candidates[0], pins.KeptLabel+"-"))
	case len(candidates) == 1:
		return candidates[0], nil
	case mayStay && (present.Spec.NodeAffinity == nil || view.Claims[own] == nil || present.CreationTimestamp.Before(&view.Claims[own].CreationTimestamp)):
		return "", nil
	}
	return "", fmt.Errorf("claim %s of the same replica has no volume from that time, kept or in use, on the same node. The replica would get only part of its data back", key)
}

func compareAge(a, b *corev1.PersistentVolume) int {
	return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
}

// nodesFor returns the nodes that all the volumes can be used on, by name.
func nodesFor(nodes map[string]*corev1.Node, volumes ...*corev1.PersistentVolume) (matching []*corev1.Node) {
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		if !slices.ContainsFunc(volumes, func(volume *corev1.PersistentVolume) bool {
			return storagehelpers.CheckNodeAffinity(volume, nodes[name].Labels) != nil
		}) {
			matching = append(matching, nodes[name])
		}
	}
	return matching
}

// usableNode names a node that can take a new pod with the volumes.
func usableNode(nodes map[string]*corev1.Node, volumes ...*corev1.PersistentVolume) (string, error) {
	err := errNoNode
	for _, node := range nodesFor(nodes, volumes...) {
		switch {
		case !nodestate.Ready(node) || node.DeletionTimestamp != nil:
		case node.Spec.Unschedulable:
			err = fmt.Errorf("its node %s is cordoned, so no pod could start there. If the node is to stay, run `%s`", node.Name, terminal.Command("kubectl", "uncordon", node.Name))
		default:
			return node.Name, nil
		}
	}
	return "", err
}

// unschedulable asks the planner whether the claims' pods would find a node once the volumes are back.
func unschedulable(view *cluster.View, r replica, now time.Time) error {
	after := *view
	after.Claims, after.Volumes, after.Pools = maps.Clone(view.Claims), maps.Clone(view.Volumes), nil
	for _, s := range r {
		if s.claim == nil {
			return nil
		}
		claim, volume := s.newClaim(), s.kept.DeepCopy()
		claim.UID, claim.Status.Phase, claim.Annotations = "restored", corev1.ClaimBound, map[string]string{storagehelpers.AnnBindCompleted: "yes"}
		volume.Spec.ClaimRef, volume.Status.Phase = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}, corev1.VolumeBound
		after.Add(claim)
		after.Add(volume)
	}
	own := podsOf(view, r.claims()...)
	var pods []*cluster.Pod
	for pod := range view.Pods.All() {
		switch {
		case slices.Contains(own, pod) && !pod.Deleting:
			pods = append(pods, &cluster.Pod{Key: pod.Key, Shape: pod.Shape, Annotations: pod.Annotations, Owner: pod.Owner, Claims: pod.Claims, Created: now})
		case !slices.Contains(own, pod) && pod.NodeName != "":
			pods = append(pods, pod)
		}
	}
	after.Pods = cluster.NewPodSet(pods...)

	for _, answer := range plan.Make(&after, nil, plan.DefaultOptions(), now).Pods {
		if answer.Verdict == plan.Blocked && answer.Reason != plan.ReasonNotModelled {
			return fmt.Errorf("pod %s would find no node with it: %s", answer.Pod.Name, strings.TrimSuffix(answer.Message, "."))
		}
	}
	return nil
}
