package facade_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

const liveItem = "GET /p/{id}: {get: 'api:/p/{id}', live: true, timeout: 30s}"

type listener struct {
	t     testing.TB
	conn  net.Conn
	lines *bufio.Reader
	// id is that of the last event.
	id string
}

func listen(t testing.TB, p *scene.Portico, path string, headers ...string) *listener {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: x\r\n%s\r\n\r\n", path, strings.Join(append(headers, "Accept: text/event-stream"), "\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // it ends with the connection
	if err != nil || response.StatusCode != 200 || response.Header.Get("Content-Type") != "text/event-stream" {
		t.Fatalf("no stream: %v %v", response, err)
	}
	return &listener{t: t, conn: conn, lines: bufio.NewReader(response.Body)}
}

// next returns an event's data, after its name if it has one, or "end".
func (l *listener) next() (event string) {
	_ = l.conn.SetReadDeadline(time.Now().Add(scene.Patience))
	for {
		line, err := l.lines.ReadString('\n')
		switch field, value, _ := strings.Cut(strings.TrimSpace(line), ":"); {
		case err == io.EOF:
			return "end"
		case err != nil:
			return err.Error()
		case field == "id":
			l.id = strings.TrimSpace(value)
		case field == "event" || field == "data":
			event += value
		case line == "\n" && event != "":
			return strings.TrimSpace(event)
		}
	}
}

func (l *listener) hears(prefix string) {
	l.t.Helper()
	if got := l.next(); !strings.HasPrefix(got, prefix) {
		l.t.Fatalf("heard %.200s, want %.200s", got, prefix)
	}
}

func change(origin *scene.Origin, p *scene.Portico, path, body string) {
	origin.JSON(path, body)
	p.Notify("update", origin.URL+path)
}

func TestAStreamSendsEachDifferentPageOnce(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, liveItem))
	origin.JSON("/p/1", "{\n\"v\": 1}")
	l := listen(t, p, "/p/1")
	l.hears(`{"v":1}`)
	p.Get("/p/1").Has("ETag", l.id).Has("Vary", "Accept, Accept-Encoding")

	other := scene.Start(t, apiConfig(notified, liveItem), scene.Env{"API": origin.URL})
	resumed := listen(t, other, "/p/1", "Last-Event-ID: "+l.id)
	origin.Calls()
	p.Notify("update", origin.URL+"/p/1")
	awaitCalls(t, origin, 1)
	change(origin, p, "/p/1", `2`)
	l.hears(`2`)
	other.Notify("update", origin.URL+"/p/1")
	resumed.hears(`2`)

	resumed.conn.Close()
	poll.Eventually(t, "the listener is forgotten", func() bool { return other.Status().Listeners == 0 })
}

func TestAStreamTellsOfTroubleAndOfItsEnd(t *testing.T) {
	origin, p := stage(t, "notifications: {max_lag: 100ms}\n"+apiConfig(notified+", breaker: {failures: 0}", liveItem))
	p.Get("/p/1", "Accept: text/event-stream").Is(404)
	change(origin, p, "/p/1", `1`)
	l := listen(t, p, "/p/1")
	l.hears(`1`)

	origin.Status("/p/1", 500)
	p.Notify("update", origin.URL+"/p/1")
	l.hears(`problem {"type":"about:blank","title":"Bad Gateway"`)
	origin.JSON("/p/1", `1`)
	l.hears(`1`)

	origin.Status("/p/1", 410)
	p.Notify("delete", origin.URL+"/p/1")
	l.hears(`problem {"type":"about:blank","title":"Gone"`)
	l.hears("end")
}

func TestAStreamFollowsPartsThatNoEventCovers(t *testing.T) {
	for _, keys := range []string{notified + ", max_age: 50ms", patient} {
		origin, p := stage(t, apiConfig(keys, liveItem))
		origin.JSON("/p/1", `1`)
		l := listen(t, p, "/p/1")
		l.hears(`1`)
		origin.JSON("/p/1", `2`)
		l.hears(`2`)
	}
}

