package compose_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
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

	Expr          *formula         `json:"expr,omitempty"`
	When          *formula         `json:"when,omitempty"`
	Where         *formula         `json:"where,omitempty"`
	Sort          *formula         `json:"sort,omitempty"`
	Descending    bool             `json:"descending,omitempty"`
	Let           map[string]*node `json:"let,omitempty"`
	Default       any              `json:"default,omitempty"`
	Required      bool             `json:"required,omitempty"`
	Switch        string           `json:"switch,omitempty"`
	Cases         map[string]*node `json:"cases,omitempty"`
	Else          *node            `json:"else,omitempty"`
	Discriminator string           `json:"discriminator,omitempty"`
	// Params is set on an endpoint's own node.
	Params object `json:"params,omitempty"`
}

func (s *node) MarshalJSON() ([]byte, error) {
	if s.Copy != "" {
		return json.Marshal(s.Copy)
	}
	type keys node
	return json.Marshal((*keys)(s))
}

// formula is an expression, and the same in Go.
type formula struct {
	text string
	eval func(place) any
}

func (f *formula) MarshalJSON() ([]byte, error) { return json.Marshal(f.text) }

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
	value  any
	absent bool
	// leaves is set if an absent element goes from its list.
	leaves  bool
	failure status
}

// place is a value in a document, and where in the page it goes.
type place struct {
	value, root any
	pointer     string
	// lets are those in scope, and k is the request's parameter.
	lets object
	k    int
}

