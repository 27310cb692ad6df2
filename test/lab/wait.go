package lab

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Patience is how long Eventually waits. It is far more than anything needs on an idle machine.
const Patience = 2 * time.Minute

const pollInterval = 100 * time.Millisecond

// pauseAfter has a test that has waited long ask less often, which leaves the processors to what it waits for.
// Programs keep the short interval, since they time what they wait for.
func pauseAfter(waited time.Duration) time.Duration {
	if !testing.Testing() {
		return pollInterval
	}
	return min(pollInterval+waited/10, 5*pollInterval)
}

// Await polls until check returns nil. After the timeout it returns check's last error.
func Await(ctx context.Context, timeout time.Duration, check func() error) error {
	for began := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		}
		if time.Since(began) > timeout {
			return fmt.Errorf("after %s: %w", timeout, err)
		}
		if err := Sleep(ctx, pauseAfter(time.Since(began))); err != nil {
			return err
		}
	}
}

// Hold polls for the whole duration and returns check's first error.
func Hold(ctx context.Context, duration time.Duration, check func() error) error {
	for deadline := time.Now().Add(duration); ; {
		if err := check(); err != nil || time.Now().After(deadline) {
			return err
		}
		if err := Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// Eventually fails the test unless check returns nil within Patience.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	if err := Await(t.Context(), Patience, check); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// AwaitBound waits until a claim is Bound, and returns its volume.
func (l *Lab) AwaitBound(t testing.TB, namespace, claim string) (volume *corev1.PersistentVolume) {
	t.Helper()
	Eventually(t, "claim "+claim+" is Bound", func() (err error) {
		volume, err = l.BoundVolume(t.Context(), namespace, claim)
		return err
	})
	return volume
}

// Consistently fails the test if check returns an error at any time during the duration.
func Consistently(t testing.TB, duration time.Duration, what string, check func() error) {
	t.Helper()
	if err := Hold(t.Context(), duration, check); err != nil {
		t.Fatalf("expected that %s: %v", what, err)
	}
}
