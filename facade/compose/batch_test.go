package compose_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

func TestBatch(t *testing.T) {
	docs := documents{
		"/cart": `{"lines": [{"id": 2}, {"id": "1"}, {"id": 9}, {"id": 2}, {}], "ids": [2, 9, 1], "none": [], "big": 9007199254740993}`,
		"/b":    `{"items": [{"sku": 1, "v": "one", "photo": "/photo"}, {"sku": "2", "v": "two"}, {"sku": 9007199254740992}, {"sku": 9007199254740993, "v": "big"}]}`,
		"/bare": `[{"sku": 1, "v": "one"}]`, "/old": "!308\nLocation: /b?moved", "/photo": `"jpg"`, "/down": "!503", "/empty": `{}`,
	}
	const lookup = `at: items, batch: {var: id, key: sku}, fields: {v: v}`
	examples := []example{
		{name: "under an array", node: `at: lines, fields: {p: {get: 'api:/b{?id*}', vars: {id: id}, optional: true, ` + lookup + `}}`,
			want: `[{"p":{"v":"two"}},{"p":{"v":"one"}},{"p":null},{"p":{"v":"two"}},{"p":null}]`, calls: "/b?id=2&id=1&id=9"},
		{name: "merged", node: `at: lines, limit: 3, fields: {id: id, p: {get: 'api:/b{?id}', vars: {id: id}, optional: true, merge: true, ` + lookup + `}}`,
			want: `[{"id":2,"v":"two"},{"id":"1","v":"one"},{"id":9,"v":null}]`, calls: "/b?id=2,1,9"},
		{name: "an array of ids", node: `fields: {p: {get: 'api:/b', query: {'filter[id]': '{id}'}, vars: {id: ids}, optional: true, ` + lookup + `}}`,
			want: `{"p":[{"v":"two"},{"v":"one"}]}`, calls: "/b?filter%5Bid%5D=2,9,1"},
		{name: "limit", node: `fields: {p: {get: 'api:/b{?id}', vars: {id: ids}, limit: 1, ` + lookup + `}}`, want: `{"p":[{"v":"two"}]}`, calls: "/b?id=2"},
		{name: "max", node: `fields: {p: {get: 'api:/b{?id}', vars: {id: ids}, optional: true, at: items, batch: {var: id, key: sku, max: 2}, fields: {v: v}}}`,
			want: `{"p":[{"v":"two"},{"v":"one"}]}`, calls: "/b?id=2,9 /b?id=1"},
		{name: "no ids, no call", node: `fields: {p: {get: 'api:/b{?id}', vars: {id: none}, ` + lookup + `}, q: {get: 'api:/b{?id}', vars: {id: none}, many: true, ` + lookup + `}}`,
			want: `{"p":null,"q":[]}`},
		{name: "ids keep their digits", node: `fields: {p: {get: 'api:/b{?id}', vars: {id: big}, ` + lookup + `}}`, want: `{"p":{"v":"big"}}`, calls: "/b?id=9007199254740993"},
		{name: "ids from the client", node: `params: {id: {}}, fields: {p: {get: 'api:/b{?id,lang}', many: true, ` + lookup + `}}`, query: "id=2&id=1&lang=fr",
			want: `{"p":[{"v":"two"},{"v":"one"}]}`, calls: "/b?id=2,1&lang=fr"},
		{name: "a bare array", node: `fields: {p: {get: 'api:/bare{?id}', vars: {id: ids.2}, batch: {var: id, key: sku}}}`, want: `{"p":{"sku":1,"v":"one"}}`, calls: "/bare?id=1"},
		{name: "an element's links", node: `fields: {p: {get: 'api:/b{?id}', vars: {id: ids.2}, at: items, batch: {var: id, key: sku}, fields: {photo: {follow: photo}}}}`,
			want: `{"p":{"photo":"jpg"}}`, calls: "/b?id=1 /photo"},
		{name: "a redirect", node: `fields: {p: {get: 'api:/old{?id}', vars: {id: ids.0}, ` + lookup + `}, b: {get: 'api:/b', at: items.#}}`,
			want: `{"p":{"v":"two"},"b":4}`, calls: "/old?id=2 /b?moved /b"},
		{name: "an answer without its array", node: `fields: {p: {get: 'api:/empty{?id}', vars: {id: ids}, optional: true, ` + lookup + `}}`, want: `{"p":[]}`, calls: "/empty?id=2,9,1"},
		{name: "a failed lookup", node: `fields: {p: {get: 'api:/down{?id}', vars: {id: ids}, limit: 2, optional: true, ` + lookup + `}}`,
			want: `{"p":[],` + errorsAt("/p/0", "/p/0") + `}`, calls: "/down?id=2,9"},
		{name: "a required id with no match", node: `fields: {p: {get: 'api:/b{?id}', vars: {id: ids}, ` + lookup + `}}`, status: badGateway, want: "404"},
		{name: "a forgotten at", node: `fields: {p: {get: 'api:/b{?id}', vars: {id: ids}, batch: {var: id, key: sku}}}`, status: badGateway, want: "no array"},
		{name: "a wrong key", node: `fields: {p: {get: 'api:/b{?id}', vars: {id: ids}, at: items, batch: {var: id, key: id}}}`, status: badGateway, want: "batch has id"},
	}
	for i := range examples {
		e := &examples[i]
		e.node, e.docs, e.calls = "get: 'api:/cart', "+e.node, docs, "/cart "+e.calls
	}
	runExamples(t, examples)
}

