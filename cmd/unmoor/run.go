package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/viewcache"
)

// flushTimeout follows shutdownTimeout, inside the 30 s that a pod gets by default.
const flushTimeout = 3 * time.Second

// part is a piece of `unmoor run` with flags of its own. It may read other parts, and changes none.
type part interface {
	addFlags(*pflag.FlagSet)
	// validate runs before anything is contacted.
	validate() error
	// features decide which permissions the part needs.
	features() features
	setup(process) error
}

// runParts are all the parts, and those that the process is made from.
type runParts struct {
	common   *runFlags
	webhook  *webhookPart
	scaler   *scalerPart
	findings *findingsPart
	all      []part
}

func newRunParts() runParts {
	common := &runFlags{}
	repairs := &repairsPart{common: common}
	webhook := &webhookPart{common: common, repairs: repairs}
	scaler := &scalerPart{common: common, repairs: repairs}
	repairs.scaler = scaler
	findings := &findingsPart{common: common, repairs: repairs, scaler: scaler}
	return runParts{common: common, webhook: webhook, scaler: scaler, findings: findings, all: []part{
		common,
		repairs,
		webhook,
		scaler,
		&delegatePart{common: common, repairs: repairs, scaler: scaler},
		findings,
	}}
}

func newRunCommand() *cobra.Command {
	parts := newRunParts()
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the webhook, the repair controller and, if asked, the scaler",
		// Cobra would stop at the first unknown flag.
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			accepted, err := parseRunFlags(command.Flags(), args)
			if help, _ := command.Flags().GetBool("help"); help {
				return pflag.ErrHelp
			}
			if err := cmp.Or(err, cobra.NoArgs(command, command.Flags().Args()), parts.validate()); err != nil {
				return err
			}
			parts.common.startLogging()
			parts.logIdleFlags(log.Log, accepted)
			return parts.run(command.Context())
		},
	}
	parts.addFlags(command.Flags())
	return command
}

func (r runParts) addFlags(set *pflag.FlagSet) {
	for _, part := range r.all {
		part.addFlags(set)
	}
}

func (r runParts) validate() error {
	for _, part := range r.all {
		if err := part.validate(); err != nil {
			return err
		}
	}
	return nil
}

func (r runParts) features() features {
	all := features{}
	for _, part := range r.all {
		maps.Copy(all, part.features())
	}
	return all
}

// logIdleFlags tells of the flags that were accepted and do nothing.
func (r runParts) logIdleFlags(logger logr.Logger, foreign []string) {
	if len(foreign) > 0 {
		logger.Info("Ignoring flags of Cluster Autoscaler that concern its logs, or ask for what Unmoor does anyway", "flags", strings.Join(foreign, " "))
	}
	if !r.scaler.ownsPools() && r.scaler.namesPools() {
		logger.Error(nil, "WARNING: the flags that name pools do nothing, and Unmoor will grow and shrink no pool. "+
			"Add --scaler=standalone in place of Cluster Autoscaler, or --scaler=companion beside it", "scaler", r.scaler.mode)
	}
}

// gcPercent trades CPU for a lower peak in memory. Repairs alone need the least CPU, and so trade more.
func (r runParts) gcPercent() int {
	if r.scaler.scope() == viewcache.ForRepairs {
		return 25
	}
	return 50
}

func (r runParts) run(ctx context.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(r.gcPercent())
	}
	// Writes that finish during shutdown still get their Events.
	lasting := context.WithoutCancel(ctx)
	p, err := newProcess(lasting, r.common, r.scaler.scope(), r.webhook.server(), r.findings.leaseLabels())
	if err != nil {
		return err
	}
	in := namespaces{"own": r.common.namespace, "autoscaler": r.scaler.options.Plan.AutoscalerNamespace}
	if err := checkPermissions(ctx, p.manager.GetClient(), r.features(), in); err != nil {
		return err
	}
	for _, part := range r.all {
		if err := part.setup(p); err != nil {
			return err
		}
	}
	log.Log.Info("Starting", "version", buildVersion(), "dryRun", r.common.dryRun)
	if err := p.tenure.run(ctx, p.manager.Start); err != nil {
		// After a lost lease, tasks may still be running, so the process ends at once.
		return fmt.Errorf("stopped: %w", err)
	}
	flushing, cancel := context.WithTimeout(lasting, flushTimeout)
	defer cancel()
	if err := p.recorder.Flush(flushing); err != nil {
		log.Log.Info("Stopping with Events unwritten", "cause", err.Error())
	}
	return nil
}
