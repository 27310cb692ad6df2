package fix

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	local   = "local.csi.openebs.io"
	network = "nfs.csi.k8s.io"
	unknown = "csi.example.com"
)

var podKey = cluster.Key{Namespace: "apps", Name: "db-0"}

// world has StatefulSet db, whose pod db-0 waits. Each volume is named after its claim, and pinned to a gone node.
type world struct{ *cluster.View }

func newWorld(replicas int32) world {
	return world{cluster.NewView(
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "live"}}, objects.StatefulSet(objects.Pod("apps", "db"), replicas, "class"),
	)}
}

func (w world) volume(name, driver string) world {
	claim := objects.Claim("apps", name, "class")
	claim.UID, claim.Spec.VolumeName = types.UID(name), name
	w.Add(claim)
	w.Add(objects.Volume(name, driver, claim, objects.Term(objects.In(corev1.LabelHostname, "gone"))))
	return w
}

func (w world) mounts(claims ...string) world {
	pod := objects.Pod(podKey.Namespace, podKey.Name)
	for _, claim := range claims {
		objects.Mounting(claim)(pod)
	}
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

// summary is like "detach data=release ReleaseClaim:data finish blocked".
func summary(p plan) string {
	var words []string
	for range p.detaches {
		words = append(words, "detach")
	}
	for _, volume := range slices.Sorted(maps.Keys(p.annotations)) {
		words = append(words, volume+"="+p.annotations[volume])
	}
	for _, repair := range p.repairs {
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

func TestPlan(t *testing.T) {
	const data = "data-db-0"
	one := func(driver string) world { return newWorld(1).volume(data, driver).mounts(data) }
	giveUp, unpin, all := Consent{GiveUpData: true}, Consent{Unpin: true}, Consent{GiveUpData: true, Unpin: true, Detach: true}
	running := func(w world) {
		w.Add(&api.ScalingPool{Status: api.ScalingPoolStatus{Instances: []api.Instance{{ProviderID: "i-1", NodeName: "gone", State: api.InstanceRunning}}}})
	}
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
		{"an attached disk", one(network).attached(data), Consent{}, "RewriteAffinity:data-db-0", "pass --detach"},
		{"a detach", one(network).attached(data), all, "detach RewriteAffinity:data-db-0", ""},
		{"the machine runs", one(network).attached(data).and(running), all, "blocked blocked", "still runs"},
		{"a replacement is finished whatever else is in the way", one(local).volume("share", network).mounts(data, "share").begun(pins.RewriteAffinity, "share"), Consent{},
			"finish blocked", ""},
		{"a release needs its flag until the delete", one(local).class(pins.Release).begun(pins.ReleaseClaim, data), Consent{}, "blocked", ""},
		{"and not after it", one(local).begun(pins.RecreateClaim, data).and(func(w world) { clear(w.Claims) }), Consent{}, "finish", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			before := fmt.Sprint(test.world.Volumes[data])
			p := makePlan(test.world.View, pins.Policy{}, test.world.Pods.Get(podKey), test.consent)
			if got, said := summary(p), strings.Join(slices.Concat(p.obstacles, p.notes, p.overrides), "\n"); got != test.want || !strings.Contains(said, test.says) {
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
		p := makePlan(w.View, pins.Policy{}, w.Pods.Get(podKey), Consent{GiveUpData: true})
		var holds []string
		for _, line := range p.overrides {
			hold, _, _ := strings.Cut(line, ":")
			holds = append(holds, hold)
		}
		if !p.does(pins.ReleaseClaim) || !slices.Equal(holds, []string{pins.HoldMostNodesGone, pins.HoldAllReplicasLost}) {
			t.Errorf("%s: got %q, which overrides %q", name, summary(p), p.overrides)
		}
	}
}

func TestTheControllerIsKeptToWhatWasShown(t *testing.T) {
	w := newWorld(1).volume("data-db-0", local).volume("share", network).mounts("data-db-0", "share").class(pins.Release).begun(pins.RewriteAffinity, "share")
	pod := w.Pods.Get(podKey)
	policy := makePlan(w.View, pins.Policy{}, pod, Consent{}).scope(pins.Policy{}, pod)
	if want := []cluster.Key{{Namespace: "apps", Name: "share"}}; !slices.Equal(policy.Claims, want) ||
		!slices.Equal(policy.Disabled, []pins.Action{pins.StripSelectedNode, pins.ReleaseClaim, pins.RecreateClaim}) {
		t.Errorf("got %+v", policy)
	}
}
