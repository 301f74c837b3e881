// Package subscriber turns the notifications on Kafka into evictions, and tells
// the cache how far it has read.
package subscriber

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/mapping"
	"github.com/portico-bff/portico/subscriber/registry"
)

// Evictor is what a Subscriber drives. Its methods may be called concurrently.
type Evictor interface {
	Apply(bus.Event)
	// Doubt says that any URL that fits the template may have changed. The empty
	// template stands for every URL that the topic may be about.
	Doubt(topic, template string)
	// Gap says that events about any URL were lost before they reached Kafka.
	Gap()
	// Restart says that the topic's events from before now may have been missed.
	Restart(topic string)
	// Confirm says that each of the topic's events that was acknowledged between
	// its last Restart and asOf has been through Apply or Doubt.
	Confirm(topic string, asOf time.Time)
}

// Topic is a Kafka topic and how to read its records. List a topic once for
// each mapping that it needs.
type Topic struct {
	Name string
	// Mapping is nil for native events and CloudEvents.
	Mapping *mapping.Mapping
	// When is nil, or a condition on a record's value. A record that fails it is ignored.
	When *expr.Program
	// Heartbeat is the longest that the topic may be silent. Zero: any time.
	Heartbeat time.Duration
}

// Options configures a Subscriber.
type Options struct {
	Cluster cluster.Options
	Topics  []Topic
	// Registry is nil if there is no Schema Registry.
	Registry *registry.Options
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
	// Applied counts events, Skipped the records that could not be read in full,
	// and Gaps the times that records were lost before they were read.
	Applied, Skipped, Gaps uint64
	// Topics are sorted by name.
	Topics []TopicStatus
}

// TopicStatus is the state of one topic.
type TopicStatus struct {
	Name, Problem string
	// Skipped records could not be read in full, Unexpected ones had a value of
	// an odd form, and Ignored ones failed a condition.
	Skipped, Unexpected, Ignored uint64
	// LastFault says what was wrong with the last skipped or unexpected record, and the fix.
	LastFault   string
	LastFaultAt time.Time
}

// Subscriber reads every partition of its topics.
type Subscriber struct {
	reader   *tail.Reader
	topics   topics
	registry *registry.Client
}

// New checks o and returns a Subscriber that does nothing until Run.
func New(o Options, evictor Evictor) (_ *Subscriber, err error) {
	if len(o.Cluster.Brokers) == 0 || len(o.Topics) == 0 {
		return nil, errors.New("a subscriber needs at least one broker and one topic")
	}
	o.MaxLag, o.Logger = cmp.Or(o.MaxLag, 2*time.Second), cmp.Or(o.Logger, slog.Default())
	s := &Subscriber{topics: topics{}}
	if o.Registry != nil {
		if s.registry, err = registry.New(*o.Registry, o.MaxLag/4); err != nil {
			return nil, err
		}
	}
	var names []string
	for _, listed := range o.Topics {
		if s.topics[listed.Name] == nil {
			names = append(names, listed.Name)
			s.topics[listed.Name] = newTopic(listed.Name, o, s.registry, evictor)
		}
		s.topics[listed.Name].add(listed)
	}
	s.reader = tail.New(tail.Options{Cluster: o.Cluster, Topics: names, MaxLag: o.MaxLag, Logger: o.Logger}, s.topics)
	return s, nil
}

// Run reads until ctx ends, through any fault, then returns nil. Call it once.
func (s *Subscriber) Run(ctx context.Context) error {
	defer s.registry.Close()
	return s.reader.Run(ctx)
}

// Status may be called at any time, from any goroutine.
func (s *Subscriber) Status() Status {
	reading := s.reader.Status()
	status := Status{
		Problem: reading.Problem, ConfirmedAt: reading.ConfirmedAt,
		Partitions: reading.Partitions, Lag: reading.Lag, Gaps: reading.Gaps,
	}
	for _, read := range reading.Topics {
		t := s.topics[read.Name]
		own := t.status()
		own.Problem = cmp.Or(read.Problem, own.Problem)
		status.Problem = cmp.Or(status.Problem, own.Problem)
		status.Applied += t.applied.Load()
		status.Skipped += own.Skipped
		status.Topics = append(status.Topics, own)
	}
	return status
}

// topics is the tail.Handler.
type topics map[string]*topic

func (ts topics) Record(r tail.Record)                { ts[r.Topic].record(r) }
func (ts topics) Restart(name string)                 { ts[name].restart() }
func (ts topics) Confirm(name string, asOf time.Time) { ts[name].confirm(asOf) }
