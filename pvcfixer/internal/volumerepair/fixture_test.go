package volumerepair

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// fixture is a StatefulSet of one whose volume is pinned to a gone node, with its VolumeRepair just opened.
type fixture struct {
	own    *corev1.Namespace
	class  *storagev1.StorageClass
	set    *appsv1.StatefulSet
	pod    *corev1.Pod
	claim  *corev1.PersistentVolumeClaim
	volume *corev1.PersistentVolume
	others []client.Object
	record *api.VolumeRepair

	settings recovery.Settings
	progress
	dryRun, viewStale, nodeBack bool
	limit                       *waitError
}

type change func(*fixture)

func newFixture(t *testing.T, action pins.Action, changes ...change) *fixture {
	t.Helper()
	f := &fixture{
		own: objects.Namespace("unmoor"), class: &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "fast"}},
		set: objects.StatefulSet(objects.Pod("shop", "db"), 2, "fast"), claim: objects.Claim("shop", "data-db-0", "fast"),
		pod:      objects.Pod("shop", "db-0", objects.Mounting("data-db-0")),
		others:   append([]client.Object{objects.Namespace("shop"), node("other")}, readyPeer()...),
		settings: recovery.Settings{Policy: pins.Policy{OwnNamespace: "unmoor", Disabled: []pins.Action{pins.StripSelectedNode}}},
	}
	f.pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(f.set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	f.claim.UID, f.claim.Spec.VolumeName, f.claim.Status.Phase = "claim", "pv", corev1.ClaimBound
	driver := "nfs.csi.k8s.io"
	if value := map[pins.Action]string{pins.ReleaseClaim: pins.Release, pins.RecreateClaim: pins.Recreate}[action]; value != "" {
		driver, f.class.Annotations = "topolvm.io", map[string]string{pins.OnNodeLoss: value}
	}
	f.volume = objects.Volume("pv", driver, f.claim, objects.Term(objects.In(corev1.LabelHostname, "gone")))
	if action == pins.RewriteAffinity {
		f.volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	}
	f.volume.UID, f.volume.Finalizers, f.volume.Status.Phase = "volume", []string{pins.VolumeProtection}, corev1.VolumeBound

	decision, _ := f.decide().AboutVolume(client.ObjectKeyFromObject(f.claim))
	if decision.Action != action {
		t.Fatalf("the rules say %s: %s", decision.Action, decision.Message)
	}
	f.record = newRecord(decision.Repair, f.claim, f.volume, now)
	f.record.Name, f.record.UID, f.record.CreationTimestamp = "repair", "record", metav1.NewTime(now)
	all(changes...)(f)
	return f
}

// readyPeer is the replica that can refill db-0.
func readyPeer() []client.Object {
	claim := objects.Claim("shop", "data-db-1", "fast")
	claim.Spec.VolumeName = "peer"
	pod := objects.Pod("shop", "db-1", objects.Mounting(claim.Name), objects.OnNode("other"))
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return []client.Object{claim, objects.Volume("peer", "nfs.csi.k8s.io", claim), pod}
}

func node(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
}

func (f *fixture) objects() []client.Object {
	present := append([]client.Object{f.own, f.class, f.set}, f.others...)
	if f.pod != nil {
		present = append(present, f.pod)
	}
	if f.claim != nil {
		present = append(present, f.claim)
	}
	if f.volume != nil {
		present = append(present, f.volume)
	}
	if f.record != nil {
		present = append(present, f.record)
	}
	return present
}

func (f *fixture) decide() *recovery.Decisions {
	silent := &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: "gone"}, Spec: api.NodeOutageSpec{Node: "gone"}}
	silent.Status.Began, silent.Status.Deleted, silent.Status.SilentSince = metav1.NewMicroTime(now), metav1.NewMicroTime(now), metav1.NewMicroTime(now)
	return recovery.Decide(cluster.NewView(append(f.objects(), silent)...), f.settings, now)
}

// next words the step: its requests, what it then waits for, and the evidence that it needs beyond its own objects.
func (f *fixture) next() string {
	r := &repair{record: f.record, volume: f.volume, progress: f.progress, now: now, dryRun: f.dryRun, nodeBack: f.nodeBack, limit: f.limit}
	if r.setClaim(f.claim); !f.viewStale {
		r.decisions = f.decide()
	}
	step := r.next()
	var words []string
	for _, write := range step.writes {
		words = append(words, write.what)
	}
	if step.wait != nil {
		words = append(words, "wait "+step.wait.reason)
	}
	words = append(words, map[evidence]string{liveRules: "on live rules", liveUsers: "on live users"}[step.needs])
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ", ")
}

func all(changes ...change) change {
	return func(f *fixture) {
		for _, change := range changes {
			change(f)
		}
	}
}

