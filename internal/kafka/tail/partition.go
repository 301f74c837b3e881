package tail

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/portico-bff/portico/internal/kafka/wire"
)

const maxSightings = 32

// unknownEpoch is Kafka's value for a leader epoch that is not known.
const unknownEpoch = -1

// topicState is what is known of one topic. Run's goroutine owns it.
type topicState struct {
	name string
	// id is "" until the topic has been seen.
	id         string
	partitions []*partition
	// trouble is what is wrong with its metadata.
	trouble    error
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
	// placed is false until a starting offset is learnt, and again after a gap.
	placed bool
	// justPlaced is set from learning one until Run's goroutine has noticed.
	justPlaced bool
	// trouble is why it is not being read, if it is not.
	trouble           error
	watermark, stable int64
	// provenAt: every record acknowledged before it has been handled.
	provenAt time.Time
	// gap is set from a loss of records until the feed, if there is one, has been told.
	gap bool
	// sightings are watermarks seen and not yet reached, oldest first.
	sightings []sighting
}

// sighting says that all records acknowledged before at lie below offset.
type sighting struct {
	offset int64
	at     time.Time
}

func (p *partition) String() string { return fmt.Sprintf("partition %d of topic %q", p.Index, p.Topic) }

// observe takes the watermark in the reply to a fetch sent at sentAt, once that
// reply's records are handled. A busy reader may never stand at the newest
// watermark, so it keeps earlier ones, spacing apart, and earns each one's time
// by passing it.
func (p *partition) observe(watermark int64, sentAt time.Time, spacing time.Duration) {
	p.watermark = watermark
	if p.Next >= watermark {
		p.provenAt, p.sightings = sentAt, p.sightings[:0]
		return
	}
	for len(p.sightings) > 0 && p.sightings[0].offset <= p.Next {
		p.provenAt, p.sightings = p.sightings[0].at, p.sightings[1:]
	}
	if n := len(p.sightings); n == 0 || n < maxSightings && sentAt.Sub(p.sightings[n-1].at) >= spacing {
		p.sightings = append(p.sightings, sighting{watermark, sentAt})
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

// lose forgets the place in p, because records were lost before they were read.
func (r *Reader) lose(p *partition, why error) {
	r.opts.Logger.Warn("Kafka records were lost before they were read", "topic", p.Topic, "partition", p.Index, "offset", p.Next, "why", why)
	r.mu.Lock()
	defer r.mu.Unlock()
	p.placed, p.gap, p.provenAt, p.sightings = false, true, time.Time{}, nil
	p.Next, p.watermark, p.stable = 0, 0, 0
}
