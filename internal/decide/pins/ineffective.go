package pins

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
)

// Mistake is an annotation that does nothing as it is set, in an outage or out of one.
type Mistake struct {
	Setting
	Message, Command string
	// Claims are those that it was meant for, sorted. There may be none.
	Claims []cluster.Key
}

// Mistakes lists them in no order. Those of claims that the policy or an annotation excludes are left out.
func Mistakes(view *cluster.View, policy Policy) (mistakes []Mistake) {
	r, byMessage := newRules(view), map[string]*Mistake{}
	note := func(found []Mistake, claims ...cluster.Key) {
		for _, mistake := range found {
			if byMessage[mistake.Message] == nil {
				byMessage[mistake.Message] = &mistake
			}
			byMessage[mistake.Message].Claims = append(byMessage[mistake.Message].Claims, claims...)
		}
	}
	for key, claim := range view.Claims {
		if c, considered := r.consider(claim, view.Volumes[claim.Spec.VolumeName]); considered && policy.Covers(view, key.Namespace) {
			note(slices.Concat(r.wrongValues(c), r.wrongKeysAround(c, policy)), key)
		}
	}
	for _, node := range view.Nodes {
		note(wrongKeys(Setting{kind: nodeKind, name: node.Name}, node.Annotations, node.Labels, policy))
	}
	// Whoever misplaces the emergency stop must hear of it, with or without a claim.
	for _, namespace := range view.Namespaces {
		note(wrongKeys(Setting{kind: namespaceKind, name: namespace.Name}, namespace.Annotations, namespace.Labels, policy))
	}
	for _, mistake := range byMessage {
		slices.SortFunc(mistake.Claims, cluster.CompareKeys)
		mistakes = append(mistakes, *mistake)
	}
	return mistakes
}

func (s Setting) noEffect(why string) Mistake {
	return Mistake{Setting: s, Message: fmt.Sprintf("%s has no effect: %s.", s, why)}
}

func (s Setting) invalid() Mistake {
	return Mistake{Setting: s, Command: s.editCommand(), Message: fmt.Sprintf(
		"%s is %.40q on %s: want ignore, unpin, release or recreate. Until it is corrected, Unmoor repairs no claim that it covers.", s.Key, s.Value, s.object())}
}

// wrongValues finds an OnNodeLoss that cannot be read, or does not suit the storage.
func (r *rules) wrongValues(c claimInfo) (mistakes []Mistake) {
	all := settingsOf(r.view, OnNodeLoss, c.claim, c.volume)
	if c.onLoss.invalid != "" {
		return []Mistake{all.with(c.onLoss.invalid).invalid()}
	}
	if !c.bound() {
		return nil
	}
	storage := "driver " + strings.TrimPrefix(driverName(c.volume), "in-tree/")
	if own := all[ofClaim]; own.Value != "" && own.Value != cmp.Or(all[ofVolume].Value, all[ofClass].Value) {
		mistakes = append(mistakes, own.noEffect(fmt.Sprintf("a claim can only have ignore, since tenants can edit claims. Set it on volume %s, or on its StorageClass", c.volume.Name)))
	}
	if named := all[ofClaimsClass]; named.Value != "" && named != all[ofClass] && all[ofVolume].Value == "" {
		mistakes = append(mistakes, named.noEffect(fmt.Sprintf("volume %s is not of that class. Set it on the volume", c.volume.Name)))
	}
	switch {
	case c.onLoss.unpin && c.onLoss.giveUp == "" && c.driver.place == nodeLocal:
		mistakes = append(mistakes, all.with(Unpin).noEffect(storage+" keeps this data on one node, so the pod would find none on another. "+
			"To start it on an empty volume when that node is lost, use the value release or recreate"))
	case c.onLoss.giveUp != "" && c.reachable() && c.volume.Annotations[ZoneIsGone] == "":
		why := storage + " keeps this data where other nodes can reach it"
		if !c.driver.offNode() {
			why = fmt.Sprintf("%s says that other nodes can reach the data", all.with(Unpin))
		}
		mistakes = append(mistakes, all.with(c.onLoss.giveUp).noEffect(why+", and Unmoor never replaces such data with an empty volume by itself"))
	}
	return mistakes
}

