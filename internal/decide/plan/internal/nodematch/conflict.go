package nodematch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Conflict reports whether no node can match both selectors, whatever its labels. All zone keys count as one.
func Conflict(a, b *Selector, isZoneKey func(string) bool) bool {
	for _, termA := range a.terms.NodeSelectorTerms {
		for _, termB := range b.terms.NodeSelectorTerms {
			if !termsConflict(termA, termB, isZoneKey) {
				return false
			}
		}
	}
	return len(a.terms.NodeSelectorTerms) > 0 && len(b.terms.NodeSelectorTerms) > 0
}

func termsConflict(termA, termB corev1.NodeSelectorTerm, isZoneKey func(string) bool) bool {
	for _, a := range requirementsOf(termA) {
		for _, b := range requirementsOf(termB) {
			sameLabel := a.Key == b.Key || namesZones(a, isZoneKey) && namesZones(b, isZoneKey)
			if sameLabel && (excludes(a, b) || excludes(b, a)) {
				return true
			}
		}
	}
	return false
}

// namesZones leaves out the empty value, which the Azure Disk driver gives to nodes outside zones.
func namesZones(r corev1.NodeSelectorRequirement, isZoneKey func(string) bool) bool {
	return len(r.Values) > 0 && !slices.Contains(r.Values, "") && isZoneKey(r.Key)
}

// excludes reports whether b rules out every value that a lists.
func excludes(a, b corev1.NodeSelectorRequirement) bool {
	return a.Operator == corev1.NodeSelectorOpIn && !slices.ContainsFunc(a.Values, func(value string) bool { return allows(b, value) })
}

func allows(r corev1.NodeSelectorRequirement, value string) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !slices.Contains(r.Values, value)
	default:
		return r.Operator != corev1.NodeSelectorOpDoesNotExist
	}
}

// Zones returns, sorted, the zones that some of the selectors list and all of them allow. It returns nil if a node
// in an unlisted zone could match too.
func Zones(selectors []*Selector, isZoneKey func(string) bool) []string {
	for _, s := range selectors {
		if zones := s.listedZones(isZoneKey); zones != nil {
			zones = slices.DeleteFunc(zones, func(zone string) bool {
				return slices.ContainsFunc(selectors, func(other *Selector) bool { return !other.allowsZone(zone, isZoneKey) })
			})
			slices.Sort(zones)
			return slices.Compact(zones)
		}
	}
	return nil
}

// listedZones returns nil unless every term lists zones. A term that only nodes outside zones match adds none.
func (s *Selector) listedZones(isZoneKey func(string) bool) (zones []string) {
	for _, term := range s.terms.NodeSelectorTerms {
		requirements := requirementsOf(term)
		i := slices.IndexFunc(requirements, func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && isZoneKey(r.Key)
		})
		if i < 0 {
			return nil
		}
		zones = append(zones, requirements[i].Values...)
	}
	return slices.DeleteFunc(zones, func(zone string) bool { return zone == "" })
}

func (s *Selector) allowsZone(zone string, isZoneKey func(string) bool) bool {
	return slices.ContainsFunc(s.terms.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(requirementsOf(term), func(r corev1.NodeSelectorRequirement) bool {
			return len(r.Values) > 0 && isZoneKey(r.Key) && !allows(r, zone)
		})
	})
}
