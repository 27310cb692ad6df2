// Package binaries finds the programs that the lab runs, and fills the cache that holds them.
package binaries

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

const (
	// packagedKubernetes is the default where conda-forge can be used.
	packagedKubernetes = "1.34.3"
	// sourceKubernetes and etcdVersion are what test/controlplane/go.mod requires.
	sourceKubernetes = "1.37.2"
	etcdVersion      = "3.7.4"
	helmVersion      = "4.2.0"
	// certManagerVersion is what test/certmanager/go.mod requires.
	certManagerVersion = "1.21.3"
)

var controlPlane = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// sidecars are the tools of test/sidecars/go.mod, by the name of their program.
var sidecars = map[string]struct{ module, version string }{
	"csi-provisioner": {"github.com/kubernetes-csi/external-provisioner/v6", "6.4.1"},
	"csi-attacher":    {"github.com/kubernetes-csi/external-attacher/v4", "4.13.1"},
}

// tools come from the system's packages, unless they are on the PATH. Some systems have promtool as a package of its own.
var tools = map[string]source{
	"prometheus": prometheus, "promtool": prometheus, "buildah": unpacked("buildah", "buildah", "buildah"),
}

var prometheus = unpacked("prometheus", "?or(?exact-name(prometheus),?exact-name(promtool))", "prometheus", "promtool")

// Find returns the path of etcd, a program of the control plane, a CSI sidecar, cert-manager, helm, kubectl or one of tools.
func Find(name string) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	var candidates []string
	switch own := os.Getenv("K8S_BIN"); {
	case name == "etcd":
		candidates = []string{filepath.Join(cache, "etcd-"+etcdVersion, "bin", name)}
	case name == "cert-manager":
		candidates = []string{filepath.Join(cache, name+"-"+certManagerVersion, "bin", name)}
	case sidecars[name].version != "":
		candidates = []string{filepath.Join(cache, name+"-"+sidecars[name].version, "bin", name)}
	case tools[name].dir != "":
		candidates = []string{filepath.Join(cache, tools[name].dir, "launchers", name), name}
	case !slices.Contains(controlPlane, name):
		candidates = []string{filepath.Join(cache, name, "bin", name), name}
	case own != "":
		path, err := exec.LookPath(filepath.Join(own, name))
		if err != nil {
			return "", fmt.Errorf("K8S_BIN=%s holds no usable %s: %w", own, name, err)
		}
		return filepath.Abs(path)
	default:
		for _, version := range []string{packagedKubernetes, sourceKubernetes} {
			version = cmp.Or(os.Getenv("K8S_VERSION"), version)
			candidates = append(candidates, filepath.Join(cache, "kubernetes-"+version, "bin", name))
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is missing: run make lab", candidates[0])
}

// Root returns the top of the source tree that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		module, err := os.ReadFile(filepath.Join(dir, "go.mod"))
		if err == nil && bytes.HasPrefix(module, []byte("module unmoor.io/unmoor\n")) {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is outside Unmoor's source tree")
}

func cacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a place for the lab's programs: %w", err)
	}
	return filepath.Join(dir, "unmoor", "lab"), nil
}

// lock keeps other processes from writing to dir until the result is closed.
func lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), file.Close())
	}
	return file, nil
}
