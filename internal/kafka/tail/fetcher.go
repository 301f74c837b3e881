package tail

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/portico-bff/portico/internal/kafka/wire"
)

// fetcher reads all the partitions that one broker leads, over one connection.
// It ends at its first error, and the next step replaces it.
type fetcher struct {
	reader      *Reader
	node        int32
	addr        string
	assignments []assignment
	placedAny   bool // connect learnt a starting offset
	conn        *wire.Conn
	decoder     wire.Decoder
	chunks      []Chunk // read for the feed, and not yet sent

	quit, done chan struct{}
	err        error // set before done closes
}

func (f *fetcher) start() {
	f.quit, f.done = make(chan struct{}), make(chan struct{})
	go func() {
		f.err = f.run()
		close(f.done)
		if !errors.Is(f.err, net.ErrClosed) {
			f.reader.nudge()
		}
	}()
}

func (f *fetcher) ended() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// stop waits for the fetcher to end, and returns its error unless stop caused it.
func (f *fetcher) stop() error {
	close(f.quit)
	f.conn.Close()
	<-f.done
	if errors.Is(f.err, net.ErrClosed) {
		return nil
	}
	return f.err
}

func (f *fetcher) positions() []wire.Position {
	positions := make([]wire.Position, len(f.assignments))
	for i, d := range f.assignments {
		positions[i] = d.Position
		positions[i].LeaderEpoch = d.leaderEpoch
	}
	return positions
}

func (f *fetcher) run() error {
	partitions := make(map[wire.Partition]*partition, len(f.assignments))
	for _, d := range f.assignments {
		partitions[d.Partition] = d.partition
		f.collect(d.partition, nil)
	}
	if !f.send() {
		return nil
	}
	// No fetch waits until one has found the end, so the first proof comes at once.
	var wait time.Duration
	for {
		// A full reply leaves out the last partitions asked for, so the first varies.
		positions := f.positions()
		first := rand.IntN(len(positions))
		positions = slices.Concat(positions[first:], positions[:first])

		sentAt := time.Now()
		fetched, err := f.conn.Fetch(positions, wait)
		if err != nil {
			return brokerError(f.addr, err)
		}
		var failure error
		var advanced, behind bool
		for _, share := range fetched {
			p := partitions[share.Partition]
			if p == nil || !p.placed {
				continue
			}
			before := p.Next
			if err := f.handle(p, share, sentAt); err != nil {
				failure = cmp.Or(failure, fmt.Errorf("%s: %w", p, err))
			}
			advanced = advanced || p.Next > before
			behind = behind || p.Next < share.Stable
		}
		switch {
		case !f.send(), failure != nil:
			return failure
		case wait == 0 && (!behind || !advanced):
			wait = f.reader.pace
			f.reader.nudge()
		case !advanced && time.Since(sentAt) < wait/2:
			// An early reply with nothing in it, as under a quota, must not start a spin.
			select {
			case <-f.quit:
			case <-time.After(wait / 8):
			}
		}
	}
}

// handle passes on one partition's records, then notes what they prove.
func (f *fetcher) handle(p *partition, share wire.Fetched, sentAt time.Time) error {
	r := f.reader
	if share.Err != nil {
		if errors.Is(share.Err, kafka.OffsetOutOfRange) {
			r.lose(p, share.Err)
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
		r.announce()
	}
	p.Next, p.ReadEpoch, p.stable = position.Next, position.ReadEpoch, share.Stable
	p.observe(share.Watermark, sentAt, r.pace/4)
	r.mu.Unlock()
	f.collect(p, records)

	// Starting again from the oldest record would only meet the same batch.
	if err != nil && !r.opts.FromStart {
		r.lose(p, err)
	}
	return err
}
