// Package tail is the one Kafka reader. A Reader follows every partition of some
// topics and proves how far it has read. A Topic starts Readers from places that
// its caller keeps, and finds where a topic ends.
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
	"fmt"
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

// Handler receives what a Reader learns. Restart and Confirm come from one
// goroutine, and may run beside Record.
type Handler interface {
	// Record is called in order within a partition; partitions may be concurrent.
	Record(Record)
	// Restart says that starting offsets were just learnt, at start-up or after
	// a gap: records before now may be missed. Partitions that had no gap carry
	// on from where they were.
	Restart()
	// Confirm says that every record acknowledged between the last Restart and
	// asOf has been through Record. Each asOf is later than the one before.
	Confirm(asOf time.Time)
}

// Options configures a Reader.
type Options struct {
	Cluster cluster.Options
	Topics  []string
	// FromStart begins each partition at its oldest record, not at its end, at
	// start-up and after a gap. A partition added later is always read whole.
	FromStart bool
	// MaxLag is how old a proof may get. A healthy Reader renews its proof
	// several times in that span. Zero: two seconds.
	MaxLag time.Duration
	// Logger is nil for slog.Default.
	Logger *slog.Logger
}

// Status is a Reader's state at one moment.
type Status struct {
	// Problem says, in an operator's words, why there is no proof younger than
	// MaxLag. It is empty if there is one.
	Problem string
	// ConfirmedAt is the last time given to Confirm; zero after a gap.
	ConfirmedAt time.Time
	Partitions  int
	// Lag counts the offsets known to be unread.
	Lag int64
	// Gaps counts the times that records were lost before they were read.
	Gaps uint64
}

// Reader follows topics. Every Reader sees every record: there is no consumer
// group, and nothing is written to Kafka.
type Reader struct {
	opts    Options
	handler Handler
	// feed is set by Topic.Follow, and gets the records in the handler's place.
	feed *feed
	// pace is how long a fetch waits and how often a proof is checked. An idle
	// proof is at most three paces old.
	pace time.Duration
	// timeout is how long a broker may be silent before its connection is replaced.
	timeout time.Duration
	wake    chan struct{}

	// Run's goroutine alone uses these.
	directory  directory
	fetchers   map[int32]*fetcher
	restartDue bool
	warnedAt   time.Time

	mu        sync.Mutex
	topics    map[string]*topicState
	confirmed time.Time
	trouble   error
	gaps      uint64
	advanced  chan struct{} // closed on progress; nil while nobody waits
}

// New returns a Reader that does nothing until Run.
func New(o Options, h Handler) *Reader {
	o.MaxLag = cmp.Or(o.MaxLag, defaultMaxLag)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Topics = slices.Compact(slices.Sorted(slices.Values(o.Topics)))
	r := &Reader{
		opts: o, handler: h,
		pace:       min(max(o.MaxLag/8, 5*time.Millisecond), 500*time.Millisecond),
		timeout:    min(max(o.MaxLag*3/2, time.Second), 10*time.Second),
		wake:       make(chan struct{}, 1),
		fetchers:   map[int32]*fetcher{},
		topics:     map[string]*topicState{},
		restartDue: true,
	}
	r.directory = directory{cluster: o.Cluster, timeout: r.timeout}
	return r
}

// Run reads until ctx ends, then returns nil. It outlasts every fault, and
// fails only for Options with no broker or no topic. Call it once.
func (r *Reader) Run(ctx context.Context) error {
	if len(r.opts.Cluster.Brokers) == 0 || len(r.opts.Topics) == 0 {
		return errors.New("reading Kafka needs at least one broker and one topic")
	}
	defer r.directory.hangUp()
	defer r.stopFetchers()

	for failures := 0; ; {
		err := r.step(ctx)
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		caughtUp := r.report(err)
		delay, wake := r.pace, r.wake
		if err != nil {
			failures++
			delay, wake = retries.After(failures), nil
			if !caughtUp {
				r.directory.hangUp() // its broker may be the one that is out of date
			}
		} else if caughtUp {
			failures = 0
		}
		pause.Until(ctx, wake, delay)
	}
}

// step checks the fetchers' proof against the cluster, then brings the fetchers up to date.
//
// The order matters. The proof is taken first and the partition list after it,
// so that a partition added, or a topic replaced, before the proof's time cannot
// be missing from the list.
func (r *Reader) step(ctx context.Context) error {
	proof := r.proof()
	metadata, err := r.directory.lookUp(ctx, r.opts.Topics)
	if err != nil {
		return err
	}
	same, err := r.adopt(metadata)
	if same {
		r.confirm(proof)
	}
	return cmp.Or(err, r.assign(ctx, metadata))
}

// proof returns the time up to which every known partition has been read.
func (r *Reader) proof() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.restartDue {
		return time.Time{}
	}
	oldest := time.Now()
	for p := range r.partitions {
		if p.provenAt.Before(oldest) {
			oldest = p.provenAt
		}
	}
	return oldest
}

func (r *Reader) confirm(asOf time.Time) {
	if !asOf.After(r.confirmed) {
		return
	}
	r.handler.Confirm(asOf)
	r.mu.Lock()
	r.confirmed = asOf
	r.announce()
	r.mu.Unlock()
}

// report keeps a step's outcome for Status, and logs losing and regaining the proof.
func (r *Reader) report(err error) (caughtUp bool) {
	r.mu.Lock()
	r.trouble = err
	// A feed is behind whenever its receiver is slow, which is no fault of Kafka's.
	expected := err == nil && (r.confirmed.IsZero() || r.feed != nil)
	r.mu.Unlock()

	problem := r.Status().Problem
	switch {
	case problem == "" && !r.warnedAt.IsZero():
		r.warnedAt = time.Time{}
		r.opts.Logger.Info("caught up with Kafka", "topics", r.opts.Topics)
	case problem != "" && !expected && time.Since(r.warnedAt) > remindEvery:
		r.warnedAt = time.Now()
		r.opts.Logger.Warn("not caught up with Kafka", "topics", r.opts.Topics, "problem", problem)
	}
	return problem == ""
}

// nudge brings the next step forward.
func (r *Reader) nudge() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Status may be called at any time, from any goroutine.
func (r *Reader) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Status{ConfirmedAt: r.confirmed, Gaps: r.gaps}
	var blocked *partition
	for p := range r.partitions {
		s.Partitions++
		s.Lag += max(p.watermark-p.Next, 0)
		if p.Next >= p.stable && p.stable < p.watermark {
			blocked = p
		}
	}
	// The monotonic clock stands still while a machine is suspended.
	age := max(time.Since(r.confirmed), time.Since(r.confirmed.Round(0)))
	switch {
	case age < r.opts.MaxLag:
	case r.trouble != nil:
		s.Problem = r.trouble.Error()
	case blocked != nil:
		s.Problem = fmt.Sprintf("%s is held back by a producer's open transaction", blocked)
	case s.Lag > 0:
		s.Problem = fmt.Sprintf("catching up with Kafka: %d records behind", s.Lag)
	default:
		s.Problem = "waiting for Kafka to reply"
	}
	return s
}
