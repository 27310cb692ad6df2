package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

// badField is a value that does not fit its Go type. The field is left empty.
type badField struct {
	node *yaml.Node
	// path has no indexes, as in "spec.containers.env.value".
	path string
	err  error

	fieldType reflect.Type
	// set empties the field again when it gets the zero Value.
	set func(reflect.Value)
}

// unmarshal decodes all of an object that fits, and returns the first bad field that decisions would read.
// encoding/json would name only the first of any kind, and without its line.
func unmarshal(node *yaml.Node, object client.Object, nullIsEmpty bool) *badField {
	u := unmarshaler{nullIsEmpty: nullIsEmpty}
	u.members(node, reflect.ValueOf(object).Elem(), nil)
	// Unmoor's own kinds record what is wrong with them.
	if own, isOwn := object.(json.Unmarshaler); isOwn && len(u.bad) > 0 && own.UnmarshalJSON(appendJSON(nil, node)) == nil {
		return nil
	}
	if at := slices.IndexFunc(u.bad, func(field badField) bool { return len(u.bad) > maxBadFields || isRead(object, field) }); at >= 0 {
		return &u.bad[at]
	}
	return nil
}

// keptByContent are the fields of which cluster.Trim keeps only certain entries, so a made-up entry proves nothing.
var keptByContent = regexp.MustCompile(`\.(annotations|parameters|volumeAttributes|data|conditions|conditions\.type)$`)

// isRead asks cluster.Trim, which alone knows what decisions read: it gives the field a value, and sees whether that is kept.
func isRead(object client.Object, field badField) bool {
	trimmed := func() runtime.Object {
		if trimmed := cluster.Trim(object); trimmed != nil {
			return trimmed.DeepCopyObject()
		}
		return nil
	}
	without := trimmed()
	field.set(filled(field.fieldType))
	defer field.set(reflect.Value{})
	return !reflect.DeepEqual(without, trimmed()) || without != nil && keptByContent.MatchString("."+field.path)
}

// filled returns a value of which no exported part is empty.
func filled(of reflect.Type) reflect.Value {
	v := reflect.New(of).Elem()
	switch kind := of.Kind(); {
	case of == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1, 0)))
	case kind == reflect.Struct:
		for field, member := range v.Fields() {
			if field.IsExported() {
				member.Set(filled(field.Type))
			}
		}
	case kind == reflect.Pointer:
		v.Set(filled(of.Elem()).Addr())
	case kind == reflect.Slice:
		v.Set(reflect.Append(v, filled(of.Elem())))
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(of))
		v.SetMapIndex(filled(of.Key()), filled(of.Elem()))
	case kind == reflect.String:
		v.SetString("x")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	}
	return v
}

type unmarshaler struct {
	nullIsEmpty bool
	bad         []badField
}

func (u *unmarshaler) field(node *yaml.Node, target reflect.Value, path []string) {
	base := target.Type()
	if base.Kind() == reflect.Pointer {
		base = base.Elem()
	}
	isText := node.Tag == stringTag && base.Kind() == reflect.String
	// Rancher's bundles have null in quotes.
	if node.Tag == nullTag || node.Value == "null" && !isText || len(u.bad) > maxBadFields {
		return
	}
	if target.SetZero(); target.Kind() == reflect.Pointer {
		target.Set(reflect.New(base))
	}
	into := reflect.Indirect(target)
	_, decodesItself := into.Addr().Interface().(json.Unmarshaler)
	var err error
	switch kind := base.Kind(); {
	case isText && u.nullIsEmpty && node.Value == "null":
	case isText:
		into.SetString(node.Value)
	case !decodesItself && (node.Kind == yaml.MappingNode && (kind == reflect.Struct || kind == reflect.Map) || node.Kind == yaml.SequenceNode && kind == reflect.Slice):
		u.members(node, into, path)
	case base == reflect.TypeFor[resource.Quantity]() && isAbsurd(node):
		err = errors.New("a quantity may have at most 64 digits and an exponent of 3 digits")
	case base == reflect.TypeFor[metav1.Time]() || base == reflect.TypeFor[metav1.MicroTime]():
		// Python writes a space for the T, and no colon in the offset.
		text := strings.Replace(node.Value, " ", "T", 1)
		at, notBasic := time.Parse("2006-01-02T15:04:05Z0700", text)
		if notBasic != nil {
			at, err = time.Parse(time.RFC3339, text)
		}
		into.Field(0).Set(reflect.ValueOf(at.Local()))
	default:
		err = json.Unmarshal(appendJSON(nil, node), into.Addr().Interface())
	}
	if err == nil {
		return
	}
	bad := badField{node: node, path: strings.Join(path, "."), fieldType: target.Type(), set: func(to reflect.Value) {
		if target.SetZero(); to.IsValid() {
			target.Set(to)
		}
	}}
	bad.err = fmt.Errorf("%s: %.200s", bad.path, err.Error())
	if mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err); isMismatch {
		bad.err = fmt.Errorf("%s cannot be a JSON %.40s", bad.path, mismatch.Value)
	}
	target.SetZero()
	u.bad = append(u.bad, bad)
}

