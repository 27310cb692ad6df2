// Package fleet joins the lab's fake clouds to its nodes.
package fleet

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Machine is what a kubelet and a CSI node plugin would find out about their host.
type Machine struct {
	ProviderID string
	NodeName   string
	// Labels are there from registration, hostname and standard zone included.
	Labels      map[string]string
	Taints      []corev1.Taint
	Allocatable corev1.ResourceList

	CSIDriver string
	// CSILabels are the driver's topology. They arrive a moment after the Node does.
	CSILabels   map[string]string
	AttachLimit int32

	// LeaseDuration, if set, replaces the fleet's. The kubelet renews four times in it, and so answers after its Node's deletion.
	LeaseDuration time.Duration
}

// Host runs the machines of a fake cloud. Its methods return at once and never call the cloud back.
type Host interface {
	// Boot starts a machine, which registers a Node after a delay.
	Boot(machine Machine)
	// Halt powers a machine off. Its Node stays, NotReady.
	Halt(providerID string)
	// Forget deletes a halted machine's Node, as a cloud controller does once the machine is gone.
	Forget(providerID string)
}
