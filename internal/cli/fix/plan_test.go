package fix

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	local   = "local.csi.openebs.io"
	network = "nfs.csi.k8s.io"
	unknown = "csi.example.com"
	zonal   = "ebs.csi.aws.com"
)

var podKey = cluster.Key{Namespace: "apps", Name: "db-0"}

// world has StatefulSet db, whose pod db-0 waits. Each volume is named after its claim, and pinned to a gone node.
type world struct{ *cluster.View }

func newWorld(replicas int32) world {
	return world{cluster.NewView(
		node("live", "a", corev1.ConditionTrue), objects.Namespace("apps"), objects.StatefulSet(objects.Pod("apps", "db"), replicas, "class"),
	)}
}

func node(name, zone string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
}

func (w world) with(object client.Object) world {
	w.Add(object)
	return w
}

// stays gives the gone node a Node, in zone b, whose kubelet is silent.
func (w world) stays() world { return w.with(node("gone", "b", corev1.ConditionUnknown)) }

func (w world) controlled(change func(*recovery.Settings)) world {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: leader.DefaultNamespace, Name: cluster.LeaseName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("holder"), RenewTime: new(metav1.NowMicro())},
	}
	settings := recovery.Defaults(lease.Namespace)
	change(&settings)
	settings.Publish(lease)
	return w.with(lease)
}

// disk is a fenced disk that is tied to nothing but its zone.
func (w world) disk(name, zone string) world {
	w.volume(name, zonal).Volumes[name].Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(corev1.LabelTopologyZone, zone)))
	return w
}

func (w world) forPod(t *testing.T, key cluster.Key, consent Consent) (*job, plan) {
	j := newJob(leader.Of(w.View), consent)
	view := j.believed(w.View)
	if err := j.aimAtPod(t.Context(), fake.NewClientBuilder().WithScheme(api.Scheme()).Build(), view, key); err != nil {
		t.Fatal(err)
	}
	return j, j.plan(view)
}

// said is all that the person is shown.
func said(j *job, view, supposed *cluster.View, p plan) string {
	var out strings.Builder
	if j.node == "" {
		_, err := j.introduce(&out, view, p)
		fmt.Fprintln(&out, err)
	}
	j.preview(&out, supposed, p, nil)
	return out.String() + strings.Join(j.overridden(view, supposed, p), "\n")
}

func (w world) volume(name, driver string) world {
	claim := objects.Claim("apps", name, "class")
	claim.UID, claim.Spec.VolumeName = types.UID(name), name
	w.Add(claim)
	if driver == network {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	}
	w.Add(objects.Volume(name, driver, claim, objects.Term(objects.In(corev1.LabelHostname, "gone"))))
	return w
}

func (w world) mounts(claims ...string) world {
	pod := objects.Pod(podKey.Namespace, podKey.Name)
	for _, claim := range claims {
		objects.Mounting(claim)(pod)
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.Now()}}
	w.Add(pod)
	return w
}

func (w world) class(value string) world {
	w.Add(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "class", Annotations: map[string]string{pins.OnNodeLoss: value}}})
	return w
}

func (w world) attached(volume string) world {
	w.Add(&storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: volume, Finalizers: []string{"external-attacher/driver"}},
		Spec:       storagev1.VolumeAttachmentSpec{NodeName: "gone", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume}},
	})
	return w
}

func (w world) begun(action pins.Action, claim string) world {
	w.Add(&api.VolumeRepair{
		ObjectMeta: metav1.ObjectMeta{Name: "repair"}, Status: api.VolumeRepairStatus{BegunAs: "repair"},
		Spec: api.VolumeRepairSpec{Action: string(action), Claim: api.ClaimReference{Namespace: "apps", Name: claim, UID: types.UID(claim)}},
	})
	return w
}

func (w world) and(change func(world)) world {
	change(w)
	return w
}

