package scaler_test

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

// deploy runs a one-pod Deployment that starts on the given node and is free to move.
func (b *bed) deploy(group, name, node string) {
	b.Helper()
	pod := b.pod(group, name, objects.Requesting("100m", "64Mi"))
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
			MatchFields: []corev1.NodeSelectorRequirement{objects.In(metav1.ObjectNameField, node)},
		}}},
	}}
	shared.Create(b, objects.Deployment(pod, 1))
	b.awaitApp(name, node)
}

func (b *bed) awaitApp(name, node string) {
	b.Helper()
	lab.Eventually(b, name+" runs on "+node, func() error {
		for _, pod := range shared.Kubelets.PodsOn(node) {
			if pod.Labels[objects.AppLabel] == name && pod.Status.Phase == corev1.PodRunning {
				return nil
			}
		}
		return errors.New("it does not")
	})
}

func TestScaleDownTakesOnlyWhatMayGo(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		pool, floor := b.addPool("mixed", fakecloud.Pool{Desired: 6}), b.addPool("floor", fakecloud.Pool{Min: 1, Desired: 2})
		machines := b.awaitNodes(pool)
		bare, disabled, local, guarded, movable, empty := machines[0], machines[1], machines[2], machines[3], machines[4], machines[5]
		b.awaitNodes(floor)

		shared.Create(b, b.pod("mixed", "bare", objects.OnNode(bare.NodeName)), objects.ClaimOn(b.namespace, "data", csi.ClassLocal, local.NodeName))
		lab.Must(b, shared.Client.Patch(b.Context(), named(disabled.NodeName), client.RawPatch(types.MergePatchType,
			[]byte(`{"metadata":{"annotations":{"cluster-autoscaler.kubernetes.io/scale-down-disabled":"true"}}}`))))
		b.deploy("mixed", "guarded", guarded.NodeName)
		b.deploy("mixed", "movable", movable.NodeName)
		shared.Create(b, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: "keep-one"},
			Spec: policyv1.PodDisruptionBudgetSpec{
				MinAvailable: new(intstr.FromInt(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{objects.AppLabel: "guarded"}},
			},
		})
		shared.AwaitBound(b, b.namespace, "data")
		unmoor := b.run("--scale-down-unneeded-time=2s", "--max-drain-parallelism=2")

		b.awaitSize(pool, 4)
		b.awaitSize(floor, 1)
		b.awaitEvent(named(guarded.NodeName), "ScaleDownFailed", "PodDisruptionBudget keep-one")
		lab.Consistently(b, 5*time.Second, "the rest stay", func() error {
			return errors.Join(expect("size", b.cloud.Desired(pool), 4), expect("size at the minimum", b.cloud.Desired(floor), 1))
		})
		for _, machine := range b.cloud.History(pool) {
			removed := machine.ID == movable.ID || machine.ID == empty.ID
			b.check(expect(machine.NodeName+" was removed", machine.EndedBy == fakecloud.Removed, removed))
			if !removed {
				b.check(b.tainted(machine.NodeName, removalTaint, false)())
			}
		}
		b.awaitApp("guarded", guarded.NodeName)
		b.awaitMetric(unmoor, 3, "unmoor_machines_removed_total", "reason=Unneeded")
	})
}

func TestAPoolsOptionTagWinsOverTheFlag(t *testing.T) {
	b := newBed(t, fakeaws.Start(shared.Kubelets))
	hasty := b.addPool("hasty", fakecloud.Pool{Desired: 1, Tags: map[string]string{
		"k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownunneededtime": "1s",
	}})
	patient := b.addPool("patient", fakecloud.Pool{Desired: 1})
	b.awaitNodes(hasty)
	b.awaitNodes(patient)
	b.run("--scale-down-unneeded-time=40s")

	b.awaitSize(hasty, 0)
	b.check(expect("size of the pool without the tag", b.cloud.Desired(patient), 1))
}

