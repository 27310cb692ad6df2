package main

import (
	"context"
	"strings"

	"unmoor.io/unmoor/test/e2e/stories"
)

// predict opens the demo with workloads that are healthy.
func (d *demo) predict(ctx context.Context) (*stories.Scene, error) {
	d.screen.heading("Before an outage: which of two healthy databases would survive the loss of their node?")
	c, part := d.clusters[0], stories.Part{}
	if err := c.stage(ctx, part); err != nil {
		return nil, err
	}
	if err := c.startUnmoor(ctx, part); err != nil {
		return nil, err
	}
	shop, err := c.OpenShop(ctx)
	if err != nil {
		return nil, err
	}
	return shop, d.showCommand(ctx, shop, "check")
}

// lookBack ends it with the loss that was predicted.
func (d *demo) lookBack(ctx context.Context, shop *stories.Scene) error {
	d.screen.heading("After an outage: what happened?")
	d.screen.line("The node of the first two databases dies. A person runs what check advised: unmoor " + strings.Join(stories.ShopFix, " ") + "\n")
	if err := shop.LoseShop(ctx); err != nil {
		return err
	}
	if err := d.showCommand(ctx, shop, "outages"); err != nil {
		return err
	}
	d.screen.line("")
	return d.showCommand(ctx, shop, "outages", shop.LostNode())
}

func (d *demo) showCommand(ctx context.Context, scene *stories.Scene, args ...string) error {
	out, err := scene.Lab.Command(ctx, args...)
	if err == nil {
		d.screen.line("$ unmoor " + strings.Join(args, " ") + "\n" + strings.TrimSpace(out))
	}
	return err
}
