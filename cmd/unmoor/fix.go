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

	"unmoor.io/unmoor/internal/cli/fix"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/terminal"
	"unmoor.io/unmoor/internal/view/snapshot"
)

type fixFlags struct {
	changeFlags
	consent      fix.Consent
	machineIsOff bool
}

func newFixCommand() *cobra.Command {
	flags := &fixFlags{}
	command := &cobra.Command{
		Use:   "fix POD | node/NAME --machine-is-off",
		Short: "Free one pod, or those of a dead machine, and wait until they run",
		Long: "Free one pod, or those of a dead machine, and wait until they run. It shows the changes and asks first, and needs nothing installed. " +
			"If it is interrupted, run it again.",
		Example: `  unmoor fix db-0 -n shop
  unmoor fix cache-0 -n shop --give-up-data --yes
  unmoor fix node/worker-3 --machine-is-off`,
		Args: cobra.ExactArgs(1),
		RunE: flags.run,
	}
	set := command.Flags()
	set.StringVarP(&flags.kubectl.overrides.Context.Namespace, "namespace", "n", "", "The pod's namespace. Without it, that of the kubeconfig's context")
	set.BoolVar(&flags.consent.GiveUpData, "give-up-data", false, "Allow a new, empty claim in place of data that went with its node or its zone")
	set.BoolVar(&flags.consent.Unpin, "unpin", false, "Allow dropping a pin that Unmoor cannot prove needless, as an unknown driver's")
	set.BoolVar(&flags.consent.Detach, "detach", false, "Detach the pod's disks from a deleted Node although that may not cut its machine off. The machine must be off")
	set.BoolVar(&flags.machineIsOff, "machine-is-off", false, "Give your word that the machine of node/NAME is off, and so free its pods")
	flags.addFlags(set)
	return command
}

func (f *fixFlags) run(command *cobra.Command, arguments []string) error {
	node, err := f.nodeName(arguments[0])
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
		Config: config, Client: live, View: view, Pod: podKey(namespace, arguments[0]), Node: node, Consent: f.consent, Timeout: f.timeout,
		Out: command.OutOrStdout(), Confirm: func() error { return f.confirm(command, config.Host) },
	})
}

// nodeName returns "" if the argument names a pod. A pod in a namespace that is called node is named with -n.
func (f *fixFlags) nodeName(argument string) (string, error) {
	prefix, name, split := strings.Cut(argument, "/")
	switch isNode := split && slices.Contains([]string{"no", "node", "nodes"}, prefix); {
	case !isNode && f.machineIsOff:
		return "", fmt.Errorf("--machine-is-off is about a node, and %q names a pod: want node/NAME", argument)
	case !isNode:
		return "", nil
	case name == "":
		return "", fmt.Errorf("%q lacks the node's name", argument)
	case !f.machineIsOff:
		return "", fmt.Errorf("a node's pods are freed only on your word. If you know that its machine is off, run: %s. For a pod in namespace %s, run: %s",
			liveness.MachineIsOffCommand(name), prefix, terminal.Command("unmoor", "fix", name, "-n", prefix))
	case f.consent.Detach:
		return "", errors.New("--detach is for one pod. --machine-is-off detaches every disk of the node without it")
	}
	return name, nil
}

// podKey takes NAME, pod/NAME or NAMESPACE/NAME. Unlike explain, it searches no other namespace.
func podKey(namespace, argument string) cluster.Key {
	prefix, name, split := strings.Cut(argument, "/")
	switch {
	case !split:
		return cluster.Key{Namespace: namespace, Name: argument}
	case slices.Contains([]string{"po", "pod", "pods"}, prefix):
		return cluster.Key{Namespace: namespace, Name: name}
	}
	return cluster.Key{Namespace: prefix, Name: name}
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
