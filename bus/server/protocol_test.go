package server_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/bus/server"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
)

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// dump reads a Kafka topic with a client that is not Portico's, until it has a record with that key.
func (w *world) dump(topic, lastKey string) (records []*kgo.Record) {
	reader := must(broker.Connect(w.kafka.Addrs(), kgo.ConsumeTopics(topic)))
	defer reader.Close()
	for !slices.ContainsFunc(records, func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Key), lastKey) }) {
		records = append(records, reader.PollFetches(w.t.Context()).Records()...)
	}
	return records
}

func TestEveryCallNeedsAToken(t *testing.T) {
	root := newWorld(t, broker.Options{}).startBus().root
	for _, call := range []string{
		"GET /pulse", "POST /topics/a", "POST /subscription", "POST /subscriber", "GET /topics", "GET /subscriptions", "GET /subscribers",
		"DELETE /topics/a", "DELETE /subscriber", "DELETE /subscriber/topics/a", "POST /api_tokens", "GET /api_tokens", "DELETE /api_tokens/a",
	} {
		for _, token := range []string{"", "unknown", "root"} {
			root.as(token).expect(401, call, "")
		}
	}
}

func TestPulseAndPublishGet503WhileKafkaIsDown(t *testing.T) {
	w := newWorld(t, broker.Options{Dir: t.TempDir()})
	patient := w.startBus()
	shop, h := patient.root.newClient("shop"), w.newHook("a")
	shop.expect(204, "GET /pulse", "")
	shop.subscribe(h, `"topics":["items"],"timeout":0`)
	shop.publish("items", 1)
	h.expectItems(1)
	hasty := shop.at(w.startBus(func(o *server.Options) { o.Timeout = 200 * time.Millisecond }))
	poll.Eventually(t, "the second replica is up", func() bool { status, _, _ := hasty.send("GET", "/pulse", ""); return status == 204 })

	w.kafka.Kill()
	hasty.expect(503, "GET /pulse", "")
	if problem := hasty.expect(503, "POST /topics/items", update(2)); strings.Contains(problem, "127.0.0.1") {
		t.Errorf("the answer shows an internal address: %s", problem)
	}
	shop.at(w.startBus(func(o *server.Options) { o.Timeout = 50 * time.Millisecond })).expect(503, "POST /topics/items", update(2))

	if err := w.kafka.Restart(); err != nil {
		t.Fatal(err)
	}
	shop.publish("items", 3)
	h.expectItems(1, 3)
}

func TestPublish(t *testing.T) {
	w := newWorld(t, onePartition)
	root := w.startBus().root
	shop, rival := root.newClient("shop"), root.newClient("rival")
	for body, cause := range map[string]string{
		`{"type":"upsert","url":"https://a.example/1"}`: "upsert",
		`{"type":"update","url":"/items/1"}`:            "absolute",
		`{"type":"update"}`:                             "missing",
		`type=update`:                                   "not JSON",
		`{"type":"update","url":"https://a.example/1","timestamp":"now"}`:                               "milliseconds",
		`{"type":"update","url":"https://a.example/1","data":{"x":"` + strings.Repeat("x", 600) + `"}}`: "limit",
	} {
		if problem := rival.expect(400, "POST /topics/items", body); !strings.Contains(problem, cause) {
			t.Errorf("%.60s: %s does not name %q", body, problem, cause)
		}
	}
	for _, name := range []string{"Items", "a1", "a-b", "a%2Fb", strings.Repeat("a", 65)} {
		shop.expect(400, "POST /topics/"+name, update(1))
	}

	before := time.Now().UnixMilli()
	shop.expect(204, "POST /topics/items", `{"type":"create","url":"https://a.example/1?a&b","timestamp":1234,"data":{"by": "<me>"}}`)
	shop.expect(204, "POST /topics/items", `{"type":"noop","url":"https://a.example/2","timestamp":null,"data":null,"topic":"other"}`)
	rival.expect(403, "POST /topics/items", update(1))
	root.expect(403, "POST /topics/items", update(1))

	records := w.dump(topic, "https://a.example/2")
	equal(t, len(records), 2)
	equal(t, string(records[0].Key), "https://a.example/1?a&b")
	equal(t, string(records[0].Value), `{"topic":"items","type":"create","url":"https://a.example/1?a&b","t":1234,"data":{"by":"<me>"}}`)
	if e := must(bus.ParseEvent(records[1].Value)); e.Topic != "items" || e.T < before || e.Data != nil {
		t.Errorf("got %s", records[1].Value)
	}
}

