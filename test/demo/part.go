package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"unmoor.io/unmoor/test/e2e/stories"
	"unmoor.io/unmoor/test/lab"
)

// stuckFor is how long the pods get to come free without Unmoor.
const stuckFor = 5 * time.Second

// play shows one way to install Unmoor: its stories without it, then with it, and how they ended.
func (d *demo) play(ctx context.Context, part stories.Part) error {
	clusters := slices.DeleteFunc(slices.Clone(d.clusters), func(c *cluster) bool { return len(part.Stories[c.cloud]) == 0 })
	if err := stories.Each(clusters, func(c *cluster) error { return c.stage(ctx, part) }); err != nil {
		return err
	}
	var scenes []*stories.Scene
	for _, c := range clusters {
		scenes = append(scenes, c.scenes...)
	}
	if err := d.showStuckPods(ctx, scenes); err != nil {
		return err
	}
	err := d.showUnmoorAtWork(ctx, part, clusters, scenes)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(err, d.showResults(ctx, scenes), d.addCounters(ctx, clusters))
}

// stage stops the Unmoor of an earlier part, so that the new stories get stuck.
func (c *cluster) stage(ctx context.Context, part stories.Part) (err error) {
	if c.unmoor != nil {
		if err := c.unmoor.Terminate(ctx); err != nil {
			return fmt.Errorf("stop Unmoor: %w", err)
		}
	}
	c.scenes, err = c.Stage(ctx, part)
	return err
}

func (c *cluster) startUnmoor(ctx context.Context, part stories.Part) (err error) {
	if c.unmoor, err = c.Lab.StartUnmoor(ctx, c.Unmoor(part)); err != nil {
		return err
	}
	return c.unmoor.AwaitReady(ctx)
}

func (d *demo) showStuckPods(ctx context.Context, scenes []*stories.Scene) error {
	if err := stories.Each(scenes, func(scene *stories.Scene) error { return scene.StaysStuck(ctx, stuckFor) }); err != nil {
		return err
	}
	d.screen.line("Without Unmoor:")
	for _, scene := range scenes {
		d.screen.wrapped(fmt.Sprintf("  %-14s %-6s", scene.Name, scene.Cloud.Name()),
			fmt.Sprintf("%s. Still stuck after %s: %s", scene.Problem, stuckFor, describePods(scene.Stuck)))
	}
	return nil
}

func (d *demo) showUnmoorAtWork(ctx context.Context, part stories.Part, clusters []*cluster, scenes []*stories.Scene) error {
	d.screen.line("\nUnmoor starts:")
	teller := newNarrator(d.screen, clusters)
	err := stories.Each(clusters, func(c *cluster) error { return c.startUnmoor(ctx, part) })
	if err != nil {
		return err
	}
	following, stop := context.WithCancel(ctx)
	var followers sync.WaitGroup
	defer followers.Wait()
	defer stop()
	followers.Go(func() { teller.follow(following) })
	err = stories.Each(scenes, func(scene *stories.Scene) error {
		command, err := scene.Operate(ctx)
		if err != nil {
			return err
		}
		if command != "" {
			teller.tell(ctx, scene, "A person runs: "+command)
		}
		if err := scene.AwaitRunning(ctx); err != nil {
			return err
		}
		teller.tell(ctx, scene, "Running: "+describePods(scene.Stuck))
		return nil
	})
	if err != nil {
		return err
	}
	// A release is over, and counted, only once Unmoor has seen its pod Ready.
	return stories.Each(clusters, func(c *cluster) error {
		return lab.Await(ctx, lab.Patience, func() error { return c.Lab.RepairsFinished(ctx) })
	})
}
