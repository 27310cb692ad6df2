package nodestate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// spotLabels are how the platforms mark a machine that the cloud may take back.
var spotLabels = map[string]string{
	"karpenter.sh/capacity-type":            "spot",
	"eks.amazonaws.com/capacityType":        "spot",
	"node.kubernetes.io/lifecycle":          "spot",
	"node-lifecycle":                        "spot",
	"node-role.kubernetes.io/spot-worker":   "true",
	"kubernetes.azure.com/scalesetpriority": "spot",
	"kubernetes.azure.com/priority":         "spot",
	"cloud.google.com/gke-spot":             "true",
	"cloud.google.com/gke-preemptible":      "true",
}

// Spot reports whether the cloud may take the node's machine back.
func Spot(node *corev1.Node) bool {
	for key, value := range spotLabels {
		if strings.EqualFold(node.Labels[key], value) {
			return true
		}
	}
	return false
}
