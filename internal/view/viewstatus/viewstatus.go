// Package viewstatus tells operators what in the view keeps Unmoor from acting: a resource that is
// not fresh, an object that cannot be decoded, or a pause.
package viewstatus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/view/viewcache"
)

const (
	// minInterval bounds the cost of frequent changes, and maxInterval renews the Events.
	minInterval = time.Second
	maxInterval = time.Minute
)

// reported are the resources that the metrics and Events are about.
var reported = []cluster.Resource{cluster.Namespaces, cluster.Repairs, cluster.Outages, cluster.Pools}

// Setup adds the readiness check and the metrics on every replica, and the Events on the leader.
func Setup(mgr manager.Manager, cache *viewcache.Cache, recorder *events.Recorder, ownNamespace string) error {
	policy := pins.Policy{OwnNamespace: ownNamespace}
	return errors.Join(
		metrics.Registry.Register(collector{cache: cache, policy: policy}),
		mgr.Add(&reporter{cache: cache, policy: policy, recorder: recorder, log: mgr.GetLogger().WithName("view")}),
		mgr.AddReadyzCheck("view", func(*http.Request) error {
			select {
			case <-cache.Synced():
				return nil
			default:
				return errors.New("the cluster has not been read yet")
			}
		}),
	)
}

// reporter writes the Events and log lines.
type reporter struct {
	cache    *viewcache.Cache
	policy   pins.Policy
	recorder *events.Recorder
	log      logr.Logger

	// pausedAt is in the Event, so that a second pause is no repeat of the first.
	pausedAt time.Time
	logged   map[string]bool
}

func (r *reporter) Start(ctx context.Context) error {
	changed := r.cache.Subscribe(reported...)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(maxInterval):
		}
		view, _ := r.cache.Only(reported...)
		r.reportPause(view)
		r.reportUndecodables(view)
	}, minInterval)
	return nil
}

func (r *reporter) reportPause(view *cluster.View) {
	paused := r.policy.Paused(view)
	switch {
	case paused && r.pausedAt.IsZero():
		r.pausedAt = time.Now()
		r.log.Info("Paused; no new action begins", "annotation", pins.PausedAnnotation)
	case !paused && !r.pausedAt.IsZero():
		r.pausedAt = time.Time{}
		r.log.Info("No longer paused")
	}
	if !paused {
		return
	}
	namespace := view.Namespaces[r.policy.OwnNamespace]
	// With a namespace in the reference, the Event is stored there rather than in "default".
	about := &corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Namespace: namespace.Name, Name: namespace.Name, UID: namespace.UID}
	r.recorder.Warning(about, pins.HoldPaused, fmt.Sprintf(
		"Unmoor found itself paused at %s, and begins no new action. A volume replacement under way is finished. To resume: %s",
		r.pausedAt.UTC().Format(time.RFC3339), pins.ResumeCommand(namespace.Name)))
}

func (r *reporter) reportUndecodables(view *cluster.View) {
	logged := map[string]bool{}
	for _, bad := range findings.Undecodables(view) {
		r.recorder.Warning(bad.Stored, bad.Reason, bad.Message+" Command: "+bad.Command)
		if logged[bad.Message] = true; !r.logged[bad.Message] {
			r.log.Info("Skipping an object that cannot be decoded", "resource", bad.Resource, "name", path.Base(bad.Object), "cause", api.DecodeError(bad.Stored))
		}
	}
	r.logged = logged
}
