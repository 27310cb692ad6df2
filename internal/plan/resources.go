package plan

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// amounts has one entry for each of the simulation's resourceNames. CPU is in thousandths.
type amounts []int64

// resourceNames are the resources that some subject asks for. No others can decide anything.
type resourceNames []corev1.ResourceName

const (
	podSlots = iota
	cpu
	memory
)

const (
	// defaultPodSlots is the kubelet's default, for a node or template that names no number.
	defaultPodSlots = 110
	// largestAmount keeps sums of absurd quantities from overflowing.
	largestAmount = 1 << 52
)

func newResourceNames() resourceNames {
	return resourceNames{podSlots: corev1.ResourcePods, cpu: corev1.ResourceCPU, memory: corev1.ResourceMemory}
}

func (r *resourceNames) include(requests corev1.ResourceList) {
	known := len(*r)
	for name := range requests {
		if !slices.Contains(*r, name) {
			*r = append(*r, name)
		}
	}
	slices.Sort((*r)[known:])
}

func (r resourceNames) measure(list corev1.ResourceList) amounts {
	measured := make(amounts, len(r))
	for i, name := range r {
		quantity, ok := list[name]
		switch {
		case !ok:
		case quantity.AsApproximateFloat64() > largestAmount:
			measured[i] = largestAmount
		case i == cpu:
			measured[i] = min(quantity.MilliValue(), largestAmount)
		default:
			measured[i] = quantity.Value()
		}
	}
	return measured
}

func (r resourceNames) requests(list corev1.ResourceList) amounts {
	measured := r.measure(list)
	measured[podSlots] = 1
	return measured
}

func (r resourceNames) allocatable(list corev1.ResourceList) amounts {
	measured := r.measure(list)
	if _, ok := list[corev1.ResourcePods]; !ok {
		measured[podSlots] = defaultPodSlots
	}
	return measured
}

func (r resourceNames) format(index int, amount int64) string {
	amount = max(amount, 0)
	switch {
	case index == cpu:
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	case amount%1024 == 0:
		return resource.NewQuantity(amount, resource.BinarySI).String()
	default:
		return resource.NewQuantity(amount, resource.DecimalSI).String()
	}
}

func (a amounts) add(other amounts, times int64) {
	for i, amount := range other {
		a[i] += amount * times
	}
}

// lacks returns a resource of which there is less than requested, or -1. As in the scheduler, an
// overcommitted resource does not stop a pod that asks for none of it.
func (a amounts) lacks(requests amounts) int {
	for i, amount := range requests {
		if amount > 0 && amount > a[i] {
			return i
		}
	}
	return -1
}

// holds returns how many times the requests fit.
func (a amounts) holds(requests amounts) int64 {
	times := int64(math.MaxInt64)
	for i, amount := range requests {
		if amount > 0 {
			times = min(times, max(a[i], 0)/amount)
		}
	}
	return times
}

// bulk orders requests from small to large, at the 4 GiB to a core of a general-purpose machine.
func (a amounts) bulk() int64 {
	return a[cpu] + a[memory]>>22
}
