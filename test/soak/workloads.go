package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	namespace = "soak"
	// releasable is local storage whose data may be given up.
	releasable = "scratch"
	// tooLarge is the one pod that no pool can run.
	tooLarge = "too-large"
	// jobLanes is how many claims have one job after another.
	jobLanes = 4
	// capacityLabel keeps the StatefulSets on spot machines, so that reclaims never run out of victims.
	capacityLabel = "example.com/capacity"
)

var (
	spotPools = []string{"spot1", "spot2", "spot3"}
	pools     = append([]string{"ondemand"}, spotPools...)
)

func (s *soak) addPools() {
	var zones []string
	spot, onDemand := int32(1), int32(0)
	if !s.scaler {
		spot, onDemand = 4, 3 // Room for the greatest demand, and for a drain in any zone.
	}
	for i, name := range spotPools {
		zones = append(zones, s.cloud.Zone(i+1))
		s.cloud.AddPool(fakecloud.Pool{
			Name: name, Max: 20, Desired: spot, Spot: true, Zones: []string{s.cloud.Zone(i + 1)},
			Labels: map[string]string{capacityLabel: "spot"},
		})
	}
	s.cloud.AddPool(fakecloud.Pool{Name: pools[0], Max: 20, Desired: onDemand, Size: fakecloud.Large, Zones: zones, Labels: map[string]string{capacityLabel: "on-demand"}})
}

func (s *soak) createWorkloads(ctx context.Context) error {
	zonal, special := csi.ClassEBS, csi.ClassPinnedEBS
	if s.cloud.Name() == "azure" {
		zonal, special = csi.ClassAzureDisk, csi.ClassAzureZRS
	}
	scratch := csi.Class(releasable, csi.ClassLocal)
	scratch.Annotations = map[string]string{pins.OnNodeLoss: "release"}
	size := objects.Requesting("1", "1Gi")
	all := []client.Object{objects.Namespace(namespace), scratch, objects.Deployment(objects.Pod(namespace, "web", size), 0)}
	set := func(class, capacity string, replicas int32) client.Object {
		return objects.StatefulSet(objects.Pod(namespace, class, size, objects.Selecting(capacityLabel, capacity)), replicas, class)
	}
	movable := []string{zonal}
	if s.faults {
		movable = append(movable, special, csi.ClassPinnedNFS)
		all = append(all, objects.Pod(namespace, tooLarge, objects.Requesting("64", "1Gi")),
			set(zonal, "spot", 4), set(special, "spot", 4), set(csi.ClassPinnedNFS, "spot", 4), set(releasable, "spot", 4))
	} else {
		// In a healthy cluster no volume is tied to a node that gets replaced.
		all = append(all, set(zonal, "spot", 8), set(csi.ClassPinnedNFS, "on-demand", 2), set(releasable, "on-demand", 2))
		all = append(all, controlObjects()...)
	}
	for lane := range jobLanes {
		all = append(all, objects.Claim(namespace, laneName(lane), movable[lane%len(movable)]))
	}
	return s.lab.CreateAll(ctx, all...)
}

func laneName(lane int) string { return fmt.Sprintf("job-%d", lane) }

// rerunJob replaces a lane's job with a new one on the same claim.
func (s *soak) rerunJob(ctx context.Context, random *rand.Rand) error {
	claim := laneName(random.IntN(jobLanes))
	err := s.lab.Client.DeleteAllOf(ctx, &batchv1.Job{}, client.InNamespace(namespace), client.MatchingLabels{objects.AppLabel: claim},
		client.PropagationPolicy(metav1.DeletePropagationBackground))
	if err != nil {
		return err
	}
	runFor := time.Duration(5+random.IntN(20)) * time.Second
	job := objects.Job(objects.Pod(namespace, claim, objects.Mounting(claim), objects.Requesting("2", "1Gi"), objects.Annotated(kubelet.RunFor, runFor.String())))
	job.Name, job.GenerateName, job.Labels = "", claim+"-", map[string]string{objects.AppLabel: claim}
	return s.lab.Client.Create(ctx, job)
}

// resizeWeb makes the demand swing, so that pools grow and shrink.
func (s *soak) resizeWeb(ctx context.Context, random *rand.Rand) error {
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, random.IntN(3)*8)
	return s.lab.Client.Patch(ctx, objects.Deployment(objects.Pod(namespace, "web"), 0), client.RawPatch(types.MergePatchType, patch))
}
