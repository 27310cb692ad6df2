package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/cluster"
)

var podsByKey = cmp.Transformer("podsByKey", func(set *cluster.PodSet) map[cluster.Key]*cluster.Pod {
	pods := map[cluster.Key]*cluster.Pod{}
	for pod := range set.All() {
		pods[pod.Key] = pod
	}
	return pods
})

const node = "apiVersion: v1\nkind: Node\nmetadata:\n  name: n1\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sample(name string) string { return string(must(os.ReadFile(filepath.Join("testdata", name)))) }

func read(t *testing.T, contents ...string) (*Snapshot, error) {
	var paths []string
	for i, content := range contents {
		paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprint("part", i)))
		if err := os.WriteFile(paths[i], []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return ReadFiles(paths, nil)
}

func TestEveryFormGivesTheSameSnapshot(t *testing.T) {
	list := sample("kubectl.yaml")
	asJSON := must(yaml.YAMLToJSON([]byte(list)))
	var parsed struct{ Items []json.RawMessage }
	if err := json.Unmarshal(asJSON, &parsed); err != nil {
		t.Fatal(err)
	}
	var jsonItems, yamlItems []string
	for _, item := range parsed.Items {
		jsonItems = append(jsonItems, string(item))
		yamlItems = append(yamlItems, string(must(yaml.JSONToYAML(item))))
	}
	crlf := strings.ReplaceAll(list, "\n", "\r\n")
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
		return must(unicode.UTF16(order, mark).NewEncoder().String(text))
	}
	const job = "apiVersion: v1\nkind: Pod\nmetadata: {name: job, resourceVersion: '%d'}\nstatus: {phase: %s}\n"
	olderNode := node + "  resourceVersion: '99'\n"

	want := must(read(t, list))
	if len(want.objects) != 7 || len(want.Warnings) != 0 {
		t.Fatalf("the sample gave %d objects and the warnings %q", len(want.objects), want.Warnings)
	}
	if heartbeat := time.Date(2026, 12, 1, 12, 3, 0, 0, time.UTC); !want.Time.Equal(heartbeat) {
		t.Errorf("the clock is %s, want the newest past timestamp, %s", want.Time, heartbeat)
	}
	for name, files := range map[string][]string{
		"JSON":                          {string(asJSON)},
		"JSON stream":                   {strings.Join(jsonItems, "\n")},
		"JSON array":                    {"[" + strings.Join(jsonItems, ",") + "]"},
		"JSON between dashes":           {strings.Join(jsonItems, "\n---\n")},
		"documents":                     {"---\n# nothing\n---\n" + strings.Join(yamlItems, "---\n") + "---\n"},
		"joined with marks":             {"\ufeff" + strings.Join(yamlItems, "---\n\ufeff")},
		"several files":                 append(slices.Clone(yamlItems), ""),
		"the same file twice":           {list, list},
		"an older version first":        {olderNode, list},
		"an older version last":         {list, olderNode},
		"a pod that has since finished": {list, fmt.Sprintf(job, 2, "Succeeded"), fmt.Sprintf(job, 1, "Running")},
		"an exponent in YAML":           {strings.Replace(list, "replicas: 2", "replicas: 0.2e+01", 1)},
		"an exponent in JSON":           {strings.Replace(string(asJSON), `"replicas":2`, `"replicas":20E-1`, 1)},
		"times as Python writes them":   {regexp.MustCompile(`(\d)T([\d:]{8})Z`).ReplaceAllString(list, "$1 $2+00:00")},
		"offsets without a colon":       {regexp.MustCompile(`(T[\d:]{8})Z`).ReplaceAllString(list, "$1+0000")},
		"CRLF":                          {crlf},
		"byte-order mark":               {"\ufeff" + string(asJSON)},
		"UTF-16LE":                      {utf16(unicode.LittleEndian, unicode.UseBOM, crlf)},
		"UTF-16BE JSON":                 {utf16(unicode.BigEndian, unicode.UseBOM, string(asJSON))},
		"indented items":                {indentItems(list)},
		"JSON pasted as items":          {"apiVersion: v1\nitems:\n- " + strings.ReplaceAll(strings.Join(jsonItems, "\n- ")+"\n", "}\n", "\n}\n") + "kind: List\n"},
		"a YAML array":                  {list[strings.Index(list, "- "):strings.Index(list, "kind: List")]},
		"kind before items":             {"kind: List\n" + list[:strings.Index(list, "kind: List")]},
		"flow style":                    {strings.ReplaceAll(string(asJSON), `"kind":`, "kind: ")},
		"one long line":                 {strings.Replace(string(asJSON), "SECRET", strings.Repeat("x", 2*headSize), 1) + "\n---\n" + jsonItems[0]},
		"a byte of Windows-1252":        {"# caf\xe9\n" + list},
		"an alias across items": {strings.NewReplacer("- apiVersion: v1\n  kind: Node", "- apiVersion: &core v1\n  kind: Node",
			"- apiVersion: v1\n", "- apiVersion: *core\n").Replace(list)},
		"a typed list with its kind last": {strings.Join(jsonItems[1:], ""),
			"apiVersion: v1\nitems:\n- " + strings.ReplaceAll(strings.TrimSpace(strings.TrimPrefix(yamlItems[0], "apiVersion: v1\nkind: Node\n")), "\n", "\n  ") + "\nkind: NodeList\n"},
		"wrong types where no decision looks": {strings.NewReplacer(
			"value: SECRET", "value: 8080", "args: [SECRET]", "args: {a: b}", "password: SECRET", "password: 1234",
			"exec: {command: [SECRET]}", "httpGet: {port: [80]}\n        periodSeconds: '***HIDDEN***'",
			"    annotations:\n", "    annotations:\n      prometheus.io/port: 9090\n",
			"    phase: Pending\n", "    phase: Pending\n    startTime: yesterday\n",
			"    allocatable:\n", "    capacity: {cpu: 1e-999999999}\n    allocatable:\n",
		).Replace(list)},
		"unknown fields": {strings.ReplaceAll(list, "\n  spec:\n", "\n  spec:\n    future: {a: [1, .5, ~]}\n")},
		"unknown kinds": {list, "apiVersion: longhorn.io/v1beta2\nkind: Node\nmetadata: {name: other}\nspec: 3\n---\n" +
			"apiVersion: example.com/v1\nkind: AllowList\nitems: [a, b]\n"},
		"aliases": {strings.Replace(list, "- apiVersion: v1\n  kind: Pod\n", "- <<: [&core {apiVersion: v1, kind: Other}, *core]\n  kind: Pod\n", 1)},
		"a typed list": {strings.Join(jsonItems[1:], ""),
			`{"apiVersion":"v1","kind":"NodeList","items":[` + strings.Replace(jsonItems[0], `"apiVersion":"v1","kind":"Node",`, "", 1) + "]}"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := read(t, files...)
			if err != nil {
				t.Fatal(err)
			}
			assertSame(t, want, got)
		})
	}
}

