package apitype

// These functions say what package compose can write for a node, whatever the
// upstreams answer, so long as the data does not contradict a `type` or the samples.

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
)

const (
	needsType     = "has no type; add type: string, integer, number, boolean or object, with many: true for a list"
	needsItemType = "is a list of no known type; write many: true, with type: string, integer, number, boolean or object"
	needsSamples  = "is a list of no known type; record a page that has it, and use --recordings"
	needsCount    = "may be one value or a list; add many: true, or type: "
	needsFlatList = "may be a list of lists, as the data decides; write many: true, with type: object"
	needsAlike    = "has cases of different types; give each case fields or a shape, and add discriminator"
	needsDefault  = "has a default that is not of its type; give the default every field"
)

// Of returns the type of the value of root. name is what to call it, and starts the names of the objects in it.
func Of(root *screen.Node, name string, samples Samples) Type { return samples.value(root, name) }

func open(n *screen.Node, advice string) Type { return Type{Kind: Open, Gap: &Gap{n, advice}} }

// value returns the type of all that n gives.
func (s Samples) value(n *screen.Node, name string) Type {
	seen := s[n.Source]
	var t Type
	switch {
	case n.Cardinality == screen.List || n.Cardinality == screen.OneOrList && seen.only(Array):
		t = Type{Kind: Array, Items: new(s.element(n, name, seen.inside()))}
	case n.Cardinality == screen.One || seen.never(Array):
		t = s.one(n, name, seen)
	default:
		t = undecided(n, s.one(n, name, nil))
	}
	t.Nullable, t.Description = nullable(n) || t.Nullable && !n.Many && !n.Required && n.Default == nil, n.Description
	if n.Default != nil && !t.admits(gjson.ParseBytes(n.Default)) {
		t = Type{Kind: Open, Nullable: t.Nullable, Description: t.Description, Gap: &Gap{n, needsDefault}}
	}
	return t
}

// undecided is the type of a node that gives one value or several, as the data decides.
// Generated clients cannot read "one or an array", so it is open.
func undecided(n *screen.Node, one Type) Type {
	t := open(n, needsCount+"object")
	switch {
	case one.Gap != nil && one.Gap.Node == n:
		return one
	case n.Limit > 0:
		t = open(n, "may be one value or a list; add many: true")
	case one.URL:
		t = open(n, needsCount+"string")
	}
	t.Items = &one
	return t
}

func nullable(n *screen.Node) bool {
	switch {
	case n.Default != nil || n.Many:
		return false
	case n.Required:
		return n.Optional // a list, which an optional failure leaves null
	}
	return n.Kind != screen.Object || n.Selects() || n.When != nil || n.Optional
}

// element returns the type of an element of n's list.
func (s Samples) element(n *screen.Node, name string, seen *sample) Type {
	t := s.one(n, name, seen)
	if n.Element != nil {
		// An element of an array in the document is the value of its one merged fetch.
		if own := s.value(n.Element, name); !n.Follows() && n.Batch() == nil || own.Kind != Object {
			t = own
		}
	}
	switch {
	case t.Gap != nil && t.Gap.Node == n && t.Gap.Advice == needsType:
		t.Gap.Advice = needsItemType
	case t.Kind != Open && mayNest(n) && !seen.never(Array):
		t = Type{Kind: Open, Items: new(t), Gap: &Gap{n, needsFlatList}}
	}
	// An element without a case leaves, so only a case can give null.
	t.Nullable = !n.Required && (n.Kind != screen.Switch || t.Nullable || t.Kind == Open)
	return t
}

// mayNest reports whether an element can be a list: each of several links may lead to one, and ids may come in lists.
func mayNest(n *screen.Node) bool {
	return n.Type == "" && (n.Follows() && n.At != "" && n.Find == nil || n.Batch() != nil && n.Var(n.Batch().Variable) != "")
}

