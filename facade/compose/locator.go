package compose

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/upstreams"
)

const (
	// maxBody bounds what a read sends by POST, which is part of its key.
	maxBody = 256 << 10
	// maxWatched bounds the URLs that one read watches.
	maxWatched = 1000
)

var (
	errBodyTooLarge = errors.New("its body is larger than 256 KiB")
	errWatchesMany  = fmt.Errorf("it watches more than %d URLs", maxWatched)
)

// locator turns an address into a hole.
type locator struct {
	*Composer
	*address
	// request and scope are nil while a document is being projected.
	request *build
	scope   *scope
	// paging are the variables that a next has set.
	paging Variables
	// personal spells what has been read that says who the caller is.
	personal []string
	// err is that of a let which has been read, if one failed.
	err error
}

// find looks in the paging variables, the node's vars, and then its lets.
func (l *locator) find(name string) (variable, bool) {
	var found variable
	if i := l.paging.index(name); i >= 0 {
		found = l.paging[i]
	} else if i := l.vars.index(name); i >= 0 {
		found = l.vars[i]
	} else if let := l.node.Let(name); let != nil && l.request != nil {
		found = Variables{}.withValue(name, l.request.letValue(l.scope.binding(let)))[0]
		l.read(let.Node.Personal)
	} else {
		return found, false
	}
	l.err = cmp.Or(l.err, found.value.Err())
	return found, true
}

// values gives a template's variable. The request is the last place to look.
func (l *locator) values(name string) []string {
	if v, ok := l.find(name); ok || l.request == nil {
		return v.values
	}
	if name == config.FieldsParameter && l.request.plan.Endpoint.Narrowable() {
		return nil
	}
	values, declared := l.request.variables.Lookup(name)
	if declared && strings.HasPrefix(name, screen.ClaimPrefix) {
		l.personal = append(l.personal, name+"="+strings.Join(values, "\x00"))
	}
	return values
}

// value is values for an expression.
func (l *locator) value(name string) expr.Value {
	if v, ok := l.find(name); ok {
		return v.value
	}
	value, _ := l.request.plan.Endpoint.Param(name).Value(l.values(name)) // Bind has checked it
	return value
}

// read notes that these operands of the request have gone into the fetch.
func (l *locator) read(personal []int) {
	for _, i := range personal {
		l.personal = append(l.personal, string(l.request.operands[i].AppendJSON([]byte(l.request.plan.Endpoint.Operands[i].Name+":"))))
	}
}

// owner stands for the claims that went into the read, which make its answer the caller's own.
func (l *locator) owner() string {
	if l.personal == nil {
		return ""
	}
	slices.Sort(l.personal)
	l.personal = slices.Compact(l.personal)
	spelt := make([]byte, 0, 128)
	for _, read := range l.personal {
		spelt = appendPart(spelt, read)
	}
	digest := sha256.Sum256(spelt)
	return string(digest[:])
}

func (l *locator) hole(v view) hole {
	n, link := l.node, expandLink(l.link, l.template, l.values)
	read, missing := make(Variables, 0, len(n.Fetch.Variables)), false
	for _, variable := range n.Fetch.Variables {
		read = read.with(variable.Name, l.values(variable.Name))
		missing = missing || variable.Essential && isEmpty(read[len(read)-1].values)
	}
	sought := sought(n, l.vars)
	switch {
	case l.err != nil:
		return failedHole(n, v, l.err)
	case missing || n.Follows() && link == "" || n.Find != nil && sought == "":
		return hole{kind: nothing, node: n, view: v}
	case n.Batch() != nil:
		return l.batch(read)
	}
	target, err := l.locate(l.address, link, read.values)
	if err != nil {
		return l.broken(v, err)
	}
	fetch := upstreams.Read{Target: target}
	if fetch.Body, err = l.encodeBody(); err == nil {
		fetch.Watch, err = l.watched(read)
	}
	if err != nil {
		return failedHole(n, v, err)
	}
	fetch.Owner = l.owner()
	return fetchedHole(n, v, fetch, sought)
}

// locate returns the URL of a fetch: that of link, if the node follows one.
func (c *Composer) locate(a *address, link string, values func(string) []string) (upstreams.Target, error) {
	fetch := a.node.Fetch
	if a.node.Follows() {
		return c.resolveLink(a.source, withQuery(link, fetch.Query, values))
	}
	reference, err := fetch.Template.Expand(values)
	if err != nil {
		return upstreams.Target{}, upstreams.ErrMalformed
	}
	return c.set.All()[fetch.Upstream].Target(withQuery(reference, fetch.Query, values))
}

// encodeBody returns the JSON of a post, or "". Values are encoded, so a user's text stays a string.
func (l *locator) encodeBody() (string, error) {
	var body []byte
	for i, part := range l.node.Fetch.Body {
		if body = append(body, part.Text...); part.Value == nil {
			continue
		}
		value := l.request.evaluate(l.node, l.body[i], l.scope, l)
		if err := value.Err(); err != nil {
			return "", err
		}
		l.read(part.Value.Personal)
		if body = value.AppendJSON(body); len(body) > maxBody {
			return "", errBodyTooLarge
		}
	}
	return string(body), nil
}

// watched returns the subjects of the node's watch. A variable with several values gives a URL for each.
func (l *locator) watched(read Variables) (upstreams.Subjects, error) {
	var targets []upstreams.Target
	for _, watch := range l.node.Fetch.Watch {
		combinations := []Variables{nil}
		for _, v := range watch.Template.Variables {
			values := read.values(v.Name)
			if !v.InPath {
				continue
			}
			if len(targets)+len(combinations)*len(values) > maxWatched {
				return "", errWatchesMany
			}
			var longer []Variables
			for _, combination := range combinations {
				for i := range values {
					longer = append(longer, slices.Clip(combination).with(v.Name, values[i:i+1]))
				}
			}
			combinations = longer
		}
		for _, combination := range combinations {
			reference, _ := watch.Template.Expand(combination.values) // it has been parsed
			target, err := l.set.All()[watch.Upstream].Target(reference)
			if err != nil {
				return "", err
			}
			targets = append(targets, target)
		}
	}
	if targets == nil {
		return "", nil
	}
	return upstreams.SubjectsOf(targets...), nil
}

// broken blames the document that led to a bad URL, or else the upstream that it was for.
func (l *locator) broken(v view, err error) hole {
	return brokenHole(l.node, v, cmp.Or(l.source.Upstream, l.set.All()[l.node.Fetch.Upstream]), err)
}