func TestScaleDownGivesAWSNoCauseToRebalance(t *testing.T) {
	b := newBed(t, fakeaws.Start(shared.Kubelets))
	pool := b.addPool("even", fakecloud.Pool{Desired: 4, Zones: []string{b.cloud.Zone(1), b.cloud.Zone(2)}})
	for _, machine := range b.awaitNodes(pool) {
		if machine.Zone == b.cloud.Zone(1) {
			shared.Create(t, b.pod("even", "on-"+machine.ID, objects.OnNode(machine.NodeName)))
		}
	}
	b.run("--scale-down-unneeded-time=1s")

	b.awaitSize(pool, 3)
	for _, machine := range b.cloud.Machines(pool) {
		if machine.Zone == b.cloud.Zone(2) && machine.Phase == fakecloud.Running {
			b.awaitEvent(named(machine.NodeName), "ScaleDownFailed", "AZRebalance")
		}
	}
	b.check(expect("size while the group rebalances", b.cloud.Desired(pool), 3))
	b.cloud.EditPool(pool, func(pool *fakecloud.Pool) { pool.AWS.Suspended = []string{"AZRebalance"} })
	b.awaitSize(pool, 2)
}

func TestNoClaimIsReleasedWhileItsMachineRuns(t *testing.T) {
	onBothCloudsInTurn(t, func(b *bed) {
		pool := b.addPool("local", fakecloud.Pool{Desired: 1, Spot: true})
		// Without other nodes, the release would wait as most nodes look gone.
		b.awaitNodes(b.addPool("other", fakecloud.Pool{Min: 3, Desired: 3}))
		machine := b.awaitNodes(pool)[0]
		class := csi.Class(b.namespace, csi.ClassLocal)
		claim := objects.ClaimOn(b.namespace, "data-db-0", class.Name, machine.NodeName)
		shared.Create(b, class, claim, objects.StatefulSet(b.pod("local", "db"), 1, class.Name))
		b.awaitRunning(b.pod("local", "db-0"))
		volume, err := shared.BoundVolume(b.Context(), b.namespace, claim.Name)
		lab.Must(b, err)
		// The retained volume would keep a later test's node of the same name.
		b.Cleanup(func() { lab.Must(b, shared.Client.Delete(context.Background(), volume)) })
		b.run("--node-gone-grace=1s", "--release-grace=1s", "--repair-namespace-selector="+corev1.LabelMetadataName+"="+b.namespace)
		lab.Eventually(b, "the scaler knows the machine's node", func() error {
			status, err := b.status(pool)
			return errors.Join(err, expect("known", len(status.Instances) == 1 && status.Instances[0].NodeName != "", true))
		})
		isReleased := func(want bool) func() error {
			return func() error {
				now := claim.DeepCopy()
				return errors.Join(shared.Refresh(b.Context(), now), expect("the claim is new", now.UID != claim.UID, want))
			}
		}

		lab.Must(b, shared.Kubelets.RemoveNode(b.Context(), machine.NodeName))
		b.awaitEvent(claim, pins.ReasonMachineRunning, machine.NodeName)
		decided := volume.DeepCopy()
		metav1.SetMetaDataAnnotation(&decided.ObjectMeta, pins.OnNodeLoss, pins.Release)
		lab.Must(b, shared.Client.Patch(b.Context(), decided, client.MergeFrom(volume)))
		lab.Consistently(b, 3*time.Second, "the claim stays", isReleased(false))
		b.cloud.Reclaim(machine.ProviderID)
		lab.Eventually(b, "the claim is released", isReleased(true))
	})
}

func TestAMachineWhoseNodeWasDeletedBeforeUnmoorCameKeepsItsData(t *testing.T) {
	b := newBed(t, fakeaws.Start(shared.Kubelets))
	pool := b.addPool("local", fakecloud.Pool{Desired: 1})
	node := b.awaitNodes(pool)[0].NodeName
	shared.Create(t, objects.ClaimOn(b.namespace, "data", csi.ClassLocal, node))
	shared.AwaitBound(t, b.namespace, "data")
	lab.Must(t, shared.Kubelets.RemoveNode(t.Context(), node))
	b.run("--max-node-provision-time=2s")

	b.awaitEvent(record(pool), "DeleteUnregisteredFailed", "node-local volume")
	b.check(b.noCalls(fakecloud.Remove)())
}

func (b *bed) diskClass() string {
	return map[string]string{"aws": csi.ClassEBS, "azure": csi.ClassAzureZRS}[b.cloud.Name()]
}

// podWithDisk runs a pod whose disk is attached to the pool's only node.
func (b *bed) podWithDisk(group string) (*corev1.Pod, *corev1.PersistentVolume) {
	b.Helper()
	pod := b.pod(group, "database", objects.Mounting("data"))
	shared.Create(b, objects.Claim(b.namespace, "data", b.diskClass()), pod)
	b.awaitRunning(pod)
	volume, err := shared.BoundVolume(b.Context(), b.namespace, "data")
	lab.Must(b, err)
	return pod, volume
}

