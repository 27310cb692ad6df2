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
		Short: "Print the cluster's state, to explain it later or to report a bug",
		Long: `Print the cluster's nodes, pods, volumes and related objects, cut down to the fields that Unmoor reads.
It holds names, labels and Events, but no Secrets, environment values, commands, arguments or images.`,
		Example: `  unmoor snapshot > cluster.yaml
  unmoor explain -f cluster.yaml`,
		Args: arguments(0, 0, "no argument"),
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
	command.Flags().StringVarP(&output, "output", "o", "yaml", "Format: yaml or json")
	kubectl.addFlags(command.Flags())
	return command
}
