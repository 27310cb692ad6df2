package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

var (
	errNotObject = errors.New("not a Kubernetes object; use the output of `kubectl get … -o yaml` or `-o json`")
	errNoKind    = errors.New("an object needs an apiVersion and a kind")
	errCutShort  = errors.New("the list that begins here ends without `kind: List`; the file was cut short")
)

// decoder adds the objects in one file to a snapshot. JSON and YAML both reach it as nodes, a list an item at a time.
type decoder struct {
	*loader
	listSplitter
	// expanded is what the file's aliases have added.
	expanded int
	// nullIsEmpty is for Rancher's support-bundle-kit, which writes "null" for every empty string.
	nullIsEmpty bool

	// objects counts those of kinds that a view holds.
	objects int
	// stray is about the first value that is no object. It matters only in a file that has objects too.
	stray error
	// lostKind is set by a value with metadata but no kind, as some collectors write objects.
	lostKind bool
}

func (d *decoder) errorAt(node *yaml.Node, err error) error {
	return errorAt(d.lineOf(node.Line), err)
}

func fields(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 1; node.Kind == yaml.MappingNode && i < len(node.Content) && yield(node.Content[i-1], node.Content[i]); {
			i += 2
		}
	}
}

// field returns a node of no kind for a field that is not there.
func field(node *yaml.Node, name string) *yaml.Node {
	for key, value := range fields(node) {
		if key.Value == name {
			return value
		}
	}
	return &yaml.Node{Tag: nullTag}
}

func typeOf(node *yaml.Node, implied metav1.TypeMeta) (_ metav1.TypeMeta, complete bool) {
	text := func(name string) string {
		if value := field(node, name); value.Tag == stringTag {
			return value.Value
		}
		return ""
	}
	kind := metav1.TypeMeta{APIVersion: cmp.Or(text("apiVersion"), implied.APIVersion), Kind: cmp.Or(text("kind"), implied.Kind)}
	return kind, node.Kind == yaml.MappingNode && kind.APIVersion != "" && kind.Kind != ""
}

// value reads an object, a list or an array of them. Of the items that came before it, untyped has those that are left.
func (d *decoder) value(node *yaml.Node, untyped *spool, depth int) error {
	if depth > maxListDepth {
		return d.errorAt(node, fmt.Errorf("lists are nested more than %d deep", maxListDepth))
	}
	if err := d.budget.countValue(); err != nil {
		return d.errorAt(node, err)
	}
	switch node.Kind {
	case yaml.MappingNode:
		return d.mapping(node, untyped, depth)
	case yaml.SequenceNode:
		for _, element := range node.Content {
			if err := d.value(element, &spool{}, depth+1); err != nil {
				return err
			}
		}
	default:
		if node.Tag != nullTag {
			d.stray = cmp.Or(d.stray, d.errorAt(node, errNotObject))
		}
	}
	return nil
}

func (d *decoder) mapping(node *yaml.Node, untyped *spool, depth int) error {
	items := field(node, "items")
	if err := d.items(items, untyped, depth); err != nil {
		return err
	}
	kind, complete := typeOf(node, metav1.TypeMeta{})
	itemKind, isList := strings.CutSuffix(kind.Kind, "List")
	isList = isList && (itemKind == "" || scheme.Recognizes(kind.GroupVersionKind()))
	switch {
	case kind.Kind == "" && kind.APIVersion != "" && items.Kind != 0:
		return d.errorAt(node, errCutShort)
	case isList && items.Kind != yaml.SequenceNode && items.Tag != nullTag:
		return d.errorAt(node, errors.New("items is not a list"))
	case isList:
		takenAt, _ := time.Parse(time.RFC3339, field(node, "takenAt").Value)
		d.snapshot.advance(takenAt)
		return untyped.each(func(item *yaml.Node) error {
			if kind, complete := typeOf(item, metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: itemKind}); complete && !strings.HasSuffix(kind.Kind, "List") {
				return d.object(item, kind)
			}
			return d.value(item, &spool{}, depth+1)
		})
	case !complete:
		d.stray = cmp.Or(d.stray, d.errorAt(node, errNoKind))
		d.lostKind = d.lostKind || field(node, "metadata").Kind != 0
		return nil
	}
	return d.object(node, kind)
}

func (d *decoder) items(items *yaml.Node, untyped *spool, depth int) error {
	for i := 0; items.Kind == yaml.SequenceNode && i < len(items.Content); i++ {
		if err := d.item(items.Content[i], untyped, depth); err != nil {
			return err
		}
	}
	return nil
}

// item puts off one that does not say what it is, as in the API server's own lists: kubectl prints the list's kind last.
func (d *decoder) item(item *yaml.Node, untyped *spool, depth int) error {
	if _, complete := typeOf(item, metav1.TypeMeta{}); complete {
		return d.value(item, &spool{}, depth+1)
	}
	if err := d.budget.countValue(); err != nil {
		return d.errorAt(item, err)
	}
	return untyped.add(item)
}

func (d *decoder) object(node *yaml.Node, kind metav1.TypeMeta) error {
	empty, unknown := scheme.New(kind.GroupVersionKind())
	if unknown != nil {
		// A kind such as "node" must not be ignored as unknown.
		for known := range scheme.KnownTypes(kind.GroupVersionKind().GroupVersion()) {
			if strings.EqualFold(known, strings.Trim(kind.Kind, " .")) {
				return d.errorAt(node, fmt.Errorf("there is no kind %q; write %s", kind.Kind, known))
			}
		}
	}
	object, isObject := empty.(client.Object)
	if !isObject || !cluster.Holds(object) {
		return nil
	}
	d.objects++
	if textSize(node) > maxObject {
		return d.errorAt(node, fmt.Errorf("a %s is larger than the limit of %d MiB", kind.Kind, maxObject/mebibyte))
	}
	if bad := unmarshal(node, object, d.nullIsEmpty); bad != nil {
		return d.errorAt(bad.node, fmt.Errorf("%s: %w", strings.TrimSpace(kind.Kind+" "+object.GetName()), bad.err))
	}
	if object.GetName() == "" {
		return d.errorAt(node, fmt.Errorf("a %s has no metadata.name", kind.Kind))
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
