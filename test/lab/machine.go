package lab

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fleet"
)

// Machine describes a node for Kubelets.AddNode that is in no pool: 4 CPUs, 16 GiB and the EBS driver.
// Further labels are written as "key=value".
func Machine(name, zone string, labels ...string) fleet.Machine {
	machine := fleet.Machine{
		ProviderID: "lab:///" + name,
		NodeName:   name,
		Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelTopologyZone: zone,
			corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		},
		Allocatable: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi"),
			corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"), corev1.ResourcePods: resource.MustParse("110"),
		},
		CSIDriver: csi.EBS,
		CSILabels: map[string]string{csi.EBSZoneKey: zone},
	}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		machine.Labels[key] = value
	}
	return machine
}
