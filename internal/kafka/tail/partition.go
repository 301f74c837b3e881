package tail

import (
	"fmt"
	"time"

	"github.com/portico-bff/portico/internal/kafka/wire"
)

const maxSightings = 32

// unknownEpoch is Kafka's value for a leader epoch that is not known.
const unknownEpoch = -1

type topicState struct {
	id         string
	partitions []*partition
}

// partition is the place reached in one log, and what that proves.
type partition struct {
	wire.Position
	topicID string
	// placed is false until a starting offset is learnt, and again after a gap.
	placed            bool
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

// partitions yields every partition that is read, by topic and index. The caller
// holds mu or is Run's goroutine.
func (r *Reader) partitions(yield func(*partition) bool) {
	for _, name := range r.opts.Topics {
		if t := r.topics[name]; t != nil {
			for _, p := range t.partitions {
				if r.feed.includes(p) && !yield(p) {
					return
				}
			}
		}
	}
}

func (r *Reader) find(id wire.Partition) *partition {
	t := r.topics[id.Topic]
	if t == nil || id.Index < 0 || int(id.Index) >= len(t.partitions) {
		return nil
	}
	return t.partitions[id.Index]
}

// lose forgets the place in p, because records were lost before they were read.
func (r *Reader) lose(p *partition, why error) {
	r.opts.Logger.Warn("Kafka records were lost before they were read", "topic", p.Topic, "partition", p.Index, "offset", p.Next, "why", why)
	r.mu.Lock()
	defer r.mu.Unlock()
	p.placed, p.gap, p.provenAt, p.sightings = false, true, time.Time{}, nil
	p.Next, p.watermark, p.stable = 0, 0, 0
}
