package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

// badField is a value that does not fit its Go type. The field is left empty.
type badField struct {
	// path has no indexes, as in "spec.containers.env.value".
	path string
	line int
	err  error

	fieldType reflect.Type
	// set empties the field again when it gets the zero Value.
	set func(reflect.Value)
}

// unmarshal decodes an object, and returns the first bad field that decisions would read.
func unmarshal(v value, object client.Object) *badField {
	if !mayHoldAbsurdQuantity(v.raw) && json.Unmarshal(v.raw, object) == nil {
		return nil
	}
	target := reflect.ValueOf(object).Elem()
	target.SetZero()
	bad := unmarshalMembers(v, target, "")
	if len(bad) > maxBadFields {
		return &bad[0]
	}
	if at := slices.IndexFunc(bad, func(field badField) bool { return isRead(object, field) }); at >= 0 {
		return &bad[at]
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

// unmarshalField decodes all of a value that fits. encoding/json names only the first misfit, and stops at some.
func unmarshalField(v value, target reflect.Value, path string) []badField {
	absurd, base := mayHoldAbsurdQuantity(v.raw), target.Type()
	if base.Kind() == reflect.Pointer {
		base = base.Elem()
	}
	hasMembers := !reflect.PointerTo(base).Implements(reflect.TypeFor[json.Unmarshaler]()) &&
		(v.raw[0] == '{' && (base.Kind() == reflect.Struct || base.Kind() == reflect.Map) || v.raw[0] == '[' && base.Kind() == reflect.Slice)
	err := errAbsurdQuantity
	if !absurd || !hasMembers && base != reflect.TypeFor[resource.Quantity]() {
		if err = json.Unmarshal(v.raw, target.Addr().Interface()); err == nil {
			return nil
		}
	}
	target.SetZero()
	if hasMembers {
		if target.Kind() == reflect.Pointer {
			target.Set(reflect.New(base))
		}
		return unmarshalMembers(v, reflect.Indirect(target), path+".")
	}
	if mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err); isMismatch {
		err = fmt.Errorf("%s cannot be a JSON %.40s", path, mismatch.Value)
	} else {
		err = fmt.Errorf("%s: %.200s", path, err.Error())
	}
	return []badField{{path: path, line: v.line, err: err, fieldType: target.Type(), set: func(to reflect.Value) {
		if target.SetZero(); to.IsValid() {
			target.Set(to)
		}
	}}}
}

func unmarshalMembers(v value, target reflect.Value, prefix string) (bad []badField) {
	var keys []string
	var members []value
	s := v.stream()
	bracket, _ := s.token()
	_ = s.members(bracket, func(key string, member value) error {
		keys, members = append(keys, key), append(members, member)
		return nil
	})
	switch target.Kind() {
	case reflect.Slice:
		target.Set(reflect.MakeSlice(target.Type(), len(members), len(members)))
	case reflect.Map:
		target.Set(reflect.MakeMap(target.Type()))
	}
	for i := 0; i < len(members) && len(bad) <= maxBadFields; i++ {
		switch target.Kind() {
		case reflect.Slice:
			bad = append(bad, unmarshalField(members[i], target.Index(i), strings.TrimSuffix(prefix, "."))...)
		case reflect.Map:
			bad = append(bad, unmarshalEntry(members[i], target, keys[i], prefix+keys[i])...)
		default:
			if field := fieldNamed(target, keys[i]); field.IsValid() {
				bad = append(bad, unmarshalField(members[i], field, prefix+keys[i])...)
			}
		}
	}
	return bad
}

// unmarshalEntry takes or leaves a map's entry whole, since its parts cannot be set later.
func unmarshalEntry(v value, target reflect.Value, name, path string) []badField {
	key, entry := reflect.ValueOf(name).Convert(target.Type().Key()), reflect.New(target.Type().Elem()).Elem()
	bad := unmarshalField(v, entry, path)
	if len(bad) == 0 {
		target.SetMapIndex(key, entry)
		return nil
	}
	bad[0].fieldType, bad[0].set = entry.Type(), func(to reflect.Value) { target.SetMapIndex(key, to) }
	return bad[:1]
}

// fieldNamed returns the zero Value if the struct has no field of that JSON name.
func fieldNamed(structure reflect.Value, key string) reflect.Value {
	for field, member := range structure.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			if inlined := fieldNamed(member, key); inlined.IsValid() {
				return inlined
			}
		case name == key && name != "" && name != "-":
			return member
		}
	}
	return reflect.Value{}
}

var (
	// absurdQuantity matches numbers such as 1e-999999999, which would take hours to parse or compare.
	absurdQuantity    = regexp.MustCompile(`^[-+]?([0-9.]{65}|[0-9.]*[eE][-+]?[0-9]{4,}$)`)
	errAbsurdQuantity = errors.New("a quantity may have at most 64 digits and an exponent of 3 digits")
)

func mayHoldAbsurdQuantity(raw []byte) bool {
	separates := func(r rune) bool {
		return r <= ' ' || r > '~' || r == '"' || r == ',' || r == ':' || r == '[' || r == ']' || r == '}'
	}
	for word := range bytes.FieldsFuncSeq(raw, separates) {
		if len(word) >= len("e1000") && strings.IndexByte("-+.0123456789eE", word[0]) >= 0 && absurdQuantity.Match(word) {
			return true
		}
	}
	return false
}
