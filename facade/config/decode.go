package config

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// Problem is one thing wrong with a file.
type Problem struct {
	File    string
	Line    int
	Message string
}

func (p Problem) Error() string { return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message) }

type problems struct {
	files files
	// found have their lines as files numbers them, and no File.
	found []Problem
}

func (p *problems) add(line int, format string, args ...any) {
	if problem := (Problem{"", line, fmt.Sprintf(format, args...)}); len(p.found) < 20 && !slices.Contains(p.found, problem) {
		p.found = append(p.found, problem)
	}
}

// err lists the problems in the order of their files and lines.
func (p *problems) err() error {
	slices.SortStableFunc(p.found, func(a, b Problem) int { return a.Line - b.Line })
	all := make([]error, len(p.found))
	for i, problem := range p.found {
		problem.File, problem.Line = p.files.locate(problem.Line)
		all[i] = problem
	}
	return errors.Join(all...)
}

// written is embedded by a section to know where it stands in the file.
type written struct{ source *tree }

func (w *written) setSource(t *tree) { w.source = t }

// has reports whether the section sets key.
func (w written) has(key string) bool { return w.source != nil && w.source.child(key) != nil }

// line returns the line of key, or else of the section.
func (w written) line(key string) int {
	switch {
	case w.has(key):
		return w.source.child(key).line
	case w.source != nil:
		return w.source.line
	}
	return 1
}

// Named is one pair of a mapping whose names are the user's.
type Named[T any] struct {
	Name  string
	Line  int
	Value T
}

// Ordered is such a mapping, in the order written.
type Ordered[T any] []Named[T]

// Get returns the value with that name, or nil.
func (o Ordered[T]) Get(name string) *T {
	for i := range o {
		if o[i].Name == name {
			return &o[i].Value
		}
	}
	return nil
}

// Names returns the names in order.
func (o Ordered[T]) Names() []string {
	names := make([]string, len(o))
	for i := range o {
		names[i] = o[i].Name
	}
	return names
}

func (o *Ordered[T]) decode(t *tree, p *problems) {
	if t.kind != mapping {
		p.add(t.line, "%s takes names with values, such as {a: b}, not %s", t.key, t.describe())
		return
	}
	*o = make(Ordered[T], len(t.children))
	for i, child := range t.children {
		(*o)[i].Name, (*o)[i].Line = child.key, child.line
		decode(child, reflect.ValueOf(&(*o)[i].Value).Elem(), p)
	}
}

// shorthand is a section that may be written as a single value.
type shorthand interface{ fromScalar(text string) error }

func decodeInto[T any](t *tree, target *T, p *problems) { decode(t, reflect.ValueOf(target).Elem(), p) }

// decode fills v from t. Struct fields are named by their yaml tag and start
// from their default tag; an embedded struct lends its fields.
func decode(t *tree, v reflect.Value, p *problems) {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if t.kind == null {
		p.add(t.line, "%s has no value; give it one, check the indentation below it, or remove it; a value that starts with # needs quotes", t.key)
		return
	}
	switch target := v.Addr().Interface().(type) {
	case interface{ decode(*tree, *problems) }:
		target.decode(t, p)
	case encoding.TextUnmarshaler:
		decodeScalar(t, p, func() error { return target.UnmarshalText([]byte(t.text)) })
	default:
		switch v.Kind() {
		case reflect.Struct:
			decodeSection(t, v, p)
		case reflect.Slice:
			decodeList(t, v, p)
		default:
			decodeScalar(t, p, func() error { return setBasic(v, t.text) })
		}
	}
}

func decodeScalar(t *tree, p *problems, set func() error) {
	if t.kind != scalar {
		p.add(t.line, "%s takes a single value, not %s; if it starts with { or [, put it in quotes", t.key, t.describe())
	} else if err := set(); err != nil {
		p.add(t.line, "%s: %v", t.key, err)
	}
}

