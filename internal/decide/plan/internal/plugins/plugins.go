// Package plugins has the constraints on where a pod may run. Each file is named after the filter plugin of
// kube-scheduler that it models, and has that constraint's key, filter, update and explanation.
package plugins

import (
	"slices"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/topology"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// Input is what the plugins are made from.
type Input struct {
	View      *cluster.View
	Selectors *nodematch.Registry
	Resources *resources.Table
	Claims    *volumes.Claims
	// ToPlace are the pods that will be asked for their constraints, and Others all the rest.
	ToPlace, Others []*framework.PodInfo
	Warn            func(string)
}

// New returns the checklist that a node must pass. Its Fixed constraints are checked first, and then the
// others, each in this order. The further a node gets, the better its refusal explains a blocked pod.
func New(in Input) []framework.Plugin {
	parser, domains := topology.NewParser(in.View.Namespaces, in.Warn), topology.NewRegistry(in.Selectors)
	return []framework.Plugin{
		nodeAffinity{in.Selectors},
		taintToleration{in.Selectors},
		nodeDeclaredFeatures{in.Selectors},
		nodeResourcesFit{in.Resources},
		&nodePorts{holders: holders{}},
		newVolumeRestrictions(),
		newNodeVolumeLimits(in.View, in.Claims, in.Selectors),
		volumeBinding{},
		volumeZone{in.Selectors},
		newPodTopologySpread(in.Selectors, parser, domains),
		newInterPodAffinity(in, parser, domains),
	}
}

// nodeUsage is a Usage that bears only on the pod's own node.
type nodeUsage func(node *framework.NodeInfo, delta int32)

func (nodeUsage) Traits() framework.UsageTraits                  { return framework.UsageTraits{} }
func (nodeUsage) AppendKey(key intern.Key) intern.Key            { return key }
func (nodeUsage) DependsOnZone(*framework.NodeInfo) bool         { return false }
func (u nodeUsage) Update(node *framework.NodeInfo, delta int32) { u(node, delta) }

// adjust adds the item to the list or, with a delta of -1, removes it once.
func adjust[T comparable](list []T, item T, delta int32) []T {
	if delta > 0 {
		return append(list, item)
	}
	i := slices.Index(list, item)
	return slices.Delete(list, i, i+1)
}
