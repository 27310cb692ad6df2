package state

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/pools"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
)

// Pool is a pool as the plan has it so far.
type Pool struct {
	*pools.Pool
	// Templates has one for each zone. Where there are several, a last one leaves the choice to the cloud.
	Templates    []*Template
	HasGPU, Spot bool

	planned int32
}

// Size includes the nodes that are planned.
func (p *Pool) Size() int32 { return p.Status.Desired + p.planned }

// IsFull reports whether the pool may get no more nodes.
func (p *Pool) IsFull() bool { return p.planned >= p.Headroom }

// templateIn returns the pool's template for the zone or, failing that, the one that holds in any of its zones.
func (p *Pool) templateIn(zone string) *Template {
	if i := slices.IndexFunc(p.Templates, func(t *Template) bool { return t.Zone == zone }); i >= 0 {
		return p.Templates[i]
	}
	return p.Templates[len(p.Templates)-1]
}

// Template is the node that a pool can add in one zone, or in a zone of the cloud's choice.
type Template struct {
	// ID is the template's index in Cluster.Templates.
	ID   int
	Pool *Pool
	Zone string
	// OutOfReach is set if the pool cannot be asked for this zone. The cloud may still choose it.
	OutOfReach bool
	// Zones is set where the cloud chooses, and has the templates that it chooses among.
	Zones []*Template
	Class *nodematch.Class
	// Room is what the DaemonSets leave of Allocatable.
	Allocatable, Room resources.Amounts
	Upcoming, Planned *NodeList

	daemons []*plugins.PodInfo
	next    *Node
}

// AskedZone is the zone that the cloud must be asked for, or "" if it has no choice or may choose.
func (t *Template) AskedZone() string {
	if len(t.Pool.Templates) == 1 {
		return ""
	}
	return t.Zone
}

func (c *Cluster) addTemplates(in Input) {
	if len(c.Pools) == 0 {
		return
	}
	labeler := pools.NewLabeler(in.View, c.selectors.Keys())
	for _, p := range c.Pools {
		taints := lastingTaints(p.Status.Template.Taints, in.StartupTaints)
		missing := c.missingOnNew(p, in.View)
		for _, zone := range p.Zones() {
			t := c.addTemplate(p, labeler.Labels(p.Pool, zone), taints, missing, nil)
			t.Zone, t.OutOfReach = zone, slices.Contains(in.OutOfReach[p.Name], zone)
		}
		if zones := slices.Clone(p.Templates); len(zones) > 1 {
			c.addTemplate(p, commonLabels(zones), taints, missing, zones)
		}
	}
}

func (c *Cluster) addTemplate(p *Pool, labels map[string]string, taints []corev1.Taint, missing []nodematch.Capability, zones []*Template) *Template {
	var classes []*nodematch.Class
	for _, zone := range zones {
		classes = append(classes, zone.Class)
	}
	sample := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pools.NewNodeName, Labels: labels}, Spec: corev1.NodeSpec{Taints: taints}}
	t := &Template{
		ID: len(c.Templates), Pool: p, Zones: zones, Class: c.selectors.TemplateClass(sample, classes, missing),
		Allocatable: c.Resources.Allocatable(p.Status.Template.Allocatable),
	}
	t.Upcoming, t.Planned = &NodeList{Class: t.Class, Stage: Upcoming, Template: t}, &NodeList{Class: t.Class, Stage: Planned, Template: t}
	c.Templates, p.Templates = append(c.Templates, t), append(p.Templates, t)
	return t
}

func commonLabels(zones []*Template) map[string]string {
	labels := maps.Clone(zones[0].Class.Sample.Labels)
	for _, zone := range zones {
		maps.DeleteFunc(labels, func(key, value string) bool { return zone.Class.Sample.Labels[key] != value })
	}
	return labels
}

func (t *Template) reserve(daemons []*plugins.PodInfo) {
	t.daemons, t.Room = daemons, slices.Clone(t.Allocatable)
	for _, daemon := range daemons {
		t.Room.Add(daemon.Requests, -1)
	}
}

// reserveForAnyZone promises only what holds in all of the template's zones.
func (t *Template) reserveForAnyZone() {
	t.Room = slices.Clone(t.Allocatable)
	for _, zone := range t.Zones {
		for i := range t.Room {
			t.Room[i] = min(t.Room[i], zone.Room[i])
		}
		for _, daemon := range zone.daemons {
			if !slices.Contains(t.daemons, daemon) {
				t.daemons = append(t.daemons, daemon)
			}
		}
	}
}
