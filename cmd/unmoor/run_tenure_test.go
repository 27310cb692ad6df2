package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

// exchange is a request of the election, and its reply.
type exchange struct {
	method, path string
	takes        time.Duration
	status       int
}

func (e exchange) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(e.takes)
	return &http.Response{StatusCode: e.status, Body: http.NoBody}, nil
}

func TestALeaderStopsBeforeItsLeaseEnds(t *testing.T) {
	const lease, never = "/apis/coordination.k8s.io/v1/namespaces/own/leases/unmoor", time.Hour
	renewal := exchange{http.MethodPut, lease, 0, http.StatusOK}
	for name, c := range map[string]struct {
		exchanges []exchange
		stopsAt   time.Duration
	}{
		"a standby":             {[]exchange{{http.MethodGet, lease, 0, http.StatusOK}, {http.MethodPut, lease, 0, http.StatusConflict}}, never},
		"the first leader":      {[]exchange{{http.MethodPost, lease, 0, http.StatusCreated}}, 12 * time.Second},
		"a slow reply":          {[]exchange{{http.MethodPut, lease, 4 * time.Second, http.StatusOK}}, 12 * time.Second},
		"a renewal after 5 s":   {[]exchange{renewal, {http.MethodPut, lease, 5 * time.Second, http.StatusGatewayTimeout}, renewal}, 17 * time.Second},
		"only reads and Events": {[]exchange{renewal, {http.MethodGet, lease, time.Second, http.StatusOK}, {http.MethodPost, "/api/v1/namespaces/own/events", 0, http.StatusCreated}}, 12 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), never)
			defer cancel()
			began, tenure := time.Now(), newTenure()
			err := tenure.run(ctx, func(ctx context.Context) error {
				for _, e := range c.exchanges {
					response, _ := tenure.watch(e).RoundTrip(httptest.NewRequest(e.method, e.path, nil))
					_ = response.Body.Close()
				}
				<-ctx.Done()
				return nil
			})
			if stopped := time.Since(began); stopped != c.stopsAt || (err == nil) != (c.stopsAt == never) {
				t.Errorf("%s: stopped after %s with %v, want %s", name, stopped, err, c.stopsAt)
			}
		})
	}
}