func TestScaleDownWaitsForDisksAndNoEndOfTheProcessLeavesATaint(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		pool := b.addPool("disk", fakecloud.Pool{Desired: 1, Zones: []string{b.cloud.Zone(1)}})
		pod, volume := b.podWithDisk("disk")
		detach := shared.Storage.HangDriver(volume.Name)
		lab.Must(b, shared.Client.Delete(b.Context(), pod))
		tainted, clean := b.tainted(pod.Spec.NodeName, removalTaint, true), b.tainted(pod.Spec.NodeName, removalTaint, false)

		stopped := b.run("--scale-down-unneeded-time=1s")
		lab.Eventually(b, "the node is tainted", tainted)
		lab.Must(b, stopped.Terminate(b.Context()))
		lab.Eventually(b, "a scaler that is stopped lifts its taint", clean)

		killed := b.run("--scale-down-unneeded-time=1s")
		lab.Eventually(b, "the node is tainted again", tainted)
		killed.Kill()
		successor := b.run()
		lab.Eventually(b, "the next scaler lifts the taint", clean)
		successor.Kill()

		b.run("--scale-down-unneeded-time=1s")
		lab.Eventually(b, "the node is tainted a third time", tainted)
		lab.Consistently(b, 4*time.Second, "the machine stays while its disk is attached", b.noCalls(fakecloud.Remove))
		detach()
		b.awaitSize(pool, 0)
	})
}

func TestOnlyATerminatedMachineIsTakenOutOfService(t *testing.T) {
	onBothCloudsInTurn(t, func(b *bed) {
		lost := b.addPool("lost", fakecloud.Pool{Desired: 1, Spot: true, Zones: []string{b.cloud.Zone(1)}})
		silent := b.awaitNodes(b.addPool("silent", fakecloud.Pool{Desired: 1}))[0]
		b.cloud.SetTrouble(lost, fakecloud.Trouble{KeepNodes: true})
		pod, _ := b.podWithDisk("lost")
		unmoor := b.run("--node-gone-grace=1s", "--detach-from-gone-nodes=false")
		lab.Eventually(b, "the pool is known", func() error {
			_, err := b.status(lost)
			return err
		})

		lab.Must(b, shared.Kubelets.HaltNode(b.Context(), silent.NodeName))
		b.cloud.Reclaim(b.cloud.Machines(lost)[0].ProviderID)
		lab.Eventually(b, "the dead node is out of service", b.tainted(pod.Spec.NodeName, corev1.TaintNodeOutOfService, true))
		// Without the taint this takes six minutes.
		lab.Eventually(b, "its disk is detached", func() error {
			node, err := b.node(pod.Spec.NodeName)
			return errors.Join(err, expect("attached disks", len(node.Status.VolumesAttached), 0))
		})
		b.check(b.tainted(silent.NodeName, corev1.TaintNodeOutOfService, false)())

		successor := b.pod("lost", "successor", objects.Mounting("data"))
		shared.Create(b, successor)
		b.awaitRunning(successor)
		b.awaitMetric(unmoor, 1, "unmoor_pods_freed_total", "action=TaintOutOfService")
	})
}

func TestAHungNodeGoesWithItsDiskAndItsTerminatingPod(t *testing.T) {
	b := newBed(t, fakeaws.Start(shared.Kubelets))
	pool := b.addPool("hung", fakecloud.Pool{Desired: 1, Zones: []string{b.cloud.Zone(1)}})
	b.awaitNodes(b.addPool("healthy", fakecloud.Pool{Min: 1, Desired: 1}))
	pod, volume := b.podWithDisk("hung")
	lab.Must(b, shared.Kubelets.HaltNode(b.Context(), pod.Spec.NodeName))
	lab.Must(b, shared.Client.Delete(b.Context(), pod, client.GracePeriodSeconds(1)))
	// The nodes are checked ten times in the unneeded time.
	unmoor := b.run("--scale-down-unready-time=1s", "--scale-down-unneeded-time=30s", shortProvisionTime)

	b.awaitSize(pool, 0)
	b.awaitMetric(unmoor, 1, "unmoor_machines_removed_total", "reason=Unready")
	b.check(expect("the disk was destroyed", shared.Storage.WasDestroyed(volume), false))
}
