package main

import (
	"cmp"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"unmoor.io/unmoor/scaler"
)

// cloudFlags choose the pools and set the planner. Both run and explain have them, so that they agree.
type cloudFlags struct {
	options scaler.Options
}

func (f *cloudFlags) addFlags(set *pflag.FlagSet) {
	f.options = scaler.DefaultOptions()
	set.StringVar(&f.options.Provider, "cloud-provider", "", "The cloud to ask whether a lost node's machine is off, and for pools: aws or azure")
	section(set, poolChoice, f.addPoolFlags)
}

func (f *cloudFlags) addPoolFlags(set *pflag.FlagSet) {
	options, planner := &f.options, &f.options.Plan
	set.StringArrayVar(&options.AutoDiscovery, "node-group-auto-discovery", nil,
		"Find pools by tag: asg:tag=KEY[=VALUE],... on AWS, label:KEY=VALUE,... on Azure. Repeatable")
	set.StringArrayVar(&options.Nodes, "nodes", nil, "A pool and its limits, as MIN:MAX:NAME. Repeatable")

	set.IntVar(&planner.MaxNodesTotal, "max-nodes-total", planner.MaxNodesTotal, "Most nodes that the cluster is grown to; 0 means no limit")
	set.DurationVar(&planner.MaxNodeProvisionTime, "max-node-provision-time", planner.MaxNodeProvisionTime,
		"How long a new machine may take to join")
	set.Int32Var(&planner.ExpendablePriorityCutoff, "expendable-pods-priority-cutoff", planner.ExpendablePriorityCutoff,
		"No node is added for a pod whose priority is below this")
	set.StringArrayVar(&planner.StartupTaints, "startup-taint", planner.StartupTaints, "Key of a taint that new nodes have only while they start. Repeatable")
	set.StringArrayVar(&options.StatusTaints, "status-taint", nil, "Key of a taint that marks one node's condition, and that a new node will not have. Repeatable")
	set.StringVar(&planner.AutoscalerNamespace, "cluster-autoscaler-namespace", planner.AutoscalerNamespace,
		"Namespace of Cluster Autoscaler's priority and status ConfigMaps")
	set.StringArrayVar(&planner.SchedulerNames, "scheduler-name", nil, "Another scheduler that filters nodes as the default one does. Repeatable")
}

func (f *cloudFlags) namesPools() bool { return len(f.options.AutoDiscovery)+len(f.options.Nodes) > 0 }

func (f *cloudFlags) validatePlanner() error {
	o := &f.options.Plan
	return cmp.Or(
		atLeast("max-nodes-total", o.MaxNodesTotal, 0),
		check(o.MaxNodeProvisionTime > 0, "max-node-provision-time", o.MaxNodeProvisionTime, "more than 0"),
		check(len(validation.IsDNS1123Label(o.AutoscalerNamespace)) == 0, "cluster-autoscaler-namespace", o.AutoscalerNamespace, "the name of a namespace"),
	)
}