// summary is like "data=release ReleaseClaim:data finish blocked".
func summary(p plan) string {
	var words []string
	for _, volume := range slices.Sorted(maps.Keys(p.annotations)) {
		words = append(words, volume+"="+p.annotations[volume])
	}
	for _, repair := range p.actions {
		words = append(words, fmt.Sprintf("%s:%s", repair.Action, repair.Claim.Name))
	}
	for range p.open {
		words = append(words, "finish")
	}
	for range p.obstacles {
		words = append(words, "blocked")
	}
	return strings.Join(words, " ")
}

func off(w world) {
	w.Add(&api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: "gone"}, Spec: api.NodeOutageSpec{Node: "gone", NodeUID: "gone", Labels: w.Nodes["gone"].Labels, MachineIsOff: &api.Word{}}})
}

func dryRun(settings *recovery.Settings) { settings.DryRun = true }

func without(actions ...pins.Action) func(*recovery.Settings) {
	return func(settings *recovery.Settings) { settings.Disabled = actions }
}

func TestPlan(t *testing.T) {
	const data = "data-db-0"
	one := func(driver string) world { return newWorld(1).volume(data, driver).mounts(data) }
	giveUp, unpin, all := Consent{GiveUpData: true}, Consent{Unpin: true}, Consent{GiveUpData: true, Unpin: true, Detach: true}
	running := func(w world) {
		w.Add(&api.ScalingPool{Status: api.ScalingPoolStatus{Instances: []api.Instance{{ProviderID: "i-1", NodeName: "gone", State: api.InstanceRunning}}}})
	}
	mounting := func(age time.Duration) func(world) {
		return func(w world) {
			pod := objects.Pod(podKey.Namespace, podKey.Name, objects.Mounting(data), objects.OnNode("live"))
			pod.CreationTimestamp = metav1.NewTime(time.Now().Add(-age))
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp}}
			w.Add(pod)
		}
	}
	repaired := func(ago time.Duration) func(world) {
		return func(w world) {
			w.begun(pins.RewriteAffinity, data).Repairs["repair"].Status = api.VolumeRepairStatus{State: api.RepairSucceeded, Finished: metav1.NewTime(time.Now().Add(-ago))}
		}
	}
	disk := func() world { return newWorld(1).disk(data, "a").mounts(data) }
	inZoneB := func() world { return newWorld(1).disk(data, "b").mounts(data) }
	for _, test := range []struct {
		name       string
		world      world
		consent    Consent
		want, says string
	}{
		{"only the pod's claims", one(network).volume("other", network), Consent{}, "RewriteAffinity:data-db-0", ""},
		{"whole data is never given up", one(network), all, "RewriteAffinity:data-db-0", ""},
		{"local data", one(local), Consent{}, "blocked", "pass --give-up-data"},
		{"local data is never unpinned", one(local), unpin, "blocked", "pass --give-up-data"},
		{"local data given up", one(local), all, "data-db-0=release ReleaseClaim:data-db-0", ""},
		{"a class is not the flag", one(local).class(pins.Release), Consent{}, "blocked", "pass --give-up-data"},
		{"a class needs no annotation", one(local).class(pins.Recreate), giveUp, "RecreateClaim:data-db-0", ""},
		{"a claim that nothing makes again", newWorld(1).volume("cache", local).mounts("cache"), giveUp, "cache=recreate RecreateClaim:cache", ""},
		{"each claim of a replica gets its own value", one(local).volume("cache", local).mounts(data, "cache"), giveUp,
			"cache=recreate data-db-0=release RecreateClaim:cache ReleaseClaim:data-db-0", ""},
		{"half a decision is completed", one(local).volume("cache", local).mounts(data, "cache").and(func(w world) { setDecision(w.Volumes[data], pins.Release) }), giveUp,
			"cache=recreate RecreateClaim:cache ReleaseClaim:data-db-0", ""},
		{"a set of one", one(local).class(pins.Release), giveUp, "data-db-0=release ReleaseClaim:data-db-0", "only replica"},
		{"a hold behind a doubt", one(local).and(func(w world) { w.Volumes[data].Annotations["argocd.argoproj.io/tracking-id"] = "db" }), giveUp,
			"data-db-0=release ReleaseClaim:data-db-0", "AllReplicasLost:"},
		{"a hold", newWorld(2).volume(data, local).volume("data-db-1", local).mounts(data).class(pins.Release), giveUp,
			"data-db-0=release ReleaseClaim:data-db-0", "AllReplicasLost:"},
		{"a held cache", one(local).class(pins.Recreate).and(func(w world) { clear(w.Nodes) }), giveUp, "data-db-0=recreate RecreateClaim:data-db-0", "MostNodesGone:"},
		{"an unknown driver", one(unknown), Consent{}, "blocked", "pass --unpin"},
		{"unpinning comes before giving up", one(unknown).class(pins.Release), all, "data-db-0=unpin RewriteAffinity:data-db-0", ""},
		{"each volume gets its own decision", one(local).volume("share", unknown).mounts(data, "share"), all,
			"data-db-0=release share=unpin ReleaseClaim:data-db-0 RewriteAffinity:share", ""},
		{"no data is given up for a pod that stays stuck", one(local).volume("share", "ebs.csi.aws.com").mounts(data, "share"), all, "blocked", "zone"},
		{"an operator's own step", one(local).and(func(w world) {
			w.Claims[cluster.Key{Namespace: "apps", Name: data}].Labels = map[string]string{"scylla/cluster": "db"}
		}), all,
			"blocked", "scylla/replace"},
		{"ignored", one(local).class(pins.Ignore).attached(data), all, "", "left alone"},
		{"a misspelt annotation is not overwritten", one(local).and(func(w world) { w.Volumes[data].Annotations[pins.OnNodeLoss] = "Ignore" }), all, "blocked", "want ignore"},
		{"a fence needs no flag", disk().attached(data), Consent{}, "DetachVolume:data-db-0", "sends no heartbeat"},
		{"a detach that is no fence", one(network).attached(data), Consent{}, "RewriteAffinity:data-db-0", "pass --detach"},
		{"and the word for it", one(network).attached(data), all, "RewriteAffinity:data-db-0 DetachVolume:data-db-0", "DetachIsNoFence:"},
		{"the machine runs", disk().attached(data).and(running), all, "blocked", "still runs"},
		{"a Node that stays", disk().attached(data).stays(), all, "blocked", "unmoor fix node/gone --machine-is-off"},
		{"a Node that is off", disk().attached(data).stays().and(off), Consent{}, "TaintOutOfService:data-db-0 DetachVolume:data-db-0", "then run: unmoor fix node/gone"},
		{"a flag that cannot help", disk(), giveUp, "", "no flag of this command helps"},
		{"nor a pod that fails to mount", disk().and(mounting(time.Hour)), giveUp, "", "no flag of this command helps"},
		{"a pod that is starting is waited for", disk().and(mounting(time.Second)), giveUp, "", "<nil>"},
		{"so is one whose disk is being detached", disk().attached(data).and(mounting(time.Hour)).and(func(w world) { w.Attachments[data].DeletionTimestamp = new(metav1.Now()) }), all, "", "<nil>"},
		{"and one that was just repaired", disk().and(repaired(time.Minute)), giveUp, "", "<nil>"},
		{"but not days ago", disk().and(repaired(72 * time.Hour)), giveUp, "", "no flag of this command helps"},
		{"the controller's graces", one(local).controlled(func(*recovery.Settings) {}), giveUp, "data-db-0=release ReleaseClaim:data-db-0", "5m0s (--release-grace)"},
		{"switched off", one(local).controlled(without(pins.ReleaseClaim, pins.RecreateClaim)), giveUp, "blocked", "will not make this repair"},
		{"a dry run", one(network).controlled(dryRun), all, "blocked", "--dry-run"},
		{"another namespace's controller", one(network).controlled(func(s *recovery.Settings) { s.Namespaces = labels.Set{"team": "x"}.AsSelector() }), all, "blocked", "selector"},
		{"no detach", disk().attached(data).controlled(without(pins.DetachVolume)), Consent{}, "blocked", "pass --detach"},
		{"a word beside no detach", disk().attached(data).controlled(without(pins.DetachVolume)), all, "DetachVolume:data-db-0", "With --detach you confirm"},
		{"a word beside a dry run", disk().attached(data).controlled(dryRun), all, "DetachVolume:data-db-0", "With --detach you confirm"},
		{"but not for a Node that stays", disk().attached(data).stays().and(off).controlled(dryRun), all, "blocked blocked", "--dry-run"},
		{"an empty zone", inZoneB().class(pins.Release), Consent{}, "", "Only if the zone is gone"},
		{"a zone given up", inZoneB(), giveUp, "data-db-0=release ReleaseClaim:data-db-0", "merely at zero"},
		{"an earlier value is not about the zone", inZoneB().and(func(w world) { w.Volumes[data].Annotations[pins.OnNodeLoss] = pins.Release }), giveUp,
			"data-db-0=release ReleaseClaim:data-db-0", ""},
		{"a zone with a silent node", inZoneB().stays(), giveUp, "", "no flag of this command helps"},
		{"a zone whose node is off", inZoneB().stays().and(off), giveUp, "data-db-0=release ReleaseClaim:data-db-0", "unmoor restore data-db-0"},
		{"a replacement is finished whatever else is in the way", one(local).volume("share", network).mounts(data, "share").begun(pins.RewriteAffinity, "share"), Consent{},
			"finish blocked", ""},
		{"a release needs its flag until the delete", one(local).class(pins.Release).begun(pins.ReleaseClaim, data), Consent{}, "blocked", ""},
		{"and not after it", one(local).begun(pins.RecreateClaim, data).and(func(w world) { clear(w.Claims) }), Consent{}, "finish", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			before := fmt.Sprint(test.world.Volumes[data])
			j, p := test.world.forPod(t, podKey, test.consent)
			if got, said := summary(p), said(j, test.world.View, test.world.View, p); got != test.want || !strings.Contains(said, test.says) {
				t.Errorf("got %q, want %q with %q in:\n%s", got, test.want, test.says, said)
			}
			if fmt.Sprint(test.world.Volumes[data]) != before {
				t.Error("the view was changed")
			}
		})
	}
}

