package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// finalizersOverdue allows for a drain.
const finalizersOverdue = 10 * time.Minute

// Risks lists what stops no pod yet, but could or did lose data. It is sorted by reason and object.
func Risks(d *recovery.Decisions) []Finding {
	view := d.View
	risks := slices.Concat(keptVolumes(view), heldObjects(view, d.Time), stillTainted(d), mistakenAnnotations(d))
	for _, bad := range Undecodables(view) {
		risks = append(risks, bad.Finding)
	}
	for key := range view.Claims {
		if message := cannotFailOver(d, key); message != "" {
			risks = append(risks, Finding{Object: "pvc/" + key.String(), Claims: []cluster.Key{key}, Reason: ReasonCannotFailOver, Message: message})
		}
	}
	nodes := newNodeIndex(view.Nodes)
	for _, volume := range view.Volumes {
		if volume.Spec.ClaimRef == nil || cluster.Terms(volume.Spec.NodeAffinity) == nil || !pins.NodeLocal(volume) {
			continue
		}
		if risk := localDataRisk(view, volume, nodes.reaching(volume)); risk != nil {
			risk.Object, risk.Claims = "pv/"+volume.Name, []cluster.Key{cluster.ClaimOf(volume)}
			risks = append(risks, *risk)
		}
	}
	slices.SortFunc(risks, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Message, b.Message))
	})
	return risks
}

// cannotFailOver says why the claim's pins.FailoverAfter would not be honoured in an outage, or returns "".
func cannotFailOver(d *recovery.Decisions, claim cluster.Key) string {
	after, err := pins.FailoverTime(d.View, claim)
	switch {
	case after == 0 && err == nil || pins.Excluded(d.View, claim, d.Policy):
		return ""
	case err != nil:
		return fmt.Sprintf("%v. Until then, its pod does not leave a node that is only silent.", err)
	}
	asks := fmt.Sprintf("Claim %s is to fail over by %s", claim, pins.FailoverSetting(d.View, claim))
	for _, pod := range d.Pods(claim) {
		// A pod that is starting may not have its attachments yet.
		if pod.NodeName == "" || !pod.Mounted {
			continue
		}
		if obstacle := d.FailoverObstacle(pod); obstacle != "" {
			return fmt.Sprintf("%s, but pod %s would not leave a node that is only silent, since %s. Change that, or remove the annotation.", asks, pod.Name, obstacle)
		}
	}
	if after < cluster.DefaultLeaseDuration {
		return fmt.Sprintf("%s, but a kubelet counts as silent only after %s. Set that or more.", asks, cluster.DefaultLeaseDuration)
	}
	return ""
}

func localDataRisk(view *cluster.View, volume *corev1.PersistentVolume, nodes []*corev1.Node) *Finding {
	switch {
	case volume.Status.Phase == corev1.VolumeReleased && len(nodes) == 0 && !kept(volume):
		return releasedOfGoneNode(volume)
	case volume.Status.Phase != corev1.VolumeBound || len(nodes) != 1:
		return nil
	}
	if older := olderThanNode(volume, nodes[0]); older != nil {
		return older
	}
	if nodestate.Spot(nodes[0]) && !pins.Expendable(view, volume) {
		return &Finding{Reason: ReasonLocalDataOnSpot, Message: fmt.Sprintf(
			"Claim %s has its data on spot node %s, which the cloud can take back at any time.", cluster.ClaimOf(volume), nodes[0].Name)}
	}
	return nil
}

func releasedOfGoneNode(volume *corev1.PersistentVolume) *Finding {
	var nodes []string
	for _, pin := range cluster.Filter(cluster.Requirements(volume.Spec.NodeAffinity), pins.IsNodePin) {
		nodes = append(nodes, pin.Values...)
	}
	finding := &Finding{Reason: ReasonReleasedOfGone, Message: fmt.Sprintf(
		"Volume %s is Released and its node is gone, so it may never be cleaned up. Delete it unless %s will return.", volume.Name, cmp.Or(terminal.Abridge(nodes), "that node"))}
	// A CSI driver may hold the object by a finalizer, or react to its deletion.
	if volume.Spec.CSI == nil && volume.DeletionTimestamp == nil {
		finding.Command = terminal.Command("kubectl", "delete", "pv", volume.Name)
	}
	return finding
}

