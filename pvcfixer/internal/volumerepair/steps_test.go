package volumerepair

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

type stepTest struct {
	name  string
	state change
	want  string
}

func runSteps(t *testing.T, action pins.Action, tests []stepTest) {
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			if got := newFixture(t, action, test.state).next(); got != test.want {
				t.Errorf("the step is %q, want %q", got, test.want)
			}
		})
	}
}

const (
	finishes = "finish the VolumeRepair"
	cancels  = "record the cancellation"
	restores = "restore the reclaim policy, record that the volume is back, mark the claim as done, " + finishes
)

func TestStepsOfARewrite(t *testing.T) {
	ready := all(begun, claimHeld, secured, committed)
	runSteps(t, pins.RewriteAffinity, []stepTest{
		{"opened", all(), "try to rewrite the affinity in place, on live rules"},
		{"rewritten in place", func(f *fixture) { f.volume.Spec.NodeAffinity = nil }, "mark the claim as done, " + finishes},
		{"immutable", immutable, "dry-run the new volume, begin the repair, on live rules"},
		{"begun", begun, "put a finalizer on the claim"},
		{"claim held", all(begun, claimHeld), "set the volume to Retain"},
		{"Retain", all(begun, claimHeld, secured), "record that the delete is next"},
		{"committed", ready, "dry-run the new volume, delete the PersistentVolume object (the disk stays), on live users"},
		{"deleted", all(ready, volumeDeleted), "remove the old object's finalizer"},
		{"gone", all(ready, volumeGone), "create the PersistentVolume object again"},
		{"replaced, the claim Lost", all(ready, replaced, claimLost), "ask kube-controller-manager to bind the claim, wait NotBound"},
		{"long Lost", all(ready, replaced, claimLost, waited(time.Minute)), "wait NotBound"},
		{"both Bound", all(ready, replaced), restores},

		{"the claim is deleted in the gap", all(ready, volumeGone, claimDeleted), "create the PersistentVolume object again"},
		{"replaced, the claim deleted", all(ready, replaced, claimDeleted), "keep the volume"},
		{"replaced, the claim removed by force", all(ready, replaced, claimGone), "keep the volume"},
		{"the policy is back, the claim held and deleted", all(begun, claimHeld, replaced, unretained, claimDeleted), "keep the volume"},
		{"kept", all(ready, replaced, claimDeleted, kept, unmarked), "record that the volume is back, mark the claim as done, " + finishes},
		{"the claim is deleted once it was let go", all(begun, replaced, unretained, claimGone), finishes},

		{"in the grace", inGrace, "wait GraceNotOver"},
		{"stale view", viewStale, "wait ViewNotFresh"},
		{"paused", paused, "wait Paused"},
		{"attached", all(immutable, attached), "wait VolumeAttached"},
		{"mounted", all(immutable, podOn("gone")), "wait VolumeInUse"},
		{"unknown finalizer", all(immutable, volumeFinalizer("example.com/backup")), "wait UnknownFinalizer"},
		{"over the limit", all(immutable, func(f *fixture) { f.limit = waitOn(recovery.Queued) }), "wait LimitReached"},
		{"the provisioner's finalizer stays", all(begun, claimHeld, volumeFinalizer(storagehelpers.PVDeletionProtectionFinalizer), secured), "wait FinalizerHeld"},
		{"edited meanwhile", all(ready, func(f *fixture) { f.volume.Labels = map[string]string{"team": "billing"} }), "back the PersistentVolume up"},
		{"attached at the last moment", all(ready, attached), "wait VolumeAttached"},
		{"the attacher holds it", all(volumeFinalizer("external-attacher/nfs"), ready, volumeDeleted), "wait FinalizerHeld"},
		{"name taken", all(ready, replaced, func(f *fixture) { f.volume.Spec.ClaimRef.UID = "other" }), "wait NameTaken"},

		{"paused under way", all(ready, paused), "dry-run the new volume, delete the PersistentVolume object (the disk stays), on live users"},
		{"gone, in a paused dry run with a stale view", all(ready, volumeGone, paused, dryRun, viewStale), "create the PersistentVolume object again"},
		{"gone, and the node returns", all(ready, volumeGone, nodeReturns), "create the PersistentVolume object again"},
		{"gone, and the record is deleted", all(ready, volumeGone, recordDeleted), "create the PersistentVolume object again"},

		{"the node returns at once", nodeReturns, finishes + ", on live rules"},
		{"the node returns before the delete", all(ready, nodeReturns), cancels + ", on live rules"},
		{"only the API server has the node", all(ready, func(f *fixture) { f.nodeBack = true }), cancels},
		{"the claim is deleted", all(ready, claimDeleted), cancels},
		{"someone else deletes the volume", all(begun, claimHeld, volumeGone), cancels},
		{"cancelled", all(ready, cancelled), restores},
		{"a copy from a backup", all(ready, volumeGone, func(f *fixture) { f.record.UID = "copy" }), finishes},
		{"an action of a later version", func(f *fixture) { f.record.Spec.Action = "Migrate" }, "wait RequestFailed"},
	})
}

