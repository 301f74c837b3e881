package config

import (
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/uri"
)

// compileFetch gives the node what it fetches and finds, and the variables that those use.
func (n *Node) compileFetch(s site) {
	k, e, c := s.checker, s.endpoint, s.node
	for _, v := range n.Vars {
		c.Vars = append(c.Vars, screen.Var{Name: v.Name, Path: screen.Path(v.Value)})
	}
	root, fetch := c.Parent == nil, &screen.Fetch{Follow: screen.Path(n.Follow)}
	if n.fetches() {
		c.Fetch = fetch
	}
	used := func(name string) bool {
		return slices.ContainsFunc(fetch.Variables, func(v screen.Variable) bool { return v.Name == name })
	}
	// A name that nothing declares becomes a query parameter. Where the node
	// cannot work without it, a forgotten vars is far more likely.
	use := func(line int, name string, needed bool) {
		own, paging := c.Var(name) != "", slices.Contains(n.nextNames(), name)
		var let *screen.Let
		if !own {
			let = s.let(name, line)
		}
		// Without its ids, a lookup would ask for the whole collection.
		ids := own || let != nil || n.Batch != nil && n.Batch.Var == name || strings.HasPrefix(name, ClaimPrefix)
		fetch.Variables = append(fetch.Variables, screen.Variable{Name: name, Essential: needed || n.place() != nil && ids && !paging})
		switch prefix, _, _ := strings.Cut(name, "."); {
		case own || paging && let == nil && !e.Declares(name):
		case let != nil:
			if c.Visible = append(c.Visible, let); !s.atHand(let) || n.Find != nil {
				s.keep(let)
				fetch.Lets = append(fetch.Lets, let)
			}
		case !e.Declares(name) && prefix != name && slices.Contains([]string{"header", "headers", "params", "this", "root", "claim"}, prefix):
			k.add(line, "{%s} would be a query parameter of that name; write {NAME} for a parameter or {claims.NAME} for a claim, "+
				"and for anything else add let: {NAME: {expr: \"header('Name')\"}} around this node", name)
		default:
			if !e.Declares(name) && (needed && s.document || c.Within(func(outer *screen.Node) bool { return outer.Var(name) != "" })) {
				k.add(line, "nothing gives %s a value here; add vars: {%[1]s: PATH} to this node, or list it in the endpoint's params", name)
			}
			e.use(k, line, name, needed && root)
			c.Reads(e.input(name))
			c.NeedsPage = true
		}
	}
	if n.Follow != "" {
		// A templated link may name any let. Only those already compiled are offered, so none can wait for itself.
		for _, entry := range s.lets {
			if entry.Node != nil {
				entry.Kept, c.Visible = true, append(c.Visible, entry.Let)
			}
		}
	}
	if place := n.place(); place != nil {
		line := max(n.line("get"), n.line("post"))
		if root {
			e.checkPathNames(k)
		}
		fetch.Upstream, fetch.Template = k.upstreamIndex(line, *place), place.Template
		if n.Get != nil {
			fetch.Pattern, _ = fetch.Template.Pattern() // no link leads to a template too rich to match
		}
		for _, v := range fetch.Template.Variables {
			use(line, v.Name, v.InPath || n.Batch != nil && n.Batch.Var == v.Name && !root)
		}
	}
	for _, watched := range n.Watch {
		if place := n.place(); watched.Upstream == "" && place != nil {
			watched.Upstream = place.Upstream
		}
		fetch.Watch = append(fetch.Watch, screen.Watched{Upstream: k.upstreamIndex(n.line("watch"), watched), Template: watched.Template})
		for _, v := range watched.Template.Variables {
			use(n.line("watch"), v.Name, v.InPath)
		}
	}
	n.compileBody(s, fetch)
	for _, parameter := range n.Query {
		fetch.Query = append(fetch.Query, screen.Parameter{Name: parameter.Name, Value: parameter.Value.Template})
		for _, v := range parameter.Value.Variables {
			use(parameter.Line, v.Name, false)
		}
	}
	if b := n.Batch; b != nil {
		if !used(b.Var) {
			k.add(b.line("var"), "get does not use {%s}; write it as in /products{?%[1]s*}", b.Var)
		}
		if fetch.Batch = (&screen.Batch{Variable: b.Var, Key: screen.Path(b.Key), Max: b.Max}); b.Resource != nil {
			fetch.Batch.Resource = b.Resource.Template
		}
		// An element's own id has one match, which no change to another element can add to.
		identity := b.Key == "id" || b.Key == "_id" ||
			b.Resource != nil && slices.ContainsFunc(b.Resource.Variables, func(v uri.Variable) bool { return v.Name == string(b.Key) })
		fetch.Batch.Many = n.Many && !identity
	}
	for _, match := range n.Find {
		if err := checkPath(match.Name); err != nil {
			k.add(match.Line, "the path %q %v", match.Name, err)
		}
		c.Find = append(c.Find, screen.Match{Path: screen.Path(match.Name), Variable: match.Value})
		use(match.Line, match.Value, true)
		if let := c.Let(match.Value); let != nil && c.Var(match.Value) == "" {
			c.FindLets = append(c.FindLets, let)
		}
	}
	if n.Next != nil {
		for _, v := range n.Next.Vars {
			if !used(v.Name) && !n.bodyReads(v.Name) {
				k.add(v.Line, "nothing here uses the variable %s; write {%[1]s} in the template, or {expr: %[1]s} in body", v.Name)
			}
		}
	}
	for _, v := range n.Vars {
		switch {
		case strings.HasPrefix(v.Name, ClaimPrefix):
			k.add(v.Line, "%s comes only from a token; rename this variable", v.Name)
		case !used(v.Name) && n.Follow == "" && !n.bodyReads(v.Name):
			k.add(v.Line, "nothing here uses the variable %s; write {%s} in get, or remove it", v.Name, v.Name)
		}
	}
}

