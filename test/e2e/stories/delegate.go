package stories

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/test/lab/autoscaler"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

var emptyZone = Story{
	Name:    "empty-zone",
	Problem: "A disk is in zone 2 and the three-zone pool's only node in zone 1, so a stand-in for Cluster Autoscaler refuses the pod",
	stuck:   1,
	stage: func(ctx context.Context, s *Scene) error {
		var scanning context.Context
		scanning, s.stopAutoscaler = context.WithCancel(ctx)
		autoscaler.Start(scanning, s.Lab.Client, s.Cloud).AddGroup(fakecloud.Pool{
			Name: s.Name, Desired: 1, Max: 20, Zones: []string{s.Cloud.Zone(1), s.Cloud.Zone(2), s.Cloud.Zone(3)},
			Labels: map[string]string{label: s.Name}, Undiscoverable: true,
		})
		if err := s.awaitNode(ctx, s.Cloud.Machines(s.Name)[0].NodeName); err != nil {
			return err
		}
		claim := objects.Claim(s.Name, "data", csi.ClassAzureDisk)
		claim.Spec.VolumeName = s.Name
		s.volume = objects.Volume(s.Name, s.Cloud.CSIDriver(), claim, objects.Term(objects.In(s.Cloud.CSIZoneKey(), s.Cloud.Zone(2))))
		if err := s.Lab.CreateAll(ctx, s.volume, claim); err != nil {
			return err
		}
		if err := s.await(ctx, claim, "Bound", func() bool { return claim.Status.Phase == corev1.ClaimBound }); err != nil {
			return err
		}
		return s.Lab.CreateAll(ctx, s.pod("db", objects.Mounting(claim.Name)))
	},
	outcome: func(ctx context.Context, s *Scene) (string, error) {
		// It would comment on the pods of later stories.
		s.stopAutoscaler()
		var left corev1.PodList
		if err := s.Lab.Client.List(ctx, &left, client.HasLabels{delegate.PlaceholderLabel}); err != nil {
			return "", err
		}
		size, calls := s.Cloud.Desired(s.Name), s.calls(s.Name, fakecloud.Grow)
		if size != 2 || len(calls) > 0 || len(left.Items) > 0 {
			return "", fmt.Errorf("the pool has size %d after Unmoor's calls %+v, and %d placeholders are left", size, calls, len(left.Items))
		}
		return fmt.Sprintf("the autoscaler grew the pool 1 -> %d; %d cloud calls from Unmoor; %d placeholders left", size, len(calls), len(left.Items)), nil
	},
}
