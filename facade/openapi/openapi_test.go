package openapi_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/openapi"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/contract"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

const everything = `
admin: {token: hidden-admin-token}
auth: {jwks: "https://hidden.example/keys", issuer: "https://hidden.example", audience: app}
rate_limit: {rate: 100}
notifications: {kafka: {brokers: "hidden.example:9092", topics: hidden-topic}}
jobs: {secret: hidden-secret-of-thirty-two-characters, callbacks: "https://hidden.example/hooks"}
upstreams:
  hidden-a: {url: "https://hidden.example/a", forward: [Accept-Language], headers: {X-Hidden: hidden-value}}
  hidden-b: {url: "https://hidden.example/b", forward: [Authorization, X-Tenant]}
endpoints:
  GET /items/{id}:
    get: hidden-a:/hidden/{id}{?size,tag*,sort}
    description: One item.
    params:
      size: {default: 20, description: How many.}
      sort: {required: true}
      page-number: {default: 1}
    live: true
    fields:
      name: {at: hidden_path, type: string, description: What it is called.}
  PUT /items/{sku}/: {send: "PUT hidden-b:/hidden/{sku}", auth: none}
  GET /items-{id}: {get: "hidden-b:/hidden/{id}{?fields}", auth: optional, fields: {a: a, é: {fields: {b: b}}}}
  GET /items/new: {get: "hidden-a:/hidden", auth: none}
`

func parse(t *testing.T, yaml string) *config.Config {
	t.Helper()
	c, err := config.Parse("test.yaml", []byte(yaml), func(string) (string, bool) { return "", false })
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheDocumentSaysWhatTheConfigDoes(t *testing.T) {
	document := openapi.Document(parse(t, everything))
	contract.Load(t, document)
	const item, write, other = `paths./items/\{id\}.get.`, `paths./items/\{id\}.put.`, `paths./items-\{id\}.get.`
	for path, want := range map[string]string{
		"paths.@keys":                                        `["/items/{id}","/items-{id}","/items/new","/jobs/{id}"]`,
		item + "parameters.#.name":                           `["id","size","sort","page-number","tag","If-None-Match","If-Match","Last-Event-ID","Accept-Language"]`,
		item + "parameters.1":                                `{"name":"size","in":"query","description":"How many.","schema":{"type":"string","default":"20"}}`,
		item + "parameters.2.required":                       `true`,
		item + "parameters.4.schema.type":                    `"array"`,
		item + "responses.200.content.@keys":                 `["application/json","text/event-stream"]`,
		item + "responses.429":                               `{"$ref":"#/components/responses/TooManyRequests"}`,
		item + "security":                                    `[{"bearer":[]}]`,
		other + "security":                                   `[{"bearer":[]},{}]`,
		write + "security":                                   `[{"forwarded":[]},{}]`,
		"paths./items/new.get.security":                      `[]`,
		write + "parameters.#.name":                          `["id","Idempotency-Key","If-Match","If-None-Match","If-Unmodified-Since","Prefer","Callback-Url","X-Tenant"]`,
		other + "operationId":                                `"getItemsById2"`,
		"components.schemas.GetItemsById":                    `{"type":"object","required":["name"],"properties":{"name":{"description":"What it is called.","type":["string","null"]}}}`,
		"components.schemas.GetItemsById2.required":          `["a","é"]`,
		`components.schemas.GetItemsById2.properties.é.$ref`: `"#/components/schemas/GetItemsById22"`,
	} {
		if got := gjson.GetBytes(document, path+"|@ugly").Raw; got != want {
			t.Errorf("%s is\n%s, want\n%s", path, got, want)
		}
	}
}

func TestNothingInternalShows(t *testing.T) {
	c := parse(t, everything)
	for _, text := range [][]byte{openapi.Document(c), openapi.NewIndex(c).JSON()} {
		for line := range strings.Lines(string(text)) {
			if strings.Contains(strings.ToLower(line), "hidden") {
				t.Errorf("this is the operator's business: %s", line)
			}
		}
	}
}

func TestTheVersionChangesOnlyWithTheAPI(t *testing.T) {
	version := func(old, replacement string) string {
		return gjson.GetBytes(openapi.Document(parse(t, strings.ReplaceAll(everything, old, replacement))), "info.version").Str
	}
	if same := version("", ""); same != version("hidden.example", "moved.example") || same == version("type: string", "type: number") {
		t.Error("the version does not follow the API")
	}
}

func TestTheIndexHasATemplateForEachEndpoint(t *testing.T) {
	index := openapi.NewIndex(parse(t, everything))
	const want = `["/items/{id}{?size,sort,page%2Dnumber,tag*,fields}","/items/{sku}/","/items-{id}{?fields}","/items/new{?fields}","/jobs/{id}"]`
	if got := gjson.GetBytes(index.Summary(), "endpoints.#.href").Raw; got != want {
		t.Errorf("the links are\n%s, want\n%s", got, want)
	}
	if got := gjson.GetBytes(index.At("/items/new").JSON(), "endpoints.#.href").Raw; got != `["/items/new{?fields}","/items/{sku}/"]` {
		t.Errorf("the links at /items/new are %s", got)
	}
}

func TestACallbackMatchesTheDocument(t *testing.T) {
	kafka, err := broker.Start(broker.Options{Topics: []string{"changes"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafka.Close)
	bodies := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // half a body fails below
		bodies <- string(body)
	}))
	defer receiver.Close()
	origin := scene.NewOrigin(t)
	origin.JSON("/orders", "not JSON")
	p := scene.Start(t, `
notifications: {kafka: {brokers: "${KAFKA}", topics: changes}}
jobs: {secret: a-secret-of-thirty-two-characters, callbacks: "${RECEIVER}"}
upstreams: {shop: {url: "${ORIGIN}"}}
endpoints: {POST /orders: {send: "POST shop:/orders"}}
`, scene.Env{"KAFKA": kafka.Addrs()[0], "RECEIVER": receiver.URL, "ORIGIN": origin.URL})

	p.Do(t.Context(), "POST", "/orders", "{}", "Callback-Url: "+receiver.URL).Is(202)
	poll.Eventually(t, "the callback comes", func() bool { return len(bodies) > 0 })
	if err := contract.Load(t, []byte(p.Get(openapi.Path).Body)).Component("JobEnded", <-bodies); err != nil {
		t.Error(err)
	}
}

func TestEveryAnswerToAWriteListsItsHeaders(t *testing.T) {
	responses := gjson.GetBytes(openapi.Document(parse(t, everything)), "components.responses")
	for _, answer := range []string{"WriteResult", "WriteAccepted", "WriteRefused", "WriteConflict", "WriteBadGateway"} {
		for _, name := range []string{"Idempotent-Replayed", "Portico-Job", "Portico-Omitted", "Portico-Outcome"} {
			if !responses.Get(answer + ".headers." + name).Exists() {
				t.Errorf("%s lacks %s", answer, name)
			}
		}
	}
	if got := responses.Get("WriteAccepted.content.application/json.schema.anyOf.#").Int(); got != 2 {
		t.Error("a service's own 202 would have to be a job")
	}
}
