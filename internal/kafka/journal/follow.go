package journal

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/internal/kafka/wire"
	"github.com/portico-bff/portico/internal/pause"
)

const fetchWait = 500 * time.Millisecond

// Record is a committed record, without its key. The receiver may keep Value.
type Record struct {
	Partition int
	Offset    int64
	Time      time.Time
	Value     []byte
}

// Chunk is one step through a partition.
type Chunk struct {
	Partition int
	From, To  Place
	// Gap says that Kafka no longer has what followed From. A gap has no records.
	Gap     bool
	Records []Record
}

// Follow reads the partitions of from, starting at those places, until ctx ends,
// and then closes the channel. It outlasts every fault, and reads no further
// ahead than one fetch from each broker.
func (j *Journal) Follow(ctx context.Context, from map[int]Place) <-chan []Chunk {
	// Each place is written by the one goroutine that reads its partition.
	places := make(map[int]*Place, len(from))
	for partition, place := range from {
		places[partition] = &place
	}
	out := make(chan []Chunk)
	go func() {
		defer close(out)
		var warnedAt time.Time
		for len(places) > 0 && ctx.Err() == nil {
			err := j.followOnce(ctx, places, out)
			if ctx.Err() == nil && time.Since(warnedAt) > remindEvery {
				warnedAt = time.Now()
				j.logger.Warn("reading Kafka was interrupted; trying again", "topic", j.topic, "error", err)
			}
		}
		<-ctx.Done()
	}()
	return out
}

func (j *Journal) followOnce(ctx context.Context, places map[int]*Place, out chan<- []Chunk) error {
	readers, ctx := errgroup.WithContext(ctx)
	s := j.newSession(ctx)
	defer s.close()
	if err := s.learn(); err != nil {
		pause.For(ctx, retryPause)
		return err
	}
	s.seed.Close()
	byLeader := map[string][]wire.Position{}
	for partition, place := range places {
		leader, p := s.position(partition, place.Next)
		byLeader[leader] = append(byLeader[leader], p)
	}
	for leader, positions := range byLeader {
		readers.Go(func() error {
			r := reader{session: s, positions: positions, places: places, out: out}
			err := r.run(leader)
			pause.For(ctx, retryPause) // meanwhile the healthy brokers are still read
			return err
		})
	}
	return readers.Wait()
}

// reader follows the partitions that one broker leads, until its first error.
type reader struct {
	session   *session
	conn      *wire.Conn
	decoder   wire.Decoder
	positions []wire.Position
	places    map[int]*Place
	out       chan<- []Chunk
}

func (r *reader) run(leader string) (err error) {
	if leader == "" {
		return noLeader(r.positions)
	}
	if r.conn, err = r.session.dial(leader); err != nil {
		return err
	}
	var replaced []Chunk
	for _, p := range r.positions {
		if place := *r.places[int(p.Index)]; place.Log != r.session.layout.log {
			replaced = append(replaced, Chunk{Partition: int(p.Index), From: place, To: Place{Log: r.session.layout.log}, Gap: true})
		}
	}
	for err = r.emit(replaced); err == nil; {
		err = r.step()
	}
	return err
}

func (r *reader) step() error {
	// A full reply leaves out the last partitions asked for, so the order varies.
	rand.Shuffle(len(r.positions), func(a, b int) { r.positions[a], r.positions[b] = r.positions[b], r.positions[a] })
	asked := make(map[wire.Partition]wire.Position, len(r.positions))
	for i := range r.positions {
		p := &r.positions[i]
		p.Next = r.places[int(p.Index)].Next
		asked[p.Partition] = *p
	}
	sentAt := time.Now()
	shares, failure := r.conn.Fetch(r.positions, fetchWait)
	var chunks []Chunk
	for _, share := range shares {
		position, ok := asked[share.Partition]
		if !ok {
			continue
		}
		chunk, err := r.read(share, position)
		if err != nil {
			failure = err
		}
		if chunk.To != chunk.From {
			chunks = append(chunks, chunk)
		}
	}
	if failure == nil && len(chunks) == 0 && time.Since(sentAt) < fetchWait/2 {
		pause.For(r.session.ctx, time.Millisecond) // an early, empty reply must not start a spin
	}
	return errors.Join(r.emit(chunks), failure)
}

func (r *reader) read(share wire.Fetched, at wire.Position) (Chunk, error) {
	place := *r.places[int(at.Index)]
	chunk := Chunk{Partition: int(at.Index), From: place, To: place}
	if errors.Is(share.Err, kafka.OffsetOutOfRange) {
		starts, err := r.conn.Edges([]wire.Position{at}, wire.Start)
		if err != nil {
			return chunk, err
		}
		start, err := starts.Of(at.Partition)
		if err == nil {
			chunk.Gap, chunk.To.Next = true, start
		}
		return chunk, err
	}
	if share.Err != nil {
		return chunk, share.Err
	}
	at, err := r.decoder.Read(share, at, func(record wire.Record) {
		chunk.Records = append(chunk.Records, Record{Partition: chunk.Partition, Offset: record.Offset, Time: record.Time, Value: bytes.Clone(record.Value)})
	})
	chunk.To.Next = at.Next
	return chunk, err
}

func (r *reader) emit(chunks []Chunk) error {
	if len(chunks) == 0 {
		return nil
	}
	for _, chunk := range chunks {
		*r.places[chunk.Partition] = chunk.To
	}
	select {
	case r.out <- chunks:
		return nil
	case <-r.session.ctx.Done():
		for _, chunk := range chunks {
			*r.places[chunk.Partition] = chunk.From
		}
		return r.session.ctx.Err()
	}
}

// Scan shows visit the records between from and to, in order within each
// partition, until visit returns false. It returns how far it got.
func (j *Journal) Scan(ctx context.Context, from, to Mark, visit func(Record) bool) (Mark, error) {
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
	for feed := j.Follow(ctx, unread); len(unread) > 0; {
		chunks, ok := <-feed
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
