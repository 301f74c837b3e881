package writes_test

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

const (
	notified = "notified: true, settle: 0s, timeout: 30s"
	getItem  = "GET /items/{id}: {get: 'api:/p/{id}', timeout: 30s}"
	putItem  = "PUT /items/{id}: {send: 'PUT api:/p/{id}{?note}', forward: [Authorization]}"
)

func TestAWriteCarriesItsBodyAndOnlyItsOwnHeaders(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", "forward: [Accept-Language], timeout: 30s", putItem))
	s.api.script("/p/a/b", reply(412, `{"stale":true}`, "Set-Cookie: a=b", `ETag: "v2"`), reply(422, `bad price`, "Content-Type: text/plain"))

	refused := p.send("PUT", "/items/a%2Fb?note=x%20y&other=1", "\x00\xffraw", "Content-Type: image/png", "Content-Encoding: gzip",
		`If-Match: "v1"`, "Authorization: Basic abc", "Accept-Language: fr", "Cookie: c=d")
	refused.Is(412).Has("ETag", `"v2"`).Has("Set-Cookie", "").Has("Content-Type", "application/json")
	same(t, "body", refused.Body, `{"stale":true}`)
	got := s.api.expect("/p/a/b", 1)[0]
	same(t, "request", got.Method+" "+got.URI+" "+got.Body, "PUT /p/a%2Fb?note=x%20y \x00\xffraw")
	for name, want := range map[string]string{
		"Content-Type": "image/png", "Content-Encoding": "gzip", "If-Match": `"v1"`, "Authorization": "Basic abc", "Accept-Language": "fr", "Cookie": "",
	} {
		same(t, name, got.Header.Get(name), want)
	}
	p.send("PUT", "/items/a%2Fb", "").Is(422).Has("Content-Type", "text/plain").Says("bad price")
}

func TestLocationIsTheFacadesOwnOrAnotherSites(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", "", order, getItem))
	for given, want := range map[string]string{
		"/p/7": "/items/7", s.api.URL + "/p/8": "/items/8", "p/9": "/items/9",
		"/unserved/7": "", "http://127.0.0.1:1/p/7": "", "https://pay.example/checkout/7": "https://pay.example/checkout/7",
	} {
		s.api.script("/orders", reply(201, `{}`, "Location: "+given))
		p.post("/orders", "{}").Is(201).Has("Location", want)
	}
}

func TestOnlyWhatIsSafeIsRetried(t *testing.T) {
	for name, c := range map[string]struct {
		method, keys string
		calls        int
	}{
		"PUT": {"PUT", "", 2}, "DELETE": {"DELETE", "", 2}, "POST": {"POST", "", 1}, "PATCH": {"PATCH", "", 1},
		"POST to an upstream that honours keys": {"POST", "idempotency_keys: true", 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			p := s.start(apiConfig("", c.keys, fmt.Sprintf("%s /w: {send: '%[1]s api:/w', timeout: 30s}", c.method)))
			p.send(c.method, "/w", "").Is(201) // net/http resends only on a connection that it has used
			s.api.script("/w", drop)
			answer := p.send(c.method, "/w", "")
			calls := s.api.expect("/w", 1+c.calls)
			if c.calls == 1 {
				answer.Is(502).Has("Portico-Outcome", "unknown").Says("may or may not have happened")
				return
			}
			answer.Is(201)
			key := calls[1].Header.Get("Idempotency-Key")
			same(t, "the retry's key", calls[2].Header.Get("Idempotency-Key"), key)
			same(t, "has a key", key != "", c.keys != "")
		})
	}
}

func TestAnUpstreamsOwnErrorPageIsNotShown(t *testing.T) {
	s := newStage(t)
	s.api.script("/orders", reply(500, "db at 10.0.0.7 is down"))
	answer := s.start(apiConfig("", "", order)).post("/orders", "{}").Is(502).Says("500 Internal Server Error")
	same(t, "shows the address", strings.Contains(answer.Body, "10.0.0.7"), false)
}

