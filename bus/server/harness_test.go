package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/bus/server"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/internal/webhook"
)

const (
	rootToken = "the-root-token"
	topic     = "changes"
	uuid      = "the-callback-secret"
	patience  = 90 * time.Second
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a broker, and a web server on which subscribers can be set up.
type world struct {
	t       *testing.T
	kafka   *broker.Broker
	cluster cluster.Options
	hooks   *httptest.Server
	mux     *http.ServeMux
}

func newWorld(t *testing.T, o broker.Options) *world {
	t.Parallel()
	kafka := must(broker.Start(o))
	t.Cleanup(kafka.Close)
	w := newHooks(t)
	w.kafka, w.cluster = kafka, cluster.Options{Brokers: kafka.Addrs()}
	return w
}

func newHooks(t *testing.T) *world {
	w := &world{t: t, mux: http.NewServeMux()}
	w.hooks = httptest.NewServer(w.mux)
	t.Cleanup(w.hooks.Close)
	return w
}

type replica struct {
	url  string
	stop func()
	root client
}

func (w *world) startBus(adjust ...func(*server.Options)) *replica {
	o := server.Options{
		Listener: must(net.Listen("tcp", "127.0.0.1:0")), RootToken: rootToken, Cluster: w.cluster, Topic: topic, Timeout: patience,
		Callbacks: must(webhook.ParseAllowList([]string{w.hooks.URL + "/hooks"})), Logger: slog.New(slog.NewTextHandler(w.t.Output(), nil)),
	}
	for _, f := range adjust {
		f(&o)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Run(ctx, o) }()
	r := &replica{url: "http://" + o.Listener.Addr().String()}
	r.root = client{w.t, r.url, o.RootToken}
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			w.t.Errorf("Run: %v", err)
		}
	})
	w.t.Cleanup(r.stop)
	return r
}

// client calls one replica as Routemaster's Go client does, with no Content-Type.
type client struct {
	t          *testing.T
	url, token string
}

func (c client) at(r *replica) client { c.url = r.url; return c }

func (c client) as(token string) client { c.token = token; return c }

func (c client) send(method, path, body string) (int, string, error) {
	request := must(http.NewRequest(method, c.url+path, strings.NewReader(body)))
	if c.token != "" {
		request.SetBasicAuth(c.token, "anything")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// expect makes a call such as "GET /topics", and returns the answer's body.
func (c client) expect(want int, call, body string) string {
	c.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	status, text, err := c.send(method, path, body)
	if err != nil || status != want {
		c.t.Fatalf("%s %.200s: got %d %s (%v), want %d", call, body, status, text, err, want)
	}
	return text
}

func (c client) newClient(name string) client {
	c.t.Helper()
	var made struct{ Token string }
	if err := json.Unmarshal([]byte(c.expect(201, "POST /api_tokens", fmt.Sprintf(`{"name":%q}`, name))), &made); err != nil {
		c.t.Fatal(err)
	}
	return c.as(made.Token)
}

func item(id any) string { return fmt.Sprint("https://shop.example/items/", id) }

func update(id any) string { return fmt.Sprintf(`{"type":"update","url":%q}`, item(id)) }

func (c client) publish(topic string, ids ...any) {
	c.t.Helper()
	for _, id := range ids {
		c.expect(204, "POST /topics/"+topic, update(id))
	}
}

// subscribe takes the request's other members, such as `"topics":["a"],"max":2`.
func (c client) subscribe(h *hook, members string) {
	c.t.Helper()
	c.expect(204, "POST /subscription", fmt.Sprintf(`{"callback":%q,"uuid":%q,%s}`, h.url, uuid, members))
}

type listing struct {
	Subscriber, Callback, Group, Problem string
	MaxEvents                            int `json:"max_events"`
	Timeout                              int
	Topics                               []string
	Events                               struct {
		Sent, Queued, Gaps int64
		Oldest             *int64
	}
}

func (c client) subscriptions() (listings []listing) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.expect(200, "GET /subscriptions", "")), &listings); err != nil {
		c.t.Fatal(err)
	}
	return listings
}

// hook is a subscriber that records what it acknowledges.
type hook struct {
	t   *testing.T
	url string

	mu       sync.Mutex
	fault    http.HandlerFunc
	attempts []time.Time
	batches  []bus.Batch
}

func (w *world) newHook(name string) *hook {
	h := &hook{t: w.t, url: w.hooks.URL + "/hooks/" + name}
	accept := bus.Receiver(uuid, func(_ context.Context, b bus.Batch) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.batches = append(h.batches, b)
		return nil
	})
	w.mux.HandleFunc("/hooks/"+name, func(rw http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.attempts = append(h.attempts, time.Now())
		fault := h.fault
		h.mu.Unlock()
		if fault != nil {
			fault(rw, r)
		} else {
			accept.ServeHTTP(rw, r)
		}
	})
	return h
}

func refuse(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // or net/http would not notice a hang-up
	<-r.Context().Done()
}

func (h *hook) setFault(fault http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault = fault
}

func (h *hook) awaitAttempts(n int) (attempts []time.Time) {
	h.t.Helper()
	poll.Eventually(h.t, fmt.Sprint(h.url, " is called ", n, " times"), func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		attempts = slices.Clone(h.attempts)
		return len(attempts) >= n
	})
	return attempts
}

func (h *hook) received() []bus.Batch {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.batches)
}

// events returns the first delivery of each event, in order of arrival.
func (h *hook) events() (events []bus.Event) {
	type identity struct {
		url string
		t   int64
	}
	seen := map[identity]bool{}
	for _, b := range h.received() {
		for _, e := range b.Events {
			if id := (identity{e.URL, e.T}); !seen[id] {
				seen[id], events = true, append(events, e)
			}
		}
	}
	return events
}

// expectItems waits for as many events as there are ids, and checks that they are those.
func (h *hook) expectItems(ids ...any) {
	h.t.Helper()
	poll.Eventually(h.t, fmt.Sprint(h.url, " has ", ids), func() bool { return len(h.events()) >= len(ids) })
	var got, want []string
	for _, e := range h.events() {
		got = append(got, e.URL)
	}
	for _, id := range ids {
		want = append(want, item(id))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		h.t.Fatalf("%s got %v, want %v", h.url, got, want)
	}
}

// checkOrder fails unless each URL's events first arrived in the order of their times.
func checkOrder(t *testing.T, events []bus.Event) {
	t.Helper()
	last := map[string]int64{}
	for _, e := range events {
		if e.T < last[e.URL] {
			t.Fatalf("%s: event %d came after %d", e.URL, e.T, last[e.URL])
		}
		last[e.URL] = e.T
	}
}

// onePartition gives all events one order, so that a later one's arrival proves an earlier one's absence.
var onePartition = broker.Options{Topics: []string{topic}, Partitions: 1}
