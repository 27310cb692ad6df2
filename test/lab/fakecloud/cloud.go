// Package fakecloud is what the fake AWS and the fake Azure have in common: the interface that tests
// drive them by, and the model of pools and machines behind their wire formats.
package fakecloud

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/test/lab/fleet"
)

// Cloud is a fake cloud as a test sees it. Naming a pool or machine that does not exist panics.
type Cloud interface {
	// Name is the value of --cloud-provider.
	Name() string
	// Env and Flags point the product at this cloud and at all of its discoverable pools.
	Env() []string
	Flags() []string
	// Zone is the label value of zone 1, 2 or 3.
	Zone(number int) string
	// CSIDriver is the cloud's disk driver, and CSIZoneKey that driver's topology key.
	CSIDriver() string
	CSIZoneKey() string
	Close()

	// AddPool adds a pool and boots its Desired machines.
	AddPool(pool Pool)
	// EditPool changes a pool's definition, for the machines to come. Its size stays.
	EditPool(name string, edit func(*Pool))
	// Adopt adds running machines without booting them, for a caller that makes their Nodes itself.
	Adopt(pool string, count int) []fleet.Machine
	// Resize sets a pool's size as someone other than the product would.
	Resize(pool string, desired int32)
	// Reclaim takes a spot machine away. AWS then replaces it; Azure follows the eviction policy.
	Reclaim(providerID string)
	// SwitchOff stops a machine. It stays in its pool, and its Node stays.
	SwitchOff(providerID string, how Stop)
	// Report makes reads show a state of the cloud's own, such as "Standby" or "Failed/running".
	Report(providerID, state string)

	// Desired is a pool's true size, whatever reads show.
	Desired(pool string) int32
	// Machines are those that a pool has now, oldest first. History includes those that are Gone.
	Machines(pool string) []Machine
	History(pool string) []Machine
	// Calls are the API calls of the given kinds, or of all kinds, in order of arrival.
	Calls(kinds ...CallKind) []Call

	// SetTrouble replaces what is wrong with a pool. The zero value heals it.
	SetTrouble(pool string, trouble Trouble)
	// Inject makes calls fail. Of the faults that match a call, the oldest applies.
	Inject(fault Fault)
	// LagReads makes reads show the pools as they were this long ago, though no earlier than now.
	LagReads(lag time.Duration)
	// ClearFaults ends injected faults and lag.
	ClearFaults()
	SetBehaviour(behaviour Behaviour)
}

// Pool defines an Auto Scaling group or a scale set.
type Pool struct {
	Name              string
	Min, Max, Desired int32
	// Zones come from Cloud.Zone. With none, a group is in zone 1 and a scale set is non-zonal.
	Zones []string
	Size  Size
	Spot  bool
	// Labels and Taints are on the pool's Nodes, and announced by Cluster Autoscaler's template tags.
	Labels map[string]string
	Taints []corev1.Taint
	// UntaggedLabels and UntaggedTaints are on the Nodes alone.
	UntaggedLabels map[string]string
	UntaggedTaints []corev1.Taint
	// Tags are added to the pool's own, and win over them.
	Tags map[string]string
	// Undiscoverable leaves out the tags that Flags selects.
	Undiscoverable bool
	// Managed makes the pool an EKS managed node group, whose labels and taints only the EKS API
	// tells, or an AKS node pool.
	Managed bool
	// Image stands for the rest of the launch template or model. Changing it makes a new revision.
	Image int

	AWS   AWSOptions
	Azure AzureOptions
}

// Size picks a machine type on either cloud.
type Size int

// The sizes. Each has 4 GiB for a core.
const (
	Medium  Size = iota // 4 cores
	Small               // 2 cores
	Large               // 16 cores
	GPU                 // 4 cores and one NVIDIA GPU
	Arm                 // 4 arm64 cores
	PartGPU             // 4 cores and a fraction of an NVIDIA GPU
)

