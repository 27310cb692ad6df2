package plan

import (
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/test/oracle/scenario"
)

func forScenarios(t *testing.T, check func(sc *scenario.Scenario, view *cluster.View, options Options)) {
	for seed := range uint64(1500) {
		sc, options := scenario.New(seed), DefaultOptions()
		options.MaxNodesTotal = sc.MaxNodesTotal
		if check(sc, sc.View(), options); t.Failed() {
			t.Fatalf("the seed was %d", seed)
		}
	}
}

func TestSameInputGivesSamePlan(t *testing.T) {
	forScenarios(t, func(sc *scenario.Scenario, view *cluster.View, options Options) {
		first := Make(view, nil, options, scenario.Now)
		if second := Make(view, nil, options, scenario.Now); !reflect.DeepEqual(first, second) {
			t.Error(cmp.Diff(first, second))
		}
		if !reflect.DeepEqual(view.Nodes, sc.View().Nodes) {
			t.Error("planning changed the view's nodes")
		}
	})
}

func TestEveryNewNodeHasAPodAndIsWithinLimits(t *testing.T) {
	forScenarios(t, func(sc *scenario.Scenario, view *cluster.View, options Options) {
		made := Make(view, nil, options, scenario.Now)
		used, machines := map[ScaleUp]int32{}, map[int]bool{}
		for _, pod := range made.Pods {
			if pod.Reason == "" || !strings.HasSuffix(pod.Message, ".") || strings.Contains(pod.Message, "%!") {
				t.Errorf("pod %s has reason %q and message %q", pod.Pod.Name, pod.Reason, pod.Message)
			}
			if pod.Verdict == NeedsScaleUp && !machines[pod.Machine] {
				machines[pod.Machine] = true
				used[ScaleUp{Pool: pod.Pool, Zone: pod.Zone}]++
			}
		}
		added := map[string]int32{}
		for _, step := range made.ScaleUps {
			added[step.Pool] += step.Add
			if status := view.Pools[step.Pool].Status; step.Add != used[ScaleUp{Pool: step.Pool, Zone: step.Zone}] || status.Desired+added[step.Pool] > status.Max {
				t.Errorf("%+v has pods on %v, and a maximum of %d", step, used, status.Max)
			}
		}
		if total := len(sc.Machines) + len(sc.Coming) + len(machines); options.MaxNodesTotal > 0 && total > options.MaxNodesTotal {
			t.Errorf("%d nodes, but at most %d are allowed", total, options.MaxNodesTotal)
		}
		if len(made.Pods) != len(sc.Pending) {
			t.Errorf("%d answers for %d pods", len(made.Pods), len(sc.Pending))
		}
	})
}

// Nodes on their way are spread domains from the start, so a second plan can differ. It must not go on for good.
func TestOrderingAPlanEndsTheBuying(t *testing.T) {
	again := 0
	forScenarios(t, func(_ *scenario.Scenario, view *cluster.View, options Options) {
		for round := 1; ; round++ {
			made := Make(view, nil, options, scenario.Now)
			if len(made.ScaleUps) == 0 {
				return
			}
			if round == 2 {
				again++
			}
			if round > 3 {
				t.Errorf("plan %d still adds %v", round, made.ScaleUps)
				return
			}
			for _, step := range made.ScaleUps {
				view.Pools[step.Pool] = withOrder(view.Pools[step.Pool], step)
			}
		}
	})
	if again > 15 {
		t.Errorf("%d of 1500 second plans added nodes", again)
	}
}

func withOrder(pool *api.ScalingPool, step ScaleUp) *api.ScalingPool {
	pool = pool.DeepCopy()
	if pool.Status.Orders == nil {
		pool.Status.Orders = []api.Order{{Count: pool.Status.Desired, Time: metav1.NewTime(scenario.Now)}}
		for _, instance := range pool.Status.Instances {
			if instance.State != api.InstanceTerminating {
				pool.Status.Orders[0].Count--
			}
		}
	}
	pool.Status.Desired += step.Add
	pool.Status.Orders = append(pool.Status.Orders, api.Order{Count: step.Add, Zone: step.Zone, Time: metav1.NewTime(scenario.Now)})
	return pool
}

func TestAFailedRemovalChangesNothing(t *testing.T) {
	forScenarios(t, func(sc *scenario.Scenario, view *cluster.View, options Options) {
		tried, fresh := NewDrain(view, options, scenario.Now), NewDrain(view, options, scenario.Now)
		for _, machine := range sc.Machines {
			if name := machine.Node.Name; tried.Remove(name) {
				if !fresh.Remove(name) {
					t.Errorf("%s can go only after failed removals", name)
				}
			} else if tried.Remove(name) {
				t.Errorf("%s can go at the second attempt, but not at the first", name)
			}
		}
	})
}
