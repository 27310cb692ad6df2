// Command unmoor frees pods whose volumes are tied to a node that is gone, and grows the pool that can run them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"unmoor.io/unmoor/internal/terminal"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := newRootCommand(os.Args[0]).ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "unmoor:", terminal.Line(err.Error()))
		if errors.Is(err, errNeedsPerson) {
			os.Exit(2)
		}
		os.Exit(1)
	}
}

func newRootCommand(program string) *cobra.Command {
	root := &cobra.Command{
		Use:   "unmoor",
		Short: "Get pods running again whose volumes are tied to a lost node",
		Long: `Unmoor gets pods running again whose volumes are tied to a dead or deleted node: those that stay Pending
with "volume node affinity conflict", stay Terminating, or wait on a "Multi-Attach error".`,
		Example: `  # Why is it stuck? This changes nothing.
  unmoor explain db-0 -n shop

  # Show what would free it, ask, and do it.
  unmoor fix db-0 -n shop`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl unmoor"}
	}
	root.SetUsageFunc(printUsage)
	root.AddCommand(newRunCommand(), newCheckCommand(), newExplainCommand(), newOutagesCommand(), newFixCommand(), newRestoreCommand(), newSnapshotCommand(), newVersionCommand())
	return root
}