func TestAStreamGoesOnWithoutTheLease(t *testing.T) {
	kafka, err := broker.Start(broker.Options{Topics: []string{"changes", "rows"}})
	if err != nil {
		t.Fatal(err)
	}
	stopKafka := sync.OnceFunc(kafka.Close)
	t.Cleanup(stopKafka)
	origin := scene.NewOrigin(t)
	p := scene.Start(t, onKafka+apiConfig(notified, liveItem), scene.Env{"API": origin.URL, "BROKER": kafka.Addrs()[0]})
	p.AwaitLease()
	origin.JSON("/p/1", `1`)
	l := listen(t, p, "/p/1")
	l.hears(`1`)
	stopKafka()
	origin.JSON("/p/1", `2`)
	l.hears(`2`)
}

func TestOneFetchServesAllListenersAndASlowOneHoldsNobodyUp(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, liveItem))
	origin.JSON("/p/1", `0`)
	listen(t, p, "/p/1") // never reads
	reader := listen(t, p, "/p/1")
	reader.hears(`0`)
	for i := range 4 {
		change(origin, p, "/p/1", fmt.Sprintf(`[%d,"%s"]`, i, strings.Repeat("x", 4<<20)))
		reader.hears(fmt.Sprintf("[%d,", i))
	}
	change(origin, p, "/p/1", `1`)
	reader.hears(`1`)

	all := []*listener{reader}
	for range 200 {
		all = append(all, listen(t, p, "/p/1"))
		all[len(all)-1].hears(`1`)
	}
	origin.Calls()
	change(origin, p, "/p/1", `2`)
	for _, l := range all {
		l.hears(`2`)
	}
	origin.Expect("/p/1")
}

func TestListenersWhoSharedAPagePartWaysWhenItTurnsPersonal(t *testing.T) {
	origin, p := stage(t, `
upstreams:
  api: {url: '${API}/public', `+notified+`}
  own: {url: '${API}/own', forward: [Authorization], `+notified+`}
endpoints:
  GET /page: {get: 'api:/page', live: true, timeout: 30s, fields: {x: {follow: link}}}`)
	origin.JSON("/public/page", `{}`)
	origin.Handle("/own/x", echo("Authorization", "Cache-Control: max-age=60"))
	listeners := map[string]*listener{}
	for i := range 20 {
		user := fmt.Sprint("user", i)
		listeners[user] = listen(t, p, "/page", "Authorization: "+user)
		listeners[user].hears(`{"x":null}`)
	}
	hold := origin.Hold("/public/page")
	change(origin, p, "/public/page", `{"link": "/own/x"}`)
	hold.Await()
	hold.Release()
	for user, l := range listeners {
		l.hears(`{"x":"` + user + `"}`)
	}
}

func TestAStreamEndsWithItsTokenItsEndpointOrTheServer(t *testing.T) {
	origin, p, sign := stageWithAuth(t, "limits: {streams: 2}\n"+apiConfig(notified, liveItem))
	origin.JSON("/p/1", `1`)
	lasting, brief := listen(t, p, "/p/1", sign.as("alice")), listen(t, p, "/p/1", sign.with(jwt.MapClaims{"exp": time.Now().Unix() + 3}))
	lasting.hears(`1`)
	brief.hears(`1`)
	p.Get("/p/1", sign.as("bob"), "Accept: text/event-stream").Is(503)
	brief.hears("end")

	if err := p.ReloadWith(withAuth + apiConfig(notified, "GET /p/{id}: {get: 'api:/p/{id}', live: true, fields: {v: '@this'}}")); err != nil {
		t.Fatal(err)
	}
	lasting.hears(`{"v":1}`)
	p.Stop()
	lasting.hears("end")
}

// BenchmarkLivePage times a change from its event to the last of 5,000 listeners.
func BenchmarkLivePage(b *testing.B) {
	origin, p := stage(b, apiConfig(notified, liveItem))
	page := func(version int) string { return fmt.Sprintf(`[%d,"%s"]`, version, strings.Repeat("x", 2500)) }
	origin.JSON("/p/1", page(0))
	listeners := make([]*listener, 5000)
	for i := range listeners {
		listeners[i] = listen(b, p, "/p/1")
		listeners[i].hears("[0,")
	}
	var worst time.Duration
	for version := 1; b.Loop(); version++ {
		origin.Calls()
		started := time.Now()
		change(origin, p, "/p/1", page(version))
		for _, l := range listeners {
			l.hears(fmt.Sprintf("[%d,", version))
		}
		worst = max(worst, time.Since(started))
		origin.Expect("/p/1")
	}
	b.ReportMetric(float64(worst.Milliseconds()), "worst-ms")
}

