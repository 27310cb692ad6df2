package snapshot

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/cluster"
)

type files map[string]string

// bundle has the sample's objects among what else support bundles hold.
func bundle() files {
	const otherNode = `{"apiVersion":"v1","kind":"Node","metadata":{"name":"quoted"}}`
	list := sample("kubectl.yaml")
	cut := strings.Index(list, "- apiVersion: apps/v1")
	return files{
		"resources/first.json.gz":      zipped(string(must(yaml.YAMLToJSON([]byte(list[:cut] + "kind: List\n"))))),
		"resources/rest":               "apiVersion: v1\nitems:\n" + list[cut:],
		"resources/errors.json":        `["nodes is forbidden"]`,
		"resources/._first.json":       "\x00\x05\x16\x07",
		"resources/empty.yaml":         "",
		"version.yaml":                 "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n",
		"analysis.json":                `[{"name":"check","involvedObject":{"apiVersion":"v1"}}]`,
		"values.yaml":                  "replicas: {{ .Values }\n",
		"README.md":                    "apiVersion: v1\nkind: Node\nmetadata: {name: example}\n",
		"describe.txt":                 "Name: web\nAnnotations: last-applied:\n  " + otherNode + "\n\tEvents: <none>\n",
		"web/main.log":                 otherNode + "\n",
		"web/main.log.1":               otherNode + "\n",
		"rke2/pod-manifests/etcd.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {name: etcd}\n",
		"kubectl/pods":                 "NAMESPACE   NAME   READY\n",
		"web/logs.txt":                 logSection("web", otherNode+"\n"),
	}
}

func logSection(pod, log string) string {
	return "==== START logs for container main of pod apps/" + pod + " ====\n" + log + "==== END logs for container main of pod apps/" + pod + " ====\n"
}

func zipped(content string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	must(io.WriteString(writer, content))
	must(0, writer.Close())
	return out.String()
}

func (f files) tar(more ...*tar.Header) string {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		must(0, writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name]))}))
		must(io.WriteString(writer, f[name]))
	}
	for _, header := range more {
		must(0, writer.WriteHeader(header))
	}
	// It fails after a header without its content, which some tests want.
	_ = writer.Close()
	return out.String()
}

func (f files) zip(more ...*zip.FileHeader) string {
	var out bytes.Buffer
	writer := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		must(io.WriteString(must(writer.Create(name)), f[name]))
	}
	for _, header := range more {
		must(writer.CreateRaw(header))
	}
	must(0, writer.Close())
	return out.String()
}

func (f files) directory(t *testing.T) (dir string, paths []string) {
	dir = t.TempDir()
	for name, content := range f {
		path := filepath.Join(dir, name)
		must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
		paths = append(paths, path)
	}
	return dir, paths
}

func (f files) with(name, content string) files {
	f[name] = content
	return f
}

func readStdin(content string) (*Snapshot, error) {
	return ReadFiles([]string{Stdin}, strings.NewReader(content))
}

func TestBundlesGiveTheSameSnapshot(t *testing.T) {
	want := must(read(t, sample("kubectl.yaml")))
	dir, _ := bundle().directory(t)
	must(0, os.Symlink(dir, filepath.Join(dir, "loop")))
	link := &tar.Header{Typeflag: tar.TypeSymlink, Name: "link.yaml", Linkname: "/etc/passwd"}
	for name, got := range map[string]*Snapshot{
		"directory": must(ReadFiles([]string{dir}, nil)),
		"tar":       must(read(t, bundle().tar(link))),
		"tar.gz":    must(readStdin(zipped(bundle().tar(link)))),
		"zip":       must(read(t, bundle().with("nodes/n1.zip", files{"host.yaml": node + "---\n["}.zip()).zip())),
		"piped zip": must(readStdin(bundle().zip())),
		"nested":    must(read(t, files{"wrapped.tgz": zipped(files{"external/bundle.zip": bundle().zip()}.tar())}.zip())),
		"gz":        must(read(t, zipped(sample("kubectl.yaml")))),
	} {
		t.Run(name, func(t *testing.T) {
			assertSame(t, want, got)
			if len(got.Warnings) > 0 {
				t.Errorf("warnings: %q", got.Warnings)
			}
		})
	}
}

func TestNamedFilesWithoutObjectsAreSkippedWithAWarning(t *testing.T) {
	_, paths := bundle().directory(t)
	got := must(ReadFiles(paths, nil))
	assertSame(t, must(read(t, sample("kubectl.yaml"))), got)
	if !strings.Contains(strings.Join(got.Warnings, "\n"), "README.md holds no Kubernetes objects") {
		t.Errorf("warnings: %q", got.Warnings)
	}
}

