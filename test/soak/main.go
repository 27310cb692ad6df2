// Command soak runs two replicas of Unmoor under churn and faults, and then checks that nothing was lost.
// Without the faults it also checks that Unmoor warns of nothing. With -outages it plays random losses of nodes instead. It is `make soak`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakeazure"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/kubelet"
)

const (
	// shortest leaves time for each fault and for a trend in memory.
	shortest = 2 * time.Minute
	// shortestHealthy is well beyond the two minutes after which a stuck pod gets a Warning.
	shortestHealthy = 5 * time.Minute
	// startTime is how long the pods get to run before any fault.
	startTime = 6 * time.Minute
	// settleTime is how long they get once the faults stop. It outlasts a pool's longest backoff.
	settleTime = 32 * time.Minute
)

type soak struct {
	duration       time.Duration
	seed           uint64
	faults, scaler bool
	outages        bool

	lab      *lab.Lab
	cloud    fakecloud.Cloud
	witness  *witness
	replicas *replicas
	began    time.Time
	// disks are the disks of the claims that have to keep theirs, by claim UID.
	disks map[types.UID]string
	// failed counts the checks of the verdict that have.
	failed int

	mutex sync.Mutex
	// done counts what has been inflicted, by its name.
	done map[string]int
}

func main() {
	s := &soak{done: map[string]int{}}
	flag.DurationVar(&s.duration, "duration", 30*time.Minute, "How long the churn lasts")
	flag.BoolVar(&s.faults, "faults", true, "Inflict faults. Without them, any Warning Event from Unmoor fails the soak")
	flag.BoolVar(&s.scaler, "scaler", true, "Run the scaler. Without it the pools have a fixed size, which needs -faults=false")
	flag.BoolVar(&s.outages, "outages", false, "Switch machines off, cut them off and delete their Nodes, with neither a scaler nor a cloud")
	flag.Uint64Var(&s.seed, "seed", rand.Uint64N(1_000_000), "Seed for the choice and timing of faults")
	cloud := flag.String("cloud", "aws", "aws or azure")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if err := s.run(ctx, *cloud); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func (s *soak) run(ctx context.Context, cloud string) (err error) {
	if cloud != "aws" && cloud != "azure" {
		return fmt.Errorf("-cloud=%s: want aws or azure", cloud)
	}
	if s.duration < shortest {
		return fmt.Errorf("-duration=%s: want %s or more", s.duration, shortest)
	}
	if !s.faults && s.duration < shortestHealthy {
		return fmt.Errorf("-duration=%s: want %s or more without faults", s.duration, shortestHealthy)
	}
	if s.outages && !s.faults {
		return errors.New("-outages needs -faults: it plays nothing else")
	}
	if s.scaler = s.scaler && !s.outages; s.faults && !s.scaler && !s.outages {
		return errors.New("-scaler=false needs -faults=false: nothing would replace the reclaimed machines")
	}
	fmt.Printf("Soaking on %s for %s with seed %d; faults: %t, scaler: %t, outages: %t\n", cloud, s.duration, s.seed, s.faults, s.scaler, s.outages)
	if s.lab, err = lab.Start(ctx, s.labOptions()); err != nil {
		return err
	}
	defer s.lab.Stop()
	s.witness = &witness{Fleet: s.lab.Kubelets, nodes: map[string]string{}}
	if cloud == "aws" {
		s.cloud = fakeaws.Start(s.witness)
	} else {
		s.cloud = fakeazure.Start(s.witness)
	}
	defer s.cloud.Close()
	if !s.outages {
		s.addPools()
	}
	s.replicas = &replicas{lab: s.lab, options: lab.UnmoorOptions{Flags: repairFlags}}
	if s.scaler {
		s.replicas.options = lab.UnmoorOptions{Env: s.cloud.Env(), Flags: slices.Concat(s.cloud.Flags(), repairFlags, scalerFlags)}
	}

	supervising, stop := context.WithCancel(ctx)
	var supervisor sync.WaitGroup
	supervisor.Go(func() { s.replicas.supervise(supervising) })
	supervisor.Go(func() { wait.UntilWithContext(supervising, s.decideAsAPerson, 20*time.Second) })
	if s.outages {
		err = s.playOutages(ctx)
	} else {
		err = s.play(ctx)
	}
	stop()
	supervisor.Wait()
	if err != nil && ctx.Err() == nil {
		err = errors.Join(err, s.keepEvidence(ctx))
	}
	return err
}

func (s *soak) labOptions() lab.Options {
	options := lab.Options{
		Install:        true,
		Kubelets:       kubelet.Options{BootDelay: 3 * time.Second, PromptPodGC: true, ReportVolumesInUse: !s.faults},
		APIServerFlags: []string{"--event-ttl=" + (s.duration + time.Hour).String()},
	}
	if s.outages {
		options.Kubelets = kubelet.Options{ReportVolumesInUse: true}
		options.ControllerManagerFlags = []string{"--attach-detach-reconcile-sync-period=1s"}
	}
	if s.scaler {
		options.Values = []string{"scaler.mode=standalone"}
	}
	return options
}

// These shorten the product's waits and lift its hourly caps, so that half an hour holds days of a real cluster's trouble.
var (
	repairFlags = []string{"--profiling", "--node-gone-grace=3s", "--release-grace=10s", "--max-repairs-per-hour=10000"}
	scalerFlags = []string{
		"--scaler=standalone", "--scan-interval=2s", "--cloud-read-lag=6s", "--max-node-provision-time=1m", "--scale-down-unneeded-time=15s",
	}
)

func (s *soak) play(ctx context.Context) error {
	if err := s.createWorkloads(ctx); err != nil {
		return err
	}
	if err := lab.Await(ctx, startTime, func() error { return s.allRunning(ctx) }); err != nil {
		return fmt.Errorf("before any churn: %w", err)
	}
	var err error
	if s.disks, err = s.currentDisks(ctx); err != nil {
		return err
	}
	s.began = time.Now()
	if err := s.churn(ctx); err != nil {
		return err
	}
	s.cloud.ClearFaults()
	fmt.Println("The churn has stopped")
	return s.judge(ctx)
}

func (s *soak) count(what string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.done[what]++
}
