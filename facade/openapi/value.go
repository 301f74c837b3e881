package openapi

// These functions say what package compose can write for a node, whatever the
// upstreams answer. The config alone often cannot tell an array from one
// object, and then both are allowed, unless a type hint or many settles it.

import (
	"slices"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/jsonschema"
	"github.com/portico-bff/portico/facade/screen"
)

// describer describes the page of one endpoint.
type describer struct {
	*builder
	endpoint *config.Endpoint
}

// value returns the schema of all that n can give. Its object, if it has
// fields, becomes a component called name.
func (s describer) value(n *screen.Node, name string) schema {
	one := s.leaf(n, name)
	element := orNull(one)
	// Each of an array of links can lead to an array of its own.
	if n.Follows() && n.At != "" && n.Type == "" && (n.Fields != nil || n.Next != "") {
		element = anyOf(one, jsonschema.ArrayOf(element), null)
	}
	several := jsonschema.ArrayOf(element)

	var result schema
	switch {
	case n.Many:
		result = several
	case n.Fields != nil && !n.Selects():
		result = one
	case n.Cardinality == screen.List:
		result = orNull(several)
	case n.Cardinality == screen.OneOrList && !allowsAnything(one):
		result = anyOf(one, several, null)
	default:
		result = orNull(one)
	}
	return result.Saying(n.Description)
}

// leaf returns the schema of one value of n: the whole of it, or an element.
func (s describer) leaf(n *screen.Node, name string) schema {
	switch {
	case n.Kind == screen.ClientLink || n.Kind == screen.PageLink:
		return schema{Type: text.Type, Format: "uri-reference"}
	case n.Fields != nil:
		return s.object(n, name)
	case n.Type != "":
		return jsonschema.Of(n.Type)
	}
	return schema{}
}

func (s describer) object(n *screen.Node, name string) schema {
	name = s.unique(name)
	result := jsonschema.Of("object")
	s.members(&result, n, name, false)
	// ?fields= can leave any of them out.
	if !s.endpoint.Narrowable() {
		result.Required = n.MemberNames()
	}
	if n == s.endpoint.Root && canBePartial(n) {
		result.Properties.Add("_errors", jsonschema.ArrayOf(s.partError()).Saying("The optional parts that failed. Only a partial page has it."))
	}
	return s.named(name, result)
}

// members adds n's fields to result. A merged node that finds nothing gives null for each of its own.
func (s describer) members(result *schema, n *screen.Node, name string, mayBeMissing bool) {
	for _, field := range n.Fields {
		switch {
		case field.Merge && field.Fields == nil:
			result.Others = new(true)
		case field.Merge:
			s.members(result, field, name, mayBeMissing || field.Selects())
		default:
			value := s.value(field, name+camel(field.Name))
			if mayBeMissing {
				value = orNull(value)
			}
			result.Properties.Add(field.Name, value)
		}
	}
}

func (b *builder) partError() schema {
	return b.named("PartError", object(
		member{"pointer", text.Saying("Where the part would have been, as a JSON Pointer."), always},
		member{"upstream", text.Saying("The name of the service that failed."), always},
		member{"status", integer, always},
	))
}

func canBePartial(root *screen.Node) bool {
	for n := range root.All() {
		if n.Optional {
			return true
		}
	}
	return false
}

var null = jsonschema.Of("null")

func anyOf(options ...schema) schema {
	if slices.ContainsFunc(options, allowsAnything) {
		return schema{}
	}
	return schema{AnyOf: options}
}

func allowsAnything(s schema) bool { return s.Ref == "" && s.Type == nil && s.AnyOf == nil }

// orNull relies on each anyOf here having null already.
func orNull(s schema) schema {
	switch {
	case s.Ref != "":
		return anyOf(schema{Ref: s.Ref}, null).Saying(s.Description)
	case s.Type != nil && !slices.Contains(s.Type, "null"):
		s.Type = slices.Concat(s.Type, null.Type)
	}
	return s
}
