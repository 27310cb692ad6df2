package repair_test

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestRewriteTakesThePathThatTheServerAllows(t *testing.T) {
	r := newRig(t)
	workloads := r.strand(csi.ClassPinnedEBS, csi.ClassPinnedNFS)
	probe := r.lab.Client.Patch(r.ctx, workloads[0].original.DeepCopy(), merge(`{"spec":{"nodeAffinity":null}}`), client.DryRunAll)
	inPlace := probe == nil
	if strings.Contains(labOptions.FeatureGates, "MutablePVNodeAffinity=true") && !inPlace {
		t.Fatalf("the gate is on, but the API server says: %v", probe)
	}
	t.Logf("in place: %t", inPlace)

	process := r.run()
	for _, w := range workloads {
		r.eventually("the pod runs on the same data", w.repaired)
		volume, err := w.volume()
		r.must(err)
		if sameObject := volume.UID == w.original.UID; sameObject != inPlace {
			t.Errorf("the volume kept its UID: %t, want %t", sameObject, inPlace)
		}
		r.awaitEvent(w.oldClaim, pins.ReasonNodeGone)
		if !inPlace {
			r.awaitEvent(w.oldClaim, "ReplacingVolume")
		}
		r.eventually("the claim is tidied", func() error { return r.selects(w.oldClaim.Name, "") })
	}
	r.awaitMetric(process, 2, "unmoor_repairs_total", "action=RewriteAffinity", "source=controller", "result=success")
	r.awaitMetric(process, 2, "unmoor_repair_delay_seconds_count", "action=RewriteAffinity")
	r.awaitMetric(process, 2, "unmoor_pods_freed_total", "action=RewriteAffinity")
	r.awaitMetric(process, 0, "unmoor_pods_freed_total", "action=StripSelectedNode")
	r.awaitMetric(process, 0, "unmoor_repairs_total", "result=error")
	r.awaitMetric(process, 0, "unmoor_oldest_open_repair_seconds")

	r.shell("kubectl wait --for=condition=Succeeded volumerepair " + workloads[0].recordName(1))
	table := strings.Split(r.shell("kubectl get volumerepairs "+workloads[0].recordName(1)), "\n")
	if got := strings.Join(strings.Fields(table[0]), " "); got != "NAME NAMESPACE CLAIM ACTION NODE OR ZONE STATE REASON AGE" {
		t.Errorf("the columns are %s", got)
	}
	if want := []string{r.namespace, workloads[0].oldClaim.Name, "RewriteAffinity", workloads[0].node, "Succeeded"}; !slices.Equal(strings.Fields(table[1])[1:6], want) {
		t.Errorf("the row is %s, want %v", table[1], want)
	}
}

func TestAReplacementWaitsForTheProvisionerWhileItCanBeUndone(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	workloads := r.strand(csi.ClassPinnedNFS, csi.ClassPinnedNFS)
	returns, stays := workloads[0], workloads[1]
	resume := r.lab.Storage.StopProvisioner()
	defer resume()
	r.run("--repair-timeout=1s")

	for _, w := range workloads {
		r.eventually("the repair waits", func() error { return errors.Join(w.inState(api.RepairStuck, "FinalizerHeld"), w.guarded()) })
	}
	r.must(r.addNode(returns.node))
	r.eventually("one is undone", func() error {
		return errors.Join(returns.inState(api.RepairCancelled, ""), returns.running(), returns.settled(), returns.untouched())
	})
	resume()
	r.eventually("the other goes on", stays.repaired)
}

