// Package group shares a topic's partitions between replicas, through a Kafka
// consumer group, and keeps their progress there. It reads no records.
package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/portico-bff/portico/bus/cluster"
)

const (
	// sessionTimeout is how long a killed replica keeps its partitions. It is
	// the least that Kafka accepts by default.
	sessionTimeout = 6 * time.Second
	heartbeat      = 500 * time.Millisecond
	rejoinPause    = 250 * time.Millisecond
	requestTimeout = 4 * time.Second
	// leaveGrace is how long a stopping member may take to say goodbye.
	leaveGrace  = time.Second
	remindEvery = 30 * time.Second
)

// Options names a group and its topic.
type Options struct {
	Cluster cluster.Options
	ID      string
	Topic   string
	// Logger is nil for slog's default.
	Logger *slog.Logger
}

// Share is the partitions that one member holds until the next rebalance.
type Share struct {
	Partitions []int

	opts       Options
	generation *kafka.Generation
}

// Run is a member of the group until ctx ends, through any outage. It calls work
// with each share that is not empty, one call at a time. work's context ends when
// the share does, and the group waits for work to return before it moves on.
//
// The topic must exist: joining would create it on a cluster that allows that.
// A frozen replica can outlive its share, so work must be safe to do twice.
func Run(ctx context.Context, o Options, work func(context.Context, Share)) error {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	connected, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID: o.ID, Brokers: o.Cluster.Brokers, Topics: []string{o.Topic}, Dialer: dialerUntil(connected, o.Cluster),
		SessionTimeout: sessionTimeout, RebalanceTimeout: sessionTimeout, HeartbeatInterval: heartbeat,
		JoinGroupBackoff: rejoinPause, Timeout: requestTimeout, WatchPartitionChanges: true,
	})
	if err != nil {
		return fmt.Errorf("consumer group %q: %w", o.ID, err)
	}
	defer func() {
		defer time.AfterFunc(leaveGrace, hangUp).Stop()
		_ = group.Close() // always nil
	}()
	for warnAt := time.Now().Add(sessionTimeout); ctx.Err() == nil; {
		generation, err := group.Next(ctx)
		switch {
		case err == nil:
			hold(ctx, o, generation, work)
			warnAt = time.Now().Add(sessionTimeout)
		case ctx.Err() == nil && time.Now().After(warnAt):
			warnAt = time.Now().Add(remindEvery)
			o.Logger.Warn("cannot join a consumer group; still trying", "group", o.ID, "error", err)
		}
	}
	return nil
}

func hold(ctx context.Context, o Options, generation *kafka.Generation, work func(context.Context, Share)) {
	share := Share{opts: o, generation: generation}
	for _, assigned := range generation.Assignments[o.Topic] {
		share.Partitions = append(share.Partitions, assigned.ID)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	finished := make(chan struct{})
	generation.Start(func(held context.Context) {
		defer close(finished)
		defer context.AfterFunc(held, cancel)()
		if len(share.Partitions) > 0 {
			work(ctx, share)
		}
		<-ctx.Done()
	})
	<-finished
}

// dialerUntil returns a dialer whose connections close when ctx ends, since
// kafka-go has no other way to interrupt a join.
func dialerUntil(ctx context.Context, c cluster.Options) *kafka.Dialer {
	dialer := c.Dialer()
	dialer.DialFunc = func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: dialer.Timeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
	}
	return dialer
}

type watchedConn struct {
	net.Conn
	unwatch func() bool
}

func (c watchedConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}

// Progress is how far a group has got in one partition.
type Progress struct {
	// Next is the first offset not yet dealt with.
	Next int64
	// Note is a few bytes of the group's own, stored with the offset.
	Note string
}

// Ledger reads and writes the progress of any group. It is safe for concurrent use.
type Ledger struct {
	client    kafka.Client
	transport *kafka.Transport
}

// NewLedger returns a Ledger that connects when first used. Its owner calls Close.
func NewLedger(c cluster.Options) *Ledger {
	transport := c.Transport()
	transport.MetadataTopics = []string{} // it needs only the brokers
	return &Ledger{client: kafka.Client{Addr: kafka.TCP(c.Brokers...), Transport: transport, Timeout: requestTimeout}, transport: transport}
}

// Read returns a group's progress in those of the partitions where it has any.
func (l *Ledger) Read(ctx context.Context, id, topic string, partitions []int) (map[int]Progress, error) {
	response, err := l.client.OffsetFetch(ctx, &kafka.OffsetFetchRequest{GroupID: id, Topics: map[string][]int{topic: partitions}})
	progress := map[int]Progress{}
	if err == nil {
		err = response.Error
		for _, p := range response.Topics[topic] {
			if err = cmp.Or(err, p.Error); p.CommittedOffset >= 0 {
				progress[p.Partition] = Progress{Next: p.CommittedOffset, Note: p.Metadata}
			}
		}
	}
	if err != nil && !errors.Is(err, kafka.GroupIdNotFound) {
		return nil, fmt.Errorf("read the offsets of group %q: %w", id, err)
	}
	return progress, nil
}

// Commit stores progress. Kafka refuses it once the share has passed to another member.
func (l *Ledger) Commit(ctx context.Context, s Share, progress map[int]Progress) error {
	var commits []kafka.OffsetCommit
	for partition, p := range progress {
		commits = append(commits, kafka.OffsetCommit{Partition: partition, Offset: p.Next, Metadata: p.Note})
	}
	response, err := l.client.OffsetCommit(ctx, &kafka.OffsetCommitRequest{
		GroupID: s.opts.ID, GenerationID: int(s.generation.ID), MemberID: s.generation.MemberID,
		Topics: map[string][]kafka.OffsetCommit{s.opts.Topic: commits},
	})
	if err == nil {
		for _, p := range response.Topics[s.opts.Topic] {
			err = cmp.Or(err, p.Error)
		}
	}
	if err != nil {
		return fmt.Errorf("commit the offsets of group %q: %w", s.opts.ID, err)
	}
	return nil
}

// Close releases the connections.
func (l *Ledger) Close() { l.transport.CloseIdleConnections() }
