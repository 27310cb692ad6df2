package pools

import (
	"cmp"
	"context"
	"slices"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/backoff"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/step"
)

// firstFollowUp is the delay between a growth and the first read that looks for its machines or its failure.
const firstFollowUp = time.Second

// followUp is the state of reading one pool by itself after a growth, so that a slow scan of all pools
// does not hide the outcome. Where scans are costly, any pool in motion is read so.
type followUp struct {
	busy bool
	// interval doubles with each read. It is zero until the pool has grown.
	interval      time.Duration
	last, retryAt time.Time
}

// followUpInterval is zero for a pool that is left to the scans.
func (r *Registry) followUpInterval(p *Pool) (interval time.Duration) {
	if len(p.Orders) > 0 || p.ReadPredatesGrowth() {
		interval = p.followUp.interval
	}
	if scan := r.env.Settings.ScanInterval; clouds.Of(r.env.Provider).CostlyScans && r.inMotion(p) {
		return min(cmp.Or(interval, scan), scan)
	}
	return interval
}

// inMotion reports whether the pool's next read is likely to differ from its last.
func (r *Registry) inMotion(p *Pool) bool {
	if !r.Scanned() || !p.missingSince.IsZero() {
		return false
	}
	leaving := slices.ContainsFunc(p.Removals, func(removal api.Removal) bool {
		return removal.Outcome == api.RemovalAccepted && p.Machine(removal.ID).ID != ""
	})
	return p.unread || p.Usable() && (p.changing() || leaving || r.members.unhealthy[p])
}

func (r *Registry) followUp(p *Pool, now time.Time) (result step.Result) {
	f := &p.followUp
	interval := r.followUpInterval(p)
	if interval == 0 || f.busy || p.Growing() {
		return result
	}
	if next := cluster.Latest(cluster.Latest(p.ReadAt, f.last).Add(interval), f.retryAt); now.Before(next) {
		return step.Result{Wake: next}
	}
	f.busy = true
	name := p.Name
	result.Start(func(ctx context.Context, clients *step.Clients) func(time.Time) {
		began := clients.Clock.Now()
		read, err := clients.Cloud.Pool(ctx, name)
		return func(now time.Time) {
			f.busy, f.last = false, now
			f.interval = backoff.Exponential(f.interval, 1, 2*r.env.Settings.ScanInterval)
			f.retryAt = now.Add(cloud.RetryDelay(err, 0))
			if err != nil {
				r.env.Log.Error(err, "Could not read a pool", "pool", name)
			} else if p.missingSince.IsZero() {
				r.Observe(p, read, began, now)
			}
		}
	})
	return result
}
