package lab

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/objects"
)

// Main is the body of a TestMain whose tests share one lab.
func Main(m *testing.M, options Options, shared **Lab) {
	interrupted, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	l, err := Start(interrupted, options)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	context.AfterFunc(interrupted, func() {
		l.Stop()
		os.Exit(1)
	})
	*shared = l
	code := m.Run()
	l.Stop()
	os.Exit(code)
}

// New starts a lab for one test.
func New(t testing.TB, options Options) *Lab {
	t.Helper()
	l, err := Start(t.Context(), options)
	Must(t, err)
	t.Cleanup(l.Stop)
	return l
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Launch runs a replica until the test ends, without waiting for it. A data race or a panic in it fails the test,
// and a failed test shows the end of its log.
func (l *Lab) Launch(t testing.TB, options UnmoorOptions) *Unmoor {
	t.Helper()
	u, err := l.StartUnmoor(t.Context(), options)
	Must(t, err)
	t.Cleanup(func() {
		u.Kill()
		if err := u.Crashed(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("the log of unmoor (process %d) ends:\n%s", u.PID(), u.Tail(60))
		}
	})
	return u
}

// Run is Launch, and then waits until the replica is ready.
func (l *Lab) Run(t testing.TB, options UnmoorOptions) *Unmoor {
	t.Helper()
	u := l.Launch(t, options)
	Must(t, u.AwaitReady(t.Context()))
	return u
}

// Proxy runs a fault-injecting proxy until the test ends.
func (l *Lab) Proxy(t testing.TB) *apiproxy.Proxy {
	t.Helper()
	proxy, err := l.StartProxy()
	Must(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// NewNamespace creates a namespace with a fresh name.
func (l *Lab) NewNamespace(t testing.TB) string {
	t.Helper()
	namespace := objects.Namespace("")
	namespace.GenerateName = "test-"
	l.Create(t, namespace)
	return namespace.Name
}

// Create is CreateAll for a test.
func (l *Lab) Create(t testing.TB, all ...client.Object) {
	t.Helper()
	Must(t, l.CreateAll(t.Context(), all...))
}
