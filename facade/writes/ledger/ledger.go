// Package ledger is the shared memory of keyed writes and jobs: one Kafka topic
// that every replica reads whole, or, without Kafka, the process alone.
//
// All records about a key go to one slot, and so to one partition. What a record
// does depends only on those before it, so replicas agree on who came first.
package ledger

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	sweepEvery = 10 * time.Second
	// linger keeps an expired claim in its slot, so that a rival written a moment
	// later, and so expiring later, still loses when the topic is read again.
	linger = time.Minute
	// shares limits one caller to that fraction of the memory: a quarter.
	shares = 4
)

// Reasons why a claim is refused before it is written.
var (
	ErrFull      = errors.New("the ledger is full")
	ErrShareFull = errors.New("the caller's share of the ledger is full")
	ErrBehind    = errors.New("the ledger is not caught up with Kafka")
	ErrTooLarge  = errors.New("the record is larger than the topic takes")
)

// Options describe a ledger.
type Options struct {
	// Cluster is nil to keep everything in this process.
	Cluster *cluster.Options
	Topic   string
	// Keep is the longest that a claim lasts, and MaxWork the most bytes of work that one holds.
	Keep    time.Duration
	MaxWork int
	// Memory is the cost in bytes at which new claims are refused.
	Memory int64
	// Evict hears of each change since shortly before New, before the record that names it takes effect.
	Evict  func(Change)
	Logger *slog.Logger
}

// log is where records are put in order.
type log interface {
	// run does whatever keeps the log up to date, until ctx ends.
	run(context.Context) error
	// append returns once the record has been applied here.
	append(ctx context.Context, slot string, value []byte) error
	sync(context.Context) error
	// current reports whether the log was caught up a moment ago.
	current() bool
	// share calls work with each set of partitions that this replica is given.
	share(ctx context.Context, work func(context.Context, []int)) error
}

// Usage is what a ledger holds.
type Usage struct {
	Entries int
	Bytes   int64
	// Running counts the jobs that have not ended, and Undelivered the callbacks due.
	Running, Undelivered int
	// Abandoned counts the jobs and callbacks that expired before they were done.
	Abandoned int
}

// Ledger is safe for concurrent use.
type Ledger struct {
	options  Options
	log      log
	complain rate.Sometimes
	// opened precedes every copy that this replica holds.
	opened time.Time

	mu    sync.Mutex
	slots map[string]*Entry
	// busy holds the entries with a job or a callback to see to.
	busy map[*Entry]struct{}
	// used and byShare include the claims on their way.
	used      int64
	byShare   map[string]int64
	abandoned int
	// arrived is told of each new entry with jobs, unless it is nil.
	arrived func(*Entry)
}

// New returns a ledger that does nothing until Run.
func New(o Options) *Ledger {
	l := &Ledger{
		options: o, opened: time.Now(), complain: rate.Sometimes{First: 3, Interval: time.Minute},
		slots: map[string]*Entry{}, busy: map[*Entry]struct{}{}, byShare: map[string]int64{},
	}
	l.log = localLog{l}
	if o.Cluster != nil {
		l.log = newKafkaLog(l)
	}
	return l
}

// Run creates and follows the topic, and drops what expires, until ctx ends.
func (l *Ledger) Run(ctx context.Context) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return l.log.run(ctx) })
	for pause.For(ctx, sweepEvery) {
		l.sweep()
	}
	return tasks.Wait()
}

// Get returns the entry in a slot as far as this replica has read, or nil.
func (l *Ledger) Get(slot string) *Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.slots[slot]; e != nil && !e.Expired() {
		return e
	}
	return nil
}

// Sync returns once this replica has read all that was written before the call.
func (l *Ledger) Sync(ctx context.Context) error { return l.log.sync(ctx) }

// Append writes a record and returns once it has been applied here, which may
// be to no effect. After an error it may still appear.
func (l *Ledger) Append(ctx context.Context, slot string, r Record) error {
	return l.log.append(ctx, slot, r.encode())
}

// Claim bids for a slot and returns the entry that then holds it: the bid's own
// if it came first, and nil if a rival has come and gone. After an error other
// than this package's own, the bid may still appear.
func (l *Ledger) Claim(ctx context.Context, slot string, r Record) (*Entry, error) {
	// Catch up first. Writing the bid and reading up to it would also show who won, but
	// a replica that is far behind would leave a bid that outlives the claim it lost to.
	if !l.log.current() {
		if err := l.Sync(ctx); err != nil {
			return nil, errors.Join(ErrBehind, err)
		}
	}
	if e := l.Get(slot); e != nil {
		return e, nil
	}
	r.Kind = Claim
	cost := claimCost(r)
	if err := l.reserve(r.Share, cost); err != nil {
		return nil, err
	}
	err := l.Append(ctx, slot, r)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.charge(r.Share, -cost)
	return l.slots[slot], err
}

func (l *Ledger) reserve(share string, cost int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.used+cost > l.options.Memory:
		return ErrFull
	case share != "" && l.byShare[share] > l.options.Memory/shares:
		return ErrShareFull
	}
	l.charge(share, cost)
	return nil
}

