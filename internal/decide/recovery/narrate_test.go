package recovery

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
)

// waited is like "GraceNotOver:10s Paused", where the last has not ended.
func (w *world) waited(want string) *world {
	w.Helper()
	var words []string
	for _, wait := range w.view.Outages["old"].Status.Waits {
		if words = append(words, wait.Reason); !wait.Ended.IsZero() {
			words[len(words)-1] += fmt.Sprint(":", wait.Ended.Sub(wait.Began.Time))
		}
	}
	if got := strings.Join(words, " "); got != want {
		w.Fatalf("it waited for %q, want %q", got, want)
	}
	return w
}

func TestTheRecordTellsWhatHappened(t *testing.T) {
	play(t, map[string]func(*world){
		"each wait, also the same one twice": func(w *world) {
			w.db(ebs).lose("old").after(time.Minute).waited("GraceNotOver:9s AwaitsSilence:32s")
			w.and(pause).after(5 * time.Second).and(func(w *world) { w.view.Namespaces["own"].Annotations = nil }).after(time.Second)
			w.and(pause).after(time.Second).waited("GraceNotOver:9s AwaitsSilence:32s Paused:5s Paused")
		},
		"waiting changes nothing, across a restart too": func(w *world) {
			before := w.db(ceph).lose("old").after(time.Minute).waited(pins.ReasonDetachIsNoFence).view.Outages["old"].DeepCopy()
			if after := w.after(5 * time.Minute).restart().after(5 * time.Minute).view.Outages["old"]; !equality.Semantic.DeepEqual(before, after) {
				w.Errorf("%+v became %+v", before.Status, after.Status)
			}
		},
		"a word outlives the node's return, and a second loss": func(w *world) {
			w.db(ceph).silence("old").after(time.Minute).outage("old", sayOff).reconnect("old").after(time.Minute).silence("old").after(time.Minute)
			status := w.view.Outages["old"].Status
			if len(status.Earlier) != 1 || len(status.Changes) != 1 || len(status.Earlier[0].Pods) != 1 {
				w.Fatalf("the record has %+v", status)
			}
			if changes := status.Earlier[0].Changes; len(changes) != 3 || !strings.HasPrefix(changes[1].Evidence, "ada ") || changes[2].State != api.NodeAlive {
				w.Errorf("the first loss has %+v", changes)
			}
		},
		"nor does a pod with thousands of claims": func(w *world) {
			claims := []string{"data"}
			for i := range 2000 {
				claims = append(claims, fmt.Sprint(strings.Repeat("x", 240), i))
			}
			hits := w.db(ebs).pod("old", "greedy", claims...).lose("old").after(time.Second).view.Outages["old"].Status.Pods
			if len(hits) != 1 || hits[0].Name != "db" {
				w.Errorf("the record has %d pods, in %d bytes", len(hits), len(fmt.Sprint(hits)))
			}
		},
		"a long owner, and many inline volumes, fill no record": func(w *world) {
			pod := newPod("old", "db", "data")
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Widget", Name: strings.Repeat("x", 1<<20), Controller: new(true)}}
			for i := range 100 {
				pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("share", i), VolumeSource: corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{}}})
			}
			hit := w.disk("old", "data", ebs).put(pod).lose("old").after(time.Second).view.Outages["old"].Status.Pods[0]
			if size := len(fmt.Sprint(hit)); size > 600 || len(hit.InlineVolumes) == 0 {
				w.Errorf("the pod takes %d bytes, and has %d inline volumes", size, len(hit.InlineVolumes))
			}
		},
		"a node that flaps, and many claims, fill no record": func(w *world) {
			for i := range 3 * mostWaitingClaims {
				w.disk("old", fmt.Sprint("data", i), ceph).pod("old", fmt.Sprint("db", i), fmt.Sprint("data", i))
			}
			for range 8 {
				w.silence("old").after(time.Minute).reconnect("old").after(15 * time.Second)
			}
			w.lose("old").after(time.Minute)
			for range MostNotes + 1 {
				w.outage("old", cloudSays(api.PowerRunning)).outage("old", cloudSays(""))
			}
			status := w.view.Outages["old"].Status
			if len(status.Earlier) != 5 || len(status.Changes) != MostNotes || len(status.Waits) != MostNotes || len(status.Waits[0].Claims) != mostWaitingClaims || status.PodsDown != "30 of 30" {
				w.Errorf("%d losses, %d changes, %d waits, the first of %v; %s down", len(status.Earlier), len(status.Changes), len(status.Waits), status.Waits[0].Claims, status.PodsDown)
			}
		},
	})
}
