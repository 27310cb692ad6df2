package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

// judge prints what happened and the result of each check, and returns an error if one failed.
func (s *soak) judge(ctx context.Context) error {
	stopped := time.Now()
	stuck := lab.Await(ctx, settleTime, func() error { return s.allRunning(ctx) })
	settledIn := time.Since(stopped).Round(time.Second)
	unfinished := lab.Await(ctx, lab.Patience, func() error { return s.lab.RepairsFinished(ctx) })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var leader, standby []sample
	history := s.replicas.history()
	for _, replica := range history {
		if len(replica.leading) > len(leader) {
			leader = replica.leading
		}
		if len(replica.standingBy) > len(standby) {
			standby = replica.standingBy
		}
	}
	s.reportTotals(history)

	s.check("Every pod that can run is running", fmt.Sprintf("%s after the churn", settledIn), stuck)
	s.check("Every repair is finished", "", unfinished)
	s.check("No disk was destroyed or swapped", "", s.disksKept(ctx))
	s.check("No busy node was removed", "", s.witness.busyRemovals())
	s.check("No machine was terminated twice or at random", "", s.machinesEndedOnce())
	s.check("No replica crashed", "", crashes(history))
	if !s.faults {
		s.check("The one stuck pod got a Warning", "", s.controlWarned(ctx))
		s.check("Nothing else got a Warning", "", s.noOtherWarning(ctx))
		s.check("Only that pod was ever counted as stuck", "", onlyControlCounted(history))
	}
	detail, err := trend(leader)
	s.check("The leader's memory and goroutines are flat", detail, err)
	detail, err = trend(standby)
	s.check("The standby's memory and goroutines are flat", detail, err)
	return s.verdict()
}

func (s *soak) check(what, detail string, err error) {
	verdict := "ok"
	if err != nil {
		verdict, detail = "FAIL", strings.ReplaceAll("\n"+err.Error(), "\n", "\n        ")
		s.failed++
	}
	fmt.Println(strings.TrimSpace(fmt.Sprintf("%-4s  %-46s %s", verdict, what, detail)))
}

func (s *soak) verdict() error {
	if s.failed > 0 {
		return fmt.Errorf("%d checks failed with seed %d", s.failed, s.seed)
	}
	return nil
}

func crashes(history []replica) (err error) {
	for _, replica := range history {
		err = errors.Join(err, replica.Crashed())
	}
	return err
}

func (s *soak) reportTotals(history []replica) {
	var inflicted, repairs []string
	for _, name := range slices.Sorted(maps.Keys(s.done)) {
		inflicted = append(inflicted, fmt.Sprintf("%s: %d", name, s.done[name]))
	}
	for _, action := range pins.Actions {
		var count float64
		for _, replica := range history {
			count += replica.repairs.Sum("unmoor_repairs_total", "action="+string(action), "result=success")
		}
		repairs = append(repairs, fmt.Sprintf("%s: %.0f", action, count))
	}
	fmt.Printf("\nInflicted  %s\nRepairs    %s\n", strings.Join(inflicted, ", "), strings.Join(repairs, ", "))
	if !s.outages {
		fmt.Printf("Scaling    machines: %d, calls to grow: %d, calls to remove: %d\n",
			len(s.machines(pools)), len(s.cloud.Calls(fakecloud.Grow)), len(s.cloud.Calls(fakecloud.Remove)))
	}
	fmt.Printf("Processes  %d\n\n", len(history))
}

