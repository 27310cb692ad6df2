package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/objects"
)

// settled is how long a program must ask for nothing more. It outlasts the peer's scan interval.
const settled = 12 * time.Second

// batch is pods that are already unschedulable when a program starts.
type batch struct {
	pods    int
	options []objects.PodOption
	// pools each have a zone of their own, and start with this many full nodes.
	pools, fullNodes int
}

// batchResults are in milliseconds, calls and nodes.
type batchResults struct{ planning, untilLastCall, callsPerPool, nodes samples }

func (b *bench) antiAffine(ctx context.Context) error {
	got, err := b.runBatch(ctx, batch{pods: 1000, pools: 1, options: []objects.PodOption{objects.OnePerNode("batch")}}, unmoor, peer, peerFastPath)
	if err != nil {
		return err
	}
	b.wantBetter("Planning 1,000 anti-affine pods", "ms", got.planning, unmoor.name, peer.name, 100)
	b.wantBetter("The same, against the fast path", "ms", got.planning, unmoor.name, peerFastPath.name, 2)
	return nil
}

func (b *bench) plain(ctx context.Context) error {
	got, err := b.runBatch(ctx, batch{pods: 5000, pools: 1, options: []objects.PodOption{objects.Requesting("500m", "1Gi")}}, unmoor, peer)
	if err != nil {
		return err
	}
	b.wantBetter("Planning 5,000 plain pods", "ms", got.planning, unmoor.name, peer.name, 20)
	b.wantWithin("Nodes bought for them", "nodes", got.nodes, unmoor.name, peer.name, 1)
	return nil
}

func (b *bench) spread(ctx context.Context) error {
	overZones := func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{objects.AppLabel: "batch"}},
		}}
	}
	got, err := b.runBatch(ctx, batch{pods: 1000, pools: 3, fullNodes: 1, options: []objects.PodOption{objects.Requesting("500m", "1Gi"), overZones}}, unmoor, peer)
	if err != nil {
		return err
	}
	b.wantBetter("1,000 zone-spread pods: start to last cloud call", "ms", got.untilLastCall, unmoor.name, peer.name, 50)
	got.callsPerPool["the least possible"] = []float64{1}
	b.wantWithin("Calls to each of their three pools", "calls", got.callsPerPool, unmoor.name, "the least possible", 1)
	b.wantWithin("Nodes bought for them", "nodes", got.nodes, unmoor.name, peer.name, 1)
	return nil
}

func (b *bench) runBatch(ctx context.Context, work batch, programs ...program) (batchResults, error) {
	got := batchResults{samples{}, samples{}, samples{}, samples{}}
	cluster, err := work.prepare(ctx)
	if err != nil {
		return got, err
	}
	defer cluster.Stop()

	plans := map[string][]int{}
	err = b.inTurn(programs, func(p program) error {
		cloud, _ := work.cloud()
		defer cloud.Close()
		process, err := b.start(ctx, cluster, cloud, p)
		if err != nil {
			return err
		}
		defer process.Kill()
		planning, calls, err := awaitGrowth(ctx, process, cloud)
		if err != nil {
			return err
		}
		added, total := make([]int, work.pools), 0
		for pool := range added {
			added[pool] = int(cloud.Desired(poolName(pool))) - work.fullNodes
			total += added[pool]
		}
		plans[fmt.Sprint(added)] = added
		got.planning.add(p.name, milliseconds(planning), "ms a plan")
		got.untilLastCall.add(p.name, milliseconds(calls[len(calls)-1].Time.Sub(process.started)), "ms to the last call")
		got.callsPerPool.add(p.name, float64(len(calls))/float64(work.pools), "calls a pool")
		got.nodes.add(p.name, float64(total), "nodes")
		return nil
	})
	if err != nil {
		return got, err
	}
	return got, work.checkPlans(ctx, cluster, slices.Collect(maps.Values(plans)))
}

