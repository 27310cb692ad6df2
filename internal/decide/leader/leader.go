// Package leader tells a command on a workstation about the controller that runs in the cluster.
package leader

import (
	"fmt"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// The labels by which a leader says on its Lease how it runs.
const (
	// ScalerLabel is "true" if the leader keeps ScalingPools current, and "false" if not.
	ScalerLabel = "unmoor.io/scaling-pools"
	// DryRunLabel is "true" or "false".
	DryRunLabel = "unmoor.io/dry-run"
)

const (
	// DefaultNamespace is where Unmoor is taken to be when nothing shows otherwise.
	DefaultNamespace = "unmoor-system"
	// NameLabel is "unmoor" on Unmoor's pods, and on a namespace that the chart has made.
	NameLabel = "app.kubernetes.io/name"
	// lapsesAfter is several times the Lease's duration, since the reader's clock is not the leader's.
	lapsesAfter = time.Minute
)

// Leader is Unmoor's Lease at one moment. Without a Lease, only Namespace is set.
type Leader struct {
	Namespace string
	Lease     *coordinationv1.Lease
	// Held is also true for a holder that has crashed. Only a later Renewed proves that it lives.
	Held     bool
	Renewed  time.Time
	Duration time.Duration
}

// Namespace returns where Unmoor is installed. It believes no object that a tenant can write: anyone can
// have a Lease or a pod that is called unmoor.
func Namespace(view *cluster.View) string {
	if binding := view.Bindings[cluster.BindingName]; binding != nil && len(binding.Subjects) > 0 {
		return binding.Subjects[0].Namespace
	}
	// An older snapshot lacks the binding, and so does the view of someone who may not read it.
	var likely []string
	for _, name := range slices.Sorted(maps.Keys(view.Namespaces)) {
		if (pins.Policy{OwnNamespace: name}).Paused(view) {
			return name
		}
		if view.Namespaces[name].Labels[NameLabel] == "unmoor" {
			likely = append(likely, name)
		}
	}
	likely = append(likely, DefaultNamespace, metav1.NamespaceSystem)
	return likely[max(0, slices.IndexFunc(likely, func(name string) bool { return In(view, name).Lease != nil }))]
}

// Of returns the leader of the cluster's installation.
func Of(view *cluster.View) Leader { return In(view, Namespace(view)) }

// In is Of for a caller that knows the namespace.
func In(view *cluster.View, namespace string) Leader {
	lease := view.Leases[cluster.Key{Namespace: namespace, Name: cluster.LeaseName}]
	if lease == nil {
		return Leader{Namespace: namespace}
	}
	spec := lease.Spec
	return Leader{
		Namespace: namespace, Lease: lease, Held: ptr.Deref(spec.HolderIdentity, "") != "",
		Renewed:  ptr.Deref(spec.RenewTime, metav1.MicroTime{}).Time,
		Duration: time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second,
	}
}

// Running goes by the reader's clock.
func (l Leader) Running(now time.Time) bool { return l.Held && now.Sub(l.Renewed) < lapsesAfter }

// Says reports whether a running leader has the label.
func (l Leader) Says(label, value string, now time.Time) bool {
	return l.Running(now) && l.Lease.Labels[label] == value
}

// CheckPause returns an error that says how to end the pause, if there is one.
func (l Leader) CheckPause(view *cluster.View) error {
	if (pins.Policy{OwnNamespace: l.Namespace}).Paused(view) {
		return fmt.Errorf("nothing begins while Unmoor is paused. To end that: %s", pins.ResumeCommand(l.Namespace))
	}
	return nil
}

// Settings returns those of the Lease's holder, or else the defaults. An older leader says only whether it is a dry run.
func (l Leader) Settings() recovery.Settings {
	settings := recovery.Defaults(l.Namespace)
	if !l.Held {
		return settings
	}
	if published, found := recovery.Published(l.Lease); found {
		return published
	}
	settings.DryRun = l.Lease.Labels[DryRunLabel] == "true"
	return settings
}
