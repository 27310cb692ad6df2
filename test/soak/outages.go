package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

// lanes is how many pairs of machines have outages at once. With one more machine that stays well, never most are lost.
const lanes = 4

// The StorageClasses of the workloads that an outage hits.
const (
	disk = csi.ClassEBS
	// eager is a disk whose owner accepts a failover from a node that is only silent.
	eager = "ebs-eager"
	// share has one writer, and nothing but its pin to keep it so.
	share = csi.ClassPinnedNFS
	// local has data that nobody allows to be given up.
	local = csi.ClassLocal
)

// outage is one thing that happens to a machine.
type outage struct {
	name string
	// answers is set if its kubelet goes on renewing its Lease.
	answers, nodeDeleted bool
	taint                *corev1.Taint
	// freed are the workloads that have to run elsewhere. Any other that does is a second writer, or has left its data.
	freed []string
	// brief ends the outage at a random time, whatever Unmoor is in the middle of.
	brief bool
}

// To the cluster, a machine that is cut off looks just like one that is off without proof. So each is judged as if it still wrote.
var outages = []outage{
	{name: "stopped, with the cloud's taint", taint: &lab.ShutdownTaint, freed: []string{disk, eager}},
	{name: "off, with a person's taint", taint: &lab.AdminsTaint, freed: []string{disk, eager, share}},
	{name: "off, without proof", freed: []string{eager}},
	{name: "cut off and back", freed: []string{eager}, brief: true},
	{name: "stopped and back", taint: &lab.ShutdownTaint, freed: []string{disk, eager}, brief: true},
	{name: "cut off, its Node deleted", nodeDeleted: true, freed: []string{disk, eager}},
	{name: "well, its Node deleted", nodeDeleted: true, answers: true},
}

// The ways in which a round can fail. Each is a line of the verdict.
var (
	errSecondWriter = errors.New("second writer")
	errLostData     = errors.New("lost data")
	errStuck        = errors.New("stuck")
	errTaintLeft    = errors.New("taint left")
)

// playOutages runs rounds in every lane while the leader is killed at random. A lane stops at its first failure.
func (s *soak) playOutages(ctx context.Context) error {
	class := csi.Class(eager, csi.ClassEBS)
	class.Annotations = map[string]string{pins.FailoverAfter: "3s"}
	if err := errors.Join(s.lab.CreateAll(ctx, objects.Namespace(namespace), class), s.lab.Kubelets.AddNode(ctx, lab.Machine("system", "a"))); err != nil {
		return err
	}
	if err := lab.Await(ctx, startTime, s.replicas.led); err != nil {
		return err
	}
	s.began, s.disks = time.Now(), map[types.UID]string{}
	failures := make([]error, lanes)
	var group sync.WaitGroup
	group.Go(func() {
		s.repeat(ctx, habit{"leader kills", 40 * time.Second, s.duration, s.replicas.killLeader}, rand.New(rand.NewPCG(s.seed, lanes)))
	})
	for lane := range lanes {
		group.Go(func() { failures[lane] = s.playLane(ctx, lane) })
	}
	group.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}

	unfinished := lab.Await(ctx, lab.Patience, func() error { return s.lab.RepairsFinished(ctx) })
	history := s.replicas.history()
	s.reportTotals(history)
	take := func(kind error) (taken error) {
		failures = slices.DeleteFunc(failures, func(failure error) bool {
			if errors.Is(failure, kind) {
				taken = errors.Join(taken, failure)
			}
			return errors.Is(failure, kind)
		})
		return taken
	}
	s.check("No volume had a second writer", "", take(errSecondWriter))
	s.check("No data was lost", "", errors.Join(take(errLostData), s.disksKept(ctx)))
	s.check("Every pod that could be freed was", "", take(errStuck))
	s.check("No node that is back kept Unmoor's taint", "", take(errTaintLeft))
	s.check("Every round could be staged", "", errors.Join(failures...))
	s.check("Every repair is finished", "", unfinished)
	s.check("No replica crashed", "", crashes(history))
	return s.verdict()
}

func (s *soak) playLane(ctx context.Context, lane int) error {
	random := rand.New(rand.NewPCG(s.seed, uint64(lane)))
	r := round{soak: s, lane: fmt.Sprint("lane", lane)}
	for i := range r.machines {
		machine := lab.Machine(fmt.Sprintf("%s-%d", r.lane, i), "a", "lane="+r.lane)
		machine.ProviderID, machine.LeaseDuration = fmt.Sprintf("aws:///a/i-%x", machine.NodeName), leaseDuration
		r.machines[i] = machine
		if err := s.lab.Kubelets.AddNode(ctx, machine); err != nil {
			return err
		}
	}
	for ; time.Since(s.began) < s.duration; r.number++ {
		r.draw(random)
		if err := r.play(ctx); err != nil {
			return fmt.Errorf("%s, %s: %w", r.victim().NodeName, r.name, err)
		}
		s.count(r.name)
		fmt.Printf("%7s  %s: %s; %v\n", time.Since(s.began).Round(time.Second), r.victim().NodeName, r.name, r.classes)
	}
	return nil
}
