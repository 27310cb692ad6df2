package api

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ScalingPool is the scaler's record of one Auto Scaling group or scale set.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Provider,type=string,JSONPath=`.status.provider`
// +kubebuilder:printcolumn:name=Min,type=integer,JSONPath=`.status.min`
// +kubebuilder:printcolumn:name=Desired,type=integer,JSONPath=`.status.desired`
// +kubebuilder:printcolumn:name=Max,type=integer,JSONPath=`.status.max`
// +kubebuilder:printcolumn:name=Backoff,type=string,JSONPath=`.status.backoff.reason`
// +kubebuilder:printcolumn:name=Skipped,type=string,JSONPath=`.status.skipped`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ScalingPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Status ScalingPoolStatus `json:"status,omitempty"`

	// DecodeError says why the stored object could not be read whole. Such an object must not be written back.
	DecodeError string `json:"-"`
}

// PoolName is the name that the cloud, the flags and the plans know the pool by.
func (p *ScalingPool) PoolName() string {
	if p.Status.CloudName != "" {
		return p.Status.CloudName
	}
	return p.Name
}

// Abandoned reports whether the scaler that wrote the status is known not to run any more. The Lease is
// that of Unmoor's leader, or nil. It tells of a scaler that ended without setting StoppedAt.
func (p *ScalingPool) Abandoned(leader *coordinationv1.Lease, now time.Time) bool {
	if p.Status.StoppedAt != nil {
		return true
	}
	if leader == nil || leader.Spec.AcquireTime == nil || leader.Spec.RenewTime == nil || p.Status.StartedAt == nil {
		return false
	}
	// StartedAt is stored in whole seconds.
	startedBy, renewed := p.Status.StartedAt.Add(time.Second), leader.Spec.RenewTime.Time
	if leader.Spec.AcquireTime.After(startedBy) {
		return true
	}
	// A scaler that started after the Lease had lapsed runs without leader election.
	lapsed := renewed.Add(leaseLapsesAfter)
	return now.After(lapsed) && startedBy.Before(lapsed)
}

// leaseLapsesAfter is several times the Lease's duration, since the reader's clock is not the leader's.
const leaseLapsesAfter = time.Minute

// ScalingPoolStatus is the pool as the scaler last saw it.
type ScalingPoolStatus struct {
	// Provider is "aws" or "azure".
	Provider string `json:"provider"`
	// CloudName is the pool's name in the cloud, where that is not a valid object name.
	CloudName string `json:"cloudName,omitempty"`

	Min     int32 `json:"min"`
	Max     int32 `json:"max"`
	Desired int32 `json:"desired"`

	// Zones are the values of topology.kubernetes.io/zone that members get. A non-zonal pool has none.
	Zones []string `json:"zones,omitempty"`
	// AimsAtZones is set if the cloud can be asked for machines in a given zone.
	AimsAtZones bool `json:"aimsAtZones,omitempty"`
	// Rebalances is set if the cloud evens out uneven zones by terminating machines of its own choice.
	Rebalances bool `json:"rebalances,omitempty"`

	// ProvisionSeconds is how long a new machine has to register its Node.
	ProvisionSeconds int32 `json:"provisionSeconds,omitempty"`

	// Instances are the machines that the cloud lists.
	Instances []Instance   `json:"instances,omitempty"`
	Template  NodeTemplate `json:"template,omitempty"`
	// TemplateSource says whether the template was worked out from the cloud or learned from members.
	TemplateSource TemplateSource `json:"templateSource,omitempty"`
	// Revision identifies the launch template or model that the template describes.
	Revision string `json:"revision,omitempty"`

	// Orders are requests for capacity that no listed instance answers yet.
	Orders []Order `json:"orders,omitempty"`
	// Unfilled is the part of Desired that has no machine and is no longer expected to get one.
	Unfilled int32 `json:"unfilled,omitempty"`
	// Resize is the size last asked for. It is recorded before the call, and kept until the cloud shows it.
	Resize *Resize `json:"resize,omitempty"`
	// Removals are recorded before each call, so that no machine is terminated twice.
	Removals []Removal `json:"removals,omitempty"`
	// Backoff is set after the pool failed to deliver a machine.
	Backoff *Backoff `json:"backoff,omitempty"`
	// Skipped says why Unmoor leaves this pool alone.
	Skipped string `json:"skipped,omitempty"`
	// StartedAt is when the scaler that writes this status took the pool over.
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// StoppedAt is set by a scaler that shuts down, and cleared by the next. Nothing keeps the rest of
	// the status current while it is set.
	StoppedAt *metav1.Time `json:"stoppedAt,omitempty"`
}

// Removal returns the latest attempt to terminate the machine with this Instance.ID, or nil.
func (s *ScalingPoolStatus) Removal(id string) *Removal {
	for i := range s.Removals {
		if s.Removals[i].ID == id {
			return &s.Removals[i]
		}
	}
	return nil
}

