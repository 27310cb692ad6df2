package fix

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// Consent holds the flags that allow what cannot be undone.
type Consent struct {
	GiveUpData, Unpin, Detach, MachineIsOff bool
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

// annotate tries each allowed annotation on the volumes that need a decision, and keeps it where the rules then act.
func (j *job) annotate(view *cluster.View, consent Consent) (annotations map[string]string, d *recovery.Decisions) {
	annotations, d = map[string]string{}, j.decide(view)
	for _, value := range consent.annotations() {
		// All at once, since a replica's lost claims go together or not at all.
		trial := maps.Clone(annotations)
		for _, decision := range d.All {
			if needsDecision(decision.Repair, value) && trial[decision.Volume] == "" {
				trial[decision.Volume] = value
				if value == pins.Release {
					trial[decision.Volume] = cmp.Or(decision.Decision, value)
				}
			}
		}
		// A zone is given up for one pod at a time. No rule reports it, since it may only be empty.
		for _, claim := range j.settings.Claims {
			if decision, _ := d.AboutVolume(claim); j.node == "" && value != pins.Unpin && !decision.Action.GivesUpData() && pins.EmptyZone(d.Usable, claim) != "" {
				trial[view.Claims[claim].Spec.VolumeName] = value
			}
		}
		if len(trial) == len(annotations) {
			continue
		}
		for _, decision := range j.decide(annotated(view, trial, setDecision)).All {
			acts := decision.Action.GivesUpData() && value != pins.Unpin || decision.Action == pins.RewriteAffinity && value == pins.Unpin
			// What is switched off is then told as the obstacle.
			if (acts || decision.Reason == pins.ReasonActionDisabled) && trial[decision.Volume] != "" {
				annotations[decision.Volume] = trial[decision.Volume]
			}
		}
		d = j.decide(annotated(view, annotations, setDecision))
	}
	// A volume that only waits for its replica's other claims has its decision already.
	maps.DeleteFunc(annotations, func(name, value string) bool {
		decided := view.Volumes[name].DeepCopy()
		setDecision(decided, value)
		return maps.Equal(decided.Annotations, view.Volumes[name].Annotations)
	})
	return annotations, d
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

// overridden returns the holds and doubts that a person's decisions set aside, be they made now or earlier. They are what
// the rules say without a word about the machine, and if the values on the volumes are only a policy.
func (j *job) overridden(view, supposed *cluster.View, p plan) (lines []string) {
	givenUp := map[string]string{}
	for _, decision := range p.actions {
		if volume := view.Volumes[decision.Volume]; decision.Action.GivesUpData() && (p.annotations[volume.Name] != "" || pins.Decided(volume)) {
			givenUp[volume.Name] = cmp.Or(p.annotations[volume.Name], volume.Annotations[pins.OnNodeLoss])
		}
	}
	asPolicy := annotated(supposed, givenUp, func(volume *corev1.PersistentVolume, value string) {
		setDecision(volume, value)
		volume.Annotations[pins.SeenWhileWell] = value
	})
	// With plain local disks, the rules name the holds behind a doubt about the driver or the manifest.
	plain := annotated(asPolicy, givenUp, func(volume *corev1.PersistentVolume, _ string) {
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{}}
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	})
	wordless := *j
	wordless.settings.MachineIsOff = false
	doubts := slices.Concat(wordless.decide(asPolicy).All, slices.DeleteFunc(wordless.decide(plain).All, func(decision recovery.Decision) bool { return decision.Held == "" }))
	for _, doubt := range doubts {
		if doubt.Behind != nil {
			doubts = append(doubts, recovery.Decision{Repair: *doubt.Behind})
		}
	}
	said := map[[3]string]bool{}
	for _, doubt := range append(doubts, wordless.decide(view).All...) {
		key := [3]string{doubt.Node, doubt.Claim.String(), doubt.Reason}
		acted := slices.ContainsFunc(p.actions, func(decision recovery.Decision) bool {
			return decision.Node == doubt.Node && leavesRecord(decision) && slices.Contains(decision.Claims, doubt.Claim)
		})
		if doubt.Action == pins.Report && acted && !said[key] && !slices.Contains([]string{pins.ReasonLocalData, pins.ReasonNotRecreated, pins.ReasonActionDisabled, pins.ReasonClaimExcluded}, doubt.Reason) {
			// The annotation that is said not to apply is the supposed one.
			before, why, found := strings.Cut(doubt.Message, pins.DoesNotApply)
			if !found {
				why = before
			}
			said[key], lines = true, append(lines, doubt.Reason+": "+why)
		}
	}
	return lines
}
