package delegate

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Ledger has the tries that this process began in the last hour. A tenant can write a claim's Annotation,
// so only the ledger lets one namespace's tries hold up another's.
type Ledger []entry

type entry struct {
	namespace string
	Try
}

// With returns the ledger after a decision has been carried out.
func (l Ledger) With(decision Decision, now time.Time) Ledger {
	l = slices.DeleteFunc(slices.Clone(l), func(e entry) bool { return !e.inLastHour(now) })
	try := decision.try
	if decision.Step == Ask {
		return append(l, entry{decision.Pod.Namespace, try})
	}
	for i := range l {
		// The outcome was judged on the Annotation, so it counts only if that still has the same request.
		if e := &l[i]; decision.Step == End && e.open() && e.Pod == try.Pod && e.Started.Unix() == try.Started.Unix() &&
			e.Fresh == try.Fresh && e.Pool == try.Pool && slices.Equal(e.Zones, try.Zones) {
			e.Outcome = try.Outcome
		}
	}
	return l
}

// budget shares the hour's tries out.
type budget struct {
	left int
	used map[string]int
	// shared is set if several namespaces have claims. Each then leaves the others as many tries as it has had.
	shared bool
}

func (d *decider) newBudget() *budget {
	b, namespaces, recorded := &budget{left: d.options.MaxPerHour, used: map[string]int{}}, sets.New[string](), map[string]int{}
	for _, e := range d.options.Ledger {
		if e.inLastHour(d.now) {
			b.take(e.namespace)
		}
	}
	for claim := range d.view.Claims {
		namespaces.Insert(claim.Namespace)
		recorded[claim.Namespace] += count(d.records.byClaim[claim], func(try Try) bool { return try.inLastHour(d.now) })
	}
	b.shared = len(namespaces) > 1
	// What only claims record is an earlier leader's, or forged. It takes no more from the others than real tries could.
	for _, namespace := range slices.Sorted(maps.Keys(recorded)) {
		unproven := max(0, recorded[namespace]-b.used[namespace])
		b.used[namespace] += unproven
		if b.shared {
			unproven = min(unproven, max(0, b.left/2))
		}
		b.left -= unproven
	}
	return b
}

func (b *budget) take(namespace string) {
	b.left--
	b.used[namespace]++
}

// anyTry reports whether a try matches, of those that the namespace's pods may go by.
func (d *decider) anyTry(namespace string, matches func(Try) bool) bool {
	return slices.ContainsFunc(d.records.byNamespace[namespace], matches) || slices.ContainsFunc(d.proven, matches)
}

// provenTries are the ledger's, less the open ones that have lost their placeholder.
func (d *decider) provenTries() (tries []Try) {
	asking := sets.New[string]()
	for pod := range d.view.Pods.All() {
		if IsPlaceholder(pod, d.options.Repairs.OwnNamespace) {
			asking.Insert(pod.Labels[PlaceholderLabel])
		}
	}
	for _, e := range d.options.Ledger {
		if !e.open() || asking.Has(string(e.Pod)) || d.now.Sub(e.Started.Time) <= viewLag {
			tries = append(tries, e.Try)
		}
	}
	return tries
}

// busy reports whether a try for a fresh node of the pool is open.
func (d *decider) busy(namespace, pool string) bool {
	return d.anyTry(namespace, func(try Try) bool {
		return try.Fresh && try.open() && try.Pool == pool && d.records.waiting[try.Pod] != nil
	})
}

// missed reports whether a try for any pod has shown that growing the pool does not reach the zones that would help.
func (d *decider) missed(need *need, pool string) bool {
	return d.anyTry(need.pod.Namespace, func(try Try) bool {
		return try.Outcome == KnownZone && try.Pool == pool && sets.New(try.Zones...).HasAll(need.helpful...)
	})
}