func TestEveryHoldThatADecisionLiftsIsNamed(t *testing.T) {
	const data = "data-db-0"
	for name, annotations := range map[string]map[string]string{
		"no policy":           {},
		"a standing value":    {pins.OnNodeLoss: pins.Release, pins.SeenWhileWell: pins.Release},
		"an earlier decision": {pins.OnNodeLoss: pins.Release},
	} {
		w := newWorld(2).volume(data, local).volume("data-db-1", local).mounts(data)
		clear(w.Nodes)
		maps.Copy(w.Volumes[data].Annotations, annotations)
		j, p := w.forPod(t, podKey, Consent{GiveUpData: true})
		overrides := j.overridden(w.View, w.View, p)
		var holds []string
		for _, line := range overrides {
			hold, _, _ := strings.Cut(line, ":")
			holds = append(holds, hold)
		}
		if !strings.Contains(summary(p), "ReleaseClaim") || !slices.Equal(holds, []string{pins.HoldMostNodesGone, pins.HoldAllReplicasLost}) {
			t.Errorf("%s: got %q, which overrides %q", name, summary(p), overrides)
		}
	}
}

func TestTheControllerIsKeptToWhatWasShown(t *testing.T) {
	const data = "data-db-0"
	w := newWorld(1).volume("share", network).disk(data, "a").mounts(data, "share")
	j, p := w.forPod(t, podKey, Consent{})
	// After the preview, the other volume turns out to need the same repair, and another node comes back with its taint.
	w.Volumes[data].Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(corev1.LabelTopologyZone, "a"), objects.In(corev1.LabelHostname, "gone")))
	w.Nodes["live"].Spec.Taints = []corev1.Taint{nodestate.OutOfService}
	d := recovery.Decide(w.View, j.keptTo(p), time.Now())
	if len(d.All) != 2 || d.All[0].Wait.Reason != recovery.WaitConsent || !d.All[1].Due() || d.Returned() != nil {
		t.Errorf("it would lift the taints of %v, and has decided %+v", d.Returned(), d.All)
	}
}

