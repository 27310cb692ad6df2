package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	// The scaler's cloud deadlines rely on the gap between leaseDuration and tenureLength.
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	// tenureLength is renewDeadline and the pause between two renewals.
	tenureLength = 12 * time.Second
)

// tenure ends a leader's work before another replica can take its Lease. The election alone is too late: it counts
// from a renewal's reply, and tries to give the Lease back before it stops anything.
type tenure struct{ end *time.Timer }

func newTenure() *tenure {
	end := time.NewTimer(tenureLength)
	end.Stop()
	return &tenure{end: end}
}

// watch wraps the election's transport, in which only the holder writes to the Lease.
func (t *tenure) watch(next http.RoundTripper) http.RoundTripper {
	return renewals{tenure: t, next: next}
}

// run returns when work does, or without waiting for it when the tenure ends.
func (t *tenure) run(ctx context.Context, work func(context.Context) error) error {
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	select {
	case err := <-done:
		return err
	case <-t.end.C:
		return fmt.Errorf("leader election lost: the API server has not renewed the Lease for %s", tenureLength)
	}
}

type renewals struct {
	tenure *tenure
	next   http.RoundTripper
}

func (r renewals) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := r.next.RoundTrip(request)
	if err == nil && response.StatusCode < http.StatusMultipleChoices && request.Method != http.MethodGet && strings.Contains(request.URL.Path, "/apis/coordination.k8s.io/") {
		r.tenure.end.Reset(tenureLength - time.Since(sent))
	}
	return response, err
}
