package config

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/portico-bff/portico/facade/jsonschema"
)

// Schema returns the JSON Schema of a file, for editors. It knows the keys and
// the form of each value; only Parse knows the rules that span several keys.
// It is draft 7, the latest that all common YAML editors read.
func Schema() []byte {
	b := &schemaBuilder{}
	root := b.section(Keys(reflect.TypeFor[Config]()))
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "Portico configuration"
	root.PatternProperties.Add("^x-", jsonschema.Schema{Description: "not read; a place for YAML anchors"})
	// An included file may have any one of its sections, and needs no schema of its own.
	for _, key := range append([]string{"include", "bus"}, includable...) {
		root.AnyOf = append(root.AnyOf, jsonschema.Schema{Required: []string{key}})
	}
	root.Definitions = b.definitions
	return jsonschema.Marshal(root)
}

// anyScalar is text. Scalars are read as written, so 8080 or true may be text too.
var anyScalar = jsonschema.Of("string", "number", "boolean")

// spelt allows text that matches pattern or holds a ${NAME}, and values of the other types.
func spelt(pattern string, otherTypes ...string) jsonschema.Schema {
	s := jsonschema.Of(append(otherTypes, "string")...)
	s.Pattern = `^(` + pattern + `)$|\$\{`
	if slices.Contains(otherTypes, "integer") || slices.Contains(otherTypes, "number") {
		s.Minimum = new(0)
	}
	return s
}

// anyCase spells out (?i), which the patterns of JSON Schema lack.
func anyCase(words string) string {
	var pattern strings.Builder
	for _, r := range words {
		if unicode.IsLetter(r) {
			pattern.WriteString("[" + string(unicode.ToUpper(r)) + string(unicode.ToLower(r)) + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return pattern.String()
}

// oneOfWords has an enum for editors to offer, beside all that choose accepts.
func oneOfWords(words ...string) jsonschema.Schema {
	return jsonschema.Schema{AnyOf: []jsonschema.Schema{{Enum: words}, spelt(anyCase(strings.Join(words, "|")))}}
}

const writeMethods = "(POST|PUT|PATCH|DELETE)"

// scalarSchema returns how a value of type t is written, or a section's shorthand.
func scalarSchema(t reflect.Type) jsonschema.Schema {
	const place = `([^:]*:)?(/|\{[/?]).*`
	switch t {
	case reflect.TypeFor[bool]():
		return spelt(anyCase("true|false|yes|no|on|off"), "boolean")
	case reflect.TypeFor[ClientTLS]():
		return spelt(anyCase("true|yes|on"), "boolean")
	case reflect.TypeFor[int]():
		return spelt(`\d+`, "integer")
	case reflect.TypeFor[float64]():
		return spelt(`\+?[\d.]+([eE][-+]?\d+)?`, "number")
	case reflect.TypeFor[Duration]():
		s := spelt(`\+?(0|([\d. ]+(`+anyCase("ns|us|ms|s|m|h")+`|µs|μs) *)+)`, "integer")
		s.Maximum = new(0)
		return s
	case reflect.TypeFor[Size]():
		return spelt(`[\d.]+ *`+anyCase("((k|m|g|t|p|e)i?)?b?"), "number")
	case reflect.TypeFor[Address]():
		return spelt(`[^/]*:\d+`)
	case reflect.TypeFor[BaseURL]():
		return spelt(anyCase("https?") + `://.+`)
	case reflect.TypeFor[Place]():
		return spelt(place)
	case reflect.TypeFor[Send](), reflect.TypeFor[Step]():
		return spelt(anyCase(writeMethods) + ` +` + place)
	case reflect.TypeFor[Source](), reflect.TypeFor[StepField]():
		return spelt(sourceSyntax.String())
	case reflect.TypeFor[AuthMode]():
		return oneOfWords(Strings([]AuthMode{AuthRequired, AuthOptional, AuthNone})...)
	case reflect.TypeFor[ParamType]():
		return oneOfWords(Strings(paramTypes)...)
	case reflect.TypeFor[TypeHint]():
		return oneOfWords(Strings(typeHints)...)
	}
	return anyScalar
}

type schemaBuilder struct {
	definitions jsonschema.Map[jsonschema.Schema]
}

// of mirrors decode, case by case.
func (b *schemaBuilder) of(t reflect.Type) jsonschema.Schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch reflect.New(t).Interface().(type) {
	case *Ordered[Endpoint]:
		return b.endpoints()
	case *Body, *Constant:
		return jsonschema.Schema{}
	case *RequestSchema:
		return jsonschema.Of("object")
	case *Paging:
		return jsonschema.Schema{AnyOf: []jsonschema.Schema{anyScalar, jsonschema.MapOf(anyScalar)}}
	case interface{ decode(*tree, *problems) }:
		value, _ := t.Elem().FieldByName("Value")
		return jsonschema.MapOf(b.of(value.Type))
	case encoding.TextUnmarshaler:
	case shorthand:
		return b.define(t.Name(), func() jsonschema.Schema {
			return jsonschema.Schema{AnyOf: []jsonschema.Schema{b.section(Keys(t)), scalarSchema(t)}}
		})
	default:
		switch t.Kind() {
		case reflect.Struct:
			return b.define(t.Name(), func() jsonschema.Schema { return b.section(Keys(t)) })
		case reflect.Slice:
			item := b.of(t.Elem())
			return jsonschema.Schema{AnyOf: []jsonschema.Schema{jsonschema.ArrayOf(item), item}}
		}
	}
	return b.define(t.Name(), func() jsonschema.Schema { return scalarSchema(t) })
}

// define builds a definition once and refers to it. The name is taken first, since nodes nest.
func (b *schemaBuilder) define(name string, build func() jsonschema.Schema) jsonschema.Schema {
	if b.definitions.Get(name) == nil {
		b.definitions.Add(name, jsonschema.Schema{})
		built := build()
		*b.definitions.Get(name) = built
	}
	return jsonschema.Schema{Ref: "#/definitions/" + name}
}

func (b *schemaBuilder) section(fields []reflect.StructField) jsonschema.Schema {
	section := jsonschema.Of("object")
	section.Others = new(false)
	for _, field := range fields {
		key, property := field.Tag.Get("yaml"), b.of(field.Type).Saying(field.Tag.Get("doc"))
		if text, ok := field.Tag.Lookup("default"); ok && json.Valid([]byte(text)) {
			property.Default = []byte(text)
		} else if ok {
			property.Default = jsonschema.Marshal(text)
		}
		section.Properties.Add(key, property)
		if field.Tag.Get("required") != "" {
			section.Required = append(section.Required, key)
		}
	}
	return section
}

// endpoints offers a page's keys under GET, and a write's under the other methods.
func (b *schemaBuilder) endpoints() jsonschema.Schema {
	without := func(name string, part reflect.Type) jsonschema.Schema {
		return b.define(name, func() jsonschema.Schema {
			return b.section(slices.DeleteFunc(Keys(reflect.TypeFor[Endpoint]()), func(field reflect.StructField) bool {
				inPart, ok := part.FieldByName(field.Name)
				return ok && inPart.Tag == field.Tag && field.Name != "Description"
			}))
		})
	}
	all := jsonschema.Of("object")
	all.Others = new(false)
	all.PatternProperties.Add("^"+anyCase("GET")+" +/", without("Page", reflect.TypeFor[Write]()))
	all.PatternProperties.Add("^"+anyCase(writeMethods)+" +/", without("Write", reflect.TypeFor[Node]()))
	return all
}
