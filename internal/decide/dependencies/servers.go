package dependencies

import (
	"slices"
	"strings"
	"sync"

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
	return slices.ContainsFunc(addressesOf(service), func(address string) bool { return s[address] })
}

func addressesOf(service *corev1.Service) []string {
	return append(cluster.AddressesOf(service), service.Name+"."+service.Namespace, "volume/"+service.Name)
}

// Services finds a volume's Service and its pods without trying them all, since each shared volume may have its own.
type Services struct {
	byAddress map[string][]*corev1.Service
	// byLabel has each Service under one label of its selector.
	byLabel map[label][]*corev1.Service
	servers func() map[*corev1.Service][]*cluster.Pod
}

type label struct{ namespace, key, value string }

// FindServices indexes those of the view.
func FindServices(view *cluster.View) *Services {
	s := &Services{byAddress: map[string][]*corev1.Service{}, byLabel: map[label][]*corev1.Service{}}
	for _, service := range view.Services {
		for _, address := range addressesOf(service) {
			s.byAddress[address] = append(s.byAddress[address], service)
		}
		var rarest label
		for key, value := range service.Spec.Selector {
			if next := (label{service.Namespace, key, value}); rarest == (label{}) || len(s.byLabel[next]) < len(s.byLabel[rarest]) {
				rarest = next
			}
		}
		s.byLabel[rarest] = append(s.byLabel[rarest], service)
	}
	s.servers = sync.OnceValue(func() map[*corev1.Service][]*cluster.Pod {
		servers := map[*corev1.Service][]*cluster.Pod{}
		for pod := range view.Pods.All() {
			for _, service := range s.selecting(pod) {
				servers[service] = append(servers[service], pod)
			}
		}
		return servers
	})
	return s
}

// Of returns the Service behind a share, or nil.
func (s *Services) Of(volume *corev1.PersistentVolume) (found *corev1.Service) {
	share := Shares{}
	share.Add(volume)
	for address := range share {
		for _, service := range s.byAddress[address] {
			if found == nil || service.Namespace+"/"+service.Name < found.Namespace+"/"+found.Name {
				found = service
			}
		}
	}
	return found
}

// Servers returns the pods that the Service selects, sorted.
func (s *Services) Servers(service *corev1.Service) []*cluster.Pod {
	return slices.SortedFunc(slices.Values(s.servers()[service]), cluster.ComparePods)
}

func (s *Services) selecting(pod *cluster.Pod) (found []*corev1.Service) {
	for key, value := range pod.Labels {
		for _, service := range s.byLabel[label{pod.Namespace, key, value}] {
			if labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
				found = append(found, service)
			}
		}
	}
	return found
}

// Needed reports whether this package could return the pod, so that a reader of all pods can drop the others.
func Needed(pod *cluster.Pod, services *Services) bool {
	return pod.Sidecars != 0 || operates(pod) || provisions(pod) || services.selecting(pod) != nil
}