func TestAStreamDoesNotHammerAServiceWhoseEveryAnswerDiffers(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"no-cache", "no-store"} {
		origin, p := stage(t, apiConfig(patient, liveItem))
		origin.Handle("/p/1", func(w http.ResponseWriter, r *http.Request) {
			scene.WriteJSON(w, r, fmt.Sprintf(`{"generated": %d}`, time.Now().UnixNano()), "Cache-Control: "+rule)
		})
		began := time.Now()
		l := listen(t, p, "/p/1")
		for range 6 {
			l.hears(`{"generated"`)
		}
		// A busy machine can only lengthen the pauses.
		if took := time.Since(began); took < (20+40+80+160+320)*time.Millisecond {
			t.Errorf("a %s page was built six times in %v", rule, took)
		}
	}
}

func TestAListenerIsNotSentAnOlderPageByAnothersSlowRebuild(t *testing.T) {
	t.Parallel()
	origin, p := stage(t, apiConfig(notified, "GET /p: {get: 'api:/p/1', live: true, timeout: 30s, fields: {v: v, photo: {follow: photo}}}"))
	origin.JSON("/slow", `0`)
	change(origin, p, "/p/1", `{"v": 1}`)
	early := listen(t, p, "/p")
	early.hears(`{"v":1`)
	hold := origin.Hold("/slow")
	change(origin, p, "/p/1", `{"v": 2, "photo": "/slow"}`)
	hold.Await()

	change(origin, p, "/p/1", `{"v": 3}`)
	late := listen(t, p, "/p")
	late.hears(`{"v":3`)
	change(origin, p, "/p/1", `{"v": 4}`)
	poll.Eventually(t, "both wait for the held rebuild", func() bool { return p.StreamsWaiting() == 2 })
	hold.Release()
	late.hears(`{"v":4`)
}

func TestAStreamWhoseFirstPageFailsOpensWithTheProblem(t *testing.T) {
	for name, fail := range map[string]http.HandlerFunc{
		"an error":          func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500) },
		"broken JSON":       func(w http.ResponseWriter, r *http.Request) { scene.WriteJSON(w, r, `{"v":`) },
		"too many requests": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(429) },
	} {
		t.Run(name, func(t *testing.T) {
			origin, p := stage(t, apiConfig(notified+", breaker: {failures: 0}", liveItem))
			origin.JSON("/p/2", `1`)
			origin.Handle("/p/1", fail)
			// A listener that already has the page must hear that the trouble is over.
			l := listen(t, p, "/p/1", "Last-Event-ID: "+p.Get("/p/2").Header.Get("ETag"))
			l.hears(`problem {"type":"about:blank"`)
			origin.JSON("/p/1", `1`)
			l.hears(`1`)
		})
	}
}

func TestAStreamHasAHeartbeatWhenQuietAndDuringASlowRebuild(t *testing.T) {
	t.Parallel()
	origin, p := stage(t, apiConfig(notified, liveItem))
	origin.JSON("/p/1", `1`)
	origin.JSON("/p/2", `1`)
	quiet, rebuilding := listen(t, p, "/p/1"), listen(t, p, "/p/2")
	quiet.hears(`1`)
	rebuilding.hears(`1`)
	hold := origin.Hold("/p/2")
	change(origin, p, "/p/2", `2`)
	hold.Await()
	const clientPatience = 10 * time.Second // as OkHttp has by default
	for _, l := range []*listener{quiet, rebuilding} {
		_ = l.conn.SetReadDeadline(time.Now().Add(clientPatience))
		if line, err := l.lines.ReadString('\n'); line != ":\n" {
			t.Fatalf("heard %q, %v", line, err)
		}
	}
	hold.Release()
	rebuilding.hears(`2`)
}
