package compose

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// address is what a fetching node has read from its document. With the request
// and its lets, if it needs them, that is enough to say what to fetch.
type address struct {
	node *screen.Node
	// vars are the node's own, and the lets that were at hand.
	vars Variables
	// link is what a follow found in the document at source, and template is that link if it has variables.
	link     string
	template *uri.Template
	source   upstreams.Target
	// body has an element for each part of the node's body.
	body []residue
	// waitsFor are the lets that were not at hand.
	waitsFor []*screen.Let
}

func (p *projector) address(n *screen.Node, current gjson.Result) address {
	a := address{node: n, vars: p.vars(n, current), source: p.source.Target, waitsFor: n.Fetch.Lets}
	for _, part := range n.Fetch.Body {
		a.body = append(a.body, p.capture(n, part.Value, current))
	}
	return a
}

// vars reads the node's own variables.
func (p *projector) vars(n *screen.Node, current gjson.Result) (vars Variables) {
	for _, v := range n.Vars {
		vars = vars.withValue(v.Name, expr.JSON(strings.Clone(p.get(n, current, v.Path).Raw)))
	}
	return vars
}

// request returns the hole for a fetch: a deferred one, if its address needs the page.
func (p *projector) request(a address, v view) (h hole) {
	n := a.node
	needsPage := a.waitsFor != nil || n.Fetch.NextVars != nil || slices.ContainsFunc(a.body, func(r residue) bool { return r.NeedsPage() })
	need := func(name string) {
		switch let := n.Let(name); {
		case a.vars.index(name) >= 0:
		case let == nil:
			needsPage = needsPage || p.plan.Endpoint.Declares(name)
		case n.Projects(let) && p.frame(let) != nil:
			a.vars = slices.Clip(a.vars).withValue(name, p.letValue(let))
		default:
			needsPage, a.waitsFor = true, append(slices.Clip(a.waitsFor), let)
		}
	}
	for _, variable := range n.Fetch.Variables {
		need(variable.Name)
	}
	if a.template != nil {
		for _, variable := range a.template.Variables {
			need(variable.Name)
		}
	}
	if needsPage {
		h = deferredHole(n, v, &a)
		p.copied += h.size()
	} else {
		h = (&locator{Composer: p.plan.composer, address: &a}).hole(v)
	}
	if h.kind == list {
		p.links += len(h.inner.holes)
	} else if h.kind != nothing {
		p.links++
	}
	return h
}

func (a *address) lets(*screen.Node) []*screen.Let { return a.waitsFor }

func (a *address) resolve(b *build, h *hole, at *place) hole {
	l := locator{Composer: b.Composer, address: a, request: b, scope: at.scope}
	if a.node.Fetch.NextVars != nil {
		at.reading = new(l)
	}
	return l.hole(h.view)
}

func (a *address) size() int {
	size := 160 + 3*len(a.link)
	for _, v := range a.vars {
		size += 40 + 16*len(v.values) + v.value.Size()
	}
	for _, r := range a.body {
		size += 32 + r.size()
	}
	return size
}
