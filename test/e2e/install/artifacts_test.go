package install_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakeazure"
)

func TestTheImagesBinaryDoesTheMainJob(t *testing.T) {
	dir := t.TempDir()
	storage := filepath.Join(dir, "storage.conf")
	lab.Must(t, os.WriteFile(storage, fmt.Appendf(nil, "[storage]\ndriver = \"vfs\"\nrunroot = \"%[1]s/run\"\ngraphroot = \"%[1]s/graph\"\n", dir), 0o600))
	builder, err := binaries.Find("buildah")
	lab.Must(t, err)
	buildah := []string{"CONTAINERS_STORAGE_CONF=" + storage, "BUILDAH_ISOLATION=chroot", "PATH=" + os.Getenv("PATH") + ":" + filepath.Dir(builder)}
	_, err = run(t, buildah, "make", "-C", root, "image", "dist", "BUILDER=buildah", "SYSTEMS=linux", "ARCHES="+runtime.GOARCH, "TAG=test", "VERSION=v9.9.9", "DIST="+dir)
	lab.Must(t, err)
	checkDist(t, dir)
	checkPlugin(t, dir, "v9.9.9")
	_, err = run(t, buildah, builder, "manifest", "push", "--all", "localhost/unmoor:test", "oci:"+dir+"/oci")
	lab.Must(t, err)

	config, files := openImage(t, dir+"/oci")
	if config.Architecture != runtime.GOARCH || config.Config.User != "65532:65532" || !slices.Equal(config.Config.Entrypoint, []string{"/unmoor"}) {
		t.Errorf("the image's configuration is %+v", config)
	}
	const roots = "etc/ssl/certs/ca-certificates.crt"
	if names := slices.Sorted(maps.Keys(files)); !slices.Equal(names, []string{"LICENSE", roots, "unmoor"}) || !x509.NewCertPool().AppendCertsFromPEM(files[roots]) {
		t.Fatalf("the image holds %v; want the licence, CA roots and the binary", names)
	}
	binary, err := elf.NewFile(bytes.NewReader(files["unmoor"]))
	lab.Must(t, err)
	if binary.Section(".interp") != nil {
		t.Error("the binary needs a dynamic loader, which the image lacks")
	}
	program := filepath.Join(t.TempDir(), "unmoor")
	lab.Must(t, os.WriteFile(program, files["unmoor"], 0o700))
	checkVersion(t, program, "v9.9.9")
	doMainJob(t, program, "standalone", fakeazure.Start(shared.Kubelets))
}

func TestAnInstalledBinaryDoesTheMainJob(t *testing.T) {
	dir := t.TempDir()
	_, err := run(t, []string{"GOBIN=" + dir, "CGO_ENABLED=0"}, "go", "-C", root, "install", "./cmd/unmoor")
	lab.Must(t, err)
	program := filepath.Join(dir, "unmoor")
	recorded, err := buildinfo.ReadFile(program)
	lab.Must(t, err)
	checkVersion(t, program, recorded.Main.Version)
	doMainJob(t, program, "companion", fakeaws.Start(shared.Kubelets))
}

func checkVersion(t *testing.T, program, want string) {
	t.Helper()
	if printed, err := run(t, nil, program, "version"); err != nil || !strings.HasPrefix(printed, "unmoor "+want+" ") {
		t.Errorf("version prints %q, %v; want %s", printed, err, want)
	}
}

func checkDist(t *testing.T, dir string) {
	t.Helper()
	packages, err := filepath.Glob(filepath.Join(dir, "unmoor-*.tgz"))
	if err != nil || len(packages) != 1 {
		t.Fatalf("the chart packages are %v, %v", packages, err)
	}
	_, err = tool(t, "helm", "template", packages[0])
	lab.Must(t, err)
	chartVersion := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(packages[0]), "unmoor-"), ".tgz")
	archive := fmt.Sprintf("unmoor_v%s_linux_%s.tar.gz", chartVersion, runtime.GOARCH)
	var want string
	for _, name := range []string{"unmoor-linux-" + runtime.GOARCH, archive, "krew.yaml", filepath.Base(packages[0]), "install.yaml"} {
		want += fmt.Sprintf("%x  %s\n", sha256.Sum256(read(t, dir, name)), name)
	}
	if got := string(read(t, dir, "SHA256SUMS")); got != want {
		t.Errorf("SHA256SUMS holds\n%swant\n%s", got, want)
	}
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	lab.Must(t, err)
	return content
}

type imageConfig struct {
	Architecture string
	Config       struct {
		User       string
		Entrypoint []string
	}
}

// openImage reads the first image of an OCI layout: its configuration, and its files by path.
func openImage(t *testing.T, layout string) (config imageConfig, files map[string][]byte) {
	t.Helper()
	type descriptor struct{ Digest string }
	blob := func(d descriptor) []byte { return read(t, layout, "blobs", strings.Replace(d.Digest, ":", "/", 1)) }
	var manifest struct {
		Manifests, Layers []descriptor
		Config            descriptor
	}
	lab.Must(t, json.Unmarshal(read(t, layout, "index.json"), &manifest))
	for len(manifest.Manifests) > 0 {
		next := manifest.Manifests[0]
		manifest.Manifests = nil
		lab.Must(t, json.Unmarshal(blob(next), &manifest))
	}
	lab.Must(t, json.Unmarshal(blob(manifest.Config), &config))
	files = map[string][]byte{}
	for _, layer := range manifest.Layers {
		unzipped, err := gzip.NewReader(bytes.NewReader(blob(layer)))
		lab.Must(t, err)
		for archive := tar.NewReader(unzipped); ; {
			header, err := archive.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			lab.Must(t, err)
			if header.Mode&0o004 == 0 || header.Mode&0o001 == 0 && (header.Typeflag == tar.TypeDir || header.Name == "unmoor") {
				t.Errorf("%s has mode %o, which shuts out a user other than root", header.Name, header.Mode)
			}
			if header.Typeflag == tar.TypeReg {
				files[header.Name], err = io.ReadAll(archive)
				lab.Must(t, err)
			}
		}
	}
	return config, files
}
