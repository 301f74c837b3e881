package compose

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/upstreams"
)

var errSwollen = errors.New("the page is larger than its limit")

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
	// copied counts the bytes of values, which $root. and find can repeat for each element.
	copied int
	// unmatched collects the paths that matched nothing, if explaining.
	unmatched  []string
	explaining bool

	fromRoot map[config.Path]gjson.Result
	indexes  map[*node]map[string]gjson.Result
}

func (p *projector) overflowed() bool { return p.links > p.plan.composer.limits.Fetches }

func (p *projector) swollen() bool {
	limits := &p.plan.composer.limits
	return p.copied > int(limits.Page+limits.Body)
}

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

// getValid guards against gjson's leniency. It reads brackets inside a string as
// structure, and its modifiers and literals can make text that is not JSON.
func getValid(current gjson.Result, path string) gjson.Result {
	if path == "@this" {
		return current
	}
	if current.Type == gjson.String && strings.IndexAny(path, "@![{") != 0 {
		return gjson.Result{}
	}
	value := current.Get(path)
	if strings.ContainsAny(path, "@![{|#") && !gjson.Valid(value.Raw) {
		return gjson.Result{}
	}
	return value
}

// document writes what the node of h shows of the document that h fetched.
func (p *projector) document(f *fragment, h *hole) {
	n, v := h.node, h.view
	switch {
	case n.batch != nil:
		p.show(f, n, p.root)
	case v == more && n.pagesLinks():
		p.follow(f, n, p.root)
	case v == item && (n.At == "" || n.Next == ""):
		p.step(f, n, p.root, h.seeks(), 0, false, false)
	default:
		p.step(f, n, p.root, h.seeks(), n.Limit, n.Many && v == whole, n.Next != "")
	}
	if p.swollen() {
		refusal := p.hole(n, v, upstreams.Target{}, errSwollen)
		if v == more {
			refusal = hole{kind: list, node: n, detail: &detail{inner: fragment{holes: []hole{refusal}}}}
		}
		f.text, f.holes = f.text[:0], []hole{refusal}
	}
}

// value writes a node whose current document is this one.
func (p *projector) value(f *fragment, n *node, current gjson.Result) {
	switch {
	case n.Copy != "":
		p.copyValue(f, p.get(n, current, n.Copy))
	case n.Link != "":
		p.clientLinks(f, n, current)
	case n.Page != "":
		p.pageLink(f, n, current)
	case n.Get != nil:
		p.fetch(f, n, current)
	case n.Follow != "":
		p.follow(f, n, current)
	case n.At != "":
		p.step(f, n, current, p.scope(n, current).sought(), n.Limit, n.Many, n.Next != "")
	default:
		p.object(f, n, current)
	}
}

// step applies at and find, and shows what is there or each element of it.
func (p *projector) step(f *fragment, n *node, current gjson.Result, sought string, limit int, many, paged bool) {
	value := current
	if n.At != "" {
		value = p.get(n, current, n.At)
	}
	if n.Find != nil {
		value = p.find(n, value, sought)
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
		if len(n.Fields) == 1 && n.fields[0].Merge && n.fields[0].Fetches() && value.Type != gjson.Null {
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
		return len(elements) != limit && !p.overflowed() && !p.swollen()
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
	case n.picks && value.IsArray():
		p.pickEach(f, n, value)
	case n.fields != nil && (!n.picks || value.IsObject()):
		p.object(f, n, value)
	case n.Merge && value.IsObject():
		p.copyUnclaimed(f, n, value)
	default:
		p.copyValue(f, value)
	}
}

// pickEach narrows each element of an array that was shown whole.
func (p *projector) pickEach(f *fragment, n *node, array gjson.Result) {
	f.write("[")
	for i, element := range array.Array() {
		if i > 0 {
			f.write(",")
		}
		p.show(f, n, element)
	}
	f.write("]")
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
func (p *projector) copyValue(f *fragment, value gjson.Result) {
	if !value.Exists() {
		f.write("null")
		return
	}
	start := len(f.text)
	f.write(value.Raw)
	if value.Type == gjson.JSON {
		f.text = f.text[:start+len(pretty.UglyInPlace(f.text[start:]))]
	}
	p.copied += len(f.text) - start
}

// copyUnclaimed copies an object that is to be merged, without the names that
// the config gives to the object around it.
func (p *projector) copyUnclaimed(f *fragment, n *node, object gjson.Result) {
	outer := n.parent
	for outer.Merge {
		outer = outer.parent
	}
	claimed, separator := outer.OutputNames(), ""
	f.write("{")
	object.ForEach(func(name, value gjson.Result) bool {
		if !slices.Contains(claimed, name.Str) {
			f.write(separator + name.Raw + ":")
			p.copyValue(f, value)
			separator = ","
		}
		return true
	})
	f.write("}")
}

// find returns the first element whose paths spell sought. An
// array at the root is indexed once, however many elements look into it.
func (p *projector) find(n *node, array gjson.Result, sought string) gjson.Result {
	if sought == "" {
		return gjson.Result{}
	}
	index := p.indexes[n]
	if index == nil {
		index = map[string]gjson.Result{}
		for _, element := range slices.Backward(array.Array()) {
			var key []byte
			for _, match := range n.Find {
				key = appendPart(key, upstreams.Text(getValid(element, match.Name)))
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
	return index[sought]
}