func (l *Ledger) charge(share string, cost int64) {
	l.used += cost
	if l.byShare[share] += cost; l.byShare[share] == 0 {
		delete(l.byShare, share)
	}
}

// apply takes the next record of a partition.
func (l *Ledger) apply(partition int, slot string, written time.Time, value []byte) {
	r, err := decode(value)
	if err != nil {
		l.complain.Do(func() { l.options.Logger.Error("a record cannot be read", "topic", l.options.Topic, "error", err) })
		// It may be a claim, so its slot must not look free.
		r = Record{Kind: Claim, At: At(written), Expires: At(written.Add(l.options.Keep))}
	}
	// Evict however late the record is written or read: the write's notification may have been lost.
	if written.After(l.opened.Add(-linger)) {
		for _, change := range r.Changes {
			l.options.Evict(change)
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.slots[slot]
	switch {
	case errors.Is(err, errNewer):
		// It may end an attempt or a job, so going on from the records before it could send a step twice.
		if e != nil {
			r.Expires = max(r.Expires, e.Expires)
			l.remove(e)
		}
		l.admit(partition, slot, r)
		l.slots[slot].Newer = true
	case r.Kind == Claim:
		if (e == nil || e.Expires <= r.At) && time.Since(r.Expires.Time()) < linger {
			l.drop(e)
			l.admit(partition, slot, r)
		}
	case e == nil || e.Claim != r.Claim:
	case r.Kind == Release && e.Jobs == 0 && e.answer == nil:
		l.drop(e)
	default:
		cost := int64(e.follow(r))
		e.cost += cost
		l.charge(e.share, cost)
		if !e.busy() {
			e.endWork()
			delete(l.busy, e)
		}
	}
}

func (l *Ledger) admit(partition int, slot string, r Record) {
	e := &Entry{
		Slot: slot, Claim: r.Claim, Partition: partition, At: r.At, Until: r.Until, Expires: r.Expires, Jobs: r.Jobs, Head: r.Head,
		ledger: l, share: r.Share, cost: claimCost(r), jobs: make([]Job, r.Jobs), running: r.Jobs,
	}
	l.slots[slot] = e
	l.charge(e.share, e.cost)
	if e.Jobs == 0 {
		return
	}
	for i := range e.jobs {
		e.jobs[i].Undelivered = r.Callback
	}
	e.work, l.busy[e] = r.Sealed, struct{}{}
	if l.arrived != nil {
		l.arrived(e)
	}
}

func (l *Ledger) drop(e *Entry) {
	if e == nil {
		return
	}
	if e.busy() {
		l.abandoned += e.running + e.undelivered
		l.options.Logger.Error("jobs expired before they were done", "unfinished", e.running, "undelivered_callbacks", e.undelivered)
	}
	l.remove(e)
}

func (l *Ledger) remove(e *Entry) {
	e.endWork()
	e.wake()
	l.charge(e.share, -e.cost)
	delete(l.slots, e.Slot)
	delete(l.busy, e)
}

func (l *Ledger) sweep() {
	horizon := At(time.Now().Add(-linger))
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.slots {
		if e.Expires <= horizon {
			l.drop(e)
		}
	}
}

// Work takes this replica's share of the jobs until ctx ends. It calls start for
// each entry that has something to do, with a context that ends when the entry
// passes to another replica, is done or leaves its slot. start must not block or call the ledger.
func (l *Ledger) Work(ctx context.Context, start func(context.Context, *Entry)) error {
	return l.log.share(ctx, func(ctx context.Context, partitions []int) {
		l.watch(func(e *Entry) {
			if slices.Contains(partitions, e.Partition) {
				held, stop := context.WithCancel(ctx)
				e.stopWork = stop
				start(held, e)
			}
		})
		<-ctx.Done()
		l.watch(nil)
	})
}

// watch tells arrived of every busy entry, now and later.
func (l *Ledger) watch(arrived func(*Entry)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.arrived = arrived; arrived != nil {
		for e := range l.busy {
			arrived(e)
		}
	}
}

// Usage returns what the ledger holds now.
func (l *Ledger) Usage() Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	u := Usage{Entries: len(l.slots), Bytes: l.used, Abandoned: l.abandoned}
	for e := range l.busy {
		u.Running, u.Undelivered = u.Running+e.running, u.Undelivered+e.undelivered
	}
	return u
}

// localLog is the log of a façade without Kafka. The ledger's lock orders it.
type localLog struct{ ledger *Ledger }

func (localLog) run(context.Context) error { return nil }

func (g localLog) append(_ context.Context, slot string, value []byte) error {
	g.ledger.apply(0, slot, time.Now(), value)
	return nil
}

func (localLog) sync(context.Context) error { return nil }

func (localLog) current() bool { return true }

func (localLog) share(ctx context.Context, work func(context.Context, []int)) error {
	work(ctx, []int{0})
	return nil
}
