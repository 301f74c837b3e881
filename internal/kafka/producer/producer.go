// Package producer writes records to one Kafka topic with acks=all.
//
// It never waits to fill a batch. Each broker has one request in flight, and
// whatever arrives meanwhile shares the next, so a lone write takes one round
// trip and concurrent writes are batched.
package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	// requestTimeout gives up on a silent broker in time to try its successor.
	requestTimeout = 4 * time.Second
	// batchBytes is well under Kafka's default limit of 1 MiB.
	batchBytes     = 512 << 10
	recordOverhead = 32
)

var retries = pause.Backoff{First: 4 * time.Millisecond, Longest: 150 * time.Millisecond}

// ErrClosed is returned by a Write that began after Close, or that Close cut short.
var ErrClosed = errors.New("the producer is closed")

// Record is one record to write. A nil Value is a tombstone.
type Record struct{ Key, Value []byte }

func (r Record) size() int { return len(r.Key) + len(r.Value) + recordOverhead }

// Position is where a record was written.
type Position struct {
	Partition int
	Offset    int64
}

// Producer writes to one topic. It is safe for concurrent use.
type Producer struct {
	topic  string
	router *router
	open   context.Context // ends at Close
	close  context.CancelFunc

	mu      sync.Mutex
	waiting map[int32][]*parcel // by broker; a key is present while that broker's sender runs
	senders sync.WaitGroup
}

// Options says where to write.
type Options struct {
	Cluster cluster.Options
	Topic   string
	// AutoCreate lets a cluster that creates topics on demand do so, with its default settings.
	AutoCreate bool
}

// New returns a producer that connects at its first Write.
func New(o Options) *Producer {
	open, cancel := context.WithCancel(context.Background())
	return &Producer{topic: o.Topic, router: newRouter(o), open: open, close: cancel, waiting: map[int32][]*parcel{}}
}

// Bound gives ctx a deadline ten seconds away if it has none, so that an outage
// ends in an error.
func Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, 10*time.Second)
}

// Write returns once every in-sync replica has the records. They are partitioned
// by key as Java's client does it, and those with one key keep their order.
//
// It retries until ctx ends, or for ten seconds if ctx has no deadline. A retry may
// write a record twice, and after an error any of them may have been written.
// The caller must not change the records' bytes afterwards.
func (p *Producer) Write(ctx context.Context, records ...Record) ([]Position, error) {
	ctx, cancel := Bound(ctx)
	defer cancel()
	positions := make([]Position, len(records))
	for next := 0; next < len(records); {
		var batch []*entry
		for size := 0; next < len(records); next++ {
			if size += records[next].size(); size > batchBytes && len(batch) > 0 {
				break
			}
			batch = append(batch, &entry{Record: records[next], position: &positions[next]})
		}
		if err := p.writeBatch(ctx, batch); err != nil {
			return nil, fmt.Errorf("write to Kafka topic %q: %w", p.topic, err)
		}
	}
	return positions, nil
}

func (p *Producer) writeBatch(ctx context.Context, entries []*entry) error {
	return retries.Retry(ctx, func() (again bool, err error) {
		if entries, err = p.attempt(ctx, entries); err != nil && p.open.Err() != nil {
			return false, ErrClosed
		}
		return !isPermanent(err), err
	})
}

// attempt sends entries to their leaders once, and returns those that failed.
func (p *Producer) attempt(ctx context.Context, entries []*entry) (failed []*entry, err error) {
	if p.open.Err() != nil {
		return entries, ErrClosed
	}
	routes, err := p.router.routes(ctx)
	if err != nil {
		if ctx.Err() == nil {
			p.router.reconnect()
		}
		return entries, err
	}
	parcels := make(map[int32]*parcel, 1)
	for _, e := range entries {
		e.position.Partition = routes.partitionOf(e.Key)
		leader := routes.leaders[e.position.Partition]
		if parcels[leader] == nil {
			parcels[leader] = &parcel{abandoned: ctx.Done(), done: make(chan struct{})}
		}
		parcels[leader].add(e)
	}
	if err := p.enqueue(parcels); err != nil {
		return entries, err
	}
	for _, sent := range parcels {
		select {
		case <-sent.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	for _, e := range entries {
		if e.err != nil {
			failed, err = append(failed, e), e.err
		}
	}
	return failed, err
}

// Close fails the writes in progress and releases the connections.
func (p *Producer) Close() {
	p.mu.Lock()
	p.close()
	p.mu.Unlock()
	p.senders.Wait()
	p.router.close()
}

// isPermanent reports a refusal that a retry would meet again.
func isPermanent(err error) bool {
	switch code, _ := errors.AsType[kafka.Error](err); code {
	case kafka.MessageSizeTooLarge, kafka.RecordListTooLarge, kafka.InvalidRecord, kafka.InvalidTopic,
		kafka.TopicAuthorizationFailed, kafka.ClusterAuthorizationFailed,
		kafka.SASLAuthenticationFailed, kafka.UnsupportedSASLMechanism:
		return true
	}
	return false
}
