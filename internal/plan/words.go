package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// describe says why the node refuses the subject, as the rest of a sentence that begins with the node.
func (s *simulation) describe(sub *subject, n *node, r refusal) string {
	g, sample := sub.group, n.site.sample
	switch r.cause {
	case leaving:
		return "is being removed"
	case wrongLabels, outOfReach:
		return fmt.Sprintf("lacks %s, which %s requires", describeUnmet(g.fence.rules[r.index], sample), describeSource(sub, r.index))
	case tainted:
		return fmt.Sprintf("has taint %s, which the pod does not tolerate", sample.Spec.Taints[r.index].ToString())
	case noRoom:
		return s.describeRoom(g, n, r.index)
	case portTaken:
		return fmt.Sprintf("has another pod on host port %d", g.shape.HostPorts[r.index].HostPort)
	case diskTaken:
		return fmt.Sprintf("has another pod on the disk of volume %s", g.shape.InlineDisks[r.index].Name)
	case tooManyDisks:
		driver := sub.appendDisks(nil)[r.index].driver
		return fmt.Sprintf("would exceed its limit of %d attached %s volumes", s.diskLoadOf(n).limits[driver], driver)
	case noFreeVolume:
		c := sub.claims[r.index]
		return fmt.Sprintf("has no free volume for claim %s, and storage class %s cannot make one there", c.object.Name, c.class.Name)
	case claimElsewhere:
		return fmt.Sprintf("cannot mount claim %s, which binds where another pod that mounts it goes", sub.claims[r.index].object.Name)
	case skewed:
		c := g.spreads[r.index]
		return describeDomain(n, c.key, "topology spread", fmt.Sprintf("would skew the spread of pods (%s) over %s by more than %d", c.about, c.key.name, c.maxSkew))
	case noCompanion:
		t := g.needed()[r.index]
		return describeDomain(n, t.key, "pod affinity", fmt.Sprintf("shares its %s with no pod that the pod's affinity requires (%s)", t.key.name, t.about))
	case repelled:
		return fmt.Sprintf("would have the pod share its %s with %s", g.avoided[r.index].key.name, g.avoided[r.index].about)
	default:
		return "is kept for other pods"
	}
}

func describeDomain(n *node, key *topologyKey, rule, otherwise string) string {
	if n.site.domains[key.index] == noDomain {
		return fmt.Sprintf("lacks label %s, which the pod's %s requires", key.name, rule)
	}
	return otherwise
}

func (s *simulation) describeRoom(g *group, n *node, resource int) string {
	if resource == podSlots {
		return "has no slot left for a pod"
	}
	name, wanted := string(s.resources[resource]), s.resources.format(resource, g.requests[resource])
	o := n.site.offer
	switch {
	case o == nil:
		return "has less than the " + wanted + " " + name + " free that the pod requests"
	case o.allocatable[resource] == 0:
		return "has no " + name + ", and the pod requests " + wanted
	case o.room[resource] < o.allocatable[resource]:
		name += " left after DaemonSets"
	}
	return "has " + s.resources.format(resource, o.room[resource]) + " " + name + ", and the pod requests " + wanted
}

// describeShortage says what the existing, or the other, nodes lack.
func (s *simulation) describeShortage(sub *subject, r refusal, which string) string {
	g, no := sub.group, "no "+which+" node "
	switch r.cause {
	case wrongLabels:
		return no + "has " + describeRule(g.fence.rules[r.index]) + ", which " + describeSource(sub, r.index) + " requires"
	case outOfReach:
		return no + "open to it has " + describeRule(g.fence.rules[r.index]) + ", which " + describeSource(sub, r.index) + " requires"
	case tainted:
		return "the " + which + " nodes that match it have taints that it does not tolerate"
	case noRoom:
		return no + "open to it has room for its requests"
	case portTaken:
		return fmt.Sprintf("%swith room has host port %d free", no, g.shape.HostPorts[r.index].HostPort)
	case diskTaken, claimElsewhere:
		return no + "with room can mount a volume that it shares with another pod"
	case tooManyDisks:
		return no + "with room can attach more " + sub.appendDisks(nil)[r.index].driver + " volumes"
	case noFreeVolume:
		return no + "with room has a volume for claim " + sub.claims[r.index].object.Name
	case skewed:
		return no + "with room meets its topology spread over " + g.spreads[r.index].key.name
	case noCompanion:
		return no + "with room meets its pod affinity (" + g.needed()[r.index].about + ")"
	case repelled:
		return "on the " + which + " nodes with room it would share its " + g.avoided[r.index].key.name + " with " + g.avoided[r.index].about
	default:
		return no + "can take it"
	}
}

func (s *simulation) describeLimit(p *pool, limit cause) string {
	switch limit {
	case poolSkipped:
		return "Unmoor leaves the pool alone: " + strings.TrimSuffix(p.unusable(), ".")
	case poolBackedOff:
		return "the pool is backed off after a failure (" + cmp.Or(p.status.Backoff.Reason, "no reason given") + ")"
	case poolFull:
		return fmt.Sprintf("the pool is limited to a size of %d", p.status.Max)
	case zoneTooFar:
		return "the pool balances its zones and would reach its maximum before the pod's; give that zone a pool of its own"
	default:
		return fmt.Sprintf("--max-nodes-total limits the cluster to a size of %d", s.options.MaxNodesTotal)
	}
}

