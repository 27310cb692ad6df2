package fix

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cli/explain"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	planner "unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// generate returns a cluster whose nodes are in every state, and the view and settings that `unmoor run` has of it.
func generate(random *rand.Rand) (world, *cluster.View, recovery.Settings) {
	w, names := newWorld(3).class(pick(random, "", "", pins.Release, pins.Recreate, pins.Unpin)), []string{"n0", "n1", "n2", "n3"}
	for _, name := range names {
		if ready := pick(random, corev1.ConditionTrue, corev1.ConditionUnknown, corev1.ConditionUnknown, "", ""); ready != "" {
			w.Add(node(name, pick(random, "a", "b"), ready))
		}
		if outage := (&api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.NodeOutageSpec{Node: name, MachineIsOff: &api.Word{}}}); random.IntN(2) == 0 {
			if w.Nodes[name] != nil {
				outage.Spec.NodeUID = w.Nodes[name].UID
			}
			// The kubelet has long been silent, and a person or the cloud has spoken.
			long := metav1.NewMicroTime(time.Now().Add(-time.Hour))
			outage.UID, outage.Status.Began, outage.Status.SilentSince, outage.Status.OffSince = "stored", long, long, long
			if w.Nodes[name] == nil {
				outage.Status.Deleted = long
			}
			if random.IntN(3) == 0 {
				outage.Spec.MachineIsOff, outage.Status.Machine = nil, pick(random, api.PowerStopped, api.PowerRunning, api.PowerTerminated)
			}
			w.Add(outage)
		}
	}
	for _, name := range []string{"db-0", "db-1", "db-2", "web", "job"} {
		home, pod := pick(random, names...), objects.Pod("apps", name)
		pod.Spec.NodeName = pick(random, home, "")
		for _, claim := range []string{"data-" + name, "more-" + name}[:1+random.IntN(2)] {
			objects.Mounting(claim)(pod)
			volume := w.volume(claim, pick(random, local, network, unknown, zonal, zonal)).Volumes[claim]
			pin, zone := objects.In(corev1.LabelHostname, home), objects.In(corev1.LabelTopologyZone, pick(random, "a", "b"))
			volume.Spec.NodeAffinity = objects.Affinity(pick(random, objects.Term(pin), objects.Term(pin, zone), objects.Term(zone)))
			volume.Annotations[pins.OnNodeLoss] = pick(random, "", "", "", "", "", "", pins.Ignore, pins.Release, pins.Unpin)
			if random.IntN(8) == 0 {
				unbound := w.Claims[cluster.Key{Namespace: "apps", Name: claim}]
				unbound.Spec.VolumeName, unbound.Annotations = "", map[string]string{pins.SelectedNode: home}
				delete(w.Volumes, claim)
			} else if w.Claims[cluster.Key{Namespace: "apps", Name: claim}].Status.Phase = corev1.ClaimBound; random.IntN(2) == 0 {
				w.attached(claim).Attachments[claim].Spec.NodeName = home
			}
		}
		w.Add(pod)
	}
	settings := recovery.Defaults("unmoor-system")
	w.controlled(func(s *recovery.Settings) {
		s.Disabled = slices.DeleteFunc(slices.Clone(pins.Actions), func(pins.Action) bool { return random.IntN(6) > 0 })
		if s.DryRun = random.IntN(8) == 0; random.IntN(8) == 0 {
			s.Namespaces = labels.Set{"team": "other"}.AsSelector()
		}
		s.Limits = recovery.Limits{Concurrent: random.IntN(3), PerHour: random.IntN(3)}
		s.NodeGoneGrace, s.ReleaseGrace = pick(random, 0, 0, 2*time.Hour), pick(random, 0, 2*time.Hour)
		settings = *s
	})
	if random.IntN(3) > 0 {
		return w, w.View, settings
	}
	// The controller has crashed, so the next to act starts with the defaults and has not asked the cloud.
	w.Leases[cluster.Key{Namespace: leader.DefaultNamespace, Name: cluster.LeaseName}].Spec.RenewTime.Time = time.Now().Add(-time.Hour)
	return w, liveness.WithoutCloud(w.View), recovery.Defaults("unmoor-system")
}

