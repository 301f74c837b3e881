package openapi

// These functions say what package compose can write for a node, whatever the
// upstreams answer. The config alone often cannot tell an array from one
// object, and then both are allowed, unless a type hint or many settles it.

import (
	"iter"
	"slices"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/jsonschema"
)

// shaper describes the page of one endpoint.
type shaper struct {
	*builder
	endpoint *config.Endpoint
}

// value returns the schema of all that n can give. Its object, if it has
// fields, becomes a component called name.
func (s shaper) value(n *config.Node, name string) schema {
	one := s.leaf(n, name)
	element := orNull(one)
	// Each of an array of links can lead to an array of its own.
	if n.Follow != "" && n.At != "" && n.Type == "" && (n.Fields != nil || n.Next != "") {
		element = anyOf(one, jsonschema.ArrayOf(element), null)
	}
	several := jsonschema.ArrayOf(element)

	var shape schema
	switch {
	case n.Many:
		shape = several
	case n.Fields != nil && !selects(n):
		shape = one
	case n.Next != "" || n.Type == "array" && n.Page == "":
		shape = orNull(several)
	case dependsOnData(n) && !allowsAnything(one):
		shape = anyOf(one, several, null)
	default:
		shape = orNull(one)
	}
	return shape.Saying(n.Description)
}

func selects(n *config.Node) bool { return n.Fetches() || n.At != "" }

// dependsOnData reports whether n gives an array if it meets one, and else a single value.
func dependsOnData(n *config.Node) bool {
	if n.Limit > 0 {
		return true
	}
	return n.Type == "" && (n.Follow != "" || n.Link != "" || n.Batch != nil || n.At != "" && n.Find == nil)
}

// leaf returns the schema of one value of n: the whole of it, or an element.
func (s shaper) leaf(n *config.Node, name string) schema {
	switch {
	case n.Link != "" || n.Page != "":
		return schema{Type: text.Type, Format: "uri-reference"}
	case n.Fields != nil:
		return s.object(n, name)
	case n.Type != "" && n.Type != "array":
		return jsonschema.Of(string(n.Type))
	}
	return schema{}
}

func (s shaper) object(n *config.Node, name string) schema {
	name = s.unique(name)
	shape := jsonschema.Of("object")
	s.members(&shape, n, name, false)
	// ?fields= can leave any of them out.
	if !s.endpoint.Narrowable() {
		shape.Required = n.OutputNames()
	}
	if n == &s.endpoint.Node && canBePartial(n) {
		shape.Properties.Add("_errors", jsonschema.ArrayOf(s.partError()).Saying("The optional parts that failed. Only a partial page has it."))
	}
	return s.named(name, shape)
}

// members adds n's fields to shape. A merged node that finds nothing gives null for each of its own.
func (s shaper) members(shape *schema, n *config.Node, name string, mayBeMissing bool) {
	for i := range n.Fields {
		switch field := &n.Fields[i]; {
		case field.Value.Merge && field.Value.Fields == nil:
			shape.Others = new(true)
		case field.Value.Merge:
			s.members(shape, &field.Value, name, mayBeMissing || selects(&field.Value))
		default:
			value := s.value(&field.Value, name+camel(field.Name))
			if mayBeMissing {
				value = orNull(value)
			}
			shape.Properties.Add(field.Name, value)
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

// nodes yields n and every node below it.
func nodes(n *config.Node) iter.Seq[*config.Node] {
	return func(yield func(*config.Node) bool) {
		for queue := []*config.Node{n}; len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			for i := range queue[0].Fields {
				queue = append(queue, &queue[0].Fields[i].Value)
			}
		}
	}
}

func canBePartial(root *config.Node) bool {
	for n := range nodes(root) {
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
