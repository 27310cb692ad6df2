package report

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestAPodCountsOnceWhenItRunsOnALiveNode(t *testing.T) {
	for _, test := range []struct {
		name, node string
		after      time.Duration
		want       float64
	}{
		{"it runs", "live", time.Minute, 1},
		{"it has no node", "", time.Minute, 0},
		{"its last status is from the lost node", "gone", time.Minute, 0},
		{"it runs an hour later", "live", time.Hour, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			clock, action := clocktesting.NewFakePassiveClock(time.Unix(0, 0)), pins.Action(test.name)
			counter := &freed{clock: clock, pending: map[cluster.Key]acted{}}
			podsFreed.Reset()
			pod := objects.Pod("shop", "db", objects.Mounting("data"), objects.Mounting("log"), objects.OnNode(test.node))
			pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
			view := cluster.NewView(pod, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "live"}})
			counter.Unblocked(action, cluster.Key{Namespace: "shop", Name: "data"})
			counter.Unblocked(action, cluster.Key{Namespace: "shop", Name: "log"})
			clock.SetTime(clock.Now().Add(test.after))
			counter.observe(view)
			counter.observe(view)
			if got := testutil.ToFloat64(podsFreed.WithLabelValues(string(action))); got != test.want {
				t.Errorf("%g pods were freed, want %g", got, test.want)
			}
		})
	}
}

func TestDowntimeBeginsWithTheLossOfTheNode(t *testing.T) {
	ago := func(minutes int) metav1.MicroTime {
		return metav1.NewMicroTime(time.Unix(1e6, 0).Add(-time.Duration(minutes) * time.Minute))
	}
	pod := objects.Pod("shop", "db", objects.Mounting("data"))
	pod.CreationTimestamp.Time = ago(1).Time
	for name, test := range map[string]struct {
		hit  api.OutagePod
		want metav1.MicroTime
	}{
		"its predecessor":      {api.OutagePod{Namespace: "shop", Stopped: ago(7)}, ago(7)},
		"already seen to run":  {api.OutagePod{Namespace: "shop", Stopped: ago(7), RanAgain: ago(0)}, ago(7)},
		"an earlier outage's":  {api.OutagePod{Namespace: "shop", Stopped: ago(70), RanAgain: ago(60)}, ago(1)},
		"in another namespace": {api.OutagePod{Namespace: "other", Stopped: ago(7)}, ago(1)},
	} {
		test.hit.Claims = []string{"data"}
		view := cluster.NewView(&api.NodeOutage{Status: api.NodeOutageStatus{Pods: []api.OutagePod{test.hit}}})
		if got := downSince(view, cluster.NewPod(pod), ago(0).Time); !got.Equal(test.want.Time) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
