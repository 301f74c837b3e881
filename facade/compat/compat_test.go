package compat_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/compat"
	"github.com/portico-bff/portico/facade/config"
)

const released = `
auth: {issuer: "https://id.example", audience: app}
notifications: {kafka: {brokers: "kafka:9092", topics: changes}}
upstreams: {o: {url: "http://o.example"}}
shapes:
  Card:
    id: {at: id, type: integer, required: true}
    price: {at: price, type: number, default: 0}
    note: note
endpoints:
  GET /list/{kind}:
    get: o:/list{?q,size}
    auth: none
    live: true
    params: {size: {type: number}}
    fields:
      items: {at: items, many: true, shape: Card}
      maker: {follow: maker, fields: {name: name}}
  GET /feed:
    get: o:/feed
    at: rows
    many: true
    switch: t
    discriminator: kind
    cases:
      advert: {fields: {text: {at: text, type: string}}}
      video: {fields: {url: {at: url, type: string}}}
  GET /whole: {get: "o:/whole"}
  POST /orders:
    send: POST o:/orders
    request: {type: object, properties: {count: {type: integer}, speed: {enum: [slow, fast]}}}
    answer: {fields: {number: {at: id, type: integer}}}
`

func TestChanges(t *testing.T) {
	parse := func(text string) *config.Config {
		c, err := config.Parse("test.yaml", []byte(text), nil)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	const list, feed, order = "GET /list/{kind}: ", "GET /feed: ", "POST /orders: "
	for _, c := range []struct{ old, next, want string }{
		{"GET /whole", "GET /entire", "GET /whole: the endpoint was removed"},
		{"    note: note", "    remark: note", list + "the field items[].note was removed"},
		{"{name: name}", "{title: name}", list + "the field maker.name was removed"},
		{"type: integer, required", "type: string, required", list + "the type of the field items[].id changed from integer to string"},
		{"type: integer, required", "type: number, required", list + "the type of the field items[].id changed from integer to number"},
		{"type: number, default", "default", list + "the type of the field items[].price changed from number to open"},
		{"many: true, shape", "type: object, required: true, shape", list + "the type of the field items changed from array to object"},
		{", required: true", "", list + "the field items[].id is no longer required: it may be null"},
		{", default: 0", "", list + "the field items[].price is no longer required: it may be null"},
		{"params: {", "params: {q: {required: true}, ", list + "the parameter q is newly required"},
		{"params: {", "params: {shop: {required: true}, ", list + "the parameter shop is newly required"},
		{"{size: {type: number}}", "{size: {type: integer}}", list + "the type of the parameter size changed from number to integer"},
		{"params: {", "params: {kind: {type: integer}, ", list + "the type of the parameter kind changed from string to integer"},
		{"{?q,size}", "{?size}", list + "the parameter q was removed, so it would be ignored"},
		{"auth: none", "auth: required", list + "a token is newly required"},
		{"live: true", "live: false", list + "the page is no longer live"},
		{"at: rows", "at: rows\n    scopes: read", feed + "the scope read is newly required"},
		{"discriminator: kind", "discriminator: sort", feed + "the field [].kind was removed"},
		{"{url: {", "{link: {", feed + "the field [](video).url was removed"},
		{"      video:", "      poll: {shape: Card}\n      video:", feed + "the field [] has the new case poll, which a generated client cannot decode; add it under a when that leaves older apps out"},
		{`"o:/whole"`, `"o:/whole", shape: Card`, "GET /whole: the answer had all the service's members, and now has only some"},
		{"{number: {", "{id: {", order + "the field number was removed"},
		{"type: object, prop", "type: object, required: [count], prop", order + "the request's body.count is newly required"},
		{"count: {type: integer}", "count: {type: string}", order + "the type of the request's body.count changed from integer to string"},
		{"[slow, fast]", "[fast]", order + "the request's body.speed may no longer be slow"},

		// None of these breaks anything.
		{"    note: note", "    note: note\n    added: added", ""},
		{"  GET /whole", "  GET /added: {get: 'o:/added'}\n  GET /whole", ""},
		{"{kind}", "{sort}", ""},
		{"Card", "Tile", ""},
		{"note: note", "note: {at: remark, type: string, required: true}", ""},
		{"{follow: maker,", "{follow: maker, type: object,", ""},
		{"type: number, default", "type: integer, default", ""},
		{"{size: {type: number}}", "{size: {}, added: {}}", ""},
		{"auth: none", "auth: optional", ""},
		{"      video: {fields: {url: {at: url, type: string}}}\n", "", ""},
		{"      video:", "      poll: {when: \"header('App-Version') == '3'\", shape: Card}\n      video:", ""},
		{"count: {type: integer}", "count: {type: number}, note: {type: string}", ""},
	} {
		if !strings.Contains(released, c.old) {
			t.Fatalf("the config has no %q", c.old)
		}
		got := compat.Breaks(parse(released), parse(strings.ReplaceAll(released, c.old, c.next)))
		if c.want == "" && got != nil || c.want != "" && !slices.Equal(got, []string{c.want}) {
			t.Errorf("%q in place of %q gives %q, want %q", c.next, c.old, got, c.want)
		}
	}
}