func TestStepsOfARelease(t *testing.T) {
	ready := all(begun, secured, committed)
	released := all(ready, claimGone, kept)
	strimzi, postgres := ownedBy("core.strimzi.io", "StrimziPodSet"), ownedBy("postgresql.cnpg.io", "Cluster", "data-db-0", "wal")
	oldWAL := func(f *fixture) { f.others = append(f.others, objects.Claim("shop", "wal", "fast")) }
	begunLater := func(f *fixture) { f.record.Status.Started.Time = now.Add(time.Minute) }
	runSteps(t, pins.ReleaseClaim, []stepTest{
		{"opened", all(), "begin the repair, on live rules"},
		{"begun", begun, "set the volume to Retain"},
		{"Retain", all(begun, secured), "record that the delete is next"},
		{"committed", ready, "delete the claim, on live users"},
		{"deleted", all(ready, claimDeleted), "label the old volume as kept"},
		{"still there", all(ready, claimDeleted, kept), "wait FinalizerHeld"},
		{"gone", released, "wait NoNewClaim"},
		{"gone for a while", all(released, waited(5*time.Second)), "evict the waiting pod, wait NoNewClaim"},
		{"evicted", all(released, waited(5*time.Second), func(f *fixture) { f.evicted = true }), "wait NoNewClaim"},
		{"new claim", all(released, newClaim), "wait ReplicaNotReady"},
		{"Ready", all(released, newClaim, podReady), finishes + ", on live users"},
		{"scaled down", all(released, podGone, func(f *fixture) { f.set.Spec.Replicas = new(int32(0)) }), finishes + ", on live users"},

		{"no pod", podGone, "wait NoPodWaiting"},
		{"the pod is on the lost node", podOn("gone"), "wait NoPodWaiting"},
		{"foreign finalizer", claimFinalizer("example.com/backup"), "wait FinalizerHeld"},
		{"foreign finalizer at the last moment", all(ready, claimFinalizer("example.com/backup")), "wait FinalizerHeld"},
		{"a new process's grace", all(ready, inGrace), "wait GraceNotOver"},
		{"paused under way", all(ready, paused), "wait Paused"},
		{"paused after the delete", all(released, waited(time.Minute), paused), "wait NoNewClaim"},
		{"mounted just before the delete", all(ready, claimDeleted, kept, nodeReturns, podOn("gone")), "wait VolumeInUse"},

		{"the node returns", all(ready, nodeReturns), cancels + ", on live rules"},
		{"the node returns to a person's decision", all(ready, decided, cancelled), "mark the decision as spent"},
		{"it returns before that repair began", all(decided, nodeReturns), "mark the decision as spent, on live rules"},
		{"a decision outlasts a deleted record", all(decided, recordDeleted), finishes},
		{"the class changes its mind", all(ready, func(f *fixture) { f.class.Annotations = nil }), cancels + ", on live rules"},
		{"no node is left", all(ready, func(f *fixture) { f.others = nil }), cancels + ", on live rules"},
		{"dry run", all(ready, dryRun), cancels},
		{"cancelled", all(ready, cancelled), "keep the claim, restore the reclaim policy, record that the volume is back, " + finishes},

		{"its Node owned it", all(nodeOwned, ready, claimGone), "label the old volume as kept"},
		{"it goes with its Node", all(nodeOwned, released, volumeDeleted, newClaim, podReady), "wait FinalizerHeld"},
		{"its provisioner went too", all(nodeOwned, volumeFinalizer(storagehelpers.PVDeletionProtectionFinalizer), released, volumeDeleted), "remove the provisioner's finalizer"},
		{"it has gone with its Node", all(nodeOwned, released, volumeGone), "create the old volume again"},
		{"it is made again", all(nodeOwned, released, replaced), "record the copy of the old volume"},
		{"it may not be made again", all(nodeOwned, released, volumeGone, newClaim, podReady, func(f *fixture) { f.copyRefused = true }), finishes + ", on live users"},
		{"a person has deleted the kept volume", all(released, volumeGone), "wait NoNewClaim"},

		{"an operator's timer", all(strimzi, released), "wait ReplicaNotReady"},
		{"past an operator's timer", all(strimzi, released, waited(operatorResync), func(f *fixture) { f.evicted = true }), "wait NoNewClaim"},
		{"an instance's other claim is left", all(postgres, released, oldWAL), "wait ReplicaNotReady"},
		{"an instance's claims are gone", all(postgres, released), "evict the waiting pod, wait ReplicaNotReady"},
		{"a new instance has the old name", all(postgres, released, newClaim), "wait ReplicaNotReady"},
		{"another instance is new, and the old pod is left", all(postgres, released, paused, otherInstance), "wait ReplicaNotReady"},
		{"another instance is new, and the old pod is gone", all(postgres, released, otherInstance, podGone), finishes},
		{"that instance was for an earlier release", all(postgres, released, otherInstance, podGone, begunLater), "wait ReplicaNotReady"},
		{"an operator has scaled the replica away", all(strimzi, released, otherInstance, podGone, waited(ownerGoneAfter)), finishes + ", on live users"},
		{"the new instance is Ready", all(postgres, released, newClaim, podReady), finishes},
	})
}

