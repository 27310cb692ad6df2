// Package findings tests the default install, with the scaler off: a stuck pod gets a Warning, explain
// agrees with it, and the printed command frees the pod.
package findings

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

var shared *lab.Lab

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{Install: true, ControllerManagerFlags: []string{"--pvclaimbinder-sync-period=1s"}}, &shared)
}

func TestStuckPods(t *testing.T) {
	pods := make([]*corev1.Pod, len(outages))
	each := func(name string, step func(*testing.T, int)) {
		passed := t.Run(name, func(t *testing.T) {
			for i := range outages {
				t.Run(outages[i].reason, func(t *testing.T) { t.Parallel(); step(t, i) })
			}
		})
		if !passed {
			t.FailNow()
		}
	}
	each("arrange", func(t *testing.T, i int) {
		pods[i] = outages[i].arrange(scene{t, shared.NewNamespace(t)})
		backdate(t, pods[i])
	})
	healthy := scene{t, shared.NewNamespace(t)}.runningPod("a")
	backdate(t, healthy)

	replica := shared.Run(t, lab.UnmoorOptions{NoWebhook: true})
	each("warn", func(t *testing.T, i int) {
		outage, pod := outages[i], pods[i]
		warning := awaitWarning(t, pod, outage.reason)
		awaitWarning(t, objects.Claim(pod.Namespace, claimOf(pod), ""), outage.reason)
		awaitCount(t, replica, outage.reason, 1)
		found := explain(t, pod)
		if want := strings.TrimSuffix(found.Message+" Command: "+found.Command, " Command: "); found.Reason != outage.reason || warning != want {
			t.Errorf("the Event says\n%s\nand explain, with the reason %s,\n%s", warning, found.Reason, want)
		}
		for _, words := range outage.mentions {
			if !strings.Contains(warning, words) {
				t.Errorf("want %q in: %s", words, warning)
			}
		}
	})
	if events, err := shared.Events(t.Context(), healthy, ""); err != nil || slices.ContainsFunc(events, fromUnmoor) {
		t.Errorf("a running pod has an Event of Unmoor's: %v, %+v", err, events)
	}

	// Every cure begins before any is waited for, since Kubernetes takes its time over each.
	for i, outage := range outages {
		if outage.commandCures {
			command := explain(t, pods[i]).Command
			if strings.HasPrefix(command, "unmoor fix") {
				command += " --yes"
			}
			run(t, command)
		}
	}
	each("cure", func(t *testing.T, i int) {
		if outages[i].commandCures {
			lab.Eventually(t, "the pod or its successor runs", func() error { return runsAlone(t, pods[i].Namespace) })
			awaitCount(t, replica, outages[i].reason, 0)
		}
	})
}

func claimOf(pod *corev1.Pod) string {
	i := slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil })
	return pod.Spec.Volumes[i].PersistentVolumeClaim.ClaimName
}

func fromUnmoor(event corev1.Event) bool { return event.Source.Component == "unmoor" }

// backdate spares the test the two minutes, by making the pod's wait an hour old.
func backdate(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	lab.Must(t, shared.Refresh(t.Context(), pod))
	condition := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour))}
	if pod.Spec.NodeName == "" {
		condition.Status, condition.Reason = corev1.ConditionFalse, corev1.PodReasonUnschedulable
	}
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": {Conditions: []corev1.PodCondition{condition}}})
	lab.Must(t, err)
	lab.Must(t, shared.Client.Status().Patch(t.Context(), pod, client.RawPatch(client.StrategicMergeFrom(pod).Type(), patch)))
}

func awaitWarning(t *testing.T, about client.Object, reason string) (message string) {
	t.Helper()
	lab.Eventually(t, about.GetName()+" has the Warning "+reason, func() error {
		events, err := shared.Events(t.Context(), about, "")
		var others []string
		for _, event := range events {
			if fromUnmoor(event) && event.Reason == reason && event.Type == corev1.EventTypeWarning {
				message = event.Message
				return nil
			}
			others = append(others, event.Reason+": "+event.Message)
		}
		return errors.Join(err, fmt.Errorf("it has only %q", others))
	})
	return message
}

