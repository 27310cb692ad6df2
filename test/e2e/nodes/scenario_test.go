//go:build nodes

package nodes_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/objects"
	"unmoor.io/unmoor/test/nodes"
	"unmoor.io/unmoor/test/nodes/ledger"
)

// patience is well short of the seven minutes in which Kubernetes alone moves a deleted Node's disk.
const patience = 4 * time.Minute

// restraint is how long Unmoor must leave something alone: twice the silence after which it acts, and its grace.
const restraint = 90 * time.Second

// scenario is a writer, and the node on which it began.
type scenario struct {
	*nodes.Cluster
	t           *testing.T
	writer      *nodes.Writer
	home, spare *nodes.Node
	began       time.Time
}

// begin adds two nodes to the shared cluster. A scenario loses only one, so most nodes never look lost.
func begin(t *testing.T, name, class string) *scenario {
	t.Helper()
	return beginWith(t, nodes.Machine{Name: name + "-home", Zone: zoneA, Group: name}, class)
}

func beginWith(t *testing.T, home nodes.Machine, class string) *scenario {
	t.Helper()
	t.Parallel()
	cluster, err := shared()
	lab.Must(t, err)
	added, err := cluster.AddNodes(t.Context(), home, nodes.Machine{Name: home.Group + "-spare", Zone: zoneA, Group: home.Group})
	lab.Must(t, err)
	s := beginOn(t, cluster, home.Group, class, added[0])
	s.spare = added[1]
	return s
}

func beginOn(t *testing.T, cluster *nodes.Cluster, name, class string, home *nodes.Node, options ...objects.PodOption) *scenario {
	t.Helper()
	writer, err := cluster.StartWriter(t.Context(), name, class, home, options...)
	lab.Must(t, err)
	return &scenario{Cluster: cluster, t: t, writer: writer, home: home, began: time.Now()}
}

func (s *scenario) must(err error) {
	s.t.Helper()
	lab.Must(s.t, err)
}

