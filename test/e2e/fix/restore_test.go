package fix_test

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

// A StatefulSet races the restore to make the claim again.
func TestAReleaseAndItsRestoreSurviveKills(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	set := objects.StatefulSet(r.pod("db"), 1, csi.ClassLocal)
	set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, *objects.Claim("", "log", csi.ClassLocal))
	shared.Create(t, set)
	r.awaitPod("db", r.old)
	original, originalLog := shared.AwaitBound(t, r.namespace, "data-db-0"), shared.AwaitBound(t, r.namespace, "log-db-0")
	r.loseNode()
	r.refuses(r.fix(r.awaitStuck("db"), "--yes", "--unpin", "--detach"), "pass --give-up-data")
	r.survivesKills(r.fix("db-0", "--give-up-data", "--yes"), "patch persistentvolumes", "delete persistentvolumeclaims")
	r.wantMoved("db", original)
	r.wantKept(original, "data-db-0")
	newer, newerLog := shared.AwaitBound(t, r.namespace, "data-db-0"), shared.AwaitBound(t, r.namespace, "log-db-0")

	r.refuses([]string{"restore", original.Name, "--yes"}, "Bring its node back")
	r.add(r.old)
	r.succeeds([]string{"restore"}, original.Name, r.namespace+"/data-db-0", r.old.NodeName)
	r.refuses([]string{"restore", original.Name}, "Keep the claim's present volume "+newer.Name, "Evict pod db-0", "Cluster: context lab", "Pass --yes")
	r.survivesKills([]string{"restore", original.Name, "--yes"}, "delete persistentvolumeclaims", "create pods")
	r.wantRestored("data-db-0", original, newer)
	r.wantRestored("log-db-0", originalLog, newerLog)
	r.wantRunning("db", r.old)

	// The way back is the same command.
	r.succeeds([]string{"restore", "pv/" + newer.Name, "--yes"}, "is Bound to volume "+newer.Name)
	r.wantRestored("data-db-0", newer, original)
	r.wantRestored("log-db-0", newerLog, originalLog)
	r.wantRunning("db", r.next)
}

func TestARestoreFailsUnlessThePodCanRun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	original := r.statefulSet("db", csi.ClassLocal)
	r.loseNode()
	r.succeeds(r.fix(r.awaitStuck("db"), "--give-up-data", "--yes"))
	newer := shared.AwaitBound(t, r.namespace, "data-db-0")
	r.add(r.old)
	restore := []string{"restore", original.Name, "--yes"}

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.old.NodeName}}
	r.must(shared.Client.Patch(t.Context(), node, merge(`{"spec":{"unschedulable":true}}`)))
	r.refuses(restore, "kubectl uncordon "+node.Name)
	r.must(shared.Client.Patch(t.Context(), node, merge(`{"spec":{"unschedulable":null,"taints":null}}`)))

	set := objects.StatefulSet(r.pod("db"), 1, csi.ClassLocal)
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: set.ObjectMeta, Spec: policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: set.Spec.Selector},
	}
	shared.Create(t, budget)
	lab.Eventually(t, "the budget counts the pod", func() error {
		if err := shared.Refresh(t.Context(), budget); err != nil || budget.Status.CurrentHealthy != 1 {
			return errors.Join(err, errors.New("it does not"))
		}
		return nil
	})
	r.refuses(restore, "pod db-0 may not be evicted now", "budget db")
	r.must(shared.Client.Delete(t.Context(), budget))

	// The lab's kubelets mount nothing, so the test says what a real one would of a wiped disk.
	nextPodHas := func(annotations string) {
		r.must(shared.Client.Patch(t.Context(), set, merge(`{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null},"template":{"metadata":{"annotations":`+annotations+`}}}}`)))
	}
	nextPodHas(`{"` + kubelet.NotReady + `":"true"}`)
	process := r.start(restore...)
	pod := r.pod(r.awaitPod("db", r.old))
	r.must(shared.Refresh(t.Context(), pod))
	shared.Create(t, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: "mount"}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type: corev1.EventTypeWarning, Reason: "FailedMount", Message: "path does not exist",
	})
	lab.Eventually(t, "it tells why it waits", func() error {
		if !strings.Contains(process.Log(), "FailedMount: path does not exist") {
			return errors.New(process.Log())
		}
		return nil
	})
	process.Signal(os.Interrupt)
	r.ends(process, false, "the pod does not run", "unmoor restore "+newer.Name)
	r.ends(r.start(append(restore, "--timeout=2s")...), false, "not done after 2s", "unmoor restore "+newer.Name)

	nextPodHas("null")
	r.succeeds([]string{"restore", newer.Name, "--yes"}, "Pod db-0 runs on node "+r.next.NodeName)
	r.wantRestored("data-db-0", newer, original)
}

