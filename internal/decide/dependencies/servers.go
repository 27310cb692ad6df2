package dependencies

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// Shares are the addresses by which some volumes may name a Service.
type Shares map[string]bool

// Add notes the volume's server, if it has one.
func (s Shares) Add(volume *corev1.PersistentVolume) {
	switch host := strings.TrimSuffix(pins.ServerOf(volume), "."); {
	case host != "":
		name, _, _ := strings.Cut(host, ".svc.")
		parts := strings.Split(strings.TrimSuffix(name, ".svc"), ".")
		// A headless Service's pod has its own name in front.
		if s[host] = true; name != host || strings.HasSuffix(host, ".svc") {
			s[strings.Join(parts[max(0, len(parts)-2):], ".")] = true
		}
	case volume.Spec.CSI != nil && slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteMany):
		// Longhorn serves such a volume through a Service of its name.
		s["volume/"+volume.Name] = true
	}
}

// ServedBy reports whether one of the addresses is the Service's.
func (s Shares) ServedBy(service *corev1.Service) bool {
	return s[service.Name+"."+service.Namespace] || s["volume/"+service.Name] ||
		slices.ContainsFunc(cluster.AddressesOf(service), func(address string) bool { return s[address] })
}

// ServiceOf returns the Service behind a share, or nil.
func ServiceOf(view *cluster.View, volume *corev1.PersistentVolume) (found *corev1.Service) {
	share := Shares{}
	if share.Add(volume); len(share) == 0 {
		return nil
	}
	for _, service := range view.Services {
		if share.ServedBy(service) && (found == nil || service.Namespace+"/"+service.Name < found.Namespace+"/"+found.Name) {
			found = service
		}
	}
	return found
}

// Servers returns the pods that the Service selects, sorted.
func Servers(view *cluster.View, service *corev1.Service) []*cluster.Pod {
	return view.Pods.Sorted(func(pod *cluster.Pod) bool { return selects(service, pod) })
}

func selects(service *corev1.Service, pod *cluster.Pod) bool {
	return pod.Namespace == service.Namespace && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// Needed reports whether this package could return the pod, so that a reader of all pods can drop the others.
func Needed(pod *cluster.Pod, services map[cluster.Key]*corev1.Service) bool {
	for _, service := range services {
		if selects(service, pod) {
			return true
		}
	}
	return pod.Sidecars != 0 || operates(pod) || provisions(pod)
}
