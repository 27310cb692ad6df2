package cloud

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"unmoor.io/unmoor/internal/api"
)

// The kinds of node-template tags. All but StorageTag are Cluster Autoscaler's.
const (
	LabelTag    = "label"
	TaintTag    = "taint"
	ResourceTag = "resources"
	StorageTag  = "storage"
	OptionTag   = "autoscaling-options"
)

// Hints are what a pool says about its Nodes, beyond their machine type.
type Hints struct {
	Labels    map[string]string
	Taints    []corev1.Taint
	Resources corev1.ResourceList
	// Storage is left out of a revision while it is empty, so that stored revisions stay valid.
	Storage []api.LocalStorage `json:",omitempty"`
	// Options do not shape Nodes, so they are no part of a revision.
	Options map[string]string `json:"-"`
	// Warnings say what was assumed where a tag left something out.
	Warnings []string `json:"-"`
}

// ReadTags adds the hints in a pool's tags. The split function gives a template tag's kind and
// Kubernetes name, and an empty kind for any other tag.
func (h *Hints) ReadTags(tags map[string]string, split func(key string) (kind, name string)) error {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		kind, name := split(key)
		if err := h.readTag(kind, name, tags[key]); err != nil {
			return fmt.Errorf("the tag %s has the value %q: %w", key, tags[key], err)
		}
	}
	return nil
}

func (h *Hints) readTag(kind, name, value string) error {
	switch kind {
	case LabelTag:
		h.SetLabel(name, value)
	case TaintTag:
		return h.readTaint(name, value)
	case ResourceTag:
		quantity, err := resource.ParseQuantity(value)
		if err != nil || quantity.Sign() < 0 {
			return errors.New("want a quantity, such as 2 or 100Gi")
		}
		h.Resources = with(h.Resources, corev1.ResourceName(name), quantity)
	case StorageTag:
		return h.readStorage(name, value)
	case OptionTag:
		h.Options = with(h.Options, name, value)
	}
	return nil
}

func (h *Hints) readStorage(class, value string) error {
	disks, size, several := strings.Cut(value, "x")
	if !several {
		disks, size = "1", value
	}
	count, countErr := strconv.ParseUint(disks, 10, 7)
	quantity, sizeErr := resource.ParseQuantity(size)
	if countErr != nil || sizeErr != nil || quantity.Sign() < 0 {
		return errors.New("want a size, such as 900Gi, or a number of disks and their size, such as 2x900Gi")
	}
	h.Storage = append(h.Storage, api.LocalStorage{Class: class, Count: int32(count), Size: quantity})
	return nil
}

// readTaint also takes a value without an effect, which is how eksctl writes the tag.
func (h *Hints) readTaint(key, tag string) error {
	value, spelling, _ := strings.Cut(tag, ":")
	effect, valid := TaintEffect(spelling)
	switch {
	case valid:
		h.SetTaint(corev1.Taint{Key: key, Value: value, Effect: effect})
	case spelling != "":
		return errors.New("want VALUE:EFFECT, with the effect NoSchedule, NoExecute or PreferNoSchedule")
	case !slices.ContainsFunc(h.Taints, func(known corev1.Taint) bool { return known.Key == key }):
		h.SetTaint(corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule})
		h.Warnings = append(h.Warnings, fmt.Sprintf("The tag for the taint %s has no effect, so NoSchedule is assumed. Set it to %s:EFFECT", key, value))
	}
	return nil
}

// TaintEffect reads an effect as Kubernetes spells it, or as EKS does: NO_SCHEDULE.
func TaintEffect(spelling string) (effect corev1.TaintEffect, valid bool) {
	for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule} {
		if strings.EqualFold(strings.ReplaceAll(spelling, "_", ""), string(effect)) {
			return effect, true
		}
	}
	return "", false
}

// SetLabel adds or replaces a label.
func (h *Hints) SetLabel(key, value string) {
	h.Labels = with(h.Labels, key, value)
}

// SetTaint adds a taint, or replaces the one with its key and effect.
func (h *Hints) SetTaint(taint corev1.Taint) {
	h.Taints = append(slices.DeleteFunc(h.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }), taint)
}

func with[M ~map[K]V, K comparable, V any](m M, key K, value V) M {
	if m == nil {
		m = M{}
	}
	m[key] = value
	return m
}

// Pods is the hinted number of pods on a Node, or else the fallback.
func (h *Hints) Pods(fallback int64) int64 {
	if pods, ok := h.Resources[corev1.ResourcePods]; ok {
		return pods.Value()
	}
	return fallback
}

// Template lays the hints over what all of a pool's machine types offer. The cloud picks the type,
// so a plan may count only on the least of each resource, and on the labels that all share.
func (h *Hints) Template(machineTypes []api.NodeTemplate) api.NodeTemplate {
	template := *machineTypes[0].DeepCopy()
	for _, other := range machineTypes[1:] {
		maps.DeleteFunc(template.Labels, func(key, value string) bool { return other.Labels[key] != value })
		for name, quantity := range template.Allocatable {
			if theirs, ok := other.Allocatable[name]; !ok {
				delete(template.Allocatable, name)
			} else if theirs.Cmp(quantity) < 0 {
				template.Allocatable[name] = theirs
			}
		}
		for driver, limit := range template.AttachLimits {
			template.AttachLimits[driver] = min(limit, other.AttachLimits[driver])
		}
	}
	maps.Copy(template.Labels, h.Labels)
	maps.Copy(template.Allocatable, h.Resources)
	template.Taints, template.LocalStorage = h.Taints, h.Storage
	return template
}

// Hardware is a machine type, and what its kubelet keeps back.
type Hardware struct {
	Type, Region, OS, Architecture string
	Cores, MemoryMiB, GPUs         int64
	ReservedMilliCPU, ReservedMiB  int64
	StorageMiB, Pods               int64
	CSIDriver                      string
	AttachLimit                    int32
}

const (
	// kernelPercent is the share of a type's nominal memory that a kubelet never sees.
	kernelPercent = 5
	evictionMiB   = 100
)

// Template describes a Node on this hardware. What is unknown gives no label.
func (h Hardware) Template() api.NodeTemplate {
	mebibytes := func(n int64) resource.Quantity { return *resource.NewQuantity(max(n, 0)<<20, resource.BinarySI) }
	template := api.NodeTemplate{
		Labels: map[string]string{
			corev1.LabelInstanceTypeStable: h.Type,
			corev1.LabelTopologyRegion:     h.Region,
			corev1.LabelOSStable:           h.OS,
			corev1.LabelArchStable:         h.Architecture,
		},
		Allocatable: corev1.ResourceList{
			corev1.ResourceCPU:              *resource.NewMilliQuantity(h.Cores*1000-h.ReservedMilliCPU, resource.DecimalSI),
			corev1.ResourceMemory:           mebibytes(h.MemoryMiB*(100-kernelPercent)/100 - h.ReservedMiB - evictionMiB),
			corev1.ResourceEphemeralStorage: mebibytes(h.StorageMiB),
			corev1.ResourcePods:             *resource.NewQuantity(h.Pods, resource.DecimalSI),
		},
		AttachLimits: map[string]int32{h.CSIDriver: h.AttachLimit},
	}
	maps.DeleteFunc(template.Labels, func(_, value string) bool { return value == "" })
	if h.GPUs > 0 {
		template.Allocatable["nvidia.com/gpu"] = *resource.NewQuantity(h.GPUs, resource.DecimalSI)
	}
	return template
}

// Describe fills in a pool's template, options, warnings and revision. The revision digests all that
// shapes its new machines: its hints and the cloud's own model.
func Describe[Model any](pool *Pool, hints Hints, machineTypes []api.NodeTemplate, model Model) error {
	pool.Template, pool.Options, pool.Warnings = hints.Template(machineTypes), hints.Options, hints.Warnings
	encoded, err := json.Marshal(struct {
		Hints Hints
		Model Model
	}{hints, model})
	if err != nil {
		return fmt.Errorf("digest the pool's model: %w", err)
	}
	digest := sha256.Sum256(encoded)
	pool.Revision = hex.EncodeToString(digest[:8])
	return nil
}
