// Package screen is the compiled form of an endpoint: a tree whose nodes say what
// they fetch, what they show and what of the request they read. The config builds
// it once; the composer, ?fields= and the OpenAPI document all work from it.
package screen

import (
	"iter"
	"slices"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// Kind is what a node shows of each value that it reaches.
type Kind uint8

const (
	// Whole is the value itself.
	Whole Kind = iota
	// Object is the node's Fields.
	Object
	// ClientLink is the façade's URL for the link at Link.
	ClientLink
	// PageLink is this endpoint's URL for the page that the link at Link leads to.
	PageLink
	// PageURL is this endpoint's URL with the node's Parameters.
	PageURL
	// Computed is the value of Expr.
	Computed
	// Switch is what one of the node's Cases shows.
	Switch
)

// Cardinality is how many values a node gives.
type Cardinality uint8

const (
	// One is a single value.
	One Cardinality = iota
	// List is an array.
	List
	// OneOrList is an array where the data has one, and else a single value.
	OneOrList
)

// Node makes one value of a page. It fetches, steps in, cuts and shows, in that
// order. Once complete it never changes.
type Node struct {
	// ID is unique in the process, so it can name what is cached for the node.
	ID     uint64
	Name   string
	Parent *Node
	Source *Source
	// Label is Name as a JSON member starts: quoted, with its colon.
	Label []byte

	Kind        Kind
	Cardinality Cardinality
	// Type is the JSON type of one value, or "" if the config does not say.
	Type        string
	Description string
	// Inputs is all that the node and those below it read of the request.
	Inputs []Input
	// Depth counts the documents that lead to the one in which the node starts.
	Depth int
	// NeedsPage is set unless the node's value follows from that document alone.
	NeedsPage bool
	// Personal is as in a Formula, for all that the node shows.
	Personal []int

	When *Formula
	// Fetch is nil for a node that reads the current document.
	Fetch *Fetch
	Vars  []Var
	At    Path
	Find  []Match
	Limit int
	// Next leads to the next page of a list. A Fetch may have NextVars in its place.
	Next Path
	// Order filters and sorts the node's list. It is worked out on the values of
	// the node whose OrderedBy it is: this one, or its Element.
	Order, OrderedBy *Order

	Optional, Many, Merge, Required bool
	// Default is JSON that replaces null, or nil.
	Default []byte

	// Lets are the node's own. Visible are those that its templates may name, and
	// FindLets those that its Find does.
	Lets, Visible, FindLets []*Let
	// Eager are its own lets that it is sure to read, and Needs the outer ones.
	Eager, Needs []*Let
	// NeedsIfShown are the outer ones that it is sure to read once its When holds.
	NeedsIfShown []*Let

	Fields []*Node
	// Shape names the entry of the config's shapes that gave Fields, if one did.
	Shape string
	// Element is the only field, if it is a merged fetch: each element of a list is then its value.
	Element *Node
	Expr    *Formula
	// Parameters are those that a PageURL sets.
	Parameters []NamedFormula

	// The value at Switch names one of Cases, or else it is Else, which may be nil.
	Switch Path
	Cases  []*Node
	Else   *Node
	// IsCase is set on those nodes. Discriminator is then the name of a first
	// member that holds the node's Name, or "", and Tag is that member as JSON.
	IsCase        bool
	Discriminator string
	Tag           []byte

	// Link and Rel are where a ClientLink or a PageLink finds its link.
	Link Path
	Rel  string

	// Pick is the members that a client chose from a value that is shown whole.
	Pick Selection
	// Narrowed is the bytes that a client's choice added in this node and below it.
	Narrowed int
}

var lastID atomic.Uint64

// NewNode returns an empty node below parent, which is nil for an endpoint's own.
func NewNode(name string, parent *Node) *Node {
	return &Node{ID: lastID.Add(1), Name: name, Parent: parent, Label: Label(name)}
}

// Label returns how a JSON member of that name starts.
func Label(name string) []byte { return append(gjson.AppendJSONString(nil, name), ':') }

// Complete works out what follows from the node's keys. Its children must be complete.
func (n *Node) Complete() {
	if len(n.Fields) == 1 && n.Fields[0].Merge && n.Fields[0].Fetch != nil {
		n.Element = n.Fields[0]
	}
	// Without a list of its own, an array is the type of the one value that is shown.
	array := n.Type == "array" && (n.Kind == Whole || n.Kind == ClientLink || n.Selects() && (n.Kind == Object || n.Kind == Switch))
	switch {
	case n.Many || n.Paged() || n.Order != nil || array:
		n.Cardinality = List
	case n.Limit > 0 || n.Type == "" && (n.Follows() || n.Batch() != nil || n.Kind == ClientLink || n.At != "" && n.Find == nil):
		n.Cardinality = OneOrList
	}
	if array {
		n.Type = ""
	}
	n.NeedsPage = n.NeedsPage || n.Fetch != nil || n.Next != "" || n.Optional || n.Kind == PageLink || n.Kind == PageURL
	if n.Expr != nil {
		n.Personal = n.Expr.Personal
	}
	for _, child := range n.children() {
		n.Reads(child.Inputs...)
		n.NeedsPage = n.NeedsPage || child.NeedsPage
		n.Personal = slices.Compact(slices.Sorted(slices.Values(slices.Concat(n.Personal, child.Personal))))
	}
	n.findNeeds()
}

// Branches returns Cases, and then Else if there is one.
func (n *Node) Branches() []*Node {
	if n.Else == nil {
		return n.Cases
	}
	return append(slices.Clip(n.Cases), n.Else)
}

func (n *Node) children() []*Node {
	children := slices.Concat(n.Fields, n.Branches())
	for _, let := range n.Lets {
		children = append(children, let.Node)
	}
	return children
}

// Paged reports whether the node joins several pages into one list.
func (n *Node) Paged() bool { return n.Next != "" || n.Fetch != nil && n.Fetch.NextVars != nil }

// Leaves reports whether an element leaves its list when this node has no value for it.
func (n *Node) Leaves() bool { return n.Optional || n.Kind == Switch || n.IsCase }

// Checks reports whether the node's finished value is looked at again: for a
// default, a type, or a failure that its fetch alone would not absorb.
func (n *Node) Checks() bool {
	return n.Default != nil || n.Required || n.Optional && (n.Fetch == nil || n.Order != nil)
}

// Selects reports whether the node moves to another value before it shows one.
func (n *Node) Selects() bool { return n.Fetch != nil || n.At != "" }

// Follows reports whether the node fetches a link.
func (n *Node) Follows() bool { return n.Fetch != nil && n.Fetch.Follow != "" }

// Batch returns how the node looks up many ids at once, or nil.
func (n *Node) Batch() *Batch {
	if n.Fetch == nil {
		return nil
	}
	return n.Fetch.Batch
}

// PagesLinks reports whether Next pages the document that holds the node's
// links, and not the one that they lead to.
func (n *Node) PagesLinks() bool { return n.Follows() && n.At == "" && n.Next != "" }

// Var returns the path of one of the node's own variables, or "".
func (n *Node) Var(name string) Path {
	if i := slices.IndexFunc(n.Vars, func(v Var) bool { return v.Name == name }); i >= 0 {
		return n.Vars[i].Path
	}
	return ""
}

// Within reports whether the node or one above it passes test.
func (n *Node) Within(test func(*Node) bool) bool {
	for ; n != nil; n = n.Parent {
		if test(n) {
			return true
		}
	}
	return false
}

// Shielded reports whether the page survives the node's failure.
func (n *Node) Shielded() bool { return n.Within(func(n *Node) bool { return n.Optional }) }

// Location returns the output names that lead to the node.
func (n *Node) Location() (names []string) {
	for ; n.Parent != nil; n = n.Parent {
		if !n.Merge && !n.IsCase {
			names = append(names, n.Name)
		}
	}
	slices.Reverse(names)
	return names
}

// Members returns the nodes that give the members of n's object, merged ones included.
func (n *Node) Members() (members []*Node) {
	for _, field := range n.Fields {
		if field.Merge {
			members = append(members, field.Members()...)
		} else {
			members = append(members, field)
		}
	}
	return members
}

// MemberNames returns the names of Members.
func (n *Node) MemberNames() (names []string) {
	for _, member := range n.Members() {
		names = append(names, member.Name)
	}
	return names
}

// MergedWhole returns the nodes that splice into n names that only their documents know.
func (n *Node) MergedWhole() (whole []*Node) {
	for _, field := range n.Fields {
		if field.Merge && field.Kind != Object {
			whole = append(whole, field)
		} else if field.Merge {
			whole = append(whole, field.MergedWhole()...)
		}
	}
	return whole
}

// All yields n and every node below it, lets included, or nothing if n is nil.
func (n *Node) All() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for queue := []*Node{n}; n != nil && len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			queue = append(queue, queue[0].children()...)
		}
	}
}
