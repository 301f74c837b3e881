package config

import (
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/screen"
)

// compileFetch gives c what the node fetches and finds, and the variables that those use.
func (n *Node) compileFetch(k *checker, e *Endpoint, c *screen.Node, place nodePlace) {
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
		own, ids := c.Var(name) != "", n.Batch != nil && n.Batch.Var == name
		// Without its ids, a lookup would ask for the whole collection.
		essential := needed || n.Get != nil && (own || ids || strings.HasPrefix(name, ClaimPrefix))
		if fetch.Variables = append(fetch.Variables, screen.Variable{Name: name, Essential: essential}); own {
			return
		}
		if !e.Declares(name) && (needed && place.document || c.Within(func(outer *screen.Node) bool { return outer.Var(name) != "" })) {
			k.add(line, "nothing gives %s a value here; add vars: {%[1]s: PATH} to this node, or list it in the endpoint's params", name)
		}
		e.use(k, line, name, needed && root)
		c.Reads(e.input(name))
	}
	if n.Get != nil {
		k.knownUpstream(n.line("get"), *n.Get)
		if root {
			e.checkPathNames(k)
		}
		fetch.Upstream = slices.IndexFunc(k.config.Upstreams, func(u Named[Upstream]) bool { return u.Name == n.Get.Upstream })
		fetch.Template = n.Get.Template
		fetch.Pattern, _ = fetch.Template.Pattern() // no link leads to a template too rich to match
		for _, v := range fetch.Template.Variables {
			use(n.line("get"), v.Name, v.InPath || n.Batch != nil && n.Batch.Var == v.Name && !root)
		}
	}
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
	}
	for _, match := range n.Find {
		if err := checkPath(match.Name); err != nil {
			k.add(match.Line, "the path %q %v", match.Name, err)
		}
		c.Find = append(c.Find, screen.Match{Path: screen.Path(match.Name), Variable: match.Value})
		use(match.Line, match.Value, true)
	}
	for _, v := range n.Vars {
		switch {
		case strings.HasPrefix(v.Name, ClaimPrefix):
			k.add(v.Line, "%s comes only from a token; rename this variable", v.Name)
		case !used(v.Name) && n.Follow == "":
			k.add(v.Line, "nothing here uses the variable %s; write {%s} in get, or remove it", v.Name, v.Name)
		}
	}
}
