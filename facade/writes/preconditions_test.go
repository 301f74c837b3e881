package writes_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

// resource is a service with one document. It compares If-Match as plain text.
type resource struct {
	mu      sync.Mutex
	body    string
	version int
	// own and shown are formats for its tag, and for that tag as it comes through a proxy. "" is no tag.
	own, shown string
}

func (d *resource) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.Method != http.MethodGet {
		if tag := r.Header.Get("If-Match"); d.own != "" && tag != "" && tag != fmt.Sprintf(d.own, d.version) {
			w.WriteHeader(http.StatusPreconditionFailed)
			return
		}
		d.body, d.version = string(must(io.ReadAll(r.Body))), d.version+1
	}
	if w.Header().Set("Cache-Control", "max-age=3600"); d.shown != "" {
		w.Header().Set("ETag", fmt.Sprintf(d.shown, d.version))
	}
	fmt.Fprint(w, d.body)
}

// editors starts two replicas that do not hear of each other's writes.
func editors(t *testing.T, own, shown, write string) (a, b replica) {
	t.Parallel()
	service := httptest.NewServer(&resource{body: "0", own: own, shown: shown})
	t.Cleanup(service.Close)
	start := func() replica {
		return replica{scene.Start(t, apiConfig("", "timeout: 30s", getItem, "PUT /items/{id}: {timeout: 30s, "+write+"}"), scene.Env{"API": service.URL}), t}
	}
	return start(), start()
}

func (r replica) tag() string { return r.Get("/items/1").Is(200).Header.Get("ETag") }

func (r replica) put(body string, headers ...string) scene.Answer {
	return r.send("PUT", "/items/1", body, headers...)
}

const sendPut = "send: 'PUT api:/p/{id}'"

func TestOnlyTheCurrentPagesTagLetsAWriteThrough(t *testing.T) {
	for name, c := range map[string]struct{ own, shown, write string }{
		"a service without tags":     {"", "", sendPut},
		"one that ignores If-Match":  {"", `W/"%d"`, sendPut},
		"one with tags":              {`"%d"`, `"%d"`, sendPut},
		"behind nginx":               {`"%d"`, `W/"%d"`, sendPut},
		"behind Apache":              {`"%d"`, `"%d-gzip"`, sendPut},
		"one that wants a weak tag":  {`W/"%d"`, `W/"%d"`, sendPut},
		"a write to another address": {`"%d"`, `"%d"`, "send: 'PUT api:/p/{id}/content'"},
		"steps without tags":         {"", "", "steps: ['PUT api:/p/{id}']"},
		"steps behind nginx":         {`"%d"`, `W/"%d"`, "steps: ['PUT api:/p/{id}']"},
	} {
		t.Run(name, func(t *testing.T) {
			a, _ := editors(t, c.own, c.shown, c.write)
			first := "If-Match: " + a.tag()
			a.put("1", first, key).Is(200)
			a.put("1", first, key).Is(200).Has("Idempotent-Replayed", "true")
			a.put("2", first).Is(412)
			a.put("2", first, "Idempotency-Key: another").Is(412)
			a.Get("/items/1").Shows("1")
			a.put("2", "If-None-Match: "+a.tag()).Is(412)
			// A proxy in front of Portico weakens its tags too.
			a.put("3", `If-Match: "x", W/`+a.tag()).Is(200)
			a.Get("/items/1").Shows("3")
		})
	}
}

func TestAPagesTagIsCheckedAgainstTheServiceAndNotAnOldCopy(t *testing.T) {
	a, b := editors(t, "", "", sendPut)
	first := a.tag()
	b.put("1").Is(200)
	a.put("2", "If-Match: "+first).Is(412)
	b.put("3").Is(200)
	a.put("4", "If-Match: "+b.tag()).Is(200)
}

func TestTheTagOfAWritesAnswerWorksBehindACompressingProxy(t *testing.T) {
	a, _ := editors(t, `"%d"`, `W/"%d"`, sendPut)
	written := "If-Match: " + a.put("1").Is(200).Header.Get("ETag")
	a.put("2", written).Is(200)
	a.put("3", written).Is(412)
}

func TestOfConcurrentWritesWithOneTagOnlyOnePasses(t *testing.T) {
	a, _ := editors(t, "", "", sendPut)
	first := "If-Match: " + a.tag()
	statuses := make(chan int)
	for i := range 20 {
		go func() { statuses <- a.put(fmt.Sprint(i+1), first).Status }()
	}
	counts := map[int]int{}
	for range 20 {
		counts[<-statuses]++
	}
	same(t, "statuses", fmt.Sprint(counts), "map[200:1 412:19]")
}

func TestAPageThatIsGoneOrFailingLetsNoConditionalWriteThrough(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", "timeout: 30s", getItem, putItem))
	tag := "If-Match: " + p.tag()
	s.api.script("/p/1", reply(404, ""), reply(500, ""))
	p.put("1", tag).Is(412)
	p.put("1", tag).Is(503).Has("Portico-Outcome", "unsent")
	for _, call := range s.api.expect("/p/1", 3) {
		same(t, "method", call.Method, "GET")
	}
}

func TestPreconditionsAndRangesReachTheService(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", "timeout: 30s", putItem, "PUT /steps: {timeout: 30s, steps: ['PUT api:/first', 'PUT api:/second']}"))
	for i, header := range []string{"If-None-Match: *", `If-None-Match: "a", W/"b"`, "If-Unmodified-Since: Sat, 02 Jan 2027 10:00:00 GMT", "Content-Range: bytes 2-3/9"} {
		name, value, _ := strings.Cut(header, ": ")
		key := fmt.Sprint("Idempotency-Key: ", i)
		s.api.script("/p/1", reply(412, ""))
		p.put("{}", header, key).Is(412)
		same(t, name, s.api.expect("/p/1", i+1)[i].Header.Get(name), value)
		p.put("{}", key).Is(422)

		p.send("PUT", "/steps", "{}", header).Is(201)
		same(t, name+" of the first step", s.api.at("/first")[i].Header.Get(name), value)
		same(t, name+" of the second", s.api.at("/second")[i].Header.Get(name), "")
	}
}
