// Package dependencies finds the pods that a volume depends on: its CSI driver's, its share's server and its operator.
//
// No API links them, so it goes by containers, paths and names, which a tenant can imitate. Use its answers to word
// a report, never to decide an action.
package dependencies

import (
	"maps"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/cluster"
)

// Drivers has the pods of each CSI driver, by the driver's name and each sidecar that they run. The lists are sorted and read-only.
// A driver has no attacher if the cloud runs its controller.
type Drivers map[string]map[cluster.Sidecars][]*cluster.Pod

func bySidecar(pods []*cluster.Pod) map[cluster.Sidecars][]*cluster.Pod {
	slices.SortFunc(pods, cluster.ComparePods)
	running := map[cluster.Sidecars][]*cluster.Pod{}
	for _, sidecar := range []cluster.Sidecars{cluster.Attacher, cluster.Provisioner, cluster.Registrar} {
		running[sidecar] = cluster.Filter(pods, func(pod *cluster.Pod) bool { return pod.Sidecars&sidecar != 0 })
	}
	return running
}

// FindDrivers gives each pod with a CSI sidecar to the driver whose socket it has, or else whose name it resembles most.
func FindDrivers(view *cluster.View) Drivers {
	words, found := map[string][]string{}, map[string][]*cluster.Pod{}
	for name := range driverNames(view) {
		words[name] = wordsOf(name)
	}
	var others []*cluster.Pod
	for pod := range view.Pods.All() {
		if _, known := words[pod.Socket]; known && pod.Sidecars != 0 {
			found[pod.Socket] = append(found[pod.Socket], pod)
		} else if pod.Sidecars != 0 {
			others = append(others, pod)
		}
	}
	// A controller is named like its node plugin, and runs beside it. That keeps out a tenant's look-alike too.
	homes := map[string][]string{}
	for name, pods := range found {
		for _, pod := range pods {
			if pod.Sidecars&cluster.Registrar != 0 && pod.Owner != nil && !slices.Contains(homes[name], pod.Namespace) {
				homes[name] = append(homes[name], pod.Namespace)
			}
		}
		if homes[name] != nil {
			words[name] = wordsOf(name, workloadOf(slices.MinFunc(pods, cluster.ComparePods)))
		}
	}
	likeness := func(pod *cluster.Pod, name string) int {
		namesDriver := strings.Contains(pod.Socket, ".")
		if homes[name] != nil && (namesDriver || !slices.Contains(homes[name], pod.Namespace)) {
			return 0
		}
		points := 2 * matches(words[name], pod.Namespace+" "+workloadOf(pod)+" "+pod.Socket)
		if !namesDriver && (len(words) == 1 || homes[name] != nil && pod.Namespace != "kube-system") {
			points++
		}
		return points
	}
	alike := map[string][]*cluster.Pod{}
	for _, pod := range others {
		if best := highest(slices.Collect(maps.Keys(words)), func(name string) int { return likeness(pod, name) }); len(best) == 1 {
			alike[best[0]] = append(alike[best[0]], pod)
		}
	}
	// The pods of a maker's other driver, which no volume uses, resemble this one too, but less than its own.
	for name := range alike {
		kept := map[*cluster.Pod]bool{}
		for _, pods := range bySidecar(alike[name]) {
			for _, pod := range highest(pods, func(pod *cluster.Pod) int { return likeness(pod, name) }) {
				kept[pod] = true
			}
		}
		found[name] = slices.AppendSeq(found[name], maps.Keys(kept))
	}
	drivers := Drivers{}
	for name, pods := range found {
		drivers[name] = bySidecar(pods)
	}
	return drivers
}

// Provisioners returns the pods of a provisioner that is no CSI driver, such as rancher.io/local-path, sorted.
func Provisioners(view *cluster.View, name string) []*cluster.Pod {
	_, own, _ := strings.Cut(name, "/")
	words, needed := wordsOf(name), wordsOf(own)
	return highest(view.Pods.Sorted(provisions), func(pod *cluster.Pod) int {
		// One word, such as local, is in the names of several.
		if points := matches(words, workloadOf(pod)); points > 1 && matches(needed, workloadOf(pod)) == len(needed) {
			return points
		}
		return 0
	})
}

func provisions(pod *cluster.Pod) bool { return strings.Contains(workloadOf(pod), "provisioner") }

func driverNames(view *cluster.View) map[string]bool {
	names := view.RegisteredDrivers()
	for _, volume := range view.Volumes {
		if volume.Spec.CSI != nil {
			names[volume.Spec.CSI.Driver] = true
		}
	}
	for _, class := range view.Classes {
		// Only the names of CSI drivers have no slash.
		if !strings.Contains(class.Provisioner, "/") {
			names[class.Provisioner] = true
		}
	}
	return names
}
