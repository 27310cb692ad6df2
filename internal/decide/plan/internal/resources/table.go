package resources

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"unmoor.io/unmoor/internal/cluster"
)

const (
	// defaultMaxPods is the kubelet's default, for a node or template that names no number.
	defaultMaxPods = 110
	// largestAmount keeps sums of absurd quantities from overflowing.
	largestAmount = 1 << 52
)

// Table says which resource each column of an Amounts stands for.
//
// A resource gets a column only if a pod to be placed requests it and some node or pool has it. All requested
// resources that none has share one last column, so no pod can widen the vectors of every node and pod.
type Table struct {
	names []corev1.ResourceName
	// offered is nil until a pod requests more than CPU and memory.
	offered      map[corev1.ResourceName]bool
	hasUnoffered bool
}

// NewTable takes the requests of the pods to be placed.
func NewTable(view *cluster.View, requests []corev1.ResourceList) *Table {
	t := &Table{names: []corev1.ResourceName{Pods: corev1.ResourcePods, CPU: corev1.ResourceCPU, Memory: corev1.ResourceMemory}}
	extended := map[corev1.ResourceName]bool{}
	for _, list := range requests {
		for name := range list {
			if slices.Contains(t.names, name) {
				continue
			}
			if t.offered == nil {
				t.findOffered(view)
			}
			if t.offered[name] {
				extended[name] = true
			} else {
				t.hasUnoffered = true
			}
		}
	}
	t.names = append(t.names, slices.Sorted(maps.Keys(extended))...)
	return t
}

func (t *Table) findOffered(view *cluster.View) {
	t.offered = map[corev1.ResourceName]bool{}
	for _, name := range t.names {
		t.offered[name] = true
	}
	for _, node := range view.Nodes {
		for name := range node.Status.Allocatable {
			t.offered[name] = true
		}
	}
	for _, pool := range view.Pools {
		for name := range pool.Status.Template.Allocatable {
			t.offered[name] = true
		}
	}
}

// Has reports whether the resource has a column of its own.
func (t *Table) Has(name corev1.ResourceName) bool { return slices.Contains(t.names, name) }

// Requests measures a pod's requests, and the one pod slot that it takes.
func (t *Table) Requests(list corev1.ResourceList) Amounts {
	measured := t.measure(list)
	measured[Pods] = 1
	if t.hasUnoffered && t.firstUnoffered(list) != "" {
		measured[len(t.names)] = 1
	}
	return measured
}

// Allocatable measures what a node has for pods.
func (t *Table) Allocatable(list corev1.ResourceList) Amounts {
	measured := t.measure(list)
	if _, ok := list[corev1.ResourcePods]; !ok {
		measured[Pods] = defaultMaxPods
	}
	return measured
}

func (t *Table) measure(list corev1.ResourceList) Amounts {
	columns := len(t.names)
	if t.hasUnoffered {
		columns++
	}
	measured := make(Amounts, columns)
	for i, name := range t.names {
		if quantity, ok := list[name]; ok {
			measured[i] = amountOf(name, quantity)
		}
	}
	return measured
}

func amountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	switch {
	case quantity.AsApproximateFloat64() > largestAmount:
		return largestAmount
	case name == corev1.ResourceCPU:
		return min(quantity.MilliValue(), largestAmount)
	}
	return quantity.Value()
}

func (t *Table) firstUnoffered(list corev1.ResourceList) (first corev1.ResourceName) {
	for name, quantity := range list {
		if !t.offered[name] && quantity.Sign() > 0 && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

// Requested returns the resource behind a column of a pod's requests, and how much of it the pod asks for.
func (t *Table) Requested(list corev1.ResourceList, column int) (resourceName, amount string) {
	var name corev1.ResourceName
	if column < len(t.names) {
		name = t.names[column]
	} else {
		name = t.firstUnoffered(list)
	}
	return string(name), Format(column, amountOf(name, list[name]))
}

// Format writes an amount as a Kubernetes quantity.
func Format(column int, amount int64) string {
	amount = max(amount, 0)
	switch {
	case column == CPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	case amount%1024 == 0:
		return resource.NewQuantity(amount, resource.BinarySI).String()
	}
	return resource.NewQuantity(amount, resource.DecimalSI).String()
}

// HasGPU reports whether the list has a GPU of any vendor.
func HasGPU(list corev1.ResourceList) bool {
	for name, quantity := range list {
		if strings.HasSuffix(string(name), "/gpu") && !quantity.IsZero() {
			return true
		}
	}
	return false
}