func (s *scenario) note(format string, args ...any) {
	s.t.Helper()
	s.t.Logf("%3.0f s: %s", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

func (s *scenario) eventually(what string, check func() error) {
	s.t.Helper()
	if err := nodes.Await(s.t.Context(), patience, check); err != nil {
		s.t.Fatalf("waiting until %s: %v", what, err)
	}
	s.note("%s", what)
}

func (s *scenario) run(program string, args ...string) string {
	s.t.Helper()
	output, err := s.Run(s.t.Context(), program, args...)
	s.must(err)
	return output
}

func (s *scenario) deleteNode(node *nodes.Node) {
	s.t.Helper()
	s.must(node.Delete(s.t.Context()))
	s.note("Node %s is deleted", node.Name)
}

func (s *scenario) volume() *corev1.PersistentVolume {
	s.t.Helper()
	volume, err := s.writer.Volume(s.t.Context())
	s.must(err)
	return volume
}

func (s *scenario) awaitMove() ledger.Entry {
	s.t.Helper()
	first, err := s.writer.AwaitWrite(s.t.Context(), patience, func(entry ledger.Entry) bool { return entry.Node != s.home.Name && entry.Time().After(s.began) })
	s.must(err)
	s.note("value %d of %s is written on %s", first.Value, s.writer.Namespace, first.Node)
	return first
}

// awaitFreshWrite returns a write that begins a second from now, or later.
func (s *scenario) awaitFreshWrite() ledger.Entry {
	s.t.Helper()
	after := time.Now().Add(time.Second)
	entry, err := s.writer.AwaitWrite(s.t.Context(), patience, func(entry ledger.Entry) bool { return entry.Time().After(after) })
	s.must(err)
	return entry
}

// end is every scenario's last step: the writer writes, no value is lost, and none was acknowledged twice.
func (s *scenario) end() {
	s.t.Helper()
	s.awaitFreshWrite()
	s.must(s.writer.Check(s.t.Context()))
}

// awaitEvent returns the message of an Event about the writer's claim or pod.
func (s *scenario) awaitEvent(reason string) (message string) {
	s.t.Helper()
	s.eventually("there is an Event "+reason, func() error {
		events, err := s.Clientset.CoreV1().Events(s.writer.Namespace).List(s.t.Context(), metav1.ListOptions{})
		var reasons []string
		for _, event := range events.Items {
			if reasons = append(reasons, event.Reason); event.Reason == reason {
				message = event.Message
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("there are only %s", strings.Join(reasons, ", ")))
	})
	return message
}

func (s *scenario) writesAtHome() {
	s.t.Helper()
	if entry := s.awaitFreshWrite(); entry.Node != s.home.Name {
		s.t.Fatalf("value %d was written on %s", entry.Value, entry.Node)
	}
}

func (s *scenario) unschedulable() error {
	pod := s.writer.Pod()
	if err := s.Refresh(s.t.Context(), pod); err != nil || lab.Unschedulable(pod) != "" {
		return err
	}
	return fmt.Errorf("the pod is %s on node %q", pod.Status.Phase, pod.Spec.NodeName)
}

// attachedAtHome fails if anyone has asked for the disk's detach.
func (s *scenario) attachedAtHome() error {
	volume, attachments := s.volume(), &storagev1.VolumeAttachmentList{}
	s.must(s.Client.List(s.t.Context(), attachments))
	if !slices.ContainsFunc(attachments.Items, func(attachment storagev1.VolumeAttachment) bool {
		return *attachment.Spec.Source.PersistentVolumeName == volume.Name && attachment.Spec.NodeName == s.home.Name && attachment.DeletionTimestamp == nil
	}) {
		return fmt.Errorf("volume %s has no attachment to node %s", volume.Name, s.home.Name)
	}
	return nil
}

// staysTrue is for what Unmoor must not undo.
func (s *scenario) staysTrue(what string, check func() error) {
	s.t.Helper()
	for until := time.Now().Add(restraint); time.Now().Before(until); s.must(lab.Sleep(s.t.Context(), time.Second)) {
		if err := check(); err != nil {
			s.t.Fatalf("expected that %s: %v", what, err)
		}
	}
	s.note("%s", what)
}

// printedCommand is what `unmoor explain` says to run about the writer, for this reason.
func (s *scenario) printedCommand(reason string) []string {
	s.t.Helper()
	var answer struct {
		Repairs, Findings, Pods []struct{ Reason, Command string }
	}
	output := s.run("unmoor", "explain", s.writer.Pod().Name, "--namespace="+s.writer.Namespace, "--output=json")
	s.must(json.NewDecoder(strings.NewReader(output[max(0, strings.Index(output, "{")):])).Decode(&answer))
	for _, item := range slices.Concat(answer.Repairs, answer.Findings, answer.Pods) {
		if item.Reason == reason && item.Command != "" {
			return strings.Fields(item.Command)
		}
	}
	s.t.Fatalf("explain prints no command for %s:\n%s", reason, output)
	return nil
}

// predicts fails unless `unmoor check` foresees that outcome of losing the writer's home. It returns the command that it offers.
func (s *scenario) predicts(outcome string) []string {
	s.t.Helper()
	var answer struct {
		Workloads []struct {
			Workload, Outcome, Message, Command string
			DownSeconds                         int
		}
	}
	// The first write comes before the kubelet reports the pod as started.
	s.eventually("the pod is reported as running", func() error { return s.PodRunning(s.t.Context(), s.writer.Namespace, s.writer.Pod().Name) })
	output := s.run("unmoor", "check", "--lose=node/"+s.home.Name, "--output=json")
	s.must(json.NewDecoder(strings.NewReader(output[max(0, strings.Index(output, "{")):])).Decode(&answer))
	for _, row := range answer.Workloads {
		if row.Workload == "statefulset/"+s.writer.Namespace+"/db" && row.Outcome == outcome && strings.Contains(row.Message, s.writer.Pod().Name) {
			s.note("check says %s, down for %d s: %s", row.Outcome, row.DownSeconds, row.Message)
			return strings.Fields(row.Command)
		}
	}
	s.t.Fatalf("check does not say %s:\n%s", outcome, output)
	return nil
}
