package writes_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/fixtures/shop"
)

const (
	key    = "Idempotency-Key: 3f2c9a1e-77b0-4c55-9d0e-5b8a6c1d2e4f"
	basket = `{"items": [{"product_id": 7, "quantity": 1}]}`
)

var stores = map[string]string{"in the process": "", "in Kafka without a secret": withKafka, "in Kafka": withKafka + withSecret}

func TestAHundredConcurrentRepeatsOverTwoReplicasMakeOneOrder(t *testing.T) {
	s := newStage(t)
	m := openShop(t, s.kafka.Addrs(), true)
	replicas, alice := []replica{m.start(), m.start()}, m.as("alice")
	for _, r := range replicas {
		r.post("/v1/orders", basket, m.as("warm-up"), key).Is(201)
	}
	m.Reset()

	var answers []func() scene.Answer
	for i := range 100 {
		answers = append(answers, replicas[i%2].begin("/v1/orders", basket, alice, key))
	}
	firsts := 0
	for _, wait := range answers {
		if a := wait(); a.Status != http.StatusConflict && a.Is(201).Has("Location", "/v1/orders/2").Header.Get("Idempotent-Replayed") == "" {
			firsts++
		}
	}
	same(t, "answers that were no replay", firsts, 1)
	// The shop would hide a second call, since it honours the key too.
	same(t, "calls", m.Products.Calls(), 1)
	same(t, "orders", m.Products.Effects(shop.OrderPlaced).Total(), 1)
	replicas[1].Get("/v1/orders/2", alice).Is(200)
}

func TestARepeatGetsTheFirstAnswer(t *testing.T) {
	for name, sections := range stores {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			yaml := apiConfig(sections, "", "POST /orders/{shop}: {send: 'POST api:/orders{?shop}', timeout: 30s}", "POST /other: {send: 'POST api:/other', timeout: 30s}")
			a := s.start(yaml)
			b := a
			if sections != "" {
				b = s.start(yaml)
			}
			release := s.api.hold("/orders")
			first := a.begin("/orders/1", "{}", key)
			same(t, "the key upstream", "Idempotency-Key: "+s.api.await("/orders", 1)[0].Header.Get("Idempotency-Key"), key)
			b.post("/orders/1", "{}", key).Is(409).Has("Retry-After", "1")
			b.post("/orders/1", "{ }", key).Is(422)
			release()
			first().Is(201).Has("Idempotent-Replayed", "")

			b.post("/orders/1", "{}", key).Is(201).Has("Idempotent-Replayed", "true").Has("Content-Type", "application/json").Says(`{"held":true}`)
			b.post("/orders/1", "{}", strings.Replace(key, ": ", `: "`, 1)+`"`).Has("Idempotent-Replayed", "true")
			b.post("/orders/2", "{}", key).Is(422)
			b.post("/other", "{}", key).Is(201).Has("Idempotent-Replayed", "")
			if sections != "" {
				a.Stop()
				b.Stop()
				s.start(yaml).post("/orders/1", "{}", key).Is(201).Has("Idempotent-Replayed", "true")
			}
			s.api.expect("/orders", 1)
		})
	}
}

func TestAnUnknownOutcomeIsToldAndNotSentAgain(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka, "", order))
	s.api.script("/orders", drop)
	for range 2 {
		p.post("/orders", "{}", key).Is(502).Has("Portico-Outcome", "unknown")
	}
	s.api.expect("/orders", 1)
}

func TestAKeyIsFreedWhenItsWriteWasTurnedAway(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka, "breaker: {failures: 1, pause: 1h}", order))
	s.api.script("/orders", reply(401, "", "WWW-Authenticate: Bearer"), reply(429, ""))
	p.post("/orders", "{}", key).Is(401).Has("WWW-Authenticate", "Bearer")
	p.post("/orders", "{}", key).Is(429)

	s.api.script("/orders", reply(500, ""))
	p.post("/orders", "{}").Is(502)
	p.post("/orders", "{}", key).Is(503).Has("Portico-Outcome", "unsent")
	if err := p.ReloadWith(apiConfig(withKafka, "", order)); err != nil {
		t.Fatal(err)
	}
	p.post("/orders", "{}", key).Is(201).Has("Idempotent-Replayed", "")
}

