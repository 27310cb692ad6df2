package api

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// VolumeRepair records one replacement of a volume or claim, so that it can be finished after a crash.
// ---
// It has no status subresource, so that one write can end a repair and drop its finalizer.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name=Namespace,type=string,JSONPath=`.spec.claim.namespace`
// +kubebuilder:printcolumn:name=Claim,type=string,JSONPath=`.spec.claim.name`
// +kubebuilder:printcolumn:name=Action,type=string,JSONPath=`.spec.action`
// +kubebuilder:printcolumn:name="Node or zone",type=string,JSONPath=`.spec.lostNode`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`,priority=1
type VolumeRepair struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   VolumeRepairSpec   `json:"spec"`
	Status VolumeRepairStatus `json:"status,omitempty"`

	// DecodeError says why the stored object could not be read whole. Such an object must not be written back.
	DecodeError string `json:"-"`
}

// VolumeRepairSpec is what is to be done, and to what.
type VolumeRepairSpec struct {
	// Action is RewriteAffinity, which keeps the data, or ReleaseClaim or RecreateClaim, which give the pod a new, empty volume.
	// +kubebuilder:validation:Enum=RewriteAffinity;ReleaseClaim;RecreateClaim
	Action string         `json:"action"`
	Claim  ClaimReference `json:"claim"`
	// LostNode names the lost node to which the volume was tied, or the zone if that was declared lost. It is empty
	// if the repair only replaces a retired zone label.
	LostNode string `json:"lostNode,omitempty"`
	// DiskMissing is set if the node is up but its disk is gone. Unmoor then does not put the old volume back by itself.
	DiskMissing bool `json:"diskMissing,omitempty"`
	// Volume is the PersistentVolume as it was before the repair. If it went with the Node that owned it and was
	// made again, it has the copy's UID and owners.
	//
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Volume corev1.PersistentVolume `json:"volume"`
	// NodeAffinity is what RewriteAffinity leaves. It is absent if nothing is left.
	NodeAffinity *corev1.VolumeNodeAffinity `json:"nodeAffinity,omitempty"`
	// Pod is the pod that gets a new claim after ReleaseClaim.
	Pod string `json:"pod,omitempty"`
	// StatefulSet is that pod's owner, if that is Kubernetes's own StatefulSet.
	StatefulSet string `json:"statefulSet,omitempty"`
	// Owner is that pod's owner, if that is an operator's. An ephemeral volume has neither.
	Owner PodOwner `json:"owner,omitzero,omitempty"`
	// InstanceClaims is set if the owner makes a new pod, under another name, once these claims and the pod are gone.
	InstanceClaims []string `json:"instanceClaims,omitempty"`
	// NewClaim is the claim that RecreateClaim creates.
	//
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	NewClaim *corev1.PersistentVolumeClaim `json:"newClaim,omitempty"`
}

// PodOwner is a pod's controller.
type PodOwner struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
}

// PodOwner returns the owner of Pod, or the zero value.
func (s *VolumeRepairSpec) PodOwner() PodOwner {
	if s.StatefulSet != "" {
		return PodOwner{Group: "apps", Kind: "StatefulSet", Name: s.StatefulSet}
	}
	return s.Owner
}

// ClaimReference names one claim, and no later claim of the same name.
type ClaimReference struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// Key is the claim's namespace and name.
func (c ClaimReference) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: c.Namespace, Name: c.Name}
}

// RepairState sums a repair up.
type RepairState string

// The states of a repair. The last three are final.
const (
	// RepairPending has changed nothing yet.
	RepairPending RepairState = "Pending"
	RepairRunning RepairState = "Running"
	// RepairStuck has waited past its deadline. It goes on once the obstacle is gone.
	RepairStuck     RepairState = "Stuck"
	RepairSucceeded RepairState = "Succeeded"
	// RepairCancelled was no longer needed or allowed, and was undone.
	RepairCancelled RepairState = "Cancelled"
	// RepairAbandoned was left as it was found: it came from a backup, or a person took over.
	RepairAbandoned RepairState = "Abandoned"
)

// The conditions of a repair, which restate its state for `kubectl wait`.
const (
	// ConditionComplete is True in the three final states.
	ConditionComplete = "Complete"
	// ConditionSucceeded is Unknown until then.
	ConditionSucceeded = "Succeeded"
	// ConditionStalled is True while the repair is Stuck.
	ConditionStalled = "Stalled"
)

// VolumeRepairStatus holds what the claim and the volume cannot tell about a repair.
type VolumeRepairStatus struct {
	// State is Pending (nothing changed yet), Running, Stuck (see reason and message), Succeeded, Cancelled (undone)
	// or Abandoned (left as found).
	State RepairState `json:"state,omitempty"`
	// Reason is what the repair waits for.
	Reason string `json:"reason,omitempty"`
	// Message says what is being done, or what is in the way.
	Message      string      `json:"message,omitempty"`
	WaitingSince metav1.Time `json:"waitingSince,omitzero,omitempty"`

	// BegunAs is this object's UID, written before the first change. A copy from a backup has another.
	BegunAs types.UID `json:"begunAs,omitempty"`
	// Committed is set just before Unmoor deletes the volume or the claim, to tell its delete from
	// anyone else's. A replacement clears it once the volume is back.
	Committed bool `json:"committed,omitempty"`
	// CancelledBecause is set before a repair is undone. From then on nothing is deleted.
	CancelledBecause string `json:"cancelledBecause,omitempty"`
	// ClaimWithdrawn is set just before Unmoor deletes a new claim that was never bound, since the
	// kept volume could not be put back under it after all.
	ClaimWithdrawn bool `json:"claimWithdrawn,omitempty"`

	Started  metav1.Time `json:"started,omitzero,omitempty"`
	Finished metav1.Time `json:"finished,omitzero,omitempty"`

	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Open reports whether the repair is unfinished.
func (r *VolumeRepair) Open() bool {
	state := r.Status.State
	return state != RepairSucceeded && state != RepairCancelled && state != RepairAbandoned
}

// Begun reports whether the repair, or the one that it is a copy of, may have changed something.
func (r *VolumeRepair) Begun() bool { return r.Status.BegunAs != "" }

// GaveUpData reports whether the repair has deleted its claim. It takes the claim that has the name now, or nil.
func (r *VolumeRepair) GaveUpData(claim *corev1.PersistentVolumeClaim) bool {
	deleted := claim == nil || claim.UID != r.Spec.Claim.UID || claim.DeletionTimestamp != nil
	return r.Spec.Action != "RewriteAffinity" && (r.Status.State == RepairSucceeded || r.Status.State != RepairCancelled && r.Status.Committed && deleted)
}

// Restorable is false if the old volume cannot go back under its claim: that was ephemeral, or its operator has made another instance.
func (r *VolumeRepair) Restorable() bool {
	return len(r.Spec.InstanceClaims) == 0 && (r.Spec.Pod == "" || r.Spec.PodOwner().Name != "")
}

// VolumeRepairList is a list of VolumeRepairs.
//
// +kubebuilder:object:root=true
type VolumeRepairList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []VolumeRepair `json:"items"`
}
