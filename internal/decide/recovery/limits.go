package recovery

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// Limits are zero unless the user has set them.
type Limits struct {
	Concurrent int `json:"maxConcurrent,omitempty"`
	PerHour    int `json:"maxPerHour,omitempty"`
}

// CountsHourly reports whether a volume's repair uses up the hourly limit. The default one lets a whole zone recover.
func (l Limits) CountsHourly(action pins.Action) bool { return l.PerHour > 0 || action.GivesUpData() }

// Allowance is the limits, and how much of them is taken. Nodes, volume repairs and requests for a node have one each.
type Allowance struct {
	Limits
	UnderWay, InLastHour int
	unit                 string
}

// Allowance has the default for each limit that is unset. The unit is what it counts, in the plural.
func (l Limits) Allowance(unit string) Allowance {
	return Allowance{Limits: Limits{Concurrent: cmp.Or(max(l.Concurrent, 0), 5), PerHour: cmp.Or(max(l.PerHour, 0), 60)}, unit: unit}
}

// Hourly is zero if so many more may begin within the hour.
func (a Allowance) Hourly(more int) Wait {
	if a.PerHour <= 0 || a.InLastHour+more <= a.PerHour {
		return Wait{}
	}
	return waitFor(WaitLimit, "The limit of %d %s an hour is reached (--max-repairs-per-hour).", a.PerHour, a.unit)
}

func (a Allowance) atOnce() Wait {
	if a.Concurrent <= 0 || a.UnderWay < a.Concurrent {
		return Wait{}
	}
	return waitFor(WaitLimit, "The limit of %d %s at a time is reached (--max-concurrent-repairs).", a.Concurrent, a.unit)
}

// StuckAfter is when a failover or a repair's step stops counting as under way, so that one that fails delays no other.
const StuckAfter = time.Minute

// nodeAllowance counts nodes, not disks: a node that is half detached is no safer than one that is fully so.
// It has no defaults, and goes by the NodeOutages, so it outlives a restart.
type nodeAllowance struct {
	Allowance
	begun sets.Set[string]
}

func (d *Decisions) newNodeAllowance() *nodeAllowance {
	a, attached := &nodeAllowance{Allowance{Limits: d.Limits, unit: "nodes"}, sets.New[string]()}, sets.New[string]()
	if d.Concurrent > 0 {
		for _, attachment := range d.View.Attachments {
			attached.Insert(attachment.Spec.NodeName)
		}
	}
	for _, outage := range d.View.Outages {
		node, last := outage.Spec.Node, outage.Status.Admitted.Time
		for _, done := range outage.Status.Actions {
			if pins.Action(done.Action).FailsOver() {
				last = cluster.Latest(last, done.Time.Time)
			}
		}
		if last.IsZero() {
			continue
		}
		if d.Time.Sub(last) < time.Hour {
			a.InLastHour++
		}
		if d.Time.Sub(last) < StuckAfter && attached.Has(node) {
			a.UnderWay++
		}
		if d.Time.Sub(last) < time.Hour || !last.Before(outage.Status.Began.Time) {
			a.begun.Insert(node)
		}
	}
	return a
}

// admit lets work on a node go on once it has begun. It notes the time, since a failover whose every write fails records no action.
func (a *nodeAllowance) admit(outage *api.NodeOutage, now time.Time) Wait {
	if a.Limits == (Limits{}) || a.begun.Has(outage.Spec.Node) {
		return Wait{}
	}
	wait := cmp.Or(a.Hourly(1), a.atOnce())
	if wait.Reason == "" {
		a.begun.Insert(outage.Spec.Node)
		a.UnderWay, a.InLastHour, outage.Status.Admitted = a.UnderWay+1, a.InLastHour+1, metav1.NewMicroTime(now.Truncate(time.Microsecond))
	}
	return wait
}
