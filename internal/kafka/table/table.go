// Package table keeps state in a Kafka topic that every replica reads whole.
// The state is whatever the caller builds from the records, so replicas agree,
// and the order of a partition decides their races.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/kafka/producer"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	defaultMaxRecord = 1_000_000
	// batchSlack is room for Kafka's framing around the largest record.
	batchSlack = 48 << 10
	checkEvery = time.Second
)

// ErrTooLarge is returned for a record above Options.MaxRecord.
var ErrTooLarge = errors.New("the record is too large")

// Options describes a table. Partitions and Retention apply only when
// Run creates the topic.
type Options struct {
	Cluster cluster.Options
	Topic   string
	// Partitions is zero for one, which gives all records one order.
	Partitions int
	// Retention is how long Kafka keeps a record. Zero: each key's last record, for ever.
	Retention time.Duration
	// MaxRecord bounds a key and value together, in bytes. Zero: 1,000,000.
	MaxRecord int
	// Restart, if set, is called before a partition is read from its start: at
	// start-up, and when its log has been replaced or has lost records.
	Restart func()
	// Logger is nil for slog's default.
	Logger *slog.Logger
}

// Table is one topic, followed and appended to. It is safe for concurrent use.
type Table struct {
	opts     Options
	topic    *tail.Topic
	producer *producer.Producer
	reader   *tail.Reader
}

// Open returns a table that does nothing until Run. apply sees every record, in
// order within a partition; partitions may be concurrent. It may see a record
// twice: an Append that was retried may have been written twice.
func Open(o Options, apply func(tail.Record)) *Table {
	o.MaxRecord, o.Logger = cmp.Or(o.MaxRecord, defaultMaxRecord), cmp.Or(o.Logger, slog.Default())
	return &Table{
		opts:     o,
		topic:    tail.NewTopic(o.Cluster, o.Topic, o.Logger),
		producer: producer.New(producer.Options{Cluster: o.Cluster, Topic: o.Topic}),
		reader:   tail.New(tail.Options{Cluster: o.Cluster, Topics: []string{o.Topic}, FromStart: true, Logger: o.Logger}, handler{apply, o.Restart}),
	}
}

type handler struct {
	apply   func(tail.Record)
	restart func()
}

func (h handler) Record(r tail.Record)    { h.apply(r) }
func (handler) Confirm(string, time.Time) {}

func (h handler) Restart(string) {
	if h.restart != nil {
		h.restart()
	}
}

// Run creates the topic if it is missing and follows it, through any outage,
// until ctx ends; then it returns nil. It fails if a table meant to last for ever
// is in a topic that expires its records. Call it once.
func (t *Table) Run(ctx context.Context) error {
	defer t.topic.Close()
	defer t.producer.Close()
	err := t.run(ctx)
	if errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func (t *Table) run(ctx context.Context) error {
	if err := t.prepare(ctx); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return t.reader.Run(ctx) })
	tasks.Go(func() error {
		for pause.For(ctx, checkEvery) {
			if t.reader.Status().Problem != "" { // the topic may have been deleted
				if err := t.prepare(ctx); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return tasks.Wait()
}

func (t *Table) prepare(ctx context.Context) error {
	if err := t.topic.Ensure(ctx, t.opts.spec()); err != nil || t.opts.Retention > 0 {
		return err
	}
	if policy := t.Setting(ctx, "cleanup.policy"); strings.Contains(policy, "delete") {
		return fmt.Errorf("topic %q has cleanup.policy=%s, so Kafka would delete what is stored there: set it to compact", t.opts.Topic, policy)
	}
	return nil
}

// Setting returns one of the topic's settings, or "" if Kafka does not tell it:
// the account may lack the right to ask.
func (t *Table) Setting(ctx context.Context, name string) string {
	value, _ := t.topic.Setting(ctx, name)
	return value
}

func (o Options) spec() tail.Spec {
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	config := map[string]string{
		"cleanup.policy":    "compact",
		"max.message.bytes": strconv.Itoa(max(o.MaxRecord, defaultMaxRecord) + batchSlack),
		// Kafka cleans only closed segments, and by default closes one a week.
		"segment.ms": millis(time.Hour),
	}
	if o.Retention > 0 {
		config["cleanup.policy"], config["retention.ms"] = "delete", millis(o.Retention)
	}
	return tail.Spec{Partitions: o.Partitions, Config: config}
}

// Append writes a record with acks=all, partitioned by key, and returns once apply
// has seen it here. A nil value is a tombstone. It retries until ctx ends, or for
// ten seconds if ctx has no deadline; after an error the record may still appear.
func (t *Table) Append(ctx context.Context, key, value []byte) error {
	if size := len(key) + len(value); size > t.opts.MaxRecord {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, t.opts.MaxRecord)
	}
	ctx, cancel := producer.Bound(ctx)
	defer cancel()
	reached := t.reader.Reached(t.opts.Topic)
	written, err := t.producer.Write(ctx, producer.Record{Key: key, Value: value})
	if err != nil {
		return err
	}
	at := written[0]
	if at.Partition < len(reached) && at.Offset < reached[at.Partition] {
		return t.waitForNewLog(ctx)
	}
	return t.behind(t.reader.WaitFor(ctx, t.opts.Topic, at.Partition, at.Offset))
}

// Sync returns once apply has seen everything acknowledged before the call, or
// fails when ctx ends. It costs a round trip, which concurrent calls share.
func (t *Table) Sync(ctx context.Context) error {
	reached := t.reader.Reached(t.opts.Topic)
	ends, err := t.topic.Ends(ctx)
	for partition := 0; err == nil && partition < len(ends.Offsets); partition++ {
		end := ends.Offsets[partition]
		if partition < len(reached) && end < reached[partition] {
			return t.waitForNewLog(ctx)
		}
		err = t.behind(t.reader.WaitFor(ctx, t.opts.Topic, partition, end-1))
	}
	return err
}

// waitForNewLog is for a log that is shorter than what had been read of it. The
// topic has been replaced, so the reader's offsets mean nothing until it notices.
func (t *Table) waitForNewLog(ctx context.Context) error { return t.behind(t.reader.WaitForProof(ctx)) }

func (t *Table) behind(err error) error {
	if err != nil {
		return fmt.Errorf("catch up with Kafka topic %q: %w", t.opts.Topic, err)
	}
	return nil
}

// Status says whether the table is caught up, and if not, why.
func (t *Table) Status() tail.Status { return t.reader.Status() }
