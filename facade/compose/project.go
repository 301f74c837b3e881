package compose

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/upstreams"
)

var errSwollen = errors.New("the page is larger than its limit")

// projector cuts one document into a fragment. It does no I/O, and the fragment
// shares no memory with the document. It cannot see the request, which is why
// all users can share what it makes: whatever needs the request becomes a hole.
type projector struct {
	plan    *Plan
	source  upstreams.Read
	content *upstreams.Content
	root    gjson.Result

	// links counts the fetches asked for, so that a huge list is given up early.
	links int
	// copied counts the bytes of values, which $root. and find can repeat for each element.
	copied int
	// steps counts the work of its expressions.
	steps int
	// unmatched collects the paths that matched nothing, and notes the rest, if explaining.
	unmatched []string
	notes     *notes

	frames    []*frame
	indexed   expr.Value
	constants map[*screen.Program]expr.Value
	fromRoot  map[screen.Path]gjson.Result
	indexes   map[*screen.Node]map[string][]gjson.Result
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
	p.notePath(n, current, path, value)
	return value
}

// notePath tells an explanation whether a path matched.
func (p *projector) notePath(n *screen.Node, current gjson.Result, path screen.Path, value gjson.Result) {
	if p.notes == nil {
		return
	}
	matched := value.Exists()
	// items.#.prize gives an empty array, not nothing. Only an array with elements tells.
	if array, _, each := strings.Cut("."+string(path), ".#."); each && value.Raw == "[]" {
		if rest, rooted := strings.CutPrefix(array+".", "."+screen.RootPrefix); rooted {
			current, array = p.root, strings.TrimSuffix("."+rest, ".")
		}
		if getValid(current, (array + ".#")[1:]).Int() == 0 {
			return
		}
		matched = false
	}
	p.notes.addPath(PathUse{*n.Source, path}, matched)
	if note := strings.Join(n.Location(), ".") + ": " + string(path); !matched && !slices.Contains(p.unmatched, note) {
		p.unmatched = append(p.unmatched, note)
	}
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
	case n.Batch() != nil && v == item:
		p.item(f, n, p.root)
	case n.Batch() != nil && v == more && !n.Optional && !p.root.Get("0").Exists():
		// Of a list of ids, each is expected to exist.
		f.add(hole{kind: broken, node: n, view: v, detail: &detail{failure: upstreams.AnsweredWith(p.source.Upstream.Name, http.StatusNotFound)}})
	case v == more && n.PagesLinks():
		p.follow(f, n, p.root)
	default:
		p.step(f, n, p.root, h.seeks(), v)
	}
	if p.swollen() {
		f.text, f.holes = f.text[:0], []hole{brokenHole(n, v, p.source.Upstream, errSwollen)}
	}
}

// value writes a node whose current document is this one.
func (p *projector) value(f *fragment, n *screen.Node, current gjson.Result) {
	if n.When == nil && n.Kind != screen.Switch && !n.Checks() {
		p.reach(f, n, current)
		return
	}
	var own fragment
	p.conditional(&own, n, current)
	// Whether there is no value matters to a merge, and to a list that a case is in.
	if h := own.sole(); h != nil && h.kind == nothing && !h.checked && !n.Merge && !n.IsCase {
		own = fragment{text: []byte(absentText(n))}
	}
	if own.holes != nil {
		h := own.asElement(n)
		if h.node != n || h.checked {
			h = hole{kind: inline, node: n, detail: &detail{inner: own}}
		}
		h.checked = n.Checks()
		f.add(h)
	} else if text, err := check(n, own.text, 0); err != nil {
		f.add(failedHole(n, whole, err))
	} else {
		f.text = append(f.text, text...)
	}
}

// absentText is what a node shows when it has no value.
func absentText(n *screen.Node) string {
	if n.Many {
		return "[]"
	}
	return "null"
}

// reach goes to the node's value, by a fetch or a path, and shows it.
func (p *projector) reach(f *fragment, n *screen.Node, current gjson.Result) {
	switch {
	case n.Follows():
		p.follow(f, n, current)
	case n.Fetch != nil:
		f.add(p.request(p.address(n, current), whole))
	case n.At != "":
		p.step(f, n, current, sought(n, p.vars(n, current)), whole)
	case n.Lets == nil:
		p.present(f, n, current)
	default:
		p.scope(f, n, current, false, func(f *fragment) { p.present(f, n, current) })
	}
}