// actionsOf words the decisions that are no Reports.
func actionsOf(decisions []recovery.Decision, keeps func(recovery.Decision) bool) (actions []string) {
	for _, decision := range decisions {
		if decision.Action != pins.Report && keeps(decision) {
			actions = append(actions, fmt.Sprint(decision.Action, " ", decision.Object()))
		}
	}
	return slices.Sorted(slices.Values(actions))
}

// answerOf words every decision with its reason and what it waits for. explain takes the grace of a loss that has no record for over.
func answerOf(d *recovery.Decisions) (answer []string) {
	for _, decision := range d.All {
		wait := cmp.Or(decision.Wait, d.TurnOf(decision)).Reason
		if wait == recovery.WaitGrace && !decision.Drastic() && slices.ContainsFunc(decision.Outages, func(outage *api.NodeOutage) bool { return outage.UID == "" }) {
			wait = ""
		}
		answer = append(answer, fmt.Sprintln(decision.Action, decision.Object(), decision.Reason, wait))
	}
	return slices.Sorted(slices.Values(answer))
}

func explained(t *testing.T, w world) (lines []string) {
	var out bytes.Buffer
	var answer struct {
		Repairs []struct {
			Action, Object, Reason string
			Wait                   struct{ Reason string }
		}
	}
	if err := explain.Decide(w.View, explain.Cloud{}, planner.Options{}, time.Now()).WriteJSON(&out); err != nil || json.Unmarshal(out.Bytes(), &answer) != nil {
		t.Fatalf("%v: %s", err, &out)
	}
	for _, repair := range answer.Repairs {
		lines = append(lines, fmt.Sprintln(repair.Action, repair.Object, repair.Reason, repair.Wait.Reason))
	}
	return slices.Sorted(slices.Values(lines))
}

func TestRunExplainAndFixAgree(t *testing.T) {
	every, seen := func(recovery.Decision) bool { return true }, map[pins.Action]int{}
	var waits string
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 20))
		w, view, settings := generate(random)
		answer := answerOf(recovery.Decide(view, settings, time.Now()))
		if explain := explained(t, w); !slices.Equal(answer, explain) {
			t.Fatalf("seed %d: run has %q, and explain %q", seed, answer, explain)
		}
		waits += strings.Join(answer, "")
		for _, name := range []string{"db-0", "db-1", "web"} {
			pod, consent := w.Pods.Get(cluster.Key{Namespace: "apps", Name: name}), Consent{GiveUpData: random.IntN(2) == 0, Unpin: random.IntN(2) == 0}
			j, p := w.forPod(t, pod.Key, consent)
			decided, shown := annotated(view, p.annotations, setDecision), actionsOf(p.actions, every)
			// This is what the cluster's controller does for the pod once the person's decisions are on the volumes.
			run := actionsOf(recovery.Decide(decided, settings, time.Now()).All, func(decision recovery.Decision) bool {
				return len(p.obstacles) == 0 && !settings.DryRun && mountsAny(pod, decision.Claims...)
			})
			own := j.keptTo(p)
			made := actionsOf(recovery.Decide(decided, own, time.Now()).All, own.Allows)
			if !slices.Equal(shown, run) || !slices.Equal(shown, made) || consent == (Consent{}) && len(p.annotations) > 0 {
				t.Fatalf("seed %d, pod %s, %+v: fix shows %q after %v and makes %q, and run has %q", seed, name, consent, shown, p.annotations, made, run)
			}
			for _, decision := range p.actions {
				if seen[decision.Action]++; decision.Action.GivesUpData() && !consent.GiveUpData {
					t.Fatalf("seed %d: data is given up without the flag: %s", seed, decision.Message)
				}
			}
		}
	}
	for _, action := range pins.Actions {
		if seen[action] == 0 {
			t.Errorf("no cluster called for %s", action)
		}
	}
	for _, wait := range []string{recovery.WaitGrace, recovery.WaitDryRun, recovery.WaitLimit, recovery.WaitSilence} {
		if !strings.Contains(waits, wait) {
			t.Errorf("no action waited for %s", wait)
		}
	}
}
