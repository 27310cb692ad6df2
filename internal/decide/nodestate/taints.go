package nodestate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	startupTaints = []string{
		corev1.TaintNodeNotReady,
		corev1.TaintNodeNetworkUnavailable,
		"node.cloudprovider.kubernetes.io/uninitialized",
	}
	startupTaintPrefixes = []string{
		"startup-taint.cluster-autoscaler.kubernetes.io/",
		"ignore-taint.cluster-autoscaler.kubernetes.io/",
		"readiness.k8s.io/",
	}
	statusTaintPrefixes = []string{
		"node.kubernetes.io/",
		"node.cloudprovider.kubernetes.io/",
		"node.cluster.x-k8s.io/",
		"ToBeDeletedByClusterAutoscaler",
		"DeletionCandidateOfClusterAutoscaler",
		"NodeWithImpairedVolumes",
		"status-taint.cluster-autoscaler.kubernetes.io/",
		"aws-node-termination-handler/",
		"karpenter.sh/",
		"cloud.google.com/impending-node-termination",
		"drbd.linbit.com/lost-quorum",
		"drbd.linbit.com/force-io-error",
	}
)

// agentNotReady ends the startup taints of Cilium and of the EBS, EFS, Azure Disk and other CSI drivers.
const agentNotReady = "/agent-not-ready"

// IsStartupTaint reports whether a new node loses the taint by itself. The configured keys are those
// of --startup-taint.
func IsStartupTaint(key string, configured []string) bool {
	return slices.Contains(startupTaints, key) || slices.Contains(configured, key) ||
		strings.HasSuffix(key, agentNotReady) || hasAnyPrefix(key, startupTaintPrefixes)
}

// IsStatusTaint reports whether the taint describes one node's present condition, so that the next
// node of its pool will not have it.
func IsStatusTaint(key string) bool { return hasAnyPrefix(key, statusTaintPrefixes) }

func hasAnyPrefix(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// OutOfService is Unmoor's taint on a Node whose machine is off. The value tells it from anyone else's, which Unmoor never lifts.
var OutOfService = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "unmoor", Effect: corev1.TaintEffectNoExecute}