// The stages that a repair passes.
func immutable(f *fixture) { f.immutable = true }
func begun(f *fixture) {
	f.record.Status = api.VolumeRepairStatus{State: api.RepairRunning, BegunAs: f.record.UID, Started: metav1.NewTime(now)}
}
func claimHeld(f *fixture)     { f.claim.Finalizers = append(f.claim.Finalizers, pins.Finalizer) }
func claimStored(f *fixture)   { f.record.Spec.NewClaim = newClaimOf(f.claim) }
func secured(f *fixture)       { retain(f.volume, f.record) }
func committed(f *fixture)     { f.record.Status.Committed = true }
func volumeDeleted(f *fixture) { f.volume.DeletionTimestamp = new(metav1.NewTime(now)) }
func volumeGone(f *fixture)    { f.volume = nil }
func claimDeleted(f *fixture)  { f.claim.DeletionTimestamp = new(metav1.NewTime(now)) }
func claimGone(f *fixture)     { f.claim, f.volume.Status.Phase = nil, corev1.VolumeReleased }
func kept(f *fixture)          { pins.MarkKept(f.volume, f.record.Spec.Claim.Key()) }
func replaced(f *fixture) {
	f.volume = replacementOf(f.record)
	f.volume.UID, f.volume.Status.Phase = "replacement", corev1.VolumeBound
}

func newClaim(f *fixture) {
	f.claim = objects.Claim("shop", "data-db-0", "fast")
	f.claim.UID, f.claim.CreationTimestamp, f.claim.Status.Phase = "next", metav1.NewTime(now), corev1.ClaimPending
}

func boundTo(volume string) change { return func(f *fixture) { f.claim.Spec.VolumeName = volume } }
func unretained(f *fixture)        { unretain(f.volume, f.record) }
func unmarked(f *fixture)          { delete(f.volume.Annotations, pins.RetainedBy) }
func decided(f *fixture) {
	metav1.SetMetaDataAnnotation(&f.volume.ObjectMeta, pins.OnNodeLoss, pins.Release)
}

func nodeOwned(f *fixture) {
	f.volume.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: "gone"}}
	f.record.Spec.Volume.OwnerReferences = f.volume.OwnerReferences
}

func podReady(f *fixture) {
	f.pod.Spec.NodeName, f.pod.Status.Conditions = "other", []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

// otherInstance adds a Ready pod of the same owner, on a claim that is as new as the repair.
func otherInstance(f *fixture) {
	pod, claim := objects.Pod("shop", "db-6", objects.Mounting("db-6"), objects.OnNode("other")), objects.Claim("shop", "db-6", "fast")
	pod.OwnerReferences, claim.CreationTimestamp = f.pod.OwnerReferences, metav1.NewTime(now)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	f.others = append(f.others, pod, claim)
}

// What can happen meanwhile.
func nodeReturns(f *fixture)   { f.others = append(f.others, node("gone")) }
func paused(f *fixture)        { f.own.Annotations = map[string]string{pins.PausedAnnotation: "true"} }
func dryRun(f *fixture)        { f.dryRun = true }
func viewStale(f *fixture)     { f.viewStale = true }
func inGrace(f *fixture)       { f.settings.NodeGoneGrace = time.Second }
func podGone(f *fixture)       { f.pod = nil }
func recordDeleted(f *fixture) { f.record.DeletionTimestamp = new(metav1.NewTime(now)) }
func cancelled(f *fixture)     { f.record.Status.CancelledBecause = "The node is back." }
func claimLost(f *fixture)     { f.claim.Status.Phase = corev1.ClaimLost }

func podOn(node string) change { return func(f *fixture) { f.pod.Spec.NodeName = node } }

func waited(duration time.Duration) change {
	return func(f *fixture) { f.waitingSince = now.Add(-duration) }
}

func volumeFinalizer(name string) change {
	return func(f *fixture) {
		f.volume.Finalizers = append(f.volume.Finalizers, name)
		f.record.Spec.Volume.Finalizers = f.volume.Finalizers
	}
}

func claimFinalizer(name string) change {
	return func(f *fixture) { f.claim.Finalizers = append(f.claim.Finalizers, name) }
}

func attached(f *fixture) {
	f.others = append(f.others, &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "attachment"},
		Spec:       storagev1.VolumeAttachmentSpec{NodeName: "gone", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("pv")}},
	})
}

// ownedBy makes the recorded pod an operator's.
func ownedBy(group, kind string, instanceClaims ...string) change {
	return func(f *fixture) {
		f.record.Spec.StatefulSet, f.record.Spec.Owner = "", api.PodOwner{Group: group, Kind: kind, Name: "db"}
		f.record.Spec.InstanceClaims = instanceClaims
		f.pod.OwnerReferences[0].APIVersion, f.pod.OwnerReferences[0].Kind = group+"/v1", kind
	}
}
