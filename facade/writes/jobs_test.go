package writes_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

const (
	durable  = withKafka + withSecret
	twoSteps = "POST /both: {steps: ['POST api:/first', 'POST api:/second'], timeout: 30s}"
)

func history(job scene.Answer) string {
	var attempts []string
	for _, a := range job.At("attempts").Array() {
		attempts = append(attempts, a.Get("step").Str+" "+a.Get("outcome").Str)
	}
	return strings.Join(attempts, ", ")
}

func hmacOf(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// signedBy checks a callback as a receiver would, with the key that the docs say how to derive.
func signedBy(secret string, header http.Header, body string) bool {
	signature := hmacOf(hmacOf([]byte(secret), "portico callbacks"), header.Get("webhook-id")+"."+header.Get("webhook-timestamp")+"."+body)
	return slices.Contains(strings.Fields(header.Get("webhook-signature")), "v1,"+base64.StdEncoding.EncodeToString(signature))
}

func TestAJobIsAcceptedBeforeItRunsAndAnyReplicaShowsIt(t *testing.T) {
	s := newStage(t)
	yaml := apiConfig(durable, "", order)
	a, b := s.start(yaml), s.start(yaml)
	release := s.api.hold("/orders")
	accepted := a.post("/orders", "{}", "Prefer: return=minimal", "Prefer: Respond-Async", key).Is(202).Has("Preference-Applied", "respond-async")
	url := accepted.Header.Get("Location")
	same(t, "url", accepted.At("url").Str, url)
	b.Get(url).Is(200).Has("Retry-After", "1").Has("Cache-Control", "no-store")
	same(t, "a repeat's job", b.submit("/orders", "{}", key), url)

	s.api.await("/orders", 1)
	same(t, "history", history(b.Get(url)), "send running")
	release()
	job := b.ended(url, "succeeded").Has("Retry-After", "")
	same(t, "result", job.At("result.[status,body]").Raw, `[201,{"held":true}]`)
	same(t, "the key upstream", "Idempotency-Key: "+s.api.expect("/orders", 1)[0].Header.Get("Idempotency-Key"), key)
	a.post("/orders", "{}", "Prefer: respond-async, wait=30").Is(201).Says(`{"n":2}`)
}

func TestWithoutKafkaThePreferenceIsIgnored(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withSecret, "", order, twoSteps))
	p.post("/orders", "{}", async).Is(201).Has("Preference-Applied", "")
	p.post("/both", "{}", async, "Callback-Url: "+s.api.URL+"/hooks").Is(201).Has("Preference-Applied", "")
	s.api.expect("/second", 1)
	s.api.await("/hooks", 1)
}

func TestASlowJobHoldsUpNoOtherEvenInItsOwnRecord(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(durable, "", "POST /bulk: {each: '@this', steps: [{send: 'POST api:/p/{id}', vars: {id: body.id}}]}"))
	release := s.api.hold("/p/slow")
	jobs := p.post("/bulk", "\ufeff"+`[{"id": "slow"}, {"id": 1}, {"id": 2}]`, async, key).Is(202).At("jobs.#.url").Array()
	s.api.await("/p/slow", 1)
	p.ended(jobs[1].Str, "succeeded")
	p.ended(jobs[2].Str, "succeeded")
	same(t, "an item's body", s.api.expect("/p/2", 1)[0].Body, `{"id": 2}`)
	same(t, "the slow job", p.Get(jobs[0].Str).At("state").Str, "running")
	release()
	p.ended(jobs[0].Str, "succeeded")
	same(t, "states", p.post("/bulk", "\ufeff"+`[{"id": "slow"}, {"id": 1}, {"id": 2}]`, key).Is(200).At("jobs.#.state").Raw, `["succeeded","succeeded","succeeded"]`)
}

func TestStepsUseEarlierResults(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(durable, "", `POST /shops/{shop}:
    timeout: 30s
    forward: [Authorization]
    result: make
    steps:
      - {name: make, send: 'POST api:/things'}
      - send: PATCH api:/things/{id}{?shop}
        forward: []
        vars: {id: steps.make.body.id}
        fields:
          id: steps.make.body.id
          absent: body.nothing
          about: {fields: {shop: params.shop, name: body.name, tag: steps.make.etag, status: steps.make.status, kind: '!"a \"b\""', none: {fields: {}}}}
      - DELETE api:/drafts/{shop}`))
	s.api.script("/things", reply(201, `{"id": 9007199254740993}`, `ETag: "v1"`))
	p.post("/shops/caf%C3%A9", `{"name": "Oak \"XL\""}`, jsonType, `If-Match: "v0"`, "Authorization: Basic abc").Is(201).Says("9007199254740993")

	first, second, third := s.api.expect("/things", 1)[0], s.api.expect("/things/9007199254740993", 1)[0], s.api.expect("/drafts/café", 1)[0]
	headers := func(c call) string {
		return c.Header.Get("Content-Type") + c.Header.Get("If-Match") + c.Header.Get("Authorization")
	}
	same(t, "first", first.Body+headers(first), `{"name": "Oak \"XL\""}application/json"v0"Basic abc`)
	same(t, "second", second.URI+headers(second), "/things/9007199254740993?shop=caf%C3%A9application/json")
	same(t, "its body", second.Body, `{"id":9007199254740993,"about":{"shop":"café","name":"Oak \"XL\"","tag":"\"v1\"","status":201,"kind":"a \"b\"","none":{}}}`)
	same(t, "third", third.Body+headers(third), "Basic abc")
	same(t, "steps share a key", first.Header.Get("Idempotency-Key") == second.Header.Get("Idempotency-Key"), false)
}

