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
	// Label is Name as a JSON member starts: quoted, with its colon.
	Label []byte

	Kind        Kind
	Cardinality Cardinality
	// Type is the JSON type of one value, or "" if the config does not say.
	Type        string
	Description string
	// Inputs is all that the node and those below it read of the request.
	Inputs []Input

	// Fetch is nil for a node that reads the current document.
	Fetch *Fetch
	Vars  []Var
	At    Path
	Find  []Match
	Limit int
	Next  Path

	Optional, Many, Merge bool

	Fields []*Node
	// Element is the only field, if it is a merged fetch: each element of a list is then its value.
	Element *Node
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
	switch {
	case n.Many || n.Next != "" || n.Type == "array" && n.Kind != PageLink && (n.Selects() || n.Kind != Object):
		n.Cardinality = List
	case n.Limit > 0 || n.Type == "" && (n.Follows() || n.Batch() != nil || n.Kind == ClientLink || n.At != "" && n.Find == nil):
		n.Cardinality = OneOrList
	}
	if n.Type == "array" {
		n.Type = ""
	}
	for _, field := range n.Fields {
		n.Reads(field.Inputs...)
	}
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
		if !n.Merge {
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
		if field.Merge && field.Kind == Whole {
			whole = append(whole, field)
		} else if field.Merge {
			whole = append(whole, field.MergedWhole()...)
		}
	}
	return whole
}

// All yields n and every node below it, or nothing if n is nil.
func (n *Node) All() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for queue := []*Node{n}; n != nil && len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			queue = append(queue, queue[0].Fields...)
		}
	}
}
