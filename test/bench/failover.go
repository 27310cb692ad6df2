package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	failoverTarget = 75 * time.Second
	// controllerPeriod is the longest timer of kube-controller-manager that a failover may wait for.
	controllerPeriod = time.Minute
	failoverZone     = "us-east-1a"
)

// failover times a StatefulSet's pod from the shutdown taint on its simulated node until it runs on another with the same disk.
func (b *bench) failover(ctx context.Context) error {
	cluster, err := lab.Start(ctx, lab.Options{Kubelets: kubelet.Options{ReportVolumesInUse: true}, Values: []string{"scaler.taintOutOfService=true"}})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	databases := make([]*database, b.runs)
	for run := range databases {
		if databases[run], err = startDatabase(ctx, cluster, run); err != nil {
			return err
		}
	}
	replica, err := cluster.StartUnmoor(ctx, lab.UnmoorOptions{Flags: []string{"--taint-out-of-service"}})
	if err != nil {
		return err
	}
	if err := replica.AwaitReady(ctx); err != nil {
		return err
	}
	seconds := make([]float64, b.runs)
	group, ctx := errgroup.WithContext(ctx)
	for run, db := range databases {
		group.Go(func() error {
			// Spread over the period, the runs cannot all be lucky.
			if err := lab.Sleep(ctx, warmUp+controllerPeriod*time.Duration(run)/time.Duration(b.runs)); err != nil {
				return err
			}
			lost := time.Now()
			if err := shutDown(ctx, cluster, db.home); err != nil {
				return err
			}
			if err := db.awaitMoved(ctx); err != nil {
				return err
			}
			seconds[run] = time.Since(lost).Seconds()
			samples{}.add("machine shut down", seconds[run], "s")
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	b.results = append(b.results, &result{work: "Node marked as shut down, to its pod Running elsewhere", unit: "s", ours: seconds, limit: failoverTarget.Seconds()})
	return nil
}

// shutDown does what the node controller and the cloud controller do once they notice a stopped machine.
func shutDown(ctx context.Context, cluster *lab.Lab, machine fleet.Machine) error {
	if err := cluster.Kubelets.HaltNode(ctx, machine.NodeName); err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: machine.NodeName}}
		if err := cluster.Refresh(ctx, node); err != nil {
			return err
		}
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "node.cloudprovider.kubernetes.io/shutdown", Effect: corev1.TaintEffectNoSchedule})
		return cluster.Client.Update(ctx, node)
	})
}

// database is a StatefulSet of one, with a zonal disk and two spare nodes in that zone.
type database struct {
	*lab.Lab
	name   string
	home   fleet.Machine
	volume *corev1.PersistentVolume
}

func startDatabase(ctx context.Context, cluster *lab.Lab, run int) (*database, error) {
	db := &database{Lab: cluster, name: fmt.Sprint("db", run)}
	machine := func(number int) fleet.Machine {
		machine := lab.Machine(fmt.Sprint(db.name, "-node", number), failoverZone, "database="+db.name)
		machine.ProviderID = fmt.Sprintf("aws:///%s/i-%016x%d", failoverZone, run, number)
		return machine
	}
	db.home = machine(0)
	set := objects.StatefulSet(objects.Pod(namespace, db.name, objects.Selecting("database", db.name)), 1, csi.ClassEBS)
	if err := errors.Join(cluster.Kubelets.AddNode(ctx, db.home), cluster.CreateAll(ctx, set)); err != nil {
		return nil, err
	}
	err := lab.Await(ctx, patience, func() (err error) {
		db.volume, err = cluster.BoundVolume(ctx, namespace, "data-"+db.name+"-0")
		return errors.Join(err, cluster.PodRunning(ctx, namespace, db.name+"-0"))
	})
	return db, errors.Join(err, cluster.Kubelets.AddNode(ctx, machine(1)), cluster.Kubelets.AddNode(ctx, machine(2)))
}

// awaitMoved returns once the pod runs on another node, and checks that its disk is there and nowhere else.
func (db *database) awaitMoved(ctx context.Context) error {
	var pod *corev1.Pod
	err := lab.Await(ctx, patience, func() error {
		pod = objects.Pod(namespace, db.name+"-0")
		if err := db.Refresh(ctx, pod); err != nil || pod.Status.Phase == corev1.PodRunning && pod.Spec.NodeName != db.home.NodeName {
			return err
		}
		return fmt.Errorf("pod %s is %s on node %q", pod.Name, pod.Status.Phase, pod.Spec.NodeName)
	})
	if nodes := db.Storage.AttachedTo(db.volume); err == nil && !slices.Equal(nodes, []string{pod.Spec.NodeName}) {
		err = fmt.Errorf("pod %s runs on %s, but its old disk is attached to %v", pod.Name, pod.Spec.NodeName, nodes)
	}
	return err
}
