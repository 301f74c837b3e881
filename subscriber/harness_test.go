package subscriber_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/apache"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/subscriber"
)

const (
	maxLag   = 400 * time.Millisecond
	patience = 90 * time.Second
)

// starter starts a cluster that ends with the test.
type starter func(*testing.T, broker.Options) broker.Cluster

func embedded(t *testing.T, o broker.Options) broker.Cluster {
	o.Dir = t.TempDir()
	b, err := broker.Start(o)
	must(t, err)
	t.Cleanup(b.Close)
	return b
}

func realKafka(t *testing.T, o broker.Options) broker.Cluster {
	if !apache.Available() {
		t.Skipf("needs Apache Kafka: export %s=$(.ci/kafka)", apache.LibsVariable)
	}
	k, err := apache.Start(o)
	must(t, err)
	t.Cleanup(k.Close)
	return k
}

func onBothBrokers(t *testing.T, test func(*testing.T, starter)) {
	t.Run("embedded", func(t *testing.T) { test(t, embedded) })
	t.Run("apache", func(t *testing.T) { test(t, realKafka) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a cluster, and a topic name that no other test uses.
type world struct {
	*testing.T
	broker.Cluster
	gate  *broker.Gate
	admin *broker.Admin
	topic string
	opts  []kgo.Opt
}

var lastID atomic.Int64

func newWorld(t *testing.T, c broker.Cluster, gate *broker.Gate, opts ...kgo.Opt) *world {
	admin, err := broker.NewAdmin(c.Addrs(), opts...)
	must(t, err)
	t.Cleanup(admin.Close)
	return &world{t, c, gate, admin, fmt.Sprint("changes-", lastID.Add(1)), opts}
}

func (w *world) create(partitions int) { must(w.T, w.admin.CreateTopic(w.topic, partitions, nil)) }

func (w *world) producer(opts ...kgo.Opt) *kgo.Client {
	opts = append(opts, kgo.DefaultProduceTopic(w.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
	client, err := broker.Connect(w.Addrs(), append(opts, w.opts...)...)
	must(w.T, err)
	w.Cleanup(client.Close)
	return client
}

func (w *world) send(client *kgo.Client, records ...*kgo.Record) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	defer cancel()
	must(w.T, client.ProduceSync(ctx, records...).FirstErr())
}

func eventJSON(url string) string { return `{"type":"update","url":"` + url + `"}` }

func newURL() string { return fmt.Sprint("https://shop.example/products/", lastID.Add(1)) }

// publishWith sends n new events to each of the first partitions, and returns their URLs.
func (w *world) publishWith(client *kgo.Client, partitions, n int) (urls []string) {
	w.Helper()
	var records []*kgo.Record
	for i := range partitions * n {
		url := newURL()
		urls = append(urls, url)
		records = append(records, &kgo.Record{Partition: int32(i % partitions), Key: []byte(url), Value: []byte(eventJSON(url))})
	}
	w.send(client, records...)
	return urls
}

func (w *world) publish(partitions, n int) []string {
	w.Helper()
	return w.publishWith(w.producer(), partitions, n)
}

// witness is the Evictor of a running Subscriber.
type witness struct {
	t *testing.T
	*subscriber.Subscriber
	// beforeApply, if set, can hold an event back.
	beforeApply atomic.Pointer[func(bus.Event)]

	mu       sync.Mutex
	events   []bus.Event
	confirms []confirmation
	restarts int
	log      strings.Builder
}

// confirmation is a call of Confirm, and how much had happened before it.
type confirmation struct {
	asOf             time.Time
	events, restarts int
}

func (w *world) subscribe() *witness {
	return watch(w.T, subscriber.Options{Cluster: cluster.Options{Brokers: w.Addrs()}, Topics: []subscriber.Topic{{Name: w.topic}}})
}

// follow creates the topic and returns a subscriber that is caught up with it.
func (w *world) follow(partitions int) *witness {
	w.Helper()
	w.create(partitions)
	s := w.subscribe()
	s.sync()
	return s
}

func watch(t *testing.T, o subscriber.Options) *witness {
	s := &witness{t: t}
	o.MaxLag, o.Logger = maxLag, slog.New(slog.NewTextHandler(s, nil))
	var err error
	s.Subscriber, err = subscriber.New(o, s)
	must(t, err)
	done := make(chan error)
	go func() { done <- s.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil || t.Failed() {
			t.Errorf("Run returned %v, having logged:\n%s", err, s.logged())
		}
	})
	return s
}

func (s *witness) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

func (s *witness) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *witness) Apply(e bus.Event) {
	if hook := s.beforeApply.Load(); hook != nil {
		(*hook)(e)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, e)
}

func (*witness) Doubt(_, _ string) {}

func (*witness) Gap() {}

func (s *witness) Restart(string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restarts++
}

func (s *witness) Confirm(_ string, asOf time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirms = append(s.confirms, confirmation{asOf, len(s.events), s.restarts})
}

func (s *witness) eventually(what string, holds func() bool) {
	s.t.Helper()
	if err := poll.Until(context.Background(), what, holds); err != nil {
		s.t.Fatalf("%v; status %+v", err, s.Status())
	}
}

// covering returns the first confirmation that vouches for the moment at.
func (s *witness) covering(at time.Time) (confirmation, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.confirms {
		if !c.asOf.Before(at) {
			return c, true
		}
	}
	return confirmation{}, false
}

func (s *witness) await(at time.Time) (c confirmation) {
	s.t.Helper()
	s.eventually("a confirmation", func() (ok bool) { c, ok = s.covering(at); return ok })
	return c
}

func (s *witness) sync() confirmation {
	s.t.Helper()
	return s.await(time.Now())
}

// counts returns how often each URL had been applied before c.
func (s *witness) counts(c confirmation) map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[string]int{}
	for _, e := range s.events[:c.events] {
		counts[e.URL]++
	}
	return counts
}

// expect checks the promise: by the first confirmation that covers the moment
// acked, Restart was called that many times and each URL was applied once.
func (s *witness) expect(acked time.Time, restarts int, urls ...string) {
	s.t.Helper()
	c := s.await(acked)
	if c.restarts != restarts {
		s.t.Errorf("Restart had been called %d times, want %d", c.restarts, restarts)
	}
	counts := s.counts(c)
	for _, url := range urls {
		if counts[url] != 1 {
			s.t.Fatalf("confirmed with %s applied %d times", url, counts[url])
		}
	}
}

// gets expects, with no gap so far, URLs that were acknowledged just now.
func (s *witness) gets(urls []string) {
	s.t.Helper()
	s.expect(time.Now(), 1, urls...)
}

func (s *witness) complains(about string) {
	s.t.Helper()
	s.eventually("a problem with "+about, func() bool { return strings.Contains(s.Status().Problem, about) })
}

// cutOff runs change while no reply reaches the subscriber, and returns when it ended.
func (w *world) cutOff(s *witness, change func()) time.Time {
	w.Helper()
	w.gate.BlackHole(true)
	defer w.gate.BlackHole(false)
	cut := time.Now()
	s.eventually("the proof lapse", func() bool { return s.Status().Problem != "" })
	change()
	if _, ok := s.covering(cut); ok {
		w.Error("confirmed with every reply swallowed")
	}
	return time.Now()
}
