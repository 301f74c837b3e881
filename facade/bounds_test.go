package facade_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

const putWithPatience = "PUT /p/{id}: {send: 'PUT api:/p/{id}', timeout: 30s}"

func gauge(p *scene.Portico, name string) float64 {
	line := regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindStringSubmatch(p.Get(p.AdminURL + "/metrics").Body)
	value, _ := strconv.ParseFloat(line[1], 64)
	return value
}

func awaitGauge(t *testing.T, p *scene.Portico, name string, want float64) {
	t.Helper()
	poll.Eventually(t, fmt.Sprint(name, " is ", want), func() bool { return gauge(p, name) == want })
}

// beginUpload announces a body of one size, and sends the other.
func beginUpload(t *testing.T, p *scene.Portico, path string, announced, sent int) net.Conn {
	t.Helper()
	conn := dial(t, p)
	if _, err := fmt.Fprintf(conn, "PUT %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", path, announced, strings.Repeat("x", sent)); err != nil {
		t.Fatal(err)
	}
	return conn
}

func expectStatus(t *testing.T, conn net.Conn, want int) http.Header {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // it ends with the connection
	if err != nil || response.StatusCode != want {
		t.Fatalf("got %v, %v; want %d", response, err, want)
	}
	return response.Header
}

func TestARequestIsRefusedBeforeItsBodyIsRead(t *testing.T) {
	origin, p, _ := stageWithAuth(t, "rate_limit: {rate: 0.001, burst: 3}\n"+apiConfig(notified, putWithPatience))
	expectStatus(t, beginUpload(t, p, "/nowhere", 4<<20, 1), 404)
	expectStatus(t, beginUpload(t, p, "/p/1", 4<<20, 1), 401)
	// This client reads nothing until it has sent everything.
	expectStatus(t, beginUpload(t, p, "/p/1", 4<<20, 4<<20), 401)
	expectStatus(t, beginUpload(t, p, "/p/1", 4<<20, 1), 429)
	origin.Expect()
}

func TestTheAdminPortChecksItsTokenBeforeABody(t *testing.T) {
	_, p := stage(t, "admin: {token: t0ken}\n"+apiConfig(notified, item))
	conn, err := net.Dial("tcp", p.AdminAddr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "POST /events HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n[")
	expectStatus(t, conn, 401)
}

func TestAnUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/1", `1`)
	const hidden = "GET /p/hidden HTTP/1.1\r\nHost: x\r\n\r\n"
	for _, framing := range []string{
		fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(hidden), hidden),
		fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(hidden), hidden),
		"Content-Length: 999999999\r\n\r\n" + hidden,
	} {
		conn := dial(t, p)
		fmt.Fprint(conn, "POST /nowhere HTTP/1.1\r\nHost: x\r\n"+framing+"GET /p/1 HTTP/1.1\r\nHost: x\r\n\r\n")
		_ = conn.(*net.TCPConn).CloseWrite()
		if answers, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(answers), "HTTP/1.1 4") {
			t.Errorf("%q got %q, %v", framing, answers, err)
		}
	}
	origin.Expect("/p/1")
}

func TestABodyArrivesWholeOrNotAtAll(t *testing.T) {
	origin, p := stage(t, "jobs: {body: 256KiB}\n"+apiConfig(notified, putWithPatience))
	arrived := make(chan string, 2)
	origin.Handle("/p/1", func(w http.ResponseWriter, r *http.Request) {
		arrived <- fmt.Sprint(r.ContentLength)
		w.WriteHeader(204)
	})
	for _, size := range []int{1, 32 << 10, 32<<10 + 1, 100_000, 256 << 10, 256<<10 + 1} {
		inChunks := dial(t, p)
		fmt.Fprintf(inChunks, "PUT /p/1 HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", size, strings.Repeat("x", size))
		for _, conn := range []net.Conn{inChunks, beginUpload(t, p, "/p/1", size, size)} {
			if size > 256<<10 {
				expectStatus(t, conn, 413)
			} else if expectStatus(t, conn, 204); <-arrived != fmt.Sprint(size) {
				t.Errorf("a body of %d bytes changed its size", size)
			}
		}
	}
	for _, sent := range []int{10, 50_000} {
		conn := beginUpload(t, p, "/p/1", sent+1, sent)
		_ = conn.(*net.TCPConn).CloseWrite()
		expectStatus(t, conn, 400)
	}
	awaitGauge(t, p, "portico_uploads_bytes", 0)
}

