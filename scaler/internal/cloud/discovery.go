package cloud

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"unmoor.io/unmoor/internal/decide/clouds"
)

// Discovery says which pools the scaler manages. A pool that is named keeps the limits given with
// its name, even if a selector finds it too.
type Discovery struct {
	Selectors []Selector
	Named     []NamedPool
}

// Selector is one value of --node-group-auto-discovery.
type Selector struct {
	// Tags must all be on a pool. An empty value matches any.
	Tags map[string]string
	// Min and Max stand in for a scale set's missing min and max tags.
	Min, Max *int32
}

// NamedPool is one value of --nodes.
type NamedPool struct {
	Name     string
	Min, Max int32
}

// ParseDiscovery reads the values of Cluster Autoscaler's --cloud-provider,
// --node-group-auto-discovery and --nodes flags.
func ParseDiscovery(provider string, autoDiscovery, nodes []string) (Discovery, error) {
	parseSelector := parseGroupSelector
	switch provider {
	case clouds.AWS:
	case clouds.Azure:
		parseSelector = parseScaleSetSelector
	default:
		return Discovery{}, fmt.Errorf("--cloud-provider=%s: want aws or azure", provider)
	}
	if len(autoDiscovery)+len(nodes) == 0 {
		return Discovery{}, fmt.Errorf("--cloud-provider=%s: want --node-group-auto-discovery or --nodes as well, to say which pools to scale", provider)
	}

	var discovery Discovery
	for _, value := range autoDiscovery {
		selector, err := parseSelector(value)
		if err != nil {
			return Discovery{}, fmt.Errorf("--node-group-auto-discovery=%s: %w", value, err)
		}
		discovery.Selectors = append(discovery.Selectors, selector)
	}
	for _, value := range nodes {
		pool, err := parseNamedPool(value)
		if err != nil {
			return Discovery{}, fmt.Errorf("--nodes=%s: %w", value, err)
		}
		if _, repeated := discovery.Lookup(provider, pool.Name); repeated {
			return Discovery{}, fmt.Errorf("--nodes=%s: want each pool named once", value)
		}
		discovery.Named = append(discovery.Named, pool)
	}
	return discovery, nil
}

// Lookup finds a pool among the named ones. Azure ignores the case of names.
func (d Discovery) Lookup(provider, name string) (NamedPool, bool) {
	for _, named := range d.Named {
		if named.Name == name || provider == clouds.Azure && strings.EqualFold(named.Name, name) {
			return named, true
		}
	}
	return NamedPool{}, false
}

// Matches reports whether a pool has all of the selector's tags.
func (s Selector) Matches(tags map[string]string) bool {
	for key, want := range s.Tags {
		if got, ok := tags[key]; !ok || want != "" && got != want {
			return false
		}
	}
	return true
}

func parseGroupSelector(value string) (Selector, error) {
	errFormat := errors.New("want asg:tag=KEY[=VALUE][,KEY[=VALUE]...]")
	list, ok := strings.CutPrefix(value, "asg:tag=")
	if !ok {
		return Selector{}, errFormat
	}
	selector := Selector{Tags: map[string]string{}}
	for entry := range strings.SplitSeq(list, ",") {
		key, tag, _ := strings.Cut(strings.TrimSpace(entry), "=")
		if key == "" {
			return Selector{}, errFormat
		}
		if _, repeated := selector.Tags[key]; repeated {
			return Selector{}, fmt.Errorf("want the tag %s once; repeat the flag for alternatives", key)
		}
		selector.Tags[key] = tag
	}
	return selector, nil
}

// parseScaleSetSelector lowers the keys, since Azure ignores the case of tag names.
func parseScaleSetSelector(value string) (Selector, error) {
	errFormat := errors.New("want label:KEY=VALUE[,KEY=VALUE...]")
	list, ok := strings.CutPrefix(value, "label:")
	if !ok {
		return Selector{}, errFormat
	}
	selector := Selector{Tags: map[string]string{}}
	limits := map[string]**int32{"min": &selector.Min, "max": &selector.Max}
	for entry := range strings.SplitSeq(list, ",") {
		key, tag, _ := strings.Cut(strings.TrimSpace(entry), "=")
		if key == "" || tag == "" {
			return Selector{}, errFormat
		}
		key = strings.ToLower(key)
		if limit, ok := limits[key]; ok {
			size, err := ParseSize(key, tag)
			if err != nil {
				return Selector{}, err
			}
			*limit = &size
			continue
		}
		if _, repeated := selector.Tags[key]; repeated {
			return Selector{}, fmt.Errorf("want the tag %s once; repeat the flag for alternatives", key)
		}
		selector.Tags[key] = tag
	}
	if len(selector.Tags) == 0 {
		return Selector{}, errors.New("want a tag besides min and max, or every scale set would match")
	}
	if selector.Min != nil && selector.Max != nil && *selector.Min > *selector.Max {
		return Selector{}, errors.New("want min no greater than max")
	}
	return selector, nil
}

func parseNamedPool(value string) (NamedPool, error) {
	parts := strings.SplitN(value, ":", 3)
	if len(parts) != 3 || parts[2] == "" {
		return NamedPool{}, errors.New("want MIN:MAX:NAME")
	}
	lower, err := ParseSize("MIN", parts[0])
	if err != nil {
		return NamedPool{}, err
	}
	upper, err := ParseSize("MAX", parts[1])
	if err != nil {
		return NamedPool{}, err
	}
	if lower > upper {
		return NamedPool{}, errors.New("want MIN no greater than MAX")
	}
	return NamedPool{Name: parts[2], Min: lower, Max: upper}, nil
}

// ParseSize reads a number of machines. The name is for the error.
func ParseSize(name, value string) (int32, error) {
	size, err := strconv.ParseInt(value, 10, 32)
	if err != nil || size < 0 {
		return 0, fmt.Errorf("want a whole number from 0 up for %s, not %q", name, value)
	}
	return int32(size), nil
}
