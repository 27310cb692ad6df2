package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cli/explain"
	"unmoor.io/unmoor/internal/cli/fix"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/view/snapshot"
)

type fixFlags struct {
	changeFlags
	consent fix.Consent
}

func newFixCommand() *cobra.Command {
	flags := &fixFlags{}
	command := &cobra.Command{
		Use:   "fix POD | node/NAME --machine-is-off",
		Short: "Get a stuck pod, or those of a dead machine, running again",
		Long: `Get a stuck pod, or those of a dead machine, running again. It shows the changes, asks, makes them and waits
for the pods. It works without the controller, and then adds the two CRDs in which it records its work.
If it is interrupted, run it again. Whatever could lose data needs a flag, which it names when that is so.`,
		Example: `  # Do what is safe.
  unmoor fix db-0 -n shop

  # The machine is off, and its pods stay Terminating.
  unmoor fix node/worker-3 --machine-is-off

  # That node is back, and no controller has removed its out-of-service taint.
  unmoor fix node/worker-3

  # The data was on the lost node: start this replica on a new, empty volume.
  unmoor fix kafka-2 -n shop --give-up-data`,
		Args: arguments(1, 1, "one argument, POD or node/NAME"),
		RunE: flags.run,
	}
	set := command.Flags()
	set.StringVarP(&flags.kubectl.overrides.Context.Namespace, "namespace", "n", "", "The pod's namespace. Without it, that of the kubeconfig's context")
	set.BoolVar(&flags.consent.GiveUpData, "give-up-data", false, "Start the pod on a new, empty volume if its node or zone is lost. The old volume is kept")
	set.BoolVar(&flags.consent.Unpin, "unpin", false, "Remove the lost node from a volume's node affinity. You must know that other nodes can reach the data, and that the old one no longer writes")
	set.BoolVar(&flags.consent.Detach, "detach", false, "Detach the pod's disks from a deleted Node. You must know that its machine is off")
	set.BoolVar(&flags.consent.MachineIsOff, "machine-is-off", false, "Confirm that the machine of node/NAME is off, so that its pods can move. If it runs, two pods may write to one volume")
	flags.addFlags(set)
	return command
}

func (f *fixFlags) run(command *cobra.Command, args []string) error {
	node, err := f.nodeName(args[0])
	if err = errors.Join(err, f.validate()); err != nil {
		return err
	}
	// A decision must be taken back also when the terminal closes, or Ctrl-C ends the reader of a pipe.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := command.Context(), func() {}
	if !signal.Ignored(syscall.SIGHUP) {
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	defer stop()
	command.SetContext(ctx)
	config, live, err := f.kubectl.connect()
	if err != nil {
		return err
	}
	namespace, _, err := f.kubectl.clientConfig().Namespace()
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	view, err := readWholeView(ctx, live)
	if err != nil {
		return err
	}
	return fix.Run(ctx, fix.Options{
		Config: config, Client: live, View: view, Pod: explain.PodKey(namespace, args[0]), Node: node, Consent: f.consent, Timeout: f.timeout,
		Out: command.OutOrStdout(), Confirm: func() error { return f.confirm(command, config.Host) },
	})
}

// nodeName returns "" if the argument names a pod. A pod in a namespace that is called node is named with -n.
func (f *fixFlags) nodeName(argument string) (string, error) {
	prefix, name, split := strings.Cut(argument, "/")
	switch isNode := split && slices.Contains([]string{"no", "node", "nodes"}, prefix); {
	case !isNode && f.consent.MachineIsOff:
		return "", fmt.Errorf("--machine-is-off is about a node, and %q names a pod: want node/NAME", argument)
	case !isNode:
		return "", nil
	case name == "":
		return "", fmt.Errorf("%q lacks the node's name", argument)
	case f.consent.Detach:
		return "", errors.New("--detach is for one pod. --machine-is-off detaches every disk of the node without it")
	}
	return name, nil
}

// readWholeView fails where explain only warns: no change may rest on half a picture.
func readWholeView(ctx context.Context, reader client.Reader) (*cluster.View, error) {
	captured, err := snapshot.Capture(ctx, reader, time.Now())
	if err != nil {
		return nil, err
	}
	if len(captured.Warnings) > 0 {
		return nil, errors.New("nothing was changed: " + captured.Warnings[0])
	}
	return captured.View(), nil
}
