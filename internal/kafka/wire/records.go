package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

// maxBatch bounds a batch once decompressed. Producers default to 1 MiB.
const maxBatch = 128 << 20

const logAppendTime protocol.Attributes = 1 << 3

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrUnreadable marks a batch that can never be decoded.
var ErrUnreadable = errors.New("unreadable batch")

// Record is a committed record. Key and Value are valid only during the call
// that is given them; nil is Kafka's null.
type Record struct {
	Offset     int64
	Time       time.Time
	Key, Value []byte
}

// batch is a record batch in format 2, the only one written since Kafka 0.11.
type batch struct {
	first, last        int64
	epoch              int32
	attributes         protocol.Attributes
	firstTime, maxTime int64
	producer           int64
	count              int32
	records            []byte
}

// Decoder walks fetched batches, reusing one buffer. The zero value is ready.
type Decoder struct{ plain bytes.Buffer }

// Read gives emit each committed record from at.Next on, and returns the
// position after the last whole batch. That passes transaction markers, aborted
// records and offsets that compaction emptied.
func (d *Decoder) Read(f Fetched, at Position, emit func(Record)) (Position, error) {
	aborts := newAborts(f.aborted)
	for in := (cursor{rest: f.batches}); ; {
		first := in.int64()
		body := in.take(int64(in.int32()))
		if in.short {
			return at, nil // brokers cut the last batch at the size limit
		}
		b, err := parseBatch(first, body)
		if err == nil && aborts.admits(b) {
			err = d.emitRecords(b, &at.Next, emit)
		}
		if err != nil {
			return at, fmt.Errorf("%w at offset %d: %w", ErrUnreadable, first, err)
		}
		if b.last+1 >= at.Next {
			at.Next, at.ReadEpoch = b.last+1, b.epoch
		}
	}
}

func parseBatch(first int64, body []byte) (batch, error) {
	in := cursor{rest: body}
	b := batch{first: first, epoch: in.int32()}
	if format := in.fixed(1); format != 2 {
		return b, fmt.Errorf("message format %d is not supported", format)
	}
	if sum := uint32(in.int32()); sum != crc32.Checksum(in.rest, castagnoli) {
		return b, errors.New("wrong checksum")
	}
	b.attributes = protocol.Attributes(in.int16())
	b.last = first + int64(in.int32())
	b.firstTime, b.maxTime, b.producer = in.int64(), in.int64(), in.int64()
	in.take(2 + 4) // producer epoch, sequence
	b.count, b.records = in.int32(), in.rest
	if in.short {
		return b, io.ErrUnexpectedEOF
	}
	return b, nil
}

func (d *Decoder) emitRecords(b batch, next *int64, emit func(Record)) error {
	if b.count == 0 {
		return nil
	}
	plain, err := d.decompress(b)
	if err != nil {
		return err
	}
	records := cursor{rest: plain}
	for range b.count {
		in := cursor{rest: records.take(records.varint())}
		in.take(1) // attributes
		millis := b.firstTime + in.varint()
		if b.attributes&logAppendTime != 0 {
			millis = b.maxTime
		}
		record := Record{Time: time.UnixMilli(millis), Offset: b.first + in.varint(), Key: in.varBytes(), Value: in.varBytes()}
		if in.short {
			return io.ErrUnexpectedEOF
		}
		// A batch can start before the offset that was asked for.
		if record.Offset >= *next {
			emit(record)
			*next = record.Offset + 1
		}
	}
	return nil
}

func (d *Decoder) decompress(b batch) ([]byte, error) {
	compression := b.attributes.Compression()
	if compression == 0 {
		return b.records, nil
	}
	codec := compression.Codec()
	if codec == nil {
		return nil, fmt.Errorf("unknown compression %d", compression)
	}
	reader := codec.NewReader(bytes.NewReader(b.records))
	defer reader.Close()
	d.plain.Reset()
	if _, err := d.plain.ReadFrom(io.LimitReader(reader, maxBatch+1)); err != nil {
		return nil, fmt.Errorf("%s: %w", compression, err)
	}
	if d.plain.Len() > maxBatch {
		d.plain = bytes.Buffer{}
		return nil, fmt.Errorf("larger than %d MiB", maxBatch>>20)
	}
	return d.plain.Bytes(), nil
}

// aborts follows which producers are inside an aborted transaction.
type aborts struct {
	ahead  []fetch.ResponseTransaction
	inside map[int64]bool
}

func newAborts(aborted []fetch.ResponseTransaction) aborts {
	if len(aborted) == 0 {
		return aborts{}
	}
	slices.SortFunc(aborted, func(a, b fetch.ResponseTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return aborts{ahead: aborted, inside: map[int64]bool{}}
}

// admits reports whether b holds committed records. It must see every batch, in order.
func (a *aborts) admits(b batch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset <= b.last {
		a.inside[a.ahead[0].ProducerID] = true
		a.ahead = a.ahead[1:]
	}
	if b.attributes.Control() {
		if b.abortMarker() {
			delete(a.inside, b.producer)
		}
		return false
	}
	return !b.attributes.Transactional() || !a.inside[b.producer]
}

// abortMarker reads a control batch's one key: a version, then 0 for an abort.
func (b batch) abortMarker() bool {
	in := cursor{rest: b.records}
	in.varint() // length
	in.take(1)  // attributes
	in.varint() // time
	in.varint() // offset
	key := in.varBytes()
	return len(key) >= 4 && key[2] == 0 && key[3] == 0
}
