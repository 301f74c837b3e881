package delivery

import (
	"context"
	"slices"
	"time"

	"github.com/portico-bff/portico/bus/server/registry"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

// Backlog is how a subscription stands, as of its last commit.
type Backlog struct {
	Sent, Gaps int64
	Queued     int64
	// Oldest is when the oldest queued event was published; zero if there is none.
	Oldest time.Time
}

// Backlog measures s against ends, the present end of the log. It reads at most
// maxScan records, and counts every one beyond those as queued.
func (d *Dispatcher) Backlog(ctx context.Context, s registry.Subscription, ends tail.Mark, maxScan int) (Backlog, error) {
	partitions := make([]int, len(ends.Offsets))
	for i := range partitions {
		partitions[i] = i
	}
	checkpoints, err := d.checkpoints(ctx, s, partitions)
	if err != nil {
		return Backlog{}, err
	}
	var b Backlog
	from := tail.Mark{Log: ends.Log, Offsets: make([]int64, len(partitions))}
	for partition, checkpoint := range checkpoints {
		b.Sent, b.Gaps = b.Sent+checkpoint.sent, b.Gaps+checkpoint.gaps
		if checkpoint.Log == ends.Log {
			from.Offsets[partition] = checkpoint.Next
		}
	}
	scanned := 0
	reached, err := d.Events.Scan(ctx, from, ends, func(record tail.Record) bool {
		if s.Wants(eventIn(record).Topic, record) {
			if b.Queued++; b.Queued == 1 || record.Time.Before(b.Oldest) {
				b.Oldest = record.Time
			}
		}
		scanned++
		return scanned < maxScan
	})
	for partition, end := range ends.Offsets {
		b.Queued += max(end-reached.Offsets[partition], 0)
	}
	return b, err
}

// Tally counts each known topic's events, whoever published them, since the bus
// first ran. It reads on from the stored tally and stores the new one.
func (d *Dispatcher) Tally(ctx context.Context) (map[string]int64, error) {
	ends, err := d.Events.Ends(ctx)
	if err == nil {
		err = d.Registry.Sync(ctx) // after Ends, so that it knows the topic of every event before them
	}
	if err != nil {
		return nil, err
	}
	old := d.Registry.Tally()
	tally := registry.Tally{At: ends, Events: map[string]int64{}}
	if old == nil {
		return tally.Events, d.Registry.PutTally(ctx, tally)
	}
	for _, topic := range d.Registry.Topics() {
		tally.Events[topic] = old.Events[topic]
	}
	tally.At, err = d.Events.Scan(ctx, old.At, ends, func(record tail.Record) bool {
		topic := eventIn(record).Topic
		if count, known := tally.Events[topic]; known {
			tally.Events[topic] = count + 1
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	unchanged := slices.Equal(tally.At.Offsets, old.At.Offsets)
	for topic := range old.Events {
		_, known := tally.Events[topic]
		unchanged = unchanged && known
	}
	if unchanged {
		return tally.Events, nil
	}
	return tally.Events, d.Registry.PutTally(ctx, tally)
}
