package subscriber

// Locking: partitions call record concurrently, beside restart and confirm.
// topic.mu guards the fields below it, and is not held while the Evictor runs.

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/time/rate"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/mapping"
	"github.com/portico-bff/portico/subscriber/registry"
)

// topic reads the records of one Kafka topic.
type topic struct {
	name string
	// listings are the entries of Options.Topics with this name.
	listings []Topic
	mapped   bool
	evictor  Evictor
	registry *registry.Client
	logger   *slog.Logger
	logging  rate.Sometimes

	applied, ignored atomic.Uint64
	// integerKeys is set once a key has been a binary integer.
	integerKeys atomic.Bool

	mu       sync.Mutex
	liveness liveness
	faults   TopicStatus
	// lastDeleted has the key of each partition's last record, if that was Debezium's delete.
	lastDeleted map[int][]byte
}

func newTopic(name string, o Options, schemas *registry.Client, evictor Evictor) *topic {
	return &topic{
		name: name, evictor: evictor, registry: schemas, logger: o.Logger.With("topic", name),
		logging:  rate.Sometimes{First: 5, Interval: 10 * time.Second},
		liveness: liveness{maxLag: o.MaxLag}, lastDeleted: map[int][]byte{},
	}
}

func (t *topic) add(listing Topic) {
	t.listings = append(t.listings, listing)
	t.mapped = t.mapped || listing.Mapping != nil
	if h := listing.Heartbeat; h > 0 {
		t.liveness.maxSilence = min(cmp.Or(t.liveness.maxSilence, h), h)
	}
}

func (t *topic) record(raw tail.Record) {
	t.beat(raw.Time)
	r := &record{Record: raw, topic: t}
	if string(r.Value) == bus.GapRecord {
		t.evictor.Gap()
		return
	}
	if t.mapped && t.followsDelete(r) {
		return
	}
	var fault, unexpected error
	wanted := false
	for _, listing := range t.listings {
		if !r.meets(listing) {
			continue
		}
		wanted = true
		var read reading
		if listing.Mapping == nil {
			read = readEvent(r)
		} else {
			read = readMapped(listing.Mapping, r)
		}
		t.apply(read, r.Time)
		fault, unexpected = cmp.Or(fault, read.fault), cmp.Or(unexpected, read.unexpected)
	}
	if !wanted {
		t.ignored.Add(1)
	}
	if fault != nil || unexpected != nil {
		t.report(r, fault, unexpected)
	}
}

// meets reports whether the record passes a listing's condition. It does if it
// cannot be judged: a tombstone has no value, and an error is no answer.
func (r *record) meets(listing Topic) bool {
	if listing.When == nil || r.Value == nil || r.decodedValue().err != nil {
		return true
	}
	content := r.decodedValue().content
	this := expr.JSON(content.Raw)
	if content.Type == gjson.String {
		this = expr.Text(content.Str)
	}
	holds, err := mapping.Holds(listing.When, this)
	return holds || err != nil
}

func (t *topic) apply(read reading, written time.Time) {
	for _, event := range read.events {
		event.T = cmp.Or(event.T, max(written.UnixMilli(), 0))
		t.evictor.Apply(event)
	}
	t.applied.Add(uint64(len(read.events)))
	if read.doubt {
		t.evictor.Doubt(t.name, read.template)
	}
}

func (t *topic) report(r *record, fault, unexpected error) {
	why, message := cmp.Or(fault, unexpected).Error(), "a Kafka record could not be read in full, so what it may concern is checked again"
	t.mu.Lock()
	if fault != nil {
		t.faults.Skipped++
	} else {
		t.faults.Unexpected++
		message = "an event was built from a value of an unexpected form"
	}
	t.faults.LastFault, t.faults.LastFaultAt = why, time.Now()
	count := t.faults.Skipped + t.faults.Unexpected
	t.mu.Unlock()
	t.logging.Do(func() {
		t.logger.Warn(message, "partition", r.Partition, "offset", r.Offset, "why", why, "records", count)
	})
}

func (t *topic) status() TopicStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.faults
	s.Name, s.Ignored, s.Problem = t.name, t.ignored.Load(), t.liveness.problem(t.name)
	return s
}
