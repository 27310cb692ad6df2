// Package outages stores the NodeOutages, and gathers the evidence on them that no watch brings.
package outages

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/view/viewcache"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

const outageKind = "NodeOutage"

// Recorder makes the stored NodeOutages, and the Leases that probe their nodes, match the decisions.
type Recorder struct {
	Client    client.Client
	Cache     *viewcache.Cache
	Outcomes  *report.Outcomes
	Retention time.Duration
}

// write is one request, and what it is for.
type write struct {
	what string
	do   func(context.Context) error
}

// Work queues the outages that need a write, with a digest of each.
func (r *Recorder) Work(d *recovery.Decisions, queue func(cluster.Key, string)) {
	for name, outage := range d.View.Outages {
		if next := r.next(d, outage); next != nil {
			encoded, _ := json.Marshal(outage) // Strings and times always encode.
			queue(cluster.Key{Name: name}, fmt.Sprint(next.what, sha256.Sum256(encoded)))
		}
	}
}

// Reconcile makes one write, whose effect wakes it for the next.
func (r *Recorder) Reconcile(ctx context.Context, d *recovery.Decisions, key cluster.Key) (time.Duration, error) {
	outage := d.View.Outages[key.Name]
	if outage == nil {
		return 0, nil
	}
	next := r.next(d, outage)
	if next == nil {
		return 0, nil
	}
	if err := next.do(ctx); err != nil && !guarded.Outdated(err) {
		err = fmt.Errorf("%s: %w", next.what, err)
		r.Outcomes.Warning(outage, report.EventFailed, fmt.Sprintf("Could not %v. Nothing is detached or given up until the kubelet has been asked.", err))
		return 0, err
	}
	return 5 * time.Second, nil
}

// next returns nil if all is as it should be, or if the decisions are behind the stored record.
func (r *Recorder) next(d *recovery.Decisions, outage *api.NodeOutage) *write {
	view, _ := r.Cache.Only(cluster.Outages)
	stored := view.Outages[outage.Name]
	switch {
	case !d.View.History.Listening || !d.WorthStoring(outage) || !d.LooksAfter(outage.Spec.Node) || outage.DecodeError != "":
		return nil
	case stored == nil && outage.UID == "":
		return &write{"store the NodeOutage", func(ctx context.Context) error { return r.Client.Create(ctx, outage.DeepCopy()) }}
	case stored == nil || stored.ResourceVersion != outage.ResourceVersion:
		return nil
	case !equality.Semantic.DeepEqual(stored, outage):
		return &write{"update the NodeOutage", func(ctx context.Context) error {
			return guarded.Patch(ctx, r.Client, stored, func(o *api.NodeOutage) { o.Spec, o.Status = *outage.Spec.DeepCopy(), *outage.Status.DeepCopy() })
		}}
	}
	if probe := r.probe(d, outage); probe != nil || !r.expired(d, outage) {
		return probe
	}
	return &write{"delete the NodeOutage", func(ctx context.Context) error { return guarded.Delete(ctx, r.Client, stored.DeepCopy()) }}
}

// expired keeps no record of a node that was only ever a name, and keeps one for as long as it remembers a stale taint.
func (r *Recorder) expired(d *recovery.Decisions, outage *api.NodeOutage) bool {
	status := &outage.Status
	return !outage.Open() && (status.Taints == nil || d.View.Nodes[outage.Spec.Node] == nil) &&
		(d.Time.Sub(status.Ended.Time) >= r.Retention || !status.Witnessed && status.Actions == nil && status.Pods == nil && status.Earlier == nil)
}

// probe gives a deleted Node a Lease with an owner, which a live kubelet renews, and hands that to the Node if it returns.
func (r *Recorder) probe(d *recovery.Decisions, outage *api.NodeOutage) *write {
	name := outage.Spec.Node
	node, lease := d.View.Nodes[name], d.View.NodeLeases[name]
	owner := metav1.OwnerReference{APIVersion: api.GroupVersion.String(), Kind: outageKind, Name: outage.Name, UID: outage.UID}
	switch {
	case d.DryRun:
		return nil
	case d.NeedsProbe(outage) && lease == nil:
		return &write{"create the Lease that asks the kubelet of " + name, func(ctx context.Context) error {
			return r.Client.Create(ctx, &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name, OwnerReferences: []metav1.OwnerReference{owner}},
				Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name},
			})
		}}
	case d.NeedsProbe(outage) && len(lease.OwnerReferences) == 0:
	case node != nil && lease != nil && len(lease.OwnerReferences) == 1 && lease.OwnerReferences[0].Kind == outageKind:
		owner = metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: name, UID: node.UID}
	default:
		return nil
	}
	return &write{"give the Lease of " + name + " to its " + owner.Kind, func(ctx context.Context) error {
		return guarded.Patch(ctx, r.Client, lease, func(lease *coordinationv1.Lease) { lease.OwnerReferences = []metav1.OwnerReference{owner} })
	}}
}
