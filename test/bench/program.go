package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/child"
	"unmoor.io/unmoor/test/lab/fakeaws"
)

// patience bounds every wait. The peer needs minutes for some workloads.
const patience = 10 * time.Minute

// program is a binary with its flags. All else is left at its defaults, but for leader election:
// each run would wait for the last one's lease.
type program struct {
	name   string
	isPeer bool
	scales bool
	flags  []string
}

var (
	unmoor       = program{name: "Unmoor", scales: true, flags: []string{"--scaler=standalone"}}
	repairsOnly  = program{name: "Unmoor, scaler off"}
	peer         = program{name: "Cluster Autoscaler", isPeer: true, scales: true}
	peerFastPath = program{name: "its fast path", isPeer: true, scales: true, flags: []string{"--fastpath-binpacking-enabled"}}
)

// scalingLab has a scheduler but no controllers or kubelets, so that nothing else competes for the CPU.
var scalingLab = lab.Options{NoControllerManager: true, NoKubelets: true, Values: []string{"scaler.mode=standalone"}}

type running struct {
	*child.Process
	program
	metricsAddress string
	started        time.Time
}

func (b *bench) start(ctx context.Context, cluster *lab.Lab, cloud *fakeaws.Cloud, p program) (*running, error) {
	// No run may profit from what an earlier one learned.
	if err := cluster.Client.DeleteAllOf(ctx, &api.ScalingPool{}); err != nil {
		return nil, err
	}
	// While the peer's status is recent, Unmoor would leave the pools to it.
	peerStatus := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"}}
	if err := cluster.Client.Delete(ctx, peerStatus); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	flags := append([]string{"--leader-elect=false"}, p.flags...)
	if p.scales {
		flags = append(flags, cloud.Flags()...)
	}
	if p.isPeer {
		return b.startPeer(cluster, cloud, p, flags)
	}
	replica, err := cluster.StartUnmoor(ctx, lab.UnmoorOptions{Flags: flags, Env: cloud.Env()})
	if err != nil {
		return nil, err
	}
	return &running{Process: replica.Process, program: p, metricsAddress: replica.MetricsAddress, started: time.Now()}, nil
}

func (b *bench) startPeer(cluster *lab.Lab, cloud *fakeaws.Cloud, p program, flags []string) (*running, error) {
	config := filepath.Join(cluster.Dir, "cloud-config")
	if err := os.WriteFile(config, []byte(cloud.ClusterAutoscalerConfig()), 0o600); err != nil {
		return nil, err
	}
	ports, err := cluster.Ports(1)
	if err != nil {
		return nil, err
	}
	address := fmt.Sprint("127.0.0.1:", ports[0])
	process, err := cluster.Spawn("peer", cloud.ClusterAutoscalerEnv(), b.peer, slices.Concat(flags, []string{
		"--kubeconfig=" + cluster.Kubeconfig, "--cloud-config=" + config, "--aws-use-static-instance-list=true", "--address=" + address,
	})...)
	return &running{Process: process, program: p, metricsAddress: address, started: time.Now()}, err
}

// await is lab.Await, but gives up with the log as soon as the program has ended.
func (r *running) await(ctx context.Context, check func() error) error {
	err := lab.Await(ctx, patience, func() error {
		if r.Exited() {
			return nil
		}
		return check()
	})
	if err != nil || r.Exited() {
		return errors.Join(err, fmt.Errorf("its log ends:\n%s", r.Tail(20)))
	}
	return nil
}

// awaitWorking waits until the program has read the cluster and, if it scales, the cloud.
func (r *running) awaitWorking(ctx context.Context) error {
	return r.await(ctx, func() error {
		metrics, err := lab.Scrape(ctx, r.metricsAddress)
		if err != nil {
			return err
		}
		working := metrics.Sum("unmoor_view_fresh") > 0 && (!r.scales || len(metrics.Select("unmoor_pool_size")) > 0)
		if !working && metrics.Sum("cluster_autoscaler_function_duration_seconds_count", "function=main") == 0 {
			return errors.New("it has not finished its first pass")
		}
		return nil
	})
}

// planningTime is the mean of the passes that had pods to plan for, by the program's own metric.
func (r *running) planningTime(ctx context.Context) (mean time.Duration, err error) {
	name, labels := "unmoor_plan_duration_seconds", []string(nil)
	if r.isPeer {
		name, labels = "cluster_autoscaler_function_duration_seconds", []string{"function=scaleUp"}
	}
	err = r.await(ctx, func() error {
		metrics, err := lab.Scrape(ctx, r.metricsAddress)
		if err != nil {
			return err
		}
		passes := metrics.Sum(name+"_count", labels...)
		if passes == 0 {
			return errors.New("it has reported no plan")
		}
		mean = time.Duration(metrics.Sum(name+"_sum", labels...) / passes * float64(time.Second))
		return nil
	})
	return mean, err
}

// peakMemory is the most that the process has had resident, in MiB.
func (r *running) peakMemory() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024, err
}

// cpuTime adds up the threads' run times, which unlike the process's own count are finer than a clock tick.
func (r *running) cpuTime() (total time.Duration, err error) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", r.PID()))
	if len(threads) == 0 {
		return 0, errors.Join(err, errors.New("the kernel reports no run times"))
	}
	for _, thread := range threads {
		line, err := os.ReadFile(thread)
		if err != nil {
			return 0, err
		}
		first, _, _ := strings.Cut(string(line), " ")
		nanoseconds, err := strconv.ParseInt(first, 10, 64)
		if err != nil {
			return 0, err
		}
		total += time.Duration(nanoseconds)
	}
	return total, nil
}

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }
