package openapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/apitype"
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
	{`{at: v, fields: {id: id}}`, nil},
	{`{at: v, type: object, fields: {id: id}}`, []string{`1`, `[]`, `{}`}},
	{`{at: v, limit: 1, many: true, fields: {id: id}}`, []string{`1`, `[1]`, `[[]]`}},
	{`{at: v, many: true, fields: {id: id}}`, []string{`null`, `{}`}},
	{`{at: v, next: more, fields: {id: id}}`, []string{`{}`}},
	{`{at: v, vars: {n: n}, find: {id: n}, fields: {id: id}}`, []string{`[]`}},
	{`{link: v}`, nil},
	{`{link: v, type: string}`, []string{`{}`, `[]`}},
	{`{link: v, many: true}`, []string{`null`, `"/a"`}},
	{`{page: v}`, []string{`[]`}},
	{`{follow: v}`, nil},
	{`{follow: v, type: object, fields: {id: id}}`, []string{`1`, `[]`}},
	{`{follow: v, optional: true, fields: {id: id}}`, nil},
	{`{follow: v, optional: true, many: true, fields: {id: id}}`, []string{`null`, `{}`}},
	{`{follow: v, optional: true, at: items, many: true, type: object, fields: {id: id}}`, []string{`1`, `[[]]`}},
	{`{follow: v, optional: true, at: items, many: true, fields: {id: id}}`, []string{`null`}},
	{`{follow: v, optional: true, at: items, next: more}`, []string{`{}`}},
	{`{follow: v, optional: true, next: more, fields: {id: id}}`, []string{`{}`}},
	{`{get: "o:/{v}", vars: {v: v}, optional: true, fields: {id: id}}`, []string{`[]`}},
	{`{get: "o:/{v}", vars: {v: v}, optional: true, limit: 1, fields: {id: id}}`, nil},
	{`{get: "o:/{v}", vars: {v: v}, optional: true, many: true}`, []string{`null`}},
	{`{get: "o:/list{?id*}", vars: {id: v}, optional: true, type: object, batch: {var: id, key: id}, fields: {id: id}}`, []string{`1`}},
	{`{get: "o:/list{?id*}", vars: {id: v}, optional: true, many: true, batch: {var: id, key: id}}`, []string{`null`}},
	{`{fields: {m: {merge: true, follow: v, optional: true, fields: {o: {fields: {id: id}}, l: {at: id, many: true}}}}}`, []string{`{"m": {}}`, `{"o": 1}`}},
	{`{fields: {m: {merge: true, fields: {o: {fields: {id: id}}}}}}`, []string{`{"o": null}`}},
	{`{fields: {n: n, m: {merge: true, follow: v, optional: true}}}`, []string{`[]`}},
	{`{at: v, type: object, fields: {m: {merge: true, follow: href, optional: true, fields: {id: id}}}}`, []string{`1`}},
	{`{at: n, type: integer}`, []string{`"1"`, `[1]`}},
	{`{at: n, many: true, type: integer}`, []string{`1`, `["1"]`}},
	{`{get: "o:/list", type: array}`, []string{`{}`}},
	{`{get: "o:/list", at: "@this", type: array, fields: {id: id}}`, []string{`{}`}},
	{`{get: "o:/object", at: items.0, type: object, fields: {id: id}}`, []string{`[]`}},
	{`{get: "o:/list{?id*}", vars: {id: v}, optional: true, many: true, batch: {var: id, key: id}, shape: Card}`, []string{`null`}},

	{`{shape: Card}`, []string{`null`, `{}`, `{"id": null, "tags": []}`, `{"id": 1, "tags": null}`}},
	{`{at: v, many: true, shape: Card}`, []string{`[{}]`}},
	{`{at: v, many: true, required: true, shape: Card}`, []string{`[null]`}},
	{`{at: v, type: object, required: true, shape: Card}`, []string{`null`}},
	{`{at: v, type: integer, default: 0}`, []string{`null`, `1.5`}},
	{`{at: v, type: object, default: {id: 0, tags: []}, shape: Card}`, []string{`null`, `{}`}},
	{`{at: v, type: object, default: {}, shape: Card}`, nil},
	{`{at: v, type: array, default: [], shape: Card}`, []string{`null`}},
	{`{follow: v, optional: true, required: true, where: "true", shape: Card}`, []string{`[null]`}},
	{`{follow: v, optional: true, type: object, default: {id: 0, tags: []}, shape: Card}`, []string{`null`}},
	{`{when: this.v == 1, shape: Card}`, []string{`{}`}},
	{`{when: this.v == 1, at: v, many: true}`, []string{`null`}},
	{`{when: params.value == "1", at: v, many: true, let: {a: id}, fields: {a: {expr: a}}}`, []string{`null`}},
	{`{let: {a: {follow: v}}, optional: true, fields: {a: {expr: a}}}`, []string{`{}`}},
	{`{expr: this.v}`, nil},
	{`{expr: this.v * 2, type: number, optional: true, default: 0}`, []string{`null`, `"1"`}},
	{`{expr: this.v, type: array}`, []string{`1`}},
	{`{at: v, many: true, expr: this == 1, type: boolean}`, []string{`true`, `[1]`}},
	{`{at: v, sort: "1", shape: Card}`, []string{`{"id": 1, "tags": []}`}},
	{`{page: {value: "this.v == 1 ? 2 : null"}}`, []string{`1`}},
	{`{at: v, many: true, fields: {c: {get: "o:/{v}", vars: {v: "@this"}, merge: true, optional: true, shape: Card}}}`, []string{`[{"id": 1, "tags": null}]`}},
	{`{at: v, many: true, fields: {c: {follow: "@this", merge: true, optional: true, shape: Card}}}`, []string{`{}`}},
	{`{follow: v, many: true, optional: true, fields: {c: {get: "o:/{v}", vars: {v: id}, merge: true, optional: true, shape: Card}}}`, []string{`[{"id": null, "tags": []}]`}},
	{`{fields: {n: n, c: {follow: v, merge: true, optional: true, shape: Card}}}`, []string{`{"n": 1}`, `{"n": 1, "id": null, "tags": []}`}},
	{`{at: v, many: true, switch: id, discriminator: kind, cases: {1: {shape: Card}}, else: {fields: {id: {at: nope, type: string}}}}`,
		[]string{`[null]`, `[{"kind": "2", "id": 1, "tags": []}]`, `[{"kind": "1", "id": 1}]`, `[{"kind": "else", "id": 1}]`, `[{"id": 1, "tags": []}]`}},
	{`{at: v, many: true, switch: id, discriminator: kind, cases: {1: {get: "o:/empty", shape: Card}}, else: "@this"}`, []string{`[{}]`}},
	{`{at: v, many: true, switch: id, cases: {1: {when: params.value == "3", shape: Card}}}`, []string{`[null]`}},
	{`{at: v, type: object, switch: id, cases: {1: {shape: Card}}, else: {fields: {other: href}}}`, []string{`{}`, `{"id": 1}`}},
	{`{at: v, many: true, switch: id, cases: {1: {at: id, type: integer}}, else: {expr: "0.5", type: number}}`, []string{`["1"]`}},
	{`{at: v, many: true, switch: id, cases: {1: {shape: Card}}, else: {at: href, many: true}}`, []string{`null`}},
	{`{follow: v, optional: true, many: true, switch: id, discriminator: kind, cases: {1: {shape: Card}}}`, []string{`[null]`}},
	{`{fields: {s: {merge: true, at: v, switch: id, discriminator: kind, cases: {1: {shape: Card}}}}}`, []string{`null`, `{"id": "1"}`}},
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
	yaml.WriteString("upstreams:\n  o: {url: \"${ORIGIN}\", retries: 0, timeout: 20s, breaker: {failures: 0}}\nlimits: {timeout: 20s}\n")
	yaml.WriteString("shapes: {Card: {id: {at: id, type: integer, default: 0}, tags: {at: tags, many: true, type: string}}}\nendpoints:\n")
	yaml.WriteString("  GET /object: {get: \"o:/object\"}\n")
	for i, example := range nodes {
		fmt.Fprintf(&yaml, "  GET /%d:\n    get: o:/root{value}\n    fields:\n      x: %s\n", i, example.node)
	}
	p := scene.Start(t, yaml.String(), scene.Env{"ORIGIN": origin.URL})
	document := contract.Load(t, []byte(p.Get(openapi.Path).Is(200).Body))
	c := parse(t, strings.ReplaceAll(yaml.String(), "${ORIGIN}", origin.URL))
	// pages and samples are by the value of v.
	pages, samples := make([]map[string]string, len(values)), make([]apitype.Samples, len(values))
	for v := range values {
		pages[v], samples[v] = map[string]string{}, apitype.Samples{}
	}

	for i, example := range nodes {
		path, checked := fmt.Sprint("/", i), 0
		for v, value := range values {
			// A required link that fails leaves no page to check, and a type speaks only of data that keeps to it.
			link := fmt.Sprint(path, "?value=", v)
			answer := p.Get(link)
			if explained, _ := p.Explain(link, nil); answer.Status != 200 || explained.Contradictions != nil {
				continue
			}
			if checked++; document.Page(path, answer.Body) != nil {
				t.Errorf("%s gives %s for %s, which its schema refuses", example.node, answer.Body, value)
			}
			pages[v][path] = answer.Body
			samples[v].Add(c.Endpoints[i+1].Value.Root, []byte(answer.Body))
		}
		if checked < 2 {
			t.Errorf("%s gave only %d pages", example.node, checked)
		}
		for _, value := range example.never {
			if document.Page(path, `{"x": `+value+`}`) == nil {
				t.Errorf("the schema of %s allows %s", example.node, value)
			}
		}
	}

	for _, v := range []int{3, 4, 12} { // an object, a mixed array and mixed links
		text, _ := openapi.Describe(c, samples[v])
		filled := contract.Load(t, text)
		for path, page := range pages[v] {
			if err := filled.Page(path, page); err != nil {
				t.Errorf("%s does not fit the types that were learnt from it: %v", page, err)
			}
		}
	}
}
