package leader

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/recovery"
)

// Publish writes the settings on the Lease that this process has just taken. It tries until it has, or the context ends.
func Publish(ctx context.Context, live client.Client, settings recovery.Settings) error {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (done bool, _ error) {
		var lease coordinationv1.Lease
		if live.Get(ctx, cluster.Key{Namespace: settings.OwnNamespace, Name: cluster.LeaseName}, &lease) != nil {
			return false, nil
		}
		settings.Publish(&lease)
		return live.Update(ctx, &lease) == nil, nil
	})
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
