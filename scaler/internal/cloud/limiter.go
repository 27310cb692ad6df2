package cloud

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// defaultPause follows a throttled call that came without a Retry-After.
const defaultPause = 2 * time.Second

// Bucket is a rate limit. Calls with equal buckets share it.
type Bucket struct {
	Name string
	Size int
	// Refill is the time that one more call takes to earn.
	Refill time.Duration
}

// Limiter refuses calls that would exceed a cloud's rate limits. It never waits, so that a throttled
// pool holds up no other. The zero value is ready to use.
type Limiter struct {
	mutex  sync.Mutex
	levels map[Bucket]*level
}

type level struct {
	tokens      *rate.Limiter
	pausedUntil time.Time
}

func (l *Limiter) level(bucket Bucket) *level {
	if l.levels[bucket] == nil {
		l.levels = with(l.levels, bucket, &level{tokens: rate.NewLimiter(rate.Every(bucket.Refill), bucket.Size)})
	}
	return l.levels[bucket]
}

// Take charges a call to all of the buckets, or to none and returns a ThrottledError.
func (l *Limiter) Take(buckets ...Bucket) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	now := time.Now()
	var wait time.Duration
	for _, bucket := range buckets {
		level := l.level(bucket)
		shortfall := 1 - level.tokens.TokensAt(now)
		wait = max(wait, level.pausedUntil.Sub(now), time.Duration(shortfall*float64(bucket.Refill)))
	}
	if wait > 0 {
		return &ThrottledError{RetryAfter: wait}
	}
	for _, bucket := range buckets {
		l.level(bucket).tokens.AllowN(now, 1)
	}
	return nil
}

// Empty reports whether this process has used a bucket up.
func (l *Limiter) Empty(bucket Bucket) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.level(bucket).tokens.Tokens() < 1
}

// Pause closes a bucket for as long as the header of a throttled reply asks, and returns the
// ThrottledError for that reply.
func (l *Limiter) Pause(bucket Bucket, header http.Header) error {
	wait := RetryAfter(header)
	if wait <= 0 {
		wait = defaultPause
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if until, level := time.Now().Add(wait), l.level(bucket); until.After(level.pausedUntil) {
		level.pausedUntil = until
	}
	return &ThrottledError{RetryAfter: wait}
}

// RetryAfter reads that header in either of its forms. It is zero if there is none.
func RetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}
