package stories

import (
	"context"
	"errors"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

// ShopFix is what `unmoor check` says that the shop's ledger would need.
var ShopFix = []string{"fix", "ledger-0", "-n", "shop", "--give-up-data"}

// OpenShop runs two healthy databases on one of two machines: db has a cloud disk, and ledger a local one.
// Unlike a story, it is for an Unmoor that runs already, and it returns once that has published its settings.
func (c *Cluster) OpenShop(ctx context.Context) (*Scene, error) {
	s := &Scene{Story: Story{Name: "shop"}, Cluster: c}
	s.addPool(fakecloud.Pool{Name: s.Name, Desired: 1, Undiscoverable: true})
	err := c.Lab.CreateAll(ctx, objects.Namespace(s.Name),
		objects.StatefulSet(s.pod("db"), 1, csi.ClassEBS), objects.StatefulSet(s.pod("ledger"), 1, csi.ClassLocal))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.chooseMachineOf(ctx, "db-0", databaseClaim), s.chooseMachineOf(ctx, "ledger-0", "data-ledger-0")); err != nil {
		return nil, err
	}
	c.Cloud.Resize(s.Name, 2)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "unmoor"}}
	return s, errors.Join(s.awaitNode(ctx, c.Cloud.Machines(s.Name)[1].NodeName), s.await(ctx, lease, "held", func() bool {
		_, published := recovery.Published(lease)
		return published
	}))
}

// LoseShop has the cloud take the shop's machine back, runs ShopFix once db has recovered by itself, and waits until both are on record.
func (s *Scene) LoseShop(ctx context.Context) error {
	if err := s.lose(ctx, s.lost, s.Cloud.Reclaim); err != nil {
		return err
	}
	outage := &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: s.lost.NodeName}}
	if err := s.await(ctx, outage, "left with one pod down", func() bool { return outage.Status.PodsDown == "1 of 2" }); err != nil {
		return err
	}
	if _, err := s.Lab.Command(ctx, append(ShopFix, "--yes")...); err != nil {
		return err
	}
	return s.await(ctx, outage, "left with no pod down", func() bool { return outage.Status.PodsDown == "0 of 2" })
}
