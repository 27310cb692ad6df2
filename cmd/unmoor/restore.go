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
		Short: "Put a kept volume back under its claim, or list the kept volumes",
		Long: "Put a volume that was kept when its claim was given up back under that claim, with the other volumes of its replica, and wait for the pod. " +
			"The newer volumes are kept in turn. " +
			"It shows the changes and asks first. If it is interrupted, run it again. Without PV, it lists the kept volumes.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			if err := flags.validate(); err != nil {
				return err
			}
			config, live, err := flags.kubectl.connect()
			if err != nil {
				return err
			}
			if len(arguments) == 0 {
				return restore.List(command.Context(), live, command.OutOrStdout())
			}
			view, err := readWholeView(command.Context(), live)
			if err != nil {
				return err
			}
			return restore.Run(command.Context(), restore.Options{
				Client: live, View: view, Volume: strings.TrimPrefix(arguments[0], "pv/"), Timeout: flags.timeout,
				Out: command.OutOrStdout(), Confirm: func() error { return flags.confirm(command, config.Host) },
			})
		},
	}
	flags.addFlags(command.Flags())
	return command
}
