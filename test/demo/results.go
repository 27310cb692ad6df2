package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// showResults prints what became of each stuck pod, and returns an error unless every story ended well.
func (d *demo) showResults(ctx context.Context) error {
	d.screen.heading("3. Result")
	var failures []error
	rows := [][]string{{"STORY", "POD", "NOW", "NODE", "HOW"}}
	for _, scene := range d.scenes {
		pods, err := scene.StuckPodsNow(ctx)
		if err != nil {
			return err
		}
		how, err := scene.Outcome(ctx)
		if err != nil {
			how, failures = "FAILED", append(failures, fmt.Errorf("%s: %w", scene.Name, err))
		}
		story := scene.Name
		for _, pod := range pods {
			rows = append(rows, []string{story, pod.Name, string(pod.Status.Phase), cmp.Or(pod.Spec.NodeName, "-"), how})
			story, how = "", ""
		}
	}
	return errors.Join(append(failures, d.screen.table(rows), d.showCounters(ctx))...)
}

// showCounters adds up both clusters' repair counters.
func (d *demo) showCounters(ctx context.Context) error {
	counters, destroyed := map[string]float64{}, 0
	for _, c := range d.clusters {
		destroyed += len(c.Lab.Storage.Destroyed())
		if c.unmoor == nil {
			continue
		}
		metrics, err := c.unmoor.Metrics(ctx)
		if err := errors.Join(err, c.unmoor.Crashed()); err != nil {
			return err
		}
		for _, sample := range metrics.Select("unmoor_repairs_total") {
			if sample.Value > 0 {
				counters[sample.Metric.String()] += float64(sample.Value)
			}
		}
	}
	d.screen.line("")
	var rows [][]string
	for _, series := range slices.Sorted(maps.Keys(counters)) {
		rows = append(rows, []string{series, fmt.Sprint(counters[series])})
	}
	return d.screen.table(append(rows, []string{"Disks destroyed", fmt.Sprint(destroyed)}))
}
