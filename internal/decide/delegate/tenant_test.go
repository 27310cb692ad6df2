package delegate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// inNamespace adds a stuck pod there.
func (w *world) inNamespace(namespace, name, zone string) stuck {
	w.namespace = namespace
	defer func() { w.namespace = "shop" }()
	return w.stuck(name, zone)
}

// told is what the pod's claim records of its tries.
func (w *world) told(s stuck) string {
	var steps []string
	tries, _ := read(s.claim)
	for _, try := range tries {
		steps = append(steps, strings.TrimSpace(fmt.Sprint(strings.TrimPrefix(try.Pool, poolLabel+"="), " ", try.Outcome)))
	}
	return strings.Join(steps, ", ")
}

func TestATenantCannotHoldUpAnothersTries(t *testing.T) {
	const pool = poolLabel + "=main"
	forge := func(w *world, s stuck, times int, try Try) {
		try.Pod, try.Started, try.Zones = s.UID, metav1.NewTime(w.now), []string{"z"}
		s.claim.Annotations[Annotation] = encode(slices.Repeat([]Try{try}, times))
	}
	event := func(w *world, about *corev1.Pod, reason string) {
		w.say(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a-tenant", Name: about.Name, UID: about.UID}}, reason)
	}
	for name, meddle := range map[string]func(w *world, theirs, ours stuck){
		"tries that never were": func(w *world, theirs, _ stuck) { forge(w, theirs, 500, Try{Outcome: TimedOut}) },
		"an open try":           func(w *world, theirs, _ stuck) { forge(w, theirs, 1, Try{Fresh: true, Pool: pool}) },
		"a useless node":        func(w *world, theirs, _ stuck) { forge(w, theirs, 1, Try{Fresh: true, Pool: pool, Outcome: KnownZone}) },
		"an order for our pod":  func(w *world, _, ours stuck) { event(w, ours.Pod, "TriggeredScaleUp") },
		"an order for our placeholder": func(w *world, _, _ stuck) {
			for _, placeholder := range w.placeholders() {
				event(w, placeholder, "TriggeredScaleUp")
			}
		},
	} {
		w := newWorld()
		w.remembers = true
		w.fullNode("main", "a")
		theirs, ours := w.inNamespace("a-tenant", "theirs", "y"), w.stuck("ours", "z")
		// Unmoor asks nothing for their pod, so that only what they forge is in play.
		theirs.Status.Conditions = nil
		for round := range 4 {
			meddle(w, theirs, ours)
			if round == 1 {
				w.refuse()
			}
			w.pass(false)
		}
		if got := w.told(ours); got != "Refused, main" {
			t.Errorf("%s: our tries are %q, want a refusal and a fresh node of pool main", name, got)
		}
	}
}

func TestANamespaceLeavesTriesForTheOthers(t *testing.T) {
	w := newWorld()
	w.remembers, w.settings.PerHour = true, 10
	ours := w.stuck("ours", "z")
	unschedulable := ours.Status.Conditions
	ours.Status.Conditions = nil
	for i := range 20 {
		s := w.inNamespace("a-tenant", fmt.Sprint("theirs-", i), "y")
		w.settle()
		// Deleting the claim deletes its record.
		w.remove(s.Pod)
		w.remove(s.claim)
		w.wait(time.Second)
	}
	ours.Status.Conditions = unschedulable
	if got := len(w.options.Ledger); got != 5 {
		t.Errorf("they had %d tries, want half of the 10", got)
	}
	expect(t, w, "ask zone z")
}

func TestWhatUnmoorSawItselfHoldsForEveryNamespace(t *testing.T) {
	w := newWorld()
	w.remembers = true
	w.fullNode("main", "a")
	first := w.stuck("first", "z")
	w.settle()
	w.refuse()
	w.settle()
	second := w.inNamespace("other", "second", "z")
	w.settle()
	w.say(w.placeholders()[1], "NotTriggerScaleUp")
	w.settle()
	w.node("main", "a")
	for range 3 {
		w.settle()
		w.refuse()
	}
	if got := w.told(first) + "; " + w.told(second); got != "Refused, main KnownZone, Refused; Refused, Refused" {
		t.Errorf("the tries are %q, want one useless node for both", got)
	}
}

func TestByDefaultAWholeZoneRecovers(t *testing.T) {
	for perHour, want := range map[int]int{0: 100, 60: 60} {
		w := newWorld()
		w.remembers, w.settings.PerHour = true, perHour
		for i := range 100 {
			s := w.stuck(fmt.Sprint("db-", i), "z")
			w.settle()
			s.Spec.NodeName = "new"
		}
		if got := len(w.options.Ledger); got != want {
			t.Errorf("with a limit of %d, a node was asked for %d of 100 pods, want %d", perHour, got, want)
		}
	}
}
