package pools

import (
	"fmt"
	"math"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/cluster"
)

// priorities are the patterns of pool names in the ConfigMap of Cluster Autoscaler's priority expander.
type priorities map[*regexp.Regexp]int

func readPriorities(config *corev1.ConfigMap, warn func(string)) priorities {
	if config == nil {
		return nil
	}
	key := cluster.Key{Namespace: config.Namespace, Name: config.Name}
	var expressions map[int][]string
	if err := yaml.Unmarshal([]byte(config.Data["priorities"]), &expressions); err != nil {
		warn(fmt.Sprintf("ConfigMap %s is ignored: its priorities are not a map from numbers to lists of patterns", key))
		return nil
	}
	patterns := priorities{}
	for priority, list := range expressions {
		for _, expression := range list {
			if pattern, err := regexp.Compile(expression); err != nil {
				warn(fmt.Sprintf("Pattern %q in ConfigMap %s is ignored: %v", expression, key, err))
			} else {
				patterns[pattern] = priority
			}
		}
	}
	return patterns
}

// of puts a pool that no pattern matches last.
func (p priorities) of(pool string) int {
	highest := math.MinInt
	for pattern, priority := range p {
		if pattern.MatchString(pool) {
			highest = max(highest, priority)
		}
	}
	return highest
}