func TestWhatFollowsAFailedAttempt(t *testing.T) {
	const honoursKeys = "idempotency_keys: true"
	for name, c := range map[string]struct {
		keys    string
		answers []http.HandlerFunc
		state   string
		history string
	}{
		"a refusal ends the job":                  {honoursKeys, answers(422), "failed", "a failed"},
		"a lost answer is retried under its key":  {honoursKeys, answers(0, 409), "succeeded", "a unknown, a failed, a succeeded, b succeeded"},
		"retries run out":                         {honoursKeys, answers(503, 500, 503), "failed", "a failed, a failed, a failed"},
		"a refusal after a lost answer is unsure": {honoursKeys, answers(0, 412), "unknown", "a unknown, a failed"},
		"a lost answer to a plain POST is final":  {"", answers(0), "unknown", "a unknown"},
		"so is a gateway's timeout":               {"", answers(504), "unknown", "a unknown"},
		"and an error":                            {"", answers(500), "failed", "a failed"},
		"but 429 is tried again":                  {"", answers(429), "succeeded", "a failed, a succeeded, b succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			p := s.start(apiConfig("", c.keys, "POST /w: {timeout: 30s, steps: [{name: a, send: 'POST api:/a', retries: 2}, {name: b, send: 'POST api:/b'}]}"))
			s.api.script("/a", c.answers...)
			answer := p.post("/w", "{}")
			same(t, "said to be unknown", answer.Header.Get("Portico-Outcome") == "unknown", c.state == "unknown")
			same(t, "history", history(p.ended(answer.Header.Get("Portico-Job"), c.state)), c.history)
			calls := s.api.expect("/a", strings.Count(c.history, "a "))
			same(t, "the last attempt's key", calls[len(calls)-1].Header.Get("Idempotency-Key"), calls[0].Header.Get("Idempotency-Key"))
			s.api.expect("/b", strings.Count(c.history, "b "))
			p.awaitMetric(`portico_jobs_total{state="` + c.state + `"} 1`)
		})
	}
}

// answers has a dropped connection for each zero.
func answers(statuses ...int) (all []http.HandlerFunc) {
	for _, status := range statuses {
		if all = append(all, drop); status != 0 {
			all[len(all)-1] = reply(status, "{}")
		}
	}
	return all
}

func TestAStepIsNotSentWithoutTheValueThatNamesItsTarget(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", "", "POST /w: {timeout: 30s, steps: ['POST api:/a', {send: 'DELETE api:/b/{id}', vars: {id: steps.step1.body.id}}]}"))
	p.post("/w", "{}").Is(502).Says("needs steps.step1.body.id")
	s.api.expect("/b/", 0)
}

func TestASequenceIsUnsentOnlyIfNoneOfItWasSent(t *testing.T) {
	s := newStage(t)
	gone := newRecorder(t)
	gone.Close()
	p := s.start("jobs: {retries: 1}\nupstreams: {api: {url: '${API}'}, gone: {url: '" + gone.URL + "'}}\n" +
		"endpoints: {POST /none: {timeout: 30s, steps: ['POST gone:/a']}, POST /half: {timeout: 30s, steps: ['POST api:/a', 'POST gone:/a']}}\n")
	job := p.post("/none", "{}").Is(502).Has("Portico-Outcome", "unsent").Header.Get("Portico-Job")
	same(t, "history", history(p.ended(job, "failed")), "step1 unsent, step1 unsent")
	p.post("/half", "{}").Is(502).Has("Portico-Outcome", "")
}

func TestASequenceThatOutlastsItsTimeoutIsAnsweredWith202(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(durable, "", "POST /w: {timeout: 50ms, steps: ['POST api:/a']}"))
	release := s.api.hold("/a")
	url := p.post("/w", "{}").Is(202).Has("Preference-Applied", "").Header.Get("Location")
	release()
	p.ended(url, "succeeded")
}

func TestACallbackIsSignedAndRetriedByWhicheverReplicaIsLeft(t *testing.T) {
	s := newStage(t)
	yaml := apiConfig(withKafka+"jobs: {secret: ["+secret+", "+otherSecret+"], callbacks: ['${API}/hooks']}\n", "", order)
	first := s.start(yaml)
	s.api.script("/hooks/7", reply(500, ""), reply(302, "", "Location: /elsewhere"))
	s.api.hold("/hooks/7")
	accepted := first.post("/orders", "{}", "Callback-Url: "+s.api.URL+"/hooks/7").Is(202)
	s.api.await("/hooks/7", 3)
	same(t, "callback", first.Get(accepted.At("url").Str).At("callback").Str, "pending")
	first.Stop()

	second := s.start(yaml)
	poll.Eventually(t, "it is delivered", func() bool { return second.Get(accepted.At("url").Str).At("callback").Str == "delivered" })
	for _, c := range s.api.expect("/hooks/7", 4) {
		same(t, "signed by both", signedBy(secret, c.Header, c.Body) && signedBy(otherSecret, c.Header, c.Body), true)
		same(t, "id", c.Header.Get("webhook-id"), accepted.At("id").Str)
		same(t, "body", gjson.Get(c.Body, "[type,data.result.body]").Raw, `["job.succeeded",{"n":1}]`)
	}
	s.api.expect("/elsewhere", 0)
	s.api.expect("/orders", 1)
}

