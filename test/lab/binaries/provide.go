package binaries

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// source is one way to get a program.
type source struct {
	// dir is its place in the cache, and doing what the user is told meanwhile.
	dir, doing string
	// fill puts the program in prefix/bin.
	fill func(ctx context.Context, prefix string) error
}

// Provide puts in the cache whatever Find cannot find, except the programs to skip, and tells out what it is doing.
func Provide(ctx context.Context, out io.Writer, skip ...string) error {
	cache, err := cacheDir()
	if err != nil {
		return err
	}
	root, err := Root()
	if err != nil {
		return err
	}
	held, err := lock(cache)
	if err != nil {
		return err
	}
	defer func() { _ = held.Close() }()
	for _, name := range slices.Concat([]string{"etcd", "helm", "kubectl"}, controlPlane, slices.Sorted(maps.Keys(sidecars)), []string{"cert-manager"}, slices.Sorted(maps.Keys(tools))) {
		_, err := Find(name)
		if err == nil || slices.Contains(skip, name) {
			continue
		}
		sources, why := sourcesOf(name, root)
		if why != nil || len(sources) == 0 {
			return cmp.Or(why, err)
		}
		for _, source := range sources {
			if err = source.install(ctx, cache, out); err == nil || ctx.Err() != nil {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("provide %s: %w", name, err)
		}
	}
	return nil
}

// sourcesOf lists the ways to get a program, fastest first.
func sourcesOf(name, root string) ([]source, error) {
	if sidecar, found := sidecars[name]; found {
		return []source{{
			name + "-" + sidecar.version, "Building " + name + " " + sidecar.version + " (a few minutes)",
			building(filepath.Join(root, "test", "sidecars"), sidecar.module+"/cmd/"+name, "-ldflags=-s -w"),
		}}, nil
	}
	if tool, found := tools[name]; found {
		return []source{tool}, nil
	}
	module := filepath.Join(root, "test", "controlplane")
	switch name {
	case "etcd":
		return []source{{"etcd-" + etcdVersion, "Building etcd " + etcdVersion + " (about 2 minutes)", building(module, "./"+name)}}, nil
	case "cert-manager":
		return []source{{
			name + "-" + certManagerVersion, "Building cert-manager " + certManagerVersion + " (about 2 minutes)",
			building(filepath.Join(root, "test", "certmanager"), "./"+name, "-ldflags=-s -w"),
		}}, nil
	case "helm":
		return append(packaged(name, "kubernetes-helm", helmVersion),
			source{name, "Building helm " + helmVersion + " (about 5 minutes)", installHelm}), nil
	case "kubectl":
		return append(packaged(name, "kubernetes-client", packagedKubernetes),
			source{name, "Building kubectl (about 4 minutes)", building(module, "./"+name)}), nil
	}
	if os.Getenv("K8S_BIN") != "" {
		return nil, nil
	}
	built := source{"kubernetes-" + sourceKubernetes, "Building Kubernetes " + sourceKubernetes + " (about 15 minutes on 2 cores)", buildingKubernetes(module)}
	switch version := os.Getenv("K8S_VERSION"); version {
	case "":
		return append(packaged("kubernetes-"+packagedKubernetes, "kubernetes-server", packagedKubernetes), built), nil
	case sourceKubernetes:
		return []source{built}, nil
	default:
		if sources := packaged("kubernetes-"+version, "kubernetes-server", version); len(sources) > 0 {
			return sources, nil
		}
		return nil, fmt.Errorf("K8S_VERSION=%s needs micromamba on the PATH, or K8S_BIN; only %s is built from source", version, sourceKubernetes)
	}
}

// install works in a directory aside, so that an interrupted run leaves nothing half made for Find.
func (s source) install(ctx context.Context, cache string, out io.Writer) error {
	fmt.Fprintf(out, "%s, once, into %s\n", s.doing, cache)
	began, prefix := time.Now(), filepath.Join(cache, "partial")
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	if err := s.fill(ctx, prefix); err != nil {
		fmt.Fprintln(out, "  failed")
		return err
	}
	fmt.Fprintf(out, "  done in %s\n", time.Since(began).Round(time.Second))
	if err := os.RemoveAll(filepath.Join(cache, s.dir)); err != nil {
		return err
	}
	return os.Rename(prefix, filepath.Join(cache, s.dir))
}

// packaged is conda-forge's build, if micromamba is there to fetch it.
func packaged(dir, name, version string) []source {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return nil
	}
	return []source{{dir, fmt.Sprintf("Fetching %s %s from conda-forge (under a minute)", name, version),
		func(ctx context.Context, prefix string) error {
			return run(ctx, "", nil, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
				"--override-channels", "--channel", "conda-forge", name+"="+version)
		}}}
}

func building(module, command string, flags ...string) func(context.Context, string) error {
	return func(ctx context.Context, prefix string) error {
		args := append([]string{"build", "-o", filepath.Join(prefix, "bin", filepath.Base(command))}, flags...)
		return run(ctx, module, nil, "go", append(args, command)...)
	}
}

func buildingKubernetes(module string) func(context.Context, string) error {
	// Unstamped, the programs report v0.0.0, which the chart's kubeVersion refuses.
	parts := strings.Split(sourceKubernetes, ".")
	stamp := fmt.Sprintf("-ldflags=-s -w -X %[1]s.gitVersion=v%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s",
		"k8s.io/component-base/version", sourceKubernetes, parts[0], parts[1])
	return func(ctx context.Context, prefix string) error {
		if err := building(module, "./kube", stamp)(ctx, prefix); err != nil {
			return err
		}
		for _, name := range controlPlane {
			if err := os.Symlink("kube", filepath.Join(prefix, "bin", name)); err != nil {
				return err
			}
		}
		return nil
	}
}

func installHelm(ctx context.Context, prefix string) error {
	return run(ctx, "", []string{"GOBIN=" + filepath.Join(prefix, "bin")}, "go", "install", "helm.sh/helm/v4/cmd/helm@v"+helmVersion)
}

func run(ctx context.Context, dir string, env []string, program string, args ...string) error {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return nil
}