// describeNeeds says what kind of node would run the subject.
func (s *simulation) describeNeeds(sub *subject) string {
	g := sub.group
	var needs []string
	for i, amount := range g.requests {
		if i != podSlots && amount > 0 {
			needs = append(needs, s.resources.format(i, amount)+" "+string(s.resources[i])+" free")
		}
	}
	for _, rule := range g.fence.rules {
		if rule != nil && !slices.Contains(needs, describeRule(rule)) {
			needs = append(needs, describeRule(rule))
		}
	}
	for _, port := range g.shape.HostPorts {
		needs = append(needs, fmt.Sprintf("host port %d free", port.HostPort))
	}
	if needs == nil {
		return "a free slot for a pod"
	}
	return strings.Join(needs, ", ")
}

// claimAt returns the claim that a rule of the subject's fence is from, or nil for one of the pod's own.
func (sub *subject) claimAt(index int) *claim {
	if index < podRules {
		return nil
	}
	return sub.claims[(index-podRules)/claimRules]
}

// describeSource names the object that a rule of the subject's fence is from.
func describeSource(sub *subject, index int) string {
	switch c := sub.claimAt(index); {
	case index == selectorRule:
		return "the pod's node selector"
	case index == affinityRule:
		return "the pod's node affinity"
	case c.volume != nil:
		return "volume " + c.volume.Name + " of claim " + c.object.Name
	case (index-podRules)%claimRules == placeRule:
		return "the selected-node annotation of claim " + c.object.Name
	default:
		return "storage class " + c.class.Name + " of claim " + c.object.Name
	}
}

func describeRule(r *rule) string {
	if r.text == "" {
		r.text = describeTerms(r.selector, func(corev1.NodeSelectorRequirement) bool { return true })
	}
	return r.text
}

// describeUnmet leaves out the requirements that the node meets.
func describeUnmet(r *rule, object *corev1.Node) string {
	return describeTerms(r.selector, func(requirement corev1.NodeSelectorRequirement) bool {
		value, has := labelOf(object, requirement.Key)
		listed := has && slices.Contains(requirement.Values, value)
		switch requirement.Operator {
		case corev1.NodeSelectorOpIn:
			return !listed
		case corev1.NodeSelectorOpNotIn:
			return listed
		case corev1.NodeSelectorOpExists:
			return !has
		case corev1.NodeSelectorOpDoesNotExist:
			return has
		default:
			return true
		}
	})
}

func describeTerms(selector *corev1.NodeSelector, include func(corev1.NodeSelectorRequirement) bool) string {
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var parts []string
		for _, requirement := range requirementsOf(term) {
			if include(requirement) {
				parts = append(parts, describeRequirement(requirement))
			}
		}
		if text := strings.Join(parts, " and "); text != "" && !slices.Contains(terms, text) {
			terms = append(terms, text)
		}
	}
	return cmp.Or(strings.Join(terms, " or "), "a match for a term that matches no node")
}

func describeRequirement(requirement corev1.NodeSelectorRequirement) string {
	key, values := requirement.Key, cmp.Or(strings.Join(requirement.Values, ", "), `""`)
	switch operator := requirement.Operator; {
	case operator == corev1.NodeSelectorOpIn && len(requirement.Values) == 1:
		return key + "=" + values
	case operator == corev1.NodeSelectorOpExists:
		return "label " + key
	case operator == corev1.NodeSelectorOpDoesNotExist:
		return "the absence of label " + key
	default:
		return key + " " + strings.ToLower(string(operator)) + " (" + values + ")"
	}
}

// fixFor returns the command that shows the object whose requirement cannot be met.
func fixFor(sub *subject, r refusal) string {
	var c *claim
	switch r.cause {
	case outOfReach:
		c = sub.claimAt(r.index)
	case noFreeVolume, claimElsewhere:
		c = sub.claims[r.index]
	default:
	}
	switch {
	case c == nil:
		return describePod(sub.pod)
	case c.volume != nil:
		return kubectl("", "describe pv", c.volume.Name)
	default:
		return describeClaim(c.key())
	}
}

// describePod points at the pod's controller, which is what must change, and which its replicas have in common.
func describePod(pod *cluster.Pod) string {
	if pod.Owner != nil {
		return kubectl(pod.Namespace, "describe", strings.ToLower(pod.Owner.Kind)+"/"+pod.Owner.Name)
	}
	return kubectl(pod.Namespace, "describe pod", pod.Name)
}

func describeClaim(key cluster.Key) string { return kubectl(key.Namespace, "describe pvc", key.Name) }

func kubectl(namespace, verb string, args ...string) string {
	command := "kubectl "
	if namespace != "" {
		command += "-n " + quote(namespace) + " "
	}
	command += verb
	for _, arg := range args {
		command += " " + quote(arg)
	}
	return command
}

var plainWord = regexp.MustCompile(`^[\w./:=@-]+$`)

// quote makes text from the cluster safe to paste into a shell.
func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }
