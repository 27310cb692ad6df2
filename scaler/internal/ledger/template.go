package ledger

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/api"
)

const (
	// matureAfter is the age by which a node has all its labels and devices and no startup taint.
	matureAfter = 5 * time.Minute
	// sampleSize members are enough to tell the pool's labels and taints from one node's own.
	sampleSize = 10
)

// passingTaints are prefixes of taints that say how a node is doing, not what it is.
var passingTaints = []string{
	"node.kubernetes.io/",
	"node.cloudprovider.kubernetes.io/",
	"node.cluster.x-k8s.io/",
	"ToBeDeletedByClusterAutoscaler",
	"DeletionCandidateOfClusterAutoscaler",
	"NodeWithImpairedVolumes",
	"startup-taint.cluster-autoscaler.kubernetes.io/",
	"status-taint.cluster-autoscaler.kubernetes.io/",
	"ignore-taint.cluster-autoscaler.kubernetes.io/",
	"readiness.k8s.io/",
	"aws-node-termination-handler/",
	"karpenter.sh/",
}

// followRevision keeps a learned template only while new machines would be like those it came from.
func (l *Ledger) followRevision() {
	if l.Skipped == "" && (l.TemplateSource != api.TemplateFromMembers || l.Revision != l.Read.Revision) {
		l.Template, l.TemplateSource, l.Revision = l.Read.Template, api.TemplateFromCloud, l.Read.Revision
	}
}

// Learn takes the template from the pool's healthy members. With none it keeps what it has.
func (l *Ledger) Learn(nodes Nodes, drivers map[string]*storagev1.CSINode, startupTaints []string, now time.Time) {
	members, mature := l.sample(nodes, now)
	if len(members) == 0 {
		return
	}
	learned := l.describe(members[0], drivers[members[0].Name], startupTaints)
	for _, member := range members[1:] {
		narrow(&learned, l.describe(member, drivers[member.Name], startupTaints))
	}
	// What a young node lacks may still come, and its taints may still go.
	base := l.Template
	if mature {
		base = api.NodeTemplate{Labels: maps.Clone(l.Read.Template.Labels), Taints: learned.Taints, AttachLimits: l.Read.Template.AttachLimits}
		maps.DeleteFunc(base.Labels, func(key, _ string) bool { return !placesNode(key) })
	}
	l.Template = api.NodeTemplate{
		Labels:       overlay(base.Labels, learned.Labels),
		Taints:       base.Taints,
		Allocatable:  overlay(base.Allocatable, learned.Allocatable),
		AttachLimits: overlay(base.AttachLimits, learned.AttachLimits),
	}
	l.TemplateSource = api.TemplateFromMembers
}

// sample picks mature members, or young ones if there are no others.
func (l *Ledger) sample(nodes Nodes, now time.Time) (members []*corev1.Node, mature bool) {
	var young []*corev1.Node
	for i := 0; i < len(l.Instances) && len(members) < sampleSize; i++ {
		instance := &l.Instances[i]
		node := nodes.Of(instance)
		switch {
		case node == nil || !Ready(node) || node.Spec.Unschedulable:
		case instance.State != api.InstanceRunning || l.machines[instance.ID].Outdated:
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

func (l *Ledger) describe(node *corev1.Node, drivers *storagev1.CSINode, startupTaints []string) api.NodeTemplate {
	template := api.NodeTemplate{Labels: map[string]string{}, Allocatable: corev1.ResourceList{}, AttachLimits: map[string]int32{}}
	zone := node.Labels[corev1.LabelTopologyZone]
	for key, value := range node.Labels {
		own := value == node.Name || value == node.Labels[corev1.LabelHostname] || len(l.Zones) > 1 && value == zone
		if !placesNode(key) && (value == "" || !own) {
			template.Labels[key] = value
		}
	}
	for _, taint := range node.Spec.Taints {
		passing := slices.ContainsFunc(passingTaints, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
		if !passing && !strings.HasSuffix(taint.Key, "/agent-not-ready") && !slices.Contains(startupTaints, taint.Key) {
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

// placesNode reports whether a label says where one node stands. The planner adds those itself.
func placesNode(key string) bool {
	return key == corev1.LabelHostname || strings.HasSuffix(key, "/zone") || strings.HasPrefix(key, "topology.k8s.aws/")
}

// narrow leaves in the template only what the other member offers too.
func narrow(template *api.NodeTemplate, other api.NodeTemplate) {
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
