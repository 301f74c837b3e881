package writes_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const orderSteps = "POST /steps: {steps: ['POST api:/orders'], timeout: 30s}"

func TestAWriteFollowsARedirectInsideItsUpstream(t *testing.T) {
	for _, c := range []struct {
		status int
		to     string
	}{{307, "/orders/"}, {308, "/v2/orders"}, {301, "/orders/"}} {
		for _, path := range []string{"/orders", "/steps"} {
			t.Run(fmt.Sprint(c.status, path), func(t *testing.T) {
				s := newStage(t)
				p := s.start(apiConfig("", "", order, orderSteps, getItem))
				s.api.script("/orders", reply(c.status, "", "Location: "+c.to))
				s.api.script(c.to, reply(201, "{}", "Location: /p/7"))
				p.post(path, basket, jsonType, key).Is(201).Has("Location", "/items/7").Has("Portico-Outcome", "")
				first, second := s.api.expect("/orders", 1)[0], s.api.expect(c.to, 1)[0]
				same(t, "the second request", fmt.Sprint(second), fmt.Sprint(call{"POST", c.to, basket, first.Header}))
			})
		}
	}
}

func TestAWriteThatWasRedirectedEvictsWhereItLanded(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", notified, getItem, "PUT /old: {send: 'PUT api:/old'}"))
	before := p.Get("/items/1").Body
	s.api.script("/old", reply(308, "", "Location: /p/1"))
	p.send("PUT", "/old", "{}").Is(201)
	same(t, "still shows the old page", p.Get("/items/1").Body == before, false)
}

func TestARedirectThatIsNotFollowedNeverMisleadsTheClient(t *testing.T) {
	s := newStage(t)
	other := newRecorder(t)
	yaml := strings.Replace(apiConfig("", "", order, orderSteps, getItem), "upstreams:\n", "upstreams:\n  other: {url: '"+other.URL+"'}\n", 1)
	p := s.start(yaml)
	for _, c := range []struct {
		status            int
		to                string
		got               int
		location, outcome string
	}{
		{307, "", 502, "", ""},
		{307, other.URL + "/orders", 502, "", ""},
		{307, "https://files.example/upload", 307, "https://files.example/upload", ""},
		{301, "/p/7", 502, "", "unknown"},
		{302, "/p/7", 302, "/items/7", ""},
		{303, "/p/7", 303, "/items/7", ""},
	} {
		s.api.script("/orders", reply(c.status, "", "Location: "+c.to))
		p.post("/orders", "{}").Is(c.got).Has("Location", c.location).Has("Portico-Outcome", c.outcome)
	}
	s.api.script("/orders", reply(302, "", "Location: /p/7"))
	p.ended(p.post("/steps", "{}").Is(302).Header.Get("Portico-Job"), "unknown")
	s.api.expect("/p/7", 0)
	other.expect("/orders", 0)

	before := len(s.api.at("/orders"))
	for range 20 {
		s.api.script("/orders", reply(307, "", "Location: /orders"))
	}
	p.post("/orders", "{}").Is(502).Says("307")
	s.api.expect("/orders", before+6)
}

func TestAStatusComesWithTheHeadersThatExplainIt(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", "", order))
	s.api.script("/orders", reply(405, "", "Allow: GET"), reply(415, "", "Accept-Patch: application/merge-patch+json"), reply(407, ""), reply(426, ""))
	p.post("/orders", "{}").Is(405).Has("Allow", "GET")
	p.post("/orders", "{}").Is(415).Has("Accept-Patch", "application/merge-patch+json")
	p.post("/orders", "{}").Is(502).Says("407")
	p.post("/orders", "{}").Is(502).Says("426")
}

