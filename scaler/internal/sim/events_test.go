package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/scaler/internal/config"
)

// refusals keeps the messages of one pod's NotTriggerScaleUp Events.
type refusals struct {
	record.EventRecorder
	pod      string
	messages []string
}

func (r *refusals) Event(object runtime.Object, _, reason, message string) {
	if reason == autoscalers.ReasonNotTriggered && object.(*corev1.ObjectReference).Name == r.pod {
		r.messages = append(r.messages, message)
	}
}

// watchRefusals restarts the scaler with a recorder of the test's own.
func (w *world) watchRefusals(t *testing.T, waiting *pod, change func(*config.Settings)) *refusals {
	shared, written := recorder, &refusals{pod: waiting.Name}
	t.Cleanup(func() { recorder = shared })
	recorder = events.New(written)
	w.restartWith(change)
	return written
}

func (r *refusals) want(t *testing.T, parts ...string) {
	t.Helper()
	same := len(r.messages) == len(parts)
	for i := 0; same && i < len(parts); i++ {
		same = strings.Contains(r.messages[i], parts[i])
	}
	if !same {
		t.Errorf("want one Event for each of %q, got:\n%s", parts, strings.Join(r.messages, "\n"))
	}
}

func TestNewNodesRewordNoEvent(t *testing.T) {
	usual := func(*config.Settings) {}
	for want, c := range map[string]struct {
		load   workload
		change func(*config.Settings)
	}{
		"No pool can run the pod":      {workload{cpus: 2 * nodeCPUs}, usual},
		"The scheduler keeps refusing": {workload{refused: true}, usual},
		"--max-nodes-total":            {workload{cpus: nodeCPUs, zone: "b", refused: true}, func(s *config.Settings) { s.Plan.MaxNodesTotal = 1 }},
		"expendable":                   {workload{cpus: nodeCPUs, refused: true}, func(s *config.Settings) { s.Plan.ExpendablePriorityCutoff = 1 }},
		"Dry run":                      {workload{cpus: nodeCPUs, refused: true}, func(s *config.Settings) { s.DryRun = true }},
	} {
		t.Run(want, func(t *testing.T) {
			w := calmWorld(t)
			waiting := w.createPod(c.load)
			written := w.watchRefusals(t, waiting, c.change)
			for range 5 {
				waiting.SchedulerMessage = fmt.Sprintf("0/%d nodes are available", len(w.nodes))
				w.versions[cluster.Pods]++
				w.pass(3*time.Minute, time.Second)
				// Someone else adds a node, which another pod fills.
				g := w.group("on-demand")
				g.desired, g.resizedAt, g.troubledAt = g.desired+1, w.now(), w.now()
				w.createPod(workload{cpus: nodeCPUs})
			}
			if len(w.nodes) < 5 {
				t.Errorf("only %d nodes have joined", len(w.nodes))
			}
			written.want(t, want)
		})
	}
}

func TestAnotherCauseGetsAnEventAtOnce(t *testing.T) {
	w := calmWorld(t)
	w.group("on-demand").max, w.group("a-spot").max = 1, 0
	written := w.watchRefusals(t, w.createPod(workload{cpus: nodeCPUs, zone: "c"}), func(s *config.Settings) { s.NewPodDelay = time.Minute })
	w.pass(2*time.Minute, time.Second)
	w.group("on-demand").max = 0
	w.pass(time.Minute, time.Second)
	written.want(t, "scale-up delay", "limited to a size of 1", "limited to a size of 0")
}
