// Package tail is the one Kafka reader. A Reader follows every partition of some
// topics and proves how far it has read. A Topic starts Readers from places that
// its caller keeps, and finds where a topic ends.
//
// A proof is a time before which every acknowledged record has been handled. A gap
// is a stretch of records that Kafka dropped before they were read. A watermark is
// the offset after the last record that a partition's leader can have acknowledged.
//
// Run's goroutine owns the list of partitions and starts one fetcher for each
// leader. A partition's position belongs to its fetcher while that runs, and to
// Run's goroutine otherwise. Whoever owns a field that Status or WaitFor reads
// changes it under Reader.mu. The Handler is never called with the lock held.
package tail

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/kafka/wire"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	defaultMaxLag = 2 * time.Second
	remindEvery   = 30 * time.Second
)

var retries = pause.Backoff{First: 15 * time.Millisecond, Longest: 800 * time.Millisecond}

// Record is a committed Kafka record, which its receiver may keep.
type Record = wire.Record

// Header is one of a record's headers.
type Header = wire.Header

// Handler receives what a Reader learns. Restart and Confirm come from one
// goroutine, and may run beside Record. A topic that does not exist gets neither:
// its name may be misspelt, so its silence proves nothing.
type Handler interface {
	// Record is called in order within a partition; partitions may be concurrent.
	Record(Record)
	// Restart says that a topic's starting offsets were just learnt, at start-up
	// or after a gap: records before now may be missed. Partitions that had no gap
	// carry on from where they were.
	Restart(topic string)
	// Confirm says that every record of a topic acknowledged between its last
	// Restart and asOf has been through Record. Each asOf is later than its last.
	Confirm(topic string, asOf time.Time)
}

// Options configures a Reader.
type Options struct {
	Cluster cluster.Options
	Topics  []string
	// FromStart begins each partition at its oldest record, not at its end, at
	// start-up and after a gap. A topic or partition that appears later is always read whole.
	FromStart bool
	// MaxLag is how old a proof may get. A healthy Reader renews its proof
	// several times in that span. Zero: two seconds.
	MaxLag time.Duration
	// Logger is nil for slog.Default.
	Logger *slog.Logger
}

// Reader follows topics. Every Reader sees every record: there is no consumer
// group, and nothing is written to Kafka.
type Reader struct {
	opts    Options
	handler Handler
	// feed is set by Topic.Follow, and gets the records in place of the handler.
	feed *feed
	// interval is how long a fetch waits and how often a proof is checked. An idle
	// proof is at most three intervals old.
	interval time.Duration
	// timeout is how long a broker may be silent before its connection is replaced.
	timeout time.Duration
	wake    chan struct{}

	// topics is sorted by name, and the slice never changes.
	topics []*topicState

	// Run's goroutine alone uses these.
	metadataClient metadataClient
	fetchers       map[int32]*fetcher

	mu sync.Mutex
	// fault is what went wrong with the last request for metadata.
	fault    error
	gaps     uint64
	advanced sync.Cond // wakes waitUntil at each new offset or proof
}

// New returns a Reader that does nothing until Run.
func New(o Options, h Handler) *Reader {
	o.MaxLag = cmp.Or(o.MaxLag, defaultMaxLag)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Topics = slices.Compact(slices.Sorted(slices.Values(o.Topics)))
	r := &Reader{
		opts: o, handler: h,
		interval: min(max(o.MaxLag/8, 5*time.Millisecond), 500*time.Millisecond),
		timeout:  min(max(o.MaxLag*3/2, time.Second), 10*time.Second),
		wake:     make(chan struct{}, 1),
		fetchers: map[int32]*fetcher{},
	}
	for _, name := range o.Topics {
		r.topics = append(r.topics, &topicState{name: name, restartDue: true})
	}
	r.advanced.L = &r.mu
	r.metadataClient = metadataClient{cluster: o.Cluster, timeout: r.timeout}
	return r
}

// Run reads until ctx ends, then returns nil. It outlasts every fault, and
// fails only for Options with no broker or no topic. Call it once.
func (r *Reader) Run(ctx context.Context) error {
	if len(r.opts.Cluster.Brokers) == 0 || len(r.opts.Topics) == 0 {
		return errors.New("reading Kafka needs at least one broker and one topic")
	}
	defer r.metadataClient.hangUp()
	defer r.stopFetchers()

	for failures := 0; ctx.Err() == nil; {
		delay, wake, err := r.interval, r.wake, r.step(ctx)
		if failures++; err != nil {
			delay, wake = retries.After(failures), nil
		} else {
			failures, delay = 0, min(delay, r.untilRetry())
		}
		if ctx.Err() == nil {
			r.report(err)
		}
		pause.Until(ctx, wake, delay)
	}
	return nil
}

// step checks the fetchers' proofs against the cluster, then brings the fetchers
// up to date. It waits for no leader, so one that is stuck holds up only its own
// topics. It fails if no broker gives metadata.
//
// The order matters. The proofs are taken first and the partition lists after
// them, so that a partition added, or a topic replaced, before a proof's time
// cannot be missing from its list.
func (r *Reader) step(ctx context.Context) error {
	r.metadataClient.waitOutThrottle()
	proofs := r.proofs()
	metadata, err := r.metadataClient.lookUp(ctx, r.opts.Topics)
	if err != nil {
		return err
	}
	for i, t := range r.topics {
		if r.updatePartitions(t, metadata) && proofs[i].After(t.confirmed) {
			r.handler.Confirm(t.name, proofs[i])
			r.mu.Lock()
			t.confirmed = proofs[i]
			r.advanced.Broadcast()
			r.mu.Unlock()
		}
	}
	r.assign(ctx, metadata)
	return nil
}

// proofs returns, for each topic, the time up to which its known partitions have been read.
func (r *Reader) proofs() []time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	proofs := make([]time.Time, len(r.topics))
	for i, t := range r.topics {
		if t.restartDue {
			continue
		}
		proofs[i] = time.Now()
		for p := range r.partitions(t) {
			if p.provenAt.Before(proofs[i]) {
				proofs[i] = p.provenAt
			}
		}
	}
	return proofs
}

// stepSoon brings the next step forward.
func (r *Reader) stepSoon() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}
