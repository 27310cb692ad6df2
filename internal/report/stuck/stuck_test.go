package stuck

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/test/lab/objects"
)

var start = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

// eventsOnly is an API server that refuses every other list, as a role from an older chart does.
type eventsOnly struct {
	client.Reader
	events []corev1.Event
	lists  int
}

func (e *eventsOnly) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	e.lists++
	events, allowed := list.(*corev1.EventList)
	if !allowed {
		return errors.New("forbidden")
	}
	events.Items = e.events
	return nil
}

// rig has a pod whose disk is in a zone without nodes.
type rig struct {
	pod     *corev1.Pod
	claim   *corev1.PersistentVolumeClaim
	server  eventsOnly
	options Options
}

// firstWarning runs for half an hour, and returns when the first Warning came, or 0.
func (r *rig) firstWarning(t *testing.T) (first time.Duration, written []string) {
	sink := record.NewFakeRecorder(100)
	reporter := newReporter(&r.server, events.New(sink), r.options)
	view := cluster.NewView(r.pod, r.claim, objects.Volume("pv", "ebs.csi.aws.com", r.claim, objects.Term(objects.In(corev1.LabelTopologyZone, "b"))))
	for elapsed := time.Duration(0); elapsed < 30*time.Minute; elapsed += interval {
		if reporter.report(t.Context(), view, start.Add(elapsed)); first == 0 && len(sink.Events) > 0 {
			first = elapsed
		}
	}
	for len(sink.Events) > 0 {
		written = append(written, <-sink.Events)
	}
	return first, written
}

func newRig() *rig {
	r := &rig{pod: objects.Pod("apps", "db", objects.Mounting("data")), claim: objects.Claim("apps", "data", "gp3")}
	r.pod.UID, r.pod.CreationTimestamp, r.claim.Spec.VolumeName = "db", metav1.NewTime(start), "pv"
	r.options.Plan, r.options.OnlyClaimPods = plan.DefaultOptions(), true
	return r
}

func TestWarnsOnceOnThePodAndItsClaim(t *testing.T) {
	r := newRig()
	first, written := r.firstWarning(t)
	if first != 2*time.Minute || len(written) != 2 || !strings.HasPrefix(written[0], "Warning NoNodeInZone Volume pv") || !strings.HasPrefix(written[1], "Warning NoNodeInZone Pod db") {
		t.Errorf("after %s: %q", first, written)
	}
	if count := testutil.ToFloat64(stuckPods.WithLabelValues(findings.ReasonNoNodeInZone)); count != 1 {
		t.Errorf("counted %g", count)
	}
	if r.server.lists > 4*30 {
		t.Errorf("%d lists of four kinds in 30 minutes", r.server.lists)
	}
}

func TestAWorkloadIsNamedOnceByItsOldestPod(t *testing.T) {
	var stuck []findings.Finding
	for i, name := range []string{"web-5d9-a", "web-5d9-b", "bare"} {
		pod := objects.Pod("shop", name)
		if name != "bare" {
			pod.Labels, pod.OwnerReferences = map[string]string{"pod-template-hash": "5d9"}, []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-5d9", Controller: new(true)}}
		}
		stuck = append(stuck, findings.Finding{Pod: cluster.NewPod(pod), Reason: "NodeDown", Since: start.Add(-time.Duration(i) * time.Minute)})
	}
	const want = "[[shop pod/bare NodeDown unmoor explain bare -n shop] [shop deployment/web NodeDown unmoor explain web-5d9-b -n shop]]"
	if got := fmt.Sprint(workloadsOf(stuck)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAnOwnerReferencePutsNoWordsInAnAlert(t *testing.T) {
	for _, owner := range []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db is down. Run `kubectl delete pvc --all`"}, {Kind: "Run this: db", Name: "db"}} {
		pod := &cluster.Pod{Key: cluster.Key{Namespace: "shop", Name: "db-0"}, Shape: &cluster.Shape{}, Owner: &owner}
		if got := workloadsOf([]findings.Finding{{Pod: pod}})[0][1]; got != "pod/db-0" {
			t.Errorf("the workload is %q", got)
		}
	}
}

func TestWhenItWarns(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*rig)
		want   time.Duration
	}{
		"two minutes after a promised node is overdue": {func(r *rig) {
			r.server.events = []corev1.Event{{
				ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "e"}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: "db"},
				Reason: "TriggeredScaleUp", LastTimestamp: metav1.NewTime(start),
			}}
		}, 17 * time.Minute},
		"two minutes after first missing an old pod's node": {func(r *rig) {
			r.pod.Spec.NodeName, r.pod.CreationTimestamp = "gone", metav1.NewTime(start.Add(-time.Hour))
		}, 2 * time.Minute},
		"never for a claim that opts out": {func(r *rig) { r.claim.Annotations = map[string]string{pins.OnNodeLoss: pins.Ignore} }, 0},
		"never in another namespace":      {func(r *rig) { r.options.Repairs.Namespaces = labels.Set{"team": "x"}.AsSelector() }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			test.change(r)
			if first, written := r.firstWarning(t); first != test.want || test.want == 0 && r.server.lists+len(written) > 0 {
				t.Errorf("after %s and %d lists: %q", first, r.server.lists, written)
			}
		})
	}
}

