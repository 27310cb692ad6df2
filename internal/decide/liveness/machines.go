package liveness

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// readPools takes in what only the scaler knows, and returns the names of the Nodes that running machines have lost.
func (n *Nodes) readPools() (names map[string]bool) {
	names = map[string]bool{}
	for _, pool := range n.view.Pools {
		status := &pool.Status
		for _, instance := range status.Instances {
			if instance.NodeName != "" && runs(instance) {
				n.running[instance.NodeName], n.running[instance.Hostname] = instance.ProviderID, instance.ProviderID
				names[instance.NodeName] = n.view.Nodes[instance.NodeName] == nil
			}
		}
		for _, removal := range status.Removals {
			// A scale set gives a new machine the provider ID of a deleted one.
			successor := func(other api.Instance) bool {
				return other.ID != removal.ID && strings.EqualFold(other.ProviderID, removal.ProviderID)
			}
			if removal.Outcome == api.RemovalAccepted && !slices.ContainsFunc(status.Instances, successor) {
				n.removed[strings.ToLower(removal.ProviderID)] = true
			}
		}
	}
	return names
}

func runs(instance api.Instance) bool {
	return instance.State == api.InstanceRunning || instance.State == api.InstanceStarting
}

// terminated reports whether the scaler has ended the machine.
func (n *Nodes) terminated(providerID string) bool {
	return len(n.removed) > 0 && providerID != "" && n.removed[strings.ToLower(providerID)]
}

// nameless counts the machines that may have lost a Node of which nothing is on record, as after a restore.
// A pool that has never had a Node here may be another cluster's, so it counts only if this cluster has no Node at all.
func (n *Nodes) nameless() (count int) {
	if len(n.view.Pools) == 0 {
		return 0
	}
	nodes, recorded := nodestate.NewIndex(n.view.Nodes), map[string]bool{}
	for _, outage := range n.Outages {
		if outage.Open() {
			recorded[strings.ToLower(outage.Spec.ProviderID)] = true
		}
	}
	for _, pool := range n.view.Pools {
		status, missing, inCluster := &pool.Status, 0, len(n.view.Nodes) == 0
		wait := time.Duration(status.ProvisionSeconds) * time.Second
		for _, instance := range status.Instances {
			named := instance.NodeName != "" || nodes.WithProviderID(instance.ProviderID) != nil || recorded[strings.ToLower(instance.ProviderID)]
			inCluster = inCluster || named
			if !named && !instance.Ordered && runs(instance) && !status.RemovalIssued(instance.ID) && wait > 0 && n.now.Sub(instance.FirstSeen.Time) >= wait {
				missing++
			}
		}
		if inCluster {
			count += missing
		}
	}
	return count
}

// ProviderIDs returns those of the machines that the cloud can be asked about. A scale set gives a new machine the ID of a deleted one.
func ProviderIDs(nodes map[string]*corev1.Node, outages iter.Seq[*api.NodeOutage]) (ids []string) {
	index := nodestate.NewIndex(nodes)
	for outage := range outages {
		if id, node := outage.Spec.ProviderID, index.WithProviderID(outage.Spec.ProviderID); outage.Open() && id != "" && (node == nil || node.Name == outage.Spec.Node) {
			ids = append(ids, id)
		}
	}
	return ids
}

// WithoutCloud returns the view less what a cloud has told a controller that no longer asks. A machine that was terminated stays so.
func WithoutCloud(view *cluster.View) *cluster.View {
	changed := *view
	changed.Outages = maps.Clone(view.Outages)
	for name, outage := range view.Outages {
		if outage.Status.Machine != api.PowerTerminated || !outage.NodeDeleted() {
			changed.Outages[name] = outage.DeepCopy()
			changed.Outages[name].Status.Machine = ""
		}
	}
	return &changed
}