// awaitGrowth reads the planning time at the first call, and then waits for the last.
func awaitGrowth(ctx context.Context, process *running, cloud *fakeaws.Cloud) (planning time.Duration, calls []fakecloud.Call, err error) {
	quietFor := func(duration time.Duration) error {
		return process.await(ctx, func() error {
			if calls = cloud.Calls(fakecloud.Grow); len(calls) == 0 || time.Since(calls[len(calls)-1].Time) < duration {
				return fmt.Errorf("it has made %d calls and may not be done", len(calls))
			}
			return nil
		})
	}
	if err := quietFor(0); err != nil {
		return 0, nil, err
	}
	if planning, err = process.planningTime(ctx); err != nil {
		return 0, nil, err
	}
	err = quietFor(settled)
	return planning, calls, err
}

func poolName(index int) string { return fmt.Sprint("pool-", index) }

// cloud gives the same machines each time. Those that a program adds never register.
func (w batch) cloud() (cloud *fakeaws.Cloud, full []fleet.Machine) {
	cloud = fakeaws.Start(nil)
	for pool := range w.pools {
		cloud.AddPool(fakecloud.Pool{Name: poolName(pool), Max: 2000, Zones: []string{cloud.Zone(pool + 1)}})
		full = append(full, cloud.Adopt(poolName(pool), w.fullNodes)...)
	}
	return cloud, full
}

func (w batch) prepare(ctx context.Context) (*lab.Lab, error) {
	cluster, err := lab.Start(ctx, scalingLab)
	if err != nil {
		return nil, err
	}
	if err := w.populate(ctx, cluster); err != nil {
		cluster.Stop()
		return nil, err
	}
	return cluster, nil
}

func (w batch) populate(ctx context.Context, cluster *lab.Lab) error {
	cloud, full := w.cloud()
	cloud.Close()
	if err := addNodes(ctx, cluster, full); err != nil {
		return err
	}
	for _, machine := range full {
		if err := cluster.Client.Create(ctx, objects.Pod(namespace, "on-"+machine.NodeName, objects.OnNode(machine.NodeName), objects.Requesting("3700m", "1Gi"))); err != nil {
			return err
		}
	}
	err := inParallel(ctx, w.pods, func(ctx context.Context, index int) error {
		pod := objects.Pod(namespace, "batch", w.options...)
		pod.Name = fmt.Sprint("batch-", index)
		// The peer groups pods by their controller.
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "batch", UID: "batch", Controller: new(true)}}
		return cluster.Client.Create(ctx, pod)
	})
	if err != nil {
		return err
	}
	return awaitNoWaitingPod(ctx, cluster, "that the scheduler has not tried", func(pod corev1.Pod) bool { return lab.Unschedulable(&pod) == "" })
}

// checkPlans has the scheduler place every pod on the nodes of each distinct plan. That uses a cluster up.
func (w batch) checkPlans(ctx context.Context, cluster *lab.Lab, plans [][]int) error {
	cloud, _ := w.cloud()
	defer cloud.Close()
	for pool, added := range plans[0] {
		if err := addNodes(ctx, cluster, cloud.Adopt(poolName(pool), added)); err != nil {
			return err
		}
	}
	if err := awaitNoWaitingPod(ctx, cluster, fmt.Sprint("left over by the plan ", plans[0]), func(corev1.Pod) bool { return true }); err != nil {
		return err
	}
	log.Print("  the scheduler placed every pod on the nodes ", plans[0])
	if len(plans) == 1 {
		return nil
	}
	cluster.Stop()
	cluster, err := w.prepare(ctx)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	return w.checkPlans(ctx, cluster, plans[1:])
}

func awaitNoWaitingPod(ctx context.Context, cluster *lab.Lab, which string, matches func(corev1.Pod) bool) error {
	return lab.Await(ctx, patience, func() error {
		// Listing thousands of pods without a pause would starve the scheduler.
		if err := lab.Sleep(ctx, time.Second); err != nil {
			return err
		}
		var waiting corev1.PodList
		if err := cluster.Client.List(ctx, &waiting, client.MatchingFields{"spec.nodeName": ""}); err != nil {
			return err
		}
		if slices.ContainsFunc(waiting.Items, matches) {
			return fmt.Errorf("there are pods %s", which)
		}
		return nil
	})
}
