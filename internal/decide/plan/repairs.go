package plan

import (
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// repairsByClaim leaves out tidying, which no pod waits for.
type repairsByClaim map[cluster.Key][]*pins.Repair

func indexRepairs(repairs []pins.Repair) repairsByClaim {
	byClaim := repairsByClaim{}
	for i := range repairs {
		if repair := &repairs[i]; !repair.Tidying {
			byClaim[repair.Claim] = append(byClaim[repair.Claim], repair)
		}
	}
	return byClaim
}

// awaited returns a repair that the pod needs and will get, or nil.
func (r repairsByClaim) awaited(pod *cluster.Pod) *pins.Repair { return r.first(pod, false) }

// reported returns a repair that the pod needs and Unmoor will not make, or nil.
func (r repairsByClaim) reported(pod *cluster.Pod) *pins.Repair { return r.first(pod, true) }

func (r repairsByClaim) first(pod *cluster.Pod, reported bool) *pins.Repair {
	for _, claim := range pod.Claims {
		for _, repair := range r[cluster.Key{Namespace: pod.Namespace, Name: claim.Name}] {
			if (repair.Action == pins.Report) == reported {
				return repair
			}
		}
	}
	return nil
}
