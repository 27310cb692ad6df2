package events

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
)

func TestOnlyRepeatsAreHeldBack(t *testing.T) {
	sink := record.NewFakeRecorder(10)
	recorder := New(sink)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "data", UID: "first", ResourceVersion: "1"}}

	recorder.Warning(claim, "NodeGone", "node a is gone")
	claim.ResourceVersion = "2"
	recorder.Warning(claim, "NodeGone", "node a is gone")
	recorder.Normal(claim, "NodeGone", "node b is gone")
	claim.UID = "second"
	recorder.Warning(claim, "NodeGone", "node a is gone")

	close(sink.Events)
	var got []string
	for event := range sink.Events {
		got = append(got, event)
	}
	want := []string{"Warning NodeGone node a is gone", "Normal NodeGone node b is gone", "Warning NodeGone node a is gone"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
