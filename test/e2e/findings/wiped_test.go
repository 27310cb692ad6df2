package findings

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

// wipe reports what a real kubelet does after a restart without the volumes, and returns its words about the last.
func wipe(t *testing.T, pod *corev1.Pod, volumes ...string) (words string) {
	lab.Must(t, shared.Client.Patch(t.Context(), pod, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:""}}}`, kubelet.Unmanaged))))
	restart := metav1.NewTime(time.Now().Add(-time.Hour))
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: restart},
		{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse, LastTransitionTime: restart},
	}
	lab.Must(t, shared.Client.Status().Update(t.Context(), pod))
	for _, volume := range volumes {
		words = fmt.Sprintf(`MountVolume.SetUp failed for volume %q : rpc error: code = NotFound desc = no such volume`, volume)
		shared.Create(t, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: volume},
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Source:         corev1.EventSource{Component: "kubelet"}, Reason: "FailedMount", Message: words,
			// It stands for the repeats to come.
			FirstTimestamp: restart, LastTimestamp: metav1.NewTime(time.Now().Add(time.Minute)),
		})
	}
	return words
}

func fixAloneReplacesBothWipedClaims(s scene) {
	t := s.t
	s.node("first", "a")
	data, log := objects.Claim(s.namespace, "data", csi.ClassLocal), objects.Claim(s.namespace, "log", csi.ClassLocal)
	shared.Create(t, data, log, objects.Deployment(s.pod("web", objects.Mounting("data"), objects.Mounting("log")), 1))
	pod := s.await("the pod runs", running)
	volumes := func() []string {
		lab.Must(t, errors.Join(shared.Refresh(t.Context(), data), shared.Refresh(t.Context(), log)))
		return []string{data.Spec.VolumeName, log.Spec.VolumeName}
	}
	old := volumes()
	wipe(t, pod, old...)

	command := fmt.Sprintf("unmoor fix %s -n %s --yes --timeout=1m", pod.Name, pod.Namespace)
	refused(t, command, "--give-up-data")
	out := run(t, command+" --give-up-data")
	s.awaitFreed(pod)
	if now := volumes(); now[0] == old[0] || now[1] == old[1] {
		t.Errorf("want a running pod on two new volumes; the claims had %s and have %s\n%s", old, now, out)
	}
}

// wipedDisk arranges the outage, and returns the test to run beside a controller.
func wipedDisk(s scene) func(*testing.T) {
	t, ctx := s.t, s.t.Context()
	node := s.node("first", "a")
	shared.Create(t, objects.StatefulSet(s.pod("db"), 1, csi.ClassLocal))
	pod := s.await("the pod runs", running)
	claim := objects.Claim(s.namespace, claimOf(pod), "")
	lab.Must(t, shared.Refresh(ctx, claim))
	old := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}

	words := wipe(t, pod, old.Name)
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "db"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
	}
	shared.Create(t, budget)

	return func(t *testing.T) {
		s.t = t
		warning, found := awaitWarning(t, pod, pins.ReasonLocalData), explain(t, pod)
		if !strings.Contains(warning, words) || !strings.HasPrefix(warning, found.Message) || !strings.HasSuffix(found.Command, "--give-up-data") {
			t.Fatalf("the Event says\n%s\nand explain\n%+v", warning, found)
		}

		follow(t, warning[strings.Index(warning, "kubectl annotate"):])
		lab.Eventually(t, "the repair waits for the budget", func() error {
			if out := string(run(t, "kubectl get volumerepairs -o wide")); !strings.Contains(out, "cannot be evicted") {
				return errors.New(out)
			}
			return nil
		})
		if lab.Must(t, shared.Refresh(ctx, claim)); claim.DeletionTimestamp != nil {
			t.Fatal("the claim was deleted, though its pod cannot go")
		}
		lab.Must(t, shared.Client.Delete(ctx, budget))
		s.await("a new pod runs", func(next *corev1.Pod) bool { return next.UID != pod.UID && running(next) })
		run(t, "kubectl wait volumerepairs --all --for=condition=Succeeded")
		lab.Must(t, errors.Join(shared.Refresh(ctx, claim), shared.Refresh(ctx, old)))
		if claim.Spec.VolumeName == old.Name || old.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain || old.Annotations[pins.MissingOn] != node {
			t.Errorf("want a new volume and the old one kept; the claim has %s, and the old one is %+v", claim.Spec.VolumeName, old)
		}
	}
}
