package tail

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/portico-bff/portico/internal/kafka/wire"
	"github.com/portico-bff/portico/internal/pause"
)

// fetcher reads all the partitions that one broker leads, over one connection.
// It drops a partition at its first error and carries on with the others, until
// a step replaces it at retryAt.
type fetcher struct {
	reader      *Reader
	addr        string
	assignments []assignment
	retryAt     atomic.Pointer[time.Time]
	// waiting is set once it has its starting offsets. It then reads nothing until proceed closes.
	waiting atomic.Bool
	proceed chan struct{}
	stop    func()

	// Its goroutine owns these until stop returns.
	active   map[wire.Partition]assignment
	failures int // in a row, its predecessors' included
	decoder  wire.Decoder
	chunks   []Chunk // read for the feed, and not yet sent
}

func (r *Reader) startFetcher(ctx context.Context, addr string, assignments []assignment, failures int) *fetcher {
	f := &fetcher{
		reader: r, addr: addr, assignments: assignments, failures: failures,
		proceed: make(chan struct{}), active: map[wire.Partition]assignment{},
	}
	for _, a := range assignments {
		f.active[a.Partition] = a
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	f.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() {
		if err := f.run(ctx); err != nil && ctx.Err() == nil {
			for _, a := range f.active {
				f.drop(a.partition, brokerError(addr, err))
			}
		}
	})
	return f
}

// drop stops reading p, and schedules the fetcher that will try it again.
func (f *fetcher) drop(p *partition, why error) {
	delete(f.active, p.Partition)
	f.reader.mu.Lock()
	p.fault = why
	f.reader.mu.Unlock()
	if f.retryAt.Load() == nil {
		f.failures++
		f.retryAt.Store(new(time.Now().Add(retries.After(f.failures))))
		f.reader.stepSoon()
	}
}

// positions returns where each active partition stands, grouped by topic.
func (f *fetcher) positions() (positions []wire.Position) {
	for _, a := range f.assignments {
		if _, active := f.active[a.Partition]; active {
			position := a.Position
			position.LeaderEpoch = a.leaderEpoch
			positions = append(positions, position)
		}
	}
	return positions
}

func (f *fetcher) run(ctx context.Context) error {
	r := f.reader
	conn, err := wire.Dial(ctx, r.opts.Cluster, f.addr, r.timeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	bounds, err := askBounds(conn, f.positions(), r.opts.FromStart)
	if err != nil {
		return err
	}
	for _, a := range f.active {
		if err := f.checkOffset(a, bounds); err != nil {
			f.drop(a.partition, fmt.Errorf("%s: %w", a.partition, err))
		} else {
			f.collect(a.partition, nil)
		}
	}
	f.waiting.Store(true)
	r.stepSoon()
	if !pause.Wait(ctx, f.proceed) {
		return nil
	}
	return f.read(ctx, conn)
}

func (f *fetcher) read(ctx context.Context, conn *wire.Conn) error {
	// No fetch waits until one has found the end, so the first proof comes at once.
	var wait time.Duration
	for f.send(ctx) && len(f.active) > 0 {
		f.waitOutThrottle(conn)
		// A full reply leaves out the last partitions asked for, so the first varies.
		positions := f.positions()
		first := rand.IntN(len(positions))
		positions = slices.Concat(positions[first:], positions[:first])

		sentAt := time.Now()
		fetched, err := conn.Fetch(positions, wait)
		if err != nil {
			return err
		}
		var advanced, behind bool
		for _, share := range fetched {
			a, active := f.active[share.Partition]
			if !active {
				continue
			}
			before := a.Next
			if err := f.handle(a.partition, share, sentAt); err != nil {
				f.drop(a.partition, fmt.Errorf("%s: %w", a.partition, err))
			}
			advanced = advanced || a.Next > before
			behind = behind || a.Next < share.Stable
		}
		if f.retryAt.Load() == nil {
			f.failures = 0
		}
		switch {
		case wait == 0 && (!behind || !advanced):
			wait = f.reader.interval
			f.reader.stepSoon()
		case !advanced && time.Since(sentAt) < wait/2:
			pause.For(ctx, wait/8) // an early reply with nothing in it must not start a spin
		}
	}
	return nil
}

// waitOutThrottle comes before a fetch's time is taken, so that its proof is no older than need be.
func (f *fetcher) waitOutThrottle(conn *wire.Conn) {
	if throttled := conn.Throttled(); throttled != nil {
		f.reader.mu.Lock()
		for _, a := range f.active {
			a.fault = throttled
		}
		f.reader.mu.Unlock()
		conn.WaitOutThrottle()
	}
}

// handle passes on one partition's records, then notes what they prove.
func (f *fetcher) handle(p *partition, share wire.Fetched, sentAt time.Time) error {
	r := f.reader
	if share.Err != nil {
		if errors.Is(share.Err, kafka.OffsetOutOfRange) {
			r.markGap(p, share.Err)
		}
		return share.Err
	}
	var records []Record
	emit := r.handler.Record
	if r.feed != nil {
		emit = func(record Record) { records = append(records, record) }
	}
	position, err := f.decoder.Read(share, p.Position, emit)

	r.mu.Lock()
	if position.Next > p.Next {
		r.advanced.Broadcast()
	}
	p.Next, p.ReadEpoch, p.stable, p.fault = position.Next, position.ReadEpoch, share.Stable, err
	p.observe(share.Watermark, sentAt, r.interval/4)
	r.mu.Unlock()
	f.collect(p, records)

	// Starting again from the oldest record would only meet the same batch.
	if err != nil && !r.opts.FromStart {
		r.markGap(p, err)
	}
	return err
}
