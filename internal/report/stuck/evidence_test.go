package stuck

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/view/viewcache"
	"unmoor.io/unmoor/test/lab/objects"
)

// podsAndServices is an API server that has nothing else.
type podsAndServices struct {
	client.Reader
	pods     []corev1.Pod
	services []corev1.Service
	podLists int
}

func (s *podsAndServices) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	switch list := list.(type) {
	case *corev1.PodList:
		list.Items = s.pods
		s.podLists++
	case *corev1.ServiceList:
		list.Items = s.services
	}
	return nil
}

func TestALargeClusterKeepsOnlyWhatVolumesDependOn(t *testing.T) {
	claim := objects.Claim("apps", "data", "")
	claim.Spec.VolumeName = "pv"
	volume := objects.Volume("pv", "nfs.csi.k8s.io", claim)
	volume.Spec.CSI.VolumeAttributes = map[string]string{"server": "nas.files.svc"}
	view := cluster.NewView(claim, volume, objects.Pod("apps", "web", objects.Mounting("data"), objects.OnNode("n0")))
	for i := range 2 * nodesPerLife {
		view.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}})
	}
	server, wanted := &podsAndServices{}, map[string]bool{"nas": true, "csi-attacher": true, "pg-operator": true, "shop": false}
	for name := range wanted {
		pod := objects.Pod("files", name, objects.OnNode("n1"))
		pod.Labels, pod.Spec.Containers[0].Name = map[string]string{"app": name}, name
		server.pods = append(server.pods, *pod)
		server.services = append(server.services, corev1.Service{ObjectMeta: pod.ObjectMeta, Spec: corev1.ServiceSpec{Selector: pod.Labels}})
	}
	e, waiting := evidence{reader: server, events: viewcache.EventLists{}, onlyClaimPods: true}, []*cluster.Pod{view.Pods.Get(cluster.Key{Namespace: "apps", Name: "web"})}
	for elapsed := time.Duration(0); elapsed < 6*time.Minute; elapsed += interval {
		fuller, allPods := e.addTo(t.Context(), view, waiting, start.Add(elapsed))
		for name, want := range wanted {
			if kept := fuller.Pods.Get(cluster.Key{Namespace: "files", Name: name}) != nil; kept != want || allPods || len(fuller.Services) != 1 {
				t.Fatalf("pod %s kept: %t; all pods: %t; Services: %v", name, kept, allPods, fuller.Services)
			}
		}
	}
	if server.podLists != 2 {
		t.Errorf("%d lists of all pods in six minutes, want 2", server.podLists)
	}
}
