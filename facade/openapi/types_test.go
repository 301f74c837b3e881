package openapi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/apitype"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/openapi"
	"github.com/portico-bff/portico/fixtures/configs"
	"github.com/portico-bff/portico/fixtures/contract"
)

func expectAt(t *testing.T, document []byte, wants map[string]string) {
	t.Helper()
	contract.Load(t, document)
	for path, want := range wants {
		if got := gjson.GetBytes(document, path+"|@ugly").Raw; got != want {
			t.Errorf("%s is\n%s, want\n%s", path, got, want)
		}
	}
}

func TestOperationsCarryTheirNamesTypesAndScopes(t *testing.T) {
	const page, order = "paths./a/\\{id\\}.get.", "paths./orders.post."
	expectAt(t, openapi.Document(parse(t, `
auth: {issuer: "https://id.example", audience: app}
notifications: {kafka: {brokers: "kafka:9092", topics: changes}}
jobs: {secret: a-secret-of-thirty-two-characters}
upstreams: {o: {url: "http://o.example"}}
shapes:
  Job: {title: {at: title, type: string, required: true}}
endpoints:
  GET /job: {get: "o:/job", required: true, shape: Job}
  GET /a/{id}:
    operation: getJob
    tag: Hiring
    scopes: [jobs:read]
    get: o:/a/{id}{?n*}
    params: {id: {type: integer}, size: {type: integer, default: 20}, on: {type: boolean}, all: {type: array, default: x}, n: {type: number, default: 1.5}}
    fields: {extra: {at: extra, type: object}, language: {expr: "header('Accept-Language')", type: string}}
  POST /orders:
    send: POST o:/orders
    request: &order {type: object, required: [count], properties: {count: {type: integer, minimum: 1}}}
    answer: {shape: Job}
  PUT /orders: {send: "PUT o:/orders", request: *order}
  PATCH /orders: {send: "PATCH o:/orders"}
  POST /photos: {send: "POST o:/photos", request: {type: string, contentMediaType: image/png}}
`)), map[string]string{
		page + "operationId":                         `"getJob"`,
		"paths./job.get.operationId":                 `"getJob2"`,
		"components.schemas.GetJob.properties.extra": `{"anyOf":[{"type":"object","additionalProperties":true},{"type":"null"}]}`,
		page + "tags":                                `["Hiring"]`,
		page + "security":                            `[{"bearer":["jobs:read"]}]`,
		page + "parameters.0.schema":                 `{"type":"integer","format":"int64"}`,
		page + "parameters.1.schema":                 `{"type":"integer","format":"int64","default":20}`,
		page + "parameters.2.schema":                 `{"type":"boolean"}`,
		page + "parameters.3.schema":                 `{"type":"array","default":["x"],"items":{"type":"string"}}`,
		page + "parameters.4.schema":                 `{"type":"array","default":[1.5],"items":{"type":"number"}}`,
		page + "parameters.@reverse.0.name":          `"Accept-Language"`,
		order + "requestBody.content":                `{"application/json":{"schema":{"$ref":"#/components/schemas/PostOrdersRequest"}}}`,
		order + "responses.200.content":              `{"application/json":{"schema":{"$ref":"#/components/schemas/Job"}}}`,
		"components.schemas.PostOrdersRequest":       `{"type":"object","required":["count"],"properties":{"count":{"type":"integer","minimum":1}}}`,
		"components.schemas.Job.required":            `["title"]`,
		"components.schemas.Job2.required.0":         `"id"`,

		"paths./orders.put.requestBody.content.*.schema":      `{"$ref":"#/components/schemas/PostOrdersRequest"}`,
		"paths./orders.patch.requestBody.content.app*.schema": `{"type":"object","additionalProperties":true}`,
		"paths./photos.post.requestBody.content":              `{"image/png":{"schema":{"type":"string","format":"binary"}}}`,
	})
}

const openNodes = `upstreams: {o: {url: "http://o.example"}}
shapes:
  Card: {name: name}
endpoints:
  GET /a:
    get: o:/a
    fields:
      items: {follow: items, shape: Card}
      best: {at: best, shape: Card}
      next: {link: next}
      sizes: {at: sizes, many: true}
      extra: extra
      absent: absent
      mixed: mixed
`

func TestEachOpenNodeIsNamedOnceWithTheKeyToAdd(t *testing.T) {
	document, gaps := openapi.Describe(parse(t, openNodes), nil)
	wants := []string{
		"test.yaml:8: items may be one value or a list; add many: true, or type: object", "test.yaml:3: items.name has no type; add type:",
		"test.yaml:9: best may be", "test.yaml:10: next may be one value or a list; add many: true, or type: string",
		"test.yaml:11: sizes is a list of no known type", "test.yaml:12: extra has no", "test.yaml:13:", "test.yaml:14:",
	}
	if len(gaps) != len(wants) {
		t.Fatalf("the gaps are %v", gaps)
	}
	for i, want := range wants {
		if !strings.HasPrefix(gaps[i].String(), want) {
			t.Errorf("gap %d is %q, want %q", i, gaps[i], want)
		}
	}
	expectAt(t, document, map[string]string{"components.schemas.GetA.properties.items": `{}`})
}