func keptVolumes(view *cluster.View) (risks []Finding) {
	for _, kept := range pins.Kept(view) {
		risk := Finding{Object: "pv/" + kept.Volume, Claims: []cluster.Key{kept.Claim}, Reason: ReasonKept,
			Message: fmt.Sprintf("Volume %s is the old volume of claim %s, whose replica was started on an empty one.", kept.Volume, kept.Claim)}
		restore, obstacle := terminal.Command("unmoor", "restore", kept.Volume), pins.CannotRestore(view, kept)
		switch missingOn := view.Volumes[kept.Volume].Annotations[pins.MissingOn]; {
		case missingOn != "":
			risk.Message += fmt.Sprintf(" Its data was missing on node %s. %s", missingOn, cmp.Or(obstacle, "If the disk turns up, `"+restore+"` puts it back."))
		case kept.ReturnedNode == "":
			risk.Message += " Its node is still gone."
		default:
			risk.Message += fmt.Sprintf(" Node %s is back. If it is the same machine, it has the earlier data. %s", kept.ReturnedNode, cmp.Or(obstacle, "That can be put back under the claim."))
			if obstacle == "" {
				risk.Reason, risk.Command = ReasonKeptNodeReturned, restore
			}
		}
		risks = append(risks, risk)
	}
	for _, kept := range pins.SetAside(view) {
		risks = append(risks, Finding{Object: "pv/" + kept.Volume, Claims: []cluster.Key{kept.Claim}, Reason: ReasonKept, Message: fmt.Sprintf(
			"Volume %s has what was written to claim %s before its earlier volume was restored. Once you no longer need that, delete the PersistentVolume, and then its disk.", kept.Volume, kept.Claim)})
	}
	return risks
}

// stillTainted gives a controller a moment to remove the taint by itself.
func stillTainted(d *recovery.Decisions) (risks []Finding) {
	for name, node := range d.View.Nodes {
		if _, own := liveness.OutOfService(node); own && nodestate.Ready(node) && d.Time.Sub(nodestate.ReadinessSince(node)) > 5*time.Second {
			risks = append(risks, Finding{Object: "node/" + name, Reason: ReasonStillTainted, Command: liveness.BackInServiceCommand(name), Message: fmt.Sprintf(
				"Node %s is Ready again, but still has the out-of-service taint that Unmoor gave it, so it takes no pods.", name)})
		}
	}
	return risks
}

func heldObjects(view *cluster.View, now time.Time) (risks []Finding) {
	for _, node := range view.Nodes {
		if deleted := node.DeletionTimestamp; deleted != nil && len(node.Finalizers) > 0 && now.Sub(deleted.Time) >= finalizersOverdue {
			risks = append(risks, Finding{Object: "node/" + node.Name, Reason: ReasonNodeFinalizers, Since: deleted.Time, Message: fmt.Sprintf(
				"Node %s was deleted, but finalizer %s keeps it. Until it has gone, its volumes are not repaired. Check the controller behind that finalizer.",
				node.Name, strings.Join(node.Finalizers, ", "))})
		}
	}
	for key, claim := range view.Claims {
		if deleted := claim.DeletionTimestamp; deleted != nil && len(claim.Finalizers) > 0 && now.Sub(deleted.Time) >= finalizersOverdue {
			risks = append(risks, Finding{Object: "pvc/" + key.String(), Claims: []cluster.Key{key}, Reason: ReasonClaimFinalizers, Since: deleted.Time, Message: fmt.Sprintf(
				"Claim %s was deleted, but finalizer %s keeps it. No new pod can use it, and a StatefulSet makes none until it has gone.", key, strings.Join(claim.Finalizers, ", "))})
		}
	}
	return risks
}

// Undecodable is one of Unmoor's own objects that it skips.
type Undecodable struct {
	Finding
	Resource cluster.Resource
	Stored   runtime.Object
}

// Undecodables lists them, in no order.
func Undecodables(view *cluster.View) []Undecodable {
	return slices.Concat(undecodable(cluster.Repairs, view.Repairs), undecodable(cluster.Outages, view.Outages), undecodable(cluster.Pools, view.Pools, "--subresource=status"))
}

func undecodable[O runtime.Object](resource cluster.Resource, objects map[string]O, flags ...string) (found []Undecodable) {
	kind := strings.TrimSuffix(string(resource), "s")
	for name, object := range objects {
		if cause := api.DecodeError(object); cause != "" {
			found = append(found, Undecodable{Resource: resource, Stored: object, Finding: Finding{
				Object: kind + "/" + name, Reason: ReasonUndecodable, Message: fmt.Sprintf("Unmoor cannot decode %s %s and skips it: %s.", kind, name, cause),
				Command: terminal.Command(append([]string{"kubectl", "edit", kind, name}, flags...)...),
			}})
		}
	}
	return found
}
