package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VolumeRepair is the journal and audit record of one repair.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type VolumeRepair struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
}

// VolumeRepairList is a list of VolumeRepairs.
//
// +kubebuilder:object:root=true
type VolumeRepairList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []VolumeRepair `json:"items"`
}
