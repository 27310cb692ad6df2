package pvcfixer

import (
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/pins"
)

const (
	// firstRetry also gives the view time to show a write that succeeded.
	firstRetry = 2 * time.Second
	lastRetry  = time.Minute
)

// outdated reports whether a write was refused only because the object had changed. That is no
// failure: the next look decides again.
func outdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

type attemptKey struct {
	claim  types.UID
	action pins.Action
}

type attempt struct {
	running      bool
	claimVersion string
	failed       bool
	pause        time.Duration
	ended        time.Time
}

// attempts keeps a pass from starting what an earlier one started, and spaces retries out.
type attempts struct {
	mutex sync.Mutex
	byKey map[attemptKey]attempt
}

func newAttempts() *attempts {
	return &attempts{byKey: map[attemptKey]attempt{}}
}

// retryAt is when the repair may be tried on this version of the claim.
func (a *attempts) retryAt(key attemptKey, claimVersion string) (at time.Time, idle bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	last := a.byKey[key]
	if last.failed || last.claimVersion == claimVersion {
		at = last.ended.Add(last.pause)
	}
	return at, !last.running
}

func (a *attempts) begin(key attemptKey, claimVersion string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.byKey[key] = attempt{running: true, claimVersion: claimVersion, pause: a.byKey[key].pause}
}

func (a *attempts) end(key attemptKey, failed bool, now time.Time) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	last := a.byKey[key]
	pause := firstRetry
	if failed {
		pause = min(max(2*last.pause, firstRetry), lastRetry)
	}
	a.byKey[key] = attempt{claimVersion: last.claimVersion, failed: failed, pause: pause, ended: now}
}

func (a *attempts) prune(now time.Time) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	maps.DeleteFunc(a.byKey, func(_ attemptKey, last attempt) bool { return !last.running && now.Sub(last.ended) > 2*lastRetry })
}