func TestWhatABundleMayHaveLostGivesAWarning(t *testing.T) {
	for want, archive := range map[string]files{
		"old.json was skipped, so the answer may be wrong":                           bundle().with("old.json", `[{"metadata":{"name":"web","ownerReferences":[{"apiVersion":"v1"}]}}]`),
		"chart.tgz was skipped, so the answer may be wrong":                          bundle().with("chart.tgz", zipped(files{"a.yaml": "apiVersion: v1\n{{ end }}\n"}.tar())),
		"archives are nested more than 3 deep":                                       bundle().with("a", files{"b": files{"c": files{"d": node}.zip()}.zip()}.zip()),
		"no pods, so the answer may be wrong; standard input: pods: this is a table": {"nodes.yaml": node, "pods": "NAMESPACE   NAME   READY\n"},
		"no claims of the namespaces shop": bundle().with("pv.yaml", "apiVersion: v1\nkind: PersistentVolume\nmetadata: {name: other}\n"+
			"spec: {claimRef: {namespace: shop, name: data}}\nstatus: {phase: Bound}\n"),
	} {
		if got := must(readStdin(archive.tar())).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("got the warnings %q, want %q", got, want)
		}
	}
}

func TestNullInQuotesIsEmptyOnlyInRanchersBundles(t *testing.T) {
	const claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data, creationTimestamp: 'null'}\nspec: {storageClassName: 'null', selector: 'null'}\n"
	for path, want := range map[string]string{"b/yamls/namespaced/default/v1/claims.yaml": "", "claims.yaml": "null"} {
		got := must(readStdin(files{"nodes.yaml": node, path: claim}.zip())).View().Claims[cluster.Key{Namespace: "default", Name: "data"}].Spec
		if *got.StorageClassName != want || got.Selector != nil {
			t.Errorf("%s: the class is %q, and the selector %v", path, *got.StorageClassName, got.Selector)
		}
	}
}

func TestLogSectionsOfADumpAreSkipped(t *testing.T) {
	logs := logSection("a", "\x00\xff{\"unclosed\n---\n"+node+"  labels: {from: log}\n"+logSection("quoted", "")+"- more\n") +
		logSection("b", strings.Repeat("a long line without a break ", 1000)) + logSection("c", "")
	list := sample("kubectl.yaml")
	asJSON := string(must(yaml.YAMLToJSON([]byte(list)))) + "\n"
	for _, dump := range []string{
		`{"kind":"EventList","apiVersion":"v1","items":null}` + "\n" + logs + asJSON + logs + "Cluster info dumped to standard output\n",
		strings.ReplaceAll("apiVersion: v1\nitems: []\nkind: PodList\n"+logs+"---\n"+list+logs, "\n", "\r\n"),
	} {
		assertSame(t, must(read(t, list)), must(readStdin(dump)))
	}
}

func TestBrokenBundlesAreRefused(t *testing.T) {
	whole := zipped(bundle().tar())
	for want, content := range map[string]string{
		"nodes.json: line 1: the JSON ends early": bundle().with("nodes.json", `{"apiVersion":"v1","items":[`).tar(),
		"pods.yaml: line 1: the list that":        bundle().with("pods.yaml", "apiVersion: v1\nitems:\n- metadata: {name: a}\n").tar(),
		"more.txt: line 6: did not find":          bundle().with("more.txt", node+"---\n[").tar(),
		"the archive ends early":                  whole[:len(whole)/2],
		"cut short or is damaged":                 bundle().zip()[:500],
		"has a password":                          bundle().zip(&zip.FileHeader{Name: "a.yaml", Flags: 1}),
		"a.yaml: the archive ends early":          bundle().zip(&zip.FileHeader{Name: "a.yaml", Method: zip.Deflate, UncompressedSize64: 10}),
		"limit of 2 GiB; unpack":                  bundle().zip(&zip.FileHeader{Name: "zeros.yaml", UncompressedSize64: maxUnpacked}),
		"inner.zip: more.txt: line 6":             files{"inner.zip": bundle().with("more.txt", node+"---\n[").zip()}.zip(),
		"nodes: this is a table":                  files{"nodes": "NAME   STATUS\n"}.zip(),
		"invalid checksum":                        whole[:len(whole)-8] + "\x00\x00\x00\x00\x00\x00\x00\x00",
		"more than the limit of 2 GiB":            zipped(bundle().tar(&tar.Header{Name: "zeros.log", Size: maxUnpacked})),
	} {
		if _, err := readStdin(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// endless repeats its text.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(buffer []byte) (int, error) {
	n := copy(buffer, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for _, start := range []string{"[", "a: b"} {
		_, err := ReadFiles([]string{Stdin}, io.MultiReader(strings.NewReader(start), &endless{text: strings.Repeat("\t", 4096)}))
		if err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
			t.Errorf("%s and endless space gave %v", start, err)
		}
	}
}

func TestTheBudgetIsSharedByAllFiles(t *testing.T) {
	for want, spent := range map[string]budget{
		"limit of 2 GiB":           {unpacked: maxUnpacked - 10},
		"limit of 1000000 objects": {values: maxValues - 2},
		"limit of 200000 files":    {files: maxFiles - 1},
	} {
		l := newLoader()
		l.budget = spent
		if err := l.readPacked("bundle", strings.NewReader(zipped(bundle().tar())), namedAlone); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
