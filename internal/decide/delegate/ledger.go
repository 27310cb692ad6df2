package delegate

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// Ledger has the tries that this process began in the last hour. A tenant can write a claim's Annotation,
// so only the ledger lets one namespace's tries hold up another's.
type Ledger []Try

// With returns the ledger after a decision has been carried out.
func (l Ledger) With(decision Decision, now time.Time) Ledger {
	l, try := cluster.Filter(l, func(try Try) bool { return try.inLastHour(now) }), decision.Try
	if decision.Step == Ask {
		return append(l, try)
	}
	for i, begun := range l {
		// The outcome was judged on the Annotation, so it counts only if that still has the same request.
		if decision.Step == End && begun.open() && begun.Pod == try.Pod && begun.Started.Unix() == try.Started.Unix() &&
			begun.Fresh == try.Fresh && begun.Pool == try.Pool && slices.Equal(begun.Zones, try.Zones) {
			l[i] = try
		}
	}
	return l
}

// readLedger counts the hour's tries. If several namespaces have claims, each leaves the others as many as it has had.
// The default limit lets a whole zone recover, so under it the tries of a pod that has got a node are free.
func (d *decider) readLedger() {
	placed := sets.New[types.UID]()
	if d.repairs.PerHour == 0 {
		for pod := range d.view.Pods.All() {
			if pod.NodeName != "" && len(pod.Claims) > 0 {
				placed.Insert(pod.UID)
			}
		}
	}
	recent := func(try Try) bool { return try.inLastHour(d.now) && !placed.Has(try.Pod) }
	d.allowance, d.used = d.repairs.Allowance("tries"), map[string]int{}
	d.allowance.InLastHour = len(cluster.Filter(d.Ledger, recent))
	asking := sets.New[string]()
	for _, placeholder := range d.placeholders() {
		asking.Insert(placeholder.Labels[PlaceholderLabel])
	}
	for _, try := range d.Ledger {
		if recent(try) {
			d.used[try.namespace]++
		}
		if try.inLastHour(d.now) && (!try.open() || asking.Has(string(try.Pod)) || d.now.Sub(try.Started.Time) <= viewLag) {
			d.proven = append(d.proven, try)
		}
	}
	// What only claims record is an earlier leader's, or forged. It takes no more from the others than real tries could.
	for _, namespace := range slices.Sorted(maps.Keys(d.byNamespace)) {
		unproven := max(0, len(cluster.Filter(d.byNamespace[namespace], recent))-d.used[namespace])
		if d.used[namespace] += unproven; len(d.byNamespace) > 1 {
			unproven = min(unproven, max(0, d.left()/2))
		}
		d.allowance.InLastHour += unproven
	}
}

func (d *decider) left() int { return d.allowance.PerHour - d.allowance.InLastHour }

// limit also keeps a pod that is made again and again from buying nodes with each new set of tries.
func (d *decider) limit(need *need, next Try) recovery.Wait {
	own := cluster.Filter(d.misses(need), func(try Try) bool { return try.namespace == next.namespace && try.inLastHour(d.now) })
	wait := d.allowance.Hourly(1)
	switch {
	case wait.Reason != "":
	case len(d.byNamespace) > 1 && d.used[next.namespace] >= d.left():
		wait.Reason, wait.Message = recovery.WaitLimit, fmt.Sprintf("Namespace %s has had its share of the %d tries an hour (--max-repairs-per-hour).", next.namespace, d.allowance.PerHour)
	case own.nodes() >= maxNodes, !next.Fresh && cluster.Filter(own, func(try Try) bool { return !try.Fresh }).nodes() >= maxMisses:
		wait.Reason, wait.Message = recovery.WaitLimit, "It waits, because the nodes that were asked for in the last hour all came in other zones."
	}
	return wait
}

// known returns the tries that the pod may go by. Some are there twice.
func (d *decider) known(need *need) []Try {
	return slices.Concat(d.byNamespace[need.pod.Namespace], d.proven)
}

// busy reports whether the pool may be growing for another pod. That node shows whether more are worth buying.
func (d *decider) busy(need *need, pool string) bool {
	return slices.ContainsFunc(d.known(need), func(try Try) bool {
		overlaps := try.namespace == need.pod.Namespace && slices.Equal(try.Zones, need.helpful) && !labels.Conflicts(labelsOf(try.Pool), labelsOf(pool))
		return try.Fresh && try.open() && d.waiting[try.Pod] != nil && (try.Pool == pool || overlaps)
	})
}

// misses are tries, for any pod, whose node came in none of the zones that would help this one.
type misses []Try

// misses leaves out the nodes that were a pod's steps on its way to the right zone.
func (d *decider) misses(need *need) misses {
	known, reached := d.known(need), map[types.UID]time.Time{}
	for _, try := range cluster.Filter(known, func(try Try) bool { return try.Outcome == NodeCame }) {
		reached[try.Pod] = cluster.Latest(reached[try.Pod], try.Ended.Time)
	}
	return cluster.Filter(known, func(try Try) bool {
		return (try.Outcome == KnownZone || try.missed() && try.Ended.After(reached[try.Pod])) &&
			sets.New(try.Zones...).HasAll(need.helpful...) && !labels.Conflicts(labelsOf(try.nodePool()), need.rules.selector)
	})
}

func (m misses) in(pool string) misses {
	return cluster.Filter(m, func(try Try) bool { return try.nodePool() == pool })
}

func (m misses) nodes() int {
	names := sets.New[string]()
	for _, try := range m {
		names.Insert(try.Node)
	}
	return len(names)
}

// spent reports whether growing the pool has been shown not to reach the zones.
func (m misses) spent(pool string) bool {
	return m.in(pool).nodes() >= maxMisses || slices.ContainsFunc(m.in(pool), func(try Try) bool { return try.Outcome == KnownZone })
}
