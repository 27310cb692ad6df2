package decide

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

// Waste says why a machine will never be of use: ledger.Unregistered, ledger.Failed, or "" if it may be.
// The node is the machine's own, or nil.
func Waste(instance *api.Instance, machine cloud.Machine, node *corev1.Node, timing ledger.Timing, now time.Time) string {
	age := now.Sub(instance.FirstSeen.Time)
	switch {
	case instance.State == api.InstanceTerminating:
		return ""
	case node != nil || instance.NodeName != "":
		// A scale set calls some running machines failed, and a machine outlives its deleted Node.
		// One that is off but not failed was switched off by someone, or is the cloud's to replace.
		if machine.Dead && instance.State == api.InstanceFailed && (node == nil || !ledger.Ready(node)) {
			return ledger.Failed
		}
	case instance.State == api.InstanceFailed && age >= timing.ReadLag:
		return ledger.Failed
	case age >= timing.ProvisionTime:
		return ledger.Unregistered
	}
	return ""
}

// CouldBe says why a Node is or may be the machine, or returns "".
func CouldBe(node *corev1.Node, instance *api.Instance) string {
	switch {
	case strings.EqualFold(node.Spec.ProviderID, instance.ProviderID):
		return fmt.Sprintf("it is node %s", node.Name)
	case node.Spec.ProviderID == "":
		// No date clears such a node: a machine can inherit the Node of an earlier one of its name.
		return fmt.Sprintf("node %s has no provider ID and could be this machine", node.Name)
	case strings.HasSuffix(strings.ToLower(node.Spec.ProviderID), "/"+strings.ToLower(instance.ID)):
		return fmt.Sprintf("node %s names it in its provider ID", node.Name)
	}
	return ""
}