// RemovalIssued reports whether a call to terminate the machine has, or may have, taken effect.
func (s *ScalingPoolStatus) RemovalIssued(id string) bool {
	removal := s.Removal(id)
	return removal != nil && removal.Outcome != RemovalNoEffect
}

// TemplateSource is where a template came from.
type TemplateSource string

// The sources of a template.
const (
	TemplateFromCloud   TemplateSource = "Cloud"
	TemplateFromMembers TemplateSource = "Members"
)

// InstanceState is a machine's state, reduced to what decisions need.
type InstanceState string

// The states of an instance. Only the first two are capacity.
const (
	InstanceStarting    InstanceState = "Starting"
	InstanceRunning     InstanceState = "Running"
	InstanceTerminating InstanceState = "Terminating"
	InstanceFailed      InstanceState = "Failed"
)

// Instance is one machine of a pool.
type Instance struct {
	// ProviderID matches a Node's spec.providerID, ignoring letter case.
	ProviderID string `json:"providerID"`
	// ID is never reused: the EC2 instance ID, or Azure's VMID.
	ID   string `json:"id,omitempty"`
	Zone string `json:"zone,omitempty"`
	// State is Starting, Running, Terminating or Failed.
	State InstanceState `json:"state"`
	// FirstSeen starts the wait for the machine's Node.
	FirstSeen metav1.Time `json:"firstSeen,omitzero,omitempty"`
	// Ordered is set if the machine came in answer to an order of Unmoor's. Any other may have had a Node
	// that Unmoor never saw.
	Ordered bool `json:"ordered,omitempty"`
	// NodeName is the Node that the machine registered. It stays when that Node is deleted.
	NodeName string `json:"nodeName,omitempty"`
	// Hostname is that Node's kubernetes.io/hostname label.
	Hostname string `json:"hostname,omitempty"`
}

// NodeTemplate describes a new member, less the labels that depend on its name and zone.
type NodeTemplate struct {
	Labels      map[string]string   `json:"labels,omitempty"`
	Taints      []corev1.Taint      `json:"taints,omitempty"`
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// AttachLimits is how many volumes a member can attach, by CSI driver.
	AttachLimits map[string]int32 `json:"attachLimits,omitempty"`
	// LocalStorage is what the pool's tags say that a member brings. Without it, plans go by the members.
	LocalStorage []LocalStorage `json:"localStorage,omitempty"`
}

// LocalStorage is a member's disks for one StorageClass: static volumes or, if the class has a provisioner, capacity.
type LocalStorage struct {
	Class string `json:"class"`
	Count int32  `json:"count"`
	// Size is that of each disk.
	Size resource.Quantity `json:"size"`
}

// Order is capacity that was asked of the cloud and has no machine yet.
type Order struct {
	Count int32 `json:"count"`
	// Zone is where the machines are wanted. It is empty if any zone will do.
	Zone string      `json:"zone,omitempty"`
	Time metav1.Time `json:"time"`
	// Foreign is set for capacity that someone else asked for.
	Foreign bool `json:"foreign,omitempty"`
}

// Resize is a size that was, or may have been, written to the cloud.
type Resize struct {
	Size int32       `json:"size"`
	Time metav1.Time `json:"time"`
}

// Removal is the latest attempt to terminate one machine.
type Removal struct {
	// ID is the machine's Instance.ID.
	ID         string `json:"id"`
	ProviderID string `json:"providerID"`
	// Reason is Unneeded, Unready, Unregistered or Failed.
	Reason string `json:"reason"`
	// Outcome is Accepted, NoEffect or Unknown. Only NoEffect is tried again.
	Outcome  RemovalOutcome `json:"outcome"`
	Attempts int32          `json:"attempts"`
	Time     metav1.Time    `json:"time"`
	// Message says why the attempt had no effect.
	Message string `json:"message,omitempty"`
}

// RemovalOutcome is what is known of a call to terminate a machine.
type RemovalOutcome string

// The outcomes of a removal. Only one that had no effect may be tried again.
const (
	RemovalUnknown  RemovalOutcome = "Unknown"
	RemovalAccepted RemovalOutcome = "Accepted"
	RemovalNoEffect RemovalOutcome = "NoEffect"
)

// Backoff keeps a failing pool out of plans. It outlasts Until, so that untried pools come first.
type Backoff struct {
	Until    metav1.Time `json:"until"`
	Failures int32       `json:"failures"`
	// Reason is NoCapacity, Quota, TimedOut, MachineFailed or CloudError.
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// ScalingPoolList is a list of ScalingPools.
//
// +kubebuilder:object:root=true
type ScalingPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ScalingPool `json:"items"`
}