func (k *checker) upstreamIndex(line int, place Place) int {
	k.knownUpstream(line, place)
	return slices.IndexFunc(k.config.Upstreams, func(u Named[Upstream]) bool { return u.Name == place.Upstream })
}

func (n *Node) nextNames() []string {
	if n.Next == nil {
		return nil
	}
	return n.Next.Vars.Names()
}

// fetchFormula binds an expression that may also read the node's vars and those of its next.
func (n *Node) fetchFormula(s site, x *Expr, line int) *screen.Formula {
	f := s.formula(x, line, append(n.Vars.Names(), n.nextNames()...)...)
	if f != nil && s.node.Fetch != nil {
		s.node.Fetch.Lets = append(s.node.Fetch.Lets, f.Lets...)
	}
	return f
}

func (n *Node) compileBody(s site, fetch *screen.Fetch) {
	switch {
	case n.Post == nil:
	case n.Body == nil:
		fetch.Body = []screen.BodyPart{{Text: []byte("{}")}}
	default:
		for _, part := range n.Body.parts {
			fetch.Body = append(fetch.Body, screen.BodyPart{Text: part.text, Value: n.fetchFormula(s, part.expr, part.line)})
		}
	}
}

func (n *Node) bodyReads(name string) bool {
	return n.Body != nil && slices.ContainsFunc(n.Body.parts, func(part bodyPart) bool {
		return part.expr != nil && slices.Contains(part.expr.Inputs(), expr.Input{Kind: expr.Name, Name: name})
	})
}

// compileNext is called with the fetched document in scope.
func (n *Node) compileNext(s site) {
	if n.Next == nil {
		return
	}
	s.node.Next = screen.Path(n.Next.Link)
	for _, v := range n.Next.Vars {
		fetch := s.node.Fetch
		if fetch == nil {
			return
		}
		fetch.NextVars = append(fetch.NextVars, screen.NamedFormula{Name: v.Name, Formula: n.fetchFormula(s, &v.Value, v.Line)})
		// The first read takes the variable from a let or a parameter of that name, if there is one.
		if s.node.Var(v.Name) != "" {
			continue
		}
		if let := s.let(v.Name, v.Line); let != nil {
			s.keep(let)
			s.node.Visible, fetch.Lets = append(s.node.Visible, let), append(fetch.Lets, let)
		}
	}
}
