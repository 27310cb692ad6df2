package main

import (
	"strings"

	"github.com/spf13/cobra"

	"unmoor.io/unmoor/internal/cli/restore"
)

func newRestoreCommand() *cobra.Command {
	flags := &changeFlags{}
	command := &cobra.Command{
		Use:   "restore [PV]",
		Short: "Put a replica back on its old volume, or list the old volumes",
		Long: `When Unmoor starts a replica on a new, empty volume, it keeps the old one. This puts the replica back on its
old volumes, restarts its pod and waits for it. The newer volumes are kept in turn.

It shows the changes and asks first. If it is interrupted, run it again.`,
		Example: `  # List the old volumes, their claims, and whether their nodes are back.
  unmoor restore

  # Put one back.
  unmoor restore pvc-3f1c9a52-7d04-4b6e-9c1a-5e8f2b7d6a90`,
		Args: arguments(0, 1, "at most one argument, the name of a PersistentVolume"),
		RunE: func(command *cobra.Command, args []string) error {
			if err := flags.validate(); err != nil {
				return err
			}
			config, live, err := flags.kubectl.connect()
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return restore.List(command.Context(), live, command.OutOrStdout())
			}
			view, err := readWholeView(command.Context(), live)
			if err != nil {
				return err
			}
			return restore.Run(command.Context(), restore.Options{
				Client: live, View: view, Volume: strings.TrimPrefix(args[0], "pv/"), Timeout: flags.timeout,
				Out: command.OutOrStdout(), Confirm: func() error { return flags.confirm(command, config.Host) },
			})
		},
	}
	flags.addFlags(command.Flags())
	return command
}
