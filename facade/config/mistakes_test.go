package config_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/config"
)

// These place a mistake in the smallest file. The line to be blamed ends in here.
const here = " #!"

func atTop(text string) string      { return smallest + text }
func inEndpoint(text string) string { return smallest + indent(text, 4) }
func inField(text string) string    { return inEndpoint("fields:\n" + indent(text, 2)) }
func inUpstream(text string) string {
	return strings.Replace(smallest, "endpoints:", indent(text, 4)+"\nendpoints:", 1)
}
func inPlaceOf(old, text string) string { return strings.Replace(smallest, old, text+here, 1) }

func indent(text string, spaces int) string {
	margin := strings.Repeat(" ", spaces)
	return margin + strings.ReplaceAll(text, "\n", "\n"+margin)
}

var mistakes = []struct{ text, fix string }{
	// YAML
	{"#!\n", "the file is empty"},
	{"```yaml #!\n" + smallest + "```", "Markdown fences"},
	{atTop("cache:\n\tsize: 1GB #!"), "spaces, not tabs"},
	{atTop("---\nlisten: 127.0.0.1:1 #!"), "second YAML document"},
	{atTop("upstreams: {} #!"), "remove one"},
	{atTop("admin: {token: ${TOKEN}} #!"), "put quotes round"},
	{atTop("admin:\n  token: “secret” #!"), "curly quotes"},
	{atTop("admin:\n  token: \"secret #!"), "close the quotes"},
	{atTop("admin:\n  token: caf\xe9 #!"), "save the file as UTF-8"},
	{atTop("admin:\n  token: ${TOKEN} #!"), "TOKEN is not set"},
	{atTop("admin:\n  token: ${TOKEN:x} #!"), "${NAME:-default}"},
	{atTop("cache: #!\nlisten: 127.0.0.1:1"), "check the indentation"},
	{atTop("cache: *defaults #!"), "no anchor &defaults"},
	{atTop("x-loop: &a [*a] #!"), "no anchor &a"},
	{inField("id: @id #!"), "put quotes round"},
	{inField("id: id\u00a0 #!"), "invisible space"},
	{inField("names: #.name #!"), "starts with # needs quotes"},
	{inField("kind: !\"book\" #!"), "in quotes"},
	{inField("&k id: id #!"), "a key is plain text"},
	{inEndpoint("query:\n  q: {q} #!"), "put it in quotes"},
	{inEndpoint("fields: [id, name] #!"), "such as {a: b}"},

	// Text that can never work
	{inField("stars: 'reviews.#.stars|@avg' #!"), "compute it with an expression"},
	{inField("top: prices.@max #!"), "compute it with an expression"},
	{inField("available: qty > 0 #!"), "write {expr: this.qty > 0}"},
	{inField("total: price * qty #!"), "looks like an expression"},
	{inField("photo: photos.{d} #!"), "a path takes no variable"},
	{inField("photo: {get: 'products:/photo{?headers.dpr}'} #!"), "header('Name')"},
	{inField("photo: {get: 'products:/photo/{params.id}'} #!"), "write {NAME} for a parameter"},

	// Screens
	{inField("a: {expr: 'this.n +'} #!"), "expr:"},
	{inField("a: {expr: 'mony(this.n)'} #!"), "mony"},
	{inField("a: {expr: price} #!"), "write this.price"},
	{inField("a: {let: {price: p}, expr: prise} #!"), `did you mean "price"?`},
	{inField("a: {expr: params.size} #!"), "has no parameter size"},
	{inField("a: {page: {size: '1'}} #!"), "has no parameter size"},
	{inField("a: {expr: claims.sub} #!"), "needs a verified token"},
	{inField("a: {let: {x: {expr: y}, y: {expr: x}}, expr: x} #!"), "break the cycle"},
	{inField("a: {let: {x: {get: 'products:/{x}'}}, expr: x} #!"), "break the cycle"},
	{inField("a: {let: {this: x}, expr: '1'} #!"), "cannot name a let"},
	{inField("a: {expr: '1', fields: {b: b}} #!"), "both say what to show"},
	{inField("a: {shape: Card} #!"), "define it under a top-level shapes"},
	{inField("a: {shape: A}") + "\nshapes:\n  A: {b: {shape: B}}\n  B: {a: {at: a, shape: A}} #!", "(A → B → A)"},
	{inField("a: {at: a, type: integer, default: none} #!"), "default is of type string, not integer"},
	{inField("a: {at: a, default: {expr: '1'}} #!"), "is a constant"},
	{inField("a: {follow: a, optional: true, required: true} #!"), "contradicts optional"},
	{inField("a: {at: a, descending: true} #!"), "needs sort"},
	{inField("a: {switch: kind} #!"), "needs cases"},
	{inField("a: {switch: kind, discriminator: t, cases: {x: {expr: '1'}}} #!"), "must be one object"},
	{inField("a: {get: 'products:/a', body: {q: 1}} #!"), "needs post"},
	{inField("a: {get: 'products:/a', next: {cursor: this.c}} #!"), "nothing here uses the variable cursor"},
	{inField("a: {at: a, next: {cursor: this.c}} #!"), "needs get or post"},
	{inEndpoint("params: {n: {type: integer, default: x}} #!"), "must be a whole number"},
	{inEndpoint("scopes: [read] #!"), "auth: required"},
	{inEndpoint("allow: this.ok #!"), "no document for this"},

	// Keys and values
	{atTop("Listen: 127.0.0.1:1 #!"), `did you mean "listen"?`},
	{atTop("listen: 8080 #!"), "such as 127.0.0.1:8080"},
	{atTop("admin:\n  listen: 0.0.0.0:8081 #!"), "add token"},
	{atTop("cache:\n  size: 256 #!"), "write a unit"},
	{atTop("cache:\n  size: 1,5GB #!"), "1.5GB"},
	{atTop("limits:\n  fetches: 1,000 #!"), "whole number"},
	{atTop("limits:\n  body: 1GiB #!"), "in_flight must be larger"},
	{atTop("cors:\n  credentials: true\n  origins: ['*'] #!"), "list the origins"},
	{atTop("auth: #!\n  jwks: https://127.0.0.1/keys\n  issuer: i"), "auth needs audience"},
	{atTop("auth:\n  jwks: https://127.0.0.1/keys\n  issuer: i\n  audience: a\n  algorithms: [HS256] #!"), "choose from RS256"},
	{atTop("notifications:\n  kafka:\n    brokers: a:9092,b:9092 #!\n    topics: changes"), "one host and port"},
	{atTop("notifications:\n  kafka:\n    brokers: a:9092\n    topics: a, b #!"), "[a, b]"},
	{inUpstream("notifed: true #!"), `did you mean "notified"?`},
	{inUpstream("maxAge: 1h #!"), `did you mean "max_age"?`},
	{inUpstream("timeout: 500 #!"), "with a unit"},
	{inUpstream("max_age: 1d #!"), "24h"},
	{inUpstream("notified: maybe #!"), "true or false"},
	{inUpstream("concurrency: 0 #!"), "more than 0"},
	{inUpstream("forward: [Host] #!"), "remove it from forward"},
	{inUpstream("forward: [Authorization]\nshared: true #!"), "remove one"},
	{inUpstream("evicts:\n  /products/{id}: /stock/{sku} #!"), "nothing can fill it"},
	{inPlaceOf("http://127.0.0.1:9002", "127.0.0.1:9002"), "such as http://"},
	{inPlaceOf("http://127.0.0.1:9002", "http://me:hunter2@127.0.0.1"), "send credentials in headers"},

	// Endpoints
	{strings.Replace(smallest, "GET /v1/products/{id}:", "/v1/products/{id}:"+here, 1), "such as GET /v1"},
	{strings.Replace(smallest, "{id}:", ":id:"+here, 1), "in braces"},
	{strings.Replace(smallest, "{id}:", "{id}?q={q}:"+here, 1), "query parameters are not listed here"},
	{atTop("  GET /v1/products/{sku}/: #!\n    get: products:/a"), "same requests"},
	{inPlaceOf("products:/products/{id}", "product:/products/{id}"), `did you mean "products"?`},
	{inPlaceOf("products:/products/{id}", "/products/{id}"), "an upstream's name and a colon"},
	{inPlaceOf("products:/products/{id}", "http://127.0.0.1:9002/products"), "an upstream's name, a colon and a path"},
	{inPlaceOf("products:/products/{id}", "products:/products/{id"), "RFC 6570"},
	{inPlaceOf("products:/products/{id}", "products:/products/{productId}"), "spell them alike"},
	{inPlaceOf("products:/products/{id}", "products:/users/{claims.sub}"), "configure auth"},
	{inEndpoint("auth: required #!"), "needs a top-level auth"},
	{inEndpoint("forward: [Authorization] #!"), "not for a GET endpoint"},
	{inEndpoint("params:\n  id: {default: 1} #!"), "remove it from params"},

	// Nodes
	{inField("a: $.items[0] #!"), "JSONPath"},
	{inField("a: items[0].name #!"), "items.0"},
	{inField("a: items.#(a==1 && b==2) #!"), "chain queries"},
	{inField("a: items.#(a=='x') #!"), `#(name=="value")`},
	{inField("a: items.#(a==1 #!"), "lacks a closing )"},
	{inField("a: products:/a #!"), "{get: ...}"},
	{inEndpoint("fields: #!\n  _errors: errors"), "rename the field"},
	{inField("photo:\n  follow: link\n  width: width #!"), "under fields"},
	{inField("photo:\n  folow: link #!"), `did you mean "follow"?`},
	{inField("photo:\n  at: photo\n  optional: true #!"), "needs get or follow"},
	{inField("photo:\n  get: products:/a\n  follow: link #!"), "merge: true"},
	{inField("maker:\n  get: products:/makers/{maker_id} #!"), "add vars: {maker_id: PATH}"},
	{inField("maker:\n  get: products:/makers\n  vars: {m: maker_id} #!"), "write {m} in get"},
	{inField("a:\n  get: products:/a{?m}\n  vars: {m: m}\n  fields:\n    b:\n      get: products:/b{?m} #!"), "add vars: {m: PATH} to this node"},
	{inField("a:\n  at: included\n  find: {type: people} #!"), "nothing gives people a value"},
	{inField("a:\n  get: products:/a{?sku}\n  vars: {sku: sku}\n  batch: {var: id, key: id} #!"), "{?id*}"},
	{inField("a:\n  get: products:/a{?id}\n  batch: {var: id, key: id, resource: 'products:/a/{id}'} #!"), "such as /products/{id}"},
	{inField("a: {follow: a, merge: true}\nb: {follow: b, merge: true} #!"), "give one of them fields"},
	{inEndpoint("fields: #!\n  id: id\n  b: {follow: b, merge: true, fields: {id: id}}"), "appears twice"},
	{atTop("  GET /b:\n    fields:\n      id: id #!"), "put a get"},
}

