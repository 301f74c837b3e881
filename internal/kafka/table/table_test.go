package table_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/internal/kafka/producer"
	"github.com/portico-bff/portico/internal/kafka/table"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

var quiet = slog.New(slog.DiscardHandler)

func startBroker(t testing.TB, o broker.Options) cluster.Options {
	t.Helper()
	b, err := broker.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return cluster.Options{Brokers: b.Addrs()}
}

// replica remembers each key's values in the order it saw them.
type replica struct {
	*table.Table
	arrived atomic.Int64
	mu      sync.Mutex
	values  map[string][]string
}

func open(t testing.TB, o table.Options) *replica {
	r := &replica{values: map[string][]string{}}
	o.Topic, o.Logger = "state", quiet
	r.Table = table.Open(o, func(record tail.Record) {
		r.arrived.Add(1)
		r.mu.Lock()
		defer r.mu.Unlock()
		value := string(record.Value)
		if record.Value == nil {
			value = "tombstone"
		}
		r.values[string(record.Key)] = append(r.values[string(record.Key)], value)
	})
	done := make(chan error)
	go func() { done <- r.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *replica) of(key string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.values[key])
}

func TestReplicasAgreeOnRacingAppends(t *testing.T) {
	o := table.Options{Cluster: startBroker(t, broker.Options{Brokers: 3}), Partitions: 4}
	replicas := []*replica{open(t, o), open(t, o)}
	var appends errgroup.Group
	for i := range 200 {
		appends.Go(func() error {
			r, key, value := replicas[i%2], fmt.Sprint("key", i%5), fmt.Sprint(i)
			if err := r.Append(t.Context(), []byte(key), []byte(value)); err != nil {
				return err
			}
			if !slices.Contains(r.of(key), value) {
				return fmt.Errorf("Append returned before %s was applied", value)
			}
			return nil
		})
	}
	if err := errors.Join(appends.Wait(), replicas[0].Append(t.Context(), []byte("key0"), nil)); err != nil {
		t.Fatal(err)
	}
	replicas = append(replicas, open(t, o))
	for _, r := range replicas {
		if err := r.Sync(t.Context()); err != nil {
			t.Fatal(err)
		}
		for _, key := range []string{"key0", "key1", "key2", "key3", "key4"} {
			if got, want := r.of(key), replicas[0].of(key); len(got) < 40 || !slices.Equal(got, want) {
				t.Errorf("%s: %v, but another replica has %v", key, got, want)
			}
		}
		if got := r.of("key0"); got[len(got)-1] != "tombstone" {
			t.Errorf("the last record is %q, want a tombstone", got[len(got)-1])
		}
	}
}

func TestCreatesTheTopicAsAsked(t *testing.T) {
	for want, o := range map[string]table.Options{
		"compact": {},
		"delete":  {Retention: time.Hour},
	} {
		o.Cluster = startBroker(t, broker.Options{})
		if err := open(t, o).Sync(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got, err := tail.NewTopic(o.Cluster, "state", quiet).Setting(t.Context(), "cleanup.policy"); got != want {
			t.Errorf("cleanup.policy is %q (%v), want %q", got, err, want)
		}
	}
}

func TestRefusesATopicThatWouldForget(t *testing.T) {
	o := table.Options{Cluster: startBroker(t, broker.Options{Topics: []string{"state"}}), Topic: "state", Logger: quiet}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if err := table.Open(o, func(tail.Record) {}).Run(ctx); err == nil || !strings.Contains(err.Error(), "set it to compact") {
		t.Errorf("got %v", err)
	}
}

func TestRecordLimit(t *testing.T) {
	const limit = 2 << 20
	r := open(t, table.Options{Cluster: startBroker(t, broker.Options{}), MaxRecord: limit})
	if err := r.Append(t.Context(), []byte("k"), make([]byte, limit-1)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if err := r.Append(t.Context(), []byte("k"), make([]byte, limit)); !errors.Is(err, table.ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}

func BenchmarkAppend(b *testing.B) {
	r := open(b, table.Options{Cluster: startBroker(b, broker.Options{})})
	for b.Loop() {
		if err := r.Append(b.Context(), []byte("k"), []byte("v")); err != nil {
			b.Fatal(err)
		}
	}
}

func TestNothingIsTakenAsReadInATopicThatWasReplaced(t *testing.T) {
	for name, reach := range map[string]func(ctx context.Context, o table.Options, r *replica) error{
		"Append": func(ctx context.Context, _ table.Options, r *replica) error {
			return r.Append(ctx, []byte("k"), []byte("new"))
		},
		"Sync": func(ctx context.Context, o table.Options, r *replica) error {
			return errors.Join(write(ctx, o, "k"), r.Sync(ctx))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := table.Options{Cluster: startBroker(t, broker.Options{})}
			r := open(t, o)
			admin, err := broker.NewAdmin(o.Cluster.Brokers)
			if err != nil {
				t.Fatal(err)
			}
			defer admin.Close()
			if err := errors.Join(r.Append(t.Context(), []byte("old"), nil), r.Append(t.Context(), []byte("old"), nil)); err != nil {
				t.Fatal(err)
			}

			// The reader is stuck in a record of the old topic, and so cannot notice the new one.
			r.mu.Lock()
			err = errors.Join(write(t.Context(), o, "old"), poll.Until(t.Context(), "it is stuck", func() bool { return r.arrived.Load() >= 3 }),
				admin.DeleteTopic("state"), admin.CreateTopic("state", 1, map[string]string{"cleanup.policy": "compact"}))
			brief, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if reach(brief, o, r) == nil {
				t.Error("it returned before the record was applied")
			}
			r.mu.Unlock()
			if err := errors.Join(err, reach(t.Context(), o, r)); err != nil || !slices.Contains(r.of("k"), "new") {
				t.Errorf("got %q, %v", r.of("k"), err)
			}
		})
	}
}

// write appends as another replica would.
func write(ctx context.Context, o table.Options, key string) error {
	other := producer.New(producer.Options{Cluster: o.Cluster, Topic: "state"})
	defer other.Close()
	_, err := other.Write(ctx, producer.Record{Key: []byte(key), Value: []byte("new")})
	return err
}
