package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

// maxListDepth bounds lists within lists, each of which is scanned again.
const maxListDepth = 4

// hugeExponent finds a resource quantity such as 1e-999999999, which would take hours to parse or compare.
var hugeExponent = regexp.MustCompile(
	`"(?i:requests|limits|allocatable|capacity|overhead|allocatedResources)"\s*:\s*\{[^{}]*:\s*"?\s*[-+]?[0-9.]*[eE][-+]?[0-9]{4,}` +
		`|"(?i:sizeLimit|divisor)"\s*:\s*"?\s*[-+]?[0-9.]*[eE][-+]?[0-9]{4,}`)

// value is a JSON value and where it starts in its file.
type value struct {
	raw    json.RawMessage
	offset int
}

// eachValue visits the values of a stream, as several kubectl commands in a row write it.
func eachValue(text []byte, visit func(value) error) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case isSyntax:
			return errorAt(text, int(syntax.Offset)-1, err)
		case err != nil:
			return errorAt(text, len(bytes.TrimRight(text, "\r\n")), errors.New("the JSON ends early; the file was cut short"))
		}
		if err := visit(value{raw: raw, offset: int(decoder.InputOffset()) - len(raw)}); err != nil {
			return err
		}
	}
}

func checkJSON(text []byte) error {
	return eachValue(text, func(value) error { return nil })
}

// decoder adds the objects in one file's JSON to a snapshot.
type decoder struct {
	snapshot *Snapshot
	text     []byte
}

func (s *Snapshot) decode(text []byte) error {
	d := decoder{snapshot: s, text: text}
	return eachValue(text, func(top value) error { return d.value(top, metav1.TypeMeta{}, 0) })
}

// value takes the implied type where an object names none, as in the API server's own lists.
func (d decoder) value(v value, implied metav1.TypeMeta, depth int) error {
	switch {
	case depth > maxListDepth:
		return errorAt(d.text, v.offset, fmt.Errorf("lists are nested more than %d deep", maxListDepth))
	case string(v.raw) == "null":
		return nil
	case v.raw[0] == '[':
		return d.items(v, v.raw, implied, depth)
	case v.raw[0] != '{':
		return errorAt(d.text, v.offset, errors.New("not a Kubernetes object; use the output of `kubectl get … -o yaml` or `-o json`"))
	}
	var header struct {
		metav1.TypeMeta
		Items   json.RawMessage `json:"items"`
		TakenAt json.RawMessage `json:"takenAt"`
	}
	header.TypeMeta = implied
	if err := json.Unmarshal(v.raw, &header); err != nil {
		return d.invalid(v, "object", err)
	}
	itemKind, isList := strings.CutSuffix(header.Kind, "List")
	switch {
	case header.Kind == "" && header.Items != nil:
		return errorAt(d.text, v.offset+len(v.raw), errors.New("the list ends without `kind: List`; the file was cut short"))
	case header.Kind == "" || header.APIVersion == "" && !isList:
		return errorAt(d.text, v.offset, errors.New("an object needs an apiVersion and a kind"))
	case header.Kind == "List", isList && scheme.Recognizes(header.GroupVersionKind()):
		var takenAt metav1.Time
		if json.Unmarshal(header.TakenAt, &takenAt) == nil {
			d.snapshot.advance(takenAt.Time)
		}
		return d.items(v, header.Items, metav1.TypeMeta{APIVersion: header.APIVersion, Kind: itemKind}, depth)
	}
	return d.object(v, header.TypeMeta)
}

func (d decoder) items(list value, array json.RawMessage, implied metav1.TypeMeta, depth int) error {
	var items []json.RawMessage
	if err := json.Unmarshal(array, &items); err != nil && array != nil {
		return errorAt(d.text, list.offset, errors.New("items is not a list"))
	}
	offset := list.offset + bytes.Index(list.raw, array)
	for _, item := range items {
		offset += bytes.Index(d.text[offset:], item)
		if err := d.value(value{raw: item, offset: offset}, implied, depth+1); err != nil {
			return err
		}
		offset += len(item)
	}
	return nil
}

func (d decoder) object(v value, kind metav1.TypeMeta) error {
	empty, _ := scheme.New(kind.GroupVersionKind())
	object, isObject := empty.(client.Object)
	if !isObject || !cluster.Holds(object) {
		return nil
	}
	if found := hugeExponent.FindIndex(v.raw); found != nil {
		return errorAt(d.text, v.offset+found[1], fmt.Errorf("%s: a quantity's exponent is out of range", kind.Kind))
	}
	if err := json.Unmarshal(v.raw, object); err != nil {
		return d.invalid(v, strings.TrimSpace(kind.Kind+" "+object.GetName()), err)
	}
	if object.GetName() == "" {
		return errorAt(d.text, v.offset, fmt.Errorf("a %s has no metadata.name", kind.Kind))
	}
	switch {
	case !cluster.Namespaced(object):
		object.SetNamespace("")
	case object.GetNamespace() == "":
		object.SetNamespace(metav1.NamespaceDefault)
	}
	d.snapshot.add(object)
	return nil
}

func (d decoder) invalid(v value, what string, err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return errorAt(d.text, v.offset+int(mismatch.Offset), fmt.Errorf("%s: %s cannot be a JSON %s", what, mismatch.Field, mismatch.Value))
	}
	return errorAt(d.text, v.offset, fmt.Errorf("%s: %w", what, err))
}
