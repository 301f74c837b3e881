package upstreams_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/upstreams"
)

// echo answers a POST of JSON with that JSON and a version that a test can raise.
func (b bench) echo(path string) *atomic.Int64 {
	var version atomic.Int64
	b.origin.Handle(path, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/json" || r.Header.Get("If-None-Match") != "" {
			b.t.Errorf("the read came as %s with %v", r.Method, r.Header)
		}
		scene.WriteJSON(w, r, fmt.Sprintf("[%s,%d]", body, version.Load()))
	})
	return &version
}

func (b bench) shows(read upstreams.Read, want string) {
	b.t.Helper()
	if got := b.read(read).Body; got != want {
		b.t.Fatalf("the answer is %s, want %s", got, want)
	}
}

func (b bench) maintain() {
	var running sync.WaitGroup
	running.Go(func() { upstreams.Maintain(b.t.Context(), func() *upstreams.Set { return b.Set }) })
	b.t.Cleanup(running.Wait)
}

func TestAReadByPOSTIsSharedAndKeptByItsBody(t *testing.T) {
	b := newBench(t, true, 0)
	b.echo("/shop/search")
	product := b.get("/shop/products/1", `1`)
	b.origin.Calls()
	oak, ash := upstreams.Read{Target: b.target("/shop/search"), Body: `"oak"`}, upstreams.Read{Target: b.target("/shop/search"), Body: `"ash"`}
	hold := b.origin.Hold("/shop/search")
	first := b.Fetch(t.Context(), upstreams.Caller{}, oak, cache.Now())
	hold.Await()
	second := b.Fetch(t.Context(), upstreams.Caller{}, oak, cache.Now())
	hold.Release()
	if first.Wait(t.Context()).Document != second.Wait(t.Context()).Document {
		t.Error("equal reads did not share an answer")
	}
	b.shows(ash, `["ash",0]`)
	b.shows(oak, `["oak",0]`)
	b.origin.Expect("/shop/search", "/shop/search")
	if b.Kept(upstreams.Caller{}, ash, cache.Now()) == nil || !b.cache.Fresh(&product.Entry, cache.Now()) {
		t.Error("a read by POST was not kept, or evicted something")
	}
}

func TestWhatEvictsAReadByPOST(t *testing.T) {
	for _, c := range []struct {
		watch, event string
		evicted      bool
	}{
		{"", "/shop/orders/1", true},
		{"", "/blog/posts/1", false},
		{"/shop/products", "/shop/products/7", true},
		{"/shop/products", "/shop/search", true},
		{"/shop/products", "/shop/orders/1", false},
		{"/blog/tags/50%25%20off", "/blog/tags/50%25%20off", true},
	} {
		b := newBench(t, true, 0)
		b.echo("/shop/search")
		read := upstreams.Read{Target: b.target("/shop/search"), Body: `1`}
		if c.watch != "" {
			read.Watch = upstreams.SubjectsOf(b.target(c.watch))
		}
		d := b.read(read)
		if b.Evict(upstreams.Change{URL: b.origin.URL + c.event}); b.cache.Fresh(&d.Entry, cache.Now()) == c.evicted {
			t.Errorf("watching %q, an event for %s evicts it: %v", c.watch, c.event, !c.evicted)
		}
		b.shows(read, `[1,0]`)
	}
}

func TestAReadByPOSTIsRetriedAndRedirectedWithItsBody(t *testing.T) {
	b := newBench(t, true, 0)
	b.echo("/shop/search/")
	var calls atomic.Int64
	b.origin.Handle("/shop/search", func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		http.Redirect(w, r, "/shop/search/", http.StatusPermanentRedirect)
	})
	b.shows(upstreams.Read{Target: b.target("/shop/search"), Body: `1`}, `[1,0]`)

	b.origin.Status("/shop/away", http.StatusTemporaryRedirect, "Location: /blog/search")
	if b.Fetch(t.Context(), upstreams.Caller{}, upstreams.Read{Target: b.target("/shop/away"), Body: `1`}, cache.Now()).Wait(t.Context()).Failure == nil {
		t.Error("a body was redirected to another upstream")
	}
}

func TestAReadByPOSTIsRefreshedUnlessItIsPersonal(t *testing.T) {
	b := newBench(t, true, 0)
	b.maintain()
	version := b.echo("/blog/search")
	public := upstreams.Read{Target: b.target("/blog/search"), Body: `1`}
	ada, bob := public, public
	ada.Owner, bob.Owner = "ada", "bob"
	if b.read(public).Private || !b.read(ada).Private || b.Kept(upstreams.Caller{}, bob, cache.Now()) != nil {
		t.Fatal("a personal read is not kept apart")
	}
	b.origin.Calls()
	version.Add(1)
	b.Evict(upstreams.Change{URL: b.origin.URL + "/blog/posts/1"})
	poll.Eventually(t, "it is refreshed", func() bool { return b.Kept(upstreams.Caller{}, public, cache.Now()) != nil })
	b.shows(public, `[1,1]`)
	b.origin.Expect("/blog/search")
}

func TestAReadByPOSTIsAudited(t *testing.T) {
	b := newBenchWith(t, true, 0, 10*time.Millisecond)
	b.maintain()
	version := b.echo("/watched/search")
	read := upstreams.Read{Target: b.target("/watched/search"), Body: `1`}
	b.shows(read, `[1,0]`)
	version.Add(1)
	poll.Eventually(t, "the audit fixes it", func() bool { return b.read(read).Body == `[1,1]` })
}

func TestDefaultTTLIsForAnswersThatStateNoLifetime(t *testing.T) {
	b := newBench(t, true, 0)
	for header, want := range map[string]time.Duration{
		"X: y": 5 * time.Minute, "Cache-Control: public": 5 * time.Minute, "Cache-Control: max-age=60": time.Minute, "Cache-Control: no-cache": 0,
	} {
		b.cache.Purge()
		b.origin.JSON("/graph/a", `1`, header)
		d := b.read(upstreams.Read{Target: b.target("/graph/a")})
		if got := d.FreshUntil.Since(d.Born); got != want || b.cache.Fresh(&d.Entry, d.FreshUntil) || b.cache.Fresh(&d.Entry, d.Sent) != (want > 0) {
			t.Errorf("with %s it is fresh for %v, want %v", header, got, want)
		}
	}
}

func TestAnAnswerThatMeetsFailIfIsAFailureAndIsNotKept(t *testing.T) {
	b := newBench(t, true, 0)
	read := upstreams.Read{Target: b.target("/graph/"), Body: `{}`}
	b.origin.JSON("/graph/", `{"errors":[{"message":"no"}]}`)
	if result := b.Fetch(t.Context(), upstreams.Caller{}, read, cache.Now()).Wait(t.Context()); result.Failure == nil {
		t.Fatalf("it gave %s", result.Document.Body)
	}
	b.origin.JSON("/graph/", `{"data":1}`)
	b.shows(read, `{"data":1}`)
}

func TestAPageOfAListOrACreatedAnswerCountsAs200(t *testing.T) {
	b := newBench(t, true, 0)
	for status, body := range map[int]string{http.StatusPartialContent: "", http.StatusCreated: "{}"} {
		b.origin.Handle("/shop/rows", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Range", "0-1/5")
			w.WriteHeader(status)
			fmt.Fprint(w, `[1,2]`)
		})
		if d := b.read(upstreams.Read{Target: b.target("/shop/rows"), Body: body}); d.Status != http.StatusOK || d.Body != `[1,2]` {
			t.Errorf("%d gave %d %s", status, d.Status, d.Body)
		}
	}
}
