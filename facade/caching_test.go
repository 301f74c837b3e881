package facade_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/portico-bff/portico/fixtures/poll"
)

func httpDate(offset time.Duration) string {
	return time.Now().Add(offset).UTC().Format(http.TimeFormat)
}

func TestHTTPCachingTowardAnUpstream(t *testing.T) {
	const hit, checked, fetched = "", "/p/1 304", "/p/1"
	for _, c := range []struct{ keys, headers, second string }{
		{patient, "", checked},
		{patient, "Cache-Control: max-age=60", hit},
		{patient, "Cache-Control: Public, MAX-AGE=60", hit},
		{patient, "Cache-Control: max-age=0, s-maxage=60", hit},
		{patient, "Cache-Control: max-age=60, s-maxage=0", checked},
		{patient, "Cache-Control: max-age=60|Age: 60", checked},
		{patient, "Cache-Control: max-age=60|Date: " + httpDate(-time.Hour), checked},
		{patient, "Cache-Control: max-age=60|Cache-Control: no-cache", checked},
		{patient, "Cache-Control: max-age=60, no-store", fetched},
		{patient, "Cache-Control: max-age=soon", fetched},
		{patient, "Cache-Control: max-age=60, private", fetched},
		{patient, "Cache-Control: max-age=60, no-cache=Set-Cookie,private", fetched},
		{patient, "Cache-Control: max-age=60; private", fetched},
		{patient, `Cache-Control: max-age=60, x="a, private`, fetched},
		{patient, "Cache-Control: s-maxage=600, stale-while-revalidate", hit},
		{patient, `Cache-Control: max-age="60", stale-if-error=1d`, hit},
		{patient, "Cache-Control: s-maxage=0, stale-while-revalidate=600", checked},
		{notified, "Cache-Control: no-cache=Set-Cookie,private", fetched},
		{patient + ", shared: true", "Cache-Control: max-age=60, private", hit},
		{patient, "Cache-Control: max-age=60|Vary: Accept-Language, *", fetched},
		{patient, "Cache-Control: max-age=60|Vary: Cookie", hit},
		{patient, "Expires: " + httpDate(time.Hour), hit},
		{patient, "Expires: 0", checked},
		{patient, "Cache-Control: max-age=0|Expires: " + httpDate(time.Hour), checked},
		{patient, "Last-Modified: " + httpDate(-1000*time.Hour), checked},
		{notified, "", hit},
		{notified, "Cache-Control: no-cache", hit},
		{notified, "Cache-Control: no-store", fetched},
		{notified, "Cache-Control: private", fetched},
	} {
		t.Run(c.keys+" "+c.headers, func(t *testing.T) {
			origin, p := stage(t, apiConfig(c.keys, item))
			origin.JSON("/p/1", `1`, strings.FieldsFunc(c.headers, func(r rune) bool { return r == '|' })...)
			p.Get("/p/1").Shows(`1`).Has("Cache-Status", "portico; fwd=miss")
			origin.Calls()
			// The client asks for no condition, so it never gets the upstream's 304.
			if a := p.Get("/p/1", "Cache-Control: no-cache", "Pragma: no-cache").Shows(`1`); c.second == hit {
				a.Has("Cache-Status", "portico; hit")
				origin.Expect()
			} else {
				origin.Expect(c.second)
			}
		})
	}
}

func TestLastModifiedIsAValidatorOnlyIfASecondOld(t *testing.T) {
	origin, p := stage(t, apiConfig(patient, item))
	for id, age := range map[string]time.Duration{"old": time.Hour, "recent": 0} {
		now, modified := httpDate(0), httpDate(-age)
		origin.Handle("/p/"+id, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", now)
			w.Header().Set("Last-Modified", modified)
			if r.Header.Get("If-Modified-Since") == modified {
				w.WriteHeader(304)
			}
			fmt.Fprint(w, `1`)
		})
		p.Get("/p/" + id).Shows(`1`)
		p.Get("/p/" + id).Shows(`1`)
	}
	origin.Expect("/p/old", "/p/old 304", "/p/recent", "/p/recent")
}

func TestA304BringsNewRules(t *testing.T) {
	origin, p := stage(t, apiConfig(patient, item))
	origin.JSON("/p/1", `1`, "Cache-Control: no-cache")
	p.Get("/p/1").Shows(`1`)
	origin.JSON("/p/1", `1`, "Cache-Control: max-age=600", "Age: 100")
	p.Get("/p/1").Shows(`1`)
	if a := p.Get("/p/1"); !a.Hit() || !strings.HasPrefix(a.Header.Get("Age"), "1") || len(a.Header.Get("Age")) != 3 {
		t.Errorf("want a hit about 100 s old, got %v", a.Header)
	}
	origin.Expect("/p/1", "/p/1 304")
}

func TestStaleWhileRevalidate(t *testing.T) {
	origin, p := stage(t, apiConfig(patient, item))
	const rule = "Cache-Control: max-age=0, stale-while-revalidate=3600"
	origin.JSON("/p/1", `1`, rule)
	p.Get("/p/1").Shows(`1`)

	origin.JSON("/p/1", `2`, rule)
	hold := origin.Hold("/p/1")
	p.Get("/p/1").Shows(`1`).Has("Portico-Stale", "true")
	hold.Await()
	hold.Release()
	poll.Eventually(t, "the revalidation lands", func() bool { return p.Get("/p/1").Body == `2` })

	origin.JSON("/p/1", `3`, rule)
	p.Notify("update", origin.URL+"/p/1")
	p.Get("/p/1").Shows(`3`)
}

