package explain

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/view/snapshot"
	"unmoor.io/unmoor/test/lab/objects"
)

var now = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func lease(age time.Duration, labels map[string]string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: leader.DefaultNamespace, Name: cluster.LeaseName, Labels: labels},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("replica"), RenewTime: new(metav1.NewMicroTime(now.Add(-age)))},
	}
}

func published(change func(*recovery.Settings)) *coordinationv1.Lease {
	held, settings := lease(0, nil), recovery.Defaults(leader.DefaultNamespace)
	change(&settings)
	settings.Publish(held)
	return held
}

func replica(ready corev1.ConditionStatus) *corev1.Pod {
	pod := objects.Pod(leader.DefaultNamespace, "unmoor-1", objects.OnNode("n1"))
	pod.Labels["app.kubernetes.io/name"], pod.Status.Conditions = "unmoor", []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	return pod
}

func TestNotices(t *testing.T) {
	pool := &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: "workers"}}
	stopped, paused := pool.DeepCopy(), objects.Namespace(leader.DefaultNamespace)
	stopped.Status.StoppedAt, paused.Annotations = new(metav1.NewTime(now)), map[string]string{pins.PausedAnnotation: "true"}
	falseLease, falseReplica := lease(0, map[string]string{leader.DryRunLabel: "true"}), replica(corev1.ConditionTrue)
	falseLease.Namespace, falseReplica.Namespace = "tenant", "tenant"
	for _, test := range []struct {
		name    string
		objects []client.Object
		want    []string
	}{
		{"nothing of Unmoor", nil, []string{reasonNotInstalled}},
		{"a tenant's look-alikes", []client.Object{falseLease, falseReplica}, []string{reasonNotInstalled}},
		{"those, beside a pause", []client.Object{falseLease, falseReplica, lease(time.Second, nil), paused}, []string{pins.HoldPaused}},
		{"a leader", []client.Object{lease(0, map[string]string{leader.ScalerLabel: "true"}), pool}, nil},
		{"a dump without leases", []client.Object{replica(corev1.ConditionTrue), pool}, nil},
		{"part of a cluster, with pools", []client.Object{pool}, nil},
		{"a whole cluster, with pools", []client.Object{pool, objects.Namespace(corev1.NamespaceNodeLease)}, []string{reasonNotInstalled, reasonLeftoverPools}},
		{"a lapsed lease", []client.Object{lease(time.Hour, nil), pool}, []string{reasonNotRunning, reasonLeftoverPools}},
		{"no ready pod", []client.Object{replica(corev1.ConditionFalse)}, []string{reasonNotRunning}},
		{"the scaler was turned off", []client.Object{lease(0, map[string]string{leader.ScalerLabel: "false"}), pool}, []string{reasonLeftoverPools}},
		{"the scaler has stopped", []client.Object{lease(0, nil), stopped}, []string{reasonLeftoverPools}},
		{"a dry run", []client.Object{lease(0, map[string]string{leader.DryRunLabel: "true"})}, []string{reasonDryRun}},
		{"other settings", []client.Object{published(func(s *recovery.Settings) { s.ReleaseGrace = time.Hour })}, []string{reasonSettings}},
		{"the default ones", []client.Object{published(func(*recovery.Settings) {})}, nil},
		{"paused in its own namespace", []client.Object{lease(0, nil), paused}, []string{pins.HoldPaused}},
	} {
		var got []string
		for _, notice := range Decide(cluster.NewView(test.objects...), Cloud{}, plan.DefaultOptions(), now).notices {
			got = append(got, notice.Reason)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
}

const cases = "../../../test/cases/testdata/"

func read(t *testing.T, path string) *snapshot.Snapshot {
	t.Helper()
	state, err := snapshot.ReadFiles([]string{path}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func TestALeftoverPoolDoesNotHideARelease(t *testing.T) {
	state := read(t, cases+"local-volume-with-release-allowed.yaml")
	lost := pins.Decide(state.View())[0].LostNodes()
	for scalerOn, want := range map[string]pins.Action{"true": pins.Report, "false": pins.ReleaseClaim} {
		view := state.View()
		view.Add(lease(0, map[string]string{leader.ScalerLabel: scalerOn}))
		view.Add(&api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: "old"}, Status: api.ScalingPoolStatus{
			Instances: []api.Instance{{ProviderID: "aws:///a/i-1", NodeName: lost, State: api.InstanceRunning}}}})
		if got := Decide(view, Cloud{}, plan.DefaultOptions(), now).Repairs[0].Action; got != want {
			t.Errorf("scaler on: %s: got %s, want %s", scalerOn, got, want)
		}
	}
}

func outage(node string, age time.Duration) *api.NodeOutage {
	began := metav1.NewMicroTime(now.Add(-age))
	return &api.NodeOutage{
		ObjectMeta: metav1.ObjectMeta{Name: node, UID: types.UID(node)}, Spec: api.NodeOutageSpec{Node: node},
		Status: api.NodeOutageStatus{Began: began, Deleted: began, Witnessed: true},
	}
}

func written(t *testing.T, answer Answer) (text string, data jsonAnswer) {
	t.Helper()
	var words, encoded bytes.Buffer
	if answer.WriteText(&words) != nil || answer.WriteJSON(&encoded) != nil || json.Unmarshal(encoded.Bytes(), &data) != nil {
		t.Fatalf("cannot write the answer, or read it back: %s", &encoded)
	}
	return strings.Join(strings.Fields(words.String()), " "), data
}

func TestADetachSaysWhatItWaitsFor(t *testing.T) {
	slow := published(func(s *recovery.Settings) { s.NodeGoneGrace = time.Hour })
	for name, c := range map[string]struct {
		others []client.Object
		action pins.Action
		wait   string
		until  time.Time
		says   string
	}{
		"no controller":      {nil, pins.DetachVolume, recovery.WaitGrace, time.Time{}, "the kubelet of old sends no heartbeat"},
		"the probe":          {[]client.Object{outage("old", time.Minute)}, pins.DetachVolume, recovery.WaitSilence, time.Time{}, "DetachVolume on node/old"},
		"the leader's grace": {[]client.Object{outage("old", time.Minute), slow}, pins.DetachVolume, recovery.WaitGrace, now.Add(59 * time.Minute), "Until 2026-12-01T12:59:00Z"},
		"switched off": {[]client.Object{published(func(s *recovery.Settings) { s.Disabled = []pins.Action{pins.DetachVolume} })}, pins.Report, "", time.Time{},
			"settings of replica, which holds Unmoor's lease in unmoor-system: --detach-from-gone-nodes=false."},
		"most nodes are gone": {[]client.Object{outage("a", time.Minute), outage("b", time.Minute), outage("c", time.Minute), outage("d", time.Minute)}, pins.Report, "", time.Time{},
			"5 of 9 nodes stopped answering or disappeared"},
	} {
		t.Run(name, func(t *testing.T) {
			view := read(t, cases+"fenced-disk.yaml").View()
			for _, other := range c.others {
				view.Add(other)
			}
			answer := Decide(view, Cloud{}, plan.DefaultOptions(), now)
			text, data := written(t, answer.ForNamespace("apps"))
			if len(data.Repairs) != 1 || !strings.Contains(text, c.says) {
				t.Fatalf("want one repair and %q: %+v\n%s", c.says, data.Repairs, text)
			}
			if got := data.Repairs[0]; got.Object != "node/old" || got.Action != c.action || got.Wait.Reason != c.wait || !got.Wait.Until.Equal(c.until) {
				t.Errorf("got %+v", got)
			}
			stranger := cluster.NewPod(objects.Pod("apps", "stranger", objects.Mounting("other")))
			if elsewhere := slices.Concat(answer.ForNamespace("shop").Repairs, answer.ForPod(stranger).Repairs); len(elsewhere) > 0 {
				t.Errorf("shown to another namespace or pod: %+v", elsewhere)
			}
		})
	}
}

func TestTheCloudsAnswerCounts(t *testing.T) {
	for power, taints := range map[api.Power]bool{api.PowerTerminated: true, api.PowerRunning: false} {
		state := read(t, cases+"stopped-ec2-instance.yaml")
		view := state.View()
		for _, node := range view.Nodes {
			node.Spec.Taints = nil
		}
		cloud := Cloud{Power: map[string]api.Power{LostMachines(view, state.Time)[0]: power}}
		text, _ := written(t, Decide(view, cloud, plan.DefaultOptions(), state.Time))
		if strings.Contains(text, "TaintOutOfService on node/") != taints || !strings.Contains(strings.ToLower(text), "the cloud says") {
			t.Errorf("%s: %s", power, text)
		}
	}
}

// field matches a labelled line of the text and its continuation.
var field = regexp.MustCompile(`(?m)^  (?:Why|Run|Volume|Node|Waits|Note) +(.*(?:\n {11}[^…\n].*)*)`)

func TestTheJSONSaysWhatTheTextDoes(t *testing.T) {
	paths, _ := filepath.Glob(cases + "*.yaml")
	var checked int
	for _, path := range paths {
		state := read(t, path)
		answer := Decide(state.View(), Cloud{}, plan.DefaultOptions(), state.Time)
		var text, data bytes.Buffer
		if answer.WriteText(&text) != nil || answer.WriteJSON(&data) != nil {
			t.Fatal("cannot write to a buffer")
		}
		for _, match := range field.FindAllStringSubmatch(text.String(), -1) {
			said, _ := json.Marshal(strings.Join(strings.Fields(match[1]), " "))
			if checked++; !bytes.Contains(data.Bytes(), said) {
				t.Errorf("%s: the JSON lacks %s", filepath.Base(path), said)
			}
		}
	}
	if checked <= len(paths) {
		t.Errorf("only %d statements in %d cases", checked, len(paths))
	}
}