func TestWithKafkaDownAKeyedWriteGets503AndCanBeSentLater(t *testing.T) {
	s := newStage(t)
	yaml := apiConfig(withKafka+withSecret, "", order)
	p := s.start(yaml)
	p.post("/orders", "{}", "Idempotency-Key: before").Is(201)
	s.kafka.Kill()
	// A replica that has read nothing must not take an old key for a new one.
	late := s.start(yaml)
	for _, wait := range []func() scene.Answer{
		p.begin("/orders", "{}", key), late.begin("/orders", "{}", "Idempotency-Key: before"), late.begin("/orders", "{}", async),
	} {
		wait().Is(503).Has("Retry-After", "1")
	}
	s.api.expect("/orders", 1)

	if err := s.kafka.Restart(); err != nil {
		t.Fatal(err)
	}
	poll.Eventually(t, "the write goes through", func() bool { return p.post("/orders", "{}", key).Status == 201 })
	poll.Eventually(t, "the old key is replayed", func() bool { return late.post("/orders", "{}", "Idempotency-Key: before").Body == `{"n":1}` })
	s.api.expect("/orders", 2)
}

func TestAClaimThatWasStoredButNotConfirmedIsReleased(t *testing.T) {
	t.Parallel()
	gate := &broker.Gate{}
	s := &stage{t, newRecorder(t), must(broker.Start(broker.Options{Topics: []string{"changes"}, Gate: gate}))}
	t.Cleanup(s.kafka.Close)
	p := s.start(apiConfig(withKafka, "", order))
	p.post("/orders", "{}", "Idempotency-Key: before").Is(201)
	gate.BlackHole(true)
	p.post("/orders", "{}", key).Is(503)
	s.api.expect("/orders", 1)
	gate.BlackHole(false)
	poll.Eventually(t, "the write goes through", func() bool { return p.post("/orders", "{}", key).Status == 201 })
	s.api.expect("/orders", 2)
}

func TestAKeyExpires(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka+"jobs: {keep: 1s, secret: "+secret+"}\n", "", order))
	first := p.submit("/orders", "{}", key)
	poll.Eventually(t, "the job is forgotten", func() bool { return p.Get(first).Status == 404 })
	same(t, "the same job", p.submit("/orders", "another body", key) == first, false)
}

func TestAFullStoreRefusesNewKeysAndKeepsOldOnes(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("jobs: {body: 1KiB, memory: 16KiB}\n", "", "POST /orders: {send: 'POST api:/orders', forward: [X-Api-Key], timeout: 30s}"))
	fill := func(headers ...string) (a scene.Answer) {
		for i := 0; i < 100 && (i == 0 || a.Status == 201); i++ {
			a = p.post("/orders", "{}", append(headers, fmt.Sprint("Idempotency-Key: ", i))...)
		}
		return a
	}
	fill("X-Api-Key: greedy").Is(429)
	p.post("/orders", "{}", "X-Api-Key: modest", key).Is(201)
	fill().Is(503).Says("no room")
	p.post("/orders", "{}", "X-Api-Key: modest", key).Is(201).Has("Idempotent-Replayed", "true")
	p.post("/orders", "{}").Is(201)
}

func TestALargeAnswerIsReplayedWithoutItsBody(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka, "", order))
	s.api.script("/orders", reply(201, strings.Repeat("x", 2<<20)))
	same(t, "size", len(p.post("/orders", "{}", key).Is(201).Body), 2<<20)
	same(t, "body", p.post("/orders", "{}", key).Is(201).Has("Portico-Omitted", "body").Has("Content-Type", "").Body, "")
}

