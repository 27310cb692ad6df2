package volumerepair

import (
	"cmp"
	"slices"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// request is a repair that is due and that nothing else holds back.
type request struct {
	claim cluster.Key
	// idle means that no pod mounts the claim.
	idle     bool
	lossless bool
	// owner, pod and ordinal are set for the release of a replica.
	owner   api.PodOwner
	pod     string
	ordinal int32
	// together is how many claims must go if this one does, itself included, or 0 if it goes alone.
	together int
	// awaited means that the owner's open releases cannot end until this one is made.
	awaited bool
}

// usage is how much of the limits is taken.
type usage struct {
	recovery.Limits
	// countsLossless is set if the user has chosen the hourly limit. The default one lets a whole zone recover.
	countsLossless     bool
	active, inLastHour int
	byNamespace        map[string]int
	// releasing is the replica that each owner is getting back.
	releasing map[ownerKey]string
}

type ownerKey struct {
	namespace string
	owner     api.PodOwner
}

func newUsage(limits recovery.Limits) *usage {
	return &usage{
		Limits:         recovery.Limits{Concurrent: cmp.Or(limits.Concurrent, recovery.DefaultConcurrent), PerHour: cmp.Or(limits.PerHour, recovery.DefaultPerHour)},
		countsLossless: limits.PerHour > 0, byNamespace: map[string]int{}, releasing: map[ownerKey]string{},
	}
}

func (u *usage) started(namespace string, lossless bool) {
	if u.byNamespace[namespace]++; !lossless || u.countsLossless {
		u.inLastHour++
	}
}

// count leaves a stuck repair out of the active ones, so that it delays no other.
func (u *usage) count(record *api.VolumeRepair) {
	if !record.Open() || !record.Begun() || record.Status.BegunAs != record.UID {
		return
	}
	if record.Status.State != api.RepairStuck && !takesLong(record.Status.Reason) {
		u.active++
	}
	if owner := record.Spec.PodOwner(); owner.Name != "" {
		u.releasing[ownerKey{record.Spec.Claim.Namespace, owner}] = record.Spec.Pod
	}
}

// share gives places to claims with a pod first, and among those to the namespace that has had the fewest.
func (u *usage) share(requests []request) map[cluster.Key]*waitError {
	answers := make(map[cluster.Key]*waitError, len(requests))
	for {
		requests = slices.DeleteFunc(requests, func(r request) bool {
			answers[r.claim] = u.refusal(r)
			return answers[r.claim] != nil
		})
		if len(requests) == 0 {
			return answers
		}
		first := slices.MinFunc(requests, u.compare)
		requests = slices.DeleteFunc(requests, func(r request) bool { return r == first })
		u.active++
		u.started(first.claim.Namespace, first.lossless)
		if first.owner.Name != "" {
			u.releasing[ownerKey{first.claim.Namespace, first.owner}] = first.pod
		}
	}
}

func (u *usage) compare(a, b request) int {
	return cmp.Or(
		cmp.Compare(u.urgency(b), u.urgency(a)), cmp.Compare(u.byNamespace[a.claim.Namespace], u.byNamespace[b.claim.Namespace]),
		cmp.Compare(a.claim.Namespace, b.claim.Namespace), cmp.Compare(a.ordinal, b.ordinal), cmp.Compare(a.claim.Name, b.claim.Name))
}

// urgency puts the other claims of a replica that is being released first, since it cannot start without them.
func (u *usage) urgency(r request) int {
	switch {
	case r.idle:
		return 0
	case r.pod != "" && u.releasing[ownerKey{r.claim.Namespace, r.owner}] == r.pod:
		return 2
	}
	return 1
}

func (u *usage) refusal(r request) *waitError {
	needed, other := max(r.together, 1), u.releasing[ownerKey{r.claim.Namespace, r.owner}]
	if other != "" && other == r.pod {
		needed = 1
	}
	// Idle volumes leave a quarter of the hour's repairs for pods that get stuck later.
	keptForPods := (u.PerHour + 3) / 4
	switch hourly := !r.lossless || u.countsLossless; {
	case hourly && u.inLastHour+needed > u.PerHour:
		return waitFor(waitLimit, "The limit of %d volume repairs an hour is reached (--max-repairs-per-hour).", u.PerHour)
	case hourly && r.idle && u.inLastHour >= u.PerHour-keptForPods:
		return waitFor(waitLimit, "No pod mounts the claim, and the last %d of the %d repairs an hour are kept for those that a pod waits for (--max-repairs-per-hour).", keptForPods, u.PerHour)
	case other != "" && other != r.pod && !r.awaited:
		return waitFor(waitReplica, "Pod %s of the same %s goes first, and is not Ready yet.", other, r.owner.Kind)
	case u.active >= u.Concurrent:
		return waitFor(waitLimit, "The limit of %d volume repairs at a time is reached (--max-concurrent-repairs).", u.Concurrent)
	}
	return nil
}
