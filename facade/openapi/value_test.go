package openapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/openapi"
	"github.com/portico-bff/portico/fixtures/contract"
	"github.com/portico-bff/portico/fixtures/scene"
)

// nodes are nodes, each with values that it can never give.
var nodes = []struct {
	node  string
	never []string
}{
	{`v`, nil},
	{`{at: v}`, nil},
	{`{at: v, many: true}`, []string{`null`, `{}`}},
	{`{fields: {id: v}}`, []string{`null`, `[]`, `{"other": 1}`}},
	{`{at: v, fields: {id: id}}`, []string{`1`, `[1]`, `[[]]`}},
	{`{at: v, limit: 1, fields: {id: id}}`, []string{`1`}},
	{`{at: v, many: true, fields: {id: id}}`, []string{`null`, `{}`}},
	{`{at: v, next: more, fields: {id: id}}`, []string{`{}`}},
	{`{at: v, vars: {n: n}, find: {id: n}, fields: {id: id}}`, []string{`[]`}},
	{`{link: v}`, []string{`{}`, `[1]`}},
	{`{link: v, many: true}`, []string{`null`, `"/a"`}},
	{`{page: v}`, []string{`[]`}},
	{`{follow: v}`, nil},
	{`{follow: v, fields: {id: id}}`, []string{`1`, `[[]]`}},
	{`{follow: v, optional: true, fields: {id: id}}`, []string{`1`}},
	{`{follow: v, optional: true, many: true, fields: {id: id}}`, []string{`null`, `{}`}},
	{`{follow: v, optional: true, at: items, fields: {id: id}}`, []string{`1`, `[[1]]`}},
	{`{follow: v, optional: true, at: items, many: true, fields: {id: id}}`, []string{`null`}},
	{`{follow: v, optional: true, at: items, next: more}`, []string{`{}`}},
	{`{follow: v, optional: true, next: more, fields: {id: id}}`, []string{`{}`}},
	{`{get: "o:/{v}", vars: {v: v}, optional: true, fields: {id: id}}`, []string{`[]`}},
	{`{get: "o:/{v}", vars: {v: v}, optional: true, limit: 1, fields: {id: id}}`, []string{`1`}},
	{`{get: "o:/{v}", vars: {v: v}, optional: true, many: true}`, []string{`null`}},
	{`{get: "o:/list{?id*}", vars: {id: v}, optional: true, batch: {var: id, key: id}, fields: {id: id}}`, []string{`1`}},
	{`{get: "o:/list{?id*}", vars: {id: v}, optional: true, many: true, batch: {var: id, key: id}}`, []string{`null`}},
	{`{fields: {m: {merge: true, follow: v, optional: true, fields: {o: {fields: {id: id}}, l: {at: id, many: true}}}}}`, []string{`{"m": {}}`, `{"o": 1}`}},
	{`{fields: {m: {merge: true, fields: {o: {fields: {id: id}}}}}}`, []string{`{"o": null}`}},
	{`{fields: {n: n, m: {merge: true, follow: v, optional: true}}}`, []string{`[]`}},
	{`{at: v, fields: {m: {merge: true, follow: href, optional: true, fields: {id: id}}}}`, []string{`1`}},
	{`{at: n, type: integer}`, []string{`"1"`, `[1]`}},
	{`{at: n, many: true, type: integer}`, []string{`1`, `["1"]`}},
	{`{get: "o:/list", type: array}`, []string{`{}`}},
	{`{get: "o:/list", at: "@this", type: array, fields: {id: id}}`, []string{`{}`}},
	{`{get: "o:/object", at: items.0, type: object, fields: {id: id}}`, []string{`[]`}},
}

// values are what v is in turn: data of each type, and links to each kind of answer.
var values = []string{
	`null`, `1`, `[]`, `{"id": 1}`, `[{"id": 1}, null, 2, [3]]`, `[1, 9]`, `"object"`, `"list"`, `"empty"`, `"gone"`, `"broken"`,
	`{"href": "/object"}`, `[{"href": "/object"}, {"href": "/list"}, {"href": "/gone"}, {"href": "/broken"}, {"href": "/empty"}, null]`,
	`["/object", "/list"]`, `"/object?page=2"`,
}

func TestEveryPageFitsItsSchemaWhateverTheData(t *testing.T) {
	origin := scene.NewOrigin(t)
	origin.JSON("/object", `{"id": 1, "items": [{"id": 2}, null]}`)
	origin.JSON("/list", `[{"id": 1}, {"id": 2}]`)
	origin.Status("/empty", 204)
	origin.Status("/broken", 500)
	for i, value := range values {
		origin.JSON(fmt.Sprint("/root", i), `{"n": 1, "v": `+value+`}`)
	}
	var yaml strings.Builder
	yaml.WriteString("upstreams:\n  o: {url: \"${ORIGIN}\", retries: 0, timeout: 20s, breaker: {failures: 0}}\nlimits: {timeout: 20s}\nendpoints:\n")
	yaml.WriteString("  GET /object: {get: \"o:/object\"}\n")
	for i, example := range nodes {
		fmt.Fprintf(&yaml, "  GET /%d:\n    get: o:/root{value}\n    fields:\n      x: %s\n", i, example.node)
	}
	p := scene.Start(t, yaml.String(), scene.Env{"ORIGIN": origin.URL})
	document := contract.Load(t, []byte(p.Get(openapi.Path).Is(200).Body))

	for i, example := range nodes {
		path, pages := fmt.Sprint("/", i), 0
		for v, value := range values {
			// A required link that fails leaves no page to check.
			if answer := p.Get(fmt.Sprint(path, "?value=", v)); answer.Status == 200 {
				if pages++; document.Page(path, answer.Body) != nil {
					t.Errorf("%s gives %s for %s, which its schema refuses", example.node, answer.Body, value)
				}
			}
		}
		if pages < len(values)/2 {
			t.Errorf("%s gave only %d pages", example.node, pages)
		}
		for _, value := range example.never {
			if document.Page(path, `{"x": `+value+`}`) == nil {
				t.Errorf("the schema of %s allows %s", example.node, value)
			}
		}
	}
}
