package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newSnapshotCommand() *cobra.Command {
	var (
		kubectl kubectlFlags
		output  string
	)
	command := &cobra.Command{
		Use:   "snapshot",
		Short: "Print what decisions read of the cluster, for `explain -f`",
		Long:  "Print what decisions read of the whole cluster. It holds no environment values, commands, arguments or images.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if output != "yaml" && output != "json" {
				return fmt.Errorf("--output=%s: want yaml or json", output)
			}
			captured, err := kubectl.capture(command.Context())
			if err != nil {
				return err
			}
			printWarnings(command.ErrOrStderr(), captured.Warnings)
			if output == "json" {
				return captured.WriteJSON(command.OutOrStdout())
			}
			return captured.WriteYAML(command.OutOrStdout())
		},
	}
	command.Flags().StringVarP(&output, "output", "o", "yaml", "yaml or json")
	kubectl.addFlags(command.Flags())
	return command
}
