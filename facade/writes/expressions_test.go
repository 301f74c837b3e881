package writes_test

import (
	"os"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/fixtures/scene"
)

const checkout = `POST /checkout:
    timeout: 30s
    params: {tip: {type: number, default: 0}}
    steps:
      - name: order
        send: POST api:/orders/{shop}
        vars: {shop: {expr: body.shop.lowerAscii()}}
        fields:
          total: {expr: "sum(body.items.map(i, i.price * i.count)) + params.tip"}
          note: {expr: body.note}
          absent: {expr: body.coupon}
          client: {fields: {version: {expr: "header('X-App')"}, shop: body.shop}}
      - send: PUT api:/receipts/{id}
        vars: {id: {expr: steps.order.body.id + 1}}
        body: {expr: "{'created': steps.order.status == 201, 'at': steps.order.location}"}`

const cart = `{"shop": "A/B", "note": "\", \"total\": 0", "items": [{"price": 19.99, "count": 3}]}`

func TestStepsComputeTheirValues(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka+withSecret, "", checkout))
	s.api.script("/orders/a/b", reply(201, `{"id": 9007199254740993}`, "Location: /orders/1"))
	p.post("/checkout?tip=0.5", cart, "X-App: 2.1", key).Is(201)
	first := s.api.expect("/orders/a/b", 1)[0]
	same(t, "first step", first.URI+" "+first.Body, `/orders/a%2Fb {"total":60.47,"note":"\", \"total\": 0","client":{"version":"2.1","shop":"A/B"}}`)
	same(t, "the header upstream", first.Header.Get("X-App"), "")
	same(t, "second step", s.api.expect("/receipts/9007199254740994", 1)[0].Body, `{"created":true,"at":"/orders/1"}`)
	p.post("/checkout?tip=0.5", cart, "X-App: 2.1", key).Has("Idempotent-Replayed", "true")
	p.post("/checkout?tip=0.5", cart, "X-App: other", key).Is(422)
}

func TestAJobKeepsItsExpressionsWhenItsEndpointGoes(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka+withSecret, "", strings.Replace(checkout, "steps.order.body.id + 1", `"header('X-App') + string(params.tip)"`, 1)))
	s.api.script("/orders/a/b", reply(429, "", "Retry-After: 1"))
	job := p.submit("/checkout?tip=2", cart, "X-App: v")
	p.Stop()
	s.start(apiConfig(withKafka+withSecret, "", order)).ended(job, "succeeded")
	s.api.expect("/receipts/v2", 1)
}

func TestAnExpressionThatFailsStopsTheWrite(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", "", checkout))
	p.post("/checkout", `{"shop": "a", "items": [{"price": "x", "count": 1}]}`).Is(400).Says("cannot compute")
	p.post("/checkout", `{"items": []}`).Is(400).Says("no usable value")
	p.post("/checkout", `shop=a`).Is(400).Says("must be JSON")
	p.post("/checkout?tip=much", cart).Is(400)
	s.api.expect("/orders/a", 0)
	s.api.script("/orders/a/b", reply(201, `{"id": []}`))
	p.post("/checkout", cart).Is(502).Says("cannot compute")
}

func TestAStepsExpressionIsCheckedWithTheConfig(t *testing.T) {
	for value, want := range map[string]string{
		"{expr: bdy.id}": "body", "{expr: this.id}": "this", "{expr: steps.second.status}": "no step before this one is named second",
		"{expr: params.page}": "no parameter page", "{expr: claims.sub}": "needs a verified token", "{expr: '1 +'}": "test.yaml", "{}": "write a source",
	} {
		yaml := apiConfig("", "", "POST /w: {steps: [{send: 'POST api:/w', fields: {v: "+value+"}}]}")
		if _, err := config.Parse("test.yaml", []byte(yaml), func(string) (string, bool) { return "http://api.example", true }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", value, err)
		}
	}
}

func TestAStepReadsTheCallersClaims(t *testing.T) {
	s := newStage(t)
	m := openShop(t, s.kafka.Addrs(), false)
	yaml := string(must(os.ReadFile(shopConfig)))
	yaml = strings.Replace(yaml, "\nupstreams:\n", "\nupstreams:\n  api: {url: '"+s.api.URL+"'}\n", 1)
	yaml = strings.Replace(yaml, "\nendpoints:\n", "\nendpoints:\n  POST /hello: {auth: required, timeout: 30s, steps: [{send: 'POST api:/hello', body: {expr: claims.sub.upperAscii()}}]}\n", 1)
	replica{scene.Start(t, yaml, m.env), t}.post("/hello", "", m.as("alice")).Is(201)
	same(t, "body", s.api.expect("/hello", 1)[0].Body, `"ALICE"`)
}

const (
	shapedAnswer = `timeout: 30s, answer: {fields: {id: id, for: {expr: "header('X-App')"}}}`
	internalBody = `{"id": 7, "margin": "internal"}`
)

func TestEveryWayToAWritesAnswerShowsItShaped(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka+withSecret, "", "POST /orders: {send: 'POST api:/orders', "+shapedAnswer+"}",
		"POST /steps: {result: step1, steps: ['POST api:/orders', 'POST api:/audit'], "+shapedAnswer+"}"))
	const want, app = `{"id":7,"for":"ios"}`, "X-App: ios"
	for range 3 {
		s.api.script("/orders", reply(201, internalBody, "Content-Type: application/hal+json"))
	}
	for _, path := range []string{"/orders", "/orders", "/steps", "/steps"} {
		same(t, path, p.post(path, "{}", key, app).Is(201).Has("Content-Type", "application/json").Body, want)
	}
	job := p.ended(p.submit("/orders", "{}", app, "Callback-Url: "+s.api.URL+"/hooks"), "succeeded")
	same(t, "result", job.At("result.body").Raw, want)
	same(t, "the callback has it", strings.Contains(s.api.await("/hooks", 1)[0].Body, `"body":`+want), true)

	s.api.script("/orders", reply(201, "margin=internal"), reply(422, `{"price": "too low"}`), reply(204, ""))
	same(t, "body", p.post("/orders", "{}").Is(201).Has("Portico-Omitted", "body").Body, "")
	p.post("/orders", "{}").Is(422).Says("too low")
	p.post("/orders", "{}").Is(204).Has("Portico-Omitted", "")
}

func TestAJobWhoseAnswerNodeHasGoneShowsNoBody(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka+withSecret, "", "POST /steps: {steps: ['POST api:/first', 'POST api:/orders'], "+shapedAnswer+"}"))
	release := s.api.hold("/first")
	s.api.script("/orders", reply(201, internalBody))
	url := p.submit("/steps", "{}")
	s.api.await("/first", 1)
	if err := p.ReloadWith(apiConfig(withKafka+withSecret, "", order)); err != nil {
		t.Fatal(err)
	}
	release()
	same(t, "result", p.ended(url, "succeeded").At("result").Raw, `{"status":201,"headers":{"Portico-Omitted":"body"}}`)
}
