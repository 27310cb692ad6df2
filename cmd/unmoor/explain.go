package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cli/explain"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler"
)

type explainFlags struct {
	sourceFlags
	namespace     string
	allNamespaces bool
	pools         cloudFlags
}

func newExplainCommand() *cobra.Command {
	flags := &explainFlags{}
	command := &cobra.Command{
		Use:   "explain [POD]",
		Short: "Say why pods are stuck, and what frees them",
		Long: `Say why pods are stuck, which object is at fault, and what to run. It changes nothing, and needs nothing
installed in the cluster. It exits 0 whenever it has an answer, even if pods are stuck.`,
		Example: `  # Every waiting pod, and the volumes that are at risk.
  unmoor explain

  # One pod.
  unmoor explain db-0 -n shop

  # Later or elsewhere, from a file.
  unmoor snapshot > cluster.yaml && unmoor explain -f cluster.yaml -o json`,
		RunE: flags.run,
	}
	set := command.Flags()
	set.StringVarP(&flags.namespace, "namespace", "n", "", "Show only this namespace")
	set.BoolVarP(&flags.allNamespaces, "all-namespaces", "A", false, "Show every namespace, which is also the default")
	flags.pools.addFlags(set)
	flags.addFlags(set)
	return command
}

func (f *explainFlags) run(command *cobra.Command, args []string) error {
	pod, err := f.takeFiles(args)
	if err != nil {
		return err
	}
	err = cmp.Or(f.validate(), f.pools.validatePlanner())
	if err == nil && f.pools.namesPools() {
		err = f.pools.options.CheckPools()
	}
	if err != nil {
		return err
	}
	if f.allNamespaces {
		f.namespace = ""
	}
	state, err := f.read(command)
	if err != nil {
		return err
	}
	view := state.View()
	answer, err := f.decide(command.Context(), view, state.Time)
	if err != nil {
		return err
	}
	printWarnings(command.ErrOrStderr(), answer.Warnings)
	if len(pod) > 0 {
		subject, err := explain.FindPod(view, f.namespace, pod[0])
		if err != nil {
			return err
		}
		answer = answer.ForPod(subject)
	} else if f.namespace != "" {
		answer = answer.ForNamespace(f.namespace)
	}
	return f.write(command, answer.WriteText, answer.WriteJSON)
}

// decide asks the cloud, if one was named, about the machines of lost nodes and the pools that were named.
func (f *explainFlags) decide(ctx context.Context, view *cluster.View, now time.Time) (explain.Answer, error) {
	options, cloud := f.pools.options, explain.Cloud{}
	if options.Provider != "" {
		read, err := scaler.NewPowerReader(ctx, options.Provider)
		if ids := explain.LostMachines(view, now); err == nil && ids != nil {
			cloud.Power, err = read(ctx, ids)
		}
		if err != nil {
			return explain.Answer{}, fmt.Errorf("ask the cloud about the machines of lost nodes: %w", err)
		}
	}
	if f.pools.namesPools() {
		pools, err := scaler.ReadPools(ctx, options, view)
		if err != nil {
			return explain.Answer{}, err
		}
		cloud.Pools = append([]*api.ScalingPool{}, pools...)
	}
	return explain.Decide(view, cloud, options.Plan, now), nil
}
