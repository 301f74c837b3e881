package compose

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// ClientURL returns the façade's own URL for a target: that of the first
// endpoint whose get has its path.
func (c *Composer) ClientURL(target upstreams.Target) (string, bool) {
	address, query, _ := strings.Cut(target.URL(), "?")
	for _, plan := range c.plans {
		root := plan.Endpoint.Root.Fetch
		if root == nil || root.Pattern == nil {
			continue
		}
		// By address, since several upstreams may be one service under different rules.
		path, below := strings.CutPrefix(address, c.set.All()[root.Upstream].URL.String())
		if !below {
			continue
		}
		inPath, ok := root.Pattern.Lookup(path)
		// Such an endpoint shows the caller's resource, whichever one the link names.
		usesClaims := slices.ContainsFunc(root.Pattern.Names, func(name string) bool { return strings.HasPrefix(name, config.ClaimPrefix) })
		if !ok || usesClaims {
			continue
		}
		inQuery := carried(root, query)
		if link, ok := plan.url(func(name string) []string {
			values, _ := inQuery.Lookup(name)
			return append(inPath(name), values...)
		}); ok {
			return link, true
		}
	}
	return "", false
}

// carried reads a link's query as the variables that a fetch would
// have put there. Each of them is listed, even if the link lacks it.
func carried(fetch *screen.Fetch, query string) (variables Variables) {
	given, _ := url.ParseQuery(query) // a pair that cannot be read carries nothing
	if fetch.Template != nil {
		for _, v := range fetch.Template.Variables {
			if v.Parameter != "" {
				variables = append(variables, variable{v.Name, given[v.Parameter]})
			}
		}
	}
	for _, parameter := range fetch.Query {
		if name, _ := parameter.Value.Sole(); name != "" {
			variables = append(variables, variable{name, given[parameter.Name]})
		}
	}
	return variables
}

// url returns the endpoint's URL with these variables, and whether it has all that it requires.
func (p *Plan) url(values func(name string) []string) (string, bool) {
	link, ok := p.Endpoint.Pattern.Fill(values)
	separator := "?"
	add := func(name string) {
		for _, value := range values(name) {
			link += separator + url.QueryEscape(name) + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
			separator = "&"
		}
	}
	for _, parameter := range p.Endpoint.Parameters {
		add(parameter.Name)
		ok = ok && (!parameter.Required || !isEmpty(values(parameter.Name)))
	}
	if p.Endpoint.Narrowable() {
		add(config.FieldsParameter)
	}
	return link, ok
}

// clientLinks writes a link node.
func (p *projector) clientLinks(f *fragment, n *screen.Node, current gjson.Result) {
	write := func(f *fragment, value gjson.Result) {
		if link := plainLink(value); link != "" {
			if target, err := p.plan.composer.resolveLink(p.source, link); err == nil {
				if own, ok := p.plan.composer.ClientURL(target); ok {
					f.text = appendURL(f.text, own)
					return
				}
			}
		}
		f.write("null")
	}
	if links := p.get(n, current, n.Link); links.IsArray() || n.Many {
		p.list(f, n, links, 0, nil, write)
	} else {
		write(f, links)
	}
}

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

// resolve leaves what the link does not decide as it is in the request.
func (link otherPage) resolve(b *build, h *hole) hole {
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

// appendURL writes a JSON string. Once percent-encoded, a URL needs no other escapes.
func appendURL(text []byte, link string) []byte {
	return append(append(append(text, '"'), uri.Escape(link)...), '"')
}