func TestAKeyIsFreedWhenTheServiceAsksForTheWriteLater(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka, "", order))
	const later = "Retry-After: 7"
	s.api.script("/orders", reply(503, "", later), reply(413, "", later), reply(409, "", later), reply(408, ""), reply(425, ""))
	for _, status := range []int{502, 413, 409} {
		p.post("/orders", "{}", key).Is(status).Has("Retry-After", "7").Has("Idempotent-Replayed", "")
	}
	for _, status := range []int{408, 425, 201} {
		p.post("/orders", "{}", key).Is(status).Has("Idempotent-Replayed", "")
	}

	// These may have had an effect.
	for i, answer := range []http.HandlerFunc{reply(503, ""), reply(504, "", later)} {
		s.api.script("/orders", answer)
		key := fmt.Sprint("Idempotency-Key: ", i)
		p.post("/orders", "{}", key).Is(502)
		p.post("/orders", "{}", key).Is(502).Has("Idempotent-Replayed", "true").Has("Retry-After", "")
	}
}

func TestAnyStepIsRetriedWhenTheServiceAsksForItLater(t *testing.T) {
	s := newStage(t)
	s.api.script("/orders", reply(503, "", "Retry-After: 0"), reply(425, ""))
	s.start(apiConfig("", "", orderSteps)).post("/steps", "{}").Is(201)
	s.api.expect("/orders", 3)
}

func TestA401ToPorticosOwnTokenDoesNotSignTheWriterOut(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", "headers: {X-Api-Key: expired-key}", order, orderSteps, "POST /login: {send: 'POST api:/orders', forward: [Cookie], timeout: 30s}"))
	s.api.script("/orders", reply(401, ""), reply(201, ""), reply(401, ""), reply(401, ""))
	p.post("/orders", "{}", key).Is(502).Has("Portico-Outcome", "unsent").Has("WWW-Authenticate", "")
	p.post("/orders", "{}", key).Is(201).Has("Idempotent-Replayed", "")
	p.post("/login", "{}").Is(401)
	p.post("/steps", "{}").Is(201)
	same(t, "logged", strings.Contains(p.Log(), "did not accept Portico's own credential"), true)
}

func setCookies(cookies ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Set-Cookie"] = cookies
		reply(200, "{}")(w, r)
	}
}

func TestOnlyTheCallerWhoLoggedInGetsTheCookies(t *testing.T) {
	const session, expiry = "sid=s3cret; Path=/; HttpOnly; Partitioned", "old=; Expires=Thu, 01 Jan 1970 00:00:00 GMT"
	s := newStage(t)
	p := s.start(apiConfig(withKafka+withSecret, "",
		"POST /login: {send: 'POST api:/login', forward: [Cookie], timeout: 30s}",
		"POST /steps: {steps: ['POST api:/login', 'POST api:/audit'], forward: [Cookie], timeout: 30s}",
		"POST /plain: {send: 'POST api:/login', timeout: 30s}"))
	for range 4 {
		s.api.script("/login", setCookies(session, expiry))
	}
	for _, path := range []string{"/login", "/steps"} {
		same(t, "cookies", strings.Join(p.post(path, "{}", key).Header["Set-Cookie"], "|"), session+"|"+expiry)
		// Anyone might send the same key.
		p.post(path, "{}", key).Has("Idempotent-Replayed", "true").Has("Set-Cookie", "").Has("Portico-Omitted", "cookies")
	}
	p.post("/plain", "{}").Is(200).Has("Set-Cookie", "")
	job := p.ended(p.submit("/login", "{}", "Callback-Url: "+s.api.URL+"/hooks"), "succeeded").Has("Set-Cookie", "")
	same(t, "the job or its callback shows it", strings.Contains(job.Body+s.api.await("/hooks", 1)[0].Body, "s3cret"), false)
}

func TestACookieIsNotTiedToTheUpstreamsAddress(t *testing.T) {
	s := newStage(t)
	p := s.start("upstreams: {api: {url: '${API}/auth'}}\nendpoints: {POST /login: {send: 'POST api:/login', forward: [Cookie], timeout: 30s}}")
	s.api.script("/auth/login", setCookies("a=1; domain=127.0.0.1; Path=/auth; Secure", "b=2; Domain=shop.example; Path=/v1"))
	same(t, "cookies", strings.Join(p.post("/login", "{}").Header["Set-Cookie"], "|"), "a=1; Path=/; Secure|b=2; Domain=shop.example; Path=/v1")
}