func TestPutThenGetShowsTheWriteEveryTime(t *testing.T) {
	s := newStage(t)
	m := openShop(t, s.kafka.Addrs(), false)
	writer, other := m.start(), m.start()
	other.Get("/v1/products/7").Is(200)
	for price := range 200 {
		writer.Get("/v1/products/7").Is(200)
		writer.send("PUT", "/v1/products/7", fmt.Sprintf(`{"price": %d}`, price), jsonType).Is(200)
		same(t, "price", writer.Get("/v1/products/7").At("price").Int(), int64(price))
	}
	poll.Eventually(t, "the other replica shows it", func() bool { return other.Get("/v1/products/7").At("price").Int() == 199 })
}

func TestIfMatchTakesThePagesOwnTag(t *testing.T) {
	s := newStage(t)
	p := openShop(t, s.kafka.Addrs(), true).start()
	put := func(id int, tag string) scene.Answer {
		return p.send("PUT", fmt.Sprint("/v1/products/", id), `{"stock": 1}`, "If-Match: "+tag, "Idempotency-Key: "+tag)
	}
	for _, encoding := range []string{"identity", "gzip"} {
		read := p.Get("/v1/products/7", "Accept-Encoding: "+encoding).Is(200).Header.Get("ETag")
		put(8, read+`, "x"`).Is(412)
		written := put(7, read).Is(200).Header.Get("ETag")
		put(7, read).Is(200).Has("Idempotent-Replayed", "true")
		p.send("PUT", "/v1/products/7", `{"stock": 2}`, "If-Match: "+read).Is(412)
		put(7, written).Is(200)
	}
}

func TestAWriteThatTimesOutStillEvictsEverywhere(t *testing.T) {
	s := newStage(t)
	yaml := apiConfig(withKafka, notified, getItem, "PATCH /items/{id}: {send: 'PATCH api:/p/{id}', timeout: 500ms}")
	writer, other := s.start(yaml), s.start(yaml)
	for _, r := range []replica{writer, other} {
		r.AwaitLease()
		poll.Eventually(t, "the page is kept", func() bool { return r.Get("/items/1").Hit() })
	}
	before := writer.Get("/items/1").Body
	s.api.hold("/p/1")
	writer.send("PATCH", "/items/1", "{}").Is(504).Has("Portico-Outcome", "unknown")
	same(t, "still shows the old page", writer.Get("/items/1").Body == before, false)
	poll.Eventually(t, "the other replica asks again", func() bool { return !other.Get("/items/1").Hit() })
}

func TestARetryThatIsRefusedStillAnnouncesTheFirstTry(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka, notified, putItem))
	s.api.script("/p/1", reply(422, ""))
	s.api.script("/p/2", drop, reply(412, ""))
	p.send("PUT", "/items/1", "{}").Is(422)
	p.send("PUT", "/items/2", "{}").Is(412)
	p.awaitMetric("portico_writes_unannounced 0")
	if events := dump(t, s.kafka.Addrs(), "changes"); len(events) != 1 || !strings.Contains(events[0], `/p/2"`) {
		t.Fatalf("want one event, for /p/2; got %q", events)
	}
}

func TestANotificationOutlastsAnOutage(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka, notified, putItem))
	s.kafka.Kill()
	p.send("PUT", "/items/1?note=private", "{}").Is(201)
	p.awaitMetric("portico_writes_unannounced 1")
	if err := s.kafka.Restart(); err != nil {
		t.Fatal(err)
	}
	p.awaitMetric("portico_writes_unannounced 0")
	if event := dump(t, s.kafka.Addrs(), "changes")[0]; !strings.Contains(event, `"url":"`+s.api.URL+`/p/1"`) {
		t.Fatalf("want an event for the path alone, got %s", event)
	}
}

func TestNoTopicIsMadeUntilAKeyNeedsIt(t *testing.T) {
	s := newStage(t)
	client := must(broker.Connect(s.kafka.Addrs()))
	defer client.Close()
	exists := func() bool {
		topics := must(kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client)).Topics
		return slices.ContainsFunc(topics, func(topic kmsg.MetadataResponseTopic) bool { return *topic.Topic == "portico-writes" })
	}
	s.start(apiConfig(withKafka+withSecret, "", getItem)).AwaitLease()
	p := s.start(apiConfig(withKafka, "", order))
	p.post("/orders", "{}").Is(201)
	same(t, "the topic exists", exists(), false)
	p.post("/orders", "{}", "Idempotency-Key: k").Is(201)
	same(t, "the topic exists", exists(), true)
}

