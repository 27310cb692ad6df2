package plugins

import (
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
)

// ReasonTooLarge is given for requests that do not fit.
const ReasonTooLarge = "TooLarge"

// nodeResourcesFit requires room for a pod's requests. The simulation itself keeps NodeInfo.Free, by which it indexes the nodes.
func nodeResourcesFit(pod *PodInfo, table *resources.Table) {
	key := make(intern.Key, 0, 16)
	for _, amount := range pod.Requests {
		key = key.Int(amount)
	}
	pod.require(&Constraint{
		Reason: ReasonTooLarge, key: key,
		Filter: func(at Candidate) bool {
			room := at.Node.Free
			if at.Preempting && at.Node.Preemptible != nil {
				room = slices.Clone(room)
				room.Add(at.Node.Preemptible, 1)
			}
			return room.Covers(pod.Requests)
		},
		Explain: func(at Candidate) string { return explainShortage(pod, at.Node, table) },
		Tag: func(at Candidate) (kind, name string) {
			if column := at.Node.Free.Lacks(pod.Requests); column > resources.Pods && at.Node.Allocatable[column] == 0 {
				name, _ = table.Requested(pod.Shape.Requests, column)
			}
			return "resources", name
		},
	})
}

func explainShortage(pod *PodInfo, node *NodeInfo, table *resources.Table) string {
	column := node.Free.Lacks(pod.Requests)
	if column <= resources.Pods {
		return "has no slot left for a pod"
	}
	name, wanted := table.Requested(pod.Shape.Requests, column)
	switch {
	case node.Object != nil:
		// The amount left is not given, since it changes with every pod that comes or goes.
		return "has less than the " + wanted + " " + name + " free that the pod requests"
	case node.Allocatable[column] == 0:
		return "has no " + name + ", and the pod requests " + wanted
	case node.Free[column] < node.Allocatable[column]:
		name += " left after DaemonSets"
	}
	return "has " + resources.Format(column, node.Free[column]) + " " + name + ", and the pod requests " + wanted
}
