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
	given := uri.Query(query)
	if fetch.Template != nil {
		for _, v := range fetch.Template.Variables {
			if v.Parameter != "" {
				variables = variables.with(v.Name, given[v.Parameter])
			}
		}
	}
	for _, parameter := range fetch.Query {
		if name, _ := parameter.Value.Sole(); name != "" {
			variables = variables.with(name, given[parameter.Name])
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
			if target, err := p.plan.composer.resolveLink(p.source.Target, link); err == nil {
				if own, ok := p.plan.composer.ClientURL(target); ok {
					f.text = appendURL(f.text, own)
					return
				}
			}
		}
		f.write("null")
	}
	if links := p.get(n, current, n.Link); links.IsArray() || n.Many {
		p.list(f, n, elementsOf(links), 0, nil, false, write)
	} else {
		write(f, links)
	}
}

// appendURL writes a JSON string. Once percent-encoded, a URL needs no other escapes.
func appendURL(text []byte, link string) []byte {
	return append(append(append(text, '"'), uri.Escape(link)...), '"')
}
