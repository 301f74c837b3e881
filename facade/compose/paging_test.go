package compose_test

import (
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

func TestNext(t *testing.T) {
	docs := documents{
		"/l":              `{"total": 5, "rows": [{"v": 1}, {"v": 2}], "links": ["/p/1", "/p/9"], "next": {"href": "/l?page=2{&sort}"}}`,
		"/l?page=2":       `{"next": "?page=3"}`,
		"/l?page=3":       "!307\nLocation: /l?page=4",
		"/l?page=4":       `{"rows": [{"v": 3}, {"v": 4}], "links": "/p/2", "next": "/l?page=5"}`,
		"/l?page=5":       `{"rows": [{"v": 5}], "next": null}`,
		"/h":              "[1, 2]\nLink: </h?last>; rel=last, <$API/h?labels=a,b;c>; title=\"x, y; rel=no\"; rel=\"next\"",
		"/h?labels=a,b;c": "[3]\nLink: </h>; rel=prev",
		"/owner":          `{"one": "/h", "two": ["/h", "/h?labels=a,b;c"]}`,
		"/p/1":            `"one"`, "/p/2": `"two"`,
		"/broken": `{"rows": [1], "next": "/down"}`, "/down": "!503",
	}
	const upTo4 = "/l /l?page=2 /l?page=3 /l?page=4"
	runExamples(t, []example{
		{name: "to the end", node: `get: 'api:/l', at: rows.#.v, next: next`, docs: docs, want: `[1,2,3,4,5]`, calls: upTo4 + " /l?page=5"},
		{name: "to a limit inside a page", node: `get: 'api:/l', at: rows, next: next, limit: 3, fields: {n: v}`, docs: docs, want: `[{"n":1},{"n":2},{"n":3}]`, calls: upTo4},
		{name: "to a limit at a page's end", node: `get: 'api:/l', at: rows.#.v, next: next, limit: 2`, docs: docs, want: `[1,2]`, calls: "/l"},
		{name: "past an empty first page", node: `get: 'api:/l?page=2', at: rows.#.v, next: next`, docs: docs, want: `[3,4,5]`, calls: "/l?page=2 /l?page=3 /l?page=4 /l?page=5"},
		{name: "beside other fields", node: `get: 'api:/l', fields: {rows: {at: rows.#.v, next: next, limit: 4}, total: total}`, docs: docs,
			want: `{"rows":[1,2,3,4],"total":5}`, calls: upTo4},
		{name: "pages of links", node: `get: 'api:/l', fields: {all: {follow: links, next: next, limit: 3, optional: true}}`, docs: docs,
			want: `{"all":["one","two"]}`, calls: upTo4 + " /p/1 /p/2 /p/9"},
		{name: "by a Link header with commas", node: `get: 'api:/h', next: header`, docs: docs, want: `[1,2,3]`, calls: "/h /h?labels=a,b;c"},
		{name: "behind links", node: `get: 'api:/owner', fields: {one: {follow: one, at: '@this', next: header}, two: {follow: two, at: '@this', next: header}}`,
			docs: docs, want: `{"one":[1,2,3],"two":[[1,2,3],[3]]}`, calls: "/owner /h /h?labels=a,b;c"},
		{name: "a later page fails", node: `get: 'api:/broken', at: rows, next: next`, docs: docs, status: badGateway, want: "503"},
		{name: "an optional list keeps its earlier pages", node: `fields: {rows: {get: 'api:/broken', at: rows, next: next, optional: true}}`, docs: docs,
			want: `{"rows":[1],` + errorsAt("/rows/1") + `}`, calls: "/broken /down"},
	})
}

func TestARevalidatedPageTakesItsNewLinkHeader(t *testing.T) {
	origin, portico := front(t, documents{"/l": "[1]", "/l?page=2": "[2]"}, overAPI("", `GET /page: {get: 'api:/l', next: header}`))
	portico.Get("/page").Shows(`[1]`)
	origin.JSON("/l", "[1]", "Link: </l?page=2>; rel=next")
	portico.Notify("create", origin.URL+"/l/2")
	portico.Get("/page").Shows(`[1,2]`)
	origin.Expect("/l", "/l 304", "/l?page=2")
}

func TestPageLinks(t *testing.T) {
	docs := documents{
		"/l": `{"next": "$API/l?q=a+b&p=3&internal=1", "first": {"href": "/l?q=a+b"}, "cursor": "/l?after=x%2By", "offset": "/l?page%5Boffset%5D=40"}` +
			"\nLink: </l?p=3>; rel=next, </l?p=1>; rel=previous, </l?p=9>; rel=last",
	}
	runExamples(t, []example{
		{name: "under the endpoint's names", node: `get: 'api:/l?p={page}{&q}', fields: {next: {page: next}, first: {page: first}, prev: {page: prev}}`,
			docs: docs, query: "page=2&q=a+b", calls: "/l?p=2&q=a%20b", want: `{"next":"/page?page=3&q=a%20b","first":"/page?q=a%20b","prev":null}`},
		{name: "by query", node: `get: 'api:/l', query: {'page[offset]': '{offset}'}, fields: {next: {page: offset}}`,
			docs: docs, calls: "/l", want: `{"next":"/page?offset=40"}`},
		{name: "a cursor keeps what is required", node: `get: 'api:/l{?q,after}', params: {q: {required: true}}, fields: {next: {page: cursor}}`,
			docs: docs, query: "q=oak", calls: "/l?q=oak", want: `{"next":"/page?q=oak&after=x%2By"}`},
		{name: "from the header", node: `get: 'api:/l{?p}', fields: {more: {page: header}, previous: {page: header}, end: {page: header, rel: last}, first: {page: header}}`,
			docs: docs, calls: "/l", want: `{"more":"/page?p=3","previous":"/page?p=1","end":"/page?p=9","first":null}`},
		{name: "narrowing carries on", node: `get: 'api:/l{?p}', fields: {next: {page: header}, other: next}`,
			docs: docs, query: "fields=next", calls: "/l", want: `{"next":"/page?p=3&fields=next"}`},
	})
}

func TestPageLinksOfRequestsThatShareADocument(t *testing.T) {
	origin, portico := front(t, documents{"/l": `{"next": "/l?page=2"}`},
		overAPI("", `GET /{shop}/list: {get: 'api:/l{?page}', params: {view: {}}, fields: {next: {page: next}}}`))
	portico.Get("/a%20b/list").Shows(`{"next":"/a%20b/list?page=2"}`)
	portico.Get("/c/list?view=%22").Shows(`{"next":"/c/list?view=%22&page=2"}`)
	origin.Expect("/l")
}

func TestClientLinks(t *testing.T) {
	runExamples(t, []example{{
		name: "to the first endpoint that can serve each",
		node: `get: 'api:/d', fields: {all: {link: all}, one: {link: all.0, many: true}, none: {link: nope}}`,
		others: []string{
			`GET /v1/translated/{sku}: {get: 'api:/p/{sku}{?lang}', params: {lang: {required: true}}}`,
			`GET /v1/products/{sku}: {get: 'api:/p/{sku}'}`,
			`GET /v2/products/{sku}: {get: 'api:/p/{sku}'}`,
			`GET /v1/user: {get: 'api:/u{/id}'}`,
		},
		docs:  documents{"/d": `{"all": [{"href": "$API/p/a%2Fb{?projection}"}, "p/7/?lang=fr&x=1", "/u/3", "/unserved", "ftp://127.0.0.1/p/1"]}`},
		calls: "/d",
		want:  `{"all":["/v1/products/a%2Fb","/v1/translated/7?lang=fr","/v1/user?id=3",null,null],"one":["/v1/products/a%2Fb"],"none":null}`,
	}})
}

func TestAClientLinkCrossesUpstreamsOfOneService(t *testing.T) {
	origin := scene.NewOrigin(t)
	origin.JSON("/api/cart", `{"product": "/api/p/7"}`)
	scene.Start(t, `
upstreams:
  products: {url: '${API}/api'}
  carts: {url: '${API}/api', forward: [Authorization], timeout: 30s}
endpoints:
  GET /cart: {get: 'carts:/cart', timeout: 30s, fields: {product: {link: product}}}
  GET /products/{id}: {get: 'products:/p/{id}'}
`, scene.Env{"API": origin.URL}).Get("/cart").Shows(`{"product":"/products/7"}`)
}
