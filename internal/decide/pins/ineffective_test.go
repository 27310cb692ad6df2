package pins_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

func onPod(key, value string) change {
	pod := objects.Pod("apps", "db-0", objects.Mounting("data-db-0"))
	pod.Annotations = map[string]string{key: value}
	return with(pod)
}

func onNamespace(name, key, value string) change {
	return with(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{key: value}}})
}

func inAnotherNamespace(w *world) { w.policy.Namespaces = labels.Set{"team": "x"}.AsSelector() }

func TestAnAnnotationThatCanNeverApplyIsNamed(t *testing.T) {
	onSet := func(w *world) { w.set.Annotations = map[string]string{pins.FailoverAfter: "60s"} }
	onNode := func(w *world) { w.node.Annotations = map[string]string{pins.OnNodeLoss: "ignore"} }
	ownMarks := func(w *world) {
		for _, key := range []string{
			pins.SeenWhileWell, pins.RemovedSelectedNode, pins.RemovedAffinity, pins.RepairedAt, pins.NudgedAt, pins.RetainedBy, pins.KeptFor, pins.MissingOn,
			pins.SetAsideFor, pins.ZoneIsGone, "unmoor.io/placeholders", "unmoor.io/restoring-claim", "unmoor.io/former-pod", "unmoor.io/put-back-by",
		} {
			volumeNote(key, "x")(w)
			claimNote(key, "x")(w)
		}
		volumeLabel(pins.KeptLabel, "true")(w)
	}
	for _, test := range []rule{
		{"a misspelt value", newWorld(topolvm, onClass("relase")), `is "relase" on StorageClass class: want ignore`},
		{"a misspelt key", newWorld(topolvm, volumeNote("unmoor.io/on-node-lost", "release")), "on volume pv has no effect: the annotation is spelled unmoor.io/on-node-loss"},
		{"a misspelt domain", newWorld(ebs, claimNote("unmor.io/failover-after", "60s")), "spelled unmoor.io/failover-after"},
		{"no domain", newWorld(topolvm, volumeNote("on-node-loss", "release")), "spelled unmoor.io/on-node-loss"},
		{"an invented key", newWorld(topolvm, volumeNote("unmoor.io/policy", "recreate")), "spelled unmoor.io/on-node-loss"},
		{"a label", newWorld(topolvm, volumeLabel(pins.OnNodeLoss, "release")), "it is a label"},
		{"on the claim", newWorld(topolvm, onClaim("release")), "on claim apps/data-db-0 has no effect: a claim can only have ignore, since tenants can edit claims. Set it on volume pv"},
		{"on the pod", newWorld(topolvm, onPod(pins.OnNodeLoss, "release")), "on pod apps/db-0 has no effect: Unmoor reads the annotation unmoor.io/on-node-loss only on a volume or"},
		{"on the StatefulSet", newWorld(ebs, onSet), "on StatefulSet apps/db has no effect"},
		{"on a node", newWorld(ebs, onNode), "on node live.internal has no effect"},
		{"on the namespace", newWorld(topolvm, onNamespace("apps", pins.OnNodeLoss, "ignore")), "only on a claim, its volume or its StorageClass"},
		{"a pause of another namespace", newWorld(nfs, onNamespace("apps", pins.PausedAnnotation, "true")), "only on its own namespace unmoor-system"},
		{"a misspelt pause", newWorld(nfs, onNamespace("unmoor-system", "unmoor.io/pause", "true")), "spelled unmoor.io/paused"},
		{"on a class that only the claim names", newWorld(topolvm, onClass("release"), func(w *world) { w.volume.Spec.StorageClassName = "" }), "volume pv is not of that class"},
		{"unpin on local data", newWorld(longhorn, attributes("dataLocality", "strict-local"), onVolume("unpin")), "driver driver.longhorn.io keeps this data on one node"},
		{"release on a cloud disk", newWorld(ebs, onClass("release")), "where other nodes can reach it"},
		{"release beside unpin", newWorld(stranger, onClass("unpin"), onVolume("release")), "unpin on StorageClass class says that other nodes"},

		{"release that works", newWorld(topolvm, onClass("release")), ""},
		{"unpin that works", newWorld(longhorn, onVolume("unpin"), claimNote(pins.FailoverAfter, "60s")), ""},
		{"a claim that repeats its class", newWorld(topolvm, onClass("release"), onClaim("release")), ""},
		{"a zone that was declared lost", newWorld(ebs, onVolume("release"), volumeNote(pins.ZoneIsGone, "true")), ""},
		{"a pause", newWorld(nfs, onNamespace("unmoor-system", pins.PausedAnnotation, "true")), ""},
		{"Unmoor's own marks", newWorld(topolvm, ownMarks), ""},
		{"another project's key", newWorld(nfs, volumeLabel("example.com/failover", "ignore")), ""},
		{"an ignored claim", newWorld(topolvm, onClaim("ignore"), onVolume("unpin")), ""},
		{"an excluded namespace", newWorld(topolvm, onVolume("unpin"), inAnotherNamespace), ""},
	} {
		test.world.policy.OwnNamespace = "unmoor-system"
		got := pins.Mistakes(test.world.view(), test.world.policy)
		if len(got) != min(len(test.want), 1) || len(got) == 1 && !strings.Contains(got[0].Message, test.want) {
			t.Errorf("%s: got %+v, want %q", test.name, got, test.want)
		}
	}
}

