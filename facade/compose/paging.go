package compose

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/uri"
)

var errUncarried = errors.New("its link says which page it is in a way that the endpoint cannot pass on, so the app would get this page again; " +
	"name the cursor or page number in get or query, or for a bare token write page: {NAME: this.token}")

// pageLink writes a page node.
func (p *projector) pageLink(f *fragment, n *screen.Node, current gjson.Result) {
	link := p.pagingLink(n, current, n.Link, n.Rel)
	if link == "" {
		f.write("null")
		return
	}
	link, _, _ = strings.Cut(link, "#")
	path, query, _ := strings.Cut(link, "?")
	fetcher := n
	for fetcher.Fetch == nil {
		fetcher = fetcher.Parent
	}
	page := &otherPage{carried: carried(fetcher.Fetch, query), given: uri.Query(query), bytes: len(link)}

	// A proxy may have put a prefix on the link, so only the last steps are compared.
	ownPath, ownQuery, _ := strings.Cut(p.source.Path, "?")
	page.elsewhere = path != "" && lastStep(path) != lastStep(ownPath)
	target, err := p.plan.composer.resolveLink(p.source.Target, link)
	if pattern := fetcher.Fetch.Pattern; err == nil && pattern != nil {
		reference, _ := target.Reference()
		if inPath, ok := pattern.Lookup(reference); ok {
			page.elsewhere = false
			for _, name := range pattern.Names {
				page.carried = page.carried.with(name, inPath(name))
			}
		}
	}
	own := uri.Query(ownQuery)
	page.isSelf = err == nil && target.Subject() == p.source.Subject() && maps.EqualFunc(page.given, own, slices.Equal)
	for name, values := range page.given {
		page.elsewhere = page.elsewhere || !slices.Equal(values, own[name]) && !fetcher.Fetch.Sets(name)
	}
	f.add(deferredHole(n, whole, page))
}

func lastStep(path string) string {
	path = strings.TrimSuffix(path, "/")
	return uri.Decode(path[strings.LastIndexByte(path, '/')+1:])
}

// otherPage is an upstream's link to another page of the same list.
type otherPage struct {
	// given is the link's query, and carried the link as the variables of the fetch.
	given   url.Values
	carried Variables
	// elsewhere is set if the link differs from its document's URL in a way that no variable carries.
	elsewhere, isSelf bool
	bytes             int
}

func (o *otherPage) size() int { return 512 + 4*o.bytes }

func (*otherPage) lets(*screen.Node) []*screen.Let { return nil }

// resolve leaves what the link does not decide as it is in the request.
func (o *otherPage) resolve(b *build, h *hole, _ *place) hole {
	e, moved := b.plan.Endpoint, false
	link, _ := b.plan.url(func(name string) []string {
		requested := b.variables.values(name)
		// A cursor may stand for the whole query, but the endpoint still asks for its own.
		required := slices.Contains(e.Pattern.Names, name) || slices.ContainsFunc(e.Parameters, func(p config.Parameter) bool { return p.Name == name && p.Required })
		values, ok := o.carried.Lookup(name)
		if !ok || values == nil && required {
			if values = o.given[name]; values == nil || name == config.FieldsParameter || slices.Contains(e.Pattern.Names, name) {
				return requested
			}
		}
		moved = moved || !isEmpty(values) && !slices.Equal(values, requested)
		return values
	})
	current, _ := b.plan.url(b.variables.values)
	switch way := direction(h.node); {
	case moved, way == "first", way == "self", way == "last":
	case o.isSelf:
		return textHole(h.node, []byte("null")) // a page that is its own neighbour has none
	case link == current || o.elsewhere && way == "next":
		return failedHole(h.node, whole, errUncarried)
	}
	return textHole(h.node, appendURL(nil, link))
}

// direction tells from its names which page a page node leads to. The first and
// the last may rightly be the current one; the next and the previous cannot.
func direction(n *screen.Node) string {
	names := strings.ToLower(n.Name + " " + string(n.Link) + " " + n.Rel)
	for _, way := range []string{"first", "self", "last", "prev"} {
		if strings.Contains(names, way) {
			return way
		}
	}
	return "next"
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
