package bus_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
)

func TestKafkaPublisher(t *testing.T) {
	kafka, err := broker.Start(broker.Options{Topics: []string{"changes"}})
	if err != nil {
		t.Fatal(err)
	}
	defer kafka.Close()
	p := bus.NewKafkaPublisher(cluster.Options{Brokers: kafka.Addrs()}, "changes")
	defer p.Close()
	ctx, before := t.Context(), time.Now().UnixMilli()

	if err := p.Publish(ctx, updated, bus.Event{Type: bus.Update, URL: "/7"}); !errors.Is(err, bus.ErrInvalid) {
		t.Errorf("a bad event: got %v", err)
	}
	if err := errors.Join(p.Created(ctx, "a", seven), p.Updated(ctx, "a", seven), p.Deleted(ctx, "a", seven), p.Noop(ctx, "a", seven)); err != nil {
		t.Fatal(err)
	}
	reader, err := broker.Connect(kafka.Addrs(), kgo.ConsumeTopics("changes"))
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	var types []bus.Type
	for len(types) < 4 {
		for _, record := range reader.PollFetches(ctx).Records() {
			e, err := bus.ParseEvent(record.Value)
			if types = append(types, e.Type); err != nil || string(record.Key) != seven || e.Topic != "a" || e.T < before {
				t.Errorf("got %s: %s (%v)", record.Key, record.Value, err)
			}
		}
	}
	if !slices.Equal(types, []bus.Type{bus.Create, bus.Update, bus.Delete, bus.Noop}) {
		t.Errorf("got %v", types)
	}
}

// script is a web server that gives some statuses in turn, and then 204.
type script struct {
	*httptest.Server
	mu       sync.Mutex
	requests []string
}

func newScript(t *testing.T, statuses ...int) *script {
	s := &script{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		token, _, _ := r.BasicAuth()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, fmt.Sprintf("%s %s %s", token, r.URL.Path, body))
		if len(s.requests) > len(statuses) {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(statuses[len(s.requests)-1])
		fmt.Fprint(w, `{"detail":"the reason"}`)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *script) seen() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *script) publisher(t *testing.T, path string) *bus.Publisher {
	p := bus.NewHTTPPublisher(bus.HTTPOptions{URL: s.URL + path, Token: "token"})
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func TestHTTPPublisherRetriesUntilAccepted(t *testing.T) {
	for path, want := range map[string]string{
		"/":       `token /topics/a {"type":"update","url":"` + seven + `","timestamp":5}`,
		"/events": `token /events [{"topic":"a","type":"update","url":"` + seven + `","t":5}]`,
	} {
		s := newScript(t, 503, 429)
		err := s.publisher(t, path).Publish(t.Context(), bus.Event{Topic: "a", Type: bus.Update, URL: seven, T: 5})
		if got := s.seen(); err != nil || !slices.Equal(got, []string{want, want, want}) {
			t.Errorf("got %q (%v), want three of %q", got, err, want)
		}
	}
}

func TestHTTPPublisherReportsRefusals(t *testing.T) {
	for _, status := range []int{307, 400, 401, 403} {
		s := newScript(t, status)
		err := s.publisher(t, "").Updated(t.Context(), "a", seven)
		if err == nil || !strings.Contains(err.Error(), "the reason") || len(s.seen()) != 1 || errors.Is(err, bus.ErrInvalid) != (status == 400) {
			t.Errorf("%d: got %v after %d requests", status, err, len(s.seen()))
		}
	}
	s := newScript(t, slices.Repeat([]int{503}, 1000)...)
	expectInvalid(t, "../a", s.publisher(t, "").Updated(t.Context(), "../a", seven), "lower-case")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := s.publisher(t, "").Updated(ctx, "a", seven); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an outage: got %v", err)
	}
	if err := bus.NewHTTPPublisher(bus.HTTPOptions{URL: "bus:8082"}).Updated(t.Context(), "a", seven); err == nil || !strings.Contains(err.Error(), "http://") {
		t.Errorf("no scheme: got %v", err)
	}
}