func TestAReportSaysWhichAnnotationDoesNotApply(t *testing.T) {
	for name, w := range map[string]*world{
		"no owner":            newWorld(topolvm, named("data")),
		"a single replica":    newWorld(topolvm, func(w *world) { w.set.Spec.Replicas = new(int32(1)) }),
		"Redis":               newWorld(topolvm, func(w *world) { w.set.Labels = map[string]string{"app": "redis"} }),
		"an operator":         newWorld(topolvm, func(w *world) { w.claim.Labels = map[string]string{"scylla/cluster": "db"} }),
		"a replicated driver": newWorld(linstor),
		"Mayastor":            newWorld(mayastor),
		"Git":                 newWorld(topolvm, volumeLabel("kustomize.toolkit.fluxcd.io/name", "shop"), volumeNote(pins.RetainedBy, "uid")),
		"a custom label":      newWorld("", hostPath, needs(in("example.com/disk-host", "slot4"))),
		"matchFields":         newWorld("", hostPath, terms(byField("gone"))),
	} {
		onClass("release")(w)
		if got := pins.Decide(w.view())[0]; got.Action != pins.Report || !strings.Contains(got.Message, "on-node-loss=release on StorageClass class does not apply here.") {
			t.Errorf("%s: %s", name, got.Message)
		}
	}
}

func TestAnAnnotationThatDoesNothingNowSaysWhy(t *testing.T) {
	live := needs(in(host, "live"))
	for _, test := range []rule{
		{"unpin while the node exists", newWorld(longhorn, live, onVolume("unpin")), "unpin on volume pv does nothing yet: it applies once node live.internal is deleted"},
		{"release while the node exists", newWorld(topolvm, live, onClass("release")), "release on StorageClass class does nothing yet"},
		{"unpin on a zone", newWorld(ebs, needs(in(zone, "b")), onVolume("unpin")), "cannot leave its zone"},
		{"ignore wins", newWorld(topolvm, onVolume("release"), onClass("ignore")), "ignore on StorageClass class overrides it"},
		{"an excluded namespace", newWorld(topolvm, onVolume("release"), inAnotherNamespace), "leaves out namespace apps"},
		{"no annotation", newWorld(topolvm, live), ""},
		{"one that never would apply", newWorld(topolvm, live, onVolume("unpin")), ""},
		{"one that applies", newWorld(topolvm, onClass("release")), ""},
	} {
		got := pins.Dormant(test.world.view(), test.world.policy)(cluster.Key{Namespace: "apps", Name: "data-db-0"})
		if !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
