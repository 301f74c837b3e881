package compose

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// follow writes the hole for a link, or a list for several.
func (p *projector) follow(f *fragment, n *screen.Node, current gjson.Result) {
	links, a := p.get(n, current, n.Fetch.Follow), p.address(n, current)
	request := func(link gjson.Result, v view) hole {
		a.link, a.template = readLink(link)
		return p.request(a, v)
	}
	if !links.IsArray() && !n.PagesLinks() {
		f.add(request(links, whole))
		return
	}
	var next *hole
	if n.PagesLinks() {
		next = p.nextPage(n, current)
	}
	limit := n.Limit
	if n.Order != nil {
		limit = 0 // it applies once the elements are in order
	}
	p.list(f, n, elementsOf(links), limit, next, n.Order != nil, func(element *fragment, link gjson.Result) { element.add(request(link, item)) })
}

// resolveLink returns where a link leads, sharing no memory with its document.
func (c *Composer) resolveLink(source upstreams.Target, link string) (upstreams.Target, error) {
	target, err := c.set.Resolve(source, link)
	target.Path = strings.Clone(target.Path)
	return target, err
}

// onward returns the hole for a link that continues this document: a redirect, or its next page.
func (p *projector) onward(n *screen.Node, v view, link, sought string) hole {
	p.links++
	target, err := p.plan.composer.resolveLink(p.source.Target, link)
	if err != nil {
		return brokenHole(n, v, p.source.Upstream, err)
	}
	target.Owner = p.source.Owner
	return fetchedHole(n, v, upstreams.Read{Target: target, Watch: p.source.Watch}, sought)
}

// nextPage returns the hole for the page after this document, or nil.
func (p *projector) nextPage(n *screen.Node, current gjson.Result) *hole {
	if n.Next == "" {
		return new(deferredHole(n, more, nextRead(p.captureAll(n, n.Fetch.NextVars, current))))
	}
	if link := p.pagingLink(n, current, n.Next, "next"); link != "" {
		return new(p.onward(n, more, link, ""))
	}
	return nil
}

func (p *projector) pagingLink(n *screen.Node, current gjson.Result, path screen.Path, relation string) string {
	if path != screen.FromHeader {
		return plainLink(p.get(n, current, path))
	}
	link := p.content.Link(relation)
	if link == "" && relation == "prev" {
		return p.content.Link("previous")
	}
	return link
}

// readLink reads a string, or an object with href, url or @id. The template is nil unless it is one.
func readLink(value gjson.Result) (link string, template *uri.Template) {
	link = value.Str
	if value.IsObject() {
		for _, name := range []string{"href", "url", `\@id`} {
			if member := value.Get(name); member.Type == gjson.String {
				link = member.Str
				break
			}
		}
	}
	link = strings.Clone(link)
	if declared := value.Get("templated"); !value.IsObject() || declared.Type != gjson.False {
		template = uri.LinkTemplate(link, value.IsObject() && declared.Type == gjson.True)
	}
	return link, template
}

// plainLink reads a link for which there are no variables.
func plainLink(value gjson.Result) string {
	link, template := readLink(value)
	return expandLink(link, template, func(string) []string { return nil })
}

// expandLink fills a link that is a template. It returns "" if a plain {name}
// in its path has no value, since the rest would name something else.
func expandLink(link string, template *uri.Template, values func(string) []string) string {
	if template == nil {
		return link
	}
	for _, v := range template.Variables {
		if v.InPath && isEmpty(values(v.Name)) && strings.Contains(link, "{"+v.Name+"}") {
			return ""
		}
	}
	if expanded, err := template.Expand(values); err == nil {
		return expanded
	}
	return link
}

var queryLiteral = strings.NewReplacer("&", "%26", "#", "%23", "+", "%2B")

// withQuery sets query parameters on a link, each in place of any
// that the link has under that name.
func withQuery(link string, parameters []screen.Parameter, values func(string) []string) string {
	if parameters == nil {
		return link
	}
	link, _, _ = strings.Cut(link, "#")
	path, query, _ := strings.Cut(link, "?")
	pairs := strings.FieldsFunc(query, func(r rune) bool { return r == '&' })
	for _, parameter := range parameters {
		unset := slices.ContainsFunc(parameter.Value.Variables, func(v uri.Variable) bool { return isEmpty(values(v.Name)) })
		value, err := parameter.Value.Expand(values)
		if unset || err != nil {
			continue
		}
		pairs = slices.DeleteFunc(pairs, func(pair string) bool {
			name, _, _ := nextParameter(pair)
			return name == parameter.Name
		})
		each := []string{value}
		if _, exploded := parameter.Value.Sole(); exploded {
			each = strings.Split(value, ",") // a value's own commas are escaped
		}
		for _, value := range each {
			pairs = append(pairs, url.QueryEscape(parameter.Name)+"="+queryLiteral.Replace(value))
		}
	}
	if len(pairs) == 0 {
		return path
	}
	return path + "?" + strings.Join(pairs, "&")
}
