// Package sim is only tests: a seeded simulation that plays the scaler's real loop, with the real
// planner, against a cloud and a cluster that misbehave on a fake clock.
//
// `make mutants` takes each of the scaler's guards out in turn and checks that the simulation fails.
package sim