func TestRacingPublishersLeaveOneOwner(t *testing.T) {
	w := newWorld(t, broker.Options{})
	a, b := w.startBus(), w.startBus()
	clients := []client{a.root.newClient("one"), b.root.newClient("two")}
	for letter := 'a'; letter <= 'z'; letter++ {
		path, statuses := "/topics/"+string(letter), make([]int, 2)
		var race sync.WaitGroup
		for i, c := range clients {
			race.Go(func() { statuses[i], _, _ = c.send("POST", path, update(1)) })
		}
		race.Wait()
		if !slices.Equal(slices.Sorted(slices.Values(statuses)), []int{204, 403}) {
			t.Fatalf("%s: %v, want one 204 and one 403", path, statuses)
		}
		clients[0].at(b).expect(statuses[0], "POST "+path, update(1))
		clients[1].at(a).expect(statuses[1], "POST "+path, update(1))
	}
}

func TestSubscribeAndReplace(t *testing.T) {
	w := newWorld(t, onePartition)
	root := w.startBus().root
	shop, app := root.newClient("shop"), root.newClient("app")
	first, second := w.newHook("first"), w.newHook("second")
	shop.publish("items", "before")
	app.subscribe(first, `"topics":["items","unknown"],"timeout":0`)
	shop.publish("photos", "unwanted")
	shop.publish("items", 1)
	first.expectItems(1)
	equal(t, root.expect(200, "GET /topics", ""),
		`[{"name":"items","publisher":"shop","events":2},{"name":"photos","publisher":"shop","events":1},{"name":"unknown","publisher":null,"events":0}]`)

	// What the first callback has not acknowledged goes to the second.
	poll.Eventually(t, "the event is acknowledged", func() bool { return app.subscriptions()[0].Events.Sent == 1 })
	first.setFault(refuse)
	shop.publish("photos", "unwanted too")
	shop.publish("items", 2)
	first.awaitAttempts(2)
	app.expect(204, "POST /subscriber", fmt.Sprintf("\uFEFF{\r\n\"topics\":[\"items\",\"photos\"],\"callback\":%q,\"uuid\":%q,\"timeout\":0,\"max\":null}\r\n", second.url, uuid))
	shop.publish("unknown", "dropped")
	shop.publish("photos", 3)
	poll.Eventually(t, "the last event arrives", func() bool {
		return slices.ContainsFunc(second.events(), func(e bus.Event) bool { return e.URL == item(3) })
	})
	if len(second.events()) == 3 { // it may have been read before or after the change
		second.expectItems("unwanted too", 2, 3)
	} else {
		second.expectItems(2, 3)
	}
	equal(t, len(app.subscriptions()), 1)
}

func TestBadSubscriptions(t *testing.T) {
	w := newWorld(t, broker.Options{})
	app := w.startBus().root.newClient("app")
	for members, cause := range map[string]string{
		`"topics":null`:  "topics",
		`"topics":"a"`:   "topics",
		`"topics":["A"]`: "lower-case",
		`"max":10001`:    "max",
		`"max":-1`:       "max",
		`"timeout":-1`:   "timeout",
		`"timeout":"5"`:  "timeout",
		`"timout":5`:     "timout",
		`"uuid":"a:b"`:   "colon",
		`"callback":""`:  "callback",
		`"callback":"` + w.hooks.URL + `/hooks-admin"`:    "bus.callbacks",
		`"callback":"` + w.hooks.URL + `/hooks/../admin"`: "bus.callbacks",
	} {
		body := fmt.Sprintf(`{"topics":["a"],"callback":%q,%s}`, w.hooks.URL+"/hooks/a", members)
		if problem := app.expect(400, "POST /subscription", body); !strings.Contains(problem, cause) {
			t.Errorf("%s: %s does not name %q", members, problem, cause)
		}
	}
	for _, body := range []string{"", "[]", "{", "{}{}", strings.Repeat("[", 20_000)} {
		app.expect(400, "POST /subscription", body)
	}
	equal(t, app.expect(200, "GET /subscriptions", ""), "[]")
	equal(t, app.expect(200, "GET /topics", ""), "[]")
}

