// Package group shares a topic's partitions between replicas, through a Kafka
// consumer group, and keeps their progress there. It reads no records.
package group

import (
	"cmp"
	"context"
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