// AWSOptions are the features that only a group has.
type AWSOptions struct {
	// MixedSizes gives the group a mixed instances policy, with these types after Size.
	MixedSizes []Size
	// BlendsSpot makes that policy half spot and half on-demand.
	BlendsSpot bool
	// Weighted makes that policy count units, and ByAttributes has it name no types.
	Weighted, ByAttributes bool
	// LaunchConfiguration is used in place of a launch template.
	LaunchConfiguration bool
	WarmPool            bool
	// Suspended are processes, such as "Launch".
	Suspended []string
	// Operator is the service that owns the group.
	Operator string
	// Bottlerocket gives instances a small boot disk, and a second one for pods.
	Bottlerocket bool
	// NodegroupStatus is that of a managed node group that is not ACTIVE.
	NodegroupStatus string
}

// AzureOptions are the features that only a scale set has.
type AzureOptions struct {
	Flexible bool
	// Deallocate keeps evicted spot machines. Otherwise they are deleted.
	Deallocate    bool
	Overprovision bool
	// MixedSizes gives the set an instance mix, with these sizes after Size.
	MixedSizes []Size
	// Restricted withholds the size from the subscription.
	Restricted bool
	// SizeName stands in for the name of Size in the set and in the list of sizes.
	SizeName string
	Windows  bool
	// ModelEdits counts the changes of the model that leave its machines alike, such as a load balancer's.
	ModelEdits int
	// RegularBase is how many of a Flexible spot set's first machines have regular priority.
	RegularBase int
	// RebalancesZones and PlacesZones turn on automatic zone rebalancing and placement.
	RebalancesZones, PlacesZones bool
}

// Phase is how far a machine is in its life.
type Phase string

// The phases. Only a scale set has Failed and Deallocated machines.
const (
	Starting    Phase = "Starting"
	Running     Phase = "Running"
	Failed      Phase = "Failed"
	Deallocated Phase = "Deallocated"
	Terminating Phase = "Terminating"
	Gone        Phase = "Gone"
)

// Stop is a way to switch a machine off without ending it.
type Stop string

// The ways.
const (
	Stopping   Stop = "Stopping" // it has been asked to, and still runs
	Stopped    Stop = "Stopped"  // by the cloud's API, which on Azure deallocates it
	ShutDown   Stop = "ShutDown" // by its own system
	Hibernated Stop = "Hibernated"
)

// Cause is what ended a machine.
type Cause string

// The causes.
const (
	Removed   Cause = "Removed"  // a call named it
	ScaledIn  Cause = "ScaledIn" // the size fell, and the cloud picked it
	Reclaimed Cause = "Reclaimed"
)

// Machine is one machine, past or present.
type Machine struct {
	Identity
	Zone  string
	Phase Phase
	// Off is set once the machine has lost power, or if it never had any.
	Off     bool
	EndedBy Cause
	// Terminations counts the accepted calls that asked for this machine's end.
	Terminations int
	// Stop is the way given to Cloud.SwitchOff, until the machine ends.
	Stop Stop
	// Reported is the state given to Cloud.Report.
	Reported string
	// Shortage is why the machine Failed.
	Shortage Shortage
	Launched time.Time
	// Size, Image and ModelEdits are the pool's at the time of the launch.
	Size       Size
	Image      int
	ModelEdits int
	// BootFailed is set if the machine was launched under Trouble.FailBoot.
	BootFailed bool

	counted, booted bool
	// owesDecrement is set while the pool's size still has to fall for this machine.
	owesDecrement bool
}

// Identity is a machine's names.
type Identity struct {
	// ID is never reused: the EC2 instance ID, or the VMID.
	ID string
	// Handle is what calls name the machine by.
	Handle     string
	ProviderID string
	NodeName   string
}

// Shortage is why a cloud cannot launch a machine.
type Shortage string

// The shortages.
const (
	NoCapacity Shortage = "NoCapacity"
	NoQuota    Shortage = "NoQuota"
)

