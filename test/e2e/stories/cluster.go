package stories

import (
	"context"
	"errors"
	"sync"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakeazure"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/kubelet"
)

// Clouds are the names that Start takes.
var Clouds = []string{"aws", "azure"}

// Cluster is a lab on one fake cloud, with that cloud's stories.
type Cluster struct {
	Lab    *lab.Lab
	Cloud  fakecloud.Cloud
	Scenes []*Scene
}

// Start starts a cluster with Unmoor installed but not running, and nothing staged.
func Start(ctx context.Context, cloud string) (*Cluster, error) {
	l, err := lab.Start(ctx, lab.Options{Values: []string{"scaler.mode=standalone"}, Kubelets: kubelet.Options{PromptPodGC: true}})
	if err != nil {
		return nil, err
	}
	c := &Cluster{Lab: l}
	var stories []Story
	if cloud == "aws" {
		c.Cloud, stories = fakeaws.Start(l.Kubelets), []Story{staleClaim, tenApart, pinnedNFS, stuckSpot}
	} else {
		c.Cloud, stories = fakeazure.Start(l.Kubelets), []Story{zrsJob, lostLocal, failover}
	}
	for _, story := range stories {
		c.Scenes = append(c.Scenes, &Scene{Story: story, Cluster: c})
	}
	return c, nil
}

// Stop ends the lab, Unmoor with it, and the cloud.
func (c *Cluster) Stop() {
	c.Lab.Stop()
	c.Cloud.Close()
}

// Unmoor says how to run the product here. The waits are shortened, since the lab's machines boot in a second.
func (c *Cluster) Unmoor() lab.UnmoorOptions {
	return lab.UnmoorOptions{
		Env:   c.Cloud.Env(),
		Flags: append(c.Cloud.Flags(), "--scaler=standalone", "--node-gone-grace=2s", "--release-grace=3s", "--scan-interval=1s", "--cloud-read-lag=3s"),
	}
}

// Each runs play on every item at once, and joins the errors.
func Each[T any](items []T, play func(T) error) error {
	errs := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { errs[i] = play(item) })
	}
	group.Wait()
	return errors.Join(errs...)
}
