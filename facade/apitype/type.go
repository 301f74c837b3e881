// Package apitype works out the type of what an endpoint gives: from its compiled
// tree, and where that is silent, from sample pages. The OpenAPI document is
// written from these types, and two configs are compared by them.
package apitype

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
)

// Kind is a JSON type as JSON Schema names it, or else Open or Union.
type Kind string

// The kinds.
const (
	// Open is any value, since nothing tells which.
	Open    Kind = "open"
	String  Kind = "string"
	Integer Kind = "integer"
	Number  Kind = "number"
	Boolean Kind = "boolean"
	Object  Kind = "object"
	Array   Kind = "array"
	// Union is one of several objects.
	Union Kind = "union"
)

// Type is all that a value can be.
type Type struct {
	Kind     Kind
	Nullable bool
	// URL is set on a string that is a link.
	URL         bool
	Description string

	// Items is the type of an Array's elements. On an Open type it is that of one
	// value, if all that is unknown is whether there is one or a list of them.
	Items *Type

	// Members of a Union are those of all its Cases.
	Members []Member
	// More is set on an Object that also has members that only its data knows.
	More bool
	// Class is equal for objects, or for unions, that are one type. Name is what to call it.
	Class Class
	Name  string

	Cases []*Type
	// Discriminator is the member that names a Union's case. On that case, Case is its value.
	Discriminator, Case string
	// Conditional is set on a case whose when reads the request, and so can keep it from some apps.
	Conditional bool

	// Gap is why the type is Open, if a change to the config would help.
	Gap *Gap
}

// Class is a shape, or else the node that gives the object. An object of unknown members has none.
type Class struct {
	Shape  string
	Source *screen.Source
	// Path leads to an object inside a value that the node shows whole.
	Path string
}

// Member is a name in an object.
type Member struct {
	Name string
	Type Type
	// Always is set if the name is written even when its value is null.
	Always bool
}

// Gap is a node whose type is open, and what to add to it.
type Gap struct {
	Node   *screen.Node
	Advice string
}

func (g Gap) String() string { return g.Node.Source.String() + ": " + g.Node.Field() + " " + g.Advice }

// Member returns the member with that name, or nil.
func (t *Type) Member(name string) *Member {
	if i := slices.IndexFunc(t.Members, func(m Member) bool { return m.Name == name }); i >= 0 {
		return &t.Members[i]
	}
	return nil
}

// Gaps calls found for each gap in the type.
func (t *Type) Gaps(found func(Gap)) {
	if t.Gap != nil {
		found(*t.Gap)
	}
	if t.Items != nil {
		t.Items.Gaps(found)
	}
	for _, c := range t.Cases {
		c.Gaps(found)
	}
	for i := range t.Members {
		if t.Kind == Object {
			t.Members[i].Type.Gaps(found)
		}
	}
}

// admits reports whether a value is of the type.
func (t *Type) admits(value gjson.Result) bool {
	kind := kindOf(value)
	switch {
	case value.Type == gjson.Null:
		return t.Nullable
	case t.Kind == Open:
		return true
	case t.Kind == Union:
		return slices.ContainsFunc(t.Cases, func(c *Type) bool { return c.admits(value) })
	case t.Kind == Integer:
		return kind == Number && value.Num == float64(value.Int())
	case t.Kind != kind:
		return false
	case kind == Array:
		return !slices.ContainsFunc(value.Array(), func(element gjson.Result) bool { return !t.Items.admits(element) })
	}
	members := value.Map()
	return (t.Discriminator == "" || members[t.Discriminator].Str == t.Case) && !slices.ContainsFunc(t.Members, func(m Member) bool {
		member, present := members[m.Name]
		return present && !m.Type.admits(member) || !present && m.Always
	})
}

// kindOf says Number for every number: that one price is whole says nothing of the next.
func kindOf(value gjson.Result) Kind {
	switch {
	case value.IsObject():
		return Object
	case value.IsArray():
		return Array
	case value.IsBool():
		return Boolean
	case value.Type == gjson.Number:
		return Number
	}
	return String
}

// either returns the narrowest type, short of a Union, that has all the values of a and of b.
func either(a, b Type) Type {
	result := a
	switch {
	case a.Kind == Integer && b.Kind == Number || a.Kind == Number && b.Kind == Integer:
		result.Kind = Number
	case a.Kind != b.Kind || a.Kind == Open || a.Class != b.Class || a.Case != b.Case:
		result = Type{Kind: Open}
	case a.Kind == Array:
		result.Items = new(either(*a.Items, *b.Items))
	}
	result.Nullable, result.URL = a.Nullable || b.Nullable, a.URL && b.URL
	return result
}

// pool returns the members of several objects as those of one.
func pool(objects []*Type) (members []Member) {
	all := Type{}
	for _, object := range objects {
		for _, m := range object.Members {
			if known := all.Member(m.Name); known != nil {
				known.Type = either(known.Type, m.Type)
			} else {
				all.Members = append(all.Members, m)
			}
		}
	}
	for _, m := range all.Members {
		for _, object := range objects {
			own := object.Member(m.Name)
			if m.Always = m.Always && own != nil && own.Always; own == nil && object.More {
				m.Type = Type{Kind: Open, Nullable: true}
			}
		}
		members = append(members, m)
	}
	return members
}