// Trouble is what is wrong with a pool.
type Trouble struct {
	// Shortage fails launches: in ShortZone if that is set, else everywhere.
	Shortage  Shortage
	ShortZone string
	// NeverRegister makes new machines run without a Node.
	NeverRegister bool
	// FailBoot does the same, and a scale set tells of it in the status of an extension.
	FailBoot bool
	// FailDeletions is the error code with which a scale set fails the deletions that it has accepted.
	FailDeletions string
	// OmitVMIDs has a scale set list its machines without their vmId.
	OmitVMIDs bool
	// HoldTerminations keeps machines Terminating, as a lifecycle hook that nobody completes does.
	HoldTerminations bool
	// KeepNodes leaves the Nodes of dead machines, as a slow cloud controller does.
	KeepNodes bool
}

// Behaviour settles what the clouds' documents leave open. The product must be right either way.
type Behaviour struct {
	// RepeatsDecrement lowers the size again each time a terminating machine is terminated.
	RepeatsDecrement bool
	// PageSize shortens the pages of every list.
	PageSize int

	// LaunchKeepsDesired has LaunchInstances leave the size alone, so that the group soon sheds a machine.
	LaunchKeepsDesired bool
	// TerminatingCounts has a group replace a reclaimed instance only when it is gone.
	TerminatingCounts bool
	// DeniesMissing has AWS answer AccessDenied for an instance that is gone.
	DeniesMissing bool

	// IgnoresIfMatch has Azure apply a PATCH whatever its ETag.
	IgnoresIfMatch bool
	// EvictionKeepsETag has an eviction lower the capacity under the same ETag.
	EvictionKeepsETag bool
	// DecrementsLate lowers a scale set's capacity only when the deleted machine is gone.
	DecrementsLate bool
	// AcceptsMissing has Azure accept the deletion of a machine that is gone.
	AcceptsMissing bool
	// RefusesAtOnce has Azure report a shortage in its reply to the PATCH, not in the operation.
	RefusesAtOnce bool
	// RollsBack has a failed scale-up restore the capacity, not leave Failed machines.
	RollsBack bool
	// ReusesInstanceIDs gives a Uniform set's new machine the lowest free instance ID.
	ReusesInstanceIDs bool
	// Sovereign has Azure serve no newer API version than its China cloud is known to.
	Sovereign bool
	// ListsLeft, unless zero, is the quota that Azure says is left after a list of machines.
	ListsLeft int
}

// CallKind sorts API calls by their purpose.
type CallKind string

// The kinds of call.
const (
	Read   CallKind = "Read"
	Grow   CallKind = "Grow" // any call that sets a size or launches machines
	Remove CallKind = "Remove"
)

// Call is one API call.
type Call struct {
	Time time.Time
	Kind CallKind
	// Operation is the API's name for the call.
	Operation string
	// Permissions are the IAM actions or Azure operations that the call needs.
	Permissions []string
	// Caller is the access key or token that came with the call.
	Caller string
	// Pool is empty for a call that is not about one pool.
	Pool string
	// From and To are the pool's true size before and after a write.
	From, To int32
	// Zone is where a launch was aimed.
	Zone string
	// ProviderID is the machine that a removal named.
	ProviderID string
	// Status is the HTTP status of the reply, even if that was lost.
	Status int
	// Fault is the injected fault that the call met.
	Fault Effect
}

// Effect is what a fault does to a call.
type Effect string

// The effects. Only a call whose reply is lost or hangs is carried out.
const (
	Throttle    Effect = "Throttle"
	Deny        Effect = "Deny"
	ServerError Effect = "ServerError"
	LoseReply   Effect = "LoseReply"
	// Hang keeps the reply until the client gives up.
	Hang Effect = "Hang"
)

// Fault makes calls fail. Kind, Operation and Pool narrow it where they are set.
type Fault struct {
	Effect    Effect
	Kind      CallKind
	Operation string
	Pool      string
	// Times is how many calls fail. Zero means all, until ClearFaults.
	Times int
	// RetryAfter goes with Throttle, in whole seconds.
	RetryAfter time.Duration
}
