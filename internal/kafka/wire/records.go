package wire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxBatch bounds a batch once decompressed. Producers default to 1 MiB.
const maxBatch = 128 << 20

const logAppendTime protocol.Attributes = 1 << 3

// Where these begin in a batch.
const (
	lengthAt      = 8
	bodyAt        = 12
	formatAt      = 16
	checksummedAt = 21
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrUnreadable marks a batch that can never be decoded.
var ErrUnreadable = errors.New("unreadable batch")

// Record is a committed record. Its receiver may keep it. A nil Value is a tombstone.
type Record struct {
	Topic      string
	Partition  int
	Offset     int64
	Time       time.Time
	Key, Value []byte
	Headers    []Header
	// Epoch is the leader epoch in which it was written.
	Epoch int32
}

// Header returns the last value of a header, whose name may be in any letter case, or "".
func (r Record) Header(name string) string {
	for _, h := range slices.Backward(r.Headers) {
		if strings.EqualFold(h.Key, name) {
			return string(h.Value)
		}
	}
	return ""
}

// Header is a record's header: a Key and a Value.
type Header = kmsg.Header

// Decoder walks fetched batches, reusing one buffer. The zero value is ready.
type Decoder struct{ plain bytes.Buffer }

// Read gives emit each committed record from at.Next on, and returns the
// position after the last whole batch. That passes transaction markers, aborted
// records and offsets that compaction emptied.
func (d *Decoder) Read(f Fetched, at Position, emit func(Record)) (Position, error) {
	aborts := newAborts(f.aborted)
	// Brokers cut the last batch at the size limit.
	for rest := f.batches; len(rest) > formatAt; {
		size := bodyAt + int64(binary.BigEndian.Uint32(rest[lengthAt:]))
		if size > int64(len(rest)) {
			break
		}
		b, err := parseBatch(rest, size)
		if err == nil && aborts.admits(b) {
			err = d.emitRecords(b, &at, emit)
		}
		if err != nil {
			return at, fmt.Errorf("%w at offset %d: %w", ErrUnreadable, at.Next, err)
		}
		if next := lastOffset(b) + 1; next >= at.Next {
			at.Next, at.ReadEpoch = next, b.PartitionLeaderEpoch
		}
		rest = rest[size:]
	}
	return at, nil
}

func lastOffset(b kmsg.RecordBatch) int64 { return b.FirstOffset + int64(b.LastOffsetDelta) }

// parseBatch reads format 2, the only one written since Kafka 0.11.
func parseBatch(data []byte, size int64) (b kmsg.RecordBatch, err error) {
	if format := data[formatAt]; format != 2 {
		return b, fmt.Errorf("message format %d is not supported", format)
	}
	if err = b.ReadFrom(data[:size]); err == nil && uint32(b.CRC) != crc32.Checksum(data[checksummedAt:size], castagnoli) {
		err = errors.New("wrong checksum")
	}
	return b, err
}

func (d *Decoder) emitRecords(b kmsg.RecordBatch, at *Position, emit func(Record)) error {
	if b.NumRecords == 0 {
		return nil
	}
	rest, err := d.decompress(b)
	if err != nil {
		return err
	}
	for range b.NumRecords {
		length, prefix := binary.Varint(rest)
		if prefix <= 0 || length < 0 || length > int64(len(rest)-prefix) {
			return io.ErrUnexpectedEOF
		}
		size := prefix + int(length)
		var r kmsg.Record
		// A copy, so that a kept value does not pin a whole reply.
		if err := r.ReadFrom(bytes.Clone(rest[:size])); err != nil {
			return err
		}
		rest = rest[size:]
		millis := b.FirstTimestamp + r.TimestampDelta64
		if protocol.Attributes(b.Attributes)&logAppendTime != 0 {
			millis = b.MaxTimestamp
		}
		// A batch can start before the offset that was asked for.
		if offset := b.FirstOffset + int64(r.OffsetDelta); offset >= at.Next {
			emit(Record{
				Topic: at.Topic, Partition: int(at.Index), Offset: offset, Epoch: b.PartitionLeaderEpoch,
				Time: time.UnixMilli(millis), Key: r.Key, Value: r.Value, Headers: r.Headers,
			})
			at.Next, at.ReadEpoch = offset+1, b.PartitionLeaderEpoch
		}
	}
	return nil
}

func (d *Decoder) decompress(b kmsg.RecordBatch) ([]byte, error) {
	compression := protocol.Attributes(b.Attributes).Compression()
	if compression == 0 {
		return b.Records, nil
	}
	codec := compression.Codec()
	if codec == nil {
		return nil, fmt.Errorf("unknown compression %d", compression)
	}
	reader := codec.NewReader(bytes.NewReader(b.Records))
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
	ahead  []abortedTransaction
	inside map[int64]bool
}

func newAborts(aborted []abortedTransaction) aborts {
	if len(aborted) == 0 {
		return aborts{}
	}
	slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return aborts{ahead: aborted, inside: map[int64]bool{}}
}

// admits reports whether b holds committed records. It must see every batch, in order.
func (a *aborts) admits(b kmsg.RecordBatch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset <= lastOffset(b) {
		a.inside[a.ahead[0].ProducerID] = true
		a.ahead = a.ahead[1:]
	}
	attributes := protocol.Attributes(b.Attributes)
	if !attributes.Control() {
		return !attributes.Transactional() || !a.inside[b.ProducerID]
	}
	var marker kmsg.Record
	var key kmsg.ControlRecordKey
	if marker.ReadFrom(b.Records) == nil && key.ReadFrom(marker.Key) == nil && key.Type == kmsg.ControlRecordKeyTypeAbort {
		delete(a.inside, b.ProducerID)
	}
	return false
}
