package compose

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/upstreams"
)

var errSwollen = errors.New("the page is larger than its limit")

// projector cuts one document into a fragment. It does no I/O, and the fragment
// shares no memory with the document. It cannot see the request, which is why
// all users can share what it makes: whatever needs the request becomes a hole.
type projector struct {
	plan    *Plan
	source  upstreams.Target
	content *upstreams.Content
	root    gjson.Result

	// links counts the fetches asked for, so that a huge list is given up early.
	links int
	// copied counts the bytes of values, which $root. and find can repeat for each element.
	copied int
	// unmatched collects the paths that matched nothing, if explaining.
	unmatched  []string
	explaining bool

	fromRoot map[screen.Path]gjson.Result
	indexes  map[*screen.Node]map[string][]gjson.Result
}

func (p *projector) overflowed() bool { return p.links > p.plan.composer.limits.Fetches }

// room is how many more bytes may be copied.
func (p *projector) room() int {
	limits := &p.plan.composer.limits
	return int(limits.Page+limits.Body) - p.copied
}

func (p *projector) swollen() bool { return p.room() < 0 }

// get reads a path from the current value, or with $root. from the document.
func (p *projector) get(n *screen.Node, current gjson.Result, path screen.Path) gjson.Result {
	var value gjson.Result
	if rest, rooted := strings.CutPrefix(string(path), screen.RootPrefix); !rooted {
		value = getValid(current, rest)
	} else if value, rooted = p.fromRoot[path]; !rooted {
		if p.fromRoot == nil {
			p.fromRoot = map[screen.Path]gjson.Result{}
		}
		value = getValid(p.root, rest)
		p.fromRoot[path] = value
	}
	if p.explaining && !value.Exists() {
		if note := strings.Join(n.Location(), ".") + ": " + string(path); !slices.Contains(p.unmatched, note) {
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
	case n.Batch() != nil:
		p.show(f, n, p.root)
	case v == more && n.PagesLinks():
		p.follow(f, n, p.root)
	case v == item && (n.At == "" || n.Next == ""):
		p.step(f, n, p.root, h.seeks(), 0, false, false)
	default:
		p.step(f, n, p.root, h.seeks(), n.Limit, n.Many && v == whole, n.Next != "")
	}
	if p.swollen() {
		refusal := brokenHole(n, v, p.source.Upstream, errSwollen)
		if v == more {
			refusal = hole{kind: list, node: n, detail: &detail{inner: fragment{holes: []hole{refusal}}}}
		}
		f.text, f.holes = f.text[:0], []hole{refusal}
	}
}

// value writes a node whose current document is this one.
func (p *projector) value(f *fragment, n *screen.Node, current gjson.Result) {
	switch {
	case n.Kind == screen.ClientLink:
		p.clientLinks(f, n, current)
	case n.Kind == screen.PageLink:
		p.pageLink(f, n, current)
	case n.Follows():
		p.follow(f, n, current)
	case n.Fetch != nil:
		f.add(p.request(p.address(n, current), whole))
	case n.At != "":
		p.step(f, n, current, sought(n, p.vars(n, current)), n.Limit, n.Many, n.Next != "")
	default:
		p.object(f, n, current)
	}
}

// step applies at and find, and shows what is there or each element of it.
func (p *projector) step(f *fragment, n *screen.Node, current gjson.Result, sought string, limit int, many, paged bool) {
	value := current
	if n.At != "" {
		value = p.get(n, current, n.At)
	}
	show := func(f *fragment, value gjson.Result) {
		iterate := value.IsArray() && (n.At != "" && n.Kind != screen.Whole || limit > 0)
		if !iterate && !many && !paged {
			p.show(f, n, value)
			return
		}
		var next *hole
		if paged {
			next = p.nextPage(n, current)
		}
		p.list(f, n, value, limit, next, func(element *fragment, value gjson.Result) {
			if n.Element != nil && value.Type != gjson.Null {
				// The element is nothing but this fetch, so it goes when an optional one does.
				p.value(element, n.Element, value)
			} else {
				p.show(element, n, value)
			}
		})
	}
	if n.Find != nil {
		p.find(f, n, value, sought, show)
	} else {
		show(f, value)
	}
}

// list writes an array. A value that is no array counts as one element, and null as none.
func (p *projector) list(f *fragment, n *screen.Node, array gjson.Result, limit int, next *hole, write func(*fragment, gjson.Result)) {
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

	known := n.Next == "" && !slices.ContainsFunc(elements, func(h hole) bool { return h.kind != inline || h.inner.holes != nil })
	if !known {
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
func (p *projector) show(f *fragment, n *screen.Node, value gjson.Result) {
	switch {
	case value.Type == gjson.Null:
		f.write("null")
	case n.Kind == screen.Object:
		p.object(f, n, value)
	case n.Merge && value.IsObject() && n.Pick == nil:
		p.copyUnclaimed(f, n, value)
	default:
		p.copyValue(f, value, n.Pick)
	}
}

func (p *projector) object(f *fragment, n *screen.Node, current gjson.Result) {
	f.write("{")
	for i, field := range n.Fields {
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
		f.text = append(f.text, field.Label...)
		p.value(f, field, current)
	}
	f.write("}")
}

func (p *projector) copyValue(f *fragment, value gjson.Result, pick screen.Selection) {
	start := len(f.text)
	f.text = appendPicked(f.text, value, pick, start+p.room())
	p.copied += len(f.text) - start
}

// appendPicked copies bytes, so numbers keep their digits. Only white space goes,
// and the members that pick leaves out. It gives up once out is longer than limit.
func appendPicked(out []byte, value gjson.Result, pick screen.Selection, limit int) []byte {
	start := len(out)
	switch {
	case !value.Exists():
		return append(out, "null"...)
	case value.Type != gjson.JSON:
		return append(out, value.Raw...)
	case pick == nil:
		out = append(out, value.Raw...)
		return out[:start+len(pretty.UglyInPlace(out[start:]))]
	case value.IsArray():
		out = append(out, '[')
		value.ForEach(func(_, element gjson.Result) bool {
			out = append(appendPicked(out, element, pick, limit), ',')
			return len(out) <= limit
		})
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	}
	for _, choice := range pick {
		out = appendPicked(append(append(out, ','), choice.Label...), value.Get(gjson.Escape(choice.Name)), choice.Below, limit)
	}
	out[start] = '{'
	return append(out, '}')
}

// copyUnclaimed copies an object that is to be merged, without the names that
// the config gives to the object around it.
func (p *projector) copyUnclaimed(f *fragment, n *screen.Node, object gjson.Result) {
	outer := n.Parent
	for outer.Merge {
		outer = outer.Parent
	}
	claimed, separator := outer.MemberNames(), ""
	f.write("{")
	object.ForEach(func(name, value gjson.Result) bool {
		if !slices.Contains(claimed, name.Str) {
			f.write(separator + name.Raw + ":")
			p.copyValue(f, value, nil)
			separator = ","
		}
		return true
	})
	f.write("}")
}
