package ledger

import "unmoor.io/unmoor/internal/api"

// ZoneSizes counts the machines that each zone has or is about to get, less those on their way out.
func (l *Ledger) ZoneSizes() map[string]int32 {
	sizes := map[string]int32{}
	for i := range l.Instances {
		if instance := &l.Instances[i]; instance.State != api.InstanceTerminating && !l.Doomed(instance.ID) {
			sizes[instance.Zone]++
		}
	}
	for _, order := range l.Orders {
		sizes[order.Zone] += order.Count
	}
	return sizes
}

// Skews reports whether adding these numbers of machines, or removing them if negative, could make the
// cloud rebalance. It would then terminate machines of its own choice, busy or not.
func (l *Ledger) Skews(change map[string]int32) bool {
	if !l.Read.Rebalances {
		return false
	}
	sizes := l.ZoneSizes()
	for _, a := range l.Zones {
		for _, b := range l.Zones {
			widened := change[a] - change[b]
			if widened > 0 && sizes[a]-sizes[b]+widened > 1 {
				return true
			}
		}
	}
	return false
}
