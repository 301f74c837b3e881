package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
)

// maxNodes bounds a config with its shapes written out, which can multiply a small one.
const maxNodes = 500_000

// nodePlace is where a node stands.
type nodePlace struct {
	name   string
	parent *screen.Node
	// field is set if the node is one of its parent's fields.
	field bool
	// document is set if there is a current document to read, and depth counts those that lead to it.
	document bool
	depth    int
	// lets are those in scope, the innermost last, and shapes those being written out.
	lets   []*letEntry
	shapes []string
}

// compile checks the node, and returns its tree.
func (n *Node) compile(k *checker, e *Endpoint, place nodePlace) *screen.Node {
	c := screen.NewNode(place.name, place.parent)
	if n.origin == nil {
		n.origin = &screen.Source{Name: place.name}
		n.origin.File, n.origin.Line = k.files.locate(n.line(""))
	}
	c.Source, c.Depth = n.origin, place.depth
	if k.config.nodes++; k.config.nodes > maxNodes {
		k.add(e.line(""), "with its shapes written out, the config has more than %d nodes", maxNodes)
		return c
	}
	reads := n.Copy != "" || n.Follow != "" || n.Link != "" || n.Page != nil && n.Page.Link != "" || slices.ContainsFunc(n.Vars, readsDocument) ||
		n.place() == nil && (n.At != "" || n.Switch != "")
	if reads && !place.document {
		k.add(n.line(""), "there is no document to read here; put a get on this endpoint or around this node")
	}
	if n.Copy != "" {
		c.At = screen.Path(n.Copy)
		return c
	}
	n.checkCombination(k, place)
	c.Type, c.Description, c.Default = string(n.Type), n.Description, n.Default
	c.At, c.Limit = screen.Path(n.At), n.Limit
	c.Optional, c.Many, c.Merge, c.Required = n.Optional, n.Many, n.Merge, n.Required

	s := site{k, e, c, place}
	c.When = s.formula(n.When, n.line("when"))
	n.compileFetch(s)
	// A later page is another document, so outer lets are not at hand in it.
	if s.parent, s.field = c, false; n.fetches() || n.Next != nil {
		s.document, s.depth = true, s.depth+1
	}
	n.compileNext(s)
	s.addLets(n.Let)
	n.compileContent(s)
	n.compileOrder(s)
	c.Complete()
	if problem := c.Mismatch(c.Default); c.Default != nil && problem != "" {
		k.add(n.line("default"), "default %s", problem)
	}
	return c
}

// readsDocument is false for a constant, such as "!0".
func readsDocument(v Named[Path]) bool { return !strings.HasPrefix(string(v.Value), "!") }

// compileContent gives the node what it shows.
func (n *Node) compileContent(s site) {
	c := s.node
	switch {
	case n.Link != "":
		c.Kind, c.Link = screen.ClientLink, screen.Path(n.Link)
	case n.Page != nil && n.Page.Vars == nil:
		c.Kind, c.Link, c.Rel = screen.PageLink, screen.Path(n.Page.Link), n.relation(c.Name)
	case n.Page != nil:
		c.Kind = screen.PageURL
		for _, v := range n.Page.Vars {
			s.endpoint.wantParameter(v.Line, v.Name)
			c.Parameters = append(c.Parameters, screen.NamedFormula{Name: v.Name, Formula: s.formula(&v.Value, v.Line)})
		}
	case n.Expr != nil:
		c.Kind, c.Expr = screen.Computed, s.formula(n.Expr, n.line("expr"))
	case n.Switch != "":
		n.compileSwitch(s)
	case n.Shape != "" || n.Fields != nil:
		c.Kind, c.Shape = screen.Object, n.Shape
		fields := n.Fields
		if n.Shape != "" {
			fields = s.shape(n.Shape, n.line("shape"))
			s.shapes = append(slices.Clip(s.shapes), n.Shape)
		}
		for i := range fields {
			s.name, s.field = fields[i].Name, true
			c.Fields = append(c.Fields, fields[i].Value.compile(s.checker, s.endpoint, s.nodePlace))
		}
		n.checkMembers(s.checker, c, fields)
	}
}

