package fix

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/paging"
)

// formerPod is an annotation by which version 0.2.0 named, on a volume, the pod that it was about to delete.
const formerPod = "unmoor.io/former-pod"

// startsWithin allows for the scheduler's five-minute retry, and for a new node.
const startsWithin = 15 * time.Minute

// findPod returns a stand-in with nothing but its claims for a pod that an earlier run has deleted.
func findPod(ctx context.Context, live client.Reader, view *cluster.View, key cluster.Key) (*cluster.Pod, error) {
	if pod := view.Pods.Get(key); pod != nil {
		if len(pod.Claims) == 0 {
			return nil, fmt.Errorf("pod %s mounts no claim, so there is nothing to repair", key)
		}
		return pod, nil
	}
	var names []string
	addIfMarked := func(volume *corev1.PersistentVolume) {
		if claim := volume.Spec.ClaimRef; claim != nil && claim.Namespace == key.Namespace && volume.Annotations[formerPod] == key.Name {
			names = append(names, claim.Name)
		}
	}
	for _, volume := range view.Volumes {
		addIfMarked(volume)
	}
	for _, outage := range view.Outages {
		for _, hit := range outage.Status.Pods {
			if hit.Namespace == key.Namespace && hit.Name == key.Name {
				names = append(names, hit.Claims...)
			}
		}
	}
	if len(view.Repairs) > 0 {
		// In the middle of a replacement only the journal has the volume, and the view trims that copy.
		err := paging.Each(ctx, live, &api.VolumeRepairList{}, func(record *api.VolumeRepair) {
			addIfMarked(&record.Spec.Volume)
			if claim := record.Spec.Claim; claim.Namespace == key.Namespace && record.Spec.Pod == key.Name {
				names = append(names, claim.Name)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("list VolumeRepairs: %w", err)
		}
	}
	if names == nil {
		return nil, fmt.Errorf("no unfinished pod %s in namespace %s", key.Name, key.Namespace)
	}
	return standIn(key, names), nil
}

func standIn(key cluster.Key, claims []string) *cluster.Pod {
	pod := &cluster.Pod{Key: key}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(claims))) {
		pod.Claims = append(pod.Claims, cluster.PodClaim{Name: name})
	}
	return pod
}

func mountsAny(pod *cluster.Pod, claims ...cluster.Key) bool {
	return slices.ContainsFunc(pod.ClaimKeys(), func(claim cluster.Key) bool { return slices.Contains(claims, claim) })
}

// holders names the nodes that have the pod or one of its disks.
func holders(d *recovery.Decisions, pod *cluster.Pod) (nodes []string) {
	if now := d.View.Pods.Get(pod.Key); now != nil && now.NodeName != "" {
		nodes = append(nodes, now.NodeName)
	}
	for _, key := range pod.ClaimKeys() {
		// A volume for many nodes holds no pod up.
		if claim := d.View.Claims[key]; claim != nil && pins.GuardOf(d.View, key).SingleWriter() {
			for _, attachment := range d.Attachments(claim.Spec.VolumeName) {
				if attachment.DeletionTimestamp == nil && !slices.Contains(nodes, attachment.Spec.NodeName) {
					nodes = append(nodes, attachment.Spec.NodeName)
				}
			}
		}
	}
	return nodes
}

// stuckOtherwise reports whether the scheduler refuses the pod, or it has long failed to start on a node that is well and no lost one holds its disks.
func stuckOtherwise(d *recovery.Decisions, pod *cluster.Pod) bool {
	if node := d.View.Nodes[pod.NodeName]; node != nil && nodestate.Ready(node) {
		since, waiting := findings.WaitingSince(d.View, pod)
		return waiting && time.Since(since) > findings.StuckAfter && !slices.ContainsFunc(d.View.VolumesOf(pod), func(volume *corev1.PersistentVolume) bool {
			return slices.ContainsFunc(d.Attachments(volume.Name), func(attachment *storagev1.VolumeAttachment) bool {
				return d.Usable.Nodes[attachment.Spec.NodeName] == nil
			})
		})
	}
	return pod.NodeName == "" && !pod.UnschedulableSince.IsZero()
}

// justRepaired reports whether a record shows work for the pod that it may yet start on.
func justRepaired(view *cluster.View, pod *cluster.Pod) bool {
	for _, record := range view.Repairs {
		if record.Status.State == api.RepairSucceeded && mountsAny(pod, record.Spec.Claim.Key()) && time.Since(record.Status.Finished.Time) < startsWithin {
			return true
		}
	}
	return false
}

// runs does not trust the status of a pod whose kubelet is silent.
func runs(view *cluster.View, pod *cluster.Pod) bool {
	node := view.Nodes[pod.NodeName]
	return pod.Running && !pod.Deleting && node != nil && nodestate.Ready(node)
}

// awaitedPod returns the pod of that name or, once it has gone, the newest that mounts one of its claims. It may return nil.
func awaitedPod(view *cluster.View, pod *cluster.Pod) (awaited *cluster.Pod) {
	if named := view.Pods.Get(pod.Key); named != nil {
		return named
	}
	claims := pod.ClaimKeys()
	for other := range view.Pods.All() {
		if other.Namespace == pod.Namespace && mountsAny(other, claims...) && (awaited == nil || other.Created.After(awaited.Created)) {
			awaited = other
		}
	}
	return awaited
}

// instanceReplaced reports whether an operator has made another pod, with other claims, in this one's place.
func instanceReplaced(view *cluster.View, pod *cluster.Pod) bool {
	for _, record := range view.Repairs {
		if spec := record.Spec; len(spec.InstanceClaims) > 0 && spec.Claim.Namespace == pod.Namespace && spec.Pod == pod.Name && record.Status.State == api.RepairSucceeded {
			return true
		}
	}
	return false
}

func describeWait(view *cluster.View, pod *cluster.Pod) string {
	switch {
	case pod.NodeName != "" && view.Nodes[pod.NodeName] == nil:
		return fmt.Sprintf("Pod %s is still bound to gone node %s. Kubernetes removes it within about a minute.", pod.Name, pod.NodeName)
	case pod.Deleting:
		return fmt.Sprintf("Pod %s is being deleted.", pod.Name)
	case pod.NodeName != "":
		return fmt.Sprintf("Pod %s has node %s, and is not running yet.", pod.Name, pod.NodeName)
	}
	return fmt.Sprintf("Pod %s has no node yet. %s", pod.Name, pod.SchedulerMessage)
}
