package cluster

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Sidecars are the standard containers of a CSI driver that a pod runs.
type Sidecars uint8

// A driver's controller runs the first two, and its node plugin the last.
const (
	Attacher Sidecars = 1 << iota
	Provisioner
	Registrar
	// StandardAttacher bears the full name of Kubernetes' own attacher, and so is known to elect a leader.
	StandardAttacher
)

// sidecars has the word that ends each one's name and image. It also stands for the image in a trimmed pod.
var sidecars = map[string]Sidecars{"attacher": Attacher, "provisioner": Provisioner, "registrar": Registrar, "csi-attacher": Attacher | StandardAttacher}

var (
	sidecarName = regexp.MustCompile(`^(?:|.*(?:csi|external|driver).*-)(attacher|provisioner|registrar)$`)
	socketPath  = regexp.MustCompile(`/(?:csi-)?plugins/([^/]+)`)
)

// sidecarWord returns "" for a container that is no sidecar.
func sidecarWord(container *corev1.Container) string {
	image, _, _ := strings.Cut(path.Base(container.Image), ":")
	names := []string{container.Name, strings.TrimSuffix(image, "@sha256")}
	if slices.ContainsFunc(names, func(name string) bool {
		return strings.Contains(name, "csi-attacher") || strings.Contains(name, "external-attacher")
	}) {
		return "csi-attacher"
	}
	for _, name := range names {
		// Nearly every container fails the cheap test.
		if word := name[strings.LastIndexByte(name, '-')+1:]; sidecars[word] != 0 && sidecarName.MatchString(name) {
			return word
		}
	}
	return ""
}

// csiOf returns the pod's sidecars, and the folder of its socket on the node, which is usually the driver's name.
func csiOf(spec *corev1.PodSpec) (runs Sidecars, socket string) {
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			runs |= sidecars[sidecarWord(&containers[i])]
		}
	}
	for i := range spec.Volumes {
		host := spec.Volumes[i].HostPath
		if host == nil {
			continue
		}
		// A driver may register without the sidecar.
		if path.Base(host.Path) == "plugins_registry" && runs == 0 {
			runs = Registrar
		}
		if match := socketPath.FindStringSubmatch(host.Path); match != nil && match[1] != "kubernetes.io" && socket == "" {
			socket = match[1]
		}
	}
	return runs, socket
}
