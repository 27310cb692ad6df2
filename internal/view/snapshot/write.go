package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/terminal"
)

// WriteYAML writes the snapshot as kubectl writes a List. The kind follows the items, so a file
// that was cut short is recognised.
func (s *Snapshot) WriteYAML(out io.Writer) error {
	items, err := s.items()
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(out)
	_, _ = buffered.WriteString("apiVersion: v1\nitems:\n")
	for _, item := range items {
		encoded, err := json.Marshal([]client.Object{item})
		if err == nil {
			encoded, err = yaml.JSONToYAML(terminal.JSON(encoded))
		}
		if err != nil {
			return fmt.Errorf("encode %s: %w", item.GetName(), err)
		}
		_, _ = buffered.Write(encoded)
	}
	_, _ = fmt.Fprintf(buffered, "kind: List\ntakenAt: %q\n", s.takenAt())
	return buffered.Flush()
}

// WriteJSON writes the snapshot as a List with one item to a line.
func (s *Snapshot) WriteJSON(out io.Writer) error {
	items, err := s.items()
	if err != nil {
		return err
	}
	lines := make([][]byte, len(items))
	for i, item := range items {
		if lines[i], err = json.Marshal(item); err != nil {
			return fmt.Errorf("encode %s: %w", item.GetName(), err)
		}
	}
	_, err = fmt.Fprintf(out, "{\"apiVersion\":\"v1\",\"kind\":\"List\",\"takenAt\":%q,\"items\":[\n%s\n]}\n", s.takenAt(), terminal.JSON(bytes.Join(lines, []byte(",\n"))))
	return err
}

func (s *Snapshot) takenAt() string { return s.Time.UTC().Format(time.RFC3339) }

func (s *Snapshot) items() ([]client.Object, error) {
	ids := slices.SortedFunc(maps.Keys(s.objects), func(a, b identity) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	// What is left of an object that could not be decoded would pass for a sound one.
	ids = slices.DeleteFunc(ids, func(id identity) bool { return api.DecodeError(s.objects[id].object) != "" })
	items := make([]client.Object, len(ids))
	for i, id := range ids {
		items[i] = s.objects[id].load()
		kind, err := apiutil.GVKForObject(items[i], scheme)
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", id.name, err)
		}
		items[i].GetObjectKind().SetGroupVersionKind(kind)
	}
	return items, nil
}