func TestListSubscriptions(t *testing.T) {
	w := newWorld(t, broker.Options{})
	root := w.startBus().root
	app, h := root.newClient("app"), w.newHook("a")
	app.subscribe(h, `"topics":["photos","items"]`)
	equal(t, app.expect(200, "GET /subscribers", ""), fmt.Sprintf(`[{"subscriber":"app","callback":%q,"uuid":null,"max_events":100,"timeout":500,`+
		`"topics":["items","photos"],"events":{"sent":0,"queued":0,"oldest":null,"gaps":0},"group":%q}]`, h.url, app.subscriptions()[0].Group))

	root.publish("items", 1, 2, 3)
	poll.Eventually(t, "three are sent", func() bool { return app.subscriptions()[0].Events.Sent == 3 })
	h.setFault(refuse)
	before := time.Now().Unix()
	root.publish("items", 4, 5)
	root.publish("others", 6)
	if e := app.subscriptions()[0].Events; e.Sent != 3 || e.Queued != 2 || e.Oldest == nil || *e.Oldest < before || *e.Oldest > time.Now().Unix() {
		t.Errorf("got %+v", e)
	}
}

func TestDeleteTopic(t *testing.T) {
	w := newWorld(t, onePartition)
	root := w.startBus().root
	shop, app, h := root.newClient("shop"), root.newClient("app"), w.newHook("a")
	shop.expect(404, "DELETE /topics/items", "")
	h.setFault(refuse)
	app.subscribe(h, `"topics":["items","photos"],"timeout":0`)
	shop.publish("items", "last words")

	app.expect(403, "DELETE /topics/items", "")
	app.expect(403, "DELETE /topics/photos", "")
	shop.expect(204, "DELETE /topics/items", "")
	shop.expect(404, "DELETE /topics/items", "")
	equal(t, fmt.Sprint(app.subscriptions()[0].Topics), "[photos]")

	app.publish("items", "a new owner's")
	shop.publish("photos", 1)
	h.setFault(nil)
	h.expectItems("last words", 1)
	root.expect(204, "DELETE /topics/photos", "")
	equal(t, root.expect(200, "GET /topics", ""), `[{"name":"items","publisher":"app","events":1}]`)
}

func TestUnsubscribe(t *testing.T) {
	w := newWorld(t, onePartition)
	root := w.startBus().root
	app, h := root.newClient("app"), w.newHook("a")
	app.expect(404, "DELETE /subscriber", "")
	app.expect(404, "DELETE /subscriber/topics/items", "")
	app.subscribe(h, `"topics":["items","photos"],"timeout":0`)
	app.expect(204, "DELETE /subscriber/topics/items", "")
	app.expect(404, "DELETE /subscriber/topics/items", "")
	root.publish("items", "unwanted")
	root.publish("photos", 1)
	h.expectItems(1)

	app.expect(204, "DELETE /subscriber", "")
	app.expect(404, "DELETE /subscriber", "")
	root.publish("photos", "between")
	app.subscribe(h, `"topics":["photos"],"timeout":0`)
	root.publish("photos", 2)
	h.expectItems(1, 2)
}

func TestTokens(t *testing.T) {
	w := newWorld(t, broker.Options{})
	root, other := w.startBus().root, w.startBus()
	root.expect(204, "GET /api_tokens", "")
	equal(t, root.expect(201, "POST /api_tokens", `{"name":"app","token":"my-token_1"}`), `{"name":"app","token":"my-token_1"}`)
	app, shop := root.as("my-token_1"), root.newClient("shop")
	if !regexp.MustCompile(`^[a-z0-9_-]{26,64}$`).MatchString(shop.token) {
		t.Errorf("generated the token %q", shop.token)
	}
	app.at(other).expect(204, "GET /pulse", "")
	for _, body := range []string{`{}`, `{"name":"a","token":"UPPER"}`, `{"name":"root"}`, `{"name":"a\nb"}`, `{"name":"a","token":"` + rootToken + `"}`} {
		root.expect(400, "POST /api_tokens", body)
	}
	app.expect(403, "POST /api_tokens", `{"name":"mine"}`)
	app.expect(403, "GET /api_tokens", "")
	app.expect(403, "DELETE /api_tokens/"+shop.token, "")

	app.subscribe(w.newHook("a"), `"topics":["items"]`)
	root.expect(204, "DELETE /api_tokens/my-token_1", "")
	equal(t, len(other.root.subscriptions()), 0)
	app.expect(401, "GET /pulse", "")
	app.at(other).expect(401, "GET /pulse", "")

	// A lost token is revoked by its listed id, and its successor keeps its topics.
	shop.publish("items", 1)
	id := regexp.MustCompile(`^\[\{"name":"shop","token":"(.+)"\}\]$`).FindStringSubmatch(root.expect(200, "GET /api_tokens", ""))[1]
	root.as(id).expect(401, "GET /pulse", "")
	root.expect(204, "DELETE /api_tokens/"+id, "")
	shop.expect(401, "POST /topics/items", update(1))
	root.newClient("shop").publish("items", 1)
}

