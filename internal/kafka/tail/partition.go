package tail

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/portico-bff/portico/internal/kafka/wire"
)

const maxUnreached = 32

// unknownEpoch is Kafka's value for a leader epoch that is not known.
const unknownEpoch = -1

// topicState is what is known of one topic. Run's goroutine owns it.
type topicState struct {
	name string
	// id is "" until the topic has been seen.
	id         string
	partitions []*partition
	// fault is what is wrong with its metadata.
	fault      error
	missing    bool
	wasMissing bool
	restartDue bool
	confirmed  time.Time
	warnedAt   time.Time
}

// partition is the place reached in one log, and what that proves.
type partition struct {
	wire.Position
	topicID string
	// hasOffset is false until a starting offset is learnt, and again after a gap.
	hasOffset bool
	// newOffset is set when a fetcher learns a starting offset, and cleared when Run's goroutine sees it.
	newOffset bool
	// fault is why it is not being read, if it is not.
	fault             error
	watermark, stable int64
	// provenAt: every record acknowledged before it has been handled.
	provenAt time.Time
	// gap is set from a loss of records until the feed, if there is one, has been told.
	gap bool
	// unreached holds the watermarks that were seen but not yet read up to, oldest first.
	unreached []seenWatermark
}

// seenWatermark says that all records acknowledged before at lie below offset.
type seenWatermark struct {
	offset int64
	at     time.Time
}

func (p *partition) String() string { return fmt.Sprintf("partition %d of topic %q", p.Index, p.Topic) }

// observe advances provenAt, given the watermark in the reply to a fetch sent at sentAt.
// Call it once that reply's records are handled. A busy reader may never reach the
// newest watermark, so it remembers earlier ones, at least spacing apart. Reading
// past one proves that it is caught up as of the time when that one was asked for.
func (p *partition) observe(watermark int64, sentAt time.Time, spacing time.Duration) {
	p.watermark = watermark
	if p.Next >= watermark {
		p.provenAt, p.unreached = sentAt, p.unreached[:0]
		return
	}
	for len(p.unreached) > 0 && p.unreached[0].offset <= p.Next {
		p.provenAt, p.unreached = p.unreached[0].at, p.unreached[1:]
	}
	if n := len(p.unreached); n == 0 || n < maxUnreached && sentAt.Sub(p.unreached[n-1].at) >= spacing {
		p.unreached = append(p.unreached, seenWatermark{watermark, sentAt})
	}
}

// partitions yields those of t that are read. The caller holds mu or is Run's goroutine.
func (r *Reader) partitions(t *topicState) iter.Seq[*partition] {
	return func(yield func(*partition) bool) {
		for _, p := range t.partitions {
			if r.feed.includes(p) && !yield(p) {
				return
			}
		}
	}
}

// partitionsOf returns a topic's known partitions. The caller holds mu.
func (r *Reader) partitionsOf(topic string) []*partition {
	if i, found := slices.BinarySearch(r.opts.Topics, topic); found {
		return r.topics[i].partitions
	}
	return nil
}

// markGap forgets the place in p, because records were lost before they were read.
func (r *Reader) markGap(p *partition, why error) {
	r.opts.Logger.Warn("Kafka records were lost before they were read", "topic", p.Topic, "partition", p.Index, "offset", p.Next, "why", why)
	r.mu.Lock()
	defer r.mu.Unlock()
	p.hasOffset, p.gap, p.provenAt, p.unreached = false, true, time.Time{}, nil
	p.Next, p.watermark, p.stable = 0, 0, 0
}