func TestBadRequestsReachNoUpstream(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka+"jobs: {secret: "+secret+", body: 1KiB, items: 2, callbacks: ['${API}/hooks']}\n", "", order,
		"POST /bulk: {each: items, steps: ['POST api:/orders', {send: 'PUT api:/p/{id}', vars: {id: body.id}}]}"))
	for _, c := range []struct {
		path, body, header string
		status             int
		says               string
	}{
		{"/orders", strings.Repeat("x", 1025), jsonType, 413, "larger than 1.0 KiB"},
		{"/orders", "", "Idempotency-Key: " + strings.Repeat("k", 256), 400, "1 to 255"},
		{"/orders", "", `Idempotency-Key: ""`, 400, "1 to 255"},
		{"/orders", "", "Callback-Url: " + s.api.URL + "/hooks-admin", 400, "Callback-Url"},
		{"/orders", "", "Callback-Url: " + s.api.URL + "/hooks/../orders", 400, "Callback-Url"},
		{"/orders", "", "Callback-Url: hooks", 400, "Callback-Url"},
		{"/bulk", `{"items": [`, async, 400, "must be JSON"},
		{"/bulk", `{"items": []}`, async, 400, "at least one element at items"},
		{"/bulk", `{"items": [1, 2, 3]}`, async, 413, "at most 2 items"},
		{"/bulk", `{"items": [{"id": 1}, {"id": ""}]}`, async, 400, "Item 1: The request has no usable value for body.id"},
		{"/bulk", `{"items": [{"id": ".."}]}`, async, 400, ".. segment"},
	} {
		p.post(c.path, c.body, c.header).Is(c.status).Has("Content-Type", "application/problem+json").Says(c.says)
	}
	s.api.expect("/orders", 0)
	p.awaitMetric("portico_writes_stored 0")
	p.post("/orders", strings.Repeat("x", 1024)).Is(http.StatusCreated)
}

func TestARetryThatIsRefusedLeavesTheOutcomeUnknown(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka, "idempotency_keys: true, retries: 1", order))
	// The first try makes the order, and the upstream is still busy with its key at the second.
	s.api.script("/orders", drop, reply(409, ""), drop, reply(429, ""), reply(409, ""))
	for range 2 {
		p.post("/orders", "{}", key).Is(409).Has("Portico-Outcome", "unknown")
	}
	p.post("/orders", "{}").Is(429).Has("Portico-Outcome", "unknown")
	p.post("/orders", "{}").Is(409).Has("Portico-Outcome", "")
	p.awaitMetric("portico_writes_unannounced 0")
	same(t, "notifications", len(dump(t, s.kafka.Addrs(), "changes")), 2)
	p.awaitMetric(`portico_writes_total{endpoint="POST /orders",outcome="unknown"} 2`)
}

func TestAnUnannouncedWriteSaysSoAndADrainPublishesIt(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka, notified, putItem))
	poll.Eventually(t, "a write is announced in time", func() bool { return p.send("PUT", "/items/0", "{}").Is(201).Header.Get("Portico-Outcome") == "" })
	s.kafka.Kill()
	p.send("PUT", "/items/1", "{}").Is(201).Has("Portico-Outcome", "unannounced")
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		p.Stop()
	}()
	poll.Eventually(t, "the replica has closed its ports", func() bool { return p.Get(p.AdminURL+"/healthz").Status == 0 })
	if err := s.kafka.Restart(); err != nil {
		t.Fatal(err)
	}
	<-stopped
	same(t, "announced", strings.Contains(fmt.Sprint(dump(t, s.kafka.Addrs(), "changes")), `/p/1"`), true)
}

func TestAClientThatSendsAHugeBodyBeforeItReadsGets413(t *testing.T) {
	p := newStage(t).start(apiConfig("", "", order))
	conn := must(net.Dial("tcp", p.Addr()))
	defer conn.Close()
	if err := must(http.NewRequest("POST", p.URL+"/orders", bytes.NewReader(make([]byte, 24<<20)))).Write(conn); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	same(t, "answer", fmt.Sprint(response.StatusCode, " ", response.Header.Get("Content-Type")), "413 application/problem+json")
}
