package recovery

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
)

const (
	// MostEntries bounds each list of a record. A tenant can name any node in any number of pods.
	MostEntries = 500
	// mostClaimBytes bounds the names of one namespace's claims in a record, so that a tenant crowds out only their own pods.
	mostClaimBytes = 32 << 10
	// followFor is how long after an outage's end a pod that starts is still put down to it.
	followFor = time.Hour
	// listenEvery is how often a kubelet's silence is looked at. Heartbeats are too many to wake anyone.
	listenEvery = time.Second
)

// chronicle adds the pods to each outage, ends those that nothing is tied to, and forgets those that were never worth storing.
func (d *Decisions) chronicle(all []Decision) {
	named := map[string]bool{}
	for _, decision := range all {
		for _, outage := range decision.Outages {
			named[outage.Name] = true
			if decision.Node == "" && decision.Action != pins.StripSelectedNode && d.tied[outage.Name] {
				addPods(outage, d.WaitingPods(decision.Claim)...)
			}
		}
	}
	for name, outage := range d.View.Outages {
		if outage.Open() && outage.Status.Witnessed {
			var pods []*cluster.Pod
			for _, resident := range d.View.Pods.On(outage.Spec.Node) {
				if resident.Mounts {
					pods, d.tied[name] = append(pods, resident.Pod), true
				}
			}
			slices.SortFunc(pods, cluster.ComparePods)
			addPods(outage, pods...)
		}
		waits := d.followPods(outage)
		stored := outage.UID != ""
		if outage.Open() && outage.NodeDeleted() && !d.tied[name] && !liveness.Counts(outage) && !waits && (stored || !named[name]) {
			outage.Status.Ended = metav1.NewMicroTime(d.Time)
		}
		if !outage.Open() && !d.WorthStoring(outage) {
			delete(d.View.Outages, name)
		}
	}
}

// WorthStoring reports whether the loss touches a volume or is unexplained, or whether a taint has to be remembered.
func (d *Decisions) WorthStoring(outage *api.NodeOutage) bool {
	return outage.UID != "" || d.tied[outage.Name] || liveness.Counts(outage) || outage.Status.Taints != nil && d.View.Nodes[outage.Spec.Node] != nil
}

// NeedsProbe reports whether anything depends on the kubelet of a deleted Node.
func (d *Decisions) NeedsProbe(outage *api.NodeOutage) bool {
	return outage.Open() && outage.NodeDeleted() && d.tied[outage.Name] && outage.Name == outage.Spec.Node && !d.DryRun
}

// addPods takes a pod for one that is there already if it has the same claim.
func addPods(outage *api.NodeOutage, pods ...*cluster.Pod) {
	for _, pod := range pods {
		known := slices.ContainsFunc(outage.Status.Pods, func(hit api.OutagePod) bool {
			return hit.Namespace == pod.Namespace && (hit.Name == pod.Name || pod.NodeName == "" && slices.Contains(hit.Claims, pod.Claims[0].Name))
		})
		if known || len(outage.Status.Pods) >= MostEntries {
			continue
		}
		hit := api.OutagePod{Namespace: pod.Namespace, Name: pod.Name, Stopped: outage.Status.Began}
		// One is enough to keep a detach back. A record that grew too large to store would keep back everyone's.
		if len(pod.InlineDisks) > 0 {
			hit.InlineVolumes = []string{pod.InlineDisks[0].Name}
		} else if len(pod.InlineShares) > 0 {
			hit.InlineVolumes = []string{pod.InlineShares[0]}
		}
		if pod.NodeName == "" && !pod.Created.IsZero() {
			hit.Stopped = metav1.NewMicroTime(pod.Created)
		}
		if pod.Owner != nil {
			hit.Owner = fmt.Sprintf("%.63s/%.253s", pod.Owner.Kind, pod.Owner.Name)
		}
		for _, claim := range pod.Claims {
			hit.Claims = append(hit.Claims, claim.Name)
		}
		if more := append(slices.Clip(outage.Status.Pods), hit); claimBytes(more, pod.Namespace) <= mostClaimBytes {
			outage.Status.Pods = more
		}
	}
}

func claimBytes(hits []api.OutagePod, namespace string) (size int) {
	for _, hit := range hits {
		for i := 0; hit.Namespace == namespace && i < len(hit.Claims); i++ {
			size += len(hit.Claims[i]) + len(`"",`)
		}
	}
	return size
}

// followPods notes which pods run again, and reports whether a successor of any still waits.
func (d *Decisions) followPods(outage *api.NodeOutage) (waits bool) {
	status := &outage.Status
	if !outage.Open() && d.Time.Sub(status.Ended.Time) > followFor {
		return false
	}
	for i := range status.Pods {
		hit := &status.Pods[i]
		if !hit.RanAgain.IsZero() || len(hit.Claims) == 0 {
			continue
		}
		for _, pod := range d.Pods(cluster.Key{Namespace: hit.Namespace, Name: hit.Claims[0]}) {
			// An older pod of another name only shares the claim.
			if pod.Name != hit.Name && pod.Created.Before(status.Began.Truncate(time.Second)) {
				continue
			}
			if node := d.View.Nodes[pod.NodeName]; node != nil && nodestate.Ready(node) && pod.Ready && !pod.Deleting {
				hit.RanAgain = metav1.NewMicroTime(d.Time)
			} else {
				waits = true
			}
		}
	}
	return waits
}

// Next returns when time alone may change a decision, or the limit if that is sooner.
func (d *Decisions) Next(limit time.Time) time.Time {
	soonest := func(at time.Time) {
		if at.After(d.Time) && at.Before(limit) {
			limit = at
		}
	}
	for _, decision := range d.All {
		soonest(decision.Wait.Until)
		soonest(decision.LostAt.Add(d.NodeGoneGrace))
		if reason := decision.Wait.Reason; reason == WaitLimit || reason == WaitViewStale {
			soonest(d.Time.Add(listenEvery))
		}
	}
	for _, outage := range d.View.Outages {
		if outage.Open() && outage.Status.SilentSince.IsZero() && (!outage.NodeDeleted() || d.NeedsProbe(outage)) {
			soonest(d.Time.Add(listenEvery))
		}
	}
	return limit
}
