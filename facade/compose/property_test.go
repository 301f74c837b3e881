package compose_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/pretty"

	"github.com/portico-bff/portico/fixtures/scene"
)

var seeds = flag.Uint64("seeds", 12, "random worlds to compare with the reference")

const (
	worldSize = 10
	// worldPages is how many of the documents are always objects.
	worldPages = 3
)

// dice makes documents, and nodes that read them.
type dice struct {
	*rand.Rand
	fields int
	// lets are those in scope. Each is a small number or null.
	lets []string
}

func oneOf[T any](d *dice, options ...T) T { return options[d.IntN(len(options))] }

func (d *dice) some(element func() any) any {
	elements := make([]any, d.IntN(4))
	for i := range elements {
		elements[i] = element()
	}
	return elements
}

func (d *dice) id() any { return json.Number(fmt.Sprint(d.IntN(worldSize))) }

func (d *dice) link() any {
	uri := fmt.Sprint("/d/", d.id())
	return oneOf[any](d, uri, uri, object{"href": uri}, nil)
}

func (d *dice) scalar() any {
	return oneOf[any](d, nil, true, "", `{"v":1}`, "a, [b] {", `é\"`, json.Number("1.50"), json.Number("9007199254740993"))
}

func (d *dice) object(depth int) object {
	members := object{"v": d.scalar(), "id": d.id(), "ids": d.some(d.id), "link": d.link(), "links": d.some(d.link)}
	if depth > 0 {
		members["child"] = oneOf[any](d, d.object(depth-1), d.object(depth-1), d.scalar())
		members["rows"] = d.some(func() any { return oneOf[any](d, d.object(depth-1), d.object(depth-1), d.object(0), d.scalar()) })
		members["next"] = oneOf[any](d, nil, "/more/1", "/more/2")
	}
	delete(members, oneOf(d, "v", "id", "ids", "link", "links", "child", "rows", "next"))
	return members
}

func (d *dice) document(id int) any {
	document := d.object(2)
	document["id"] = json.Number(fmt.Sprint(id))
	if id < worldPages {
		return document
	}
	return oneOf[any](d, document, document, document, document, d.some(func() any { return d.object(1) }), moved("/d/0"), status(204), status(404), status(503))
}

// number makes an expression that gives a small number or null, from the document, the request and the lets.
func (d *dice) number() *formula {
	asInt := func(value any) any {
		if n, ok := value.(json.Number); ok {
			whole, _ := n.Int64()
			return int(whole)
		}
		return value
	}
	// An array has no members, and an expression that asks it for one fails.
	terms := []*formula{
		{"(type(this) == map ? this.id : null)", func(p place) any { return asInt(p.read("id")) }},
		{"(type(root) == map ? root.id : null)", func(p place) any { return asInt(p.read("$root.id")) }},
		{"params.k", func(p place) any { return p.k }},
	}
	for _, name := range d.lets {
		terms = append(terms, &formula{name, func(p place) any { return asInt(p.lets[name]) }})
	}
	a, b := oneOf(d, terms...), oneOf(d, terms...)
	return oneOf(d, a, &formula{"(" + a.text + " + " + b.text + ") % 4", func(p place) any {
		x, known := a.eval(p).(int)
		if y, alsoKnown := b.eval(p).(int); known && alsoKnown {
			return (x + y) % 4
		}
		return nil
	}})
}

func (d *dice) condition() *formula {
	n := d.number()
	return &formula{n.text + " > 0", func(p place) any { value, _ := n.eval(p).(int); return value > 0 }}
}

// addContent gives a node lets, and then fields, an expression or a switch.
func (d *dice) addContent(s *node, depth int) {
	defer func(outer []string) { d.lets = outer }(d.lets)
	for range oneOf(d, 0, 0, 1, 2) {
		d.fields++
		name := fmt.Sprintf("l%05d", d.fields)
		if s.Let == nil {
			s.Let = map[string]*node{}
		}
		s.Let[name] = oneOf(d, &node{Copy: "id"}, &node{Expr: d.number()}, &node{Get: "api:/d/{k}", Expr: d.number()}, &node{Get: "api:/d/2", At: "id", When: d.condition()})
		d.lets = append(d.lets, name)
	}
	switch kind := d.IntN(6); {
	case kind == 0 && !s.Merge:
		s.Expr = d.number()
	case kind == 1 && !s.Merge:
		s.Switch, s.Cases, s.Discriminator = "id", map[string]*node{}, oneOf(d, "", "a")
		branch := func() *node {
			if s.Discriminator == "" {
				c := d.node(depth)
				c.Merge = false
				return c
			}
			c := oneOf(d, &node{}, &node{Get: "api:/d/{id}", Vars: map[string]string{"id": "id"}, Optional: true})
			d.addFields(c, depth)
			return c
		}
		for range 5 {
			s.Cases[fmt.Sprint(d.id())] = branch()
		}
		if d.IntN(2) == 0 {
			s.Else = branch()
		}
	default:
		d.addFields(s, depth)
	}
}

