package findings

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/dependencies"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// facts is one diagnosis's input. Nothing writes to it, and each index is built on first use.
type facts struct {
	decisions *recovery.Decisions
	view      *cluster.View
	options   Options
	now       time.Time
	nodes     *nodeIndex

	// repairs has, for each claim, the repair or Report that its pods wait for, and failovers the same for each node that holds it.
	repairs   map[cluster.Key]*recovery.Decision
	failovers map[claimOnNode]*recovery.Decision
	// repaired is the view once the repairs have landed.
	repaired func() *cluster.View
	events   func() cluster.EventIndex

	// released has the Released volumes by the name of the claim that they had.
	released   func() map[cluster.Key]*corev1.PersistentVolume
	drivers    func() map[string]bool
	lostNodes  func() []string
	autoscaler func() autoscalers.Status
	pools      func() nodepools.Pools

	driverPods func() dependencies.Drivers
	operators  func() dependencies.Operators
	services   func() *dependencies.Services
	// Many pods wait for one component, which may have a pod on each node, so each is looked at once.
	controllers   map[role]lead
	attachersDown map[string]lead
	serversDown   map[*corev1.Service]lead
	operatorsDown map[dependencies.Operator]lead
}

type role struct {
	driver  string
	sidecar cluster.Sidecars
}

func once[K comparable, V any](known map[K]V, key K, find func() V) V {
	value, found := known[key]
	if !found {
		value = find()
		known[key] = value
	}
	return value
}

type claimOnNode struct {
	claim cluster.Key
	node  string
}

func newFacts(d *recovery.Decisions, presented []recovery.Decision, repairs []pins.Repair, options Options) *facts {
	view, now := d.View, d.Time
	f := &facts{
		decisions: d, view: view, options: options, now: now, nodes: newNodeIndex(view.Nodes),
		repairs: map[cluster.Key]*recovery.Decision{}, failovers: map[claimOnNode]*recovery.Decision{},
		repaired: sync.OnceValue(func() *cluster.View { return pins.Apply(view, repairs) }),
		events:   sync.OnceValue(func() cluster.EventIndex { return cluster.IndexEvents(view.Events) }),

		released:   sync.OnceValue(func() map[cluster.Key]*corev1.PersistentVolume { return releasedByClaim(view) }),
		drivers:    sync.OnceValue(view.RegisteredDrivers),
		driverPods: sync.OnceValue(func() dependencies.Drivers { return dependencies.FindDrivers(view) }),
		operators:  sync.OnceValue(func() dependencies.Operators { return dependencies.FindOperators(view) }),
		services:   sync.OnceValue(func() *dependencies.Services { return dependencies.FindServices(view) }),
		lostNodes:  sync.OnceValue(func() []string { return lostNodes(view) }),
		autoscaler: sync.OnceValue(func() autoscalers.Status { return autoscalers.StatusIn(view, options.Plan.AutoscalerNamespace, now) }),

		controllers: map[role]lead{}, attachersDown: map[string]lead{}, serversDown: map[*corev1.Service]lead{}, operatorsDown: map[dependencies.Operator]lead{},
	}
	f.pools = sync.OnceValue(func() nodepools.Pools { return nodepools.Find(view.Nodes, f.autoscaler()) })
	for i := range presented {
		decision := &presented[i]
		for _, claim := range decision.Claims {
			// A detach comes after the node's taint, and says more about one pod.
			if held := (claimOnNode{claim, decision.Node}); decision.Node != "" && (f.failovers[held] == nil || decision.Action != pins.Report) {
				f.failovers[held] = decision
			} else if decision.Node == "" && !decision.Tidying && f.repairs[claim] == nil {
				f.repairs[claim] = decision
			}
		}
	}
	return f
}

func (f *facts) overdue(since time.Time) bool { return f.now.Sub(since) >= StuckAfter }

func releasedByClaim(view *cluster.View) map[cluster.Key]*corev1.PersistentVolume {
	index := map[cluster.Key]*corev1.PersistentVolume{}
	for _, volume := range view.Volumes {
		if volume.Status.Phase == corev1.VolumeReleased && volume.Spec.ClaimRef != nil && !kept(volume) {
			if other := index[cluster.ClaimOf(volume)]; other == nil || volume.Name < other.Name {
				index[cluster.ClaimOf(volume)] = volume
			}
		}
	}
	return index
}

func kept(volume *corev1.PersistentVolume) bool { return volume.Labels[pins.KeptLabel] == "true" }
