package poolstate

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

const (
	// matureAfter is the age by which a node has all its labels and devices and no startup taint.
	matureAfter = 5 * time.Minute
	// sampleSize members are enough to tell the pool's labels and taints from one node's own.
	sampleSize = 10
)

// followRevision falls back to the cloud's template when the launch template or model has changed
// since one was learned from members.
func (s *State) followRevision() {
	learned := s.TemplateSource == api.TemplateFromMembers
	switch {
	case s.Skipped != "" || learned && s.Revision == s.Read.Revision:
	case learned && s.Read.TemplateIncomplete:
		s.Template, s.Revision = keepLabelsAndTaints(s.Template, s.Read.Template), s.Read.Revision
	default:
		s.Template, s.TemplateSource, s.Revision = s.Read.Template, api.TemplateFromCloud, s.Read.Revision
	}
}

// keepLabelsAndTaints adds to the cloud's template those that only members showed. Without them an empty
// pool would never again grow for the pods that select it.
func keepLabelsAndTaints(learned, current api.NodeTemplate) api.NodeTemplate {
	kept := *current.DeepCopy()
	kept.Labels = overlay(learned.Labels, current.Labels)
	// The machine size may be another now, and the cloud's template knows it.
	for _, key := range []string{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType, corev1.LabelArchStable} {
		if current.Labels[key] == "" {
			delete(kept.Labels, key)
		}
	}
	kept.AttachLimits = overlay(learned.AttachLimits, current.AttachLimits)
	for _, taint := range learned.Taints {
		if !slices.ContainsFunc(current.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }) {
			kept.Taints = append(kept.Taints, taint)
		}
	}
	return kept
}

// LearnTemplate takes the template from the pool's healthy members. With none it keeps what it has.
// The temporary taints are left out, beside the well-known ones.
func (s *State) LearnTemplate(nodes nodestate.Index, drivers map[string]*storagev1.CSINode, temporaryTaints []string, now time.Time) {
	members, mature := s.sample(nodes, now)
	if len(members) == 0 {
		return
	}
	learned := s.describe(members[0], drivers[members[0].Name], temporaryTaints)
	for _, member := range members[1:] {
		intersect(&learned, s.describe(member, drivers[member.Name], temporaryTaints))
	}
	// What a young node lacks may still come, and its taints may still go.
	base := s.Template
	if mature {
		base = api.NodeTemplate{Labels: maps.Clone(s.Read.Template.Labels), Taints: learned.Taints, AttachLimits: s.Read.Template.AttachLimits}
		maps.DeleteFunc(base.Labels, func(key, _ string) bool { return !isLocationLabel(key) })
	}
	s.Template = api.NodeTemplate{
		Labels:       overlay(base.Labels, learned.Labels),
		Taints:       base.Taints,
		Allocatable:  overlay(base.Allocatable, learned.Allocatable),
		AttachLimits: overlay(base.AttachLimits, learned.AttachLimits),
		LocalStorage: s.Read.Template.LocalStorage,
	}
	s.TemplateSource = api.TemplateFromMembers
}

// sample picks mature members, or young ones if there are no others.
func (s *State) sample(nodes nodestate.Index, now time.Time) (members []*corev1.Node, mature bool) {
	var young []*corev1.Node
	for i := 0; i < len(s.Instances) && len(members) < sampleSize; i++ {
		instance := &s.Instances[i]
		node := nodes.Of(instance)
		switch {
		case node == nil || !nodestate.Ready(node) || node.Spec.Unschedulable:
		case instance.State != api.InstanceRunning || s.machines[instance.ID].Outdated:
		case now.Sub(node.CreationTimestamp.Time) >= matureAfter:
			members = append(members, node)
		case len(young) < sampleSize:
			young = append(young, node)
		}
	}
	if len(members) == 0 {
		return young, false
	}
	return members, true
}

func (s *State) describe(node *corev1.Node, drivers *storagev1.CSINode, temporaryTaints []string) api.NodeTemplate {
	template := api.NodeTemplate{Labels: map[string]string{}, Allocatable: corev1.ResourceList{}, AttachLimits: map[string]int32{}}
	zone := node.Labels[corev1.LabelTopologyZone]
	for key, value := range node.Labels {
		own := value == node.Name || value == node.Labels[corev1.LabelHostname] || len(s.Zones) > 1 && value == zone
		if !isLocationLabel(key) && (value == "" || !own) {
			template.Labels[key] = value
		}
	}
	for _, taint := range node.Spec.Taints {
		if !nodestate.IsStatusTaint(taint.Key) && !nodestate.IsStartupTaint(taint.Key, temporaryTaints) {
			template.Taints = append(template.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	for name, quantity := range node.Status.Allocatable {
		if !quantity.IsZero() {
			template.Allocatable[name] = quantity
		}
	}
	if drivers != nil {
		for _, driver := range drivers.Spec.Drivers {
			if driver.Allocatable != nil && driver.Allocatable.Count != nil {
				template.AttachLimits[driver.Name] = *driver.Allocatable.Count
			}
		}
	}
	return template
}

// isLocationLabel reports whether a label gives one node's host or zone. The planner adds those itself.
func isLocationLabel(key string) bool {
	return key == corev1.LabelHostname || strings.HasSuffix(key, "/zone") || strings.HasPrefix(key, "topology.k8s.aws/")
}

// intersect leaves in the template only what the other member offers too.
func intersect(template *api.NodeTemplate, other api.NodeTemplate) {
	maps.DeleteFunc(template.Labels, func(key, value string) bool {
		theirs, found := other.Labels[key]
		return !found || theirs != value
	})
	template.Taints = slices.DeleteFunc(template.Taints, func(taint corev1.Taint) bool { return !slices.Contains(other.Taints, taint) })
	// A resource that one member lacks is more likely a broken device plugin than another machine type.
	for name, theirs := range other.Allocatable {
		if ours, found := template.Allocatable[name]; !found || theirs.Cmp(ours) < 0 {
			template.Allocatable[name] = theirs
		}
	}
	for driver, theirs := range other.AttachLimits {
		if ours, found := template.AttachLimits[driver]; !found || theirs < ours {
			template.AttachLimits[driver] = theirs
		}
	}
}

func overlay[M ~map[K]V, K comparable, V any](base, top M) M {
	merged := make(M, len(base)+len(top))
	maps.Copy(merged, base)
	maps.Copy(merged, top)
	return merged
}
