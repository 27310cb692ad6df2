package stories

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

// databaseClaim is the claim of the StatefulSet that loseDatabase runs.
const databaseClaim = "data-db-0"

var zrsJob = Story{
	Name:    "zrs-job",
	Problem: "A job's zone-redundant disk was last used on an evicted spot node; the scale set is at zero",
	stuck:   1,
	stage: func(ctx context.Context, s *Scene) (err error) {
		s.addPool(fakecloud.Pool{Name: s.Name, Desired: 1, Spot: true, Managed: true})
		disk, spot := objects.Mounting("data"), objects.Tolerating("kubernetes.azure.com/scalesetpriority")
		first := objects.Job(s.pod("yesterday", disk, spot, objects.Annotated(kubelet.RunFor, "0s")))
		if err := s.Lab.CreateAll(ctx, objects.Claim(s.Name, "data", csi.ClassAzureZRS), first); err != nil {
			return err
		}
		if err := s.await(ctx, first, "done", func() bool { return first.Status.Succeeded == 1 }); err != nil {
			return err
		}
		if s.volume, err = s.Lab.BoundVolume(ctx, s.Name, "data"); err != nil {
			return err
		}
		if err := s.await(ctx, s.volume, "detached", func() bool { return len(s.Lab.Storage.AttachedTo(s.volume)) == 0 }); err != nil {
			return err
		}
		if err := s.lose(ctx, s.Cloud.Machines(s.Name)[0], s.Cloud.Reclaim); err != nil {
			return err
		}
		return s.Lab.CreateAll(ctx, objects.Job(s.pod("today", disk, spot)))
	},
	outcome: func(ctx context.Context, s *Scene) (string, error) {
		grew, err := s.grewOnce(s.Name, 0, 1)
		return grew + "; same disk", errors.Join(err, s.keptDisk(ctx, "data"), s.forgotLostNode(ctx, "data"))
	},
}

var staleClaim = Story{
	Name:    "stale-claim",
	Problem: "An unbound claim names a reclaimed node, whose provisioner went with it, so the replacement node is no use",
	stuck:   1,
	stage:   func(ctx context.Context, s *Scene) error { return s.loseSelectedNode(ctx, s.Cloud.Reclaim) },
	outcome: func(ctx context.Context, s *Scene) (string, error) { return s.boundElsewhere(ctx) },
}

var emptyPool = Story{
	Name:    "empty-pool",
	Problem: "An unbound claim names a node that is gone, and its group is at zero",
	stuck:   1,
	stage: func(ctx context.Context, s *Scene) error {
		return s.loseSelectedNode(ctx, func(string) { s.Cloud.Resize(s.Name, 0) })
	},
	outcome: func(ctx context.Context, s *Scene) (string, error) {
		grew, err := s.grewOnce(s.Name, 0, 1)
		bound, unbound := s.boundElsewhere(ctx)
		return grew + "; " + bound, errors.Join(err, unbound)
	},
}

var pinnedNFS = Story{
	Name:    "pinned-nfs",
	Problem: "A ReadWriteMany NFS volume is pinned to a reclaimed node, so the replacement node is no use",
	stuck:   1,
	stage: func(ctx context.Context, s *Scene) error {
		set := objects.StatefulSet(s.pod("files"), 1, csi.ClassPinnedNFS)
		set.Spec.VolumeClaimTemplates[0].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		return s.loseSet(ctx, set, 1)
	},
	outcome: func(ctx context.Context, s *Scene) (string, error) {
		if calls := s.calls(s.Name, fakecloud.Grow); len(calls) > 0 {
			return "", fmt.Errorf("the pool grew although it had room: %+v", calls)
		}
		return "same claim, same data", s.keptDisk(ctx, "data-files-0")
	},
}

