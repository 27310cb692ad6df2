package viewcache

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestEventsAreReadOnlyForAPodThatWaitsForALocalVolume(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		driver string
		phase  corev1.PodPhase
		age    time.Duration
		want   bool
	}{
		"it waits":           {"topolvm.io", corev1.PodPending, time.Minute, true},
		"it has just begun":  {"topolvm.io", corev1.PodPending, 0, false},
		"it runs":            {"topolvm.io", corev1.PodRunning, time.Minute, false},
		"its disk is remote": {"ebs.csi.aws.com", corev1.PodPending, time.Minute, false},
	} {
		claim, pod := objects.Claim("apps", "data", ""), objects.Pod("apps", "db", objects.OnNode("n1"), objects.Mounting("data"))
		claim.Spec.VolumeName, pod.Status.Phase, pod.CreationTimestamp = "pv", c.phase, metav1.NewTime(now.Add(-c.age))
		s := &store{view: *cluster.NewView(claim, pod, objects.Volume("pv", c.driver, claim))}
		if got := s.awaitingLocalMounts(now.Add(-eventsEvery)); got["apps"]["db"] != c.want || !c.want && len(got) > 0 {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
