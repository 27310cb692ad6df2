package findings

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// mixed piles several scenarios on one world, which gives states that no table row thought of.
func mixed(random *rand.Rand) (w *world, names []string) {
	all := slices.Concat(withNode, withDependencies, withoutNode, atFault, risks)
	w = newWorld()
	for range 1 + random.IntN(4) {
		// A scenario may change a field that an earlier one has cleared.
		healthy := newWorld()
		if w.volume.Spec.CSI == nil || w.volume.Spec.ClaimRef == nil {
			w.volume.Spec = healthy.volume.Spec
		}
		s := all[random.IntN(len(all))]
		s.change(w)
		names = append(names, s.name)
	}
	return w, names
}

// A value that is not reported while the node is well must be honoured once it is silent, and the other way round.
func TestFailoverRisksForetellTheOutage(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(1000) {
		w, names := mixed(rand.New(rand.NewPCG(seed, 22)))
		w.failoverAfter("1m")
		// With both nodes silent, every detach would wait.
		w.n1, w.n2 = newNode("n1", "a"), newNode("n2", "a")
		view := w.view()
		pod := view.Pods.Get(client.ObjectKeyFromObject(w.pod))
		// No pod mounts a claim that is not bound.
		if pod == nil || pod.NodeName != "n1" || !pod.Mounted || len(pod.Claims) == 0 || w.removed[w.claim] || w.claim.Spec.VolumeName == "" || len(view.NodeLeases) > 0 {
			continue
		}
		warned := slices.ContainsFunc(Risks(w.decide(view, now)), func(risk Finding) bool { return risk.Reason == ReasonCannotFailOver })
		setReady(w.n1, corev1.ConditionUnknown)
		detaches := slices.ContainsFunc(w.decide(w.view(), now).All, func(d recovery.Decision) bool { return d.Action == pins.DetachVolume })
		if outcomes[warned]++; warned == detaches {
			t.Fatalf("seed %d, %q: warned %t, detaches %t", seed, names, warned, detaches)
		}
	}
	if outcomes[true] < 10 || outcomes[false] < 10 {
		t.Errorf("too few of one outcome: %v", outcomes)
	}
}

func TestProperties(t *testing.T) {
	reasons := map[string]bool{}
	for seed := range uint64(1000) {
		w, names := mixed(rand.New(rand.NewPCG(seed, 13)))
		view, pristine := w.view(), cluster.NewView()
		for _, object := range w.objects() {
			pristine.Add(object.DeepCopyObject().(client.Object))
		}
		fail := func(format string, args ...any) {
			t.Helper()
			t.Fatalf("seed %d, %q: "+format, append([]any{seed, names}, args...)...)
		}
		diagnosis, atRisk := Diagnose(w.decide(view, now), w.options), Risks(w.decide(view, now))
		if !reflect.DeepEqual(view, pristine) {
			fail("the view was changed")
		}
		if !reflect.DeepEqual(diagnosis, Diagnose(w.decide(pristine, now), w.options)) || !reflect.DeepEqual(atRisk, Risks(w.decide(pristine, now))) {
			fail("a second answer differs")
		}
		later := Diagnose(w.decide(view, now.Add(time.Second)), w.options).Stuck
		for i, finding := range diagnosis.Stuck {
			since, waiting := WaitingSince(view, finding.Pod)
			switch {
			case !waiting || !since.Equal(finding.Since):
				fail("a controller that goes by WaitingSince would miss %+v", finding)
			case i > 0 && diagnosis.Stuck[i-1].Pod == finding.Pod:
				fail("two findings for %s", finding.Object)
			case len(later) <= i || later[i].Message != finding.Message:
				fail("the message changes with time: %s", finding.Message)
			case finding.Reason == pins.ReasonUnknownDriver && finding.Command != "":
				fail("a command for an unknown driver: %s", finding.Command)
			}
		}
		// Paused actions are shown as held.
		for i, decided := range w.decide(view, now).All {
			if shown := diagnosis.Repairs; !w.settings.Paused(view) && (shown[i].Action != decided.Action || shown[i].Object() != decided.Object() || shown[i].Reason != decided.Reason) {
				fail("shows %+v for %+v", shown[i], decided)
			}
		}
		checkBlockedPodsHaveFindings(diagnosis, fail)
		for _, finding := range slices.Concat(diagnosis.Stuck, atRisk) {
			if reasons[finding.Reason] = true; finding.Object == "" || finding.Reason == "" || !strings.HasSuffix(finding.Message, ".") || strings.Contains(finding.Message, "%!") {
				fail("malformed: %+v", finding)
			}
		}
	}
	for _, reason := range slices.Concat(PodReasons, RiskReasons) {
		if !reasons[reason] {
			t.Errorf("no world had the reason %s", reason)
		}
	}
}

func checkBlockedPodsHaveFindings(diagnosis Diagnosis, fail func(string, ...any)) {
	for _, answer := range diagnosis.Pods {
		found := slices.ContainsFunc(diagnosis.Stuck, func(finding Finding) bool { return finding.Pod == answer.Pod })
		if answer.Verdict == plan.Blocked && len(answer.Pod.Claims) > 0 && answer.Pod.Gates == nil && !answer.Pod.Deleting && !found {
			fail("blocked without a finding: %+v", answer)
		}
	}
}
