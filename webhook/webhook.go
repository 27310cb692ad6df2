// Package webhook repairs claims and volumes as they arrive, from a restore or a clone, by the same
// rules as pvcfixer. It never denies a request: whatever it leaves, the controller repairs.
package webhook

import (
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/report/metrics"
	"unmoor.io/unmoor/internal/view/viewcache"
)

// Setup serves /mutate-claim and /mutate-volume on the manager's webhook server, on every replica.
func Setup(mgr manager.Manager, cache *viewcache.Cache, recorder *events.Recorder, settings recovery.Settings) error {
	log := mgr.GetLogger().WithName("webhook")
	h := newHandler(cache, mgr.GetClient(), recorder, log, settings)
	server, slots := mgr.GetWebhookServer(), newSlots()
	server.Register("/mutate-claim", serve("persistentvolumeclaims", h.admitClaim, slots))
	server.Register("/mutate-volume", serve("persistentvolumes", h.admitVolume, slots))
	return mgr.Add(newProber(mgr.GetClient(), settings.OwnNamespace, log))
}

// viewSource is the part of a viewcache.Cache that the handlers read.
type viewSource interface {
	View() (*cluster.View, bool)
	Only(...cluster.Resource) (*cluster.View, bool)
}

type handler struct {
	cache    viewSource
	uncached client.Reader
	recorder *events.Recorder
	log      logr.Logger
	settings recovery.Settings
}

func newHandler(cache viewSource, uncached client.Reader, recorder *events.Recorder, log logr.Logger, settings recovery.Settings) *handler {
	metrics.Webhook.Declare(pins.StripSelectedNode, pins.RewriteAffinity)
	return &handler{cache: cache, uncached: uncached, recorder: recorder, log: log, settings: settings}
}
