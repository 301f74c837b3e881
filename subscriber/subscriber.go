// Package subscriber turns the notifications on Kafka into evictions, and tells
// the cache how far it has read.
package subscriber

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/mapping"
)

// Evictor is what a Subscriber drives. Its methods may be called concurrently.
type Evictor interface {
	Apply(bus.Event)
	// Restart says that events from before now may have been missed.
	Restart()
	// Confirm says that every event acknowledged between the last Restart and
	// asOf has been through Apply.
	Confirm(asOf time.Time)
}

// Topic is a Kafka topic and how to read its records.
type Topic struct {
	Name string
	// Mapping is nil for native events and structured CloudEvents. List a topic
	// once for each mapping that it needs.
	Mapping *mapping.Mapping
}

// Options configures a Subscriber.
type Options struct {
	Cluster cluster.Options
	Topics  []Topic
	// MaxLag is how old a proof may get. Zero: two seconds.
	MaxLag time.Duration
	// Logger is nil for slog.Default.
	Logger *slog.Logger
}

// Status is a Subscriber's state at one moment.
type Status struct {
	// Problem says why it is not caught up, in an operator's words; "" if it is.
	Problem     string
	ConfirmedAt time.Time
	Partitions  int
	// Lag counts the offsets known to be unread.
	Lag int64
	// Applied counts events, Skipped the records that held none, and Gaps the
	// times that records were lost before they were read.
	Applied, Skipped, Gaps uint64
}

// Subscriber reads every partition of its topics.
type Subscriber struct {
	reader  *tail.Reader
	handler *handler
}

// format gives apply the events in a record, or says why there are none.
type format func(r tail.Record, apply func(bus.Event)) error

// New checks o and returns a Subscriber that does nothing until Run.
func New(o Options, evictor Evictor) (*Subscriber, error) {
	if len(o.Cluster.Brokers) == 0 || len(o.Topics) == 0 {
		return nil, errors.New("a subscriber needs at least one broker and one topic")
	}
	h := &handler{
		Evictor: evictor,
		formats: map[string][]format{},
		logger:  cmp.Or(o.Logger, slog.Default()),
		logging: rate.Sometimes{First: 5, Interval: 10 * time.Second},
	}
	var names []string
	for _, topic := range o.Topics {
		read := format(readEvent)
		if topic.Mapping != nil {
			read = func(r tail.Record, apply func(bus.Event)) error { return readMapped(topic.Mapping, r, apply) }
		}
		names = append(names, topic.Name)
		h.formats[topic.Name] = append(h.formats[topic.Name], read)
	}
	reader := tail.New(tail.Options{Cluster: o.Cluster, Topics: names, MaxLag: o.MaxLag, Logger: h.logger}, h)
	h.reader = reader
	return &Subscriber{reader, h}, nil
}

// Run reads until ctx ends, through any fault, then returns nil. Call it once.
func (s *Subscriber) Run(ctx context.Context) error { return s.reader.Run(ctx) }

// Status may be called at any time, from any goroutine.
func (s *Subscriber) Status() Status {
	reading := s.reader.Status()
	return Status{
		Problem: reading.Problem, ConfirmedAt: reading.ConfirmedAt,
		Partitions: reading.Partitions, Lag: reading.Lag, Gaps: reading.Gaps,
		Applied: s.handler.applied.Load(), Skipped: s.handler.skipped.Load(),
	}
}

// handler is the tail.Handler.
type handler struct {
	Evictor
	formats          map[string][]format
	logger           *slog.Logger
	logging          rate.Sometimes
	applied, skipped atomic.Uint64
	reader           *tail.Reader
}

func (h *handler) Restart(string) { h.Evictor.Restart() }

// Confirm passes on the oldest of the topics' proofs.
func (h *handler) Confirm(topic string, asOf time.Time) {
	for _, other := range h.reader.Status().Topics {
		if other.Name != topic && other.ConfirmedAt.Before(asOf) {
			asOf = other.ConfirmedAt
		}
	}
	if !asOf.IsZero() {
		h.Evictor.Confirm(asOf)
	}
}

func (h *handler) Record(r tail.Record) {
	var applied uint64
	apply := func(e bus.Event) {
		if e.T == 0 {
			e.T = max(r.Time.UnixMilli(), 0)
		}
		h.Apply(e)
		applied++
	}
	var failure error
	for _, read := range h.formats[r.Topic] {
		failure = cmp.Or(failure, read(r, apply))
	}
	h.applied.Add(applied)
	if applied > 0 || failure == nil {
		return
	}
	// A key that is a URL still says what changed, and evicting too much is safe.
	if keyed := (bus.Event{Type: bus.Update, URL: string(r.Key)}); keyed.Validate() == nil {
		apply(keyed)
	}
	skipped := h.skipped.Add(1)
	h.logging.Do(func() {
		h.logger.Warn("skipped a Kafka record that is no event",
			"topic", r.Topic, "partition", r.Partition, "offset", r.Offset, "why", failure, "skipped", skipped)
	})
}

// readEvent reads a native event or a CloudEvent. A tombstone deletes its key.
func readEvent(r tail.Record, apply func(bus.Event)) (err error) {
	var event bus.Event
	if r.Value == nil {
		event = bus.Event{Type: bus.Delete, URL: string(r.Key)}
		if event.Validate() != nil {
			return errors.New("it has no value, and its key is no URL")
		}
	} else if event, err = bus.ParseEvent(r.Value); err != nil {
		return err
	}
	apply(event)
	return nil
}
