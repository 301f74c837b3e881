package compose

import (
	"cmp"
	"crypto/sha256"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// address is what a fetching node has read from its document. With the request,
// if it needs one, that is enough to say what to fetch.
type address struct {
	node *screen.Node
	vars Variables
	// link is what a follow found in the document at source, and template is that link if it has variables.
	link     string
	template *uri.Template
	source   upstreams.Target
	// idsAreList is set if the variable of a batch is an array, even of one.
	idsAreList bool
}

func (p *projector) address(n *screen.Node, current gjson.Result) address {
	a := address{node: n, vars: p.vars(n, current), source: p.source}
	if batch := n.Batch(); batch != nil && n.Var(batch.Variable) != "" {
		a.idsAreList = p.get(n, current, n.Var(batch.Variable)).IsArray()
	}
	return a
}

// vars reads the node's own variables.
func (p *projector) vars(n *screen.Node, current gjson.Result) (vars Variables) {
	for _, v := range n.Vars {
		var values []string
		for _, value := range p.get(n, current, v.Path).Array() {
			if text := upstreams.Text(value); text != "" && value.Type != gjson.JSON {
				values = append(values, strings.Clone(text))
			}
		}
		vars = append(vars, variable{v.Name, values})
	}
	return vars
}

// request returns the hole for a fetch: a deferred one, if its address needs the request.
func (p *projector) request(a address, v view) hole {
	needsRequest := func(name string) bool { return a.node.Var(name) == "" && p.plan.Endpoint.Declares(name) }
	if slices.ContainsFunc(a.node.Fetch.Variables, func(v screen.Variable) bool { return needsRequest(v.Name) }) ||
		a.template != nil && slices.ContainsFunc(a.template.Variables, func(v uri.Variable) bool { return needsRequest(v.Name) }) {
		p.links++
		return deferredHole(a.node, v, new(a))
	}
	h := (&locator{Composer: p.plan.composer, address: &a}).hole(v)
	if h.kind == list {
		p.links += len(h.inner.holes)
	} else if h.kind != nothing {
		p.links++
	}
	return h
}

func (a *address) resolve(b *build, h *hole) hole {
	return (&locator{Composer: b.Composer, address: a, request: b}).hole(h.view)
}

func (a *address) size() int {
	size := 128 + 3*len(a.link)
	for _, v := range a.vars {
		size += 40 + 16*len(v.values) + len(strings.Join(v.values, ""))
	}
	return size
}

// locator turns an address into a hole.
type locator struct {
	*Composer
	*address
	// request is nil while a document is being projected.
	request *build
	// claims names the claims that have been read.
	claims []string
}

// values looks in the node's vars, and then in the request.
func (l *locator) values(name string) []string {
	if values, own := l.vars.Lookup(name); own || l.request == nil {
		return values
	}
	if strings.HasPrefix(name, screen.ClaimPrefix) && !slices.Contains(l.claims, name) {
		l.claims = append(l.claims, name)
	}
	return l.request.values(name)
}

// values returns what the request gives to a template's variable.
func (b *build) values(name string) []string {
	if name == config.FieldsParameter && b.plan.Endpoint.Narrowable() {
		return nil
	}
	values, _ := b.variables.Lookup(name)
	return values
}

// owner stands for the claims that went into the URL, which make its answer the caller's own.
func (l *locator) owner() string {
	if l.claims == nil {
		return ""
	}
	var spelt []byte
	for _, name := range l.claims {
		spelt = appendPart(appendPart(spelt, name), strings.Join(l.request.values(name), "\x00"))
	}
	digest := sha256.Sum256(spelt)
	return string(digest[:])
}

func (l *locator) hole(v view) hole {
	n := l.node
	if l.template != nil {
		l.address = new(*l.address) // the deferred hole's own is shared
		l.link = expandLink(l.link, l.template, l.values)
	}
	missing := false
	for _, variable := range n.Fetch.Variables {
		missing = isEmpty(l.values(variable.Name)) && variable.Essential || missing
	}
	sought := sought(n, l.vars)
	switch {
	case missing || n.Follows() && l.link == "" || n.Find != nil && sought == "":
		return hole{kind: nothing, node: n, view: v}
	case n.Batch() != nil:
		return l.batch()
	}
	target, err := l.locate(l.values, l.owner())
	if err != nil {
		return l.broken(v, err)
	}
	return hole{kind: fetched, node: n, view: v, target: target}.seeking(sought)
}

func (l *locator) locate(values func(string) []string, owner string) (target upstreams.Target, err error) {
	fetch := l.node.Fetch
	if l.node.Follows() {
		target, err = l.resolveLink(l.source, withQuery(l.link, fetch.Query, values))
	} else if reference, invalid := fetch.Template.Expand(values); invalid != nil {
		err = upstreams.ErrMalformed
	} else {
		target, err = l.set.All()[fetch.Upstream].Target(withQuery(reference, fetch.Query, values))
	}
	target.Owner = owner
	return target, err
}

// broken blames the document that led to a bad URL, or else the upstream that it was for.
func (l *locator) broken(v view, err error) hole {
	return brokenHole(l.node, v, cmp.Or(l.source.Upstream, l.set.All()[l.node.Fetch.Upstream]), err)
}

func brokenHole(n *screen.Node, v view, blamed *upstreams.Upstream, err error) hole {
	failure := &upstreams.Failure{Upstream: blamed.Name, Kind: upstreams.Unusable, Detail: err.Error(), Cause: err}
	return hole{kind: broken, node: n, view: v, detail: &detail{failure: failure}}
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
