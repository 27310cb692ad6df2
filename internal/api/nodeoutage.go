package api

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeOutage records one loss of a node: what is known of its machine, and what was done about it.
// Unmoor's waits run from its times, so deleting it starts them again.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Pods down",type=string,JSONPath=`.status.podsDown`
// +kubebuilder:printcolumn:name=Downtime,type=string,JSONPath=`.status.downtime`
// +kubebuilder:printcolumn:name=Began,type=date,JSONPath=`.status.began`
// +kubebuilder:printcolumn:name=Ended,type=date,JSONPath=`.status.ended`
// +kubebuilder:printcolumn:name=Evidence,type=string,JSONPath=`.status.evidence`
// +kubebuilder:printcolumn:name=Explanation,type=string,JSONPath=`.status.explanation`,priority=1
// +kubebuilder:printcolumn:name=Machine,type=string,JSONPath=`.spec.providerID`,priority=1
type NodeOutage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   NodeOutageSpec   `json:"spec"`
	Status NodeOutageStatus `json:"status,omitempty"`

	// DecodeError says why the stored object could not be read whole. Such an object must not be written back.
	DecodeError string `json:"-"`
}

// NodeOutageSpec is the node as it was last seen, and whether someone has confirmed that it is off.
type NodeOutageSpec struct {
	// Node is its name or, if Unmoor never saw it, the value by which a volume's node affinity names it.
	Node       string            `json:"node"`
	NodeUID    types.UID         `json:"nodeUID,omitempty"`
	ProviderID string            `json:"providerID,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	// Addresses show which shares the node itself served.
	Addresses []string `json:"addresses,omitempty"`
	// MachineIsOff is set by `unmoor fix node/NAME --machine-is-off`. A heartbeat of the kubelet removes it.
	MachineIsOff *Word `json:"machineIsOff,omitempty"`
}

// Word says who has confirmed something, and when.
type Word struct {
	By   string      `json:"by,omitempty"`
	Time metav1.Time `json:"time,omitzero,omitempty"`
}

// NodeState is what is known of a node's machine.
type NodeState string

// The states of a node.
const (
	// NodeAlive has a kubelet that is heard, or a machine that runs though its Node was deleted.
	NodeAlive NodeState = "Alive"
	// NodeUnreachable has a Node, and a kubelet that is not heard.
	NodeUnreachable NodeState = "Unreachable"
	// NodeGone has neither. Its machine may be cut off and still running.
	NodeGone NodeState = "Gone"
	// NodeOff has a machine that is known not to run.
	NodeOff NodeState = "Off"
)

// NodeOutageStatus holds the evidence and the course of an outage. Its times are by Unmoor's clock, but for LastHeartbeat.
type NodeOutageStatus struct {
	// State is Alive, Unreachable (its kubelet is silent), Gone (its Node was deleted, and the machine may still run) or Off.
	State NodeState `json:"state,omitempty"`
	// Evidence is the reason for the state, in words.
	Evidence string `json:"evidence,omitempty"`

	Began metav1.MicroTime `json:"began,omitzero,omitempty"`
	// Deleted is when the Node was first missed.
	Deleted metav1.MicroTime `json:"deleted,omitzero,omitempty"`
	// LastHeartbeat is the renewTime of the kubelet's Lease once it was no longer heard. Any other is a sign of life.
	LastHeartbeat metav1.MicroTime `json:"lastHeartbeat,omitzero,omitempty"`
	// Probed is since when the deleted Node has had a Lease that a live kubelet would renew.
	Probed metav1.MicroTime `json:"probed,omitzero,omitempty"`
	// SilentSince is set once the kubelet has been silent for its Lease's duration while most others were heard.
	SilentSince metav1.MicroTime `json:"silentSince,omitzero,omitempty"`
	OffSince    metav1.MicroTime `json:"offSince,omitzero,omitempty"`
	// Ended is when the Node was back, or nothing was tied to it any more.
	Ended metav1.MicroTime `json:"ended,omitzero,omitempty"`

	// Machine is the cloud's latest answer.
	Machine Power `json:"machine,omitempty"`
	// DeletedByCloud is set if the cloud's controller has said that it deleted this very Node.
	DeletedByCloud bool `json:"deletedByCloud,omitempty"`
	// Taints are those on the Node that say that its machine is off.
	Taints []SeenTaint `json:"taints,omitempty"`
	// StoppedClaims have no writer on the node: its kubelet reported their pods' containers as terminated. Each is NAMESPACE/NAME.
	StoppedClaims []string `json:"stoppedClaims,omitempty"`

	// Witnessed is set if Unmoor saw the Node, or found a disk or local data on it. Only such a loss can count towards MostNodesGone.
	Witnessed bool `json:"witnessed,omitempty"`
	// Explanation says why it does not count.
	Explanation string `json:"explanation,omitempty"`
	// ReplacedBy names the newer Node that is that explanation.
	ReplacedBy string `json:"replacedBy,omitempty"`

	// Admitted is when its failover got a place under a limit that the user has set.
	Admitted metav1.MicroTime `json:"admitted,omitzero,omitempty"`

	Holds   []OutageHold   `json:"holds,omitempty"`
	Pods    []OutagePod    `json:"pods,omitempty"`
	Actions []OutageAction `json:"actions,omitempty"`

	// The rest is for people to read. No decision depends on it.

	// PodsDown is how many of the pods have not run again, out of all.
	PodsDown string `json:"podsDown,omitempty"`
	// Downtime is the longest among the pods that have.
	Downtime string         `json:"downtime,omitempty"`
	Changes  []OutageChange `json:"changes,omitempty"`
	Waits    []OutageWait   `json:"waits,omitempty"`
	// Earlier are the last few losses of a node of this name that stopped a pod or led to an action, oldest first.
	Earlier []OutageCourse `json:"earlier,omitempty"`
}

// OutageChange is a change of the state or of its evidence.
type OutageChange struct {
	Time     metav1.MicroTime `json:"time"`
	State    NodeState        `json:"state"`
	Evidence string           `json:"evidence"`
}

// OutageWait is a time in which claims waited for one reason.
type OutageWait struct {
	// Action is empty if Unmoor had none that it could take.
	Action string `json:"action,omitempty"`
	Reason string `json:"reason"`
	// Claims are the first few, each as NAMESPACE/NAME. Message is about the very first.
	Claims  []string         `json:"claims,omitempty"`
	Message string           `json:"message,omitempty"`
	Began   metav1.MicroTime `json:"began"`
	Ended   metav1.MicroTime `json:"ended,omitzero,omitempty"`
}

// OutageCourse is what a timeline shows of one loss. Its fields are those of the status.
type OutageCourse struct {
	Began         metav1.MicroTime `json:"began,omitzero,omitempty"`
	LastHeartbeat metav1.MicroTime `json:"lastHeartbeat,omitzero,omitempty"`
	Deleted       metav1.MicroTime `json:"deleted,omitzero,omitempty"`
	Ended         metav1.MicroTime `json:"ended,omitzero,omitempty"`
	Changes       []OutageChange   `json:"changes,omitempty"`
	Waits         []OutageWait     `json:"waits,omitempty"`
	Pods          []OutagePod      `json:"pods,omitempty"`
	Actions       []OutageAction   `json:"actions,omitempty"`
}

// Course returns that of the latest loss.
func (s *NodeOutageStatus) Course() OutageCourse {
	return OutageCourse{
		Began: s.Began, LastHeartbeat: s.LastHeartbeat, Deleted: s.Deleted, Ended: s.Ended,
		Changes: s.Changes, Waits: s.Waits, Pods: s.Pods, Actions: s.Actions,
	}
}

// Past returns Earlier as it is to be once another loss begins. The oldest go first, so that the object stays small.
func (s *NodeOutageStatus) Past(now metav1.MicroTime) []OutageCourse {
	const mostLosses, mostEntries = 5, 1000
	if len(s.Pods)+len(s.Actions) == 0 {
		return s.Earlier
	}
	last := s.Course()
	last.Ended = cmp.Or(last.Ended, now)
	past, entries := append(slices.Clone(s.Earlier), last), 0
	for i, course := range slices.Backward(past) {
		if entries += len(course.Pods) + len(course.Actions); entries > mostEntries || len(past)-i > mostLosses {
			return past[i+1:]
		}
	}
	return past
}

// SeenTaint proves nothing once the kubelet has outlived it.
type SeenTaint struct {
	Key      string           `json:"key"`
	Seen     metav1.MicroTime `json:"seen"`
	Outlived bool             `json:"outlived,omitempty"`
}

// OutageHold is an action that waited because too many nodes or replicas were lost. Its grace starts again when
// that ends, since nodes return one by one.
type OutageHold struct {
	// Object is KIND/NAME or KIND/NAMESPACE/NAME.
	Object string           `json:"object"`
	Reason string           `json:"reason"`
	Lifted metav1.MicroTime `json:"lifted,omitzero,omitempty"`
}

// OutagePod is a pod with a claim that the outage has stopped.
type OutagePod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Owner is KIND/NAME.
	Owner  string   `json:"owner,omitempty"`
	Claims []string `json:"claims"`
	// InlineVolumes names the remote storage that it may write to without a claim.
	InlineVolumes []string `json:"inlineVolumes,omitempty"`
	// Stopped is when its node was lost or, for a pod that never had one, when it was created.
	Stopped metav1.MicroTime `json:"stopped,omitzero,omitempty"`
	// RanAgain is when it, or its successor, was first seen Ready on a live node.
	RanAgain metav1.MicroTime `json:"ranAgain,omitzero,omitempty"`
}

// OutageAction is something that Unmoor did.
type OutageAction struct {
	Action string           `json:"action"`
	Object string           `json:"object"`
	Time   metav1.MicroTime `json:"time"`
	// Claim is NAMESPACE/NAME. It is empty for an action on a node or a pod.
	Claim string `json:"claim,omitempty"`
	// Volume is the one that the claim had, if that was replaced or given up.
	Volume string `json:"volume,omitempty"`
	// Requested is set if a person asked for it in this outage.
	Requested bool `json:"requested,omitempty"`
}

// Open reports whether the outage has not ended.
func (o *NodeOutage) Open() bool { return o.Status.Ended.IsZero() }

// NodeDeleted reports whether the Node was deleted in this outage.
func (o *NodeOutage) NodeDeleted() bool { return !o.Status.Deleted.IsZero() }

// NodeOutageList is a list of NodeOutages.
//
// +kubebuilder:object:root=true
type NodeOutageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []NodeOutage `json:"items"`
}
