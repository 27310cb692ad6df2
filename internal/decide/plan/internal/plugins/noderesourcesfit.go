package plugins

import (
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
)

// ReasonTooLarge is given for requests that do not fit.
const ReasonTooLarge = "TooLarge"

// nodeResourcesFit requires room for a pod's requests.
type nodeResourcesFit struct{ table *resources.Table }

func (p nodeResourcesFit) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	return append(list, &requestsFit{pod, p.table})
}

// Usage is nil because the simulation itself keeps NodeInfo.Free, by which it indexes the nodes.
func (nodeResourcesFit) Usage(*framework.PodInfo) framework.Usage { return nil }

type requestsFit struct {
	pod   *framework.PodInfo
	table *resources.Table
}

func (c *requestsFit) Traits() framework.Traits { return framework.Traits{Reason: ReasonTooLarge} }

func (c *requestsFit) AppendKey(key intern.Key) intern.Key {
	for _, amount := range c.pod.Requests {
		key = key.Int(amount)
	}
	return key
}

func (c *requestsFit) Filter(at framework.Candidate) bool {
	room := at.Node.Free
	if at.Preempting && at.Node.Preemptible != nil {
		room = slices.Clone(room)
		room.Add(at.Node.Preemptible, 1)
	}
	return room.Covers(c.pod.Requests)
}

func (c *requestsFit) Explain(at framework.Candidate) string {
	node := at.Node
	column := node.Free.Lacks(c.pod.Requests)
	if column <= resources.Pods {
		return "has no slot left for a pod"
	}
	resource, wanted := c.table.Requested(c.pod.Shape.Requests, column)
	name := string(resource)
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

func (c *requestsFit) Tag(at framework.Candidate) (kind, name string) {
	if column := at.Node.Free.Lacks(c.pod.Requests); column > resources.Pods && at.Node.Allocatable[column] == 0 {
		resource, _ := c.table.Requested(c.pod.Shape.Requests, column)
		name = string(resource)
	}
	return "resources", name
}
