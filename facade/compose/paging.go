package compose

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
)

// pageLink writes a page node.
func (p *projector) pageLink(f *fragment, n *screen.Node, current gjson.Result) {
	if link := p.pagingLink(n, current, n.Link, n.Rel); link != "" {
		f.add(deferredHole(n, whole, otherPage(link)))
	} else {
		f.write("null")
	}
}

// otherPage is an upstream's link to another page of the same list.
type otherPage string

func (link otherPage) size() int { return len(link) }

func (otherPage) lets(*screen.Node) []*screen.Let { return nil }

// resolve leaves what the link does not decide as it is in the request.
func (link otherPage) resolve(b *build, h *hole, _ *place) hole {
	address, _, _ := strings.Cut(string(link), "#")
	_, query, _ := strings.Cut(address, "?")
	fetcher := h.node
	for fetcher.Fetch == nil {
		fetcher = fetcher.Parent
	}
	carried := carried(fetcher.Fetch, query)
	given, _ := url.ParseQuery(query) // as in carried

	own, _ := b.plan.url(func(name string) []string {
		requested, _ := b.variables.Lookup(name)
		if slices.Contains(b.plan.Endpoint.Pattern.Names, name) {
			return requested
		}
		// A cursor may stand for the whole query, but the endpoint still asks for its own.
		required := slices.ContainsFunc(b.plan.Endpoint.Parameters, func(p config.Parameter) bool { return p.Name == name && p.Required })
		if values, ok := carried.Lookup(name); ok && (values != nil || !required) {
			return values
		}
		if values := given[name]; values != nil && name != config.FieldsParameter {
			return values
		}
		return requested
	})
	return textHole(h.node, appendURL(nil, own))
}

// residues are those of a node's named formulas, in their order.
type residues []residue

func (p *projector) captureAll(n *screen.Node, formulas []screen.NamedFormula, current gjson.Result) (all residues) {
	for _, named := range formulas {
		all = append(all, p.capture(n, named.Formula, current))
	}
	return all
}

func (all residues) size() (size int) {
	for _, r := range all {
		size += 32 + r.size()
	}
	return size
}

func (all residues) lets() (lets []*screen.Let) {
	for _, r := range all {
		lets = append(lets, r.Lets...)
	}
	return lets
}

// evaluate returns the variables for another page, or none if one is null or empty.
func (all residues) evaluate(b *build, n *screen.Node, formulas []screen.NamedFormula, in *scope, l *locator) (variables Variables, err error) {
	for i, r := range all {
		value := b.evaluate(n, r, in, l)
		if value.Err() != nil || slices.Contains([]string{"null", `""`, "[]", "{}"}, string(value.AppendJSON(nil))) {
			return nil, value.Err()
		}
		variables = variables.withValue(formulas[i].Name, value)
	}
	return variables, nil
}

// pageURL is the parameters of a page node that has expressions.
type pageURL residues

func (u pageURL) size() int                       { return residues(u).size() }
func (u pageURL) lets(*screen.Node) []*screen.Let { return residues(u).lets() }

func (u pageURL) resolve(b *build, h *hole, at *place) hole {
	set, err := residues(u).evaluate(b, h.node, h.node.Parameters, at.scope, nil)
	if err != nil {
		return failedHole(h.node, whole, err)
	}
	if link, _ := b.plan.url(slices.Concat(set, b.variables).values); set != nil {
		return textHole(h.node, appendURL(nil, link))
	}
	return textHole(h.node, []byte("null"))
}

// nextRead is the variables with which a list is read again.
type nextRead residues

func (r nextRead) size() int                     { return residues(r).size() }
func (nextRead) lets(*screen.Node) []*screen.Let { return nil } // the first read has waited for them

func (r nextRead) resolve(b *build, h *hole, at *place) hole {
	l := *at.reading
	l.personal = nil
	paging, err := residues(r).evaluate(b, h.node, h.node.Fetch.NextVars, l.scope, &l)
	switch {
	case err != nil:
		return failedHole(h.node, more, err)
	case paging == nil:
		return hole{kind: nothing, node: h.node, view: more}
	}
	l.paging = paging
	at.reading = new(l)
	return l.hole(more)
}
