// Package install_test installs the chart with Helm and runs the product as the Deployment would.
// A cluster has one Unmoor, so the tests take turns, and each upgrades the release that the last one left.
package install_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	root  = "../../.."
	chart = root + "/manifests/chart"
	// lostNode has never been in the cluster.
	lostNode = "lost"
)

var shared *lab.Lab

func TestMain(m *testing.M) { lab.Main(m, lab.Options{}, &shared) }

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: lab.Namespace, Name: name}
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:6]) }

// run returns a program's output, which an error includes too.
func run(t *testing.T, env []string, program string, args ...string) (string, error) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env = append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// tool runs helm or kubectl against the lab, without the user's own settings.
func tool(t *testing.T, name string, args ...string) (string, error) {
	t.Helper()
	program, err := binaries.Find(name)
	lab.Must(t, err)
	return run(t, []string{"HOME=" + shared.Dir, "HELM_NAMESPACE=" + lab.Namespace}, program, append(args, "--kubeconfig="+shared.Kubeconfig)...)
}

// install installs or upgrades the release, in a namespace that enforces the restricted level. It returns Helm's notes.
func install(t *testing.T, values ...string) string {
	t.Helper()
	namespace := objects.Namespace(lab.Namespace)
	namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
	if err := shared.Client.Create(t.Context(), namespace); !apierrors.IsAlreadyExists(err) {
		lab.Must(t, err)
		lab.Must(t, shared.Kubelets.AddNode(t.Context(), lab.Machine("system", "system")))
	}
	args := []string{
		"upgrade", "--install", "--reset-values", "unmoor", chart,
		"--set=webhook.externalName=localhost", fmt.Sprint("--set=webhook.port=", shared.WebhookPort()),
		// The timeout is long so that a busy machine does not pass for a failed request.
		"--set=webhook.timeoutSeconds=30", "--set=repairs.nodeGoneGrace=0s", "--set=nodeSelector.kubernetes\\.io/hostname=system",
	}
	for _, value := range values {
		args = append(args, "--set="+value)
	}
	notes, err := tool(t, "helm", args...)
	lab.Must(t, err)
	return notes
}

// deployed adds the installed Deployment's arguments and environment. Only the addresses stay the lab's.
func deployed(t *testing.T, options lab.UnmoorOptions) lab.UnmoorOptions {
	t.Helper()
	deployment := &appsv1.Deployment{ObjectMeta: named("unmoor")}
	lab.Must(t, shared.Refresh(t.Context(), deployment))
	container := deployment.Spec.Template.Spec.Containers[0]
	if container.Args[0] != "run" {
		t.Fatalf("the arguments are %v", container.Args)
	}
	options.NoWebhook = slices.Contains(container.Args, "--webhook-bind-address=0")
	flags := slices.DeleteFunc(container.Args[1:], func(arg string) bool { return strings.Contains(arg, "-bind-address=:") })
	options.Flags = append(flags, options.Flags...)
	for _, variable := range container.Env {
		options.Env = append(options.Env, variable.Name+"="+variable.Value)
	}
	return options
}

// start runs a replica as deployed, and waits until it is ready.
func start(t *testing.T, options lab.UnmoorOptions) *lab.Unmoor {
	t.Helper()
	replica := launch(t, options)
	lab.Must(t, replica.AwaitReady(t.Context()))
	return replica
}

// checkRights finds the missing rights that the product works round, such as that to write Events.
func checkRights(t *testing.T, replica *lab.Unmoor) {
	t.Helper()
	for line := range strings.Lines(replica.Log()) {
		if strings.Contains(line, "is forbidden") {
			t.Errorf("the ServiceAccount lacks a right: %s", line)
		}
	}
}

func launch(t *testing.T, options lab.UnmoorOptions) *lab.Unmoor {
	t.Helper()
	replica := shared.Launch(t, deployed(t, options))
	// A killed leader would keep the next test waiting for its lease.
	t.Cleanup(func() { _ = replica.Terminate(context.WithoutCancel(t.Context())) })
	return replica
}

// staleClaim names a node that is gone. No pod uses it, so nothing selects another.
func staleClaim(namespace string) *corev1.PersistentVolumeClaim {
	return objects.ClaimOn(namespace, unique("data"), csi.ClassPerNode, lostNode)
}

func stripped(claim *corev1.PersistentVolumeClaim) error {
	if node, found := claim.Annotations[objects.SelectedNode]; found {
		return fmt.Errorf("claim %s still names node %s", claim.Name, node)
	}
	return nil
}

// awaitWebhook waits until the API server reaches a replica, and that repairs a claim.
func awaitWebhook(t *testing.T) {
	t.Helper()
	lab.Eventually(t, "the webhook repairs a claim", func() error {
		claim := staleClaim(metav1.NamespaceDefault)
		return errors.Join(shared.Client.Create(t.Context(), claim, client.DryRunAll), stripped(claim))
	})
}

func awaitGone(t *testing.T, all ...client.Object) {
	t.Helper()
	for _, object := range all {
		lab.Eventually(t, fmt.Sprintf("%T %s is gone", object, object.GetName()), func() error {
			if err := shared.Refresh(t.Context(), object); !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("it is not"), err)
			}
			return nil
		})
	}
}

// refused returns nil if err is an error with these words.
func refused(err error, words string) error {
	if err != nil && strings.Contains(err.Error(), words) {
		return nil
	}
	return errors.Join(fmt.Errorf("want a refusal that says %q", words), err)
}

// boundPinnedVolume creates a claim and its share for many writers, pinned to a node that it then removes.
func boundPinnedVolume(t *testing.T) *corev1.PersistentVolume {
	t.Helper()
	name := shared.NewNamespace(t)
	lab.Must(t, shared.Kubelets.AddNode(t.Context(), lab.Machine(name, "elsewhere")))
	claim := objects.ClaimOn(name, "data", csi.ClassPinnedNFS, name)
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	shared.Create(t, claim)
	volume := shared.AwaitBound(t, name, "data")
	lab.Must(t, shared.Kubelets.RemoveNode(t.Context(), name))
	return volume
}

func awaitUnpinned(t *testing.T, original *corev1.PersistentVolume) {
	t.Helper()
	lab.Eventually(t, "the volume is unpinned and Bound", func() error {
		volume, err := shared.BoundVolume(t.Context(), original.Spec.ClaimRef.Namespace, original.Spec.ClaimRef.Name)
		if err == nil && (volume.Spec.NodeAffinity != nil || volume.Spec.PersistentVolumeReclaimPolicy != original.Spec.PersistentVolumeReclaimPolicy) {
			err = fmt.Errorf("it has policy %s and affinity %v", volume.Spec.PersistentVolumeReclaimPolicy, volume.Spec.NodeAffinity)
		}
		return err
	})
	if shared.Storage.WasDestroyed(original) {
		t.Error("the disk was destroyed")
	}
}
