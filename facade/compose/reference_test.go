package compose_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// node is a node. As JSON it is the config, and the reference reads it as it stands.
type node struct {
	Copy     string            `json:"-"`
	Get      string            `json:"get,omitempty"`
	Follow   string            `json:"follow,omitempty"`
	At       string            `json:"at,omitempty"`
	Next     string            `json:"next,omitempty"`
	Vars     map[string]string `json:"vars,omitempty"`
	Find     map[string]string `json:"find,omitempty"`
	Batch    map[string]string `json:"batch,omitempty"`
	Limit    int               `json:"limit,omitempty"`
	Optional bool              `json:"optional,omitempty"`
	Many     bool              `json:"many,omitempty"`
	Merge    bool              `json:"merge,omitempty"`
	Fields   map[string]*node  `json:"fields,omitempty"`
}

func (s *node) MarshalJSON() ([]byte, error) {
	if s.Copy != "" {
		return json.Marshal(s.Copy)
	}
	type keys node
	return json.Marshal((*keys)(s))
}

// status stands for a document that answers with no body, and moved for a redirect.
type (
	status int
	moved  string
)

// object is a decoded JSON object.
type object = map[string]any

// reference composes a page as docs/screens.md describes it: one fetch at
// a time, on decoded JSON, with nothing kept.
type reference struct {
	world  map[string]any
	errors []string
}

// outcome is a node's value. It is absent if its target is, and failure is the
// status of a required fetch on its way up to an optional one.
type outcome struct {
	value   any
	absent  bool
	failure status
}

// place is a value in a document, and where in the page it goes.
type place struct {
	value, root any
	pointer     string
}

func (p place) read(path string) any {
	value := p.value
	if rest, ok := strings.CutPrefix(path, "$root."); ok {
		value, path = p.root, rest
	}
	if path == "@this" || path == "" {
		return value
	}
	members, _ := value.(object)
	return members[path]
}

func (r *reference) node(s *node, at place) outcome {
	id := at.read(s.Vars["id"])
	ids, several := id.([]any)
	switch {
	case s.Copy != "":
		return outcome{value: at.read(s.Copy)}
	case s.Vars != nil && (id == nil || several && len(ids) == 0):
		return outcome{absent: true}
	case s.Batch != nil:
		lookUp := func(id any, pointer string) outcome {
			element, ok := r.world[fmt.Sprint("/d/", id)].(object)
			return r.fetch(s, map[bool]any{true: element, false: status(404)}[ok], pointer, func(p place) outcome { return r.show(s, p) })
		}
		if !several && !s.Many {
			return lookUp(id, at.pointer)
		}
		return r.each(cut(id, s.Limit), at.pointer, s.Optional, lookUp)
	case s.Get != "":
		uri := strings.Replace(strings.TrimPrefix(s.Get, "api:"), "{id}", fmt.Sprint(id), 1)
		return r.visit(s, uri, at.pointer, func(p place) outcome { return r.step(s, p, id, s.Limit, s.Many) })
	case s.Follow != "":
		links, ok := at.read(s.Follow).([]any)
		if !ok {
			return r.visit(s, at.read(s.Follow), at.pointer, func(p place) outcome { return r.step(s, p, id, s.Limit, s.Many) })
		}
		return r.each(cut(links, s.Limit), at.pointer, s.Optional, func(link any, pointer string) outcome {
			return r.visit(s, link, pointer, func(p place) outcome { return r.step(s, p, id, 0, false) })
		})
	case s.At != "":
		return r.step(s, at, id, s.Limit, s.Many)
	}
	return r.fields(s, at)
}

func (r *reference) open(link any) (document any, linked bool) {
	if members, ok := link.(object); ok {
		link = members["href"]
	}
	uri, linked := link.(string)
	document = r.world[uri]
	if to, ok := document.(moved); ok {
		document = r.world[string(to)]
	}
	return document, linked
}

func (r *reference) visit(s *node, link any, pointer string, then func(place) outcome) outcome {
	document, linked := r.open(link)
	if !linked {
		return outcome{absent: true}
	}
	return r.fetch(s, document, pointer, then)
}

