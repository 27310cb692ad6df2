package pvcfixer

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/pins"
)

// The scheduler often retries a pod before it has seen the repair, and then not again until its
// five-minute flush. Any write to the claim makes it look once more.
const (
	nudgedAt       = "unmoor.io/nudged-at"
	schedulerFlush = 5 * time.Minute
	firstNudge     = time.Second
	maxNudges      = 4
)

type nudgeKey struct {
	claim      types.UID
	repairedAt string
}

type nudgeSchedule struct {
	sent int
	next time.Time
}

// nudge goes by the claims' RepairedAt, so it covers the webhook's repairs and a former leader's.
func (f *fixer) nudge(ctx context.Context, o *outlook, later *agenda, now time.Time) {
	schedules := map[nudgeKey]nudgeSchedule{}
	for name, claim := range o.view.Claims {
		if !recentlyRepaired(claim, now) || !pins.Considers(o.view, claim, f.options.Policy) {
			continue
		}
		key := nudgeKey{claim: claim.UID, repairedAt: claim.Annotations[pins.RepairedAt]}
		schedule, known := f.nudges[key]
		if !known {
			schedule.next = now.Add(firstNudge)
		}
		if schedule.sent < maxNudges && len(o.waitingPods()[name]) > 0 && later.reached(schedule.next, now) {
			schedule = f.sendNudge(ctx, claim, schedule, now)
			later.reached(schedule.next, now)
		}
		schedules[key] = schedule
	}
	f.nudges = schedules
}

// recentlyRepaired leaves out an unbound claim that has a node again: its pod is moving.
func recentlyRepaired(claim *corev1.PersistentVolumeClaim, now time.Time) bool {
	stamp := claim.Annotations[pins.RepairedAt]
	if stamp == "" || claim.Spec.VolumeName == "" && metav1.HasAnnotation(claim.ObjectMeta, pins.SelectedNode) {
		return false
	}
	repairedAt, err := time.Parse(time.RFC3339, stamp)
	return err == nil && now.Sub(repairedAt).Abs() < schedulerFlush
}

// sendNudge gives way to strips: with no writer free it stays due until the next pass.
func (f *fixer) sendNudge(ctx context.Context, claim *corev1.PersistentVolumeClaim, schedule nudgeSchedule, now time.Time) nudgeSchedule {
	select {
	case f.writers <- struct{}{}:
	default:
		return schedule
	}
	f.running.Go(func() {
		defer signal(f.passWanted)
		defer func() { <-f.writers }()
		ctx, cancel := uninterrupted(ctx)
		defer cancel()
		if err := f.touch(ctx, claim); err != nil && !outdated(err) {
			f.log.Error(err, "Could not prompt the scheduler", "claim", claim.Namespace+"/"+claim.Name)
		}
	})
	return nudgeSchedule{sent: schedule.sent + 1, next: now.Add(firstNudge << (schedule.sent + 1))}
}

// touch gives the claim a new resourceVersion.
func (f *fixer) touch(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	return patch(ctx, f.client, claim, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, nudgedAt, time.Now().UTC().Format(time.RFC3339Nano))
	})
}
