package ledger

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/internal/kafka/group"
	"github.com/portico-bff/portico/internal/kafka/table"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

const (
	// partitions is how many replicas can work on jobs at once.
	partitions = 12
	// retentionMargin lets Kafka delete a claim only when its rivals have expired too.
	retentionMargin = 10 * time.Minute
	// recordMargin is room for what a record holds besides a request's body.
	recordMargin = 768 << 10
)

type kafkaLog struct {
	options Options
	table   *table.Table
}

func newKafkaLog(l *Ledger) kafkaLog {
	o := l.options
	return kafkaLog{o, table.Open(table.Options{
		Cluster: *o.Cluster, Topic: o.Topic, Partitions: partitions,
		Retention: o.Keep + retentionMargin, MaxRecord: o.MaxWork + recordMargin, Logger: o.Logger,
	}, func(r tail.Record) { l.apply(r.Partition, string(r.Key), r.Time, r.Value) })}
}

func (g kafkaLog) run(ctx context.Context) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return g.table.Run(ctx) })
	if g.sync(ctx) == nil {
		g.checkTopic(ctx)
	}
	return tasks.Wait()
}

// checkTopic reports a topic that was made by hand, or for other settings, and would lose records.
func (g kafkaLog) checkTopic(ctx context.Context) {
	o := g.options
	if policy := g.table.Setting(ctx, "cleanup.policy"); policy != "" && policy != "delete" {
		o.Logger.Error("compaction would lose keys and jobs; set the topic's cleanup.policy to delete", "topic", o.Topic)
	}
	needed := (o.Keep + retentionMargin).Milliseconds()
	if kept, err := strconv.ParseInt(g.table.Setting(ctx, "retention.ms"), 10, 64); err == nil && kept >= 0 && kept < needed {
		o.Logger.Error("Kafka deletes keys and jobs sooner than jobs.keep; raise the topic's retention.ms", "topic", o.Topic, "needed", needed)
	}
}

func (g kafkaLog) append(ctx context.Context, slot string, value []byte) error {
	err := g.table.Append(ctx, []byte(slot), value)
	if errors.Is(err, table.ErrTooLarge) || errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge) {
		return errors.Join(ErrTooLarge, err)
	}
	return err
}

func (g kafkaLog) sync(ctx context.Context) error { return g.table.Sync(ctx) }

func (g kafkaLog) current() bool { return g.table.Status().Problem == "" }

// share commits no offsets: every replica has each job's history already, and
// jobs end in any order.
func (g kafkaLog) share(ctx context.Context, work func(context.Context, []int)) error {
	// Joining before the topic exists could create it with the broker's settings.
	if g.sync(ctx) == nil {
		o := g.options
		return group.Run(ctx, group.Options{Cluster: *o.Cluster, ID: o.Topic, Topic: o.Topic, Logger: o.Logger}, func(ctx context.Context, share group.Share) {
			if g.sync(ctx) == nil {
				work(ctx, share.Partitions)
			}
		})
	}
	return nil
}
