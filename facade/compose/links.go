package compose

import (
	"crypto/sha256"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// scope is the variables that one use of a node has read.
type scope struct {
	projector *projector
	node      *node
	current   gjson.Result
	read      Variables
	// claims spells out the claims among them.
	claims []byte
}

func (p *projector) scope(n *node, current gjson.Result) *scope {
	return &scope{projector: p, node: n, current: current}
}

// values looks in the node's vars, and then in the request.
func (s *scope) values(name string) []string {
	if values, ok := s.read.Lookup(name); ok {
		return values
	}
	var values []string
	if path := s.node.Vars.Get(name); path != nil {
		for _, value := range s.projector.get(s.node, s.current, *path).Array() {
			if text := upstreams.Text(value); text != "" && value.Type != gjson.JSON {
				values = append(values, strings.Clone(text))
			}
		}
	} else {
		var declared bool
		if name == config.FieldsParameter && s.projector.plan.Endpoint.Narrowable() {
			return nil
		}
		values, declared = s.projector.variables.Lookup(name)
		s.projector.readRequest = s.projector.readRequest || declared
		if declared && strings.HasPrefix(name, config.ClaimPrefix) {
			s.claims = appendPart(appendPart(s.claims, name), strings.Join(values, "\x00"))
		}
	}
	s.read = append(s.read, variable{name, values})
	return values
}

// complete reports whether the get has all that it needs. Without its ids, a
// lookup would ask for the whole collection.
func (s *scope) complete() bool {
	n := s.node
	ok := n.Find == nil || s.sought() != ""
	for _, v := range n.Get.Template.Variables {
		ok = (!isEmpty(s.values(v.Name)) || !v.InPath && !s.essential(v.Name)) && ok
	}
	for _, parameter := range n.Query {
		for _, v := range parameter.Value.Variables {
			ok = (!isEmpty(s.values(v.Name)) || !s.essential(v.Name)) && ok
		}
	}
	return ok
}

func (s *scope) essential(name string) bool {
	n := s.node
	return n.Vars.Get(name) != nil || strings.HasPrefix(name, config.ClaimPrefix) || n.batch != nil && n.batch.Variable == name
}

// sought spells the values that the node's find compares with. It is "" unless each is one value.
func (s *scope) sought() string {
	var key []byte
	for _, match := range s.node.Find {
		values := s.values(match.Value)
		if len(values) != 1 {
			return ""
		}
		key = appendPart(key, values[0])
	}
	return string(key)
}

// seeking passes to a fetch what find read from the document that asks for it.
func (h hole) seeking(sought string) hole {
	if sought != "" && h.kind == fetched {
		h.detail = &detail{sought: sought}
	}
	return h
}

func (h *hole) seeks() string {
	if h.detail == nil {
		return ""
	}
	return h.sought
}

func (s *scope) owner() string {
	if s.claims == nil {
		return ""
	}
	digest := sha256.Sum256(s.claims)
	return string(digest[:])
}

// locate returns the URL of the node's get.
func (n *node) locate(values func(string) []string, owner string) (upstreams.Target, error) {
	reference, err := n.Get.Template.Expand(values)
	if err != nil {
		return upstreams.Target{}, upstreams.ErrMalformed
	}
	target, err := n.upstream.Target(n.withQuery(reference, values))
	target.Owner = owner
	return target, err
}

var queryLiteral = strings.NewReplacer("&", "%26", "#", "%23", "+", "%2B")

// withQuery sets the node's query parameters on a link, each in place of any
// that the link has under that name.
func (n *node) withQuery(link string, values func(string) []string) string {
	if n.Query == nil {
		return link
	}
	link, _, _ = strings.Cut(link, "#")
	path, query, _ := strings.Cut(link, "?")
	pairs := strings.FieldsFunc(query, func(r rune) bool { return r == '&' })
	for _, parameter := range n.Query {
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

// fetch writes the hole for a get.
func (p *projector) fetch(f *fragment, n *node, current gjson.Result) {
	s := p.scope(n, current)
	switch {
	case !s.complete():
		f.add(hole{kind: nothing, node: n})
	case n.batch != nil:
		p.batch(f, n, s)
	default:
		target, err := n.locate(s.values, s.owner())
		f.add(p.hole(n, whole, target, err).seeking(s.sought()))
	}
}

func (p *projector) hole(n *node, v view, target upstreams.Target, err error) hole {
	p.links++
	if err == nil {
		return hole{kind: fetched, node: n, view: v, target: target}
	}
	blamed := n.upstream
	if p.source.Upstream != nil {
		blamed = p.source.Upstream
	}
	failure := &upstreams.Failure{Upstream: blamed.Name, Kind: upstreams.Unusable, Detail: err.Error(), Cause: err}
	return hole{kind: broken, node: n, view: v, detail: &detail{failure: failure}}
}

// batch writes a hole for the node's id, or a list of them if it has several.
func (p *projector) batch(f *fragment, n *node, s *scope) {
	read, owner := s.read, s.owner()
	locate := func(ids []string) (upstreams.Target, error) {
		return n.locate(func(name string) []string {
			if name == n.batch.Variable {
				return ids
			}
			values, _ := read.Lookup(name)
			return values
		}, owner)
	}
	group, _ := locate([]string{"_"}) // if this fails, so does each element below

	ids := s.values(n.batch.Variable)
	path := n.Vars.Get(n.batch.Variable)
	several := n.Many || !n.Merge && path == nil && len(ids) > 1 || path != nil && p.get(n, s.current, *path).IsArray()
	if n.Limit > 0 {
		ids = ids[:min(len(ids), n.Limit)]
	}
	var elements []hole
	for _, id := range ids {
		if p.overflowed() {
			break
		}
		target, err := locate([]string{id})
		h := p.hole(n, item, target, err)
		if err == nil {
			h.kind, h.detail = batched, &detail{element: element{id: id, group: group.Path + owner, locate: locate}}
		}
		elements = append(elements, h)
	}
	if several || len(elements) == 0 {
		f.add(hole{kind: list, node: n, detail: &detail{inner: fragment{holes: elements}}})
	} else {
		f.add(elements[0])
	}
}

// follow writes the hole for a link, or a list for several.
func (p *projector) follow(f *fragment, n *node, current gjson.Result) {
	links, s := p.get(n, current, n.Follow), p.scope(n, current)
	if !links.IsArray() && !n.pagesLinks() {
		f.add(p.linkHole(s, whole, links))
		return
	}
	var next *hole
	if n.pagesLinks() {
		next = p.nextPage(n, current)
	}
	p.list(f, n, links, n.Limit, next, func(element *fragment, link gjson.Result) { element.add(p.linkHole(s, item, link)) })
}

func (p *projector) linkHole(s *scope, v view, value gjson.Result) hole {
	link, sought := expandLink(href(value), s.values), s.sought()
	if link == "" || s.node.Find != nil && sought == "" {
		return hole{kind: nothing, node: s.node, view: v}
	}
	target, err := p.resolve(s.node.withQuery(link, s.values))
	target.Owner = s.owner()
	return p.hole(s.node, v, target, err).seeking(sought)
}

func (p *projector) resolve(link string) (upstreams.Target, error) {
	target, err := p.plan.composer.set.Resolve(p.source, link)
	target.Path = strings.Clone(target.Path)
	return target, err
}

// nextPage returns the hole for the page after this document, or nil.
func (p *projector) nextPage(n *node, current gjson.Result) *hole {
	link := p.pagingLink(n, current, n.Next, "next")
	if link == "" {
		return nil
	}
	target, err := p.resolve(link)
	target.Owner = p.source.Owner
	h := p.hole(n, more, target, err)
	return &h
}

func (p *projector) pagingLink(n *node, current gjson.Result, path config.Path, relation string) string {
	if path != config.FromHeader {
		return expandLink(href(p.get(n, current, path)), noValues)
	}
	link := p.content.Link(relation)
	if link == "" && relation == "prev" {
		return p.content.Link("previous")
	}
	return link
}

func noValues(string) []string { return nil }

// href reads a link: a string, or an object with href, url or @id.
func href(value gjson.Result) string {
	if value.IsObject() {
		for _, name := range []string{"href", "url", `\@id`} {
			if link := value.Get(name); link.Type == gjson.String {
				return link.Str
			}
		}
	}
	return value.Str
}

// expandLink fills a link that is a template. It returns "" if a plain {name}
// in its path has no value, since the rest would name something else.
func expandLink(link string, values func(string) []string) string {
	if !strings.Contains(link, "{") {
		return link
	}
	template, err := uri.ParseTemplate(link)
	if err != nil {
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
