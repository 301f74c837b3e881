package compose

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/upstreams"
)

// A find compares with two kinds of variable. The node's own vars come from a
// document, and narrow the array as it is projected. Others come from the
// request, so each element that is left is projected, and a page picks one.

// sought spells the values of the vars that the node's find compares with.
func sought(n *screen.Node, vars Variables) string {
	return findKey(n, true, func(match screen.Match) []string {
		values, _ := vars.Lookup(match.Variable)
		return values
	})
}

// findKey spells the values for the matches that use the node's own vars, or for
// the others. It is "" unless each is one value.
func findKey(n *screen.Node, own bool, values func(screen.Match) []string) string {
	if n.Find == nil {
		return ""
	}
	key := []byte{'='}
	for _, match := range n.Find {
		if own != (n.Var(match.Variable) != "") {
			continue
		}
		found := values(match)
		if len(found) != 1 {
			return ""
		}
		key = appendPart(key, found[0])
	}
	return string(key)
}

func elementKey(n *screen.Node, own bool, element gjson.Result) string {
	return findKey(n, own, func(match screen.Match) []string {
		return []string{upstreams.Text(getValid(element, string(match.Path)))}
	})
}

// find shows the first element of array that matches.
func (p *projector) find(f *fragment, n *screen.Node, array gjson.Result, sought string, show func(*fragment, gjson.Result)) {
	matching := p.index(n, array)[sought]
	switch {
	case len(matching) == 0:
		show(f, gjson.Result{})
		return
	case !slices.ContainsFunc(n.Find, func(match screen.Match) bool { return n.Var(match.Variable) == "" }):
		show(f, matching[0])
		return
	}
	// A page takes only one of them, so their links do not add up.
	options := choice{}
	offer := func(key string, value gjson.Result) {
		if _, taken := options[key]; !taken && !p.swollen() {
			option := p.perhaps(n, whole, func(f *fragment) { show(f, value) })
			options[key] = option.asElement(n)
			p.copied += holeSize + len(key)
		}
	}
	offer("", gjson.Result{})
	for _, element := range matching {
		offer(elementKey(n, false, element), element)
	}
	f.add(deferredHole(n, whole, options))
}

// index groups an array's elements by what the node's vars are compared with.
// An array at the root is indexed once, however many elements look into it.
func (p *projector) index(n *screen.Node, array gjson.Result) map[string][]gjson.Result {
	if index := p.indexes[n]; index != nil {
		return index
	}
	index := map[string][]gjson.Result{}
	for _, element := range array.Array() {
		for _, match := range n.Find {
			if p.notes != nil {
				p.notePath(n, element, match.Path, getValid(element, string(match.Path)))
			}
		}
		key := elementKey(n, true, element)
		index[key] = append(index[key], element)
	}
	if strings.HasPrefix(string(n.At), screen.RootPrefix) {
		if p.indexes == nil {
			p.indexes = map[*screen.Node]map[string][]gjson.Result{}
		}
		p.indexes[n] = index
	}
	return index
}

// choice is what a find shows for each set of the request's values, and under "" for no match.
type choice map[string]hole

func (c choice) resolve(b *build, h *hole, at *place) hole {
	l := locator{address: &address{node: h.node}, request: b, scope: at.scope}
	option, ok := c[findKey(h.node, false, func(match screen.Match) []string { return l.values(match.Variable) })]
	if l.err != nil {
		return failedHole(h.node, whole, l.err)
	}
	if !ok {
		return c[""]
	}
	return option
}

func (choice) lets(n *screen.Node) []*screen.Let { return n.FindLets }

func (c choice) size() (size int) {
	for key, option := range c {
		size += 2*holeSize + len(key) + option.size()
	}
	return size
}