func TestStepsOfARecreation(t *testing.T) {
	ready := all(begun, claimStored, secured, committed)
	deleted := all(ready, claimGone)
	runSteps(t, pins.RecreateClaim, []stepTest{
		{"opened", all(), "dry-run the new claim, begin the repair, on live rules"},
		{"opened with no pod", podGone, "dry-run the new claim, begin the repair, on live rules"},
		{"begun", begun, "store the new claim"},
		{"stored", all(begun, claimStored), "set the volume to Retain"},
		{"committed", ready, "dry-run the new claim, delete the claim, on live users"},
		{"edited meanwhile", all(ready, func(f *fixture) { f.claim.Labels = map[string]string{"team": "billing"} }), "store the new claim"},
		{"gone", deleted, "create the new claim"},
		{"gone, whatever else happens", all(deleted, paused, dryRun, viewStale, recordDeleted, nodeReturns), "create the new claim"},
		{"made by anyone", all(deleted, newClaim), "label the old volume as kept"},
		{"labelled", all(deleted, newClaim, kept), "wait ReplicaNotReady"},
		{"a person deletes the new claim", all(deleted, kept), finishes},
		{"Unmoor has withdrawn it", all(deleted, kept, func(f *fixture) { f.record.Status.ClaimWithdrawn = true }), "create the new claim"},
		{"no pod waits for it", all(deleted, newClaim, kept, podGone), finishes},
		{"it has a volume", all(deleted, newClaim, kept, boundTo("empty")), finishes},
		{"it went with its Node", all(nodeOwned, deleted, newClaim, volumeGone), "create the old volume again"},
		{"the namespace is gone", all(deleted, func(f *fixture) { f.others = nil }), finishes + ", on live rules"},
		{"the manifest was removed", all(deleted, func(f *fixture) { f.record.Spec.NewClaim = nil }), finishes},
		{"mounted", podOn("gone"), "wait VolumeInUse"},
		{"foreign finalizer", claimFinalizer("example.com/backup"), "wait FinalizerHeld"},
		{"the node returns", all(ready, nodeReturns), cancels + ", on live rules"},
	})
}