func (p place) at(value any, pointer string) place {
	p.value, p.pointer = value, pointer
	return p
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

// failedCheck is the status of a node that is required, and null.
const failedCheck status = 502

func (r *reference) node(s *node, at place) outcome {
	result := outcome{absent: true}
	if s.When == nil || s.When.eval(at) == true {
		result = r.reach(s, at)
	}
	result.leaves = result.absent && (result.leaves || s.Optional)
	switch {
	case result.failure != 0 || result.value != nil:
	case s.Many:
		return outcome{value: []any{}}
	case s.Default != nil:
		return outcome{value: s.Default}
	case s.Required:
		return outcome{failure: failedCheck}
	}
	return result
}

func (r *reference) reach(s *node, at place) outcome {
	id := at.read(s.Vars["id"])
	ids, several := id.([]any)
	switch {
	case s.Copy != "":
		return outcome{value: at.read(s.Copy)}
	case s.Vars != nil && (id == nil || several && len(ids) == 0):
		return outcome{absent: true}
	case s.Batch != nil:
		document := func(id any) any {
			element, ok := r.world[fmt.Sprint("/d/", id)].(object)
			return map[bool]any{true: element, false: status(404)}[ok]
		}
		lookUp := func(id any, pointer string) outcome {
			return r.fetch(s, document(id), at.at(nil, pointer), func(p place) outcome { return r.show(s, p) })
		}
		if !several && !s.Many && s.Where == nil && s.Sort == nil {
			return lookUp(id, at.pointer)
		}
		return r.eachFetched(s, cut(id, 0), at, document, lookUp)
	case s.Get != "":
		uri := strings.NewReplacer("api:", "", "{id}", fmt.Sprint(id), "{k}", fmt.Sprint(at.k)).Replace(s.Get)
		return r.visit(s, uri, at, func(p place) outcome { return r.step(s, p, id, true) })
	case s.Follow != "":
		links, ok := at.read(s.Follow).([]any)
		if !ok {
			return r.visit(s, at.read(s.Follow), at, func(p place) outcome { return r.step(s, p, id, true) })
		}
		document := func(link any) any { document, _ := r.open(link); return document }
		return r.eachFetched(s, links, at, document, func(link any, pointer string) outcome {
			return r.visit(s, link, at.at(nil, pointer), func(p place) outcome { return r.step(s, p, id, false) })
		})
	case s.At != "":
		return r.step(s, at, id, true)
	}
	return r.present(s, at)
}

// eachFetched shows elements that are each a fetch. With where or sort, those that have no document leave.
func (r *reference) eachFetched(s *node, elements []any, at place, document func(any) any, do func(element any, pointer string) outcome) outcome {
	if s.Where != nil || s.Sort != nil {
		var found []any
		for i, element := range elements {
			if _, bodiless := document(element).(status); !bodiless && document(element) != nil {
				found = append(found, element)
			} else if result := do(element, fmt.Sprint(at.pointer, "/", i)); result.failure != 0 {
				return result
			}
		}
		elements = order(s, found, func(element any) place { return place{document(element), document(element), "", at.lets, at.k} })
	}
	return r.each(cut(elements, s.Limit), at.pointer, do)
}

// order applies where and sort, whose keys are small numbers or null.
func order(s *node, elements []any, value func(any) place) []any {
	elements = slices.DeleteFunc(slices.Clone(elements), func(e any) bool { return s.Where != nil && s.Where.eval(value(e)) != true })
	rank := func(e any) int {
		key, ok := s.Sort.eval(value(e)).(int)
		if !ok {
			return math.MaxInt32
		}
		return map[bool]int{false: key, true: -key}[s.Descending]
	}
	if s.Sort != nil {
		slices.SortStableFunc(elements, func(a, b any) int { return rank(a) - rank(b) })
	}
	return elements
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

func (r *reference) visit(s *node, link any, at place, then func(place) outcome) outcome {
	document, linked := r.open(link)
	if !linked {
		return outcome{absent: true, leaves: s.Optional || s.Switch != ""}
	}
	return r.fetch(s, document, at, then)
}

func (r *reference) fetch(s *node, document any, at place, then func(place) outcome) (result outcome) {
	listed := len(r.errors)
	switch code, bodiless := document.(status); {
	case !bodiless:
		at.value, at.root = document, document
		result = then(at)
	case code == 204 || code == 404 && s.Optional:
		result.absent, result.leaves = true, s.Optional || s.Switch != ""
	default:
		result.failure = code
	}
	if result.failure == 0 || !s.Optional {
		return result
	}
	upstream := map[bool]string{false: "api"}[result.failure == failedCheck]
	r.errors = append(r.errors[:listed], fmt.Sprintf(`{"pointer":%q,"upstream":%q,"status":%d}`, at.pointer, upstream, result.failure))
	return outcome{absent: true, leaves: true}
}

// cut returns the first elements of a value, which may be no array.
func cut(value any, limit int) []any {
	elements, ok := value.([]any)
	if !ok && value != nil {
		elements = []any{value}
	}
	return elements[:min(len(elements), cmp.Or(limit, len(elements)))]
}

func (r *reference) each(elements []any, pointer string, do func(element any, pointer string) outcome) outcome {
	out := []any{}
	for _, element := range elements {
		result := do(element, fmt.Sprint(pointer, "/", len(out)))
		if result.failure != 0 {
			return result
		}
		if !result.leaves {
			out = append(out, result.value)
		}
	}
	return outcome{value: out}
}

func (r *reference) step(s *node, at place, id any, whole bool) outcome {
	limit, many, ordered := 0, whole && s.Many, whole && (s.Where != nil || s.Sort != nil)
	if whole {
		limit = s.Limit
	}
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
	if _, array := value.([]any); !many && !ordered && (!array || s.At == "" && limit == 0) {
		return r.show(s, at.at(value, at.pointer))
	}
	if ordered {
		value = order(s, cut(value, 0), func(element any) place { return at.at(element, "") })
	}
	return r.each(cut(value, limit), at.pointer, func(element any, pointer string) outcome {
		if sole := s.sole(); sole != nil && element != nil {
			return r.node(sole, r.bind(s, at.at(element, pointer)))
		}
		return r.show(s, at.at(element, pointer))
	})
}

// sole returns the only field, if it is a merged fetch.
func (s *node) sole() *node {
	for _, field := range s.Fields {
		if len(s.Fields) == 1 && field.Merge && field.Get+field.Follow != "" {
			return field
		}
	}
	return nil
}

// bind brings the node's lets into scope. Those made here never fail, so it does not matter whether they are read.
func (r *reference) bind(s *node, at place) place {
	for _, name := range slices.Sorted(maps.Keys(s.Let)) {
		value := r.node(s.Let[name], at).value
		lets := object{name: value}
		maps.Copy(lets, at.lets)
		at.lets = lets
	}
	return at
}

func (r *reference) show(s *node, at place) outcome {
	if at.value == nil {
		return outcome{absent: s.Switch != "", leaves: s.Switch != ""}
	}
	return r.present(s, at)
}

func (r *reference) present(s *node, at place) outcome {
	switch at = r.bind(s, at); {
	case s.Expr != nil:
		return outcome{value: s.Expr.eval(at)}
	case s.Fields != nil:
		return r.fields(s, at)
	case s.Switch == "":
		return outcome{value: at.value}
	}
	name := fmt.Sprint(at.read(s.Switch))
	picked := s.Cases[name]
	if picked == nil {
		picked, name = s.Else, "else"
	}
	if picked == nil {
		return outcome{absent: true, leaves: true}
	}
	result := r.node(picked, at)
	if members, ok := result.value.(object); ok && s.Discriminator != "" {
		members[s.Discriminator] = name
	}
	result.leaves = result.absent
	return result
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
			for name, member := range field.members() {
				if out[name] = members[name]; members == nil {
					out[name] = member.Default
				}
			}
		default:
			out[name] = result.value
		}
	}
	return outcome{value: out}
}

func (s *node) members() map[string]*node {
	members := map[string]*node{}
	for name, field := range s.Fields {
		if field.Merge {
			maps.Copy(members, field.members())
		} else {
			members[name] = field
		}
	}
	return members
}

// page returns the body, or "" if there is no page.
func (r *reference) page(root *node, k int) string {
	r.errors = nil
	result := r.node(root, place{k: k})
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
