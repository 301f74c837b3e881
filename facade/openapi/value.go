package openapi

import (
	"cmp"
	"slices"

	"github.com/portico-bff/portico/facade/apitype"
	"github.com/portico-bff/portico/facade/jsonschema"
	"github.com/portico-bff/portico/facade/screen"
)

// class is what one named schema stands for.
type class struct {
	apitype.Class
	// discriminator and tag are set on a case of a union.
	discriminator, tag string
	// request is the schema of a write's body, which has no Class.
	request string
}

// value returns the schema of a type. Its objects become named schemas.
func (b *builder) value(t apitype.Type) schema {
	var s schema
	switch {
	case t.Kind == apitype.Open:
	case t.Kind == apitype.Array:
		s = jsonschema.ArrayOf(b.value(*t.Items))
	case t.Kind == apitype.Union:
		s = b.define(class{Class: t.Class}, t.Name, func() schema { return b.union(t) })
	case t.Kind == apitype.Object && t.Class == apitype.Class{}:
		s = anyObject
	case t.Kind == apitype.Object:
		s = b.object(t)
	case t.URL:
		s = schema{Type: text.Type, Format: "uri-reference"}
	default:
		s = scalar(string(t.Kind))
	}
	if t.Nullable {
		s = orNull(s)
	}
	return s.Saying(t.Description)
}

var anyObject = schema{Type: jsonschema.Types{"object"}, Others: new(true)}

func scalar(kind string) schema {
	s := jsonschema.Of(kind)
	if kind == "integer" {
		s.Format = "int64" // or generators take 32 bits, which ids and times outgrow
	}
	return s
}

// define names a class's schema when it is first needed, and refers to it.
func (b *builder) define(c class, name string, build func() schema) schema {
	if b.classes[c] == "" {
		if c != (class{Class: apitype.Class{Shape: name}}) {
			name = b.schemaNames.unique(name)
		}
		b.classes[c] = name
		built := build()
		b.Components.Schemas.Add(name, built)
	}
	return schema{Ref: "#/components/schemas/" + b.classes[c]}
}

func (b *builder) object(t apitype.Type) schema {
	c := class{Class: t.Class, discriminator: t.Discriminator, tag: t.Case}
	var tag []member
	if t.Discriminator != "" {
		tag = []member{{t.Discriminator, oneOf(t.Case), always}}
	}
	if tag != nil && t.Class.Shape != "" {
		return b.define(c, t.Name+cmp.Or(apitype.Camel(t.Case), "Empty")+"Case", func() schema {
			t.Discriminator, t.Case = "", ""
			return schema{AllOf: []schema{b.object(t), object(tag...)}}
		})
	}
	return b.define(c, t.Name, func() schema {
		s := object(append(tag, b.members(t)...)...)
		if t.More {
			// With additionalProperties, openapi-generator would take it for a map, and its members for never null.
			s.PatternProperties.Add("^", schema{})
		}
		return s
	})
}

func (b *builder) members(t apitype.Type) (members []member) {
	for _, m := range t.Members {
		members = append(members, member{m.Name, b.value(m.Type), m.Always})
	}
	if b.partial[t.Class] && t.Member("_errors") == nil {
		members = append(members, member{"_errors", jsonschema.ArrayOf(b.partError()).Saying("The optional parts that failed. Only the top of a partial page has it."), sometimes})
	}
	return members
}

// union lists the cases, and beside them says again what they have between them.
// That adds no rule. It is for generators that have no unions, such as Kotlin's
// with Moshi, which make one class of it. OpenAPI's own discriminator keyword is
// left out, since they would make an interface that nothing can decode.
func (b *builder) union(t apitype.Type) schema {
	var cases []schema
	var tags []string
	for _, c := range t.Cases {
		if s := b.value(*c); !slices.ContainsFunc(cases, func(other schema) bool { return other.Ref == s.Ref }) {
			cases, tags = append(cases, s), append(tags, c.Case)
		}
	}
	if t.Discriminator == "" {
		return schema{AnyOf: cases, AllOf: []schema{object(b.members(t)...)}}
	}
	tag := member{t.Discriminator, oneOf(tags...), always}
	return schema{OneOf: cases, AllOf: []schema{object(append([]member{tag}, b.members(t)...)...)}}
}

func (b *builder) partError() schema {
	return b.named("PartError", object(
		member{"pointer", text.Saying("Where the part would have been, as a JSON Pointer."), always},
		member{"upstream", text.Saying("The name of the service that failed."), always},
		member{"status", integer, always},
	))
}

// markPartial notes that an object of this type may list _errors.
func (b *builder) markPartial(t *apitype.Type) {
	b.partial[t.Class] = true
	for _, c := range t.Cases {
		b.markPartial(c)
	}
}

func canBePartial(root *screen.Node) bool {
	for n := range root.All() {
		if n.Optional {
			return true
		}
	}
	return false
}

func orNull(s schema) schema {
	switch null := jsonschema.Of("null"); {
	// openapi-generator overlooks a null in the list of types of an object with any members.
	case s.Ref != "" || s.Others != nil:
		return schema{AnyOf: []schema{s, null}}
	case s.Type != nil:
		s.Type = slices.Concat(s.Type, null.Type)
	}
	return s
}
