package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The sections of a command's flags.
const (
	mainFlags      = "Flags"
	repairTuning   = "Repair flags"
	processTuning  = "Process and webhook flags"
	poolChoice     = "Pool and planning flags"
	scaleUpTuning  = "Scaler flags"
	scaleDownFlags = "Scale-down flags, for --scaler=standalone"
	clusterChoice  = "kubectl's flags"
)

const (
	sectionKey = "section"
	helpWidth  = 130
)

// section puts the flags that add defines under a title, but for those that a section within has taken.
func section(set *pflag.FlagSet, title string, add func(*pflag.FlagSet)) {
	added := pflag.NewFlagSet(title, pflag.ContinueOnError)
	add(added)
	added.VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[sectionKey] == nil {
			_ = added.SetAnnotation(flag.Name, sectionKey, []string{title})
		}
	})
	set.AddFlagSet(added)
}

// showFirst moves flags to the first section.
func showFirst(set *pflag.FlagSet, names ...string) {
	for _, name := range names {
		delete(set.Lookup(name).Annotations, sectionKey)
	}
}

// printUsage is cobra's usage with the flags in sections. test/reference reads it.
func printUsage(command *cobra.Command) error {
	var text strings.Builder
	if command.HasAvailableSubCommands() {
		fmt.Fprintf(&text, "Usage:\n  %s COMMAND [--help]\n\nCommands:\n", command.CommandPath())
	} else {
		fmt.Fprintf(&text, "Usage:\n  %s\n", command.UseLine())
	}
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() {
			fmt.Fprintf(&text, "  %-12s%s\n", child.Name(), child.Short)
		}
	}
	if command.HasExample() {
		fmt.Fprintf(&text, "\nExamples:\n%s\n", strings.ReplaceAll(command.Example, " "+command.Root().Name()+" ", " "+command.Root().DisplayName()+" "))
	}
	for _, title := range []string{mainFlags, repairTuning, processTuning, poolChoice, scaleUpTuning, scaleDownFlags, clusterChoice} {
		flags := pflag.NewFlagSet(title, pflag.ContinueOnError)
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if append(flag.Annotations[sectionKey], mainFlags)[0] == title && flag.Name != "help" {
				flags.AddFlag(flag)
			}
		})
		if flags.HasAvailableFlags() {
			fmt.Fprintf(&text, "\n%s:\n%s", title, flags.FlagUsagesWrapped(helpWidth))
		}
	}
	_, err := io.WriteString(command.OutOrStderr(), text.String())
	return err
}

// arguments names what the command takes, where cobra would only count.
func arguments(least, most int, want string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("%s takes %s, and got %q. See `%s --help`", command.Name(), want, args, command.CommandPath())
		}
		return nil
	}
}
