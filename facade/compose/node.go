package compose

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// view is how a node reads a document that it fetched.
type view uint8

const (
	// whole is the node's entire value.
	whole view = iota
	// item is one element of an array of links.
	item
	// more is a further page of a list.
	more
)

// node is a config.Node with all that can be worked out in advance.
type node struct {
	config.Node
	name string
	// label is the name as JSON, with its colon.
	label  []byte
	fields []*node
	parent *node
	// picks is set if fields are a client's choice from a value that was shown whole.
	picks bool
	// narrowing is the size of this node and those below it, if a client's choice made them.
	narrowing int

	upstream *upstreams.Upstream
	pattern  *uri.Pattern
	batch    *upstreams.Batch

	// spaces hold its projections, by view.
	spaces [3]cache.Space
	// scoped is set once a projection has read a variable of the request. From
	// then on they are kept apart for each set of variables.
	scoped *atomic.Bool
}

func (c *Composer) compile(definition *config.Node, name string, parent *node) *node {
	n := newNode(*definition, name, parent)
	if n.Get != nil {
		n.upstream = c.set.Named(n.Get.Upstream)
		n.pattern, _ = n.Get.Template.Pattern() // no link leads to a template too rich to match
	}
	if n.Batch != nil {
		n.batch = &upstreams.Batch{Variable: n.Batch.Var, At: strings.TrimPrefix(string(n.At), config.RootPrefix), Key: string(n.Batch.Key), Max: n.Batch.Max}
		if n.At == "" {
			n.batch.At = "@this"
		}
		if n.Batch.Resource != nil {
			n.batch.Resource = n.Batch.Resource.Template
		}
	}
	for i := range n.Fields {
		n.fields = append(n.fields, c.compile(&n.Fields[i].Value, n.Fields[i].Name, n))
	}
	return n
}

func newNode(definition config.Node, name string, parent *node) *node {
	n := &node{Node: definition, name: name, parent: parent, label: append(gjson.AppendJSONString(nil, name), ':'), scoped: new(atomic.Bool)}
	for v := range n.spaces {
		n.spaces[v] = cache.NewSpace()
	}
	return n
}

// within reports whether the node or one above it passes test.
func (n *node) within(test func(*node) bool) bool {
	for ; n != nil; n = n.parent {
		if test(n) {
			return true
		}
	}
	return false
}

// shielded reports whether the page survives the node's failure.
func (n *node) shielded() bool { return n.within(func(n *node) bool { return n.Optional }) }

// path returns the output names that lead to the node.
func (n *node) path() (names []string) {
	for ; n.parent != nil; n = n.parent {
		if !n.Merge {
			names = append(names, n.name)
		}
	}
	slices.Reverse(names)
	return names
}

// pagesLinks reports whether next pages the document that holds the node's
// links, and not the one that they lead to.
func (n *node) pagesLinks() bool { return n.Follow != "" && n.At == "" && n.Next != "" }

// nulls appends the node's output names, each with null, and a comma before each.
func (n *node) nulls(out []byte) []byte {
	for _, field := range n.fields {
		if field.Merge {
			out = field.nulls(out)
		} else {
			out = append(append(append(out, ','), field.label...), "null"...)
		}
	}
	return out
}