func (r *reference) fetch(s *node, document any, pointer string, then func(place) outcome) (result outcome) {
	listed := len(r.errors)
	switch code, bodiless := document.(status); {
	case !bodiless:
		result = then(place{document, document, pointer})
	case code == 204 || code == 404 && s.Optional:
		result.absent = true
	default:
		result.failure = code
	}
	if result.failure == 0 || !s.Optional {
		return result
	}
	r.errors = append(r.errors[:listed], fmt.Sprintf(`{"pointer":%q,"upstream":"api","status":%d}`, pointer, result.failure))
	return outcome{absent: true}
}

// cut returns the first elements of a value, which may be no array.
func cut(value any, limit int) []any {
	elements, ok := value.([]any)
	if !ok && value != nil {
		elements = []any{value}
	}
	return elements[:min(len(elements), cmp.Or(limit, len(elements)))]
}

func (r *reference) each(elements []any, pointer string, drop bool, do func(element any, pointer string) outcome) outcome {
	out := []any{}
	for _, element := range elements {
		result := do(element, fmt.Sprint(pointer, "/", len(out)))
		if result.failure != 0 {
			return result
		}
		if !result.absent || !drop {
			out = append(out, result.value)
		}
	}
	return outcome{value: out}
}

func (r *reference) step(s *node, at place, id any, limit int, many bool) outcome {
	value := at.read(s.At)
	if s.Find != nil {
		elements := cut(value, 0)
		value = nil
		if i := slices.IndexFunc(elements, func(e any) bool { return place{value: e}.read("id") == id }); i >= 0 {
			value = elements[i]
		}
	}
	if s.Next != "" {
		// Only nodes without fields are paged here, so no element needs its own page as $root.
		all := slices.Clone(cut(value, 0))
		for page, more := r.open(at.read(s.Next)); more; page, more = r.open(page.(object)[s.Next]) {
			all = append(all, cut(page.(object)[s.At], 0)...)
		}
		value = all
	}
	if _, array := value.([]any); !many && (!array || s.At == "" && limit == 0) {
		return r.show(s, place{value, at.root, at.pointer})
	}
	var sole *node
	for _, field := range s.Fields {
		if len(s.Fields) == 1 && field.Merge && field.Get+field.Follow != "" {
			sole = field
		}
	}
	return r.each(cut(value, limit), at.pointer, sole != nil && sole.Optional, func(element any, pointer string) outcome {
		if sole != nil && element != nil {
			return r.node(sole, place{element, at.root, pointer})
		}
		return r.show(s, place{element, at.root, pointer})
	})
}

func (r *reference) show(s *node, at place) outcome {
	if at.value == nil || s.Fields == nil {
		return outcome{value: at.value}
	}
	return r.fields(s, at)
}

func (r *reference) fields(s *node, at place) outcome {
	out := object{}
	for _, name := range slices.Sorted(maps.Keys(s.Fields)) {
		field, below := s.Fields[name], at
		if !field.Merge {
			below.pointer += "/" + name
		}
		result := r.node(field, below)
		switch members, _ := result.value.(object); {
		case result.failure != 0:
			return result
		case field.Merge:
			for _, name := range field.names() {
				out[name] = members[name]
			}
		case result.absent && field.Many:
			out[name] = []any{}
		default:
			out[name] = result.value
		}
	}
	return outcome{value: out}
}

func (s *node) names() (names []string) {
	for name, field := range s.Fields {
		if field.Merge {
			names = append(names, field.names()...)
		} else {
			names = append(names, name)
		}
	}
	return names
}

// page returns the body, or "" if there is no page.
func (r *reference) page(root *node) string {
	r.errors = nil
	result := r.node(root, place{})
	if result.failure != 0 {
		return ""
	}
	body := encode(result.value)
	if len(r.errors) > 0 {
		return strings.TrimSuffix(body, "}") + `,"_errors":[` + strings.Join(r.errors, ",") + "]}"
	}
	return body
}

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