func TestSamplesFillInWhatIsOpen(t *testing.T) {
	c, samples := parse(t, openNodes), apitype.Samples{}
	for _, page := range []string{
		`{"items": [], "best": {"name": null}, "next": "/a", "sizes": [1], "extra": {"a": true}, "absent": null, "mixed": 1}`,
		`{"items": [{"name": "x"}], "best": null, "next": null, "sizes": [], "extra": {"b": ["c"]}, "absent": null, "mixed": [1]}`,
	} {
		samples.Add(c.Endpoints[0].Value.Root, []byte(page))
	}
	document, gaps := openapi.Describe(c, samples)
	if len(gaps) != 2 || gaps[0].Node.Name != "absent" || gaps[1].Node.Name != "mixed" {
		t.Errorf("the gaps are %v", gaps)
	}
	const at, card = "components.schemas.GetA.properties.", `{"anyOf":[{"$ref":"#/components/schemas/Card"},{"type":"null"}]}`
	expectAt(t, document, map[string]string{
		at + "items":                         `{"type":["array","null"],"items":` + card + `}`,
		at + "best":                          card,
		at + "next.type":                     `["string","null"]`,
		at + "sizes.items.type":              `["number","null"]`,
		"components.schemas.Card.properties": `{"name":{"type":["string","null"]}}`,
		"components.schemas.GetAExtra":       `{"type":"object","properties":{"a":{"type":["boolean","null"]},"b":{"type":["array","null"],"items":{"type":["string","null"]}}}}`,
	})
}

// writeTeams writes a config whose endpoints, in five included files, use one card in each way that there is.
func writeTeams(t testing.TB, endpoints int) (path string) {
	uses := []string{
		"shape: Card",
		"fields: {items: {follow: items, many: true, optional: true, shape: Card}, total: {expr: size(this.items), type: integer}}",
		"fields: {ids: {at: ids, many: true, fields: {c: {get: 'o:/p/{p}', vars: {p: '@this'}, merge: true, optional: true, shape: Card}}}}",
		"fields: {c: {merge: true, shape: Card}}",
	}
	files := map[string]string{"portico.yaml": `include: teams/*.yaml
upstreams: {o: {url: "http://127.0.0.1:1"}}
shapes:
  Card:
    id: {at: id, type: integer, required: true}
    name: {at: name, type: string, default: ""}
    price: {expr: "money(this.price, this.currency, header('Accept-Language'))", type: string}
    photo: {follow: photo, type: object, optional: true, fields: {url: {at: url, type: string}}}
`}
	for i := range endpoints {
		name := fmt.Sprintf("teams/%d.yaml", i%5)
		if files[name] == "" {
			files[name] = "endpoints:\n"
		}
		files[name] += fmt.Sprintf("  GET /v1/screen%d/{id}:\n    get: o:/things/{id}{?page}\n    %s\n", i, uses[i%len(uses)])
	}
	return writeFiles(t, files)
}

func writeFiles(t testing.TB, files map[string]string) (main string) {
	folder := t.TempDir()
	for name, text := range files {
		if err := os.MkdirAll(filepath.Join(folder, "teams"), 0o755); err != nil || os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600) != nil {
			t.Fatal("write ", name)
		}
	}
	return filepath.Join(folder, "portico.yaml")
}

func load(t testing.TB, path string) *config.Config {
	c, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestOneCardOnSixtyEndpointsIsOneClass(t *testing.T) {
	document, gaps := openapi.Describe(load(t, writeTeams(t, 60)), nil)
	expectAt(t, document, map[string]string{
		"paths.@keys.#":                    "60",
		"components.schemas.Card.required": `["id","name","price","photo"]`,
	})
	for text, want := range map[string]int{`"price": {`: 1, `"url": {`: 1, `"#/components/schemas/Card"`: 60} {
		if got := strings.Count(string(document), text); got != want || gaps != nil {
			t.Errorf("%s appears %d times, want %d; the gaps are %v", text, got, want, gaps)
		}
	}
}

func TestEveryConfigInTheManualHasGoodTypes(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md") // the pattern is well formed
	examples := map[string]string{string(configs.Shop): "the demo"}
	guide := map[string]string{}
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)(?:```yaml|<<'EOF')\r?\n(.*?)(?:```|\nEOF)").FindAllSubmatch(text, -1) {
			if name := regexp.MustCompile(`^# (\S+\.yaml)`).FindSubmatch(block[1]); name != nil && strings.HasSuffix(page, "teams.md") {
				guide[string(name[1])] = string(block[1])
			} else if regexp.MustCompile(`(?m)^upstreams:`).Match(block[1]) && regexp.MustCompile(`(?m)^endpoints:`).Match(block[1]) {
				examples[string(block[1])] = page
			}
		}
	}
	if _, gaps := openapi.Describe(load(t, writeFiles(t, guide)), nil); gaps != nil {
		t.Errorf("the guide for teams: %v", gaps)
	}
	if len(examples) < 10 {
		t.Fatalf("only %d configs were found", len(examples))
	}
	for text, page := range examples {
		c, err := config.Parse(page, []byte(text), func(name string) (string, bool) {
			if strings.Contains(text, "${"+name+":-") {
				return "", false
			}
			return "http://a-value-that-fits-a-url-or-a-secret.example", true
		})
		if err != nil {
			t.Errorf("%.200s\n%v", text, err)
			continue
		}
		_, gaps := openapi.Describe(c, nil)
		for _, gap := range gaps {
			t.Errorf("%s\n\t%s", gap, strings.Split(text, "\n")[gap.Node.Source.Line-1])
		}
	}
}
