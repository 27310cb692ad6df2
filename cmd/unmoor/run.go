package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/report/stuck"
	"unmoor.io/unmoor/internal/view/viewcache"
)

// flushTimeout follows shutdownTimeout, inside the 30 s that a pod gets by default.
const flushTimeout = 3 * time.Second

func newRunCommand() *cobra.Command {
	flags := &runFlags{}
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the controller, as the Helm chart does",
		Long: `Run the controller and its webhook, as the Helm chart does. By default it moves the pods and disks of a lost
node once no second writer is possible, and warns of other stuck pods. It starts a pod on an empty volume only
where a class or volume has unmoor.io/on-node-loss, and adds or removes nodes only with --scaler.

Few installations need more than the first group of flags. Many of Cluster Autoscaler's are accepted too.`,
		Example: `  # Try it from a workstation: log what would be done.
  unmoor run --dry-run --leader-elect=false --webhook-bind-address=0 --log-format=text

  # Ask AWS whether the machine of a silent node is off.
  unmoor run --cloud-provider=aws

  # Ask the cluster's autoscaler for a node in the zone of a waiting pod's disk.
  unmoor run --scaler=delegate`,
		// Cobra would stop at the first unknown flag.
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			accepted, err := parseRunFlags(command.Flags(), args)
			if help, _ := command.Flags().GetBool("help"); help {
				return pflag.ErrHelp
			}
			if err := cmp.Or(err, arguments(0, 0, "only flags")(command, command.Flags().Args()), flags.validate()); err != nil {
				return err
			}
			flags.startLogging()
			flags.logIdleFlags(log.Log, accepted)
			return flags.run(command.Context())
		},
	}
	flags.addFlags(command.Flags())
	return command
}

// logIdleFlags tells of the flags that were accepted and do nothing.
func (f *runFlags) logIdleFlags(logger logr.Logger, foreign []string) {
	if len(foreign) > 0 {
		logger.Info("Ignoring flags of Cluster Autoscaler that concern its logs, or ask for what Unmoor does anyway", "flags", strings.Join(foreign, " "))
	}
	if !f.scaler.ownsPools() && f.scaler.namesPools() {
		logger.Error(nil, "WARNING: the flags that name pools do nothing, and Unmoor will grow and shrink no pool. "+
			"Add --scaler=standalone in place of Cluster Autoscaler, or --scaler=companion beside it", "scaler", f.scaler.mode)
	}
}

// gcPercent trades CPU for a lower peak in memory. Repairs alone need the least CPU, and so trade more.
func (f *runFlags) gcPercent() int {
	if f.scaler.scope() == viewcache.ForRepairs {
		return 25
	}
	return 50
}

func (f *runFlags) run(ctx context.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(f.gcPercent())
	}
	// Writes that finish during shutdown still get their Events.
	lasting := context.WithoutCancel(ctx)
	p, err := f.newProcess(lasting)
	if err != nil {
		return err
	}
	in := namespaces{"own": f.namespace, "autoscaler": f.scaler.options.Plan.AutoscalerNamespace}
	if err := checkPermissions(ctx, p.manager.GetClient(), f.features(), in); err != nil {
		return err
	}
	for _, setup := range []func(process) error{f.setupView, f.setupRepairs, f.setupWebhook, f.setupScaler, f.setupFindings} {
		if err := setup(p); err != nil {
			return err
		}
	}

	log.Log.Info("Starting", "version", buildVersion(), "dryRun", f.dryRun)
	if err := p.tenure.run(ctx, p.manager.Start); err != nil {
		// After a lost lease, tasks may still be running, so the process ends at once.
		return fmt.Errorf("the controller stopped: %w", err)
	}
	flushing, cancel := context.WithTimeout(lasting, flushTimeout)
	defer cancel()
	if err := p.recorder.Flush(flushing); err != nil {
		log.Log.Info("Stopping with Events unwritten", "cause", err.Error())
	}
	return nil
}

// setupFindings has stuck pods warned of, by the settings of the repairs and the planner.
func (f *runFlags) setupFindings(p process) error {
	return stuck.Setup(p.manager, p.cache, p.recorder, stuck.Options{
		Options: findings.Options{Plan: f.scaler.options.Plan, OnlyClaimPods: f.scaler.scope() == viewcache.ForRepairs},
		Repairs: f.repairSettings(), OwnPools: f.scaler.ownsPools(),
	})
}
