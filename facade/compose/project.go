package compose

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/upstreams"
)

// projector cuts one document into a fragment. It does no I/O, and the
// fragment shares no memory with the document.
type projector struct {
	plan      *Plan
	variables Variables
	source    upstreams.Target
	content   *upstreams.Content
	root      gjson.Result

	// readRequest is set if the fragment depends on the request's variables.
	readRequest bool
	// links counts the fetches asked for, so that a huge list is given up early.
	links int
	// unmatched collects the paths that matched nothing, if explaining.
	unmatched  []string
	explaining bool

	fromRoot map[config.Path]gjson.Result
	indexes  map[*node]map[string]gjson.Result
}

func (p *projector) overflowed() bool { return p.links > p.plan.composer.limits.Fetches }

// get reads a path from the current value, or with $root. from the document.
func (p *projector) get(n *node, current gjson.Result, path config.Path) gjson.Result {
	var value gjson.Result
	if rest, rooted := strings.CutPrefix(string(path), config.RootPrefix); !rooted {
		value = getValid(current, rest)
	} else if value, rooted = p.fromRoot[path]; !rooted {
		if p.fromRoot == nil {
			p.fromRoot = map[config.Path]gjson.Result{}
		}
		value = getValid(p.root, rest)
		p.fromRoot[path] = value
	}
	if p.explaining && !value.Exists() {
		if note := strings.Join(n.path(), ".") + ": " + string(path); !slices.Contains(p.unmatched, note) {
			p.unmatched = append(p.unmatched, note)
		}
	}
	return value
}

// getValid guards against modifiers and literals, which can make text that is not JSON.
func getValid(current gjson.Result, path string) gjson.Result {
	if path == "@this" {
		return current
	}
	value := current.Get(path)
	if strings.ContainsAny(path, "@!") && !gjson.Valid(value.Raw) {
		return gjson.Result{}
	}
	return value
}

// document writes what n shows of the document that it fetched.
func (p *projector) document(f *fragment, n *node, v view) {
	switch {
	case n.batch != nil:
		p.show(f, n, p.root)
	case v == more && n.pagesLinks():
		p.follow(f, n, p.root)
	case v == item && (n.At == "" || n.Next == ""):
		p.step(f, n, p.root, 0, false, false)
	default:
		p.step(f, n, p.root, n.Limit, n.Many && v == whole, n.Next != "")
	}
}

// value writes a node whose current document is this one.
func (p *projector) value(f *fragment, n *node, current gjson.Result) {
	switch {
	case n.Copy != "":
		copyValue(f, p.get(n, current, n.Copy))
	case n.Link != "":
		p.clientLinks(f, n, current)
	case n.Page != "":
		p.pageLink(f, n, current)
	case n.Get != nil:
		p.fetch(f, n, current)
	case n.Follow != "":
		p.follow(f, n, current)
	case n.At != "":
		p.step(f, n, current, n.Limit, n.Many, n.Next != "")
	default:
		p.object(f, n, current)
	}
}

// step applies at and find, and shows what is there or each element of it.
func (p *projector) step(f *fragment, n *node, current gjson.Result, limit int, many, paged bool) {
	value := current
	if n.At != "" {
		value = p.get(n, current, n.At)
	}
	if n.Find != nil {
		value = p.find(n, current, value)
	}
	iterate := value.IsArray() && (n.At != "" && n.fields != nil || limit > 0)
	if !iterate && !many && !paged {
		p.show(f, n, value)
		return
	}
	var next *hole
	if paged {
		next = p.nextPage(n, current)
	}
	p.list(f, n, value, limit, next, func(element *fragment, value gjson.Result) {
		if len(n.fields) == 1 && n.fields[0].Merge && n.fields[0].Fetches() && value.Type != gjson.Null {
			// The element is nothing but this fetch, so it goes when an optional one does.
			p.value(element, n.fields[0], value)
		} else {
			p.show(element, n, value)
		}
	})
}

