// Package webhook repairs claims and volumes as they arrive, from a restore or a clone, by the same
// rules as pvcfixer. It never denies a request: whatever it leaves, the controller repairs.
package webhook

import (
	"errors"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/events"
	"unmoor.io/unmoor/internal/metrics"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/internal/viewcache"
)

// Options configure the webhook.
type Options struct {
	// DryRun reports repairs and patches nothing.
	DryRun bool
	// Policy says which actions are taken, and in which namespaces.
	Policy pins.Policy
	// NodeGoneGrace is how long a node that this process saw leave still counts as present.
	NodeGoneGrace time.Duration
}

// Setup serves /mutate-claim and /mutate-volume on the manager's webhook server, on every replica.
func Setup(mgr manager.Manager, cache *viewcache.Cache, recorder *events.Recorder, options Options) error {
	log := mgr.GetLogger().WithName("webhook")
	h := newHandler(cache, mgr.GetClient(), recorder, log, options)
	server, slots := mgr.GetWebhookServer(), newSlots()
	server.Register("/mutate-claim", serve("persistentvolumeclaims", h.admitClaim, slots))
	server.Register("/mutate-volume", serve("persistentvolumes", h.admitVolume, slots))
	return errors.Join(mgr.Add(h.departures), mgr.Add(newProber(mgr.GetClient(), options.Policy.OwnNamespace, log)))
}

// viewSource is the part of a viewcache.Cache that the handlers read.
type viewSource interface {
	View() (*cluster.View, bool)
	Nodes() (nodes nodeMap, fresh bool)
}

type handler struct {
	cache      viewSource
	uncached   client.Reader
	recorder   *events.Recorder
	log        logr.Logger
	departures *departures
	policy     pins.Policy
	dryRun     bool
}

func newHandler(cache viewSource, uncached client.Reader, recorder *events.Recorder, log logr.Logger, options Options) *handler {
	metrics.Webhook.Declare(pins.StripSelectedNode, pins.RewriteAffinity)
	return &handler{
		cache: cache, uncached: uncached, recorder: recorder, log: log, dryRun: options.DryRun,
		departures: &departures{cache: cache, grace: options.NodeGoneGrace},
		policy:     options.Policy,
	}
}
