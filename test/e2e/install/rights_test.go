package install_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestAReadOnlyTrialCountsThePodsThatItWouldFree(t *testing.T) {
	cloud := fakeaws.Start(shared.Kubelets)
	installScaler(t, "standalone", cloud, "readOnly=true")
	awaitGone(t, configuration())
	namespace := shared.NewNamespace(t)
	waitedFor, idle := staleClaim(namespace), staleClaim(namespace)
	shared.Create(t, waitedFor, idle)
	pod := stuckPod(t, namespace, waitedFor.Name)
	pinned := boundPinnedVolume(t)

	replica := start(t, lab.UnmoorOptions{Env: cloud.Env()})
	awaitMetric(t, replica, "unmoor_dry_run_pods_freed_total", "action=StripSelectedNode")
	awaitMetric(t, replica, "unmoor_repairs_total", "action=RewriteAffinity", "result=dry_run")
	metrics, err := replica.Metrics(t.Context())
	if pods := metrics.Sum("unmoor_dry_run_pods_freed_total"); err != nil || pods != 1 {
		t.Errorf("it would free %v pods, want 1: %v", pods, err)
	}
	if want := "pod=" + namespace + "/" + pod.Name + " action=StripSelectedNode"; !strings.Contains(replica.Log(), want) {
		t.Errorf("the log lacks %s", want)
	}
	checkRights(t, replica)
	unmoor := clientFor(t, unmoorAccount)
	lab.Must(t, errors.Join(
		refused(unmoor.Delete(t.Context(), pinned), "forbidden"),
		refused(unmoor.Delete(t.Context(), idle), "forbidden"),
		refused(unmoor.Delete(t.Context(), pod), "forbidden"),
	))
}

// The chart then leaves out the volume webhook too, as it does for AKS Automatic.
func TestStripsAloneWorkWithoutTheRightsOfOtherActions(t *testing.T) {
	install(t, "repairs.rewriteAffinity=false", "repairs.releaseClaims=false")
	namespace := shared.NewNamespace(t)
	existing := staleClaim(namespace)
	shared.Create(t, existing)
	replica := start(t, lab.UnmoorOptions{})
	awaitMetric(t, replica, "unmoor_webhook_probe_success")
	awaitWebhook(t)
	lab.Eventually(t, "the claim is repaired", func() error {
		current := objects.Claim(namespace, existing.Name, csi.ClassPerNode)
		return errors.Join(shared.Refresh(t.Context(), current), stripped(current))
	})
	checkRights(t, replica)
}

func TestTheExplainRoleIsEnoughForASnapshot(t *testing.T) {
	install(t)
	user := metav1.ObjectMeta{Name: unique("reader")}
	shared.Create(t, &rbacv1.ClusterRoleBinding{
		ObjectMeta: user, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "unmoor-explain"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user.Name}},
	}, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: shared.NewNamespace(t), Name: "cluster-autoscaler-status"}})
	program, err := binaries.Unmoor()
	lab.Must(t, err)
	lab.Eventually(t, "nothing is left out", func() error {
		output, err := run(t, nil, program, "snapshot", "--kubeconfig="+shared.Kubeconfig, "--as="+user.Name)
		if warning, _, _ := strings.Cut(output, "apiVersion:"); err == nil && (warning != "" || !strings.Contains(output, "cluster-autoscaler-status")) {
			err = errors.New("the status ConfigMap is missing, or: " + warning)
		}
		return err
	})
}
