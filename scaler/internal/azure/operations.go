package azure

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/scaler/internal/cloud"
)

// An operation is polled less often as it ages, between these intervals.
const (
	shortestPoll = 250 * time.Millisecond
	longestPoll  = 5 * time.Second
)

// writes follows what Azure has accepted for one set. Reads drive the polling, so nothing runs in the background.
type writes struct {
	launches  launches
	deletions deletions
}

func (p *provider) writesTo(set string) *writes {
	return p.writes.Update(set, func(known *writes) *writes { return cmp.Or(known, &writes{}) })
}

// poller is what the SDK's pollers have in common.
type poller interface {
	Poll(ctx context.Context) (*http.Response, error)
	Done() bool
}

// operation is a write that Azure is working on.
type operation struct {
	poller            poller
	started, nextPoll time.Time
	// vmID is the machine that it deletes, if any.
	vmID string
	// failure is set when it has ended badly.
	failure armError
}

// operations are those that have not ended. The zero value is ready to use.
type operations struct {
	mutex   sync.Mutex
	pending []*operation
}

func (q *operations) follow(pending *operation) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.pending = append(q.pending, pending)
}

// pollDue returns the operations that turn out to have failed, each once.
func (q *operations) pollDue(ctx context.Context) (failed []*operation) {
	for _, due := range q.takeDue() {
		var done bool
		if due.failure, done = due.poll(ctx); !done {
			q.follow(due)
		} else if due.failure.Code != "" {
			failed = append(failed, due)
		}
	}
	return failed
}

// takeDue hands each operation to one caller, who polls it without holding the lock.
func (q *operations) takeDue() []*operation {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	var due []*operation
	q.pending = slices.DeleteFunc(q.pending, func(pending *operation) bool {
		if time.Now().Before(pending.nextPoll) {
			return false
		}
		due = append(due, pending)
		return true
	})
	return due
}

// poll reads the status itself, because the poller's Result would spend one of the set's reads.
func (o *operation) poll(ctx context.Context) (cause armError, done bool) {
	age := time.Since(o.started)
	wait := min(max(age/4, shortestPoll), longestPoll)
	reply, err := o.poller.Poll(ctx) //nolint:bodyclose // The poller has read and closed it.
	if err != nil {
		err = translate(err)
		log.FromContext(ctx).Error(err, "Cannot tell whether a change to a scale set has failed")
		o.nextPoll = time.Now().Add(wait)
		return armError{}, age > cloud.FailureAge || errors.Is(err, cloud.ErrNotFound) || errors.Is(err, cloud.ErrDenied)
	}
	o.nextPoll = time.Now().Add(max(wait, cloud.RetryAfter(reply.Header)))
	var status struct {
		Error armError `json:"error"`
	}
	if err := runtime.UnmarshalAsJSON(reply, &status); err != nil {
		return armError{}, o.poller.Done()
	}
	return status.Error, o.poller.Done() || age > cloud.FailureAge
}