// Version 0.2.0 wrote the sample, and was killed when the claim had gone.
func TestAStoredRestoreIsFinished(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	sample, err := os.ReadFile("testdata/restoring-0.2.0.yaml")
	r.must(err)
	volume := &corev1.PersistentVolume{}
	r.must(yaml.UnmarshalStrict(bytes.ReplaceAll(sample, []byte("shop"), []byte(r.namespace)), volume))
	volume.ResourceVersion = ""
	shared.Create(t, volume, objects.Deployment(r.pod("cache", objects.Mounting("cache")), 1))
	r.awaitStuck("cache")
	r.succeeds([]string{"restore", volume.Name, "--yes"}, "create the claim cache again")
	r.wantRunning("cache", r.old)
	claim := objects.Claim(r.namespace, "cache", "")
	if r.must(shared.Refresh(t.Context(), claim)); claim.Labels["team"] != "payments" || claim.Spec.VolumeName != volume.Name {
		t.Errorf("the claim is %+v", claim)
	}
}

func (r *rig) wantRunning(app string, machine fleet.Machine) {
	r.Helper()
	_, err := r.findPod(app, machine)
	r.must(err)
}

// Nothing but Unmoor has a copy of a Deployment's claim.
func TestARecreationAndItsRestoreSurviveKills(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	original := r.deployment("cache", csi.ClassLocal)
	r.loseNode()
	r.survivesKills(r.fix(r.awaitStuck("cache"), "--give-up-data", "--yes"), "delete persistentvolumeclaims", "create persistentvolumeclaims")
	r.wantMoved("cache", original)
	r.wantKept(original, "cache")
	newer := shared.AwaitBound(t, r.namespace, "cache")

	r.add(r.old)
	r.survivesKills([]string{"restore", original.Name, "--yes"}, "delete persistentvolumeclaims", "create persistentvolumeclaims")
	r.wantRestored("cache", original, newer)
	r.wantRunning("cache", r.old)
	claim := objects.Claim(r.namespace, "cache", "")
	if r.must(shared.Refresh(t.Context(), claim)); claim.Labels["team"] != "payments" {
		t.Errorf("the claim has the labels %v", claim.Labels)
	}
}

func (r *rig) wantKept(volume *corev1.PersistentVolume, claim string) {
	r.Helper()
	volume = r.read(volume)
	if volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain || pins.KeptClaim(volume).Name != claim || shared.Storage.WasDestroyed(volume) {
		r.Fatalf("the volume is not kept: %+v", volume)
	}
}

func (r *rig) wantRestored(claim string, restored, newer *corev1.PersistentVolume) {
	r.Helper()
	r.wantKept(newer, claim)
	bound, err := shared.BoundVolume(r.Context(), r.namespace, claim)
	if r.must(err); bound.UID != restored.UID || shared.Storage.WasDestroyed(bound) || bound.Labels[pins.KeptLabel] != "" {
		r.Fatalf("the claim has the volume %+v", bound)
	}
	for key := range bound.Annotations {
		if strings.HasPrefix(key, "unmoor.io/") {
			r.Errorf("the volume still has the annotation %s", key)
		}
	}
}

func (r *rig) read(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	r.Helper()
	live := &corev1.PersistentVolume{}
	live.Name = volume.Name
	r.must(shared.Refresh(r.Context(), live))
	return live
}
