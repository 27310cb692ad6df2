package recovery

import (
	"encoding/json"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// Settings are the flags that decisions depend on. The zero value allows everything, at once.
type Settings struct {
	pins.Policy
	Limits
	DryRun                      bool
	NodeGoneGrace, ReleaseGrace time.Duration
	// MachineIsOff is a person's word about the deleted Nodes that hold the disks of Policy.Claims. It allows only their detach.
	MachineIsOff bool
	// Agreed, if not nil, is all that a person has been shown. Any other action waits.
	Agreed map[Step]bool
}

// Step is an action on one claim. With only a node, it stands for keeping that node's NodeOutage, asking its kubelet and lifting its taint.
type Step struct {
	Action pins.Action
	Claim  cluster.Key
	Node   string
}

// Allows reports whether the decision is among those that were agreed to.
func (s Settings) Allows(decision Decision) bool {
	return s.Agreed == nil || !slices.ContainsFunc(decision.Claims, func(claim cluster.Key) bool { return !s.Agreed[Step{decision.Action, claim, decision.Node}] })
}

// LooksAfter reports whether the node is among those that were agreed to.
func (s Settings) LooksAfter(node string) bool { return s.Agreed == nil || s.Agreed[Step{Node: node}] }

// Defaults are the settings of an Unmoor that runs in the namespace with no flags.
func Defaults(namespace string) Settings {
	return Settings{Policy: pins.Policy{OwnNamespace: namespace}, NodeGoneGrace: 10 * time.Second, ReleaseGrace: 5 * time.Minute}
}

// settingsAnnotation is where the leader puts its settings, on its Lease.
const settingsAnnotation = "unmoor.io/settings"

type published struct {
	// Holder tells these settings from those that an earlier leader has left.
	Holder            string          `json:"holder"`
	Disabled          []pins.Action   `json:"disabled,omitempty"`
	NamespaceSelector string          `json:"namespaceSelector,omitempty"`
	DryRun            bool            `json:"dryRun,omitempty"`
	NodeGoneGrace     metav1.Duration `json:"nodeGoneGrace"`
	ReleaseGrace      metav1.Duration `json:"releaseGrace"`
	Limits
}

// Publish writes the settings on the Lease, as those of its holder.
func (s Settings) Publish(lease *coordinationv1.Lease) {
	form := published{
		Holder: ptr.Deref(lease.Spec.HolderIdentity, ""), Disabled: s.Disabled, DryRun: s.DryRun, Limits: s.Limits,
		NodeGoneGrace: metav1.Duration{Duration: s.NodeGoneGrace}, ReleaseGrace: metav1.Duration{Duration: s.ReleaseGrace},
	}
	if s.Namespaces != nil {
		form.NamespaceSelector = s.Namespaces.String()
	}
	encoded, _ := json.Marshal(form) // Strings and numbers always encode.
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, settingsAnnotation, string(encoded))
}

// Published returns the settings of the Lease's holder, if it has written them there.
func Published(lease *coordinationv1.Lease) (_ Settings, found bool) {
	var form published
	if json.Unmarshal([]byte(lease.Annotations[settingsAnnotation]), &form) != nil || form.Holder != ptr.Deref(lease.Spec.HolderIdentity, "") {
		return Settings{}, false
	}
	selector, err := labels.Parse(form.NamespaceSelector)
	return Settings{
		Policy: pins.Policy{OwnNamespace: lease.Namespace, Disabled: form.Disabled, Namespaces: selector}, Limits: form.Limits,
		DryRun: form.DryRun, NodeGoneGrace: form.NodeGoneGrace.Duration, ReleaseGrace: form.ReleaseGrace.Duration,
	}, err == nil
}