func TestAMistakeGetsItsFileLineAndFix(t *testing.T) {
	for _, m := range mistakes {
		before, _, _ := strings.Cut(m.text, "#!")
		want := fmt.Sprintf("portico.yaml:%d: ", 1+strings.Count(before, "\n"))
		_, err := parseWith(m.text, nil)
		var first config.Problem
		if !errors.As(err, &first) || !strings.HasPrefix(first.Error(), want) || !strings.Contains(first.Message, m.fix) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngave %v\nwant %s… %s", m.text, err, want, m.fix)
		}
	}
}

func TestMistakesAreListedTogetherByLine(t *testing.T) {
	_, err := parseWith("listen: 1\n"+inUpstream("timeout: 1")+"    limt: 1\n", nil)
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != 3 {
		t.Fatalf("want three problems, got %v", err)
	}
	for i, line := range []int{1, 5, 9} {
		if !strings.HasPrefix(lines[i], fmt.Sprintf("portico.yaml:%d: ", line)) {
			t.Errorf("want line %d in %s", line, lines[i])
		}
	}
}

func TestFilesPastTheLimitsAreRefused(t *testing.T) {
	bomb := "x-0: &a0 [a, a]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, m := range []struct{ text, want string }{
		{bomb, "more than 200000 values"},
		{"a: " + strings.Repeat("[", 100_000), "nested more than 64 deep"},
		{strings.Repeat("- ", 100_000) + "a", "nested more than 64 deep"},
		{strings.Repeat("a:\n", 100_000), "more than 20000 lines"},
		{strings.Repeat("#", 1<<20+1), "larger than 1 MiB"},
	} {
		if _, err := parseWith(m.text, nil); err == nil || !strings.Contains(err.Error(), m.want) {
			t.Errorf("%.20q gave %.200v, want %s", m.text, err, m.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(smallest)
	f.Add("x-a: &a {url: '${A:-http://a}'}\nupstreams: {a: {<<: [*a]}}\nendpoints:\n  POST /a: {steps: [PUT a:/b]}\n")
	for _, m := range mistakes {
		f.Add(m.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "tls") {
			t.Skip("its keys name files to read")
		}
		c, err := parseWith(text, nil)
		var problem config.Problem
		switch {
		case err == nil:
			same(t, "a second reading", mustRead(t, text, nil).Says("endpoints"), c.Says("endpoints"))
		case c != nil || !errors.As(err, &problem) || problem.Line < 1 || problem.Message == "":
			t.Errorf("a refusal without its line or message: %v", err)
		}
	})
}