// wrongKeysAround looks at every object on which a user might have put an annotation for the claim.
func (r *rules) wrongKeysAround(c claimInfo, policy Policy) (mistakes []Mistake) {
	look := func(kind kind, namespace, name string, annotations, labels map[string]string) {
		mistakes = append(mistakes, wrongKeys(Setting{kind: kind, namespace: namespace, name: name}, annotations, labels, policy)...)
	}
	claim, class := c.claim, storagehelpers.GetPersistentVolumeClaimClass(c.claim)
	look(claimKind, claim.Namespace, claim.Name, claim.Annotations, claim.Labels)
	if c.volume != nil {
		look(volumeKind, "", c.volume.Name, c.volume.Annotations, c.volume.Labels)
		class = storagehelpers.GetPersistentVolumeClass(c.volume)
	}
	if class := r.view.Classes[class]; class != nil {
		look(classKind, "", class.Name, class.Annotations, class.Labels)
	}
	if namespace := r.view.Namespaces[claim.Namespace]; namespace != nil {
		look(namespaceKind, "", namespace.Name, namespace.Annotations, namespace.Labels)
	}
	if pod := r.workloads.podOf(claim); pod != nil {
		look(podKind, pod.Namespace, pod.Name, pod.Annotations, pod.Labels)
	}
	if successor := r.workloads.replicaSuccessor(claim); successor != nil {
		set := r.view.StatefulSets[cluster.Key{Namespace: claim.Namespace, Name: successor.StatefulSet}]
		look(setKind, set.Namespace, set.Name, set.Annotations, set.Labels)
	}
	return mistakes
}

// wrongKeys finds keys that are misspelt, on an object where Unmoor does not read them, or set as labels.
func wrongKeys(object Setting, annotations, labels map[string]string, policy Policy) (mistakes []Mistake) {
	for i, entries := range []map[string]string{annotations, labels} {
		for key, value := range entries {
			meant := meantKey(key, value)
			if meant == "" {
				continue
			}
			object.Key, object.Value = key, value
			why := "the annotation is spelled " + meant
			if i == 1 {
				why = "it is a label, and Unmoor reads the annotation " + meant
			}
			if place := rightPlace(object, meant, policy); place != "" {
				mistakes = append(mistakes, object.noEffect(fmt.Sprintf("Unmoor reads the annotation %s only on %s", meant, place)))
			} else if _, alsoRight := annotations[meant]; !alsoRight {
				mistake := object.noEffect(why)
				mistake.Command = object.editCommand()
				mistakes = append(mistakes, mistake)
			}
		}
	}
	return mistakes
}

// rightPlace says where the annotation belongs, or returns "" if that is the object.
func rightPlace(object Setting, key string, policy Policy) string {
	switch storage := object.kind == claimKind || object.kind == volumeKind || object.kind == classKind; {
	case key == PausedAnnotation && object.kind == namespaceKind && (policy.OwnNamespace == "" || object.name == policy.OwnNamespace):
		return ""
	case key == PausedAnnotation:
		return strings.TrimSpace("its own namespace " + policy.OwnNamespace)
	case storage:
		return ""
	case key == OnNodeLoss && object.Value != Ignore:
		return "a volume or its StorageClass"
	}
	return "a claim, its volume or its StorageClass"
}

var (
	likeFailoverAfter = regexp.MustCompile(`fail|after`)
	likeOnNodeLoss    = regexp.MustCompile(`on.?no|los[st]?$|loose|unpin|release|recreate|ignore`)
)

// meantKey returns the annotation that a user's key resembles, or "". It must return "" for the marks that Unmoor writes.
func meantKey(key, value string) string {
	if !cluster.MayBeOwnKey(key) || key == SeenWhileWell {
		return ""
	}
	switch name := strings.ToLower(key[strings.IndexByte(key, '/')+1:]); {
	case likeFailoverAfter.MatchString(name):
		return FailoverAfter
	case strings.Contains(name, "paus"):
		return PausedAnnotation
	case likeOnNodeLoss.MatchString(name), value == Ignore, value == Unpin, givesUp(value):
		return OnNodeLoss
	}
	return ""
}

// Dormant returns a function that says why a valid OnNodeLoss does nothing now for the claim of a stuck pod, or "".
// The view has only the nodes that are not lost.
func Dormant(view *cluster.View, policy Policy) func(claim cluster.Key) string {
	r := newRules(view)
	return func(claim cluster.Key) string { return r.dormant(claim, policy) }
}

func (r *rules) dormant(key cluster.Key, policy Policy) string {
	if r.view.VolumeOf(key) == nil {
		return ""
	}
	c := r.about(key)
	all := settingsOf(r.view, OnNodeLoss, c.claim, c.volume)
	set := cmp.Or(all[ofVolume], all[ofClass])
	pinned := slices.ContainsFunc(cluster.Requirements(c.volume.Spec.NodeAffinity), c.driver.isPin)
	switch node := pinnedNode(c.volume, c.driver, r.nodes); {
	case set.Value != Unpin && !givesUp(set.Value):
	case c.onLoss.ignore:
		return set.noEffect(fmt.Sprintf("%s overrides it", all.with(Ignore))).Message
	case !policy.Covers(r.view, key.Namespace):
		return set.noEffect("--repair-namespace-selector leaves out namespace " + key.Namespace).Message
	case set.Value == Unpin && c.driver.place == zonal && !pinned:
		return set.noEffect("it frees a volume from a lost node, and a cloud disk cannot leave its zone").Message
	// Mistakes has the values that do not suit the storage.
	case node != "" && (set.Value == Unpin) == c.reachable():
		return fmt.Sprintf("%s does nothing yet: it applies once node %s is deleted or its machine is known to be off.", set, node)
	}
	return ""
}
