package tail_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

// witness notes, for each topic, its restarts and its records.
type witness struct {
	t *testing.T
	*tail.Reader
	mu    sync.Mutex
	calls map[string][]string
}

func watch(t *testing.T, c cluster.Options, topics ...string) *witness {
	w := &witness{t: t, calls: map[string][]string{}}
	w.Reader = tail.New(tail.Options{Cluster: c, Topics: topics, MaxLag: 400 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}, w)
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return w
}

func (w *witness) note(topic, call string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[topic] = append(w.calls[topic], call)
}

func (w *witness) Restart(topic string)      { w.note(topic, "restart") }
func (w *witness) Confirm(string, time.Time) {}

func (w *witness) Record(r tail.Record) {
	call := string(r.Value)
	for _, h := range r.Headers {
		call += " " + h.Key + "=" + string(h.Value)
	}
	w.note(r.Topic, call)
}

func (w *witness) until(topic string, holds func(tail.TopicStatus) bool) {
	w.t.Helper()
	if poll.Until(w.t.Context(), "", func() bool {
		return slices.ContainsFunc(w.Status().Topics, func(s tail.TopicStatus) bool { return s.Name == topic && holds(s) })
	}) != nil {
		w.t.Fatalf("gave up on %s at %+v", topic, w.Status())
	}
}

func (w *witness) complains(topic, about string) {
	w.t.Helper()
	w.until(topic, func(s tail.TopicStatus) bool { return strings.Contains(s.Problem, about) })
}

// expect waits for a topic's proof of the present, then compares its calls so far.
func (w *witness) expect(topic string, want ...string) {
	w.t.Helper()
	now := time.Now()
	w.until(topic, func(s tail.TopicStatus) bool { return s.ConfirmedAt.After(now) && s.Problem == "" })
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.calls[topic], want) {
		w.t.Fatalf("%s: got %q, want %q", topic, w.calls[topic], want)
	}
}

func startBroker(t *testing.T, o broker.Options) (*broker.Broker, func(*kgo.Record)) {
	b, err := broker.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b, writer(t, b.Addrs())
}

func writer(t *testing.T, addrs []string, opts ...kgo.Opt) func(*kgo.Record) {
	client, err := broker.Connect(addrs, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return func(r *kgo.Record) {
		t.Helper()
		if err := client.ProduceSync(t.Context(), r).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAMissingTopicHoldsUpNoOtherAndIsReadWholeWhenItAppears(t *testing.T) {
	gate := &broker.Gate{}
	b, write := startBroker(t, broker.Options{Topics: []string{"full"}, Gate: gate})
	w := watch(t, cluster.Options{Brokers: b.Addrs()}, "empty", "full")
	w.expect("full", "restart")
	w.until("empty", func(s tail.TopicStatus) bool {
		return s.Missing && s.ConfirmedAt.IsZero() && strings.Contains(s.Problem, `"empty" does not exist`)
	})

	// The topic is made and written to before the reader can ask where it ends.
	gate.BlackHole(true)
	if err := b.Fake().CreateTopic("empty", 1, nil); err != nil {
		t.Fatal(err)
	}
	write(&kgo.Record{Topic: "empty", Value: []byte("first"), Headers: []kgo.RecordHeader{{Key: "ce_type", Value: []byte("created")}}})
	gate.BlackHole(false)
	w.expect("empty", "restart", "first ce_type=created")
	w.expect("full", "restart")
}

func TestARefusedTopicHoldsUpNoOtherOnItsBroker(t *testing.T) {
	b, write := startBroker(t, broker.Options{Topics: []string{"open", "secret"}})
	w := watch(t, cluster.Options{Brokers: b.Addrs()}, "open", "secret")
	w.expect("secret", "restart")
	fault := b.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "secret", Err: kerr.TopicAuthorizationFailed, Count: -1})
	w.complains("secret", "Topic Authorization Failed")
	write(&kgo.Record{Topic: "secret", Value: []byte("s")})
	write(&kgo.Record{Topic: "open", Value: []byte("o")})
	w.expect("open", "restart", "o")
	fault.Remove()
	w.expect("secret", "restart", "s")
}

func TestASilentLeaderHoldsUpOnlyItsOwnTopics(t *testing.T) {
	b, write := startBroker(t, broker.Options{Brokers: 2, Topics: []string{"served", "stuck"}})
	fake, released := b.Fake(), make(chan struct{})
	for node, topic := range []string{"served", "stuck"} {
		if err := fake.MoveTopicPartition(topic, 0, int32(node)); err != nil {
			t.Fatal(err)
		}
	}
	fake.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if fake.KeepControl(); fake.CurrentNode() == 1 {
			fake.SleepControl(func() { <-released })
		}
		return nil, nil, false
	})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	w := watch(t, cluster.Options{Brokers: b.Addrs()}, "served", "stuck")
	w.complains("stuck", "no reply")
	w.expect("served", "restart")
	write(&kgo.Record{Topic: "served", Value: []byte("a")})
	w.expect("served", "restart", "a")
	release()
	w.expect("stuck", "restart")
}

func TestAGapRestartsOnlyItsOwnTopic(t *testing.T) {
	b, _ := startBroker(t, broker.Options{Topics: []string{"kept", "replaced"}})
	w := watch(t, cluster.Options{Brokers: b.Addrs()}, "kept", "replaced")
	w.expect("replaced", "restart")
	if err := errors.Join(b.Fake().DeleteTopic("replaced"), b.Fake().CreateTopic("replaced", 1, nil)); err != nil {
		t.Fatal(err)
	}
	w.expect("replaced", "restart", "restart")
	w.expect("kept", "restart")
}