func awaitCount(t *testing.T, replica *lab.Unmoor, reason string, want float64) {
	t.Helper()
	lab.Eventually(t, fmt.Sprint("unmoor_stuck_pods is ", want), func() error {
		metrics, err := replica.Metrics(t.Context())
		if got := metrics.Sum("unmoor_stuck_pods", "reason="+reason); err == nil && got != want {
			err = fmt.Errorf("it is %g", got)
		}
		if named := metrics.Select("unmoor_stuck_workloads", "reason="+reason); err == nil && len(named) != int(want) {
			err = fmt.Errorf("the workloads are %v", named)
		} else if err == nil && want > 0 && !strings.Contains(string(run(t, string(named[0].Metric["command"])+" -o json")), reason) {
			err = fmt.Errorf("the command of %v does not explain it", named)
		}
		return err
	})
}

type finding struct{ Reason, Message, Command string }

func explain(t *testing.T, pod *corev1.Pod) finding {
	t.Helper()
	var answer struct{ Findings, Notices []finding }
	out := run(t, "unmoor explain -o json "+pod.Namespace+"/"+pod.Name)
	if err := json.Unmarshal(out, &answer); err != nil || len(answer.Findings) != 1 || slices.ContainsFunc(answer.Notices, func(notice finding) bool { return notice.Reason != "Settings" }) {
		t.Fatalf("want one finding, and no notice but of settings: %v\n%s", err, out)
	}
	return answer.Findings[0]
}

// run pastes a command into a shell that has only the lab's kubectl and unmoor.
func run(t *testing.T, command string) []byte {
	t.Helper()
	bin := t.TempDir()
	unmoor, errUnmoor := binaries.Unmoor()
	kubectl, errKubectl := binaries.Find("kubectl")
	lab.Must(t, errors.Join(errUnmoor, errKubectl, os.Symlink(unmoor, filepath.Join(bin, "unmoor")), os.Symlink(kubectl, filepath.Join(bin, "kubectl"))))
	var stderr strings.Builder
	shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", command)
	shell.Env, shell.Stderr = []string{"KUBECONFIG=" + shared.Kubeconfig, "PATH=" + bin, "HOME=" + bin}, &stderr
	out, err := shell.Output()
	if err != nil || command == "" {
		t.Fatalf("%q: %v: %s", command, err, &stderr)
	}
	return out
}

func runsAlone(t *testing.T, namespace string) error {
	var pods corev1.PodList
	err := shared.Client.List(t.Context(), &pods, client.InNamespace(namespace))
	if err != nil || len(pods.Items) != 1 || pods.Items[0].DeletionTimestamp != nil {
		return errors.Join(err, fmt.Errorf("there are %d pods, or one that is Terminating", len(pods.Items)))
	}
	return shared.PodRunning(t.Context(), namespace, pods.Items[0].Name)
}

// scene is one outage's namespace. Its pods keep to its own nodes, which are all in one EKS node group.
type scene struct {
	t         *testing.T
	namespace string
}

func (s scene) node(suffix, zone string) string {
	name := s.namespace + "-" + suffix
	lab.Must(s.t, shared.Kubelets.AddNode(s.t.Context(), lab.Machine(name, s.namespace+"-"+zone, "scene="+s.namespace, "eks.amazonaws.com/nodegroup="+s.namespace)))
	return name
}

func (s scene) pod(name string, options ...objects.PodOption) *corev1.Pod {
	return objects.Pod(s.namespace, name, append(options, objects.Selecting("scene", s.namespace))...)
}

// runningPod is pod db, with claim data, on a new node.
func (s scene) runningPod(zone string) *corev1.Pod {
	s.node("first", zone)
	pod := s.pod("db", objects.Mounting("data"))
	shared.Create(s.t, objects.Claim(s.namespace, "data", csi.ClassEBS), pod)
	return s.await("the pod runs", running)
}

func running(pod *corev1.Pod) bool       { return pod.Status.Phase == corev1.PodRunning }
func unschedulable(pod *corev1.Pod) bool { return lab.Unschedulable(pod) != "" }

// await returns a pod of the scene that meets the condition.
func (s scene) await(what string, meets func(*corev1.Pod) bool) (found *corev1.Pod) {
	s.t.Helper()
	lab.Eventually(s.t, what, func() error {
		var pods corev1.PodList
		err := shared.Client.List(s.t.Context(), &pods, client.InNamespace(s.namespace))
		for i := range pods.Items {
			if found = &pods.Items[i]; meets(found) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("none of %d pods does", len(pods.Items)))
	})
	return found
}
