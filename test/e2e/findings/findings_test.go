// Package findings tests Unmoor's advice, with the scaler off: a stuck pod gets a Warning, explain agrees
// with it, and the printed command frees the pod. Every command that explain can print has to be run here.
package findings

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

var shared *lab.Lab

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{Install: true, ControllerManagerFlags: []string{"--pvclaimbinder-sync-period=1s"}}, &shared)
}

// TestAdviceWorks takes its steps in order, since the first needs a cluster without nodes, and only the last a controller.
func TestAdviceWorks(t *testing.T) {
	t.Run("most nodes are gone", mostNodesGone)
	t.Run("paused", paused)
	t.Run("not running", notRunning)
	t.Run("undecodable", undecodable)
	t.Run("no controller", func(t *testing.T) {
		atOnce(t, slices.Collect(maps.Keys(repairs)), func(t *testing.T, name string) { repairs[name](newScene(t)) })
	})
	t.Run("controller", withController)
	if whole := !strings.Contains(flag.Lookup("test.run").Value.String(), "/"); whole && !t.Failed() {
		checkEveryCommandWasRun(t)
	}
}

// atOnce runs more subtests together than t.Parallel would on a small machine. They mostly wait.
func atOnce(t *testing.T, names []string, test func(t *testing.T, name string)) {
	var running sync.WaitGroup
	for _, name := range names {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	running.Wait()
}

func withController(t *testing.T) {
	type staged struct {
		scene
		pod *corev1.Pod
	}
	names, stages, counts := slices.Collect(maps.Keys(outages)), map[string]*staged{}, map[string]float64{}
	for name, outage := range outages {
		stages[name] = &staged{scene: newScene(t)}
		counts[outage.reason]++
	}
	each := func(phase string, step func(outage, *staged)) {
		if !t.Run(phase, func(t *testing.T) {
			atOnce(t, names, func(t *testing.T, name string) {
				stages[name].t = t
				step(outages[name], stages[name])
			})
		}) {
			t.FailNow()
		}
	}
	each("arrange", func(outage outage, s *staged) {
		s.pod = outage.arrange(s.scene)
		backdate(s.t, s.pod)
	})
	healthy, wiped := newScene(t).runningPod("a"), wipedDisk(newScene(t))
	backdate(t, healthy)

	replica := shared.Run(t, lab.UnmoorOptions{NoWebhook: true, Flags: []string{"--node-gone-grace=1s", "--release-grace=1s"}})
	each("warn", func(outage outage, s *staged) {
		t := s.t
		warning := awaitWarning(t, s.pod, outage.reason)
		awaitWarning(t, objects.Claim(s.namespace, claimOf(s.pod), ""), outage.reason)
		awaitCount(t, replica, outage.reason, counts[outage.reason])
		found := explain(t, s.pod)
		if want := strings.TrimSuffix(found.Message+" Command: "+found.Command, " Command: "); found.Reason != outage.reason || warning != want {
			t.Errorf("the Event says\n%s\nand explain, with the reason %s,\n%s", warning, found.Reason, want)
		}
		for _, words := range outage.mentions {
			if !strings.Contains(found.Message+found.Command, words) {
				t.Errorf("want %q in: %+v", words, found)
			}
		}
	})
	if events, err := shared.Events(t.Context(), healthy, ""); err != nil || slices.ContainsFunc(events, fromUnmoor) {
		t.Errorf("a running pod has an Event of Unmoor's: %v, %+v", err, events)
	}
	shared.Create(t, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: healthy.Namespace, Name: "serves-no-volume"},
		Spec:       corev1.ServiceSpec{Selector: healthy.Labels, Ports: []corev1.ServicePort{{Port: 80}}},
	})
	if strings.Contains(string(run(t, "unmoor snapshot")), "serves-no-volume") {
		t.Error("a snapshot has a Service that no volume names")
	}
	var live, fromFile struct{ Findings []finding }
	lab.Must(t, json.Unmarshal(run(t, "unmoor explain -o json"), &live))
	lab.Must(t, json.Unmarshal(run(t, "unmoor snapshot | unmoor explain -o json -f -"), &fromFile))
	if !slices.Equal(live.Findings, fromFile.Findings) {
		t.Errorf("the cluster gives\n%+v\nand its snapshot\n%+v", live, fromFile)
	}

	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { t.Run("wiped disk", wiped) })
	each("cure", func(outage outage, s *staged) {
		command := explain(s.t, s.pod).Command
		if (strings.HasPrefix(command, "kubectl ") || strings.HasPrefix(command, "unmoor ")) != (outage.cured || outage.shows != "") {
			s.t.Fatalf("a command that the lab can run must cure the pod or show something, and no other can: %q", command)
		}
		if outage.cured || outage.shows != "" {
			if out := follow(s.t, command); !strings.Contains(out, outage.shows) {
				s.t.Errorf("want %q in the output of %s:\n%s", outage.shows, command, out)
			}
		}
		if outage.then != nil {
			outage.then(s.scene)
		}
		if outage.cured {
			s.awaitFreed(s.pod)
		}
	})
	for _, outage := range outages {
		if outage.cured {
			counts[outage.reason]--
		}
	}
	for reason, count := range counts {
		awaitCount(t, replica, reason, count)
	}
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

