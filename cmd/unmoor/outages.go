package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"unmoor.io/unmoor/internal/cli/outages"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/view/snapshot"
)

type outagesFlags struct{ sourceFlags }

func newOutagesCommand() *cobra.Command {
	flags := &outagesFlags{}
	command := &cobra.Command{
		Use:   "outages [NODE]",
		Short: "List the nodes that were lost, or show what happened to one",
		Long: `List the nodes that were lost. With NODE, show a timeline: the evidence, each wait and action, each pod's
downtime, and any data that was given up, with the way back. It changes nothing.`,
		Example: `  unmoor outages
  unmoor outages worker-2
  kubectl get nodeoutages,volumerepairs,pv -o yaml > night.yaml && unmoor outages -f night.yaml -o json`,
		RunE: flags.run,
	}
	flags.addFlags(command.Flags())
	return command
}

func (f *outagesFlags) run(command *cobra.Command, args []string) error {
	node, err := f.takeNode(args)
	if err = cmp.Or(err, f.validate()); err != nil {
		return err
	}
	view, now, err := f.readOutages(command)
	if err != nil {
		return err
	}
	switch found, out := outages.Of(view, node, now), command.OutOrStdout(); {
	case node != "" && len(found) == 0:
		return fmt.Errorf("no outage of node %s is recorded. `unmoor outages` lists those that are", node)
	case f.output == "json":
		return outages.WriteJSON(out, found)
	case node == "":
		return outages.WriteList(out, found)
	default:
		return outages.WriteTimelines(out, found)
	}
}

// takeNode adds to -f the arguments that name files, as those of `-f dump/*` do. A plain word is a node, though a bundle may have a folder of that name.
func (f *outagesFlags) takeNode(args []string) (node string, _ error) {
	for _, arg := range args {
		kind, name, qualified := strings.Cut(arg, "/")
		switch {
		case len(f.files) > 0 && strings.ContainsAny(arg, "./") && namesFile(arg):
			f.files = append(f.files, arg)
		case qualified && name != "" && node == "" && slices.Contains([]string{"no", "node", "nodes", "nodeoutage", "nodeoutages", "nodeoutage.unmoor.io"}, kind):
			node = name
		case qualified || node != "" || arg == "":
			return "", fmt.Errorf("%q: want one node at most, as NAME or node/NAME", arg)
		default:
			node = arg
		}
	}
	return node, nil
}

func (f *outagesFlags) readOutages(command *cobra.Command) (_ *cluster.View, now time.Time, _ error) {
	if len(f.files) > 0 {
		state, err := snapshot.ReadObjects(f.files, command.InOrStdin())
		if err != nil {
			return nil, now, err
		}
		printWarnings(command.ErrOrStderr(), state.Warnings)
		return state.View(), state.Time, nil
	}
	_, live, err := f.kubectl.connect()
	if err != nil {
		return nil, now, err
	}
	view, warnings, err := outages.Read(command.Context(), live)
	printWarnings(command.ErrOrStderr(), warnings)
	return view, time.Now(), err
}
