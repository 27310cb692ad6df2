package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"unmoor.io/unmoor/internal/cli/explain"
	"unmoor.io/unmoor/internal/decide/forecast"
	"unmoor.io/unmoor/internal/decide/plan"
)

// errNeedsPerson ends the process with status 2, so that CI can tell it from a check that could not be made.
var errNeedsPerson = errors.New("--strict: a workload would stay down until someone acts")

func newCheckCommand() *cobra.Command {
	var (
		flags   sourceFlags
		lose    []string
		strict  bool
		options = plan.DefaultOptions()
	)
	command := &cobra.Command{
		Use:   "check",
		Short: "Say which workloads would survive the loss of a node or a zone",
		Long: `Say what each workload with a volume would go through if a machine died. It changes nothing.
Without --lose it tries every node, and shows each workload's worst.

  Recovers      It runs again by itself, with its data
  StartsEmpty   It runs again by itself, on a new volume
  NeedsNode     It waits for a node that the cluster does not have, which an autoscaler may add
  NeedsPerson   It stays down until someone acts

On a cloud, it assumes that the dead machine's Node is deleted, and elsewhere that the Node stays.
Times go by Kubernetes' default timers, and leave out the cloud's attach and the program's own start.`,
		Example: `  unmoor check
  unmoor check --lose zone/us-east-1a
  unmoor check -f cluster.yaml --strict -o json`,
		RunE: func(command *cobra.Command, args []string) error {
			if rest, err := flags.takeFiles(args); err != nil || len(rest) > 0 {
				return fmt.Errorf("%q: want only files after -f; to name a loss, use --lose node/NAME or --lose zone/NAME", args)
			}
			if err := flags.validate(); err != nil {
				return err
			}
			if len(lose) > 1 || slices.Contains(lose, "") {
				return errors.New("--lose: want one node/NAME or zone/NAME")
			}
			state, err := flags.read(command)
			if err != nil {
				return err
			}
			answer, err := explain.NewCheck(state.View(), append(lose, "")[0], options, state.Time)
			if err != nil {
				return err
			}
			if err = flags.write(command, answer.WriteText, answer.WriteJSON); err == nil && strict && len(answer.Rows) > 0 && answer.Rows[0].Outcome == forecast.NeedsPerson {
				return errNeedsPerson
			}
			return err
		},
	}
	set := command.Flags()
	set.StringArrayVar(&lose, "lose", nil, "What to lose: node/NAME or zone/NAME")
	set.BoolVar(&strict, "strict", false, "Exit with status 2 if any workload is NeedsPerson. NeedsNode passes, since an autoscaler or the cloud may add the node")
	set.StringArrayVar(&options.SchedulerNames, "scheduler-name", nil, "Another scheduler that filters nodes as the default one does. Repeatable")
	flags.addFlags(set)
	return command
}