// catalogue answers lookups such as /products?id=1,2 from prices that a test can change.
type catalogue struct {
	mu     sync.Mutex
	prices map[string]int
	// selfLinks gives each element its own URL, and pageSize cuts the answer short.
	selfLinks bool
	pageSize  int
}

func (c *catalogue) set(id string, price int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prices[id] = price
}

func (c *catalogue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var items []string
	next := "null"
	for id := range strings.SplitSeq(r.URL.Query().Get("id"), ",") {
		price, ok := c.prices[id]
		switch {
		case !ok:
		case c.pageSize > 0 && len(items) == c.pageSize:
			next = `"?page=2"`
		case c.selfLinks:
			items = append(items, fmt.Sprintf(`{"id": %s, "price": %d, "_links": {"self": {"href": "/products/%[1]s"}}}`, id, price))
		default:
			items = append(items, fmt.Sprintf(`{"id": %s, "price": %d}`, id, price))
		}
	}
	scene.WriteJSON(w, r, `{"next": `+next+`, "items": [`+strings.Join(items, ",")+`]}`)
}

// frontCatalogue serves GET /prices?id=1&id=2 through a batch at path.
func frontCatalogue(t *testing.T, c *catalogue, path, upstreamKeys, batchKeys string) (*scene.Origin, *scene.Portico) {
	c.prices = map[string]int{"1": 10, "2": 20, "3": 30}
	origin, portico := front(t, nil, overAPI(upstreamKeys, fmt.Sprintf(
		`GET /prices: {get: 'api:%s{?id}', at: items, many: true, optional: true, batch: {var: id, key: id, %s}, fields: {p: price}}`, path, batchKeys)))
	origin.Handle(path, c.ServeHTTP)
	return origin, portico
}

func TestBatchElementsAreSharedAndEvictedOneByOne(t *testing.T) {
	for name, way := range map[string]struct {
		path, upstreamKeys, batchKeys string
		selfLinks                     bool
	}{
		"by resource":                    {path: "/products", batchKeys: "resource: '/products/{id}'"},
		"by resource, on another path":   {path: "/lookup", batchKeys: "resource: '/products/{id}'"},
		"by self links":                  {path: "/products", selfLinks: true},
		"by self links, on another path": {path: "/products/search/byIds", selfLinks: true},
		"by an evicts rule":              {path: "/products/batch", upstreamKeys: "evicts: {'/products/{id}': [/products/batch]}"},
	} {
		t.Run(name, func(t *testing.T) {
			c := &catalogue{selfLinks: way.selfLinks}
			origin, portico := frontCatalogue(t, c, way.path, way.upstreamKeys, way.batchKeys)
			portico.Get("/prices?id=1&id=2").Shows(`[{"p":10},{"p":20}]`)
			portico.Get("/prices?id=4&id=3&id=2").Shows(`[{"p":30},{"p":20}]`)
			portico.Get("/prices?id=3&id=4&id=1").Shows(`[{"p":30},{"p":10}]`)
			origin.Expect(way.path+"?id=1,2", way.path+"?id=4,3")

			c.set("4", 40)
			portico.Notify("create", origin.URL+"/products/4")
			portico.Get("/prices?id=4&id=3&id=2").Shows(`[{"p":40},{"p":30},{"p":20}]`)
			origin.Expect(way.path + "?id=4")

			c.set("2", 21)
			portico.Notify("update", origin.URL+"/products/2")
			portico.Get("/prices?id=1&id=2").Shows(`[{"p":10},{"p":21}]`)
			portico.Get("/prices?id=4&id=3&id=2").Shows(`[{"p":40},{"p":30},{"p":21}]`)
			origin.Expect(way.path + "?id=2")

			portico.Notify("update", origin.URL+way.path)
			portico.Get("/prices?id=1&id=2").Shows(`[{"p":10},{"p":21}]`)
			origin.Expect(way.path + "?id=1,2")
		})
	}
}