// waitingPods describes the pods that could run and do not.
func (s *soak) waitingPods(ctx context.Context) ([]error, error) {
	var pods corev1.PodList
	var nodes corev1.NodeList
	if err := errors.Join(s.lab.Client.List(ctx, &pods, client.InNamespace(namespace)), s.lab.Client.List(ctx, &nodes)); err != nil {
		return nil, err
	}
	var waiting []error
	for _, pod := range pods.Items {
		hasNode := slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == pod.Spec.NodeName })
		switch phase := pod.Status.Phase; {
		case pod.Name == tooLarge, phase == corev1.PodSucceeded, phase == corev1.PodFailed, phase == corev1.PodRunning && hasNode:
		default:
			waiting = append(waiting, fmt.Errorf("pod %s is %s: %s", pod.Name, phase, cmp.Or(lab.Unschedulable(&pod), "on node "+pod.Spec.NodeName)))
		}
	}
	return waiting, nil
}

func (s *soak) allRunning(ctx context.Context) error {
	waiting, err := s.waitingPods(ctx)
	var sets appsv1.StatefulSetList
	waiting = append(waiting, err, s.lab.Client.List(ctx, &sets, client.InNamespace(namespace)))
	for _, set := range sets.Items {
		if set.Status.ReadyReplicas != *set.Spec.Replicas {
			waiting = append(waiting, fmt.Errorf("StatefulSet %s has %d of %d pods ready", set.Name, set.Status.ReadyReplicas, *set.Spec.Replicas))
		}
	}
	return errors.Join(waiting...)
}

// currentDisks finds the disk of each Bound claim whose data may not be given up.
func (s *soak) currentDisks(ctx context.Context) (map[types.UID]string, error) {
	var volumes corev1.PersistentVolumeList
	err := s.lab.Client.List(ctx, &volumes)
	disks := map[types.UID]string{}
	for _, volume := range volumes.Items {
		if volume.Spec.StorageClassName != releasable && volume.Status.Phase == corev1.VolumeBound {
			disks[volume.Spec.ClaimRef.UID] = csi.Disk(&volume)
		}
	}
	return disks, err
}

func (s *soak) disksKept(ctx context.Context) error {
	now, err := s.currentDisks(ctx)
	lost := []error{err}
	for _, disk := range s.lab.Storage.Destroyed() {
		lost = append(lost, fmt.Errorf("%s was destroyed", disk))
	}
	for claim, disk := range s.disks {
		if now[claim] != disk {
			lost = append(lost, fmt.Errorf("claim %s had %s and has %q", claim, disk, now[claim]))
		}
	}
	return errors.Join(lost...)
}

func (s *soak) machinesEndedOnce() error {
	var wrong []error
	for _, machine := range s.machines(pools) {
		if machine.Terminations > 1 {
			wrong = append(wrong, fmt.Errorf("%s was terminated %d times", machine.NodeName, machine.Terminations))
		}
		if machine.EndedBy == fakecloud.ScaledIn {
			wrong = append(wrong, fmt.Errorf("%s was the cloud's pick, after a smaller size was written", machine.NodeName))
		}
	}
	return errors.Join(wrong...)
}

// keepEvidence saves the logs, the cloud's writes and Unmoor's objects, which would go with the lab.
func (s *soak) keepEvidence(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "unmoor-soak-")
	if err != nil {
		return err
	}
	var state struct {
		Calls   []fakecloud.Call
		Pools   api.ScalingPoolList
		Repairs api.VolumeRepairList
		Outages api.NodeOutageList
		Events  corev1.EventList
	}
	state.Calls = s.cloud.Calls(fakecloud.Grow, fakecloud.Remove)
	errs := []error{s.lab.Client.List(ctx, &state.Pools), s.lab.Client.List(ctx, &state.Repairs), s.lab.Client.List(ctx, &state.Outages), s.lab.Client.List(ctx, &state.Events)}
	text, err := yaml.Marshal(state)
	errs = append(errs, err, os.WriteFile(filepath.Join(dir, "state.yaml"), text, 0o600))
	for _, replica := range s.replicas.history() {
		errs = append(errs, os.WriteFile(filepath.Join(dir, filepath.Base(replica.LogPath)), []byte(replica.Log()), 0o600))
	}
	fmt.Println("The logs are in", dir)
	return errors.Join(errs...)
}