func TestASharedLifetimeForbidsStaleAnswers(t *testing.T) {
	origin, p := stage(t, apiConfig(patient, item))
	for lifetime, status := range map[string]int{"max-age": 200, "s-maxage": 502} {
		origin.JSON("/p/"+lifetime, `1`, "Cache-Control: "+lifetime+"=0, stale-if-error=3600")
		p.Get("/p/" + lifetime).Shows(`1`)
		origin.Status("/p/"+lifetime, 500)
		p.Get("/p/" + lifetime).Is(status)
	}
}

func TestABrokenAnswerIsA502AndIsNotKept(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.Handle("/p/cut", func(w http.ResponseWriter, _ *http.Request) {
		// What arrives is valid JSON, but not all of it.
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, `123`)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	origin.JSON("/p/half", `{"a": [1,`)
	origin.JSON("/p/html", `<html>`)
	origin.JSON("/p/two", `{} {}`)
	origin.JSON("/p/latin", "\"caf\xe9\"")
	origin.Status("/p/unasked", 304)
	for _, id := range []string{"cut", "half", "html", "two", "latin", "unasked"} {
		validJSON(t, p.Get("/p/"+id).Is(502)).Has("Cache-Control", "no-store").Says(`"upstream":"api"`)
		origin.JSON("/p/"+id, `"fixed"`)
		p.Get("/p/" + id).Shows(`"fixed"`)
	}
}

func TestEncodingsAndConditionalRequests(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	body := `"` + strings.Repeat("oak ", 500) + `"`
	origin.JSON("/p/1", body)
	tags := map[string]bool{}
	for accept, encoding := range map[string]string{
		"": "", "identity": "", "deflate": "", "gzip;q=0": "", "gzip;q=0.5, identity": "",
		"GZIP": "gzip", "*": "gzip", "br;q=0.5, gzip": "gzip", "gzip, deflate, br": "br", "gzip, br, zstd": "zstd",
	} {
		a := p.Get("/p/1", "Accept-Encoding: "+accept).Is(200).Has("Content-Encoding", encoding).Has("Vary", "Accept-Encoding")
		if got := decompress(t, encoding, a.Body); got != body {
			t.Errorf("%s gives %.40s", encoding, got)
		}
		etag := a.Header.Get("ETag")
		tags[etag] = true
		for _, condition := range []string{etag, "W/" + etag, `"other", ` + etag, "*"} {
			p.Get("/p/1", "Accept-Encoding: "+accept, "If-None-Match: "+condition).Is(304).Has("ETag", etag).Has("Cache-Control", "no-cache").Has("Vary", "Accept-Encoding")
		}
		p.Get("/p/1", "Accept-Encoding: "+accept, `If-None-Match: "other"`).Is(200)
		if head := p.Do(t.Context(), "HEAD", "/p/1", "", "Accept-Encoding: "+accept).Shows("").Has("ETag", etag); head.Header.Get("Content-Length") != fmt.Sprint(len(a.Body)) {
			t.Errorf("HEAD says %s bytes of %d", head.Header.Get("Content-Length"), len(a.Body))
		}
	}
	if len(tags) != 4 {
		t.Errorf("four encodings have the tags %v", tags)
	}
	p.Get("/p/1", `If-Match: "other"`).Is(412)
	p.Get("/p/1", "Accept-Encoding: deflate, *;q=0").Is(406)
	origin.Expect("/p/1")
}

func decompress(t *testing.T, encoding, body string) string {
	t.Helper()
	var reader io.Reader = bytes.NewBufferString(body)
	var err error
	switch encoding {
	case "gzip":
		reader, err = gzip.NewReader(reader)
	case "br":
		reader = brotli.NewReader(reader)
	case "zstd":
		reader, err = zstd.NewReader(reader, zstd.WithDecoderConcurrency(1))
	}
	if err != nil {
		t.Fatal(err)
	}
	plain, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return string(plain)
}

func TestAcceptAndAllow(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item, "DELETE /p/{id}: {send: 'DELETE api:/p/{id}'}"))
	origin.JSON("/p/1", `1`)
	for accept, status := range map[string]int{
		"application/*": 200, "Application/JSON; charset=utf-8": 200, "text/html, */*;q=0.8": 200,
		"text/html": 406, "application/json;q=0, */*": 406, "text/event-stream": 406,
	} {
		p.Get("/p/1", "Accept: "+accept).Is(status)
	}
	p.Do(t.Context(), "POST", "/p/1", "").Is(405).Has("Allow", "GET, HEAD, DELETE, OPTIONS")
	p.Get("/nowhere").Is(404).Has("Content-Type", "application/problem+json")
}

func TestCORSIsOffUnlessConfigured(t *testing.T) {
	const allowed = "Origin: https://app.example.com"
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/1", `1`)
	p.Get("/p/1", allowed).Has("Access-Control-Allow-Origin", "")

	if err := p.ReloadWith("cors: {origins: [https://App.example.com/]}\n" + apiConfig(notified, item)); err != nil {
		t.Fatal(err)
	}
	p.Get("/p/1", allowed).Has("Access-Control-Allow-Origin", "https://app.example.com").Has("Vary", "Accept-Encoding, Origin")
	p.Get("/p/1", "Origin: https://app.example.com.test").Has("Access-Control-Allow-Origin", "").Has("Vary", "Accept-Encoding, Origin")
	p.Get("/p/2", allowed).Is(404).Has("Access-Control-Allow-Origin", "https://app.example.com")
	p.Do(t.Context(), "OPTIONS", "/p/1", "", allowed, "Access-Control-Request-Method: GET", "Access-Control-Request-Headers: authorization").
		Is(204).Has("Access-Control-Allow-Headers", "authorization").Has("Access-Control-Allow-Methods", "GET, HEAD, OPTIONS")
}
