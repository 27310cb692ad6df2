package fix

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/events"
	"unmoor.io/unmoor/internal/leader"
	"unmoor.io/unmoor/internal/paging"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/internal/terminal"
)

const checkInterval = 2 * time.Second

var errControllerStopped = errors.New("the controller has stopped")

// controllerWatch notices a controller in the cluster that has stopped, or will not do the work.
type controllerWatch struct {
	client client.Client
	steps  *terminal.Steps
	claims []cluster.Key

	leader leader.Leader
	// renewalSeen is by this machine's clock, which may differ from the controller's.
	renewalSeen, checked time.Time
	printed              []types.UID
}

func (w *controllerWatch) check(ctx context.Context) error {
	if time.Since(w.checked) < checkInterval {
		return nil
	}
	w.checked = time.Now()
	leases := cluster.NewView()
	if err := paging.List(ctx, w.client, cluster.Leases, leases.Add); err != nil {
		return err
	}
	switch current := leader.In(leases, w.leader.Namespace); {
	case current.Held && !current.Renewed.Equal(w.leader.Renewed):
		w.leader, w.renewalSeen = current, time.Now()
		return w.readEvents(ctx)
	case time.Since(w.renewalSeen) > w.leader.Duration:
		return errControllerStopped
	}
	return nil
}

// readEvents goes by what the present leader has said about the claims.
func (w *controllerWatch) readEvents(ctx context.Context) error {
	var list corev1.EventList
	err := w.client.List(ctx, &list, client.InNamespace(w.claims[0].Namespace),
		client.MatchingFields{"involvedObject.kind": "PersistentVolumeClaim", "source": events.Component})
	if err != nil {
		return fmt.Errorf("list the controller's Events: %w", err)
	}
	for _, event := range list.Items {
		claim := cluster.Key{Namespace: event.Namespace, Name: event.InvolvedObject.Name}
		if !slices.Contains(w.claims, claim) || event.LastTimestamp.Unix() < w.leader.Acquired.Unix() || slices.Contains(w.printed, event.UID) {
			continue
		}
		w.printed = append(w.printed, event.UID)
		switch event.Reason {
		case "DryRun", pins.ReasonActionDisabled:
			return fmt.Errorf("the controller in namespace %s will not make this repair (%s). Change its flags, or scale it to zero and run this command again", w.leader.Namespace, event.Reason)
		case "ReleaseScheduled", "RepairFailed", "ReplacingVolume":
			w.steps.Printf("Controller: %s", event.Message)
		}
	}
	return nil
}
