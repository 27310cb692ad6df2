package snapshot

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

var (
	errNotObject = errors.New("not a Kubernetes object; use the output of `kubectl get … -o yaml` or `-o json`")
	errNoKind    = errors.New("an object needs an apiVersion and a kind")
	errCutShort  = errors.New("the list ends without `kind: List`; the file was cut short")
)

// decoder adds the objects in one file to a snapshot. It reads a list an item at a time.
type decoder struct {
	snapshot *Snapshot
	budget   *budget

	// objects counts those of kinds that a view holds.
	objects int
	// stray is about the first value that is no object. It matters only in a file that has objects too.
	stray error
	// lostKind is set by a value with metadata but no kind, as some collectors write objects.
	lostKind bool
}

// stream reads top-level values, of which several kubectl commands in a row write several.
func (d *decoder) stream(s *jsonStream, depth int) error {
	for {
		token, err := s.first()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = d.value(s, token, depth)
		}
		if err != nil {
			return err
		}
	}
}

// value reads the rest of the value that starts with the token.
func (d *decoder) value(s *jsonStream, token json.Token, depth int) error {
	if depth > maxListDepth {
		return errorAt(s.line, fmt.Errorf("lists are nested more than %d deep", maxListDepth))
	}
	if err := d.budget.countValue(s.line); err != nil {
		return err
	}
	switch token {
	case nil:
	case json.Delim('{'):
		return d.document(s, depth)
	case json.Delim('['):
		for s.more() {
			token, err := s.token()
			if err == nil {
				err = d.value(s, token, depth+1)
			}
			if err != nil {
				return err
			}
		}
		return s.end()
	default:
		d.noteStray(s.line, errNotObject)
	}
	return nil
}

func (d *decoder) noteStray(line int, cause error) {
	if d.stray == nil {
		d.stray = errorAt(line, cause)
	}
}

// document is an object or a list, which of the two being known only at its end: kubectl prints kind after items.
type document struct {
	metav1.TypeMeta
	line, depth int
	takenAt     metav1.Time
	hasMetadata bool

	// fields are all but the items.
	fields   bytes.Buffer
	hasItems bool
	badItems bool
	// untyped are the items that take their kind from the list's.
	untyped spool
}

func (d *decoder) document(s *jsonStream, depth int) error {
	doc := &document{line: s.line, depth: depth}
	fields := jsonWriter{out: &doc.fields, line: doc.line}
	doc.fields.WriteByte('{')
	for s.more() {
		key, err := s.key()
		if err != nil {
			return err
		}
		if key == "items" {
			if err := d.items(s, doc); err != nil {
				return err
			}
			fields.line = s.line
			continue
		}
		field, err := s.value()
		if err != nil {
			return err
		}
		if doc.fields.Len() > maxDocument {
			return errorAt(doc.line, errDocumentTooLarge)
		}
		doc.note(key, field.raw)
		if doc.fields.Len() > 1 {
			doc.fields.WriteByte(',')
		}
		quoted, _ := json.Marshal(key)
		doc.fields.Write(append(quoted, ':'))
		fields.write(field)
	}
	doc.fields.WriteByte('}')
	if err := s.end(); err != nil {
		return err
	}
	return d.finish(doc, s.line)
}

// note ignores a value of the wrong type, which leaves the field empty.
func (doc *document) note(key string, raw json.RawMessage) {
	switch key {
	case "apiVersion":
		_ = json.Unmarshal(raw, &doc.APIVersion)
	case "kind":
		_ = json.Unmarshal(raw, &doc.Kind)
	case "takenAt":
		_ = json.Unmarshal(raw, &doc.takenAt)
	case "metadata":
		doc.hasMetadata = true
	}
}

// itemType is what the items are where they do not say, as in the API server's own lists.
func (doc *document) itemType() (_ metav1.TypeMeta, isList bool) {
	kind, isList := strings.CutSuffix(doc.Kind, "List")
	return metav1.TypeMeta{APIVersion: doc.APIVersion, Kind: kind}, isList && (kind == "" || scheme.Recognizes(doc.GroupVersionKind()))
}

