package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/screen"
)

// nodePlace is where a node stands.
type nodePlace struct {
	name   string
	parent *screen.Node
	// document is set if there is a current document to read.
	document bool
}

// compile checks the node, and returns its tree.
func (n *Node) compile(k *checker, e *Endpoint, place nodePlace) *screen.Node {
	reads := n.Copy != "" || n.Follow != "" || n.Link != "" || n.Page != "" || len(n.Vars) > 0 || n.At != "" && n.Get == nil
	if reads && !place.document {
		k.add(n.line(""), "there is no document to read here; put a get on this endpoint or around this node")
	}
	c := screen.NewNode(place.name, place.parent)
	if n.Copy != "" {
		c.At = screen.Path(n.Copy)
		return c
	}
	n.checkCombination(k, place)
	c.Type, c.Description = string(n.Type), n.Description
	c.At, c.Limit, c.Next = screen.Path(n.At), n.Limit, screen.Path(n.Next)
	c.Optional, c.Many, c.Merge = n.Optional, n.Many, n.Merge
	n.compileFetch(k, e, c, place)
	switch {
	case n.Link != "":
		c.Kind, c.Link = screen.ClientLink, screen.Path(n.Link)
	case n.Page != "":
		c.Kind, c.Link, c.Rel = screen.PageLink, screen.Path(n.Page), n.relation(place.name)
	case n.Fields != nil:
		c.Kind = screen.Object
		for i := range n.Fields {
			field := &n.Fields[i]
			c.Fields = append(c.Fields, field.Value.compile(k, e, nodePlace{field.Name, c, place.document || n.Get != nil}))
		}
		n.checkMembers(k, c)
	}
	c.Complete()
	return c
}

// relation returns the page that a page node of that name links to.
func (n *Node) relation(name string) string {
	if name = strings.TrimSuffix(strings.ToLower(name), "ious"); slices.Contains([]string{"first", "prev", "last"}, name) {
		return cmp.Or(n.Rel, name)
	}
	return cmp.Or(n.Rel, "next")
}

func (n *Node) checkMembers(k *checker, c *screen.Node) {
	if whole := c.MergedWhole(); len(whole) > 1 {
		line := n.line("fields")
		if i := slices.Index(c.Fields, whole[1]); i >= 0 {
			line = n.Fields[i].Line
		}
		k.add(line, "%s and %s are both merged whole, so a name could appear twice; give one of them fields", whole[0].Name, whole[1].Name)
	}
	names := slices.Sorted(slices.Values(c.MemberNames()))
	for i, name := range names {
		if i > 0 && name == names[i-1] {
			k.add(n.line("fields"), "after merging, %q appears twice; rename one", name)
		}
		if name == "_errors" && c.Parent == nil {
			k.add(n.line("fields"), "_errors is where a partial page lists its failures; rename the field")
		}
	}
}
