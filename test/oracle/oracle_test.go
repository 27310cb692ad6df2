// Package oracle checks the planner's answers against the real kube-scheduler.
package oracle

import (
	"errors"
	"flag"
	"maps"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/test/oracle/scenario"
)

var (
	clusters  = flag.Uint64("clusters", 300, "how many clusters to generate")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first cluster")
)

// concurrency hides the round trips. More would slow the scheduler, which tries every scenario's nodes.
const concurrency = 12

func planFor(sc *scenario.Scenario, view *cluster.View) plan.Plan {
	options := plan.DefaultOptions()
	options.MaxNodesTotal = sc.MaxNodesTotal
	return plan.Make(view, nil, options, scenario.Now)
}

func TestPlansAgreeWithTheScheduler(t *testing.T) {
	s := startScheduler(t)
	t.Run("generated clusters", func(t *testing.T) { checkGenerated(t, s) })
	t.Run("a misled planner is caught", func(t *testing.T) { checkMisled(t, s) })
}

func checkGenerated(t *testing.T, s *scheduler) {
	var mutex sync.Mutex
	var workers sync.WaitGroup
	confirmed, seeds := map[string]int{}, make(chan uint64)
	for range concurrency {
		workers.Go(func() {
			for seed := range seeds {
				sc := scenario.New(seed)
				counts, err := s.check(t.Context(), sc, planFor(sc, sc.View()))
				if err != nil {
					t.Errorf("seed %d: %v", seed, err)
				}
				mutex.Lock()
				for reason, count := range counts {
					confirmed[reason] += count
				}
				mutex.Unlock()
			}
		})
	}
	for i := range *clusters {
		if seeds <- *firstSeed + i; (i+1)%250 == 0 {
			t.Logf("%d clusters begun", i+1)
		}
	}
	close(seeds)
	workers.Wait()
	for _, reason := range slices.Sorted(maps.Keys(confirmed)) {
		t.Logf("%6d %s", confirmed[reason], reason)
	}
	if len(confirmed) == 0 {
		t.Error("the scheduler confirmed nothing")
	}
}

// lies each hide something from the planner, or make something up.
var lies = []struct {
	name string
	tell func(client.Object)
	want error
}{
	{"no taints", to(func(pool *api.ScalingPool) { pool.Status.Template.Taints = nil }), errPlacementRefused},
	{"no attach limits", to(func(pool *api.ScalingPool) { pool.Status.Template.AttachLimits = nil }), errPlacementRefused},
	{"no volume affinity", to(func(volume *corev1.PersistentVolume) { volume.Spec.NodeAffinity = nil }), errPlacementRefused},
	{"no allowed topologies", to(func(class *storagev1.StorageClass) { class.AllowedTopologies = nil }), errPlacementRefused},
	{"no capacity checks", to(func(driver *storagev1.CSIDriver) { driver.Spec.StorageCapacity = nil }), errPlacementRefused},
	{"no spread", to(func(pod *corev1.Pod) { pod.Spec.TopologySpreadConstraints = nil }), errPlacementRefused},
	{"no affinity", to(func(pod *corev1.Pod) { pod.Spec.Affinity = nil }), errPlacementRefused},
	{"no requests", to(func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = nil }), errPlacementRefused},
	{"no tolerations", to(func(pod *corev1.Pod) { pod.Spec.Tolerations = nil }), errBlockedAccepted},
	{"no disks on new nodes", to(func(pool *api.ScalingPool) {
		for i := range pool.Status.Template.LocalStorage {
			pool.Status.Template.LocalStorage[i].Count = 0
		}
	}), errBlockedAccepted},
	{"no labels on new nodes", to(func(pool *api.ScalingPool) { pool.Status.Template.Labels = nil }), errBlockedAccepted},
}

func to[O client.Object](change func(O)) func(client.Object) {
	return func(object client.Object) {
		if typed, ok := object.(O); ok {
			change(typed)
		}
	}
}

// checkMisled shows that the comparison can fail, in both directions.
func checkMisled(t *testing.T, s *scheduler) {
	const ownSeeds, tries = 1 << 40, 2000
	var workers sync.WaitGroup
	for i, lie := range lies {
		workers.Go(func() {
			for try := range uint64(tries) {
				sc := scenario.New(ownSeeds + uint64(i)*tries + try)
				objects := sc.Objects()
				for _, object := range objects {
					lie.tell(object)
				}
				misled := planFor(sc, cluster.NewView(objects...))
				if slices.Equal(misled.ScaleUps, planFor(sc, sc.View()).ScaleUps) {
					continue
				}
				if _, err := s.check(t.Context(), sc, misled); errors.Is(err, lie.want) {
					return
				}
			}
			t.Errorf("with %s, the result was never that %v", lie.name, lie.want)
		})
	}
	workers.Wait()
}
