package viewcache

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
		if got := s.awaitingLocalMounts(now.Add(-eventsEvery)); sets.KeySet(got).Has("apps") != c.want || !c.want && len(got) > 0 {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// eventServer answers every list with the same Events.
type eventServer struct {
	client.Reader
	about   []string
	failure error
}

func (s *eventServer) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	for _, name := range s.about {
		list.(*corev1.EventList).Items = append(list.(*corev1.EventList).Items, corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: name}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: name}, Reason: "FailedMount",
		})
	}
	return s.failure
}

func TestEventListsKeepWhatWaitingPodsNeedForAsLongAsAsked(t *testing.T) {
	running := objects.Pod("apps", "running", objects.OnNode("n1"))
	running.Status.Phase = corev1.PodRunning
	view, server := cluster.NewView(running, objects.Pod("apps", "waiting")), &eventServer{about: []string{"running", "waiting", "gone"}}
	lists, start, asked, refused := EventLists{}, time.Now(), map[string]time.Duration{"apps": 10 * time.Second}, errors.New("refused")
	for _, step := range []struct {
		at             time.Duration
		maxAges        map[string]time.Duration
		failure, want  error
		listed, events bool
	}{
		{0, asked, nil, nil, true, true},
		{9 * time.Second, asked, refused, nil, false, true},
		{10 * time.Second, asked, refused, refused, true, true},
		{11 * time.Second, asked, nil, refused, false, true},
		{20 * time.Second, asked, nil, nil, true, true},
		{20*time.Second + EventsKept, nil, nil, nil, false, false},
	} {
		server.failure = step.failure
		listed, err := lists.Refresh(t.Context(), server, view, step.maxAges, start.Add(step.at))
		events := lists.Events()
		if kept := events[cluster.Key{Namespace: "apps", Name: "waiting"}] != nil; listed != step.listed || !errors.Is(err, step.want) || kept != step.events || len(events) > 1 {
			t.Errorf("after %s: listed %t, error %v, Events %v", step.at, listed, err, sets.KeySet(events))
		}
	}
}