func TestNoCredentialIsListedOrStored(t *testing.T) {
	w := newWorld(t, broker.Options{})
	root := w.startBus().root
	shop, app := root.newClient("shop"), root.newClient("app")
	shop.publish("items", 1)
	app.subscribe(w.newHook("secret-path"), `"topics":["items"]`)
	seen := shop.expect(200, "GET /topics", "") + shop.expect(200, "GET /subscriptions", "")
	if strings.Contains(seen, "secret-path") {
		t.Errorf("another client sees the callback's path: %s", seen)
	}
	seen += root.expect(200, "GET /api_tokens", "") + root.expect(200, "GET /subscriptions", "")
	for _, record := range w.dump(topic+".bus", "subscription/") {
		seen += string(record.Key) + string(record.Value)
	}
	for _, secret := range []string{shop.token, app.token, rootToken, uuid} {
		if strings.Contains(seen, secret) {
			t.Errorf("%q can be read in %s", secret, seen)
		}
	}
}

func TestDeliveryFormat(t *testing.T) {
	w := newWorld(t, broker.Options{})
	root, h := w.startBus().root, w.newHook("a")
	requests := make(chan string, 10)
	h.setFault(func(rw http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		equal(t, r.Header.Get(bus.DeliveryHeader), "true")
		requests <- fmt.Sprintf("%s %s %s:%s %s", r.Method, r.Header.Get("Content-Type"), user, password, must(io.ReadAll(r.Body)))
		rw.WriteHeader(http.StatusAccepted)
	})
	root.subscribe(h, `"topics":["items"],"timeout":0`)
	root.expect(204, "POST /topics/items", `{"type":"delete","url":"https://a.example/1","timestamp":5,"data":{"id":9007199254740993}}`)
	equal(t, <-requests, `POST application/json `+uuid+`:x [{"topic":"items","type":"delete","url":"https://a.example/1","t":5,"data":{"id":9007199254740993}}]`)
	poll.Eventually(t, "the 202 counts as an acknowledgement", func() bool { return root.subscriptions()[0].Events.Sent == 1 })
}

func TestTLSOnEveryHop(t *testing.T) {
	certificate := must(broker.SelfSigned())
	trust := &tls.Config{RootCAs: broker.Roots(certificate)}
	w := newWorld(t, broker.Options{TLS: certificate, Users: []broker.User{{Mechanism: "SCRAM-SHA-256", Name: "bus", Password: "secret"}}})
	w.cluster.TLS, w.cluster.SASL = trust, must(cluster.Mechanism("scram-sha-256", "bus", "secret"))
	w.hooks = httptest.NewUnstartedServer(w.mux)
	w.hooks.TLS = certificate
	w.hooks.StartTLS()
	t.Cleanup(w.hooks.Close)
	url := strings.Replace(w.startBus(func(o *server.Options) { o.TLS, o.CallbackTLS = certificate, trust }).url, "http", "https", 1)
	plain, h := w.startBus(func(o *server.Options) { o.CallbackTLS = trust }).root, w.newHook("a")
	plain.subscribe(h, `"topics":["items"],"timeout":0`)

	publisher := bus.NewHTTPPublisher(bus.HTTPOptions{URL: url, Token: plain.newClient("shop").token, TLS: trust})
	defer publisher.Close()
	if err := publisher.Created(t.Context(), "items", item(1)); err != nil {
		t.Fatal(err)
	}
	h.expectItems(1)
	equal(t, h.events()[0].Type, bus.Create)
}

func TestAClientThatSendsAHugeBodyBeforeItReadsGets413(t *testing.T) {
	r := newWorld(t, onePartition).startBus()
	request := must(http.NewRequest("POST", r.url+"/topics/items", strings.NewReader(strings.Repeat("x", 24<<20))))
	conn := must(net.Dial("tcp", request.Host))
	defer conn.Close()
	if err := request.Write(conn); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	equal(t, response.StatusCode, 413)
}
