package autoscalers

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
)

var now = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func config(namespace string, age time.Duration, status string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: cluster.StatusConfigMapName, Annotations: map[string]string{lastUpdated: now.Add(-age).Format(lastUpdatedLayout)}},
		Data:       map[string]string{"status": status},
	}
}

func TestObstacles(t *testing.T) {
	const current = `
clusterWide: {health: {status: Healthy}}
nodeGroups:
- {name: fine, health: {status: Healthy, cloudProviderTarget: 1, maxSize: 3}, scaleUp: {status: NoActivity}}
- {name: https://example/groups/full, health: {status: Healthy, cloudProviderTarget: 3, maxSize: 3}}
- {name: spot, health: {maxSize: 3}, scaleUp: {status: Backoff, backoffInfo: {errorCode: OutOfResource, errorMessage: none left}}}`
	const before130 = `NodeGroups:
  Name:        full
  Health:      Healthy (ready=3 unready=0 registered=3 cloudProviderTarget=3 (minSize=1, maxSize=3))
               LastProbeTime:      2026-12-01
  ScaleUp:     NoActivity (ready=3 cloudProviderTarget=3)`
	const full = "Cluster Autoscaler reports full as at the maximum size."
	for want, view := range map[string]*cluster.View{
		"": cluster.NewView(config("a", 0, "{{ not a status")),
		full + ` Cluster Autoscaler reports spot as backed off: "OutOfResource none left".`: cluster.NewView(config("a", 0, current), config("tenant", -time.Hour, before130)),
		full: cluster.NewView(config("a", 0, before130)),
		"Cluster Autoscaler last wrote its status at 2026-12-01T11:00:00Z, so it may not be running.": cluster.NewView(config("a", time.Hour, current)),
	} {
		if got := strings.Join(StatusIn(view, "a", now).Obstacles(), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