func TestAnotherUserGets404ForMyJobAndCannotReplayMyKey(t *testing.T) {
	s := newStage(t)
	m := openShop(t, s.kafka.Addrs(), true)
	a, b := m.start(), m.start()
	alice, bob := m.as("alice"), m.as("bob")

	job := a.submit("/v1/orders", basket, alice, key)
	same(t, "owner", b.ended(job, "succeeded", m.as("alice")).At("result.body.owner").Str, "alice")
	missing := b.Get(job[:len(job)-1]+"1", alice).Is(404)
	same(t, "what bob is told", b.Get(job, bob).Is(404).At("detail").Str, missing.At("detail").Str)
	b.Get(job).Is(404)
	b.Get(job, "Authorization: Bearer expired").Is(401)
	b.Get("/v1/jobs/nonsense", alice).Is(404)

	same(t, "owner", b.post("/v1/orders", basket, bob, key).Is(201).Has("Idempotent-Replayed", "").At("owner").Str, "bob")
	same(t, "owner", b.post("/v1/orders", basket, m.as("alice"), key).Is(201).Has("Idempotent-Replayed", "true").At("owner").Str, "alice")

	// The photos service is told no user, so one key must reach it as two.
	image := string(shop.SampleImage(1))
	for _, user := range []string{alice, bob} {
		b.ended(a.submit("/v1/products/1/photos", image, user, key), "succeeded", user)
	}
	same(t, "uploads", m.Photos.Effects(shop.Uploaded).Total(), 2)

	records := append(dump(t, s.kafka.Addrs(), "portico-writes"), dump(t, s.kafka.Addrs(), "changes")...)
	signature := func(header string) string { return header[strings.LastIndex(header, ".")+1:] }
	assertHidden(t, records, signature(alice), signature(bob), "Bearer", "alice", "product_id", key[len(key)-36:], image[20:60], strings.Split(job, "-")[1])
	assertHidden(t, []string{a.Log(), b.Log(), a.Get(a.AdminURL + "/metrics").Body}, signature(alice), secret, key[len(key)-36:])
}

// assertHidden fails if a text shows in the records, plain or in Base64 at any alignment.
func assertHidden(t *testing.T, records []string, texts ...string) {
	t.Helper()
	all := strings.Join(records, "\n")
	if len(records) < 2 {
		t.Fatalf("too little to search: %q", all)
	}
	for _, text := range texts {
		spellings := []string{text}
		for skip := 0; skip < 3 && len(text) >= 8; skip++ {
			spellings = append(spellings, base64.StdEncoding.EncodeToString([]byte(text[skip:skip+(len(text)-skip)/3*3])))
		}
		for _, spelling := range spellings {
			if strings.Contains(all, spelling) {
				t.Errorf("%q can be read", text)
			}
		}
	}
}

func TestAnUpstreamThatIsToldNoUserGetsAKeyForEach(t *testing.T) {
	s := newStage(t)
	m := openShop(t, s.kafka.Addrs(), false)
	p := s.start(apiConfig("auth: {jwks: '"+m.Products.URL()+"/.well-known/jwks.json', issuer: 'https://id.shop.example', audience: shop-app}\n", "", order))
	p.post("/orders", "{}", m.as("alice"), key).Is(201)
	p.post("/orders", "{}", m.as("bob"), key).Is(201)
	calls := s.api.expect("/orders", 2)
	if a, b := calls[0].Header.Get("Idempotency-Key"), calls[1].Header.Get("Idempotency-Key"); a == "" || a == b {
		t.Fatalf("want two keys, got %q and %q", a, b)
	}
}

