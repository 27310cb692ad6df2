package sim

import (
	"context"
	"slices"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

// provider is the scaler's way into the cloud, where most of the assertions stand.
type provider struct{ *process }

func (p provider) send(crashChance float64) error {
	switch err := p.travel(crashChance); {
	case err != nil:
		return err
	case p.under(throttling) && p.chance(0.5):
		p.seen["throttled"]++
		return &cloud.ThrottledError{RetryAfter: p.within(20 * time.Second)}
	case p.under(flakyCloud) && p.chance(0.15):
		return errTransport
	}
	return nil
}

func (p provider) linger() {
	if during := p.onWrite; during != nil {
		p.onWrite = nil
		during()
	}
}

func (p provider) reply() error {
	if err := p.travel(crashAtWrite); err != nil {
		return err
	}
	if p.under(flakyCloud) && p.chance(0.6) {
		p.note("lost reply", "")
		return errTransport
	}
	return nil
}

func (p provider) Pools(context.Context) ([]cloud.Pool, error) {
	if err := p.send(crashAtRead); err != nil {
		return nil, err
	}
	var pools []cloud.Pool
	for _, g := range p.groups {
		pool := p.read(g)
		if p.under(flakyCloud) && p.chance(0.05) {
			pool = cloud.Pool{Name: g.name, Skipped: "could not be read", Unread: true}
			g.troubledAt = p.now()
		}
		pools = append(pools, pool)
	}
	return pools, p.travel(0)
}

func (p provider) Pool(_ context.Context, name string) (cloud.Pool, error) {
	if err := p.send(crashAtRead); err != nil {
		return cloud.Pool{}, err
	}
	pool := p.read(p.group(name))
	p.task.readSize[name] = pool.Desired
	return pool, p.travel(0)
}

func (p provider) Grow(_ context.Context, pool cloud.Pool, growth cloud.Growth) error {
	g, size := p.group(pool.Name), pool.Desired+growth.Add
	p.checkFresh("grew a pool")
	p.linger()
	if err := p.send(crashAtWrite); err != nil {
		g.troubledAt = p.now()
		return err
	}
	p.note("grow", "%s from %d (truly %d) by %d in zone %q", g.name, pool.Desired, g.desired, growth.Add, growth.Zone)
	p.checkGrowth(g, size, growth)
	p.task.readSize[g.name] = size
	if growth.Zone != "" {
		p.seen["grow in zone"]++
		size = g.desired + growth.Add
	}
	if size > g.max || p.under(denying) {
		g.troubledAt = p.now()
		return cloud.ErrRejected
	}
	g.desired, g.launchAt = size, p.now().Add(p.within(6*time.Second))
	for i := int32(0); i < growth.Add && growth.Zone != ""; i++ {
		p.launch(g, growth.Zone)
	}
	p.runGroup(g)
	return p.reply()
}

func (p provider) checkGrowth(g *group, size int32, growth cloud.Growth) {
	switch read, fresh := p.task.readSize[g.name]; {
	case !fresh || size <= read:
		p.violate("wrote size %d to %s, which is not above a size just read", size, g.name)
	case growth.Zone == "" && size < g.desired && p.since(g.resizedAt) > 2*longestLag:
		// Only someone else's write, which no read shows yet, can excuse this.
		p.violate("lowered %s from %d to %d", g.name, g.desired, size)
	}
	if p.settings.EnforceMinSize && size <= g.min {
		return
	}
	var anywhere, zonal int32
	for _, seen := range p.seenPending {
		if seen.zonal {
			zonal++
		} else {
			anywhere++
		}
	}
	// Zone balancing may need machines in other zones first.
	balancing := zonal > 0 && len(g.zones) > 1 && (!g.aims || g.rebalances)
	if coming := p.coming(); growth.Add > max(0, anywhere-coming)+zonal && !balancing {
		p.violate("bought %d nodes without a pod: %d pods wait, and %d nodes are on their way", growth.Add, anywhere+zonal, coming)
	}
}

// coming counts the machines that the scaler has every reason to count on.
func (p provider) coming() (coming int32) {
	for _, g := range p.groups {
		if p.since(g.troubledAt) < 3*time.Minute {
			continue
		}
		for _, m := range g.members() {
			if m.node == "" && p.since(m.launched) < time.Minute && p.since(epoch) > time.Minute {
				coming++
			}
		}
		coming += g.desired - int32(len(g.members()))
	}
	return coming
}

func (p provider) Remove(_ context.Context, pool cloud.Pool, target cloud.Machine) error {
	g := p.group(pool.Name)
	p.checkFresh("removed a machine")
	p.linger()
	if err := p.send(crashAtWrite); err != nil {
		return err
	}
	if p.terminated[target.ID] {
		p.violate("terminated %s twice", target.ID)
	}
	i := slices.IndexFunc(g.machines, func(m *machine) bool { return m.id == target.ID })
	if i < 0 || p.under(denying) {
		return cloud.ErrDenied
	}
	m := g.machines[i]
	p.note("remove "+p.checkIntent(g, m), "%s of %s", m.id, g.name)
	p.checkRemoval(m)
	p.checkEvidence(g, m)
	if g.desired <= g.min {
		if p.since(g.resizedAt) > 2*longestLag {
			p.violate("asked to take %s below its minimum", g.name)
		}
		return cloud.ErrRejected
	}
	// The worse of the two things that a cloud may do: each call lowers the size, even a repeat.
	g.desired--
	if m.state == api.InstanceTerminating {
		g.resizedAt, g.troubledAt = p.now(), p.now()
	}
	m.removed, p.terminated[m.id] = true, true
	p.terminate(m, time.Duration(p.random.IntN(2))*time.Minute)
	p.runGroup(g)
	return p.reply()
}

func (p provider) checkIntent(g *group, m *machine) (reason string) {
	if record := p.records[g.name]; record != nil {
		for _, removal := range record.Status.Removals {
			if removal.ID == m.id && removal.Outcome == api.RemovalUnknown {
				return removal.Reason
			}
		}
	}
	p.violate("terminated %s with no intent on record", m.id)
	return ""
}

func (p provider) checkRemoval(m *machine) {
	if m.state == api.InstanceTerminating && p.since(m.leavingSince) > 2*longestLag {
		p.violate("terminated %s, which was left to its hook", m.id)
	}
	if m.node == "" {
		return
	}
	// A pod that ignores taints can land between the last check and the call. Nothing can stop that.
	unstoppable := func(born int) bool { return p.task.listedPodsAt > 0 && born > p.task.listedPodsAt }
	for _, pod := range p.podsOn(m.node) {
		givenUp := m.hung && pod.Deleting && p.settings.UnreadyTime > 0
		if !m.dead && !givenUp && (!pod.intruder || !unstoppable(pod.serial)) {
			p.violate("removed the busy node %s, which runs %s", m.node, pod.Name)
		}
	}
	// A Node that came and went without ever being seen with its provider ID leaves nothing to go by.
	traceable := p.nodes[m.node] != nil || m.linked
	if p.volumes[m.node] != nil && traceable && m.state != api.InstanceTerminating {
		p.violate("removed %s, which holds a local volume", m.node)
	}
	if p.attachments[m.node] != nil && !m.dead && !m.hung {
		p.violate("removed %s with a disk attached", m.node)
	}
}
