package pins

// Action is what a repair does.
type Action string

// The actions. Report changes nothing.
const (
	StripSelectedNode Action = "StripSelectedNode"
	RewriteAffinity   Action = "RewriteAffinity"
	ReleaseClaim      Action = "ReleaseClaim"
	RecreateClaim     Action = "RecreateClaim"
	DetachVolume      Action = "DetachVolume"
	TaintOutOfService Action = "TaintOutOfService"
	Report            Action = "Report"
)

// Actions lists all but Report, in the order in which they are taken.
var Actions = []Action{TaintOutOfService, DetachVolume, StripSelectedNode, RewriteAffinity, ReleaseClaim, RecreateClaim}

// Trait is what the flags, the check of rights and the commands know of an action.
type Trait struct {
	// Switch is the flag that turns it off, and Usage that flag's help. Rights names it in permissions.yaml.
	Switch, Usage, Rights string
	// Verb follows "waited to", and Effect is for a reader who does not know the action's name.
	Verb, Effect string
}

// Traits has a row for each of Actions.
var Traits = map[Action]Trait{
	TaintOutOfService: {"taint-out-of-service", "Taint a Node out of service once its machine is known to be off", "fencing",
		"taint the node out of service", "have Kubernetes move its pods and disks"},
	DetachVolume: {"detach-from-gone-nodes", "Delete a lost node's pods and VolumeAttachments, if its machine is off or the detach cuts it off", "detach",
		"detach", "delete its pods and detach their disks"},
	StripSelectedNode: {"strip-selected-node", "Remove a claim's selected-node annotation when that node is gone", "strip",
		"clear the selected node", "let the scheduler choose another node"},
	RewriteAffinity: {"rewrite-affinity", "Remove a lost node from a volume's node affinity if the data is elsewhere", "rewrite",
		"remove the node from the volume's affinity", "let other nodes use it, with its data"},
	ReleaseClaim: {"release-claims", "Start pods on new, empty volumes where the class or volume has unmoor.io/on-node-loss=release or recreate", "release",
		"start on a new, empty volume", "start the replica on a new, empty volume"},
	RecreateClaim: {"release-claims", "", "release", "start on a new, empty volume", "start the pod on a new, empty volume"},
}

// Off is the flag, with its value, that turns the action off.
func (a Action) Off() string { return "--" + Traits[a].Switch + "=false" }

// FailsOver reports whether the action frees the pods and disks of a node.
func (a Action) FailsOver() bool { return a == DetachVolume || a == TaintOutOfService }

// GivesUpData reports whether the action deletes a claim.
func (a Action) GivesUpData() bool { return a == ReleaseClaim || a == RecreateClaim }
