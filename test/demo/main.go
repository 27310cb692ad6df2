// Command demo shows stuck pods on two lab clusters, starts Unmoor as each needs it, and tells what happens. It is `make demo`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"unmoor.io/unmoor/test/e2e/stories"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
)

// cluster is one cloud's share of the demo.
type cluster struct {
	*stories.Cluster
	cloud string
	// unmoor and scenes are those of the latest part that was played here.
	unmoor *lab.Unmoor
	scenes []*stories.Scene
}

type demo struct {
	clusters []*cluster
	screen   *screen
	// counters adds up unmoor_repairs_total, by series.
	counters map[string]float64
}

func main() {
	keep := flag.Bool("keep", false, "Keep the clusters and Unmoor running afterwards, until Ctrl-C")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if err := run(ctx, *keep); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted; everything it started has been stopped")
		}
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) error {
	d := &demo{screen: newScreen(os.Stdout), counters: map[string]float64{}}
	defer d.stop()
	if err := d.start(ctx); err != nil {
		return err
	}
	err := d.playAll(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		d.showLogs()
	}
	if keep {
		d.showAccess()
		<-ctx.Done()
	}
	return err
}

func (d *demo) start(ctx context.Context) error {
	if _, err := binaries.Unmoor(); err != nil {
		return err
	}
	d.screen.line("Starting two clusters on loopback (about 20 s): real Kubernetes and CSI sidecars; simulated clouds, nodes and disks.")
	d.screen.line("Unmoor's graces and Kubernetes' periodic checks are cut to seconds. docs/performance.md has the times with defaults.")
	for _, cloud := range stories.Clouds {
		d.clusters = append(d.clusters, &cluster{cloud: cloud})
	}
	return stories.Each(d.clusters, func(c *cluster) (err error) {
		c.Cluster, err = stories.Start(ctx, c.cloud)
		return err
	})
}

func (d *demo) playAll(ctx context.Context) error {
	shop, err := d.predict(ctx)
	if err != nil {
		return err
	}
	for i, part := range stories.Parts {
		d.screen.heading(fmt.Sprintf("%d. %s", i+1, part.Title))
		if err := d.play(ctx, part); err != nil {
			return err
		}
	}
	if err := d.showTotals(); err != nil {
		return err
	}
	return d.lookBack(ctx, shop)
}

func (d *demo) stop() {
	for _, c := range d.clusters {
		if c.Cluster != nil {
			c.Stop()
		}
	}
}

func (d *demo) showLogs() {
	for _, c := range d.clusters {
		if c.unmoor != nil {
			d.screen.heading("The end of Unmoor's log on " + c.cloud)
			d.screen.line(c.unmoor.Tail(20))
		}
	}
}

func (d *demo) showAccess() {
	d.screen.heading("The clusters are still up. Ctrl-C stops them")
	for _, c := range d.clusters {
		d.screen.line(fmt.Sprintf("export KUBECONFIG=%s   # %s", c.Lab.Kubeconfig, c.cloud))
		if c.unmoor != nil {
			d.screen.line(fmt.Sprintf("  # log: %s   metrics: http://%s/metrics", c.unmoor.LogPath, c.unmoor.MetricsAddress))
		}
	}
	d.screen.line("\nTry:  kubectl get nodeoutages,scalingpools,volumerepairs\n      kubectl -n ten-apart scale deployment web --replicas=25   # on aws\n      bin/unmoor explain")
}