func TestRetiredZoneKeyIsRenamedInPlace(t *testing.T) {
	r := newRig(t)
	node := r.namespace + "-first"
	r.must(r.addNode(node))
	claim := objects.Claim(r.namespace, "data", csi.ClassPinnedNFS)
	claim.Spec.AccessModes = manyWriters
	r.lab.Create(t, claim)
	volume := objects.Volume(r.namespace, csi.NFS, claim,
		objects.Term(objects.In(corev1.LabelFailureDomainBetaZone, zone), objects.In(corev1.LabelHostname, node)))
	r.lab.Create(t, volume)
	// The scheduler skips the affinity of a volume that is bound while it places the pod.
	r.lab.AwaitBound(t, r.namespace, "data")
	r.lab.Create(t, r.pod("app", objects.Mounting("data")))
	r.eventually("the retired key holds the pod", func() error { return r.waiting("app") })

	r.run()
	r.eventually("the pod runs", func() error { return r.lab.PodRunning(r.ctx, r.namespace, "app") })
	r.awaitEvent(claim, pins.ReasonRetiredKey)
	renamed, err := r.lab.BoundVolume(r.ctx, r.namespace, "data")
	r.must(err)
	if renamed.UID != volume.UID {
		t.Error("the volume was replaced")
	}

	// The pin that the renaming kept does not count as one that came back.
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, node))
	r.lab.Create(t, r.pod("next", objects.Mounting("data")))
	r.eventually("the next pod runs elsewhere", func() error { return r.lab.PodRunning(r.ctx, r.namespace, "next") })
}

func (w *workload) copyOfOriginal() *corev1.PersistentVolume {
	volume := w.original.DeepCopy()
	volume.ObjectMeta = metav1.ObjectMeta{Name: volume.Name, Labels: volume.Labels, Annotations: volume.Annotations, Finalizers: volume.Finalizers}
	return volume
}

func TestSecondWriterCreatesTheVolumeInTheGap(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	workloads := r.strand(slices.Repeat([]string{csi.ClassPinnedEBS}, 4)...)
	samePin, noPin, otherDisk, noUID := workloads[0], workloads[1], workloads[2], workloads[3]
	for w, change := range map[*workload]func(*corev1.PersistentVolume){
		samePin:   func(*corev1.PersistentVolume) {},
		noPin:     func(volume *corev1.PersistentVolume) { volume.Spec.NodeAffinity = zoneOnly },
		otherDisk: func(volume *corev1.PersistentVolume) { volume.Spec.CSI.VolumeHandle = "other-" + volume.Name },
		noUID:     func(volume *corev1.PersistentVolume) { volume.Spec.ClaimRef.UID = "" },
	} {
		w.interrupt(inTheGap, func() apiproxy.Fault {
			volume := w.copyOfOriginal()
			change(volume)
			if err := r.lab.Client.Create(r.ctx, volume); err != nil {
				t.Error(err)
			}
			return apiproxy.Fault{}
		})
	}
	process := r.run()

	r.eventually("a volume that fits is adopted", noPin.repaired)
	r.awaitEvent(samePin.oldClaim, pins.ReasonPinReturned)
	r.eventually("the pin that came back is not fought over", func() error {
		return errors.Join(samePin.inState(api.RepairCancelled, ""), samePin.settled(), samePin.keepsClaim(), samePin.whole(func(*corev1.PersistentVolume) {}))
	})
	for _, w := range []*workload{otherDisk, noUID} {
		r.eventually("a stranger stops the repair", func() error { return w.inState(api.RepairStuck, "NameTaken") })
		r.awaitEvent(w.oldClaim, "NameTaken")
	}
	r.awaitMetric(process, 2, "unmoor_stuck_repairs", "reason=NameTaken")

	r.runDocumented("Another volume took the name", "PV="+otherDisk.original.Name)
	r.eventually("the original is restored", otherDisk.repaired)

	record, err := noUID.record()
	r.must(err)
	r.must(r.lab.Client.Delete(r.ctx, record))
	r.eventually("deleting the VolumeRepair gives it up", noUID.settled)
	if r.lab.Storage.WasDestroyed(noUID.original) {
		t.Error("the disk was destroyed")
	}
}

