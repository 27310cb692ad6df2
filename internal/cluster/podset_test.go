package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// Sets are changed and cloned at random, each beside a plain map of what it should hold.
func TestPodSetsKeepTheirIndexesAndLeaveTheirClonesAlone(t *testing.T) {
	nodes := []string{"", "a", "b"}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		sets, models := []*PodSet{NewPodSet()}, []map[Key]*Pod{{}}
		for step := range 200 {
			i, key := random.IntN(len(sets)), Key{Name: fmt.Sprint("pod-", random.IntN(12))}
			switch roll := random.IntN(20); {
			case roll == 0:
				sets, models = append(sets, sets[i].Clone()), append(models, maps.Clone(models[i]))
			case roll < 6:
				sets[i].remove(key)
				delete(models[i], key)
			default:
				models[i][key] = &Pod{Key: key, Shape: &Shape{}, NodeName: nodes[random.IntN(len(nodes))], Deleting: roll%2 == 0, Claims: make([]PodClaim, roll%3)}
				sets[i].put(models[i][key])
			}
			for i, set := range sets {
				if err := checkPodSet(set, models[i], nodes[1:]); err != nil {
					t.Fatalf("seed %d, step %d, set %d: %v", seed, step, i, err)
				}
			}
		}
	}
}

func checkPodSet(set *PodSet, want map[Key]*Pod, nodes []string) error {
	indexed := set.Pending()
	if !slices.IsSortedFunc(indexed, ComparePods) || slices.ContainsFunc(indexed, func(pod *Pod) bool { return pod.NodeName != "" }) {
		return fmt.Errorf("the pending pods are %v", indexed)
	}
	for _, node := range nodes {
		for _, r := range set.On(node) {
			if r.Pod.NodeName != node || r != (Resident{r.Pod, r.Pod.Shape, len(r.Pod.Claims) > 0, r.Pod.Deleting}) {
				return fmt.Errorf("node %s has %+v for %+v", node, r, r.Pod)
			}
			indexed = append(indexed, r.Pod)
		}
	}
	for _, got := range [][]*Pod{indexed, slices.Collect(set.All())} {
		if len(got) != len(want) {
			return fmt.Errorf("got %d pods, want %d", len(got), len(want))
		}
		for key, pod := range want {
			if set.Get(key) != pod || !slices.Contains(got, pod) {
				return fmt.Errorf("pod %s is missing or outdated", key)
			}
		}
	}
	return nil
}
