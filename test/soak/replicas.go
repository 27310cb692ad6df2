package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"unmoor.io/unmoor/test/lab"
)

const (
	replicaCount   = 2
	sampleInterval = 2 * time.Second
)

// replicas stands in for the Deployment, and keeps what it sees of every process.
type replicas struct {
	lab     *lab.Lab
	options lab.UnmoorOptions

	mutex sync.Mutex
	all   []*replica
}

type replica struct {
	*lab.Unmoor
	// leading and standingBy are the samples taken in each role.
	leading, standingBy []sample
	// repairs is the last scrape of unmoor_repairs_total.
	repairs lab.Metrics
	// mostStuck is the highest sum of unmoor_stuck_pods.
	mostStuck float64
}

func (r *replicas) supervise(ctx context.Context) {
	for {
		r.mutex.Lock()
		alive := r.alive()
		r.mutex.Unlock()
		for range replicaCount - len(alive) {
			// This fails while the API server is down, and the next round tries again.
			if process, err := r.lab.StartUnmoor(ctx, r.options); err == nil {
				r.mutex.Lock()
				r.all = append(r.all, &replica{Unmoor: process})
				r.mutex.Unlock()
			}
		}
		for _, replica := range alive {
			r.measure(ctx, replica)
		}
		if lab.Sleep(ctx, sampleInterval) != nil {
			return
		}
	}
}

func (r *replicas) alive() []*replica {
	return slices.DeleteFunc(slices.Clone(r.all), (*replica).Exited)
}

func (r *replicas) measure(ctx context.Context, replica *replica) {
	if replica.CollectGarbage(ctx) != nil {
		return
	}
	metrics, err := replica.Metrics(ctx)
	if err != nil {
		return
	}
	taken := sample{at: time.Now(), heap: metrics.Sum("go_memstats_heap_alloc_bytes"), goroutines: metrics.Sum("go_goroutines")}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	replica.repairs = metrics.Select("unmoor_repairs_total")
	replica.mostStuck = max(replica.mostStuck, metrics.Sum("unmoor_stuck_pods"))
	if metrics.Sum("leader_election_master_status") == 1 {
		replica.leading = append(replica.leading, taken)
	} else {
		replica.standingBy = append(replica.standingBy, taken)
	}
}

// led returns nil once some replica has been seen to lead.
func (r *replicas) led() error {
	if !slices.ContainsFunc(r.history(), func(replica replica) bool { return len(replica.leading) > 0 }) {
		return errors.New("no replica leads")
	}
	return nil
}

func (r *replicas) killLeader(_ context.Context, random *rand.Rand) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, replica := range r.alive() {
		if len(replica.leading) > 0 {
			replica.Signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM}[random.IntN(3)])
			return nil
		}
	}
	return errors.New("no replica leads")
}

// history returns a copy of every replica there has been.
func (r *replicas) history() []replica {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	history := make([]replica, len(r.all))
	for i, replica := range r.all {
		history[i] = *replica
	}
	return history
}