func TestNode(t *testing.T) {
	const data = "data-db-0"
	// Pod db-0 has a disk on the node, and pod cache has local data.
	hit := func() world {
		db := objects.Pod("apps", "db-0", objects.Mounting(data), objects.OnNode("gone"))
		db.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db", Controller: new(true)}}
		return newWorld(1).disk(data, "a").attached(data).with(db).volume("cache", local).with(objects.Pod("apps", "cache", objects.Mounting("cache")))
	}
	const freed = "TaintOutOfService:data-db-0 DetachVolume:data-db-0"
	answers := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: "gone"}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())}}
	cloudSaysRunning := func(w world) {
		off(w)
		w.Outages["gone"].Spec.MachineIsOff, w.Outages["gone"].Status.Machine = nil, api.PowerRunning
	}
	for _, test := range []struct {
		name       string
		world      world
		giveUp     bool
		want, says string
	}{
		{"it stays", hit().stays(), false, freed + " blocked", "unmoor fix cache -n apps --give-up-data"},
		{"how to check", hit().stays().and(func(w world) { w.Nodes["gone"].Spec.ProviderID = "aws:///eu-west-1a/i-0abc" }), false, freed + " blocked", "To check, run: aws ec2"},
		{"a class is not the flag", hit().stays().class(pins.Recreate), false, freed + " blocked", "Pod apps/cache stays down"},
		{"the controller's policy is told", hit().stays().class(pins.Recreate).controlled(without()), false, freed + " blocked", "the controller does it"},
		{"with the flag", hit().stays(), true, "cache=recreate RecreateClaim:cache " + freed, "Pod apps/cache starts on another node with a new, empty claim"},
		{"it was deleted", hit(), false, "DetachVolume:data-db-0 blocked", "Pod apps/db-0 starts on another node with its data"},
		{"known only from a pin", newWorld(1).volume(data, network).mounts(data), false, "RewriteAffinity:data-db-0", "Pod apps/db-0 starts"},
		{"the word lifts a hold", hit().and(func(w world) { clear(w.Nodes) }), false, "DetachVolume:data-db-0 blocked", "MostNodesGone:"},
		{"a zone is not given up with its node", newWorld(1).disk(data, "b").attached(data).mounts(data).stays(), true, freed, "waits for a node in its disk's zone"},
		{"it is back", hit().with(node("gone", "b", corev1.ConditionTrue)).and(func(w world) { w.Nodes["gone"].Spec.Taints = []corev1.Taint{nodestate.OutOfService} }), false, "", "Remove Unmoor's"},
		{"it is Ready", hit().with(node("gone", "b", corev1.ConditionTrue)), false, "refused", "answers"},
		{"its kubelet is heard", hit().stays().with(answers), false, "refused", "answers"},
		{"also without a Node", hit().with(answers), false, "refused", "answers"},
		{"the cloud says that it runs", hit().stays().and(cloudSaysRunning).controlled(without()), false, "refused", "its machine runs"},
		{"nobody asks the cloud any more", hit().stays().and(cloudSaysRunning), false, freed + " blocked", "you confirm that the machine is off"},
		{"nothing refers to it", newWorld(1), false, "refused", "there is no node gone"},
		{"a dry run", hit().stays().controlled(dryRun), false, "refused", "--dry-run"},
		{"both ways are off", hit().stays().controlled(without(pins.DetachVolume, pins.TaintOutOfService)), false, "refused", "would free no pod"},
	} {
		t.Run(test.name, func(t *testing.T) {
			j := newJob(leader.Of(test.world.View), Consent{GiveUpData: test.giveUp, MachineIsOff: true})
			view := j.believed(test.world.View)
			supposed, err := j.aimAtNode(view, "gone")
			got, text := "refused", fmt.Sprint(err)
			if err == nil {
				p := j.plan(supposed)
				got, text = summary(p), said(j, view, supposed, p)
			}
			if got != test.want || !strings.Contains(text, test.says) {
				t.Errorf("got %q, want %q with %q in:\n%s", got, test.want, test.says, text)
			}
		})
	}
}
