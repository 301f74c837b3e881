package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portico-bff/portico/internal/webhook"
)

func allow(t *testing.T, prefixes ...string) webhook.AllowList {
	list, err := webhook.ParseAllowList(prefixes)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestAllows(t *testing.T) {
	list := allow(t, "https://App.example/hooks/", "http://inner.example:9000")
	for url, want := range map[string]bool{
		"https://app.example/hooks":               true,
		"HTTPS://APP.example:443/hooks/7?a=../b":  true,
		"https://app.example/%68ooks/a..b":        true,
		"http://inner.example:9000":               true,
		"http://inner.example:9000/any/path":      true,
		"http://inner.example:90001/":             false,
		"http://inner.example/":                   false,
		"http://app.example/hooks":                false,
		"https://app.example":                     false,
		"https://app.example/hooks-admin":         false,
		"https://app.example/hooks%2F7":           false,
		"https://app.example//hooks":              false,
		"https://app.example.other.example/hooks": false,
		"https://app.example@other.example/hooks": false,
		"https://me:secret@app.example/hooks":     false,
		"https://app.example/hooks/../admin":      false,
		"https://app.example/hooks/%2e%2E/admin":  false,
		"https://app.example/hooks/..%2Fadmin":    false,
		"https://app.example/hooks/..;/admin":     false,
		`https://app.example/hooks/..\admin`:      false,
		"/hooks":                                  false,
	} {
		if list.Allows(url) != want {
			t.Errorf("%s: want %v", url, want)
		}
	}
	if (webhook.AllowList{}).Allows("https://app.example/hooks") {
		t.Error("an empty list allows a URL")
	}
	for _, prefix := range []string{"", "app.example", "ftp://app.example", "https://*.example", "https://app.example/?a"} {
		if _, err := webhook.ParseAllowList([]string{prefix}); err == nil {
			t.Errorf("%q was taken for a prefix", prefix)
		}
	}
}

func TestDeliverRetriesEveryKindOfFailure(t *testing.T) {
	var calls atomic.Int64
	var askedToWait atomic.Pointer[time.Time]
	callback := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != "{}" || r.URL.Path != "/secret-path" {
			t.Errorf("got %q at %s", body, r.URL.Path)
		}
		calls.Add(1)
		switch r.Header.Get("Attempt") {
		case "1":
			askedToWait.Store(new(time.Now()))
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case "2":
			if waited := time.Since(*askedToWait.Load()); waited < time.Second {
				t.Errorf("came back after %s", waited)
			}
			<-r.Context().Done()
		case "3":
			http.Redirect(w, r, "/elsewhere", http.StatusPermanentRedirect)
		}
	}))
	defer callback.Close()
	var log strings.Builder
	sender := webhook.NewSender(webhook.Options{Allow: allow(t, callback.URL), Timeout: time.Second, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	defer sender.Close()
	attempt := 0
	err := sender.Deliver(t.Context(), webhook.Message{URL: callback.URL + "/secret-path", Body: []byte("{}"), Header: func() http.Header {
		attempt++
		return http.Header{"Attempt": {fmt.Sprint(attempt)}}
	}})
	if err != nil || calls.Load() < 4 {
		t.Errorf("got %v after %d calls", err, calls.Load())
	}
	if !strings.Contains(log.String(), "status 429") || strings.Contains(log.String(), "secret") {
		t.Errorf("logged %s", &log)
	}
}

func TestDeliverStops(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	callback := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cancel(); r.URL.Path != "/hooks" {
			t.Errorf("%s was called", r.URL.Path)
		}
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer callback.Close()
	sender := webhook.NewSender(webhook.Options{Allow: allow(t, callback.URL+"/hooks")})
	defer sender.Close()
	if err := sender.Deliver(ctx, webhook.Message{URL: callback.URL + "/other"}); !errors.Is(err, webhook.ErrNotAllowed) {
		t.Errorf("outside the list: got %v", err)
	}
	if err := sender.Deliver(ctx, webhook.Message{URL: callback.URL + "/hooks"}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
}