var attachedDisk = Story{
	Name:    "attached-disk",
	Problem: "A database's disk is still attached to an evicted node, and Kubernetes waits six minutes to detach it",
	stuck:   1,
	stage:   func(ctx context.Context, s *Scene) error { return s.loseDatabase(ctx, csi.ClassAzureDisk, 2) },
	outcome: func(ctx context.Context, s *Scene) (string, error) {
		return "same disk, moved by the attacher", s.movedDisk(ctx)
	},
}

var stoppedNode = Story{
	Name:    "stopped-node",
	Problem: "A database's machine was stopped. Its Node stays, marked as shut down, and Kubernetes waits for its kubelet for ever",
	stuck:   1,
	stage: func(ctx context.Context, s *Scene) error {
		s.addPool(fakecloud.Pool{Name: s.Name, Desired: 2})
		if err := s.Lab.CreateAll(ctx, objects.StatefulSet(s.pod("db"), 1, csi.ClassEBS)); err != nil {
			return err
		}
		if err := s.chooseMachineOf(ctx, "db-0", databaseClaim); err != nil {
			return err
		}
		s.Cloud.SwitchOff(s.lost.ProviderID, fakecloud.Stopped)
		// The cloud's controller sets the taint, and Kubernetes evicts the pod five minutes later.
		return errors.Join(s.Lab.Kubelets.HaltNode(ctx, s.lost.NodeName),
			s.Lab.Taint(ctx, s.lost.NodeName, lab.ShutdownTaint), s.Lab.Client.Delete(ctx, objects.Pod(s.Name, "db-0")))
	},
	outcome: func(ctx context.Context, s *Scene) (string, error) {
		taint, err := s.Lab.OutOfServiceTaint(ctx, s.lost.NodeName)
		if err == nil && taint == "" {
			err = errors.New("the Node is not tainted out of service")
		}
		return "same disk; the Node stays, out of service", errors.Join(err, s.movedDisk(ctx))
	},
}

var lostCache = Story{
	Name:    "lost-cache",
	Problem: "A cache's local volume went with its evicted node; its class says recreate",
	stuck:   1,
	stage: func(ctx context.Context, s *Scene) error {
		class := csi.Class("local-cache", csi.ClassLocal)
		class.Annotations = map[string]string{pins.OnNodeLoss: pins.Recreate}
		if err := s.Lab.CreateAll(ctx, class); err != nil {
			return err
		}
		return s.loseSet(ctx, objects.StatefulSet(s.pod("cache"), 1, class.Name), 2)
	},
	outcome: func(ctx context.Context, s *Scene) (string, error) { return s.keptOldVolume(ctx, "data-cache-0") },
}

