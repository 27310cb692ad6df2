// Package decide holds the scaler's decisions, apart from the planner's. It holds no client or clock.
package decide

import (
	"cmp"
	"maps"
	"slices"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/poolstate"
)

// Want is how many machines a pool's pods need in each zone. The empty zone is any zone.
type Want map[string]int32

// Growth is the calls to the cloud that satisfy a Want.
type Growth struct {
	// Calls has at most one entry without a zone, and that comes first.
	Calls []cloud.Growth
	// Orders say where the machines are expected.
	Orders []api.Order
	// OutOfReach lists wanted zones that the pool would not get to before its maximum.
	OutOfReach []string
}

// Add is the number of machines that the calls ask for.
func (g Growth) Add() int32 { return g.byZone().total() }

// Grow works out the fewest calls that bring the wanted machines. It orders no more than room machines.
func Grow(pool *poolstate.State, want Want, room int32) Growth {
	reusable := pool.Reusable()
	room = min(room, pool.Max-pool.Desired+reusable)
	if len(pool.Zones) < 2 {
		want = Want{"": want.total()}
	}
	expected := balance(pool, want)
	if pool.AimsAtZones && (expected.total() > want.total() || len(want) == 1 && want[""] == 0) {
		if aimed := aim(pool, want, min(room, pool.Max-pool.Desired)); len(aimed.Calls) > 0 && !pool.Skews(aimed.byZone()) {
			return aimed
		}
	}
	var growth Growth
	// Give up the zone that costs the most until the rest fits.
	for want = maps.Clone(want); expected.total() > max(room, want.total()); expected = balance(pool, want) {
		zone := fullest(pool, want)
		if want[zone]--; want[zone] == 0 {
			delete(want, zone)
			growth.OutOfReach = append(growth.OutOfReach, zone)
		}
	}
	growth.Orders = expected.orders(room)
	count := min(room, expected.total())
	if count <= 0 {
		return growth
	}
	add := count - reusable
	// Some clouds try a failed launch again only when the size is written.
	if !clouds.Of(pool.Provider).RetriesLaunches && pool.Desired < pool.Max {
		add = max(add, 1)
	}
	if add > 0 {
		growth.Calls = []cloud.Growth{{Add: add}}
	}
	return growth
}

// aim makes one call for each zone, unless the pool would be uneven after one of them.
func aim(pool *poolstate.State, want Want, room int32) Growth {
	growth := Growth{Orders: want.orders(room)}
	if skewsOnTheWay(pool, growth.Orders) {
		growth.Orders = inTurns(pool, growth.Orders)
	}
	for _, order := range growth.Orders {
		growth.Calls = append(growth.Calls, cloud.Growth{Add: order.Count, Zone: order.Zone})
	}
	return growth
}

// skewsOnTheWay checks the zones after each order, since the call for the next may fail.
func skewsOnTheWay(pool *poolstate.State, orders []api.Order) bool {
	added := Want{}
	for _, order := range orders {
		if added[order.Zone] += order.Count; pool.Skews(added) {
			return true
		}
	}
	return false
}

// inTurns splits the orders so that each machine goes to the emptiest zone that still waits for one.
// No step is then more uneven than the end.
func inTurns(pool *poolstate.State, orders []api.Order) (split []api.Order) {
	if orders[0].Zone == "" {
		split, orders = []api.Order{orders[0]}, orders[1:]
	}
	sizes, waiting := clouds.ZoneSizes(&pool.ScalingPoolStatus), slices.Clone(orders)
	for len(waiting) > 0 {
		// The sort is stable, so a tie goes to the zone of the last turn and lengthens its call.
		slices.SortStableFunc(waiting, func(a, b api.Order) int { return cmp.Compare(sizes[a.Zone], sizes[b.Zone]) })
		zone := waiting[0].Zone
		if len(split) == 0 || split[len(split)-1].Zone != zone {
			split = append(split, api.Order{Zone: zone})
		}
		split[len(split)-1].Count++
		sizes[zone]++
		if waiting[0].Count--; waiting[0].Count == 0 {
			waiting = waiting[1:]
		}
	}
	return split
}

func (g Growth) byZone() Want {
	added := Want{}
	for _, call := range g.Calls {
		added[call.Zone] += call.Add
	}
	return added
}

func (w Want) total() (total int32) {
	for _, count := range w {
		total += count
	}
	return total
}

func (w Want) orders(room int32) []api.Order {
	var orders []api.Order
	for _, zone := range slices.Sorted(maps.Keys(w)) {
		if count := min(w[zone], room); count > 0 {
			orders = append(orders, api.Order{Count: count, Zone: zone})
			room -= count
		}
	}
	return orders
}

func balance(pool *poolstate.State, want Want) Want {
	return clouds.Balance(&pool.ScalingPoolStatus, want)
}

// fullest returns the wanted zone that would end up with the most machines.
func fullest(pool *poolstate.State, want Want) (fullest string) {
	sizes := clouds.ZoneSizes(&pool.ScalingPoolStatus)
	for _, zone := range pool.Zones {
		if want[zone] > 0 && (fullest == "" || sizes[zone]+want[zone] > sizes[fullest]+want[fullest]) {
			fullest = zone
		}
	}
	return fullest
}
