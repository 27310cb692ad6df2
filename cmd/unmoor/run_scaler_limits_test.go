package main

import "testing"

func TestTheLimitsReachTheScaler(t *testing.T) {
	flags, err := validateScaler(t, goodScaler+"--max-scale-down-parallelism=2 --max-nodes-total=7")
	if got := flags.scalerOptions(); err != nil || got.MaxRemovals != 2 || got.Plan.MaxNodesTotal != 7 {
		t.Errorf("got %+v and error %v", got, err)
	}
}