var lostLocal = Story{
	Name:    "lost-local",
	Problem: "A database's local volume went with its reclaimed node; only a person may give the data up",
	stuck:   1,
	stage:   func(ctx context.Context, s *Scene) error { return s.loseDatabase(ctx, csi.ClassLocal, 1) },
	operate: func(ctx context.Context, s *Scene) (string, error) {
		err := lab.Await(ctx, lab.Patience, func() error {
			warnings, err := s.Lab.Events(ctx, objects.Claim(s.Name, databaseClaim, ""), pins.ReasonLocalData)
			if err == nil && len(warnings) == 0 {
				err = errors.New("the lost data has not been reported")
			}
			return err
		})
		if err := errors.Join(err, s.keptDisk(ctx, databaseClaim)); err != nil {
			return "", err
		}
		if calls := s.calls(s.Name, fakecloud.Grow); len(calls) > 0 {
			return "", fmt.Errorf("the pool grew for a pod that no node could help: %+v", calls)
		}
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"release"}}}`, pins.OnNodeLoss)
		return fmt.Sprintf("kubectl annotate pv %s %s=release", s.volume.Name, pins.OnNodeLoss),
			s.Lab.Client.Patch(ctx, s.volume, client.RawPatch(types.MergePatchType, patch))
	},
	outcome: func(ctx context.Context, s *Scene) (string, error) { return s.keptOldVolume(ctx, databaseClaim) },
}

// loseSelectedNode leaves a job whose unbound claim names a machine that end has taken away.
func (s *Scene) loseSelectedNode(ctx context.Context, end func(providerID string)) error {
	s.addPool(fakecloud.Pool{Name: s.Name, Desired: 1, Spot: true})
	if err := s.lose(ctx, s.Cloud.Machines(s.Name)[0], end); err != nil {
		return err
	}
	return s.Lab.CreateAll(ctx,
		objects.ClaimOn(s.Name, "data", csi.ClassPerNode, s.lost.NodeName), objects.Job(s.pod("report", objects.Mounting("data"))))
}

func (s *Scene) boundElsewhere(ctx context.Context) (string, error) {
	_, unbound := s.Lab.BoundVolume(ctx, s.Name, "data")
	return "claim Bound", errors.Join(unbound, s.forgotLostNode(ctx, "data"))
}

func (s *Scene) loseDatabase(ctx context.Context, class string, machines int32) error {
	return s.loseSet(ctx, objects.StatefulSet(s.pod("db"), 1, class), machines)
}

// loseSet runs a StatefulSet of one on a pool of spot machines, and the cloud then takes back the one that it is on.
func (s *Scene) loseSet(ctx context.Context, set *appsv1.StatefulSet, machines int32) error {
	s.addPool(fakecloud.Pool{Name: s.Name, Desired: machines, Spot: true})
	if err := s.Lab.CreateAll(ctx, set); err != nil {
		return err
	}
	return s.loseNodeOf(ctx, set.Name+"-0", "data-"+set.Name+"-0")
}

// movedDisk checks that the database has its disk, and that the lost machine has not.
func (s *Scene) movedDisk(ctx context.Context) error {
	if nodes := s.Lab.Storage.AttachedTo(s.volume); len(nodes) != 1 || nodes[0] == s.lost.NodeName {
		return fmt.Errorf("the disk is attached to %v", nodes)
	}
	return s.keptDisk(ctx, databaseClaim)
}

// keptOldVolume checks that the claim has a new volume, and that nothing will reclaim the one from before the loss.
func (s *Scene) keptOldVolume(ctx context.Context, claim string) (string, error) {
	fresh, err := s.Lab.BoundVolume(ctx, s.Name, claim)
	if err := errors.Join(err, s.Lab.Refresh(ctx, s.volume)); err != nil {
		return "", err
	}
	policy := s.volume.Spec.PersistentVolumeReclaimPolicy
	if fresh.Name == s.volume.Name || policy != corev1.PersistentVolumeReclaimRetain {
		return "", fmt.Errorf("the claim has volume %s, and the old one, %s, has policy %s", fresh.Name, s.volume.Name, policy)
	}
	return fmt.Sprintf("new claim, old PV kept as %s", policy), nil
}

// keptDisk checks that the claim is the one from before the loss, and is Bound to the same storage.
func (s *Scene) keptDisk(ctx context.Context, claim string) error {
	now, err := s.Lab.BoundVolume(ctx, s.Name, claim)
	if err == nil && (csi.Disk(now) != csi.Disk(s.volume) || now.Spec.ClaimRef.UID != s.volume.Spec.ClaimRef.UID) {
		err = fmt.Errorf("claim %s was %s on %s, and is %s on %s", claim,
			s.volume.Spec.ClaimRef.UID, csi.Disk(s.volume), now.Spec.ClaimRef.UID, csi.Disk(now))
	}
	return err
}

// forgotLostNode waits, because tidying a Bound claim need not come before the pod runs.
func (s *Scene) forgotLostNode(ctx context.Context, name string) error {
	claim := objects.Claim(s.Name, name, "")
	return s.await(ctx, claim, "rid of its lost node", func() bool { return claim.Annotations[objects.SelectedNode] != s.lost.NodeName })
}
