// Package delegate tests --scaler=delegate on the lab. With PEER set to the path of a Cluster Autoscaler binary,
// that takes the place of the stand-in.
package delegate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/autoscaler"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

// testLabel keeps each pod on the groups of its own namespace.
const testLabel = "test"

var shared *lab.Lab

// With createNamespace, placeholders have to pass the restricted Pod Security level.
var values = []string{"scaler.mode=delegate", "createNamespace=true"}

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{
		Values: values,
		// A new label does not wake a pod that last failed for room, so the scheduler's five-minute retry is shortened.
		SchedulerFlags: []string{"--pod-max-in-unschedulable-pods-duration=1s"},
		// A claim that is seen before its volume is bound only at the next sync, by default 15 s later.
		ControllerManagerFlags: []string{"--pvclaimbinder-sync-period=1s"},
	}, &shared)
}

// runUnmoor gives it no cloud flags and no credentials.
func runUnmoor(t *testing.T, flags ...string) *lab.Unmoor {
	t.Helper()
	return shared.Run(t, lab.UnmoorOptions{NoWebhook: true, Flags: append([]string{"--scaler=delegate", "--companion-delay=2s", "--leader-elect=false"}, flags...)})
}

// startAutoscaler adds the groups to the cloud, and scales them until the test ends.
func startAutoscaler(t *testing.T, cloud *fakeaws.Cloud, groups []fakecloud.Pool) {
	t.Helper()
	// The next cloud gives its machines the same names.
	t.Cleanup(func() {
		for _, group := range groups {
			for _, machine := range cloud.History(group.Name) {
				shared.Kubelets.Forget(machine.ProviderID)
			}
		}
	})
	peer := os.Getenv("PEER")
	if peer == "" {
		standIn := autoscaler.Start(t.Context(), shared.Client, cloud)
		for _, group := range groups {
			standIn.AddGroup(group)
		}
		return
	}
	for _, group := range groups {
		cloud.AddPool(group)
	}
	config := filepath.Join(t.TempDir(), "cloud-config")
	lab.Must(t, os.WriteFile(config, []byte(cloud.ClusterAutoscalerConfig()), 0o600))
	ports, err := shared.Ports(1)
	lab.Must(t, err)
	process, err := shared.Spawn("peer", cloud.ClusterAutoscalerEnv(), peer, append(cloud.Flags(),
		"--kubeconfig="+shared.Kubeconfig, "--cloud-config="+config, "--aws-use-static-instance-list=true",
		fmt.Sprint("--address=127.0.0.1:", ports[0]), "--leader-elect=false", "--v=2",
		// Only a group with the tag has an unneeded time that is short enough to matter.
		"--scale-down-delay-after-add=0s", "--scale-down-delay-after-delete=0s", "--scale-down-unneeded-time=1h")...)
	lab.Must(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("the log of Cluster Autoscaler ends:\n%s", process.Tail(80))
		}
	})
}

// patience allows for the real autoscaler, which can take a minute over each node.
func patience() time.Duration {
	if os.Getenv("PEER") != "" {
		return 15 * time.Minute
	}
	return lab.Patience
}

// createDisk creates a pod's claim, with a disk that names its zone by the key.
func createDisk(t *testing.T, namespace, pod, key, zone string) {
	t.Helper()
	claim := objects.Claim(namespace, "data-"+pod, csi.ClassEBS)
	claim.Spec.VolumeName = namespace + "-" + pod
	shared.Create(t, objects.Volume(claim.Spec.VolumeName, csi.EBS, claim, objects.Term(objects.In(key, zone))), claim)
}

// createPod creates a pod of 3 CPUs, once its disk is bound.
func createPod(t *testing.T, namespace, name string, options ...objects.PodOption) *corev1.Pod {
	t.Helper()
	shared.AwaitBound(t, namespace, "data-"+name)
	pod := objects.Pod(namespace, name, append([]objects.PodOption{
		objects.Mounting("data-" + name), objects.Selecting(testLabel, namespace), objects.Requesting("3", "1Gi"),
	}, options...)...)
	shared.Create(t, pod)
	t.Cleanup(func() {
		lab.Must(t, client.IgnoreNotFound(shared.Client.Delete(context.WithoutCancel(t.Context()), pod, client.GracePeriodSeconds(0))))
	})
	return pod
}

func triesOf(t *testing.T, pod *corev1.Pod) (tries []delegate.Try) {
	t.Helper()
	claim := objects.Claim(pod.Namespace, "data-"+pod.Name, "")
	lab.Must(t, shared.Refresh(t.Context(), claim))
	lab.Must(t, json.Unmarshal([]byte(cmp.Or(claim.Annotations[delegate.Annotation], "[]")), &tries))
	return tries
}

func placeholdersOf(t *testing.T, pod *corev1.Pod) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	lab.Must(t, shared.Client.List(t.Context(), &list, client.MatchingLabels{delegate.PlaceholderLabel: string(pod.UID)}))
	return list.Items
}

func awaitPlaceholders(t *testing.T, pod *corev1.Pod, want int) (found []corev1.Pod) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the pod has %d placeholders", want), func() error {
		if found = placeholdersOf(t, pod); len(found) != want {
			return fmt.Errorf("it has %d", len(found))
		}
		return nil
	})
	return found
}

func awaitEvents(t *testing.T, pod *corev1.Pod, reason string, want int) (found []corev1.Event) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the pod has %d Events %s", want, reason), func() (err error) {
		if found, err = shared.Events(t.Context(), pod, reason); err == nil && len(found) < want {
			err = fmt.Errorf("it has %d", len(found))
		}
		return err
	})
	return found
}
