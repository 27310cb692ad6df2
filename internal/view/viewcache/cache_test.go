package viewcache

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestCache(t *testing.T) {
	l := lab.New(t, lab.Options{
		NoControllerManager: true, NoScheduler: true, NoKubelets: true, Install: true,
		// As before Kubernetes 1.34. Every cache for scaling must become fresh all the same.
		APIServerFlags: []string{"--runtime-config=resource.k8s.io/v1=false"},
	})
	for name, test := range map[string]func(*testing.T, *lab.Lab){
		"follows changes and leaves earlier views alone": followsChanges,
		"is not fresh before every list has succeeded":   waitsForLists,
		"stays fresh while nothing happens":              staysFresh,
		"notices a watch that stalls silently":           noticesStall,
		"notices a version that went back":               noticesVersionGoingBack,
		"lists again on request":                         resyncs,
		"holds only waiting pods for repairs":            holdsWaitingPods,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, l)
		})
	}
}

var quickTiming = timing{watchLength: time.Second, staleAfter: 5 * time.Second}

func startCache(t *testing.T, l *lab.Lab, proxy *apiproxy.Proxy, scope Scope, timing timing) *Cache {
	config := rest.CopyConfig(l.Config)
	config.Host = proxy.URL()
	uncached, err := client.NewWithWatch(config, client.Options{Scheme: api.Scheme()})
	lab.Must(t, err)
	cache := New(uncached, scope)
	cache.timing = timing
	stopped := make(chan error)
	go func() { stopped <- cache.Start(t.Context()) }()
	t.Cleanup(func() { lab.Must(t, <-stopped) })
	return cache
}

func shows(cache *Cache, pod *corev1.Pod, want bool) func() error {
	return func() error {
		view, fresh := cache.View()
		if shown := view.Pods.Get(client.ObjectKeyFromObject(pod)) != nil; !fresh || shown != want {
			return fmt.Errorf("fresh: %t; shows %s: %t", fresh, pod.Name, shown)
		}
		return nil
	}
}

func isStale(cache *Cache) func() error {
	return func() error {
		if cache.Fresh() {
			return errors.New("it is fresh")
		}
		return nil
	}
}

func followsChanges(t *testing.T, l *lab.Lab) {
	cache := startCache(t, l, l.Proxy(t), ForScaling, defaultTiming).Needing(ScalerResources...)
	cache.AwaitFresh(t.Context())
	changed := cache.Subscribe(cluster.Pods)
	<-changed
	before, _ := cache.View()

	pod := objects.Pod(l.NewNamespace(t), "web")
	l.Create(t, pod)
	lab.Eventually(t, "the pod appears", shows(cache, pod, true))
	if len(changed) == 0 {
		t.Error("the subscriber was not signalled")
	}
	if before.Pods.Get(client.ObjectKeyFromObject(pod)) != nil {
		t.Error("an earlier view changed")
	}
	pod.Status.Phase = corev1.PodSucceeded
	lab.Must(t, l.Client.Status().Update(t.Context(), pod))
	lab.Eventually(t, "the finished pod goes", shows(cache, pod, false))
}

func waitsForLists(t *testing.T, l *lab.Lab) {
	proxy := l.Proxy(t)
	var refused atomic.Int32
	heal := proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
		if request.Verb != "list" || request.Resource != string(cluster.Nodes) {
			return apiproxy.Fault{}
		}
		refused.Add(1)
		return apiproxy.Fault{Status: http.StatusGatewayTimeout}
	}})
	cache := startCache(t, l, proxy, ForScaling, defaultTiming)
	lab.Eventually(t, "the list is tried again", func() error {
		lab.Must(t, isStale(cache)())
		if refused.Load() < 3 {
			return errors.New("too few tries")
		}
		return nil
	})
	if cache.Fresh() {
		t.Error("it is fresh without nodes")
	}
	heal()
	cache.AwaitFresh(t.Context())
}

func staysFresh(t *testing.T, l *lab.Lab) {
	proxy := l.Proxy(t)
	cache := startCache(t, l, proxy, ForScaling, timing{watchLength: time.Second, staleAfter: 10 * time.Second})
	cache.AwaitFresh(t.Context())
	lab.Consistently(t, 12*time.Second, "it is fresh", shows(cache, objects.Pod("none", "none"), false))
	lists := 0
	for _, request := range proxy.Requests() {
		if request.Verb == "list" && request.Query.Has("limit") {
			lists++
		}
	}
	// DeviceClasses are not served.
	if served := len(cache.store.entries) - 1; lists != served {
		t.Errorf("%d lists, want one for each of %d kinds", lists, served)
	}
}

func noticesStall(t *testing.T, l *lab.Lab) {
	proxy := l.Proxy(t)
	cache := startCache(t, l, proxy, ForScaling, quickTiming)
	cache.AwaitFresh(t.Context())
	proxy.StallWatches(string(cluster.Pods))
	pod := objects.Pod(l.NewNamespace(t), "unseen")
	l.Create(t, pod)
	lab.Eventually(t, "it goes stale", isStale(cache))
	lab.Eventually(t, "a new list shows the pod", shows(cache, pod, true))
}

// The watch starts in the future with no break before it, as when a load balancer turns to a restored control plane.
func noticesVersionGoingBack(t *testing.T, l *lab.Lab) {
	for _, resource := range []cluster.Resource{cluster.Claims, cluster.Repairs} {
		store := New(l.Client, ForRepairs).store
		reflector := &reflector{entry: store.entryOf(resource), store: store, client: l.Client, timing: timing{watchLength: 2 * time.Second, staleAfter: time.Minute}}
		err := reflector.follow(t.Context(), "99999999", func() { t.Fatal("the watch passed as healthy") })
		if !strings.Contains(err.Error(), "went back from 99999999") || len(store.entryOf(cluster.Nodes).relist) == 0 {
			t.Errorf("%s: %v; want that, and the other resources listed again", resource, err)
		}
	}
}

func resyncs(t *testing.T, l *lab.Lab) {
	proxy := l.Proxy(t)
	proxy.StallWatches(string(cluster.Pods))
	cache := startCache(t, l, proxy, ForScaling, timing{watchLength: time.Hour, staleAfter: 2 * time.Hour})
	cache.AwaitFresh(t.Context())
	pod := objects.Pod(l.NewNamespace(t), "unseen")
	l.Create(t, pod)
	lab.Must(t, shows(cache, pod, false)())
	cache.Resync(cluster.Pods)
	if shows(cache, pod, false)() == nil {
		t.Error("the old view still passes as fresh")
	}
	lab.Eventually(t, "a new list shows the pod", shows(cache, pod, true))
}

func holdsWaitingPods(t *testing.T, l *lab.Lab) {
	namespace := l.NewNamespace(t)
	placed, waiting := objects.Pod(namespace, "placed", objects.OnNode("n1")), objects.Pod(namespace, "waiting")
	l.Create(t, placed, waiting)
	cache := startCache(t, l, l.Proxy(t), ForRepairs, defaultTiming)
	lab.Eventually(t, "the waiting pod appears", shows(cache, waiting, true))
	lab.Must(t, shows(cache, placed, false)())
}
