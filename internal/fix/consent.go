package fix

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
)

// Consent holds the flags that allow what cannot be undone.
type Consent struct {
	GiveUpData, Unpin, Detach bool
}

// annotations are the values of pins.OnNodeLoss that the flags allow. What loses nothing comes first.
func (c Consent) annotations() (values []string) {
	if c.Unpin {
		values = append(values, pins.Unpin)
	}
	if c.GiveUpData {
		values = append(values, pins.Release, pins.Recreate)
	}
	return values
}

// decide tries each allowed annotation on the volumes that need a decision, and keeps it where the rules then act.
func decide(view *cluster.View, policy pins.Policy, consent Consent) (annotations map[string]string, repairs []pins.Repair) {
	annotations, repairs = map[string]string{}, decideWith(view, policy, nil)
	for _, value := range consent.annotations() {
		// All at once, since a replica's lost claims go together or not at all.
		trial := maps.Clone(annotations)
		for _, repair := range repairs {
			if needsDecision(repair, value) && trial[repair.Volume] == "" {
				trial[repair.Volume] = value
				if value == pins.Release {
					trial[repair.Volume] = cmp.Or(repair.Decision, value)
				}
			}
		}
		for _, repair := range decideWith(view, policy, trial) {
			acts := repair.Action.GivesUpData() && value != pins.Unpin || repair.Action == pins.RewriteAffinity && value == pins.Unpin
			if acts && trial[repair.Volume] != "" {
				annotations[repair.Volume] = trial[repair.Volume]
			}
		}
		repairs = decideWith(view, policy, annotations)
	}
	// A volume that only waits for its replica's other claims has its decision already.
	maps.DeleteFunc(annotations, func(name, value string) bool {
		return pins.Decided(view.Volumes[name]) && view.Volumes[name].Annotations[pins.OnNodeLoss] == value
	})
	return annotations, repairs
}

func needsDecision(repair pins.Repair, value string) bool {
	switch {
	case repair.Volume == "" || repair.LeftToOperator || repair.Reason == pins.ReasonInvalidAnnotation:
		return false
	case value == pins.Unpin:
		return repair.Action == pins.Report || repair.Action.GivesUpData()
	}
	return repair.Action == pins.Report
}

// decideWith returns the repairs of the policy's claims, as if the volumes had the annotations.
func decideWith(view *cluster.View, policy pins.Policy, annotations map[string]string) []pins.Repair {
	return slices.DeleteFunc(pins.Decide(annotated(view, annotations, setDecision), policy), func(repair pins.Repair) bool { return !policy.Selects(repair.Claim) })
}

func annotated(view *cluster.View, values map[string]string, set func(*corev1.PersistentVolume, string)) *cluster.View {
	changed := *view
	changed.Volumes = maps.Clone(view.Volumes)
	for name, value := range values {
		if volume := view.Volumes[name].DeepCopy(); volume != nil {
			set(volume, value)
			changed.Volumes[name] = volume
		}
	}
	return &changed
}

// overridden returns the holds and doubts that a person's decisions set aside, be they these
// annotations or earlier ones. They are what the rules say if the same values are only a policy.
func overridden(view *cluster.View, policy pins.Policy, annotations map[string]string, repairs []pins.Repair) (lines []string) {
	givenUp := map[string]string{}
	for _, repair := range repairs {
		if volume := view.Volumes[repair.Volume]; repair.Action.GivesUpData() && (annotations[volume.Name] != "" || pins.Decided(volume)) {
			givenUp[volume.Name] = cmp.Or(annotations[volume.Name], volume.Annotations[pins.OnNodeLoss])
		}
	}
	if len(annotations)+len(givenUp) == 0 {
		return nil
	}
	decided := annotated(view, givenUp, setDecision)
	lost := pins.CountLostNodes(decided, pins.Decide(decided, policy))
	if len(givenUp) > 0 && pins.MostNodesGone(lost, len(view.Nodes)) {
		lines = append(lines, fmt.Sprintf("%s: Most nodes look gone (%d missing, %d left), so their machines may still run.", pins.HoldMostNodesGone, lost, len(view.Nodes)))
	}
	// The rules name one obstacle at a time. So they are asked with enough nodes, and then also with plain local disks.
	asPolicy := annotated(decided, givenUp, func(volume *corev1.PersistentVolume, value string) { volume.Annotations[pins.SeenWhileWell] = value })
	asPolicy.Nodes = maps.Clone(view.Nodes)
	for i := range lost {
		asPolicy.Nodes[fmt.Sprint(" ", i)] = &corev1.Node{}
	}
	plain := annotated(asPolicy, givenUp, func(volume *corev1.PersistentVolume, _ string) {
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{}}
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	})
	holds := slices.DeleteFunc(decideWith(plain, policy, nil), func(repair pins.Repair) bool { return repair.Held == "" })
	doubts := slices.DeleteFunc(decideWith(view, policy, nil), func(repair pins.Repair) bool { return repair.Held != "" })
	said := sets.New[[2]string]()
	for _, repair := range slices.Concat(decideWith(asPolicy, policy, nil), holds, doubts) {
		key := [2]string{repair.Volume, repair.Reason}
		own := cmp.Or(annotations[repair.Volume], givenUp[repair.Volume]) != ""
		if repair.Action == pins.Report && own && repair.Reason != pins.ReasonLocalData && repair.Reason != pins.ReasonNotRecreated && !said.Has(key) {
			said.Insert(key)
			lines = append(lines, repair.Reason+": "+repair.Message)
		}
	}
	return lines
}

// hint names the flags that would get a repair past its obstacle or, if there are none, its own command.
func hint(view *cluster.View, policy pins.Policy, blocked pins.Repair, consent Consent) (text string) {
	helps := func(more Consent) bool {
		_, repairs := decide(view, policy, more)
		return slices.ContainsFunc(repairs, func(repair pins.Repair) bool {
			return repair.Claim == blocked.Claim && repair.Action != pins.StripSelectedNode && permitted(repair, more)
		})
	}
	if helps(Consent{GiveUpData: true, Unpin: consent.Unpin}) {
		text += " For a new, empty claim, pass --give-up-data."
	}
	if helps(Consent{Unpin: true}) {
		text += " Only if you know that it is safe to use from another node, pass --unpin."
	}
	if text == "" && blocked.Fix != "" {
		return " Run: " + blocked.Fix
	}
	return text
}
