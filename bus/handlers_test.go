package bus_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/portico-bff/portico/bus"
)

const base = "https://shop.example/api"

func announcing(t *testing.T, s *script, onError func(*http.Request, []bus.Event, error), service http.HandlerFunc) http.Handler {
	announce, err := s.publisher(t, "/events").Middleware(bus.MiddlewareOptions{Topic: "products", BaseURL: base + "/", OnError: onError})
	if err != nil {
		t.Fatal(err)
	}
	return announce(service)
}

func announced(t *testing.T, s *script) string {
	var all []string
	for _, request := range s.seen() {
		events, err := bus.ParseEvents([]byte(strings.TrimPrefix(request, "token /events ")))
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range events {
			all = append(all, fmt.Sprint(e.Type, " ", strings.TrimPrefix(e.URL, base)))
		}
	}
	return strings.Join(all, ", ")
}

func TestMiddleware(t *testing.T) {
	for _, c := range []struct {
		method, path   string
		status         int
		location, want string
	}{
		{"GET", "/products/7", 200, "", ""},
		{"PUT", "/products/7", 422, "", ""},
		{"DELETE", "/products/7", 302, "/login", ""},
		{"DELETE", "/products/7", 202, "", ""},
		{"PUT", "/products/a%2Fb?key=secret", 0, "", "update /products/a%2Fb"},
		{"PATCH", "/products/7", 204, "", "update /products/7"},
		{"POST", "/products/7", 303, "/done", "update /products/7"},
		{"DELETE", "/products/7", 204, "", "delete /products/7"},
		{"PUT", "/products/8", 201, "", "create /products/8"},
		{"POST", "/products", 201, "/api/products/8", "create /products/8"},
		{"POST", "/products/", 201, "8", "create /products/8"},
		{"POST", "/products", 201, "http://inner:9000/api/products/8", "create /products/8"},
		{"POST", "/products/7/photos", 201, base + "/photos/1", "create /photos/1, update /products/7/photos"},
		{"POST", "/products", 201, "https://other.example/products/8", "update /products"},
	} {
		s := newScript(t)
		answer := httptest.NewRecorder()
		announcing(t, s, nil, func(w http.ResponseWriter, _ *http.Request) {
			if c.status != 0 {
				w.Header().Set("Location", c.location)
				w.WriteHeader(c.status)
			}
		}).ServeHTTP(answer, httptest.NewRequest(c.method, "http://inner:9000"+c.path, nil))
		if got := announced(t, s); got != c.want || answer.Code != max(c.status, 200) {
			t.Errorf("%+v: answered %d and announced %q", c, answer.Code, got)
		}
	}
}

func TestMiddlewareOutlastsTheClientAndReportsFailure(t *testing.T) {
	s := newScript(t, 403)
	ctx, hangUp := context.WithCancel(t.Context())
	var lost []bus.Event
	answer := httptest.NewRecorder()
	announcing(t, s, func(_ *http.Request, events []bus.Event, _ error) { lost = events }, func(w http.ResponseWriter, _ *http.Request) {
		hangUp()
		fmt.Fprint(w, "saved")
		w.(http.Flusher).Flush()
	}).ServeHTTP(answer, httptest.NewRequestWithContext(ctx, "PUT", "/products/7", nil))
	if announced(t, s) != "update /products/7" || len(lost) != 1 || lost[0].Topic != "products" || answer.Body.String() != "saved" || !answer.Flushed {
		t.Errorf("announced %q, reported %v, answered %q", announced(t, s), lost, answer.Body)
	}
}

func TestReceiver(t *testing.T) {
	batch := "[" + native + "]"
	for _, c := range []struct {
		uuid, method, user, body string
		failure                  error
		status, handled          int
	}{
		{"secret", "POST", "secret", batch, nil, 204, 1},
		{"secret", "POST", "secret", batch, errors.New("the database is down"), 500, 1},
		{"secret", "POST", "wrong", batch, nil, 401, 0},
		{"", "POST", "", batch, nil, 401, 0},
		{"secret", "GET", "secret", "", nil, 405, 0},
		{"secret", "POST", "secret", "[" + native + ",{}]", nil, 400, 0},
		{"secret", "POST", "secret", strings.Repeat(" ", bus.MaxBatchBytes+1), nil, 413, 0},
	} {
		request, answer, handled := httptest.NewRequest(c.method, "/", strings.NewReader(c.body)), httptest.NewRecorder(), 0
		request.SetBasicAuth(c.user, "x")
		bus.Receiver(c.uuid, func(_ context.Context, b bus.Batch) error {
			handled += len(b.Events)
			return c.failure
		}).ServeHTTP(answer, request)
		if answer.Code != c.status || handled != c.handled {
			t.Errorf("%s as %q with %.40s: got %d and %d events, want %d and %d", c.method, c.user, c.body, answer.Code, handled, c.status, c.handled)
		}
	}
}
