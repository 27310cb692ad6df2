//go:build linux

// Command bench times a failover on real nodes, and prints the seconds as JSON for `make bench`.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/nodes"
)

const (
	zone          = "us-east-1a"
	patience      = 10 * time.Minute
	failoverAfter = time.Minute
)

// loss is what befalls each run's node.
type loss struct {
	// silentFirst has all the machines off, and their Nodes silent, before the first run.
	silentFirst bool
	// begin returns the time from which the run counts.
	begin func(context.Context, *nodes.Cluster, *nodes.Node, *nodes.Writer) (time.Time, error)
}

var losses = map[string]loss{
	"deleted-node": {true, func(ctx context.Context, _ *nodes.Cluster, home *nodes.Node, _ *nodes.Writer) (time.Time, error) {
		return time.Now(), home.Delete(ctx)
	}},
	"shutdown-taint": {true, func(ctx context.Context, cluster *nodes.Cluster, home *nodes.Node, _ *nodes.Writer) (time.Time, error) {
		return time.Now(), cluster.Taint(ctx, home.Name, lab.ShutdownTaint)
	}},
	"failover-after": {false, func(ctx context.Context, _ *nodes.Cluster, home *nodes.Node, writer *nodes.Writer) (time.Time, error) {
		if err := errors.Join(home.PowerOff(), writer.FailOverAfter(ctx, failoverAfter), home.AwaitSilent(ctx)); err != nil {
			return time.Time{}, err
		}
		heard, err := home.LastHeartbeat(ctx)
		return heard.Add(failoverAfter), err
	}},
}

// contender is what deals with the loss.
type contender struct {
	loss
	name    string
	install bool
	// period is that of the timer of kube-controller-manager that it waits for. Spread over it, the runs cannot all be lucky.
	period time.Duration
}

func main() {
	log.SetFlags(log.Ltime)
	runs := flag.Int("runs", 3, "nodes to lose in each cluster")
	name := flag.String("loss", "deleted-node", "deleted-node, shutdown-taint or failover-after")
	flag.Parse()
	loss, known := losses[*name]
	if !known {
		log.Fatalf("-loss: there is no %q", *name)
	}
	nodes.Isolate()
	var seconds struct{ Unmoor, Kubernetes []float64 }
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() (err error) {
		seconds.Unmoor, err = contender{loss: loss, name: *name, install: true, period: time.Minute}.measure(ctx, *runs)
		return err
	})
	// Kubernetes alone never frees the pod of a Node that stays.
	if *name == "deleted-node" {
		group.Go(func() (err error) {
			seconds.Kubernetes, err = contender{loss: loss, name: "kubernetes", period: 20 * time.Second}.measure(ctx, *runs)
			return err
		})
	}
	if err := errors.Join(group.Wait(), json.NewEncoder(os.Stdout).Encode(seconds)); err != nil {
		log.Fatal(err)
	}
}

// measure loses all the runs' nodes in one cluster, since a run only waits.
func (c contender) measure(ctx context.Context, runs int) (seconds []float64, err error) {
	cluster, err := nodes.Start(ctx, "bench-"+c.name)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	homes, writers, err := c.stage(ctx, cluster, runs)
	if err != nil {
		return nil, err
	}
	if c.silentFirst {
		for _, home := range homes {
			err = errors.Join(err, home.PowerOff())
		}
		for _, home := range homes {
			err = errors.Join(err, home.AwaitSilent(ctx))
		}
	}
	if err != nil {
		return nil, err
	}
	seconds = make([]float64, runs)
	group, ctx := errgroup.WithContext(ctx)
	for run := range runs {
		group.Go(func() error {
			if err := lab.Sleep(ctx, c.period*time.Duration(run)/time.Duration(runs)); err != nil {
				return err
			}
			began, err := c.begin(ctx, cluster, homes[run], writers[run])
			if err != nil {
				return err
			}
			first, err := writers[run].AwaitMove(ctx, patience, homes[run])
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			seconds[run] = first.Time().Sub(began).Seconds()
			log.Printf("  %s: %.1f s", c.name, seconds[run])
			return writers[run].Check(ctx)
		})
	}
	return seconds, group.Wait()
}

func (c contender) stage(ctx context.Context, cluster *nodes.Cluster, runs int) ([]*nodes.Node, []*nodes.Writer, error) {
	var machines []nodes.Machine
	for run := range runs {
		machines = append(machines, nodes.Machine{Name: fmt.Sprint("home-", run), Zone: zone, Group: fmt.Sprint("run-", run)}.OnEC2())
	}
	machines = append(machines, nodes.Machine{Name: "spare", Zone: zone})
	if c.install {
		// Unmoor holds back unless most nodes are well.
		for run := range runs {
			machines = append(machines, nodes.Machine{Name: fmt.Sprint("spare-", run), Zone: zone})
		}
	}
	added, err := cluster.AddNodes(ctx, machines...)
	if err == nil && c.install {
		err = cluster.Install(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	writers := make([]*nodes.Writer, runs)
	var group errgroup.Group
	for run := range runs {
		group.Go(func() (err error) {
			writers[run], err = cluster.StartWriter(ctx, added[run].Group, nodes.Fenced, added[run])
			return err
		})
	}
	return added[:runs], writers, group.Wait()
}