func indentItems(list string) string {
	items, rest, _ := strings.Cut(strings.TrimPrefix(list, "apiVersion: v1\nitems:"), "\nkind: List")
	return "apiVersion: v1\nitems:" + strings.ReplaceAll(items, "\n", "\n    ") + "\nkind: List" + rest
}

func assertSame(t *testing.T, want, got *Snapshot) {
	t.Helper()
	if diff := cmp.Diff(want.View(), got.View(), podsByKey); diff != "" || !got.Time.Equal(want.Time) {
		t.Errorf("time %s, want %s; view:\n%s", got.Time, want.Time, diff)
	}
}

func TestBrokenFilesAreRefusedWithNameAndPosition(t *testing.T) {
	bomb := "a0: &a0 [lol, lol, lol, lol, lol, lol, lol, lol, lol]\n"
	merges := "a0: &a0 {k: v}\n"
	for level := 1; level < 12; level++ {
		aliases := strings.Repeat(fmt.Sprintf("*a%d, ", level-1), 9)
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", level, level, aliases)
		merges += fmt.Sprintf("a%d: &a%d {<<: {k: [%s]}}\n", level, level, aliases)
	}
	list := sample("kubectl.yaml")
	for name, test := range map[string]struct{ content, want string }{
		"YAML syntax":                     {node + "  labels: a: b\n", "line 5: mapping values are not allowed"},
		"JSON syntax":                     {"{\n\"kind\": \"Node\"\n\"apiVersion\": \"v1\"}", "line 3: invalid character"},
		"cut JSON":                        {"{\n\"items\": [\n{", "line 3: the JSON ends early"},
		"cut YAML":                        {list[:strings.Index(list, "  kind: Pod")], "line 1: the list that begins here ends without `kind: List`"},
		"wrong type":                      {strings.Replace(list, "replicas: 2", "replicas: two", 1), "line 80: StatefulSet db: spec.replicas cannot be a JSON string"},
		"bad quantity":                    {strings.Replace(list, "500m", "half", 1), "line 49: Pod web: spec.containers.resources.requests.cpu: quantities must match"},
		"huge quantity":                   {strings.Replace(list, "500m", `"1e-999999999"`, 1), "line 49: Pod web: spec.containers.resources.requests.cpu: a quantity may have at most"},
		"long quantity":                   {strings.Replace(list, "500m", strings.Repeat("9", mebibyte)+"m", 1), "line 49: Pod web: spec.containers.resources.requests.cpu: a quantity may"},
		"a time without a zone":           {node + "  creationTimestamp: 2026-11-20 09:00:00\n", "line 5: Node n1: metadata.creationTimestamp: parsing time"},
		"a bad label":                     {strings.Replace(list, "app: web", "app: 1", 1), "line 33: Pod web: metadata.labels.app cannot be a JSON number"},
		"a bad structure":                 {strings.Replace(list, "    volumes:", "    affinity: none\n    volumes:", 1), "line 50: Pod web: spec.affinity cannot be"},
		"bad conditions":                  {node + "status: {conditions: Ready}\n", "line 5: Node n1: status.conditions cannot be"},
		"a bad annotation":                {strings.Replace(list, `evict: "false"`, "evict: false", 1), "line 28: Pod web: metadata.annotations.cluster-autoscaler"},
		"a bad field after an unread one": {strings.NewReplacer("value: SECRET", "value: 1", "claimName: data", "claimName: 1").Replace(list), "line 52: Pod web: spec.volumes"},
		"a later item's syntax":           {strings.Replace(list, "replicas: 2", "replicas: a: b", 1), "line 80: mapping values are not allowed"},
		"a typed list's item":             {"apiVersion: v1\nitems:\n- metadata: {name: a}\n- metadata: {name: b}\n  spec: 3\nkind: NodeList\n", "line 5: Node b: spec cannot be"},
		"joined lists":                    {list + list, `line 121: the key "apiVersion" appears twice`},
		"items of text":                   {`{"apiVersion":"v1","items":"none","kind":"List"}`, "line 1: items is not a list"},
		"late JSON syntax":                {"[" + strings.Repeat("\n", headSize) + "{\"a\": {\n\"b\" 1}}]", fmt.Sprintf("line %d: invalid character", headSize+2)},
		"a cut log":                       {node + "==== START logs for container c of pod a/b ====\nhello\n", "line 6: a container's log has no END line"},
		"UTF-16 without a mark":           {"a\x00p\x00i\x00", "line 1: byte 0x00 is not UTF-8 text"},
		"joined, no ---":                  {node + node, `line 5: the key "apiVersion" appears twice`},
		"a kubectl table":                 {"NAME STATUS\nn1 Ready\n", "this is a table from `kubectl get`"},
		"kubectl describe":                {"$ kubectl describe node\r\nName:   n1\r\nRoles:  <none>\r\nTaints: a: b\r\n", "this is the output of `kubectl describe`"},
		"other text":                      {"node/n1\n", "line 1: not a Kubernetes object"},
		"a fraction":                      {strings.Replace(list, "replicas: 2", "replicas: 2.5e+00", 1), "line 80: StatefulSet db: spec.replicas cannot be a JSON number"},
		"too large a number":              {strings.Replace(list, "replicas: 2", "replicas: 1e+10", 1), "line 80: StatefulSet db: spec.replicas cannot be a JSON number"},
		"no kind":                         {node + "---\nmetadata: {name: x}\n", "line 6: an object needs an apiVersion and a kind"},
		"a misspelt kind":                 {node + "---\napiVersion: v1\nkind: node\n", `line 6: there is no kind "node"; write Node`},
		"a code fence":                    {"```yaml\n" + node, "line 1: found character that cannot start any token, such as"},
		"no name":                         {"\napiVersion: v1\nkind: Node\n", "line 2: a Node has no metadata.name"},
		"control byte":                    {node + "  uid: \x1b\n", "line 5: byte 0x1b is not UTF-8 text"},
		"unknown alias":                   {node + "  labels: *none\n", "line 5: unknown anchor"},
		"alias bomb":                      {bomb, "aliases expand to more than the limit of 16 MiB"},
		"merge bomb":                      {merges, "aliases expand to more than the limit of 16 MiB"},
		"alias cycle":                     {"a: &a [*a]\n", "nested deeper than the limit"},
		"dense JSON":                      {`{"apiVersion":"v1","kind":"Pod","spec":{"containers":[` + strings.Repeat("{},", maxParts) + "{}]}}", "line 1: a document or object has more than the limit"},
		"dense YAML":                      {node + "  uid: '" + strings.Repeat(",", maxParts) + "'", "line 5: a document or object has more than the limit"},
		"nested lists":                    {"[[[[[[]]]]]]", "nested more than 4 deep"},
		"no nodes":                        {strings.Replace(list, "kind: Node", "kind: Other", 1), "the snapshot has no nodes"},
		"empty":                           {"", "the snapshot has no nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(t, test.content)
			if err == nil || !strings.Contains(err.Error(), "part0: ") || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want the file's name and %q", err, test.want)
			}
		})
	}
}