func TestStepsOfAPutBack(t *testing.T) {
	const (
		points    = "point the new claim at the old volume"
		offers    = "offer the old volume to the new claim, on live users"
		withdraws = "record the withdrawal, withdraw the unbound claim, on live users"
		waits     = "wait ReplicaNotReady"
		// An Event is the whole step.
		saysWhy = ""
	)
	unbound := all(begun, claimStored, secured, committed, claimGone, kept, newClaim)
	pointed := all(unbound, nodeReturns, func(f *fixture) { pointBack(f.claim, f.record) })
	offered := all(pointed, func(f *fixture) { f.volume.Spec.ClaimRef.UID = f.claim.UID })
	bound := all(offered, func(f *fixture) { f.claim.Status.Phase, f.volume.Status.Phase = corev1.ClaimBound, corev1.VolumeBound })
	returnsAs := func(change func(*corev1.Node)) change {
		return func(f *fixture) {
			returned := node("gone")
			change(returned)
			f.others = append(f.others, returned)
		}
	}
	cordoned := returnsAs(func(node *corev1.Node) { node.Spec.Unschedulable = true })
	// wal is a second claim of the pod, as far as the first is when it is added.
	wal := func(change func(*corev1.PersistentVolumeClaim, *api.VolumeRepair)) change {
		return func(f *fixture) {
			claim, volume, record := f.claim.DeepCopy(), f.volume.DeepCopy(), f.record.DeepCopy()
			claim.Name, claim.Spec.VolumeName, claim.Annotations, volume.Name = "wal", "", nil, "wal"
			record.Name, record.UID, record.Spec.Claim.Name, record.Spec.Volume.Name = "wal", "wal", "wal", "wal"
			change(claim, record)
			objects.Mounting("wal")(f.pod)
			f.others = append(f.others, claim, volume, record)
		}
	}
	walUnbound := wal(func(*corev1.PersistentVolumeClaim, *api.VolumeRepair) {})
	walEmpty := wal(func(claim *corev1.PersistentVolumeClaim, _ *api.VolumeRepair) { claim.Spec.VolumeName = "empty" })
	walOld := func(state api.RepairState) change {
		return wal(func(claim *corev1.PersistentVolumeClaim, record *api.VolumeRepair) {
			claim.UID, claim.Spec.VolumeName, record.Status.State = record.Spec.Claim.UID, "wal", state
		})
	}
	tests := []stepTest{
		{"the node stays away", unbound, waits},
		{"it returns", all(unbound, nodeReturns), points},
		{"a provisioner is at work", all(unbound, nodeReturns, func(f *fixture) { f.claim.Annotations = map[string]string{pins.SelectedNode: "other"} }), points},
		{"pointed", pointed, offers},
		{"pointed, whatever else happens", all(pointed, paused, dryRun, recordDeleted), offers},
		{"offered", offered, "ask kube-controller-manager to bind the claim, wait NotBound"},
		{"both Bound", bound, "remove Unmoor's marks from the old volume"},
		{"unmarked", all(bound, func(f *fixture) { pins.UnmarkKept(f.volume) }), finishes},

		{"paused", all(unbound, nodeReturns, paused), waits},
		{"dry run", all(unbound, nodeReturns, dryRun), waits},
		{"cordoned", all(unbound, cordoned), saysWhy},
		{"that was said", all(unbound, cordoned, func(f *fixture) { f.keptBecause = "the node is cordoned" }), waits},
		{"not Ready", all(unbound, returnsAs(func(node *corev1.Node) {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		})), saysWhy},
		{"out of service", all(unbound, returnsAs(func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService}} })), saysWhy},
		{"the claim no longer fits", all(unbound, nodeReturns, func(f *fixture) { f.claim.Spec.StorageClassName = new("slow") }), saysWhy},
		{"the claim opts out", all(unbound, nodeReturns, func(f *fixture) { f.claim.Annotations = map[string]string{pins.OnNodeLoss: pins.Ignore} }), saysWhy},
		{"the claim is filled from a snapshot", all(unbound, nodeReturns, func(f *fixture) { f.claim.Spec.DataSource = &corev1.TypedLocalObjectReference{} }), saysWhy},
		{"a restore has reserved the volume", all(unbound, nodeReturns, func(f *fixture) { f.volume.Spec.ClaimRef.UID = "" }), saysWhy},
		{"a host volume that was made again", all(unbound, nodeReturns, func(f *fixture) { f.volume.Spec.ClaimRef.UID = pins.NoClaim }), saysWhy},
		{"a CloudNativePG instance", all(unbound, nodeReturns, func(f *fixture) { f.record.Spec.InstanceClaims = []string{"data-db-0"} }), saysWhy},
		{"the volume is deleted once pointed at", all(pointed, volumeGone), withdraws},

		{"a second claim is unbound", all(unbound, nodeReturns, walUnbound), points},
		{"it is waited for", all(pointed, walUnbound), waits},
		{"it has followed", all(pointed, wal(pointBack)), offers},
		{"it went first, and the node has gone again", all(unbound, paused, wal(pointBack)), points},
		{"it has an empty volume", all(unbound, nodeReturns, walEmpty), saysWhy},
		{"it has got one meanwhile", all(pointed, walEmpty), withdraws},
		{"it no longer fits", all(unbound, nodeReturns, wal(func(claim *corev1.PersistentVolumeClaim, _ *api.VolumeRepair) {
			claim.Spec.StorageClassName = new("slow")
		})), saysWhy},
		{"its delete may be on its way", all(pointed, walOld(api.RepairRunning)), waits},
		{"its release was cancelled", all(pointed, walOld(api.RepairCancelled)), offers},
	}
	for _, action := range []pins.Action{pins.ReleaseClaim, pins.RecreateClaim} {
		t.Run(string(action), func(t *testing.T) { runSteps(t, action, tests) })
	}
}

func TestADeleteNeedsEverySafeguardInAnyState(t *testing.T) {
	safeguards := []change{begun, claimStored, secured, committed}
	objections := []change{nodeReturns, viewStale, cancelled, recordDeleted, claimDeleted, claimLost, podOn("other"), func(f *fixture) {
		f.volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	}}
	random := rand.New(rand.NewPCG(1, 2))
	for action := range actions {
		deletes := 0
		for range 500 {
			f, allowed := newFixture(t, action), true
			if action == pins.RewriteAffinity {
				claimHeld(f)
			}
			for i, safeguard := range safeguards {
				if random.IntN(4) > 0 {
					safeguard(f)
				} else if i != 1 || action == pins.RecreateClaim {
					allowed = false
				}
			}
			for _, objection := range objections {
				if random.IntN(8) == 0 {
					objection(f)
					allowed = false
				}
			}
			step := f.next()
			if deleting := strings.Contains(step, "delete the"); deleting != allowed || deleting && !strings.HasSuffix(step, "on live users") {
				t.Fatalf("%s: the step is %q with %+v", action, step, f.record.Status)
			}
			if allowed {
				deletes++
			}
		}
		if deletes == 0 {
			t.Errorf("%s never came to its delete", action)
		}
	}
}
