package forecast

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// horizon is how long a loss is followed.
const horizon = 7 * 24 * time.Hour

// story is the course of one loss.
type story struct {
	*forecaster
	loss
	casualties []*casualty
	// unmoorBack is zero unless all its pods are lost. stopped has the drivers of which that is true, each with its controller's pods.
	unmoorBack time.Duration
	stopped    map[string][]*casualty
	notes      []string

	// detached and repaired have what Unmoor did, and left what it did not.
	detached map[cluster.Key]time.Duration
	repaired map[cluster.Key]repair
	left     map[cluster.Key][]recovery.Decision
	// counted is how many of those repairs use up the hourly limit.
	counted int
	// blocked has the successors that fit no node.
	blocked map[cluster.Key]plan.PodPlan
}

type repair struct {
	pins.Repair
	at time.Duration
	// late says which limit has put it off, if one has.
	late string
}

// play steps from one change to the next, and has Unmoor decide at each. Given a change to try, it takes Unmoor to be acting.
func (f *forecaster) play(l loss, try func(*cluster.View)) *story {
	s := &story{
		forecaster: f, loss: l, stopped: map[string][]*casualty{}, blocked: map[cluster.Key]plan.PodPlan{},
		detached: map[cluster.Key]time.Duration{}, repaired: map[cluster.Key]repair{},
	}
	s.casualties = f.casualtiesOf(s)
	s.loseHelpers()
	mounting := slices.DeleteFunc(slices.Clone(s.casualties), func(c *casualty) bool { return len(c.Claims) == 0 })
	if len(mounting) == 0 {
		return s
	}
	view, others := s.stage(mounting)
	settings, from := f.Settings, s.unmoorBack
	if try != nil {
		settings.DryRun, settings.OwnNamespace = false, ""
		try(view)
	} else if !f.acts() {
		from = never
	}
	for at := noticed; at < horizon; {
		pods := slices.Clone(others)
		for _, c := range mounting {
			if at < c.removed {
				pods = append(pods, c.Pod)
			}
			if replaced := c.replaced(); at >= replaced {
				pods = append(pods, c.successor(f.Now.Add(replaced)))
			}
		}
		view.Pods = cluster.NewPodSet(pods...)
		d := recovery.Decide(view, settings, f.Now.Add(at))
		view.Outages, s.left = d.View.Outages, map[cluster.Key][]recovery.Decision{}
		next := never
		for _, decision := range d.All {
			if decision.Due() && at >= from {
				s.carryOut(view, decision, at)
				continue
			}
			for _, claim := range decision.Claims {
				s.left[claim] = append(s.left[claim], decision)
			}
			switch wait := decision.Wait; {
			case decision.Due():
				next = min(next, from)
			case wait.Reason == recovery.WaitLimit:
				next = min(next, at+max(time.Minute, at/8))
			case wait.Until.After(d.Time):
				next = min(next, wait.Until.Sub(f.Now))
			}
		}
		for _, c := range mounting {
			if c.removed > at {
				next = min(next, c.removed)
			}
		}
		at = next
	}
	return s
}

// stage returns the view just after the loss, as Unmoor's watches would have it, and its pods on other nodes.
// It has only the claims that the decisions about these pods read, since every node of a large cluster is tried.
func (s *story) stage(mounting []*casualty) (view *cluster.View, others []*cluster.Pod) {
	view = s.without(s.loss)
	view.Claims, view.Volumes = map[cluster.Key]*corev1.PersistentVolumeClaim{}, map[string]*corev1.PersistentVolume{}
	view.Attachments, view.Outages = map[string]*storagev1.VolumeAttachment{}, maps.Clone(s.present.View.Outages)
	view.Events, view.NodeLeases = nil, nil
	maps.DeleteFunc(view.Outages, func(_ string, outage *api.NodeOutage) bool { return !outage.Open() && outage.Status.ReplacedBy == "" })

	var claims []cluster.Key
	seen := map[string]bool{}
	for _, c := range mounting {
		for _, key := range c.ClaimKeys() {
			claims = append(claims, key)
			if attachment := s.attachment(key, c.NodeName); attachment != nil {
				view.Attachments[attachment.Name] = attachment
			}
			// Peers matter only where data may be given up.
			if volume := s.View.VolumeOf(key); volume == nil || !pins.KeepsNode(s.View, volume) && pins.GuardOf(s.View, key) != pins.Local || seen[familyOf(c.Pod)] {
				continue
			}
			if !seen[c.Namespace] {
				claims = append(claims, s.idle[c.Namespace]...)
			}
			seen[c.Namespace], seen[familyOf(c.Pod)] = true, true
			for _, peer := range s.families[familyOf(c.Pod)] {
				if !slices.Contains(s.nodes, peer.NodeName) {
					others, claims = append(others, s.promoted(peer)), append(claims, peer.ClaimKeys()...)
				}
			}
		}
	}
	for _, key := range claims {
		if claim := s.View.Claims[key]; claim != nil {
			view.Claims[key] = claim
			for _, name := range append(slices.Clip(s.volumes[key]), claim.Spec.VolumeName) {
				if volume := s.View.Volumes[name]; volume != nil {
					view.Volumes[name] = volume
				}
			}
		}
	}
	s.witness(view)
	return view, others
}

// witness gives the view the history of the loss, and the cloud controller's Event. A new Unmoor has seen no Node go, so that proves nothing to it.
func (s *story) witness(view *cluster.View) {
	view.History = &cluster.History{Listening: true, Heartbeats: map[string]cluster.Heartbeat{}, Departures: map[string]cluster.Departure{}}
	for _, name := range s.nodes {
		view.History.Heartbeats[name] = cluster.Heartbeat{RenewTime: s.Now, Duration: cluster.DefaultLeaseDuration, Quiet: s.Now, Renewed: true}
		if view.Nodes[name] == nil {
			view.History.Departures[name] = cluster.Departure{Node: silent(s.View.Nodes[name], s.Now.Add(noticed)), Time: s.Now.Add(noticed)}
		}
	}
	if len(view.History.Departures) == 0 || s.unmoorBack > 0 {
		return
	}
	view.Pods = cluster.NewPodSet()
	view.Outages = liveness.Assess(view, s.Now.Add(noticed)).Outages
	for name := range view.History.Departures {
		view.Outages[liveness.ObjectName(name)].Status.DeletedByCloud = true
	}
}

func (s *story) carryOut(view *cluster.View, decision recovery.Decision, at time.Duration) {
	if decision.Node == "" {
		if _, done := s.repaired[decision.Claim]; !done && !decision.Tidying {
			s.repaired[decision.Claim] = s.inTurn(decision, at)
		}
		return
	}
	if decision.Action != pins.DetachVolume {
		return
	}
	for _, c := range s.casualties {
		if c.NodeName == decision.Node && decision.Deletes(c.Pod) {
			c.removed = min(c.removed, at)
		}
	}
	for _, disk := range decision.Disks {
		s.detached[disk.Claim] = at
		delete(view.Attachments, disk.Attachment.Name)
	}
}

// inTurn puts a repair off to the first hour that has room for it.
func (s *story) inTurn(decision recovery.Decision, due time.Duration) repair {
	if !decision.NeedsRecord() || !s.Settings.CountsHourly(decision.Action) {
		return repair{Repair: decision.Repair, at: due}
	}
	allowance := s.Settings.Allowance("volume repairs")
	hours := s.counted / allowance.PerHour
	s.counted++
	return repair{decision.Repair, due + time.Duration(hours)*time.Hour, allowance.Hourly(s.counted).Message}
}
