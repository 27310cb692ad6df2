package recovery

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// Queued is the wait of a repair that has not asked for its turn yet.
var Queued = waitFor(WaitLimit, "It waits for its turn under --max-concurrent-repairs and --max-repairs-per-hour.")

// request is a journalled action that is due and that nothing else holds back.
type request struct {
	claim  cluster.Key
	action pins.Action
	// idle means that no pod mounts the claim.
	idle bool
	// replica is set for the release of one.
	replica
	// together is how many claims must go if this one does, itself included, or 0 if it goes alone.
	together int
	// awaited means that the owner's open releases cannot end until this one is made.
	awaited bool
}

type replica struct {
	owner   api.PodOwner
	pod     string
	ordinal int32
}

type ownerKey struct {
	namespace string
	owner     api.PodOwner
}

// repairAllowance goes by the VolumeRepairs, so it outlives a restart.
type repairAllowance struct {
	Allowance
	chosen      Limits
	byNamespace map[string]int
	// releasing is the pod that each owner is getting back.
	releasing map[ownerKey]string
}

func newRepairAllowance(limits Limits) *repairAllowance {
	return &repairAllowance{limits.Allowance("volume repairs"), limits, map[string]int{}, map[ownerKey]string{}}
}

// Turns shares out what the records leave of the limits. It has each claim whose repair waits for nothing else, with a zero
// Wait if that may begin. A controller adds what the view does not show: more records, and postponed claims, which get no place.
func (d *Decisions) Turns(records []*api.VolumeRepair, postponed sets.Set[cluster.Key]) map[cluster.Key]Wait {
	a, begun, releases := newRepairAllowance(d.Limits), sets.New[types.UID](), map[ownerKey][]*api.VolumeRepair{}
	for _, record := range records {
		a.count(record, d.Time)
		if record.Open() && (record.Begun() || record.DecodeError != "") {
			begun.Insert(record.Spec.Claim.UID)
		}
		if owner := (ownerKey{record.Spec.Claim.Namespace, record.Spec.PodOwner()}); record.Open() && record.Begun() {
			releases[owner] = append(releases[owner], record)
		}
	}
	turns := map[cluster.Key]Wait{}
	var requests []request
	// Those whose VolumeRepair is not stored yet ask too, so that the first to be stored gain nothing. A key is renamed only in place.
	for _, decision := range d.All {
		if !decision.NeedsRecord() || decision.Reason == pins.ReasonRetiredKey || !d.RepairsKnown() || begun.Has(d.View.Claims[decision.Claim].UID) || d.Obstacle(decision).Reason != "" {
			continue
		}
		next := request{claim: decision.Claim, action: decision.Action, idle: len(d.Pods(decision.Claim)) == 0}
		if successor := decision.Successor; successor != nil && successor.Owner.Name != "" {
			next.replica, next.together = replica{successor.Owner, successor.Pod, successor.Ordinal}, len(successor.Claims)
			next.awaited = awaited(d.View, releases[next.ownerKey()], successor)
		}
		if turns[next.claim] = Queued; !postponed.Has(next.claim) {
			requests = append(requests, next)
		}
	}
	a.share(requests, turns)
	return turns
}

func (r request) ownerKey() ownerKey { return ownerKey{r.claim.Namespace, r.owner} }

// count leaves a stuck repair out of those under way, so that it delays no other.
func (a *repairAllowance) count(record *api.VolumeRepair, now time.Time) {
	spec, status := &record.Spec, &record.Status
	if !record.Begun() || status.BegunAs != record.UID {
		return
	}
	if now.Sub(status.Started.Time) < time.Hour {
		a.started(spec.Claim.Namespace, pins.Action(spec.Action))
	}
	if record.Open() && status.State != api.RepairStuck && !TakesLong(status.Reason) {
		a.UnderWay++
	}
	if record.Open() && spec.PodOwner().Name != "" {
		a.releasing[ownerKey{spec.Claim.Namespace, spec.PodOwner()}] = spec.Pod
	}
}

