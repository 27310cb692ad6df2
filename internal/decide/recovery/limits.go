package recovery

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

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
	begun, underWay, attached := sets.New[string](), sets.New[string](), sets.New[string]()
	if d.Concurrent > 0 {
		for _, attachment := range d.View.Attachments {
			attached.Insert(attachment.Spec.NodeName)
		}
	}
	for _, outage := range d.View.Outages {
		for _, done := range outage.Status.Actions {
			node, age := outage.Spec.Node, d.Time.Sub(done.Time.Time)
			if !pins.Action(done.Action).FailsOver() || age >= time.Hour {
				continue
			}
			if begun.Insert(node); age < StuckAfter && attached.Has(node) {
				underWay.Insert(node)
			}
		}
	}
	return &nodeAllowance{Allowance{d.Limits, len(underWay), len(begun), "nodes"}, begun}
}

// admit lets work on a node go on once it has begun.
func (a *nodeAllowance) admit(node string) Wait {
	if a.begun.Has(node) {
		return Wait{}
	}
	wait := cmp.Or(a.Hourly(1), a.atOnce())
	if wait.Reason == "" {
		a.begun.Insert(node)
		a.UnderWay, a.InLastHour = a.UnderWay+1, a.InLastHour+1
	}
	return wait
}
