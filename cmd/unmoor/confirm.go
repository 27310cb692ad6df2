package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"unmoor.io/unmoor/internal/terminal"
)

// changeFlags are those of a command that changes the cluster from a workstation.
type changeFlags struct {
	kubectl kubectlFlags
	yes     bool
	timeout time.Duration
}

func (f *changeFlags) addFlags(set *pflag.FlagSet) {
	set.BoolVarP(&f.yes, "yes", "y", false, "Make the changes without asking")
	set.DurationVar(&f.timeout, "timeout", 10*time.Minute, "How long to wait. After that, run the same command to go on")
	f.kubectl.addFlags(set)
}

func (f *changeFlags) validate() error {
	return check(f.timeout > 0, "timeout", f.timeout, "more than 0")
}

// confirm names the cluster, and returns nil if the person agrees. A pipe cannot agree, whatever it sends.
func (f *changeFlags) confirm(command *cobra.Command, server string) error {
	kubeconfig, err := f.kubectl.clientConfig().RawConfig()
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	if name := cmp.Or(f.kubectl.overrides.CurrentContext, kubeconfig.CurrentContext); name != "" {
		server = fmt.Sprintf("context %s, at %s", name, server)
	}
	fmt.Fprintln(command.OutOrStdout(), "Cluster:", terminal.Line(server))
	if f.yes {
		return nil
	}
	in, isFile := command.InOrStdin().(*os.File)
	if !isFile || !term.IsTerminal(int(in.Fd())) {
		return errors.New("nothing was changed: there is no terminal to ask on. Pass --yes")
	}
	fmt.Fprint(command.ErrOrStderr(), "Go ahead? [y/N] ")
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-command.Context().Done():
	}
	return errors.New("nothing was changed")
}