func setBasic(v reflect.Value, text string) error {
	switch v.Kind() {
	case reflect.Bool:
		i := slices.Index([]string{"false", "no", "off", "true", "yes", "on"}, strings.ToLower(text))
		if i < 0 {
			return fmt.Errorf("%q must be true or false", text)
		}
		v.SetBool(i >= 3)
	case reflect.Int:
		n, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return fmt.Errorf("%q must be a whole number such as 20", text)
		}
		v.SetInt(int64(n))
	case reflect.Float64:
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || !(n >= 0 && n < 1e12) {
			return fmt.Errorf("%q must be a number such as 0.5", text)
		}
		v.SetFloat(n)
	default:
		v.SetString(text)
	}
	return nil
}

// decodeList takes a single value as a list of one.
func decodeList(t *tree, v reflect.Value, p *problems) {
	items := t.children
	if t.kind != list {
		items = []*tree{t}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		item.key = t.key
		decode(item, v.Index(i), p)
	}
}

func decodeSection(t *tree, v reflect.Value, p *problems) {
	setDefaults(v, p)
	section := v.Addr().Interface()
	if placed, ok := section.(interface{ setSource(*tree) }); ok {
		placed.setSource(t)
	}
	if short, ok := section.(shorthand); ok && t.kind == scalar {
		decodeScalar(t, p, func() error { return short.fromScalar(t.text) })
		return
	}
	layout := layoutOf(v.Type())
	fields, names := layout.fields, layout.names
	if t.kind != mapping {
		p.add(t.line, "%s takes the keys %s, not %s", t.key, strings.Join(names, ", "), t.describe())
		return
	}
	misspelt := false
	for _, child := range t.children {
		if i := slices.Index(names, child.key); i >= 0 {
			decode(child, v.FieldByIndex(fields[i].Index), p)
		} else {
			misspelt = true
			fix := suggest(child.key, names)
			if slices.Contains(names, "fields") && !strings.HasSuffix(fix, "?") {
				fix = "put an output name under fields, or " + fix
			}
			p.add(child.line, "unknown key %q; %s", child.key, fix)
		}
	}
	for _, i := range layout.required {
		if t.child(names[i]) == nil && !misspelt {
			p.add(t.line, "%s needs %s: %s", t.key, names[i], fields[i].Tag.Get("doc"))
		}
	}
}

// layout is what a section's tags say. Reading them for each node would be most of the time to load a large config.
type layout struct {
	fields []reflect.StructField
	names  []string
	// These index fields: those that must be set, and those with a default in them or below.
	required, preset []int
}

var layouts sync.Map

func layoutOf(section reflect.Type) *layout {
	if known, ok := layouts.Load(section); ok {
		return known.(*layout)
	}
	l := &layout{fields: slices.DeleteFunc(reflect.VisibleFields(section), func(f reflect.StructField) bool { return f.Tag.Get("yaml") == "" })}
	for i, field := range l.fields {
		if l.names = append(l.names, field.Tag.Get("yaml")); field.Tag.Get("required") != "" {
			l.required = append(l.required, i)
		}
		if _, ok := field.Tag.Lookup("default"); ok || field.Type.Kind() == reflect.Struct {
			l.preset = append(l.preset, i)
		}
	}
	layouts.Store(section, l)
	return l
}

// Keys returns the fields of a section that a file can set.
func Keys(section reflect.Type) []reflect.StructField { return slices.Clone(layoutOf(section).fields) }

func setDefaults(v reflect.Value, p *problems) {
	l := layoutOf(v.Type())
	for _, i := range l.preset {
		value := v.FieldByIndex(l.fields[i].Index)
		if text, ok := l.fields[i].Tag.Lookup("default"); ok {
			decode(&tree{kind: scalar, text: text}, value, p)
		} else {
			setDefaults(value, p)
		}
	}
}

// suggest names the closest of options, or else all of them.
func suggest(given string, options []string) string {
	best, distance := "", 1+len(given)/3
	for _, option := range options {
		if len(given) > 64 {
			break
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(given), strings.ToLower(option)); d <= distance && (best == "" || d < distance) {
			best, distance = option, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "choose from " + strings.Join(options, ", ")
}
