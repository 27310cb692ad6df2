package main

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	mebibyte = 1 << 20
	// What counts as flat. The slack is for bounded caches, such as that of recent Events, that are still filling.
	heapGrowth, heapSlack = 1.2, 2 * mebibyte
	goroutineSlack        = 10
	fewestSamples         = 8
)

type sample struct {
	at               time.Time
	heap, goroutines float64
}

// trend compares the second quarter of one process's samples with the last. The first is its warm-up.
func trend(samples []sample) (string, error) {
	if len(samples) < fewestSamples {
		return "", fmt.Errorf("no process lived for more than %d samples", len(samples))
	}
	quarter := len(samples) / 4
	early, late := medians(samples[quarter:2*quarter]), medians(samples[len(samples)-quarter:])
	summary := fmt.Sprintf("live heap %.1f -> %.1f MiB, goroutines %.0f -> %.0f, over %s", early.heap/mebibyte, late.heap/mebibyte,
		early.goroutines, late.goroutines, samples[len(samples)-1].at.Sub(samples[0].at).Round(time.Second))
	if early.heap == 0 || early.goroutines == 0 {
		return "", errors.New("the process does not export its heap and goroutines")
	}
	if late.heap > early.heap*heapGrowth+heapSlack || late.goroutines > early.goroutines+goroutineSlack {
		return "", errors.New(summary)
	}
	return summary, nil
}

func medians(samples []sample) sample {
	var heaps, goroutines []float64
	for _, taken := range samples {
		heaps, goroutines = append(heaps, taken.heap), append(goroutines, taken.goroutines)
	}
	slices.Sort(heaps)
	slices.Sort(goroutines)
	return sample{heap: heaps[len(samples)/2], goroutines: goroutines[len(samples)/2]}
}
