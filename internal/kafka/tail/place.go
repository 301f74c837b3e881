package tail

import (
	"errors"

	"github.com/portico-bff/portico/internal/kafka/wire"
)

// bounds are the offsets that a leader gives for its partitions before any is read.
// origins are where to start a partition that has no offset yet.
type bounds struct{ ends, origins, epochEnds wire.Offsets }

func askBounds(conn *wire.Conn, positions []wire.Position, fromStart bool) (b bounds, err error) {
	// Asked even of a partition that has an offset: until a new leader answers this, its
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

// checkOffset checks that the log still holds what was read from it, and otherwise
// takes a new starting offset.
func (f *fetcher) checkOffset(a assignment, b bounds) error {
	if _, err := b.ends.Of(a.Partition); err != nil {
		return err
	}
	origins := b.origins
	if a.hasOffset && a.Next > 0 && a.ReadEpoch != unknownEpoch {
		end, err := b.epochEnds.Of(a.Partition)
		if err != nil {
			return err
		}
		if end < a.Next {
			f.reader.markGap(a.partition, errors.New("the log was cut back"))
			if f.reader.feed != nil && end >= 0 {
				origins = b.epochEnds // its receiver has all that lies before the cut
			}
		}
	}
	if a.hasOffset {
		if a.ReadEpoch == unknownEpoch {
			a.ReadEpoch = a.leaderEpoch // so that a later cut is seen
		}
		return nil
	}
	origin, err := origins.Of(a.Partition)
	if err != nil {
		return err
	}
	f.reader.mu.Lock()
	defer f.reader.mu.Unlock()
	a.Next, a.ReadEpoch, a.hasOffset, a.newOffset = origin, a.leaderEpoch, true, true
	f.reader.advanced.Broadcast()
	return nil
}
