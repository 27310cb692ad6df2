package main

import (
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/kubelet"
)

// witness stands between the cloud and the kubelets, and notes what each machine was running when it lost power.
type witness struct {
	*kubelet.Fleet

	mutex sync.Mutex
	// nodes names the node of each machine whose end would be Unmoor's doing, by provider ID.
	nodes  map[string]string
	killed []error
}

func (w *witness) Boot(machine fleet.Machine) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.nodes[machine.ProviderID] = machine.NodeName
	w.Fleet.Boot(machine)
}

// excuse says that the soak itself is about to end a machine.
func (w *witness) excuse(providerID string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	delete(w.nodes, providerID)
}

func (w *witness) Halt(providerID string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if node, found := w.nodes[providerID]; found {
		for _, pod := range w.PodsOn(node) {
			if pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodPending {
				w.killed = append(w.killed, fmt.Errorf("node %s was removed under pod %s", node, pod.Name))
			}
		}
	}
	w.Fleet.Halt(providerID)
}

func (w *witness) busyRemovals() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return errors.Join(w.killed...)
}