func TestLargeBodiesShareABoundThatSmallOnesPass(t *testing.T) {
	const size = 128 << 10
	origin, p := stage(t, "jobs: {body: 128KiB}\nlimits: {uploads: 128KiB, read: 500ms}\n"+apiConfig(notified, putWithPatience))
	origin.Status("/p/1", 204)
	origin.Status("/p/2", 204)
	hold := origin.Hold("/p/1")
	first := beginUpload(t, p, "/p/1", size, size)
	hold.Await()
	awaitGauge(t, p, "portico_uploads_bytes", size)
	if header := expectStatus(t, beginUpload(t, p, "/p/2", size, size), 503); header.Get("Retry-After") == "" || header.Get("Portico-Outcome") != "unsent" {
		t.Errorf("the refusal has %v", header)
	}
	expectStatus(t, beginUpload(t, p, "/p/2", 100, 100), 204)
	hold.Release()
	expectStatus(t, first, 204)
	expectStatus(t, beginUpload(t, p, "/p/2", size, size), 204)
}

func TestAStalledUploadGivesWayToOneThatWaits(t *testing.T) {
	t.Parallel()
	const size = 64 << 10
	origin, p := stage(t, "jobs: {body: 64KiB}\nlimits: {uploads: 64KiB, read: 1h}\n"+apiConfig(notified, putWithPatience))
	origin.Status("/p/1", 204)
	stalled := beginUpload(t, p, "/p/1", size, size-1000)
	awaitGauge(t, p, "portico_uploads_bytes", size)
	expectStatus(t, beginUpload(t, p, "/p/1", size, size), 204)
	expectStatus(t, stalled, 408)
}

func TestStalledReadersStayWithinTheirBound(t *testing.T) {
	const readers, bound = 12, 16 << 20
	origin, p := stage(t, "cache: {size: 0}\nlimits: {sending: 16MiB}\n"+apiConfig(notified, "GET /p/{id}: {get: 'api:/p/{id}', timeout: 30s, live: true}"))
	// More than the sockets hold.
	page := `"` + strings.Repeat("x", 6<<20) + `"`
	origin.JSON("/p/1", page)
	before := liveHeap()
	var stalled []net.Conn
	for range readers {
		conn := dial(t, p)
		_ = conn.(*net.TCPConn).SetReadBuffer(4096)
		fmt.Fprint(conn, "GET /p/1 HTTP/1.1\r\nHost: x\r\n\r\n")
		expectStatus(t, conn, 200)
		stalled = append(stalled, conn)
	}
	if dropped := gauge(p, "portico_slow_readers_dropped_total"); dropped < readers-2 {
		t.Errorf("%v readers were dropped", dropped)
	}
	poll.Eventually(t, "the heap is within the bound", func() bool { return liveHeap()-before < bound+8<<20 })
	p.Get("/p/1").Shows(page)
	for _, conn := range stalled {
		conn.Close()
	}
	awaitGauge(t, p, "portico_sending_bytes", 0)

	listener := dial(t, p)
	_ = listener.(*net.TCPConn).SetReadBuffer(4096)
	fmt.Fprint(listener, "GET /p/1 HTTP/1.1\r\nHost: x\r\nAccept: text/event-stream\r\n\r\n")
	poll.Eventually(t, "a stalled listener's page is counted", func() bool { return gauge(p, "portico_sending_bytes") >= 6<<20 })
}

func TestALargeHitAllocatesNothing(t *testing.T) {
	if raceDetector {
		t.Skip("under the race detector, pools drop what they are given")
	}
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/1", `"`+strings.Repeat("x", 100_000)+`"`)
	p.Get("/p/1").Is(200)
	p.Get("/p/1").Is(200)
	handler, ctx := p.Handler(), request("/p/1")
	if allocations := testing.AllocsPerRun(1000, func() {
		call(t, handler, ctx)
		ctx.ResetUserValues() // as the server does after an answer
	}); allocations != 0 {
		t.Errorf("a hit makes %v allocations", allocations)
	}
}