func TestARebalanceRepeatsNoStep(t *testing.T) {
	s := newStage(t)
	yaml := apiConfig(durable, "concurrency: 100", twoSteps)
	first := s.start(yaml)
	const jobs = 40
	var urls []string
	var releases []func()
	for range jobs {
		releases, urls = append(releases, s.api.hold("/first")), append(urls, first.submit("/both", "{}"))
	}
	s.api.await("/first", jobs)

	second := s.start(yaml)
	poll.Eventually(t, "the second replica has a share", func() bool {
		second.post("/both", "{}").Is(201)
		return strings.Contains(second.Get(second.AdminURL+"/metrics").Body, "portico_jobs_total")
	})
	before := len(s.api.at("/first"))
	for _, release := range releases {
		release()
	}
	for _, url := range urls {
		same(t, "history", history(second.ended(url, "succeeded")), "step1 succeeded, step2 succeeded")
	}
	s.api.expect("/first", before)
	s.api.expect("/second", before)
}

func TestAStoppingReplicaFinishesItsStepAndAnotherGoesOn(t *testing.T) {
	s := newStage(t)
	first := s.start(apiConfig(durable, "", twoSteps))
	release := s.api.hold("/first")
	url := first.submit("/both", "{}")
	s.api.await("/first", 1)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		first.Stop()
	}()
	// The endpoint is gone from this config, and its upstream has another name.
	second := s.start(durable + "upstreams: {renamed: {url: '${API}'}}\nendpoints: {POST /other: {send: 'POST renamed:/other'}}\n")
	poll.Eventually(t, "the first replica has closed its ports", func() bool { return first.Get(first.AdminURL+"/healthz").Status == 0 })
	release()
	<-stopped
	same(t, "history", history(second.ended(url, "succeeded")), "step1 succeeded, step2 succeeded")
	s.api.expect("/first", 1)
}

func TestAJobKeepsItsStepsThroughAReload(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(durable, "", twoSteps))
	release := s.api.hold("/first")
	url := p.submit("/both", "{}")
	s.api.await("/first", 1)
	if err := p.ReloadWith(apiConfig(durable, "", "POST /both: {steps: ['POST api:/first', 'POST api:/changed']}")); err != nil {
		t.Fatal(err)
	}
	release()
	p.ended(url, "succeeded")
	s.api.expect("/second", 1)
	s.api.expect("/changed", 0)

	err := p.ReloadWith(apiConfig(withKafka+"jobs: {keep: 1h, secret: "+secret+"}\n", "", twoSteps))
	same(t, "needs a restart", strings.Contains(fmt.Sprint(err), "needs a restart"), true)
}

func TestAJobOutlastsAKafkaOutageMidStep(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(durable, "", twoSteps))
	release := s.api.hold("/first")
	url := p.submit("/both", "{}")
	s.api.await("/first", 1)
	s.kafka.Kill()
	release()
	p.awaitMetric("portico_writes_unannounced 1")
	if err := s.kafka.Restart(); err != nil {
		t.Fatal(err)
	}
	same(t, "history", history(p.ended(url, "succeeded")), "step1 succeeded, step2 succeeded")
	s.api.expect("/first", 1)
}

func TestTheLargestBodyFitsInAJobAndIsThenForgotten(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(durable, "", order))
	body := strings.Repeat("\xff", 4<<20)
	p.ended(p.submit("/orders", body), "succeeded")
	same(t, "the body arrived", s.api.expect("/orders", 1)[0].Body == body, true)
	_, stored, _ := strings.Cut(p.Get(p.AdminURL+"/metrics").Body, "\nportico_writes_stored_bytes ")
	if size := gjson.Parse(stored).Float(); size <= 0 || size > 4<<10 {
		t.Fatalf("an ended job holds %v bytes", size)
	}
}

func TestAJobDoesNotQueueBehindAllOfABulkSubmission(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(durable, "concurrency: 4", order, "POST /bulk: {each: '@this', steps: ['POST api:/slow']}"))
	const items = 20
	var releases []func()
	for range items {
		releases = append(releases, s.api.hold("/slow"))
	}
	p.post("/bulk", "["+strings.Repeat("1,", items-1)+"1]", async).Is(202)
	s.api.await("/slow", 2)
	url := p.submit("/orders", "{}")
	for i, release := range releases[:items/2] {
		release()
		s.api.await("/slow", i+2)
	}
	p.ended(url, "succeeded")
}