func (a *repairAllowance) started(namespace string, action pins.Action) {
	if a.byNamespace[namespace]++; a.chosen.CountsHourly(action) {
		a.InLastHour++
	}
}

// share gives places to claims with a pod first, and among those to the namespace that has had the fewest.
func (a *repairAllowance) share(requests []request, turns map[cluster.Key]Wait) {
	for {
		requests = slices.DeleteFunc(requests, func(r request) bool {
			turns[r.claim] = a.refusal(r)
			return turns[r.claim].Reason != ""
		})
		if len(requests) == 0 {
			return
		}
		first := slices.MinFunc(requests, a.compare)
		requests = slices.DeleteFunc(requests, func(r request) bool { return r == first })
		a.UnderWay++
		a.started(first.claim.Namespace, first.action)
		a.releasing[first.ownerKey()] = first.pod
	}
}

func (a *repairAllowance) compare(x, y request) int {
	return cmp.Or(
		cmp.Compare(a.urgency(y), a.urgency(x)), cmp.Compare(a.byNamespace[x.claim.Namespace], a.byNamespace[y.claim.Namespace]),
		cmp.Compare(x.claim.Namespace, y.claim.Namespace), cmp.Compare(x.ordinal, y.ordinal), cmp.Compare(x.claim.Name, y.claim.Name))
}

// urgency puts the other claims of a replica that is being released first, since it cannot start without them.
func (a *repairAllowance) urgency(r request) int {
	switch {
	case r.idle:
		return 0
	case r.pod != "" && a.releasing[r.ownerKey()] == r.pod:
		return 2
	}
	return 1
}

func (a *repairAllowance) refusal(r request) Wait {
	needed, other := max(r.together, 1), a.releasing[r.ownerKey()]
	if other != "" && other == r.pod {
		needed = 1
	}
	// Idle volumes leave a quarter of the hour's repairs for pods that get stuck later.
	keptForPods := (a.PerHour + 3) / 4
	switch hourly, full := a.chosen.CountsHourly(r.action), a.Hourly(needed); {
	case hourly && full.Reason != "":
		return full
	case hourly && r.idle && a.InLastHour >= a.PerHour-keptForPods:
		return waitFor(WaitLimit, "No pod mounts the claim, and the last %d of the %d repairs an hour are kept for those that a pod waits for (--max-repairs-per-hour).", keptForPods, a.PerHour)
	case other != "" && other != r.pod && !r.awaited:
		return waitFor(WaitReplica, "Pod %s of the same %s goes first, and is not Ready yet.", other, r.owner.Kind)
	}
	return a.atOnce()
}

// awaited reports whether the owner has open releases of other replicas, and can finish none of them
// while this replica's pod waits. CloudNativePG makes no instance while any of its pods is Pending, and an
// ordered set does nothing for a later replica. If this release waited its turn, each would wait for the other.
func awaited(view *cluster.View, releases []*api.VolumeRepair, next *pins.Successor) (found bool) {
	for _, record := range releases {
		spec, namespace := &record.Spec, record.Spec.Claim.Namespace
		if spec.Pod == next.Pod {
			continue
		}
		pod := view.Pods.Get(cluster.Key{Namespace: namespace, Name: spec.Pod})
		ordinal, _ := strconv.Atoi(strings.TrimPrefix(spec.Pod, next.Owner.Name+"-"))
		stalled := ordered(view, namespace, next) && int(next.Ordinal) < ordinal
		if next.DeletePod {
			// While one of its claims exists, that instance is still being released or already being copied.
			stalled = !slices.ContainsFunc(spec.InstanceClaims, func(name string) bool { return view.Claims[cluster.Key{Namespace: namespace, Name: name}] != nil })
		}
		if !stalled || pod != nil && pod.NodeName != "" {
			return false
		}
		found = true
	}
	return found
}