func (d *decoder) finish(doc *document, lastLine int) error {
	implied, isList := doc.itemType()
	switch {
	case doc.Kind == "" && doc.hasItems && doc.APIVersion != "":
		return errorAt(lastLine, errCutShort)
	case isList && doc.badItems:
		return errorAt(doc.line, errors.New("items is not a list"))
	case isList:
		d.snapshot.advance(doc.takenAt.Time)
		return doc.untyped.each(func(item value) error { return d.item(item, typeOf(item), implied, doc.depth) })
	case doc.Kind == "" || doc.APIVersion == "":
		d.noteStray(doc.line, errNoKind)
		d.lostKind = d.lostKind || doc.hasMetadata
		return nil
	}
	return d.object(value{raw: doc.fields.Bytes(), line: doc.line}, doc.TypeMeta)
}

func (d *decoder) items(s *jsonStream, doc *document) error {
	token, err := s.token()
	if err != nil {
		return err
	}
	doc.hasItems, doc.badItems = true, token != nil && token != json.Delim('[')
	if _, opens := token.(json.Delim); !opens {
		return nil
	}
	implied, isList := doc.itemType()
	return s.members(token, func(_ string, item value) error {
		if err := d.budget.countValue(item.line); err != nil || doc.badItems {
			return err
		}
		if own := typeOf(item); isList || own.Kind != "" && own.APIVersion != "" {
			return d.item(item, own, implied, doc.depth)
		}
		doc.untyped.add(item)
		return nil
	})
}

func (d *decoder) item(item value, own, implied metav1.TypeMeta, depth int) error {
	kind := metav1.TypeMeta{APIVersion: cmp.Or(own.APIVersion, implied.APIVersion), Kind: cmp.Or(own.Kind, implied.Kind)}
	if item.raw[0] != '{' || kind.APIVersion == "" || kind.Kind == "" || strings.HasSuffix(kind.Kind, "List") {
		return d.stream(item.stream(), depth+1)
	}
	return d.object(item, kind)
}

// typeOf reads no further than it must, which is two fields in what kubectl prints.
func typeOf(item value) metav1.TypeMeta {
	var doc document
	s := item.stream()
	if token, _ := s.token(); token == json.Delim('{') {
		_ = s.members(token, func(key string, field value) error {
			if doc.note(key, field.raw); doc.Kind != "" && doc.APIVersion != "" {
				return io.EOF
			}
			return nil
		})
	}
	return doc.TypeMeta
}

func (d *decoder) object(v value, kind metav1.TypeMeta) error {
	empty, unknown := scheme.New(kind.GroupVersionKind())
	if unknown != nil {
		return checkSpelling(kind, v.line)
	}
	object, isObject := empty.(client.Object)
	if !isObject || !cluster.Holds(object) {
		return nil
	}
	d.objects++
	if len(v.raw) > maxObject {
		return errorAt(v.line, fmt.Errorf("a %s is larger than the limit of %d MiB", kind.Kind, maxObject/mebibyte))
	}
	if bytes.Count(v.raw, []byte(",")) > maxParts {
		return errorAt(v.line, errTooManyParts)
	}
	if bad := unmarshal(v, object); bad != nil {
		return errorAt(bad.line, fmt.Errorf("%s: %w", strings.TrimSpace(kind.Kind+" "+object.GetName()), bad.err))
	}
	if object.GetName() == "" {
		return errorAt(v.line, fmt.Errorf("a %s has no metadata.name", kind.Kind))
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

// checkSpelling refuses a kind such as "node", which would otherwise be ignored as unknown.
func checkSpelling(kind metav1.TypeMeta, line int) error {
	for known := range scheme.KnownTypes(kind.GroupVersionKind().GroupVersion()) {
		if strings.EqualFold(known, strings.Trim(kind.Kind, " .")) {
			return errorAt(line, fmt.Errorf("there is no kind %q; write %s", kind.Kind, known))
		}
	}
	return nil
}