func (u *unmarshaler) members(node *yaml.Node, target reflect.Value, path []string) {
	switch target.Kind() {
	case reflect.Slice:
		target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
		for i, element := range node.Content {
			u.field(element, target.Index(i), path)
		}
	case reflect.Map:
		target.Set(reflect.MakeMap(target.Type()))
		for name, value := range fields(node) {
			key, entry, before := reflect.ValueOf(name.Value).Convert(target.Type().Key()), reflect.New(target.Type().Elem()).Elem(), len(u.bad)
			if u.field(value, entry, append(path, name.Value)); len(u.bad) == before {
				target.SetMapIndex(key, entry)
				continue
			}
			// An entry is taken or left whole, since its parts cannot be set later.
			u.bad = u.bad[:before+1]
			u.bad[before].fieldType, u.bad[before].set = entry.Type(), func(to reflect.Value) { target.SetMapIndex(key, to) }
		}
	default:
		indexes := fieldIndexes(target.Type())
		for name, value := range fields(node) {
			if index := indexes[strings.ToLower(name.Value)]; index != nil {
				u.field(value, target.FieldByIndex(index), append(path, name.Value))
			}
		}
	}
}

var knownIndexes sync.Map

// fieldIndexes has a struct's fields by their JSON names, in lower case.
func fieldIndexes(of reflect.Type) map[string][]int {
	if known, found := knownIndexes.Load(of); found {
		return known.(map[string][]int)
	}
	indexes := map[string][]int{}
	for field := range of.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			for name, index := range fieldIndexes(field.Type) {
				indexes[name] = slices.Concat(field.Index, index)
			}
		case name != "" && name != "-":
			indexes[strings.ToLower(name)] = field.Index
		}
	}
	knownIndexes.Store(of, indexes)
	return indexes
}

// appendJSON writes a whole number as an integer, though tools that pass it through a float write 1e+09.
func appendJSON(out []byte, node *yaml.Node) []byte {
	switch {
	case node.Kind != yaml.ScalarNode:
		brackets, separators := "[]", ",,"
		if node.Kind == yaml.MappingNode {
			brackets, separators = "{}", ",:"
		}
		out = append(out, brackets[0])
		for i, member := range node.Content {
			if i > 0 {
				out = append(out, separators[i%2])
			}
			if node.Kind == yaml.MappingNode && i%2 == 0 {
				out = appendQuoted(out, member.Value)
			} else {
				out = appendJSON(out, member)
			}
		}
		return append(out, brackets[1])
	case node.Tag == nullTag:
		return append(out, "null"...)
	case node.Tag == boolTag:
		return strconv.AppendBool(out, strings.EqualFold(node.Value, "true"))
	case isAbsurd(node):
		return append(out, "[]"...)
	case node.Tag == intTag || node.Tag == floatTag:
		if integer, err := strconv.ParseInt(node.Value, 0, 64); err == nil {
			return strconv.AppendInt(out, integer, 10)
		}
		if float, err := strconv.ParseFloat(node.Value, 64); err == nil && float == math.Trunc(float) && math.Abs(float) < math.MaxInt64 {
			return strconv.AppendInt(out, int64(float), 10)
		}
		if json.Valid([]byte(node.Value)) {
			return append(out, node.Value...)
		}
	}
	return appendQuoted(out, node.Value)
}

func appendQuoted(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text)
	return append(out, quoted...)
}

var absurdQuantity = regexp.MustCompile(`^[-+]?([0-9.]{65}|[0-9.]*[eE][-+]?[0-9]{4,}$)`)

// isAbsurd is true of numbers such as 1e-999999999, which as a quantity would take hours to parse or compare.
func isAbsurd(node *yaml.Node) bool { return absurdQuantity.MatchString(strings.TrimSpace(node.Value)) }
