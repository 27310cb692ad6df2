// Command demo shows stuck pods on two lab clusters, starts Unmoor, and tells what happens. It is `make demo`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"unmoor.io/unmoor/test/e2e/stories"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
)

// stuckFor is how long the pods get to come free without Unmoor.
const stuckFor = 5 * time.Second

// cluster is one cloud's share of the demo.
type cluster struct {
	*stories.Cluster
	cloud  string
	unmoor *lab.Unmoor
}

type demo struct {
	clusters []*cluster
	scenes   []*stories.Scene
	screen   *screen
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
	d := &demo{screen: newScreen(os.Stdout)}
	defer d.stop()
	if err := d.start(ctx); err != nil {
		return err
	}
	if err := d.showStuckPods(ctx); err != nil {
		return err
	}
	err := d.showUnmoorAtWork(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err = errors.Join(err, d.showResults(ctx)); err != nil {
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
	d.screen.line("Starting two clusters on loopback (about 20 s): real Kubernetes; simulated clouds, nodes and disks.")
	for _, cloud := range stories.Clouds {
		d.clusters = append(d.clusters, &cluster{cloud: cloud})
	}
	return stories.Each(d.clusters, func(c *cluster) (err error) {
		c.Cluster, err = stories.Start(ctx, c.cloud)
		return err
	})
}

func (d *demo) stop() {
	for _, c := range d.clusters {
		if c.Cluster != nil {
			c.Stop()
		}
	}
}

func (d *demo) showStuckPods(ctx context.Context) error {
	d.screen.heading("1. Without Unmoor")
	for _, c := range d.clusters {
		d.scenes = append(d.scenes, c.Scenes...)
	}
	if err := stories.Each(d.scenes, func(scene *stories.Scene) error { return scene.Stage(ctx) }); err != nil {
		return err
	}
	if err := stories.Each(d.scenes, func(scene *stories.Scene) error { return scene.StaysStuck(ctx, stuckFor) }); err != nil {
		return err
	}
	for _, scene := range d.scenes {
		d.screen.wrapped(fmt.Sprintf("%-12s %-6s", scene.Name, scene.Cloud.Name()), scene.Problem+".")
		d.screen.wrapped(fmt.Sprintf("%19s", ""), fmt.Sprintf("Pending after %s: %s", stuckFor, describePods(scene.Stuck)))
	}
	return nil
}

func (d *demo) showUnmoorAtWork(ctx context.Context) error {
	d.screen.heading("2. Unmoor starts")
	teller := newNarrator(d.screen)
	err := stories.Each(d.clusters, func(c *cluster) (err error) {
		if c.unmoor, err = c.Lab.StartUnmoor(ctx, c.Unmoor()); err != nil {
			return err
		}
		return c.unmoor.AwaitReady(ctx)
	})
	if err != nil {
		return err
	}
	following, stop := context.WithCancel(ctx)
	var followers sync.WaitGroup
	defer followers.Wait()
	defer stop()
	followers.Go(func() { teller.follow(following, d.clusters) })
	err = stories.Each(d.scenes, func(scene *stories.Scene) error {
		command, err := scene.Operate(ctx)
		if err != nil {
			return err
		}
		if command != "" {
			teller.tell(ctx, d.clusters, scene, "operator: "+command)
		}
		if err := scene.AwaitRunning(ctx); err != nil {
			return err
		}
		teller.tell(ctx, d.clusters, scene, "Running: "+describePods(scene.Stuck))
		return nil
	})
	if err != nil {
		return err
	}
	// A release is over, and counted, only once Unmoor has seen its pod Ready.
	return stories.Each(d.clusters, func(c *cluster) error {
		return lab.Await(ctx, lab.Patience, func() error { return c.Lab.RepairsFinished(ctx) })
	})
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
	d.screen.line("\nTry:  kubectl get scalingpools,volumerepairs\n      kubectl -n ten-apart scale deployment web --replicas=25   # on aws\n      bin/unmoor explain")
}
