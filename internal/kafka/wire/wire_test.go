package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// encode writes a batch with its length and checksum.
func encode(b kmsg.RecordBatch) []byte {
	b.Magic, b.Length = 2, int32(49+len(b.Records))
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], castagnoli))
	return raw
}

// Compaction leaves holes in batches, or empties them; a reply may start before
// the offset asked for and stop in the middle of a batch.
func TestReadGivesWhatIsLeftOfEachWholeBatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from, cut := rapid.Int64Range(0, 8).Draw(t, "from"), rapid.IntRange(0, 600).Draw(t, "cut")
		var log []byte
		var want, got []int64
		first, wantNext := int64(0), from
		for _, kept := range rapid.SliceOfN(rapid.SliceOfN(rapid.Bool(), 1, 5), 0, 6).Draw(t, "kept") {
			b := kmsg.RecordBatch{FirstOffset: first, LastOffsetDelta: int32(len(kept) - 1)}
			var offsets []int64
			for delta := range kept {
				if kept[delta] {
					record := kmsg.Record{OffsetDelta: int32(delta), Value: []byte{byte(first) + byte(delta)}}
					record.Length = int32(len(record.AppendTo(nil)) - 1)
					b.Records, b.NumRecords = record.AppendTo(b.Records), b.NumRecords+1
					offsets = append(offsets, first+int64(delta))
				}
			}
			log, first = append(log, encode(b)...), first+int64(len(kept))
			if len(log) <= cut {
				want = append(want, slices.DeleteFunc(offsets, func(offset int64) bool { return offset < from })...)
				wantNext = max(from, first)
			}
		}
		at, err := new(Decoder).Read(Fetched{batches: log[:min(cut, len(log))]}, Position{Next: from}, func(r Record) {
			if r.Key != nil || int64(r.Value[0]) != r.Offset {
				t.Fatalf("record %+v", r)
			}
			got = append(got, r.Offset)
		})
		if err != nil || at.Next != wantNext || !slices.Equal(got, want) {
			t.Fatalf("read %v up to %d (%v), want %v up to %d", got, at.Next, err, want, wantNext)
		}
	})
}

func TestRubbishInABatchIsReadOrCalledUnreadable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := encode(kmsg.RecordBatch{
			Attributes: rapid.Int16Range(0, 63).Draw(t, "attributes"),
			NumRecords: rapid.Int32().Draw(t, "count"),
			Records:    rapid.SliceOf(rapid.Byte()).Draw(t, "records"),
		})
		at, err := new(Decoder).Read(Fetched{batches: log}, Position{}, func(Record) {})
		if err == nil && at.Next == 0 || err != nil && !errors.Is(err, ErrUnreadable) {
			t.Fatalf("stopped at %d with %v", at.Next, err)
		}
	})
}

// answering returns a connection whose broker gives one reply.
func answering(t *testing.T, body []byte) *Conn {
	near, far := net.Pipe()
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	go func() { _, _ = io.Copy(io.Discard, far) }()
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(body)))
	frame = append(binary.BigEndian.AppendUint32(frame, 1), body...)
	return &Conn{
		socket: &idleTimeoutConn{near, time.Minute}, reader: bufio.NewReader(bytes.NewReader(frame)), formatter: kmsg.NewRequestFormatter(),
		offered: []kmsg.ApiVersionsResponseApiKey{{ApiKey: kmsg.Metadata.Int16(), MaxVersion: 10}},
	}
}

func TestMetadataIsReadWholeOrRefused(t *testing.T) {
	name, rack := "changes", "a"
	reply := kmsg.MetadataResponse{
		Version: 10,
		Brokers: []kmsg.MetadataResponseBroker{{NodeID: 3, Host: "::1", Port: 9092, Rack: &rack}},
		Topics: []kmsg.MetadataResponseTopic{{Topic: &name, TopicID: [16]byte{7}, Partitions: []kmsg.MetadataResponseTopicPartition{
			{Partition: 1, Leader: -1, LeaderEpoch: 4, OfflineReplicas: []int32{2}},
			{Partition: 0, Leader: 3, LeaderEpoch: 9, Replicas: []int32{3, 2}, ISR: []int32{3}},
		}}},
	}
	reply.Brokers[0].UnknownTags.Set(5, []byte("later"))
	body := reply.AppendTo([]byte{0})

	m, err := answering(t, body).Metadata(nil)
	topic := m.Topics[name]
	if err != nil || m.Brokers[3] != "[::1]:9092" || topic.ID != "07000000000000000000000000000000" || !slices.Equal(topic.Leaders, []Leader{{3, 9}, {-1, 4}}) {
		t.Fatalf("got %+v, %v", m, err)
	}
	for size := range len(body) {
		if _, err := answering(t, body[:size]).Metadata(nil); err == nil {
			t.Errorf("the first %d bytes were taken for all %d", size, len(body))
		}
	}
}
