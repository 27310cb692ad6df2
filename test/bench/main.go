// Command bench measures Unmoor on the lab and, given a Cluster Autoscaler binary, that too.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// bench is one run's settings and results.
type bench struct {
	peer    string
	runs    int
	results []*result
}

var workloads = []struct {
	name string
	run  func(*bench, context.Context) error
}{
	{"deleted-node", (*bench).deletedNode},
	{"shutdown-taint", (*bench).shutdownTaint},
	{"failover-after", (*bench).failoverAfter},
	{"empty", (*bench).emptyCluster},
	{"anti-affine", (*bench).antiAffine},
	{"plain", (*bench).plain},
	{"large", (*bench).largeCluster},
	{"claims", (*bench).withClaims},
	{"admission", (*bench).admission},
	{"repair", (*bench).massRepair},
	{"spread", (*bench).spread},
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	var names []string
	for _, workload := range workloads {
		names = append(names, workload.name)
	}
	b := &bench{}
	flag.StringVar(&b.peer, "peer", "", "path of a Cluster Autoscaler binary")
	flag.IntVar(&b.runs, "runs", 3, "runs of each program")
	only := flag.String("only", "", "workloads to run, of "+strings.Join(names, ","))
	chart := flag.String("chart", "", "write an SVG chart of the ratios here")
	flag.Parse()

	chosen := strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("no workload %q: want one of %s", name, strings.Join(names, ", "))
		}
	}
	if b.runs < 1 {
		return errors.New("-runs: want 1 or more")
	}
	if _, err := os.Stat(b.peer); b.peer != "" && err != nil {
		return fmt.Errorf("-peer: %w", err)
	}

	var failures []error
	for _, workload := range workloads {
		if ctx.Err() == nil && (len(chosen) == 0 || slices.Contains(chosen, workload.name)) {
			log.Print("workload ", workload.name)
			if err := workload.run(b, ctx); err != nil {
				log.Print(err)
				failures = append(failures, fmt.Errorf("workload %s failed", workload.name))
			}
		}
	}
	fmt.Print(table(b.results))
	if *chart != "" {
		failures = append(failures, os.WriteFile(*chart, []byte(svg(b.results)), 0o644))
	}
	return errors.Join(failures...)
}

// inTurn measures each program once before any twice, so that drift in the machine hits all alike.
func (b *bench) inTurn(programs []program, measure func(program) error) error {
	for range b.runs {
		for _, program := range programs {
			if program.isPeer && b.peer == "" {
				continue
			}
			if err := measure(program); err != nil {
				return fmt.Errorf("%s: %w", program.name, err)
			}
		}
	}
	return nil
}
