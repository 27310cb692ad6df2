package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/events"
)

// gcPercent trades CPU, of which the process needs little, for a lower peak in memory.
const gcPercent = 50

// part is a piece of `unmoor run` with flags of its own.
type part interface {
	addFlags(*pflag.FlagSet)
	// validate runs before anything is contacted.
	validate(*runFlags) error
	setup(*process) error
}

// process is what the parts share.
type process struct {
	ctx      context.Context
	flags    *runFlags
	manager  manager.Manager
	cache    *cluster.Cache
	recorder *events.Recorder
	// certificate is the webhook server's. A part sets it.
	certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// rights are checked before anything starts.
	rights []right
}

func newRunCommand() *cobra.Command {
	flags := &runFlags{}
	parts := []part{
		&viewPart{},
		&certsPart{},
		&repairsPart{},
		&scalerPart{},
	}
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the webhook, the repair controller and, if asked, the scaler",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := flags.validate(); err != nil {
				return err
			}
			for _, part := range parts {
				if err := part.validate(flags); err != nil {
					return err
				}
			}
			return run(command.Context(), flags, parts)
		},
	}
	command.SetFlagErrorFunc(explainForeignFlag)
	flags.addFlags(command.Flags())
	for _, part := range parts {
		part.addFlags(command.Flags())
	}
	return command
}

func run(ctx context.Context, flags *runFlags, parts []part) error {
	flags.startLogging()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	p, err := newProcess(ctx, flags)
	if err != nil {
		return err
	}
	if err := checkCRDs(p.manager.GetRESTMapper(), flags.scope); err != nil {
		return err
	}
	for _, part := range parts {
		if err := part.setup(p); err != nil {
			return err
		}
	}
	if err := checkRights(ctx, p.manager.GetClient(), p.rights); err != nil {
		return err
	}
	log.Log.Info("Starting", "version", buildVersion(), "dryRun", flags.dryRun)
	if err := p.manager.Start(ctx); err != nil {
		return fmt.Errorf("stopped: %w", err)
	}
	return nil
}
