package claims

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
)

// The scheduler often retries a pod before it has seen the repair, and then not again until its
// five-minute flush. Any write to the claim makes it look once more.
const (
	schedulerFlush = 5 * time.Minute
	firstNudge     = time.Second
	maxNudges      = 4
)

// Touch gives a claim a new resourceVersion.
func Touch(claim *corev1.PersistentVolumeClaim, now time.Time) {
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, pins.NudgedAt, now.UTC().Format(time.RFC3339Nano))
}

// Nudger writes to a repaired claim while its pod still waits. It goes by the claim's RepairedAt, so
// it covers the webhook's repairs and a former leader's.
type Nudger struct {
	client client.Client
	clock  clock.Clock
	// schedules holds a nudgeSchedule for each claim and RepairedAt.
	schedules *cache.Expiring
}

type nudgeSchedule struct {
	sent int
	next time.Time
}

// NewNudger returns a nudger that has sent nothing.
func NewNudger(client client.Client, clock clock.Clock) *Nudger {
	return &Nudger{client: client, clock: clock, schedules: cache.NewExpiringWithClock(clock)}
}

// Work queues the claims that need nudging, with their RepairedAt.
func (n *Nudger) Work(d *recovery.Decisions, queue func(cluster.Key, string)) {
	for key, claim := range d.View.Claims {
		if needsNudge(d, claim) {
			queue(key, claim.Annotations[pins.RepairedAt])
		}
	}
}

// Reconcile sends one claim's nudges at growing intervals.
func (n *Nudger) Reconcile(ctx context.Context, d *recovery.Decisions, key cluster.Key) (time.Duration, error) {
	claim, now := d.View.Claims[key], n.clock.Now()
	if claim == nil || !needsNudge(d, claim) {
		return 0, nil
	}
	repair, schedule := string(claim.UID)+claim.Annotations[pins.RepairedAt], nudgeSchedule{next: now.Add(firstNudge)}
	if known, found := n.schedules.Get(repair); found {
		schedule = known.(nudgeSchedule)
	}
	if schedule.sent == maxNudges {
		return 0, nil
	}
	if !now.Before(schedule.next) {
		err := guarded.Patch(ctx, n.client, claim, func(claim *corev1.PersistentVolumeClaim) { Touch(claim, now) })
		// Someone else's write serves as well.
		if err != nil && !guarded.Outdated(err) {
			return 0, err
		}
		schedule = nudgeSchedule{sent: schedule.sent + 1, next: now.Add(firstNudge << (schedule.sent + 1))}
	}
	n.schedules.Set(repair, schedule, 2*schedulerFlush)
	return schedule.next.Sub(now), nil
}

// needsNudge leaves out an unbound claim that has a node again: its pod is moving.
func needsNudge(d *recovery.Decisions, claim *corev1.PersistentVolumeClaim) bool {
	stamp, key := claim.Annotations[pins.RepairedAt], client.ObjectKeyFromObject(claim)
	if stamp == "" || d.Paused || claim.Spec.VolumeName == "" && metav1.HasAnnotation(claim.ObjectMeta, pins.SelectedNode) {
		return false
	}
	repairedAt, err := time.Parse(time.RFC3339, stamp)
	return err == nil && d.Time.Sub(repairedAt).Abs() < schedulerFlush &&
		d.Selects(key) && pins.Considers(d.View, claim, d.Policy) && len(d.WaitingPods(key)) > 0
}
