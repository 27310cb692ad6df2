package faults_test

import (
	"bytes"
	"os/exec"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/view/snapshot"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestTheLogsInAClusterInfoDumpHideNoObject(t *testing.T) {
	kubectl, err := binaries.Find("kubectl")
	lab.Must(t, err)
	// The pods have no node, so the API server asks no kubelet for their logs.
	first, second := objects.Pod(shared.NewNamespace(t), "web"), objects.Pod(shared.NewNamespace(t), "web")
	shared.Create(t, first, second, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "dumped"}})
	for _, format := range []string{"json", "yaml"} {
		for _, target := range []string{snapshot.Stdin, t.TempDir()} {
			output, err := exec.CommandContext(t.Context(), kubectl, "cluster-info", "dump", "--kubeconfig="+shared.Kubeconfig, "--cache-dir="+shared.Dir,
				"--namespaces="+first.Namespace+","+second.Namespace, "--output="+format, "--output-directory="+target).Output()
			lab.Must(t, err)
			if target == snapshot.Stdin && !bytes.Contains(output, []byte("START logs")) {
				t.Fatalf("the dump has no log section:\n%s", output)
			}
			read, err := snapshot.ReadFiles([]string{target}, bytes.NewReader(output))
			lab.Must(t, err)
			if view := read.View(); len(view.Pods.Pending()) != 2 || view.Pods.Get(client.ObjectKeyFromObject(second)) == nil || len(read.Warnings) > 0 {
				t.Errorf("%s to %s gave %d pods and the warnings %q", format, target, len(view.Pods.Pending()), read.Warnings)
			}
		}
	}
}