func TestEditsDuringAReplacementSurvive(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	workloads := r.strand(csi.ClassPinnedEBS, csi.ClassPinnedEBS)
	edit := func(w *workload, when moment, patch string) {
		w.interrupt(when, func() apiproxy.Fault {
			if err := r.lab.Client.Patch(r.ctx, w.original.DeepCopy(), merge("%s", patch)); err != nil {
				t.Error(err)
			}
			return apiproxy.Fault{}
		})
	}
	edit(workloads[0], afterBeginning, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	edit(workloads[1], beforeDelete, `{"metadata":{"labels":{"team":"billing"}}}`)
	r.run()

	r.eventually("Retain stays, since it was the user's choice", func() error {
		return errors.Join(workloads[0].inState(api.RepairSucceeded, ""), workloads[0].whole(func(want *corev1.PersistentVolume) {
			want.Spec.NodeAffinity, want.Spec.PersistentVolumeReclaimPolicy = zoneOnly, corev1.PersistentVolumeReclaimRetain
			want.Finalizers = []string{"kubernetes.io/pv-protection", csi.AttacherFinalizer(csi.EBS)}
		}))
	})
	r.eventually("the last label is kept", func() error {
		return errors.Join(workloads[1].inState(api.RepairSucceeded, ""), workloads[1].whole(func(want *corev1.PersistentVolume) {
			want.Spec.NodeAffinity, want.Labels["team"] = zoneOnly, "billing"
		}))
	})
}

func TestAVolumeStaysRetainIfItsClaimIsMadeAgainInTheGap(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	w := r.strand(csi.ClassPinnedEBS)[0]
	w.runAndKillAt(inTheGap).lift()

	r.must(errors.Join(r.lab.Client.Delete(r.ctx, w.owner), r.lab.Client.Delete(r.ctx, w.oldClaim),
		r.lab.Client.Patch(r.ctx, w.oldClaim.DeepCopy(), merge(`{"metadata":{"finalizers":null}}`))))
	again := objects.Claim(r.namespace, w.oldClaim.Name, csi.ClassPinnedEBS)
	again.Spec.VolumeName = w.original.Name
	r.lab.Create(t, again)
	r.run()

	r.awaitEvent(again, "VolumeKept")
	r.eventually("the repair is over", w.settled)
	r.shell(`kubectl patch pv "$PV" -p '{"spec":{"claimRef":{"uid":null}}}'`, "PV="+w.original.Name)
	r.lab.AwaitBound(t, r.namespace, again.Name)
	if r.lab.Storage.WasDestroyed(w.original) {
		t.Error("the disk was destroyed")
	}
}

func TestShutdownFinishesAReplacementThatHasDeletedItsVolume(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	w := r.strand(csi.ClassPinnedEBS)[0]
	started := make(chan *lab.Unmoor, 1)
	trap := w.interrupt(inTheGap, func() apiproxy.Fault {
		(<-started).Signal(syscall.SIGTERM)
		return apiproxy.Fault{Delay: 300 * time.Millisecond}
	})
	process := r.lab.Launch(t, r.options())
	started <- process
	r.awaitTrap(trap)
	r.must(process.Wait(r.ctx))
	r.must(errors.Join(w.inState(api.RepairSucceeded, ""), w.settled()))
	r.eventually("the volume is whole", w.unpinned)
}

func TestStandbyTakesOverFromAKilledLeader(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	w := r.strand(csi.ClassPinnedEBS)[0]
	trap := w.freeze(inTheGap)
	leader := r.run("--leader-elect=true")
	r.awaitTrap(trap)

	options := r.options("--leader-elect=true")
	options.Proxy = r.lab.Proxy(t)
	r.lab.Run(t, options)
	lab.Consistently(t, time.Second, "the standby leaves the repair to the leader", func() error {
		if _, err := w.volume(); err == nil {
			return errors.New("the volume is back")
		}
		return nil
	})
	leader.Kill()
	r.eventually("the standby finishes it", w.repaired)
}
