package expr

import (
	"errors"
	"strings"
	"sync"

	"cel.dev/cel-go/common/types/ref"
	"github.com/Masterminds/semver/v3"
)

// Value is a JSON value, or something only an expression makes, such as a version.
// It is immutable, cheap to copy and safe to share. The zero Value is null.
type Value struct {
	// Four words is the most that the Go compiler keeps in registers, so the kind lives in
	// form. Scalars and unread JSON point at shared forms, and allocate nothing.
	form *form
	// text is a string's content, or the JSON that a number, array or object was read from.
	text string
	// n is a boolean's 0 or 1, a small number's coefficient, or a built container's weight.
	n int64
}

type kind uint8

const (
	kindNull kind = iota
	kindBool
	kindSmall // a number held as n / 10^scale, without trailing zeros in the fraction
	kindLong  // any other number, held as text
	kindString
	kindArray
	kindObject
	kindVersion
	kindNative // a timestamp, a duration or bytes, which cel-go computes with
	kindFailed
)

type form struct {
	kind     kind
	scale    uint8
	contents *contents // nil for an array or object that is scanned at every read
	version  *semver.Version
	native   ref.Val
	err      error
}

// contents holds the children of an array or object.
type contents struct {
	parse sync.Once // fills items and keys, if the value has text
	items []Value
	keys  []string // of an object, beside items

	indexed bool // lookups use index
	build   sync.Once
	index   index
}

var (
	boolForm    = form{kind: kindBool}
	longForm    = form{kind: kindLong}
	textForm    = form{kind: kindString}
	quotedForm  = form{kind: kindString} // from JSON, with no escapes
	escapedForm = form{kind: kindString} // from JSON, with its escapes still in it
	arrayForm   = form{kind: kindArray}
	objectForm  = form{kind: kindObject}
)

// Text returns a string.
func Text(s string) Value { return Value{form: &textForm, text: s} }

// Bool returns a boolean.
func Bool(b bool) Value {
	if b {
		return Value{form: &boolForm, n: 1}
	}
	return Value{form: &boolForm}
}

// List returns an array, which keeps items. If an item is Failed, so is the array.
func List(items []Value) Value { return container(kindArray, nil, items) }

// Object returns an object, which keeps both slices. The keys must be distinct, and as many
// as the values. If a value is Failed, so is the object.
func Object(keys []string, values []Value) Value { return container(kindObject, keys, values) }

func container(k kind, keys []string, items []Value) Value {
	weight := 2
	for _, item := range items {
		if item.failed() {
			return item
		}
		weight += item.weight() + 1
	}
	for _, key := range keys {
		weight += len(key) + 3
	}
	f := newContainerForm(k)
	f.contents.keys, f.contents.items = keys, items
	return Value{form: f, n: int64(weight)}
}

func newContainerForm(k kind) *form {
	both := &struct { // one allocation
		form     form
		contents contents
	}{}
	both.form.kind, both.form.contents = k, &both.contents
	return &both.form
}

// Failed stands for an input that could not be had. An evaluation that reads it fails with
// an error that wraps err.
func Failed(err error) Value { return Value{form: &form{kind: kindFailed, err: err}} }

// Err returns the error of a Failed value, or else nil.
func (v Value) Err() error {
	if v.form == nil {
		return nil
	}
	return v.form.err
}

func (v Value) kind() kind {
	if v.form == nil {
		return kindNull
	}
	return v.form.kind
}

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.kind() == kindNull }

func (v Value) failed() bool      { return v.kind() == kindFailed }
func (v Value) isNumber() bool    { return v.kind() == kindSmall || v.kind() == kindLong }
func (v Value) isContainer() bool { return v.kind() == kindArray || v.kind() == kindObject }

// Type returns the type of v as JSON: null, boolean, integer (a number with no fraction),
// number, string, array or object.
func (v Value) Type() string {
	switch v.kind() {
	case kindBool:
		return "boolean"
	case kindSmall, kindLong:
		if v.isInteger() {
			return "integer"
		}
		return "number"
	case kindString, kindVersion, kindNative:
		return "string"
	case kindArray:
		return "array"
	case kindObject:
		return "object"
	default:
		return "null"
	}
}

// typeName is the type as expressions and their errors name it.
func (v Value) typeName() string {
	switch v.kind() {
	case kindSmall, kindLong:
		return "number"
	case kindVersion:
		return "version"
	case kindNative:
		return celTypeName(v.form.native.Type().TypeName())
	default:
		return v.Type()
	}
}

// Truth reads v as a condition: null is false, and anything else but a boolean is an error.
func (v Value) Truth() (bool, error) {
	switch v.kind() {
	case kindNull, kindBool:
		return v.n != 0, nil
	case kindFailed:
		return false, v.form.err
	default:
		return false, errors.New(notCondition(v))
	}
}

func notCondition(v Value) string {
	return "a condition must be true, false or null, but its type is " + v.typeName()
}

// Strings returns the texts that v gives a URL template: one for a scalar, those of its
// scalars for an array, and none for null or an object.
func (v Value) Strings() []string {
	items := []Value{v}
	if v.kind() == kindArray {
		items = v.Items()
	}
	var texts []string
	for _, item := range items {
		switch item.kind() {
		case kindString, kindVersion, kindNative:
			texts = append(texts, item.str())
		case kindBool, kindSmall, kindLong:
			texts = append(texts, string(item.AppendJSON(nil)))
		}
	}
	return texts
}

// Member returns a member of an object, or null if there is none. A Failed value stays failed.
func (v Value) Member(name string) Value {
	if v.failed() {
		return v
	}
	if v.kind() != kindObject {
		return Value{}
	}
	member, _ := v.lookup(name)
	return member
}

// Items returns the elements of an array, or else nil. The caller must not change them.
func (v Value) Items() []Value {
	if v.kind() != kindArray {
		return nil
	}
	_, items := v.children()
	return items
}

// Clone returns a copy that borrows nothing.
func (v Value) Clone() Value {
	v.text = strings.Clone(v.text)
	if !v.isContainer() || v.form.contents == nil {
		return v
	}
	if v.text != "" {
		return Indexed(v.text)
	}
	old := v.form.contents
	v.form = newContainerForm(v.form.kind)
	fresh := v.form.contents
	fresh.items, fresh.keys = make([]Value, len(old.items)), make([]string, len(old.keys))
	for i, item := range old.items {
		fresh.items[i] = item.Clone()
	}
	for i, key := range old.keys {
		fresh.keys[i] = strings.Clone(key)
	}
	return v
}

// Size estimates the bytes that a clone of v holds, including an index it may yet build.
func (v Value) Size() int {
	const valueSize, formSize, entrySize = 32, 192, 96
	size := valueSize + len(v.text)
	switch {
	case v.kind() >= kindVersion:
		return size + formSize + len(v.text)
	case !v.isContainer() || v.form.contents == nil:
		return size
	case v.text != "":
		containers := strings.Count(v.text, "[") + strings.Count(v.text, "{")
		return size + containers*(formSize+entrySize) + strings.Count(v.text, ",")*entrySize
	}
	for _, item := range v.form.contents.items {
		size += item.Size()
	}
	for _, key := range v.form.contents.keys {
		size += 16 + len(key)
	}
	return size + formSize
}

// weight is about the length of v as JSON. A child that appears twice counts twice.
func (v Value) weight() int {
	if v.text == "" && v.isContainer() {
		return int(v.n)
	}
	return max(len(v.text), 4)
}