func TestElementsWithoutAURLGoWithTheirCollection(t *testing.T) {
	c := &catalogue{}
	origin, portico := frontCatalogue(t, c, "/products", "", "")
	portico.Get("/prices?id=1&id=2").Shows(`[{"p":10},{"p":20}]`)
	c.set("2", 21)
	portico.Notify("update", origin.URL+"/products/2")
	portico.Get("/prices?id=1&id=2").Shows(`[{"p":10},{"p":21}]`)
}

func TestAnEvictionDuringALookupRevokesThatElementAlone(t *testing.T) {
	c := &catalogue{selfLinks: true}
	origin, portico := frontCatalogue(t, c, "/products", "", "")
	hold := origin.Hold("/products")
	early := portico.Begin("/prices?id=1&id=2")
	hold.Await()
	c.set("2", 21)
	portico.Notify("update", origin.URL+"/products/2")
	late := portico.Begin("/prices?id=2&id=1")
	portico.AwaitWaiting(2)
	hold.Release()

	early().Shows(`[{"p":10},{"p":20}]`)
	late().Shows(`[{"p":21},{"p":10}]`)
	portico.Get("/prices?id=1&id=2").Shows(`[{"p":10},{"p":21}]`)
	origin.Expect("/products?id=1,2", "/products?id=2")
}

func TestALookupJoinsTheElementsInFlight(t *testing.T) {
	origin, portico := frontCatalogue(t, &catalogue{}, "/products", "", "")
	first, second := origin.Hold("/products?id=1,2"), origin.Hold("/products?id=3")
	one := portico.Begin("/prices?id=1&id=2")
	first.Await()
	other := portico.Begin("/prices?id=2&id=3")
	second.Await()
	first.Release()
	second.Release()
	one().Shows(`[{"p":10},{"p":20}]`)
	other().Shows(`[{"p":20},{"p":30}]`)
	origin.Expect("/products?id=1,2", "/products?id=3")
}

func TestIdsOnALaterPageOfALookupAreAskedForAgain(t *testing.T) {
	origin, portico := frontCatalogue(t, &catalogue{pageSize: 2}, "/products", "", "")
	portico.Get("/prices?id=1&id=9&id=2&id=3").Shows(`[{"p":10},{"p":20},{"p":30}]`)
	origin.Expect("/products?id=1,9,2,3", "/products?id=9,3")
}

func TestABatchUnderFollowedLinks(t *testing.T) {
	origin, portico := front(t, documents{
		"/orders": `{"links": ["/o/1", "/o/2", "/o/3"]}`, "/o/1": `{"id": 3}`, "/o/2": `{"id": 1}`, "/o/3": `{"id": 3}`,
	}, overAPI("", `GET /page: {get: 'api:/orders', fields: {all: {follow: links, fields: {p: `+
		`{get: 'api:/products{?id}', vars: {id: id}, at: items, batch: {var: id, key: id}, merge: true, fields: {price: price}}}}}}`))
	origin.Handle("/products", (&catalogue{prices: map[string]int{"1": 10, "3": 30}}).ServeHTTP)
	const want = `{"all":[{"price":30},{"price":10},{"price":30}]}`

	// How the ids are grouped depends on when the orders arrive, but each is asked for once.
	portico.Get("/page").Shows(want)
	asked := map[string]int{}
	for _, call := range origin.Calls() {
		if ids, ok := strings.CutPrefix(call.URI, "/products?id="); ok {
			for id := range strings.SplitSeq(ids, ",") {
				asked[id]++
			}
		}
	}
	if !maps.Equal(asked, map[string]int{"1": 1, "3": 1}) {
		t.Errorf("the ids were asked for this often: %v", asked)
	}

	portico.Notify("update", origin.URL+"/products")
	portico.Get("/page").Shows(want)
	if calls := origin.Calls(); len(calls) != 1 || !slices.Contains([]string{"/products?id=3,1", "/products?id=1,3"}, calls[0].URI) {
		t.Errorf("with the orders cached, the calls were %v; want one lookup", calls)
	}
}