// list writes an array. A value that is no array counts as one element, and null as none.
func (p *projector) list(f *fragment, n *node, array gjson.Result, limit int, next *hole, write func(*fragment, gjson.Result)) {
	var elements []hole
	add := func(_, value gjson.Result) bool {
		var element fragment
		write(&element, value)
		elements = append(elements, element.asElement(n))
		return len(elements) != limit && !p.overflowed()
	}
	if array.IsArray() {
		array.ForEach(add)
	} else if array.Type != gjson.Null {
		add(array, array)
	}

	settled := n.Next == "" && !slices.ContainsFunc(elements, func(h hole) bool { return h.kind != inline || h.inner.holes != nil })
	if !settled {
		f.add(hole{kind: list, node: n, target: p.source, detail: &detail{inner: fragment{holes: slices.Clone(elements)}, next: next}})
		return
	}
	f.write("[")
	for i := range elements {
		if i > 0 {
			f.write(",")
		}
		f.text = append(f.text, elements[i].inner.text...)
	}
	f.write("]")
}

// show writes the node's fields of a value, or else the whole value.
func (p *projector) show(f *fragment, n *node, value gjson.Result) {
	switch {
	case value.Type == gjson.Null:
		f.write("null")
	case n.fields != nil:
		p.object(f, n, value)
	case n.Merge && value.IsObject():
		copyUnclaimed(f, n, value)
	default:
		copyValue(f, value)
	}
}

func (p *projector) object(f *fragment, n *node, current gjson.Result) {
	f.write("{")
	for i, field := range n.fields {
		if field.Merge {
			var inner fragment
			p.value(&inner, field, current)
			h := inner.asElement(field)
			h.merged = true
			f.add(h)
			continue
		}
		if i > 0 {
			f.write(",")
		}
		f.text = append(f.text, field.label...)
		p.value(f, field, current)
	}
	f.write("}")
}

// copyValue copies bytes, so numbers keep their digits. Only white space goes.
func copyValue(f *fragment, value gjson.Result) {
	if !value.Exists() {
		f.write("null")
		return
	}
	start := len(f.text)
	f.write(value.Raw)
	if value.Type == gjson.JSON {
		f.text = f.text[:start+len(pretty.UglyInPlace(f.text[start:]))]
	}
}

// copyUnclaimed copies an object that is to be merged, without the names that
// the config gives to the object around it.
func copyUnclaimed(f *fragment, n *node, object gjson.Result) {
	outer := n.parent
	for outer.Merge {
		outer = outer.parent
	}
	claimed, separator := outer.OutputNames(), ""
	f.write("{")
	object.ForEach(func(name, value gjson.Result) bool {
		if !slices.Contains(claimed, name.Str) {
			f.write(separator + name.Raw + ":")
			copyValue(f, value)
			separator = ","
		}
		return true
	})
	f.write("}")
}

// find returns the first element whose paths equal the node's variables. An
// array at the root is indexed once, however many elements look into it.
func (p *projector) find(n *node, current, array gjson.Result) gjson.Result {
	scope := p.scope(n, current)
	var wanted []byte
	for _, match := range n.Find {
		values := scope.values(match.Value)
		if len(values) != 1 {
			return gjson.Result{}
		}
		wanted = appendPart(wanted, values[0])
	}
	index := p.indexes[n]
	if index == nil {
		index = map[string]gjson.Result{}
		for _, element := range slices.Backward(array.Array()) {
			var key []byte
			for _, match := range n.Find {
				key = appendPart(key, upstreams.Text(element.Get(match.Name)))
			}
			index[string(key)] = element
		}
	}
	if strings.HasPrefix(string(n.At), config.RootPrefix) {
		if p.indexes == nil {
			p.indexes = map[*node]map[string]gjson.Result{}
		}
		p.indexes[n] = index
	}
	return index[string(wanted)]
}