func TestWithoutTokensTheCallerIsTheirCredential(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka+withSecret, "", "POST /orders: {send: 'POST api:/orders', forward: [X-Api-Key], timeout: 30s}"))
	mine, anyones := p.submit("/orders", "{}", "X-Api-Key: one", key), p.submit("/orders", "{}", key)
	p.ended(mine, "succeeded", "X-Api-Key: one")
	p.Get(mine, "X-Api-Key: two").Is(404)
	p.Get(mine).Is(404)
	p.post("/orders", "{}", "X-Api-Key: two", key).Is(201).Has("Idempotent-Replayed", "")

	p.ended(anyones, "succeeded")
	slot, _, _ := strings.Cut(anyones, "-")
	p.Get(slot + "-" + strings.Repeat("A", 26) + "-0").Is(404)
}

func TestWithoutASecretNothingIsStoredInTheClear(t *testing.T) {
	s := newStage(t)
	login := "POST /login: {send: 'POST api:/login', forward: [Authorization], timeout: 30s}"
	p := s.start(apiConfig(withKafka, "", login))
	s.api.script("/login", reply(200, `{"token":"a-session-token"}`))
	send := func() scene.Answer {
		return p.post("/login", "my-password", key, async, "Authorization: Basic my-credential")
	}
	send().Is(200).Has("Preference-Applied", "")
	assertHidden(t, dump(t, s.kafka.Addrs(), "portico-writes"), "a-session-token", "my-password", "my-credential")
	same(t, "the log says what to do", strings.Contains(p.Log(), "jobs.secret is not set"), true)

	if err := p.ReloadWith(apiConfig(withKafka+withSecret, "", login)); err != nil {
		t.Fatal(err)
	}
	send().Is(200).Has("Idempotent-Replayed", "true").Says("a-session-token")
}

func TestTheSecretCanBeRotated(t *testing.T) {
	s := newStage(t)
	with := func(secrets string) string { return apiConfig(withKafka+"jobs: {secret: ["+secrets+"]}\n", "", order) }
	p := s.start(with(secret))
	reload := func(secrets string) {
		if err := p.ReloadWith(with(secrets)); err != nil {
			t.Fatal(err)
		}
	}
	old := p.submit("/orders", "{}", key)
	p.ended(old, "succeeded")

	reload(otherSecret + ", " + secret)
	p.post("/orders", "{}", key).Is(201).Has("Idempotent-Replayed", "true")
	newer := p.submit("/orders", "{}")
	p.ended(newer, "succeeded")

	reload(otherSecret)
	p.ended(newer, "succeeded")
	p.Get(old).Is(503)
	p.post("/orders", "{}", key).Is(503)
	s.api.expect("/orders", 2)
}

// A replica of a later version must find these, or it would take old keys for new.
func TestFormat1PinsHowAKeyIsFoundAndOpened(t *testing.T) {
	s := newStage(t)
	client := must(broker.Connect(s.kafka.Addrs()))
	defer client.Close()
	p := s.start(apiConfig(withKafka, "", "POST /orders/{id}: {send: 'POST api:/orders', forward: [X-Api-Key], timeout: 30s}"))
	p.post("/orders/1", "{}", "Idempotency-Key: makes-the-topic").Is(201)
	for _, record := range gjson.ParseBytes(must(os.ReadFile("testdata/key-v1.json"))).Array() {
		value := must(base64.StdEncoding.DecodeString(record.Get("value").Str))
		must(client.ProduceSync(t.Context(), &kgo.Record{Topic: "portico-writes", Key: []byte(record.Get("slot").Str), Value: value}).First())
	}
	p.post("/orders/7", `{"a":1}`, key, "X-Api-Key: golden").Is(201).Has("Idempotent-Replayed", "true").Says(`{"golden":true}`)
}

func TestAnAnswerIsNotReplayedUnderOtherForwardedHeaders(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", "", "POST /orders: {send: 'POST api:/orders', forward: [X-Customer], timeout: 30s}"))
	p.post("/orders", "{}", key, "X-Customer: alice").Is(201)
	p.post("/orders", "{}", key, "X-Customer: bob").Is(422)
	p.post("/orders", "{}", key).Is(422)
	p.post("/orders", "{}", key, "X-Customer: alice").Is(201).Has("Idempotent-Replayed", "true")
}
