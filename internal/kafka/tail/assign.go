package tail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/internal/kafka/wire"
)

// assignment is a partition under one leadership.
type assignment struct {
	*partition
	leaderEpoch int32
}

// assign leaves one fetcher running for each leader in metadata, and calls
// Restart once every partition that needed a starting offset has one.
func (r *Reader) assign(ctx context.Context, metadata wire.Metadata) error {
	wanted, failure := r.assignments(metadata)

	// All stop before any starts, so that no partition has two fetchers.
	for node, f := range r.fetchers {
		if f.ended() || f.addr != metadata.Brokers[node] || !slices.Equal(f.assignments, wanted[node]) {
			failure = cmp.Or(failure, f.stop())
			delete(r.fetchers, node)
		}
	}

	var starting []*fetcher
	var connecting errgroup.Group
	for node, assignments := range wanted {
		if r.fetchers[node] == nil {
			f := &fetcher{reader: r, node: node, addr: metadata.Brokers[node], assignments: assignments}
			starting = append(starting, f)
			connecting.Go(func() error { return f.connect(ctx) })
		}
	}
	failure = cmp.Or(connecting.Wait(), failure)

	r.restartIfDue(slices.ContainsFunc(starting, func(f *fetcher) bool { return f.placedAny }))
	for _, f := range starting {
		if f.conn != nil {
			r.fetchers[f.node] = f
			f.start()
		}
	}
	return failure
}

func (r *Reader) assignments(metadata wire.Metadata) (byLeader map[int32][]assignment, failure error) {
	byLeader = map[int32][]assignment{}
	for p := range r.partitions {
		leaders := metadata.Topics[p.Topic].Leaders
		if int(p.Index) >= len(leaders) || metadata.Brokers[leaders[p.Index].Node] == "" {
			failure = cmp.Or(failure, fmt.Errorf("%s has no leader", p))
			continue
		}
		leader := leaders[p.Index]
		byLeader[leader.Node] = append(byLeader[leader.Node], assignment{p, leader.Epoch})
	}
	return byLeader, failure
}

// restartIfDue is told whether any starting offset was just learnt. Outside
// start-up that means a gap.
func (r *Reader) restartIfDue(placedAny bool) {
	r.mu.Lock()
	if placedAny && !r.restartDue {
		r.restartDue, r.confirmed = true, time.Time{}
		r.gaps++
	}
	ready := r.restartDue && len(r.topics) == len(r.opts.Topics)
	for p := range r.partitions {
		ready = ready && p.placed
	}
	r.mu.Unlock()

	if ready {
		r.restartDue = false
		r.handler.Restart()
	}
}

func (r *Reader) stopFetchers() {
	for node, f := range r.fetchers {
		_ = f.stop() // whatever ended it no longer matters
		delete(r.fetchers, node)
	}
}

// connect dials the leader and finds the place in each partition. It keeps the
// assignments that the leader accepts, and leaves conn nil if there are none.
func (f *fetcher) connect(ctx context.Context) error {
	r := f.reader
	conn, err := wire.Dial(ctx, r.opts.Cluster, f.addr, r.timeout)
	if err != nil {
		return brokerError(f.addr, err)
	}
	bounds, err := askBounds(conn, f.positions(), r.opts.FromStart)
	if err != nil {
		conn.Close()
		return brokerError(f.addr, err)
	}
	var failure error
	f.assignments = slices.DeleteFunc(f.assignments, func(d assignment) bool {
		err := f.place(d, bounds)
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", d.partition, err))
		}
		return err != nil
	})
	if len(f.assignments) == 0 {
		conn.Close()
		return failure
	}
	f.conn = conn
	return failure
}

// bounds is what a leader says of its logs before any is read.
type bounds struct{ ends, origins, epochEnds wire.Offsets }

func askBounds(conn *wire.Conn, positions []wire.Position, fromStart bool) (b bounds, err error) {
	// Asked even of a placed partition: until a new leader answers this, its
	// watermark may be behind what was acknowledged, and would prove too much.
	if b.ends, err = conn.Edges(positions, wire.End); err != nil {
		return b, err
	}
	b.origins = b.ends
	if fromStart {
		if b.origins, err = conn.Edges(positions, wire.Start); err != nil {
			return b, err
		}
	}
	b.epochEnds, err = conn.EpochEnds(positions)
	return b, err
}

// place checks that the log still holds what was read from it, and otherwise
// takes a new starting offset.
func (f *fetcher) place(d assignment, b bounds) error {
	if _, err := b.ends.Of(d.Partition); err != nil {
		return err
	}
	origins := b.origins
	if d.placed && d.Next > 0 && d.ReadEpoch != unknownEpoch {
		end, err := b.epochEnds.Of(d.Partition)
		if err != nil {
			return err
		}
		if end < d.Next {
			f.reader.lose(d.partition, errors.New("the log was cut back"))
			if f.reader.feed != nil && end >= 0 {
				origins = b.epochEnds // its receiver has all that lies before the cut
			}
		}
	}
	if d.placed {
		if d.ReadEpoch == unknownEpoch {
			d.ReadEpoch = d.leaderEpoch // so that a later cut is seen
		}
		return nil
	}
	origin, err := origins.Of(d.Partition)
	if err != nil {
		return err
	}
	f.reader.mu.Lock()
	defer f.reader.mu.Unlock()
	d.Next, d.ReadEpoch, d.placed = origin, d.leaderEpoch, true
	f.placedAny = true
	f.reader.announce()
	return nil
}
