package binaries

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// NodePrograms are the directories of what a real node runs.
type NodePrograms struct {
	// Path has the kubelet, containerd and runc.
	Path []string
	CNI  string
}

// ProvideNodes puts a node's programs in the cache, unless they are there, and tells out what it is doing.
func ProvideNodes(ctx context.Context, out io.Writer) (NodePrograms, error) {
	cache, err := cacheDir()
	if err != nil {
		return NodePrograms{}, err
	}
	wanted := []source{unpacked("containerd", "containerd runc containernetworking-plugins")}
	kubelet := os.Getenv("K8S_BIN")
	if kubelet == "" {
		version := cmp.Or(os.Getenv("K8S_VERSION"), packagedKubernetes)
		sources := packaged("kubelet-"+version, "kubernetes-node", version)
		if len(sources) == 0 {
			return NodePrograms{}, errors.New("a kubelet needs micromamba on the PATH, or K8S_BIN")
		}
		wanted, kubelet = append(wanted, sources[0]), filepath.Join(cache, sources[0].dir, "bin")
	}
	for _, source := range wanted {
		if err := source.installOnce(ctx, cache, out); err != nil {
			return NodePrograms{}, fmt.Errorf("provide %s: %w", source.dir, err)
		}
	}
	if kubelet, err = filepath.Abs(kubelet); err != nil {
		return NodePrograms{}, err
	}
	if _, err := os.Stat(filepath.Join(kubelet, "kubelet")); err != nil {
		return NodePrograms{}, fmt.Errorf("find the kubelet: %w", err)
	}
	usr := filepath.Join(cache, "containerd", "usr")
	return NodePrograms{Path: []string{kubelet, usr + "/bin", usr + "/sbin"}, CNI: usr + "/lib/cni"}, nil
}

func (s source) installOnce(ctx context.Context, cache string, out io.Writer) error {
	held, err := lock(cache)
	if err != nil {
		return err
	}
	defer func() { _ = held.Close() }()
	if _, err := os.Stat(filepath.Join(cache, s.dir)); err == nil {
		return nil
	}
	return s.install(ctx, cache, out)
}
