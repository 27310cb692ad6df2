package main

import (
	"fmt"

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
	options, planner := &f.options, &f.options.Plan
	set.StringVar(&options.Provider, "cloud-provider", "", "aws or azure. It is asked whether the machines of lost nodes are off, and holds the pools")
	set.StringArrayVar(&options.AutoDiscovery, "node-group-auto-discovery", nil,
		"Find pools by tag: asg:tag=KEY[=VALUE],... on AWS, label:KEY=VALUE,... on Azure. Repeatable")
	set.StringArrayVar(&options.Nodes, "nodes", nil, "A pool and its limits, as MIN:MAX:NAME. Repeatable")

	set.IntVar(&planner.MaxNodesTotal, "max-nodes-total", planner.MaxNodesTotal, "Most nodes that the cluster is grown to; 0 means no limit")
	set.DurationVar(&planner.MaxNodeProvisionTime, "max-node-provision-time", planner.MaxNodeProvisionTime,
		"How long a new machine counts as on its way")
	set.Int32Var(&planner.ExpendablePriorityCutoff, "expendable-pods-priority-cutoff", planner.ExpendablePriorityCutoff,
		"No node is added for a pod whose priority is below this")
	set.StringArrayVar(&planner.StartupTaints, "startup-taint", planner.StartupTaints, "Key of a taint that new nodes have only while they start. Repeatable")
	set.StringArrayVar(&options.StatusTaints, "status-taint", nil, "Key of a taint that tells one node's condition, so that its pool's next node will not have it. Repeatable")
	set.StringVar(&planner.AutoscalerNamespace, "cluster-autoscaler-namespace", planner.AutoscalerNamespace,
		"Namespace of Cluster Autoscaler's priority and status ConfigMaps")
	set.StringArrayVar(&planner.SchedulerNames, "scheduler-name", nil, "A further scheduler that filters nodes as the default one does. Repeatable")
}

// validate accepts no pools at all; a command that needs them checks Provider.
func (f *cloudFlags) validate() error {
	if err := f.validatePlanner(); err != nil || f.options.Provider == "" && !f.namesPools() {
		return err
	}
	return f.options.CheckPools()
}

func (f *cloudFlags) namesPools() bool { return len(f.options.AutoDiscovery)+len(f.options.Nodes) > 0 }

func (f *cloudFlags) validatePlanner() error {
	options := &f.options
	switch {
	case options.Plan.MaxNodesTotal < 0:
		return fmt.Errorf("--max-nodes-total=%d: want 0 or more", options.Plan.MaxNodesTotal)
	case options.Plan.MaxNodeProvisionTime <= 0:
		return fmt.Errorf("--max-node-provision-time=%s: want more than 0", options.Plan.MaxNodeProvisionTime)
	case len(validation.IsDNS1123Label(options.Plan.AutoscalerNamespace)) > 0:
		return fmt.Errorf("--cluster-autoscaler-namespace=%s: want the name of a namespace", options.Plan.AutoscalerNamespace)
	}
	return nil
}
