package facade_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/scene"
)

// Each new variant is a new page from a cached part, which is only lent.
const itemWithVariants = "GET /p/{id}: {get: 'api:/p/{id}', params: {variant: {}}}"

func dial(t *testing.T, p *scene.Portico) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(scene.Patience))
	return conn
}

func TestPipelinedAnswersComeWholeAndInOrder(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, itemWithVariants))
	bodies := []string{`1`, `"` + strings.Repeat("large ", 100_000) + `"`}
	var tags []string
	for id, body := range bodies {
		origin.JSON(fmt.Sprint("/p/", id), body)
		tags = append(tags, p.Get(fmt.Sprint("/p/", id)).Is(200).Header.Get("ETag"))
	}
	type exchange struct {
		method, rest, body string
		status             int
	}
	var all []exchange
	var requests strings.Builder
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 300 {
		id := random.IntN(len(bodies))
		e := []exchange{
			{"GET", " HTTP/1.1", bodies[id], 200},
			{"GET", fmt.Sprintf("?variant=%d HTTP/1.1", i), bodies[id], 200},
			{"HEAD", " HTTP/1.1", "", 200},
			{"GET", " HTTP/1.1\r\nIf-None-Match: " + tags[id], "", 304},
		}[random.IntN(4)]
		all = append(all, e)
		fmt.Fprintf(&requests, "%s /p/%d%s\r\nHost: x\r\n\r\n", e.method, id, e.rest)
	}

	conn := dial(t, p)
	go func() { _, _ = io.WriteString(conn, requests.String()) }()
	answers := bufio.NewReader(conn)
	for i, want := range all {
		response, err := http.ReadResponse(answers, &http.Request{Method: want.method})
		if err != nil {
			t.Fatalf("answer %d: %v", i, err)
		}
		body, _ := io.ReadAll(response.Body)
		if response.Body.Close(); response.StatusCode != want.status || string(body) != want.body {
			t.Fatalf("answer %d, to %s%s, is %d %.40q", i, want.method, want.rest, response.StatusCode, body)
		}
	}
}

// A lent page's memory must not go to another request while a slow client is still being sent it.
func TestASlowClientsNewPageIsNotWrittenOver(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, itemWithVariants))
	bodies := map[string]string{}
	for _, id := range []string{"a", "b"} {
		bodies[id] = `"` + strings.Repeat(id, 700_000) + `"`
		origin.JSON("/p/"+id, bodies[id])
		p.Get("/p/" + id).Is(200)
	}
	conn := dial(t, p)
	// More than the sockets hold, so that one answer stalls half sent.
	const pages = 30
	for i := range pages {
		fmt.Fprintf(conn, "GET /p/a?variant=%d HTTP/1.1\r\nHost: x\r\n\r\n", i)
	}
	answers := bufio.NewReader(conn)
	for i := range pages {
		for j := range 3 {
			p.Get(fmt.Sprintf("/p/b?variant=%d-%d", i, j)).Is(200)
		}
		response, err := http.ReadResponse(answers, nil)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		if response.Body.Close(); string(body) != bodies["a"] {
			t.Fatalf("answer %d holds %d bytes of another page", i, bytes.Count(body, []byte("b")))
		}
	}
}