// step applies at and find, and shows what is there or each element of it.
func (p *projector) step(f *fragment, n *screen.Node, current gjson.Result, sought string, v view) {
	value := current
	if n.At != "" && n.Batch() == nil {
		value = p.get(n, current, n.At)
	}
	if n.Find != nil {
		p.find(f, n, value, sought, func(f *fragment, found gjson.Result) { p.showEach(f, n, current, found, v) })
	} else {
		p.showEach(f, n, current, value, v)
	}
}

// showEach shows a value in the document at current, or each of its elements.
func (p *projector) showEach(f *fragment, n *screen.Node, current, value gjson.Result, v view) {
	limit, paged := n.Limit, n.Paged()
	if v == item && (n.At == "" || !paged) {
		// The limit and the paging are those of the array of links.
		limit, paged = 0, false
	}
	ordered := n.Order != nil && v != item
	iterate := value.IsArray() && (n.At != "" && n.Kind != screen.Whole || limit > 0) || paged || n.Many && v != item
	var next *hole
	if paged {
		next = p.nextPage(n, current)
	}
	switch {
	case ordered:
		p.orderedList(f, n, value, next, v)
	case !iterate:
		p.item(f, n, value)
	case n.OrderedBy != nil:
		f.add(failedHole(n, v, errNestedOrder))
	default:
		p.list(f, n, elementsOf(value), limit, next, v == more, func(element *fragment, value gjson.Result) { p.element(element, n, value, false) })
	}
}

// item shows a value that is no element of an array in this document.
func (p *projector) item(f *fragment, n *screen.Node, value gjson.Result) {
	p.show(f, n, value, n.OrderedBy != nil, false)
}

// element shows an element of an array in this document.
func (p *projector) element(f *fragment, n *screen.Node, value gjson.Result, ordered bool) {
	p.show(f, n, value, ordered, n.Element != nil)
}

// show writes what the node shows of a value, or null for null. If bare, that is
// nothing but the fetch of its Element, so it goes when an optional one does.
func (p *projector) show(f *fragment, n *screen.Node, value gjson.Result, ordered, bare bool) {
	write := func(f *fragment) {
		switch {
		case value.Type == gjson.Null && n.Kind != screen.Switch:
			f.write("null")
		case bare:
			p.value(f, n.Element, value)
		default:
			p.present(f, n, value)
		}
	}
	if !ordered && (n.Lets == nil || value.Type == gjson.Null) {
		write(f)
	} else {
		p.scope(f, n, value, ordered, write)
	}
}

// present writes a node's content, by its kind.
func (p *projector) present(f *fragment, n *screen.Node, value gjson.Result) {
	switch {
	case n.Kind == screen.Object:
		p.object(f, n, value)
	case n.Kind == screen.Computed:
		p.computed(f, n, value)
	case n.Kind == screen.Switch:
		p.branch(f, n, value)
	case n.Kind == screen.ClientLink:
		p.clientLinks(f, n, value)
	case n.Kind == screen.PageLink:
		p.pageLink(f, n, value)
	case n.Kind == screen.PageURL:
		f.add(deferredHole(n, whole, pageURL(p.captureAll(n, n.Parameters, value))))
	case n.Tag != nil || n.Merge && value.IsObject() && n.Pick == nil:
		p.copyUnclaimed(f, n, value)
	default:
		p.copyValue(f, value, n.Pick)
	}
}

// branch shows the case that a switch picks.
func (p *projector) branch(f *fragment, n *screen.Node, value gjson.Result) {
	picked, name := n.Else, p.get(n, value, n.Switch)
	if i := slices.IndexFunc(n.Cases, func(c *screen.Node) bool { return name.Type != gjson.Null && c.Name == upstreams.Text(name) }); i >= 0 {
		picked = n.Cases[i]
	}
	if picked == nil || value.Type == gjson.Null {
		f.add(hole{kind: nothing, node: n, view: item})
	} else {
		p.value(f, picked, value)
	}
}

func (p *projector) object(f *fragment, n *screen.Node, current gjson.Result) {
	f.text = append(append(f.text, '{'), n.Tag...)
	for i, field := range n.Fields {
		if field.Merge {
			var inner fragment
			p.value(&inner, field, current)
			h := inner.asElement(field)
			if h.node != field {
				h = hole{kind: inline, node: field, detail: &detail{inner: inner}}
			}
			h.merged = true
			f.add(h)
			continue
		}
		if i > 0 || n.Tag != nil {
			f.write(",")
		}
		f.text = append(f.text, field.Label...)
		p.copied += len(field.Label)
		p.value(f, field, current)
	}
	f.write("}")
}
