package compose_test

import (
	"net/http"
	"strings"
	"testing"
)

var narrowDocuments = documents{
	"/l":     `{"total": 2, "links": ["/p/1"], "meta": {"a": [{"x": 1, "y": 2}, 3, [{"x": 4}]], "b.c": 5}, "lines": [{"n": 1, "p": "/p/1"}, {"n": 2, "p": "/p/9"}]}`,
	"/p/1":   `{"name": "oak", "price": 3, "photo": "/photo"}`,
	"/photo": `{"url": "u", "width": 4}`,
	"/rows":  `[{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]`,
}

const narrowNode = `get: 'api:/l', fields: {total: total, meta: meta, self: {link: links.0},` +
	` items: {follow: links, fields: {name: name, photo: {follow: photo}}},` +
	` lines: {at: lines, fields: {n: n, p: {follow: p, merge: true, optional: true, fields: {price: price}}}}}`

func TestNarrowing(t *testing.T) {
	examples := []example{
		{name: "a pruned link is not fetched", query: "fields=total", want: `{"total":2}`, calls: "/l"},
		{name: "in the config's order", query: "fields=items.name,total", want: `{"total":2,"items":[{"name":"oak"}]}`, calls: "/l /p/1"},
		{name: "into a whole document", query: "fields=items.photo.url", want: `{"items":[{"photo":{"url":"u"}}]}`, calls: "/l /p/1 /photo"},
		{name: "the wider choice wins", query: "fields=items.photo.url&fields=items.photo", want: `{"items":[{"photo":{"url":"u","width":4}}]}`, calls: "/l /p/1 /photo"},
		{name: "into a copied value", query: "fields=meta.a.x,meta.nope", want: `{"meta":{"a":[{"x":1},3,[{"x":4}]],"nope":null}}`, calls: "/l"},
		{name: "a name is not a path", query: "fields=meta.*,meta.@keys", want: `{"meta":{"*":null,"@keys":null}}`, calls: "/l"},
		{name: "away from a merge", query: "fields=lines.n", want: `{"lines":[{"n":1},{"n":2}]}`, calls: "/l"},
		{name: "to a merge, with as many elements", query: "fields=lines.price", want: `{"lines":[{"price":3},{"price":null}]}`, calls: "/l /p/1 /p/9"},
		{name: "a bare array", node: `get: 'api:/rows'`, query: "fields=name", want: `[{"name":"a"},{"name":"b"}]`, calls: "/rows"},
		{name: "a whole merge", node: `get: 'api:/p/1', fields: {name: name, photo: {follow: photo, merge: true}}`, query: "fields=width", want: `{"width":4}`, calls: "/p/1 /photo"},
		{name: "an endpoint that uses fields itself", node: `get: 'api:/photo{?fields}'`, query: "fields=url", want: `{"url":"u","width":4}`, calls: "/photo?fields=url"},
		{name: "an unknown name", query: "fields=items.nmae", status: http.StatusBadRequest, want: "among name, photo"},
		{name: "into a link", query: "fields=self.x", status: http.StatusBadRequest, want: "has no fields"},
		{name: "an empty name", query: "fields=total,,items", status: http.StatusBadRequest, want: "joined by dots"},
		{name: "too long", query: "fields=" + strings.Repeat("total,", 400), status: http.StatusBadRequest, want: "longer than"},
	}
	for i := range examples {
		if examples[i].docs = narrowDocuments; examples[i].node == "" {
			examples[i].node = narrowNode
		}
	}
	runExamples(t, examples)
}

func TestNarrowedPagesShareDocumentsAndDependOnlyOnTheirOwn(t *testing.T) {
	origin, portico := front(t, narrowDocuments, overAPI("", "GET /page: {"+narrowNode+"}"))
	portico.Get("/page?fields=items.name").Shows(`{"items":[{"name":"oak"}]}`)
	portico.Get("/page?fields=items").Shows(`{"items":[{"name":"oak","photo":{"url":"u","width":4}}]}`)
	origin.Expect("/l", "/p/1", "/photo")

	origin.JSON("/photo", `{"url": "new"}`)
	portico.Notify("update", origin.URL+"/photo")
	portico.Get("/page?fields=items.name").Shows(`{"items":[{"name":"oak"}]}`)
	origin.Expect()
	portico.Get("/page?fields=items").Shows(`{"items":[{"name":"oak","photo":{"url":"new"}}]}`)
}
