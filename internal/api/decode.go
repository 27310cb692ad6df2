package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

// The CRDs accept values that the Go types do not, such as a quantity of "10GB". One such object would fail
// every list and watch of its kind, so these decoders keep what identifies it and set DecodeError instead.

// DecodeError returns the field of that name, or "" for a kind that has none.
func DecodeError(object runtime.Object) string {
	switch object := object.(type) {
	case *VolumeRepair:
		return object.DecodeError
	case *NodeOutage:
		return object.DecodeError
	case *ScalingPool:
		return object.DecodeError
	}
	return ""
}

// UnmarshalJSON keeps the metadata and the claim of a VolumeRepair that it cannot decode.
func (r *VolumeRepair) UnmarshalJSON(data []byte) error {
	type plain VolumeRepair
	cause := json.Unmarshal(data, (*plain)(r))
	if cause == nil {
		return nil
	}
	var known struct {
		metav1.PartialObjectMetadata
		Spec struct {
			Action string         `json:"action"`
			Claim  ClaimReference `json:"claim"`
		} `json:"spec"`
		Status struct {
			State RepairState `json:"state"`
		} `json:"status"`
	}
	if err := json.Unmarshal(data, &known); err != nil {
		return err
	}
	*r = VolumeRepair{
		TypeMeta: known.TypeMeta, ObjectMeta: known.ObjectMeta, DecodeError: cause.Error(),
		Spec:   VolumeRepairSpec{Action: known.Spec.Action, Claim: known.Spec.Claim},
		Status: VolumeRepairStatus{State: known.Status.State},
	}
	return nil
}

// UnmarshalJSON keeps the metadata and the cloud name of a ScalingPool that it cannot decode.
func (p *ScalingPool) UnmarshalJSON(data []byte) error {
	type plain ScalingPool
	cause := json.Unmarshal(data, (*plain)(p))
	if cause == nil {
		return nil
	}
	var known struct {
		metav1.PartialObjectMetadata
		Status struct {
			CloudName string `json:"cloudName"`
		} `json:"status"`
	}
	if err := json.Unmarshal(data, &known); err != nil {
		return err
	}
	*p = ScalingPool{
		TypeMeta: known.TypeMeta, ObjectMeta: known.ObjectMeta, DecodeError: cause.Error(),
		Status: ScalingPoolStatus{CloudName: known.Status.CloudName},
	}
	return nil
}

// UnmarshalJSON keeps the metadata of a NodeOutage that it cannot decode.
func (o *NodeOutage) UnmarshalJSON(data []byte) error {
	type plain NodeOutage
	cause := json.Unmarshal(data, (*plain)(o))
	if cause == nil {
		return nil
	}
	var known metav1.PartialObjectMetadata
	err := json.Unmarshal(data, &known)
	*o = NodeOutage{TypeMeta: known.TypeMeta, ObjectMeta: known.ObjectMeta, DecodeError: cause.Error()}
	return err
}