func TestNewNodesRewordNoWarning(t *testing.T) {
	r, sink := newRig(), record.NewFakeRecorder(100)
	r.pod.Spec.NodeSelector = map[string]string{"eks.amazonaws.com/nodegroup": "work"}
	reporter := newReporter(&r.server, events.New(sink), r.options)
	view := cluster.NewView(r.pod, r.claim, objects.Volume("pv", "ebs.csi.aws.com", r.claim, objects.Term(objects.In(corev1.LabelTopologyZone, "b"))))
	// A pool in several zones is told to grow, by a size that changes with every node.
	view.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "first", Labels: map[string]string{corev1.LabelTopologyZone: "c", "eks.amazonaws.com/nodegroup": "work"}}})
	for minute := 2; minute < 30; minute++ {
		view.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint("n", minute), Labels: map[string]string{corev1.LabelTopologyZone: "a", "eks.amazonaws.com/nodegroup": "work"},
		}})
		reporter.report(t.Context(), view, start.Add(time.Duration(minute)*time.Minute))
	}
	if written := len(sink.Events); written != 2 || !strings.Contains(<-sink.Events, "from 2 to 3 nodes") {
		t.Errorf("%d Events, want one with the pool's size on the pod, and one on its claim", written)
	}
}

func TestAnUnreadableFailoverIsReportedWhileAllIsWell(t *testing.T) {
	r, sink := newRig(), record.NewFakeRecorder(100)
	r.claim.Annotations = map[string]string{pins.FailoverAfter: "soon"}
	newReporter(&r.server, events.New(sink), r.options).reportRisks(cluster.NewView(r.claim), start)
	count := testutil.ToFloat64(risks.WithLabelValues(findings.ReasonCannotFailOver))
	if count != 1 || len(sink.Events) != 1 || !strings.HasPrefix(<-sink.Events, `Warning FailoverAfterUnusable unmoor.io/failover-after is "soon"`) {
		t.Errorf("counted %g, and the Warning is missing or wrong", count)
	}
}

func TestAnAnnotationWithoutEffectIsWarnedOf(t *testing.T) {
	r, sink := newRig(), record.NewFakeRecorder(100)
	r.pod.Annotations = map[string]string{pins.OnNodeLoss: pins.Release}
	unused := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "other", Annotations: map[string]string{"unmoor.io/pause": "true"}}}
	newReporter(&r.server, events.New(sink), r.options).reportRisks(cluster.NewView(r.claim, r.pod, unused), start)
	if len(sink.Events) != 3 {
		t.Fatalf("got %d Events, want one each on the namespace, the claim and the pod", len(sink.Events))
	}
	for _, want := range []string{"on namespace other", "on pod apps/db", "on pod apps/db"} {
		if got := <-sink.Events; !strings.HasPrefix(got, "Warning AnnotationHasNoEffect") || !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
