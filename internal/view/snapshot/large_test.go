package snapshot

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const largeNodes, largePods = 2000, 25_000

// writeLargeDump writes what `kubectl get nodes,pods -A -o FORMAT` would.
func writeLargeDump(out io.Writer, format string) (size int, err error) {
	var items []json.RawMessage
	must(0, json.Unmarshal(must(yaml.YAMLToJSON([]byte(sample("large-items.yaml")))), &items))
	head, between, tail := "apiVersion: v1\nitems:\n", "", "kind: List\n"
	encode := func(item []byte) string { return string(must(yaml.JSONToYAML([]byte("[" + string(item) + "]")))) }
	if format == "json" {
		head, between, tail = `{"apiVersion": "v1", "items": [`, ",\n", `], "kind": "List"}`
		encode = func(item []byte) string {
			var indented bytes.Buffer
			must(0, json.Indent(&indented, item, "        ", "    "))
			return indented.String()
		}
	}
	buffered := bufio.NewWriter(out)
	for i, count := range []int{largeNodes, largePods} {
		template := encode(items[i])
		for number := range count {
			item := strings.ReplaceAll(strings.ReplaceAll(template, "NUMBER", strconv.Itoa(number)), "NODE", strconv.Itoa(number%largeNodes))
			n, _ := buffered.WriteString(head + item)
			size, head = size+n, between
		}
	}
	_, _ = buffered.WriteString(tail)
	return size, buffered.Flush()
}

// BenchmarkLargeDump reports the most memory that the process has held, so run one format at a time.
func BenchmarkLargeDump(b *testing.B) {
	for _, format := range []string{"yaml", "json"} {
		b.Run(format, func(b *testing.B) {
			file := must(os.Create(b.TempDir() + "/dump"))
			size := must(writeLargeDump(file, format))
			must(0, file.Close())
			for b.Loop() {
				if view := must(ReadFiles([]string{file.Name()}, nil)).View(); len(view.Nodes) != largeNodes || len(view.Pods.On("node-1")) == 0 {
					b.Fatalf("read %d nodes", len(view.Nodes))
				}
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(size)/mebibyte, "file-MiB")
			b.ReportMetric(float64(memory.Sys)/mebibyte, "peak-MiB")
		})
	}
}

// A reader that took a list whole would refuse these for their size.
func TestListsAreReadItemByItem(t *testing.T) {
	for start, item := range map[string]string{
		"apiVersion: v1\nitems:\n":     "- apiVersion: v1\n  kind: Node\n",
		`{"apiVersion":"v1","items":[`: `{"apiVersion":"v1","kind":"Node"},`,
	} {
		_, err := ReadFiles([]string{Stdin}, io.MultiReader(strings.NewReader(start), &endless{text: item}))
		if err == nil || !strings.Contains(err.Error(), "a Node has no metadata.name") {
			t.Errorf("an endless list gave %v, want the error of its first item", err)
		}
	}
}
