package plan

import (
	"cmp"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/plan/internal/simulate"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// scaleUps counts the planned nodes.
func scaleUps(c *state.Cluster, pods []simulate.Pod) (steps []ScaleUp, balancing []Balancing) {
	for _, pool := range c.Pools {
		wanted, needed := map[string]int32{}, int32(0)
		for _, t := range pool.Templates {
			step := ScaleUp{Pool: pool.Name, Zone: t.AskedZone()}
			for node := range t.Planned.Nodes() {
				step.Add++
				if slices.ContainsFunc(node.Pods, func(pod *state.Pod) bool { return !pods[pod.Index].AwaitsRepair }) {
					step.Ready++
				}
			}
			if step.Add > 0 {
				steps, wanted[step.Zone], needed = append(steps, step), step.Add, needed+step.Add
			}
		}
		if machines := clouds.MachinesFor(pool.Status, wanted); machines > needed {
			balancing = append(balancing, Balancing{Pool: pool.Name, Needed: needed, Machines: machines})
		}
	}
	slices.SortStableFunc(steps, func(a, b ScaleUp) int {
		return cmp.Or(strings.Compare(a.Pool, b.Pool), strings.Compare(a.Zone, b.Zone))
	})
	return steps, balancing
}