// run pastes a command into a shell that has only the lab's kubectl and unmoor, and an editor that corrects the tests' typos.
func run(t *testing.T, command string) []byte {
	t.Helper()
	bin := t.TempDir()
	unmoor, errUnmoor := binaries.Unmoor()
	kubectl, errKubectl := binaries.Find("kubectl")
	lab.Must(t, errors.Join(errUnmoor, errKubectl, os.Symlink(unmoor, filepath.Join(bin, "unmoor")), os.Symlink(kubectl, filepath.Join(bin, "kubectl"))))
	var stderr strings.Builder
	shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", command)
	shell.Env, shell.Stderr = []string{"KUBECONFIG=" + shared.Kubeconfig, "PATH=" + bin, "HOME=" + bin, "GOGC=400", "KUBE_EDITOR=/bin/sed -i -e s/10GB/10Gi/ -e s/losss/loss/"}, &stderr
	out, err := shell.Output()
	if err != nil || command == "" {
		t.Fatalf("%q: %v: %s%s", command, err, out, &stderr)
	}
	return out
}

// refused runs a command that must fail, and say the words.
func refused(t *testing.T, command, words string) {
	t.Helper()
	if out := string(run(t, "! "+command+" 2>&1")); !strings.Contains(out, words) {
		t.Fatalf("want %q in the output of %s:\n%s", words, command, out)
	}
}

// awaitFreed waits until the pod or its successor runs, and is the only one with a claim.
func (s scene) awaitFreed(stuck *corev1.Pod) {
	s.t.Helper()
	lab.Eventually(s.t, "pod "+stuck.Name+" or its successor runs", func() error {
		var list corev1.PodList
		err := shared.Client.List(s.t.Context(), &list, client.InNamespace(s.namespace))
		pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !cluster.MountsClaim(&pod) })
		if err != nil || len(pods) != 1 || pods[0].DeletionTimestamp != nil {
			return errors.Join(err, fmt.Errorf("there are %d pods, or one that is Terminating", len(pods)))
		}
		return shared.PodRunning(s.t.Context(), s.namespace, pods[0].Name)
	})
}

// scene is one outage's namespace. Its pods keep to its own nodes, which are all in one EKS node group.
type scene struct {
	t         *testing.T
	namespace string
}

func newScene(t *testing.T) scene { return scene{t, shared.NewNamespace(t)} }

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

func (s scene) patch(object client.Object, format string, arguments ...any) {
	s.t.Helper()
	lab.Must(s.t, shared.Client.Patch(s.t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, arguments...))))
}

func (s scene) patchStatus(object client.Object, format string, arguments ...any) {
	s.t.Helper()
	lab.Must(s.t, shared.Client.Status().Patch(s.t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, arguments...))))
}

func nodeNamed(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// halt turns a machine off, an hour ago.
func (s scene) halt(node string) {
	lab.Must(s.t, shared.Kubelets.HaltNode(s.t.Context(), node))
	_, err := shared.Clientset.CoreV1().Nodes().PatchStatus(s.t.Context(), node, fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastTransitionTime":%q}]}}`, hourAgo()))
	lab.Must(s.t, err)
}

func hourAgo() string { return time.Now().Add(-time.Hour).UTC().Format(time.RFC3339) }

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