func TestAMissingKindGivesAWarning(t *testing.T) {
	for kind, resource := range map[string]string{
		"PersistentVolumeClaim": "persistentvolumeclaims", "PersistentVolume": "persistentvolumes", "StorageClass": "storageclasses",
	} {
		got := must(read(t, strings.Replace(sample("kubectl.yaml"), "kind: "+kind+"\n", "kind: Other\n", 1)))
		if len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "has no "+resource+",") {
			t.Errorf("without %s: warnings %q", kind, got.Warnings)
		}
	}
}

func TestAnUndecodablePoolIsNamedAndNotWritten(t *testing.T) {
	got := must(read(t, node, "apiVersion: unmoor.io/v1alpha1\nkind: ScalingPool\nmetadata: {name: broken}\nstatus: {max: many}\n"))
	var written bytes.Buffer
	if err := got.WriteJSON(&written); err != nil || strings.Contains(written.String(), "broken") {
		t.Errorf("%v; wrote %s", err, &written)
	}
	if len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "ScalingPool broken cannot be decoded") {
		t.Errorf("warnings: %q", got.Warnings)
	}
}

func TestWrittenSnapshotsKeepDecisionsAndDropSecrets(t *testing.T) {
	want := must(read(t, sample("kubectl.yaml")))
	var asYAML, asJSON bytes.Buffer
	if err := errors.Join(want.WriteYAML(&asYAML), want.WriteJSON(&asJSON)); err != nil {
		t.Fatal(err)
	}
	for _, written := range []string{asYAML.String(), asJSON.String()} {
		if strings.Contains(written, "SECRET") {
			t.Errorf("the snapshot keeps a secret:\n%s", written)
		}
		assertSame(t, want, must(read(t, written)))
	}
}

// Users keep snapshots, so the stored sample never changes.
func TestStoredSnapshotOpensWhole(t *testing.T) {
	assertSame(t, must(read(t, sample("kubectl.yaml"))), must(read(t, sample("snapshot-v1.yaml"))))
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(sample("kubectl.yaml")))
	f.Add(must(yaml.YAMLToJSON([]byte(sample("kubectl.yaml")))))
	f.Add([]byte(node + "  labels: &a {<<: {a: b}}\n  annotations: *a\n---\n" + node))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := ReadFiles([]string{Stdin}, bytes.NewReader(data))
		if err != nil {
			if !strings.Contains(err.Error(), ": line ") && !strings.Contains(err.Error(), "has no nodes") && !strings.Contains(err.Error(), "this is") {
				t.Errorf("the error has no position: %v", err)
			}
			return
		}
		var written bytes.Buffer
		if err := first.WriteJSON(&written); err != nil {
			t.Fatal(err)
		}
		second, err := ReadFiles([]string{Stdin}, &written)
		if err != nil {
			t.Fatalf("what was written cannot be read: %v", err)
		}
		if len(second.objects) != len(first.objects) {
			t.Errorf("%d objects were written and %d read", len(first.objects), len(second.objects))
		}
	})
}
