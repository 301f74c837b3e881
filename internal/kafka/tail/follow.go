package tail

import (
	"context"
	"time"
)

// Chunk is one step through a partition.
type Chunk struct {
	Partition int
	From, To  Place
	// Gap says that Kafka no longer has what followed From. A gap has no records.
	Gap     bool
	Records []Record
}

// After returns the place that follows one of c's records.
func (c Chunk) After(r Record) Place { return placeAt(c.To.Log, r.Offset+1, r.Epoch) }

// Follow reads the partitions of from, starting at those places, until ctx ends,
// and then closes the channel. It outlasts every fault, and reads no further
// ahead than one fetch from each broker.
func (t *Topic) Follow(ctx context.Context, from map[int]Place) <-chan []Chunk {
	f := &feed{out: make(chan []Chunk), sent: map[int32]*Place{}}
	for partition, place := range from {
		f.sent[int32(partition)] = &place
	}
	r := New(Options{Cluster: t.cluster, Topics: []string{t.name}, FromStart: true, MaxLag: brokerTimeout, Logger: t.logger}, f)
	r.feed = f
	go func() {
		defer close(f.out)
		_ = r.Run(ctx) // fails only with no broker, and the places in from came from one
	}()
	return f.out
}

// feed is where a Reader sends chunks. A nil feed includes every partition.
type feed struct {
	out chan []Chunk
	// sent holds how far the receiver has been taken. A place belongs to whoever owns its partition.
	sent map[int32]*Place
}

// A feed needs no proofs, and learns of gaps partition by partition.
func (*feed) Record(Record)             {}
func (*feed) Restart(string)            {}
func (*feed) Confirm(string, time.Time) {}

func (f *feed) includes(p *partition) bool { return f == nil || f.sent[p.Index] != nil }

// resume puts p where the receiver stands, unless that is in an earlier topic of the same name.
func (f *feed) resume(p *partition) {
	if f == nil || !f.includes(p) {
		return
	}
	at := f.sent[p.Index]
	p.Next, p.ReadEpoch, p.hasOffset, p.gap = at.Next, unknownEpoch, at.Log == p.topicID, at.Log != p.topicID
	if at.HasEpoch {
		p.ReadEpoch = at.Epoch
	}
}

// collect notes how p has moved since the feed was last told.
func (f *fetcher) collect(p *partition, records []Record) {
	if feed := f.reader.feed; feed != nil && (p.gap || p.Next != feed.sent[p.Index].Next) {
		to := placeAt(p.topicID, p.Next, p.ReadEpoch)
		f.chunks = append(f.chunks, Chunk{Partition: int(p.Index), From: *feed.sent[p.Index], To: to, Gap: p.gap, Records: records})
	}
}

// send waits for the receiver to take the chunks. If the fetcher is stopped
// first, it reports false and its successor reads them again.
func (f *fetcher) send(ctx context.Context) (taken bool) {
	r, chunks := f.reader, f.chunks
	if len(chunks) == 0 {
		return true
	}
	f.chunks = nil
	select {
	case r.feed.out <- chunks:
		taken = true
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range chunks {
		p := r.topics[0].partitions[c.Partition]
		if taken {
			*r.feed.sent[p.Index], p.gap = c.To, false
		} else if !c.Gap {
			r.feed.resume(p)
		}
	}
	return taken
}

// Scan shows visit the records between from and to, in order within each
// partition, until visit returns false. It returns how far it got.
func (t *Topic) Scan(ctx context.Context, from, to Mark, visit func(Record) bool) (Mark, error) {
	reached := Mark{Log: to.Log, Offsets: make([]int64, len(to.Offsets))}
	unread := map[int]Place{}
	for partition, end := range to.Offsets {
		if from.Log == to.Log {
			reached.Offsets[partition] = from.Place(partition).Next
		}
		if reached.Offsets[partition] < end {
			unread[partition] = reached.Place(partition)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for incoming := t.Follow(ctx, unread); len(unread) > 0; {
		chunks, ok := <-incoming
		if !ok {
			return reached, ctx.Err()
		}
		for _, chunk := range chunks {
			end := to.Offsets[chunk.Partition]
			for _, record := range chunk.Records {
				if record.Offset < end && !visit(record) {
					reached.Offsets[chunk.Partition] = record.Offset + 1
					return reached, nil
				}
			}
			if reached.Offsets[chunk.Partition] = min(chunk.To.Next, end); chunk.To.Next >= end {
				delete(unread, chunk.Partition)
			}
		}
	}
	return reached, nil
}
