package decide

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/poolstate"
)

var (
	now    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	timing = poolstate.Timing{ReadLag: time.Minute, ProvisionTime: 15 * time.Minute, InitialBackoff: time.Minute, MaxBackoff: time.Hour}
	zones  = []string{"a", "b", "c"}
)

// poolOf has one machine for each letter of machines, in that zone.
func poolOf(provider, machines string, aims bool, largest, unfilled int32) *poolstate.State {
	read := cloud.Pool{Max: largest, Desired: int32(len(machines)) + unfilled, Zones: zones, AimsAtZones: aims}
	for i, zone := range machines {
		read.Machines = append(read.Machines, cloud.Machine{ID: fmt.Sprint(i), Zone: string(zone), State: api.InstanceRunning})
	}
	pool := poolstate.New(provider, "pool", timing)
	pool.Observe(read, now, now)
	if unfilled > 0 {
		pool.FailOrders(poolstate.NoCapacity, "", now)
	}
	return pool
}

func rebalancing(pool *poolstate.State) *poolstate.State {
	pool.Rebalances = true
	return pool
}

func TestAFullGroupThatOwesMachinesIsWaitedForEvenByAZonalPod(t *testing.T) {
	if growth := Grow(poolOf(clouds.AWS, "ab", true, 3, 1), Want{"c": 1}, 100); len(growth.Calls) > 0 || len(growth.Orders) != 1 {
		t.Errorf("got %+v, want one order and no call", growth)
	}
}

func TestGrow(t *testing.T) {
	for name, c := range map[string]struct {
		pool       *poolstate.State
		want       Want
		calls      []cloud.Growth
		outOfReach []string
	}{
		"any zone":                      {poolOf(clouds.AWS, "", true, 10, 0), Want{"": 4}, []cloud.Growth{{Add: 4}}, nil},
		"aimed":                         {poolOf(clouds.AWS, "ab", true, 10, 0), Want{"c": 1}, []cloud.Growth{{Add: 1, Zone: "c"}}, nil},
		"aimed, after the plain call":   {poolOf(clouds.AWS, "aa", true, 10, 0), Want{"": 1, "a": 1}, []cloud.Growth{{Add: 1}, {Add: 1, Zone: "a"}}, nil},
		"an even spread is one call":    {poolOf(clouds.AWS, "", true, 10, 0), Want{"a": 2, "b": 2, "c": 2}, []cloud.Growth{{Add: 6}}, nil},
		"the emptiest zone":             {poolOf(clouds.Azure, "ab", false, 10, 0), Want{"c": 1}, []cloud.Growth{{Add: 1}}, nil},
		"a tie may go wrong":            {poolOf(clouds.Azure, "", false, 10, 0), Want{"c": 1}, []cloud.Growth{{Add: 3}}, nil},
		"the surplus serves other pods": {poolOf(clouds.Azure, "", false, 10, 0), Want{"c": 1, "": 2}, []cloud.Growth{{Add: 3}}, nil},
		"out of reach":                  {poolOf(clouds.Azure, "aaa", false, 6, 0), Want{"a": 1}, nil, []string{"a"}},
		"aimed, and still even":         {rebalancing(poolOf(clouds.AWS, "", true, 10, 0)), Want{"c": 1}, []cloud.Growth{{Add: 1, Zone: "c"}}, nil},
		"aiming would skew":             {rebalancing(poolOf(clouds.AWS, "c", true, 10, 0)), Want{"c": 1}, []cloud.Growth{{Add: 5}}, nil},
		"a group still owes it":         {poolOf(clouds.AWS, "", false, 10, 2), Want{"": 2}, nil, nil},
		"a group owes part of it":       {poolOf(clouds.AWS, "", false, 10, 2), Want{"": 5}, []cloud.Growth{{Add: 3}}, nil},
		"a scale set needs a write":     {poolOf(clouds.Azure, "", false, 10, 2), Want{"": 2}, []cloud.Growth{{Add: 1}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			growth := Grow(c.pool, c.want, 100)
			if diff := cmp.Diff(Growth{Calls: c.calls, Orders: growth.Orders, OutOfReach: c.outOfReach}, growth); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestBalancingReachesTheWantedZonesHoweverTiesFall(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		machines, sizes, want := "", map[string]int32{}, Want{}
		for range random.IntN(8) {
			zone := zones[random.IntN(3)]
			machines += zone
			sizes[zone]++
		}
		for range 1 + random.IntN(5) {
			want[zones[random.IntN(3)]]++
		}
		added := Want{}
		for range Grow(poolOf(clouds.Azure, machines, false, 100, 0), want, 100).Add() {
			order := slices.Clone(zones)
			random.Shuffle(3, func(i, j int) { order[i], order[j] = order[j], order[i] })
			zone := slices.MinFunc(order, func(a, b string) int { return int(sizes[a] - sizes[b]) })
			sizes[zone]++
			added[zone]++
		}
		if slices.ContainsFunc(zones, func(zone string) bool { return added[zone] < want[zone] }) {
			t.Fatalf("seed %d: a pool of %q that wants %v got %v", seed, machines, want, added)
		}
	}
}

func TestNoCallLeavesARebalancingPoolUneven(t *testing.T) {
	pool := rebalancing(poolOf(clouds.AWS, "ccc", true, 20, 0))
	growth, added := Grow(pool, Want{"a": 4, "b": 4}, 100), Want{}
	for _, call := range growth.Calls {
		if added[call.Zone] += call.Add; pool.Skews(added) {
			t.Errorf("the pool is uneven after %v of %+v", added, growth.Calls)
		}
	}
	if diff := cmp.Diff(Want{"a": 4, "b": 4}, added); diff != "" || len(growth.Orders) != len(growth.Calls) {
		t.Errorf("got %+v, want an order for each call and (-want +got):\n%s", growth, diff)
	}
}
