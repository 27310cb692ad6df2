//go:build linux

// Command bench times a failover on real nodes, with Unmoor and without, and prints the seconds as JSON for `make bench`.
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
	zone     = "us-east-1a"
	patience = 10 * time.Minute
)

// contender is what deals with the loss.
type contender struct {
	name    string
	install bool
	// period is that of the timer of kube-controller-manager that it waits for. Spread over it, the runs cannot all be lucky.
	period time.Duration
}

func main() {
	log.SetFlags(log.Ltime)
	runs := flag.Int("runs", 3, "nodes to lose in each cluster")
	flag.Parse()
	nodes.Isolate()
	var seconds struct{ Unmoor, Kubernetes []float64 }
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() (err error) {
		seconds.Unmoor, err = contender{name: "unmoor", install: true, period: time.Minute}.measure(ctx, *runs)
		return err
	})
	group.Go(func() (err error) {
		seconds.Kubernetes, err = contender{name: "kubernetes", period: 20 * time.Second}.measure(ctx, *runs)
		return err
	})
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
	for _, home := range homes {
		err = errors.Join(err, home.PowerOff())
	}
	for _, home := range homes {
		err = errors.Join(err, home.AwaitSilent(ctx))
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
			deleted := time.Now()
			if err := homes[run].Delete(ctx); err != nil {
				return err
			}
			first, err := writers[run].AwaitMove(ctx, patience, homes[run])
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			seconds[run] = first.Time().Sub(deleted).Seconds()
			log.Printf("  %s: %.1f s", c.name, seconds[run])
			return writers[run].Check(ctx)
		})
	}
	return seconds, group.Wait()
}

func (c contender) stage(ctx context.Context, cluster *nodes.Cluster, runs int) ([]*nodes.Node, []*nodes.Writer, error) {
	var machines []nodes.Machine
	for run := range runs {
		machines = append(machines, nodes.Machine{Name: fmt.Sprint("home-", run), Zone: zone, Group: fmt.Sprint("run-", run)})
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
