package liveness

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// renewing reports whether the kubelet has renewed its Lease lately. Until a watch has seen a renewal, the kubelet's clock has to do,
// unless that is ahead.
func (n *Nodes) renewing(name string, outage *api.NodeOutage) bool {
	lease := n.view.NodeLeases[name]
	if lease == nil || lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Equal(&outage.Status.LastHeartbeat) {
		return false
	}
	beat := cluster.HeartbeatOf(lease, lease.Spec.RenewTime.Time)
	if watched := n.history().Heartbeats[name]; watched.Renewed || !watched.Quiet.IsZero() && watched.Quiet.Before(beat.Quiet) {
		beat = watched
	}
	return n.now.Sub(beat.Quiet) < beat.Duration
}

// heardAgain reports whether the Lease has been renewed since the record last found it quiet, even while nobody watched.
// The last heartbeat of an outage that has ended says nothing of what came after it.
func (n *Nodes) heardAgain(outage *api.NodeOutage) bool {
	lease, last := n.view.NodeLeases[outage.Spec.Node], &outage.Status.LastHeartbeat
	// A probe that was never answered has no last heartbeat.
	wasQuiet := !last.IsZero() || !outage.Status.Probed.IsZero() && (!outage.Status.SilentSince.IsZero() || outage.Spec.MachineIsOff != nil)
	return outage.Open() && lease != nil && lease.Spec.RenewTime != nil && wasQuiet && !lease.Spec.RenewTime.Equal(last)
}

// listen records the last heartbeat, the probe and the silence.
func (n *Nodes) listen(outage *api.NodeOutage) {
	status, name := &outage.Status, outage.Spec.Node
	if n.heardAgain(outage) {
		status.Began = n.stamp()
		n.dropProofs(outage)
		if !outage.NodeDeleted() {
			// The node may have been given pods.
			status.StoppedClaims = nil
		}
	}
	if n.renewing(name, outage) {
		n.dropProofs(outage)
		return
	}
	lease, beat := n.view.NodeLeases[name], n.history().Heartbeats[name]
	if lease != nil && lease.Spec.RenewTime != nil {
		status.LastHeartbeat = *lease.Spec.RenewTime
	} else if status.LastHeartbeat.IsZero() {
		status.LastHeartbeat = metav1.NewMicroTime(beat.RenewTime)
	}
	if !n.history().Listening || !status.SilentSince.IsZero() {
		return
	}

	// A kubelet whose Node was deleted goes on renewing a Lease of its name, if that has any owner.
	if !outage.NodeDeleted() || lease == nil || len(lease.OwnerReferences) == 0 {
		status.Probed = metav1.MicroTime{}
	} else if status.Probed.IsZero() {
		status.Probed = n.stamp()
	}
	duration := cmp.Or(beat.Duration, n.usualLeaseDuration())
	quiet := n.now.Sub(beat.Quiet) >= duration
	switch {
	case !outage.NodeDeleted():
	case status.Began.Before(&status.Deleted) && !beat.Quiet.IsZero() && status.Deleted.Sub(beat.Quiet) >= duration:
	default:
		quiet = quiet && !status.Probed.IsZero() && n.now.Sub(status.Probed.Time) >= duration
	}
	if since := n.now.Add(-duration); quiet && n.othersHeard(since) {
		// The outage of a Node that stays opens only once Kubernetes has noticed, which is later than the Lease's end.
		if !outage.NodeDeleted() && beat.Renewed && n.othersHeard(beat.Quiet) {
			since = beat.Quiet
		}
		status.SilentSince = metav1.NewMicroTime(since)
	}
}

// othersHeard reports whether most Ready nodes have been heard without a gap since then. If not, the silence may be the control plane's.
func (n *Nodes) othersHeard(since time.Time) bool {
	heard := 0
	for _, beat := range n.witnesses() {
		if beat.Recent(n.now) && !beat.Steady.After(since) {
			heard++
		}
	}
	return 2*heard > len(n.witnesses()) || len(n.witnesses()) == 0 && n.ready() > 0
}

func (n *Nodes) usualLeaseDuration() (longest time.Duration) {
	for _, beat := range n.witnesses() {
		longest = max(longest, beat.Duration)
	}
	return cmp.Or(longest, cluster.DefaultLeaseDuration)
}

func (n *Nodes) findWitnesses() (beats []cluster.Heartbeat) {
	for name, beat := range n.history().Heartbeats {
		if node := n.view.Nodes[name]; node != nil && nodestate.Ready(node) {
			beats = append(beats, beat)
		}
	}
	return beats
}