// node names fields in ascending order, which is how the reference's maps are encoded.
func (d *dice) node(depth int) *node {
	s, id := &node{}, map[string]string{"id": "id"}
	switch kind := d.IntN(10); {
	case depth == 0 || kind == 0:
		return &node{Copy: oneOf(d, "v", "id", "ids", "child", "@this", "$root.v", "nope")}
	case kind <= 3:
		s.Follow, s.At = oneOf(d, "link", "links", "$root.link"), oneOf(d, "", "", "rows", "child", "@this")
	case kind == 4:
		s.Get, s.Vars, s.At = "api:/d/{id}", id, oneOf(d, "", "", "rows")
	case kind == 5:
		s.Get, s.At, s.Vars = "api:/d{?id*}", "items", map[string]string{"id": oneOf(d, "id", "ids")}
		s.Batch = map[string]string{"var": "id", "key": "id", "max": oneOf(d, "2", "50")}
	case kind == 6:
		s.Get, s.At, s.Vars, s.Find = oneOf(d, "", "api:/d/1"), oneOf(d, "rows", "$root.rows"), id, id
	case kind == 7:
		return &node{At: oneOf(d, "rows", "child"), Next: "next", Limit: d.IntN(6)}
	case kind == 8:
		s.At = oneOf(d, "rows", "child", "@this")
	}
	s.Optional = s.Get+s.Follow != "" && d.IntN(5) > 0
	if s.Merge = d.IntN(4) == 0; !s.Merge && s.Get+s.Follow+s.At != "" {
		s.Many, s.Limit = d.IntN(4) == 0, oneOf(d, 0, 0, 1, 2)
	}
	if d.IntN(6) == 0 {
		s.When = d.condition()
	}
	if s.Merge || s.Get+s.Follow+s.At == "" || d.IntN(5) > 0 {
		d.addContent(s, depth-1)
	}
	if !s.Merge && !s.Many && s.Limit == 0 && s.Switch == "" {
		s.Default, s.Required = oneOf[any](d, nil, nil, nil, []any{"none"}), !s.Optional && s.Expr != nil && s.At == "" && d.IntN(8) == 0
	}
	if !s.Merge && s.Find == nil && s.sole() == nil && (s.At != "") != (s.Follow != "") && d.IntN(3) == 0 {
		s.Where, s.Sort = oneOf(d, nil, d.condition(), d.condition()), oneOf(d, nil, d.number(), d.number())
		s.Descending = s.Sort != nil && d.IntN(2) == 0
	}
	return s
}

func (d *dice) addFields(s *node, depth int) {
	s.Fields = map[string]*node{}
	for range 1 + d.IntN(3) {
		d.fields++
		name := fmt.Sprintf("f%05d", d.fields)
		s.Fields[name] = d.node(depth)
	}
}

// serveWorld answers from world, which mu guards, with white space that a page must not keep.
func serveWorld(origin *scene.Origin, world map[string]any, mu *sync.Mutex) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch document := world[r.URL.Path].(type) {
		case status:
			w.WriteHeader(int(document))
		case moved:
			http.Redirect(w, r, string(document), http.StatusFound)
		case nil:
			var items []object
			for _, id := range r.URL.Query()["id"] {
				if element, ok := world["/d/"+id].(object); ok {
					items = append(items, element)
				}
			}
			scene.WriteJSON(w, r, encode(object{"items": items}))
		default:
			scene.WriteJSON(w, r, string(pretty.Pretty([]byte(encode(document)))))
		}
	}
	origin.Handle("/d", handler)
	for uri := range world {
		origin.Handle(uri, handler)
	}
}

func TestRandomPagesEqualTheReference(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			d := &dice{Rand: rand.New(rand.NewPCG(seed, 1))}
			first, last := d.object(1), d.object(1)
			first["next"], last["next"] = "/more/2", nil
			world := map[string]any{"/more/1": first, "/more/2": last}
			for id := range worldSize {
				world[fmt.Sprint("/d/", id)] = d.document(id)
			}
			roots, endpoints := make([]*node, 25), make([]string, 25)
			for i := range roots {
				roots[i] = &node{Get: fmt.Sprint("api:/d/", d.IntN(worldPages)), Params: object{"k": object{"type": "integer"}}}
				d.addFields(roots[i], 3+i%2)
				if i%3 > 0 {
					// Each request then makes a page of its own, whose lists are assembled.
					roots[i].Fields["z"] = &node{Expr: &formula{"header('X-User') != null", func(place) any { return true }}}
				}
				endpoints[i] = fmt.Sprintf("GET /%d: %s", i, encode(roots[i]))
			}
			origin, portico := front(t, nil, strings.Replace(overAPI("", endpoints...), "limits: {", "limits: {fetches: 100000, ", 1))
			var mu sync.Mutex
			serveWorld(origin, world, &mu)

			naive := reference{world: world}
			for round := range 4 {
				for i, root := range roots {
					for j, k := range []int{0, 1, 1, 2, 0} {
						want, got := naive.page(root, k), portico.Get(fmt.Sprint("/", i, "?k=", k), fmt.Sprint("X-User: ", round, j))
						if root.sorts() {
							// Failures are listed in the order of the upstream's elements, and not of the page's.
							want, got.Body = withoutErrors(want), withoutErrors(got.Body)
						}
						if want == "" && got.Status != badGateway || want != "" && (got.Body != want || !json.Valid([]byte(got.Body))) {
							t.Fatalf("round %d, %s\ngave %d %s\nwant     %s", round, endpoints[i], got.Status, got.Body, want)
						}
					}
				}
				id := d.IntN(worldSize)
				mu.Lock()
				world[fmt.Sprint("/d/", id)] = d.document(id)
				mu.Unlock()
				portico.Notify("update", fmt.Sprint(origin.URL, "/d/", id))
			}
		})
	}
}

func (s *node) sorts() bool {
	return strings.Contains(encode(s), `"where"`) || strings.Contains(encode(s), `"sort"`)
}

// withoutErrors replaces a page's _errors by their number.
func withoutErrors(page string) string {
	page, listed, _ := strings.Cut(page, `,"_errors":`)
	if listed == "" {
		return page
	}
	return fmt.Sprintf(`%s,"_errors":%d}`, page, strings.Count(listed, "pointer"))
}