// shape returns the fields that a name stands for.
func (s site) shape(name string, line int) Ordered[Node] {
	fields := s.config.Shapes.Get(name)
	switch {
	case len(s.config.Shapes) == 0:
		s.add(line, "there is no shape %q; define it under a top-level shapes", name)
	case fields == nil:
		s.add(line, "there is no shape %q; %s", name, suggest(name, s.config.Shapes.Names()))
	case slices.Contains(s.shapes, name):
		s.add(line, "the shape %s holds itself (%s → %[1]s); give the inner one a shape that ends", name, strings.Join(s.shapes[slices.Index(s.shapes, name):], " → "))
	default:
		return *fields
	}
	return nil
}

func (n *Node) compileSwitch(s site) {
	c := s.node
	c.Kind, c.Switch = screen.Switch, screen.Path(n.Switch)
	branch := func(name string, line int, node *Node) *screen.Node {
		s.name = name
		b := node.compile(s.checker, s.endpoint, s.nodePlace)
		if b.IsCase = true; n.Discriminator == "" {
			return b
		}
		b.Discriminator, b.Tag = n.Discriminator, expr.Text(name).AppendJSON(screen.Label(n.Discriminator))
		if b.Kind != screen.Object && b.Kind != screen.Whole || b.Cardinality == screen.List || b.Default != nil {
			s.add(line, "beside discriminator, a case must be one object, with no default")
		}
		if slices.Contains(b.MemberNames(), n.Discriminator) {
			s.add(line, "this case has a field %q, which discriminator adds; rename one", n.Discriminator)
		}
		return b
	}
	for i := range n.Cases {
		c.Cases = append(c.Cases, branch(n.Cases[i].Name, n.Cases[i].Line, &n.Cases[i].Value))
	}
	if n.Else != nil {
		c.Else = branch("else", n.line("else"), n.Else)
	}
}

// compileOrder needs the node's fields: if they are one merged fetch, the elements are its documents.
func (n *Node) compileOrder(s site) {
	if n.Where == nil && n.Sort == nil {
		return
	}
	c, judged := s.node, s.node
	if len(c.Fields) == 1 && c.Fields[0].Merge && c.Fields[0].Fetch != nil && !c.Follows() && c.Batch() == nil {
		judged, s.depth = c.Fields[0], s.depth+1
	}
	c.Order = &screen.Order{Where: s.formula(n.Where, n.line("where")), Sort: s.formula(n.Sort, n.line("sort")), Descending: n.Descending}
	judged.OrderedBy = c.Order
}

var shapeName = regexp.MustCompile(`^[A-Za-z]\w{0,63}$`)

func (c *Config) checkShapes(k *checker) {
	for _, shape := range c.Shapes {
		if !shapeName.MatchString(shape.Name) {
			k.add(shape.Line, "a shape's name becomes a class, so %q may hold only letters, digits and _, and starts with a letter", shape.Name)
		}
		if len(shape.Value) == 0 {
			k.add(shape.Line, "the shape %s has no fields", shape.Name)
		}
	}
}

// relation returns the page that a page node of that name links to.
func (n *Node) relation(name string) string {
	if name = strings.TrimSuffix(strings.ToLower(name), "ious"); slices.Contains([]string{"first", "prev", "last"}, name) {
		return cmp.Or(n.Rel, name)
	}
	return cmp.Or(n.Rel, "next")
}

func (n *Node) checkMembers(k *checker, c *screen.Node, fields Ordered[Node]) {
	for i, field := range c.Fields {
		if field.Merge && field.Kind == screen.Switch && len(fields) > 1 {
			k.add(fields[i].Line, "a merged switch gives different names for each case, so it must be the only field")
		}
	}
	if whole := c.MergedWhole(); len(whole) > 1 {
		line := n.line("fields")
		if i := slices.Index(c.Fields, whole[1]); i >= 0 {
			line = fields[i].Line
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