// one returns the type of one value of n: the whole of it, or an element.
func (s Samples) one(n *screen.Node, name string, seen *sample) Type {
	switch n.Kind {
	case screen.ClientLink, screen.PageLink, screen.PageURL:
		return Type{Kind: String, URL: true}
	case screen.Object:
		return s.object(n, name)
	case screen.Switch:
		return s.union(n, name)
	}
	sampled, stated := seen.infer(name, Class{Source: n.Source}), Kind(n.Type)
	switch {
	case n.Discriminator != "":
		return Type{Kind: Object, More: true, Name: name, Class: Class{Source: n.Source}}
	case stated == "" && sampled.Kind == Open:
		return open(n, needsType)
	case stated == "" || stated == sampled.Kind:
		return sampled
	case stated == Array:
		return Type{Kind: Array, Items: &Type{Kind: Open, Nullable: true, Gap: &Gap{n, needsSamples}}}
	}
	return Type{Kind: stated, More: stated == Object}
}

func (s Samples) object(n *screen.Node, name string) Type {
	if only := n.Fields[0]; len(n.Fields) == 1 && n.Shape == "" && only.Merge && only.Shape != "" && !mayBeMissing(only) {
		return s.object(only, name)
	}
	t := Type{Kind: Object, Name: name, Class: Class{Source: n.Source}}
	if n.Shape != "" {
		t.Name, t.Class = n.Shape, Class{Shape: n.Shape}
	}
	s.addMembers(&t, n, t.Name, false)
	return t
}

// mayBeMissing reports whether a merged node can have no object to give.
func mayBeMissing(n *screen.Node) bool {
	return nullable(n) || n.Cardinality != screen.One || !n.Required && n.Selects()
}

// addMembers adds n's fields to t. A merged node that is missing gives null, or the default, for each of its own.
func (s Samples) addMembers(t *Type, n *screen.Node, name string, missing bool) {
	if n.Shape != "" {
		name = n.Shape
	}
	for _, field := range n.Fields {
		switch {
		case !field.Merge:
			value := s.value(field, name+Camel(field.Name))
			value.Nullable = value.Nullable || missing && field.Default == nil
			t.Members = append(t.Members, Member{field.Name, value, true})
		case field.Kind == screen.Object:
			s.addMembers(t, field, name, missing || mayBeMissing(field))
		case field.Kind == screen.Switch:
			s.addMergedCases(t, field, name)
		default:
			t.More = true
		}
	}
}

// addMergedCases adds the members of every case of a merged switch. With no case, there are none.
func (s Samples) addMergedCases(t *Type, n *screen.Node, name string) {
	cases := s.union(n, name)
	if cases.Kind != Object && cases.Kind != Union {
		t.More = true
		return
	}
	t.More = t.More || cases.More
	if cases.Discriminator != "" {
		t.Members = append(t.Members, Member{Name: cases.Discriminator, Type: Type{Kind: String}})
	}
	for _, m := range cases.Members {
		t.Members = append(t.Members, Member{Name: m.Name, Type: m.Type})
	}
}

// union is Nullable if a case can be a null in a list.
func (s Samples) union(n *screen.Node, name string) Type {
	t := Type{Kind: Union, Name: name, Class: Class{Source: n.Source}}
	for _, branch := range n.Branches() {
		c := s.value(branch, name+Camel(branch.Name))
		// A case that has no value leaves its list, so plain fields are never null there.
		t.Nullable = t.Nullable || c.Nullable && (branch.Kind != screen.Object || branch.Selects())
		if t.Discriminator = branch.Discriminator; t.Discriminator != "" {
			c.Discriminator, c.Case, c.Conditional = t.Discriminator, branch.Name, branch.When.NeedsPage()
		}
		if c.Nullable = false; c.Kind == Union {
			t.Cases = append(t.Cases, c.Cases...)
		} else {
			t.Cases = append(t.Cases, &c)
		}
	}
	common := *t.Cases[0]
	for _, c := range t.Cases[1:] {
		common = either(common, *c)
	}
	switch {
	case common.Kind != Open && t.Discriminator == "":
		common.Nullable = t.Nullable
		return common
	case !slices.ContainsFunc(t.Cases, func(c *Type) bool { return c.Kind != Object }):
		t.Members, t.More = pool(t.Cases), slices.ContainsFunc(t.Cases, func(c *Type) bool { return c.More })
	case slices.ContainsFunc(t.Cases, func(c *Type) bool { return c.Kind == Open }):
		t.Kind = Open // that case has its own advice
	default:
		t.Kind, t.Gap = Open, &Gap{n, needsAlike}
	}
	return t
}
