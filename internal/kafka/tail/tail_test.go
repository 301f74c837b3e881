package tail_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/goleak"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

// The subscriber's suite covers faults that a broker can really be given. These
// tests script the replies that it cannot.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const topic = "log"

type scene struct {
	*testing.T
	*tail.Reader
	fake     *kfake.Cluster
	producer *kgo.Client
	// awaited, if set, has the first Confirm of a later time noted.
	awaited atomic.Pointer[time.Time]

	mu    sync.Mutex
	calls []string
}

func newScene(t *testing.T, opts ...kfake.Opt) *scene {
	fake := kfake.MustCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, topic))...)
	t.Cleanup(fake.Close)
	producer, err := broker.Connect(fake.ListenAddrs(), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(producer.Close)
	return &scene{T: t, fake: fake, producer: producer}
}

func (s *scene) start(fromStart bool) {
	s.Reader = tail.New(tail.Options{
		Cluster: cluster.Options{Brokers: s.fake.ListenAddrs()}, Topics: []string{topic, topic},
		FromStart: fromStart, MaxLag: 200 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}, s)
	done := make(chan error)
	go func() { done <- s.Reader.Run(s.Context()) }()
	s.Cleanup(func() { s.must(<-done) })
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) note(call string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call)
}

func (s *scene) Record(r tail.Record) { s.note(string(r.Value)) }
func (s *scene) Restart(string)       { s.note("restart") }

func (s *scene) Confirm(_ string, asOf time.Time) {
	if at := s.awaited.Load(); at != nil && asOf.After(*at) {
		s.awaited.Store(nil)
		s.note("confirm")
	}
}

func (s *scene) write(values ...string) {
	for _, value := range values {
		s.must(s.producer.ProduceSync(s.Context(), kgo.StringRecord(value)).FirstErr())
	}
}

func (s *scene) until(holds func(tail.Status) bool) {
	s.Helper()
	if poll.Until(s.Context(), "", func() bool { return holds(s.Status()) }) != nil {
		s.Fatalf("gave up at %+v", s.Status())
	}
}

func (s *scene) complains(about string) {
	s.Helper()
	s.until(func(status tail.Status) bool { return strings.Contains(status.Problem, about) })
}

// expect waits for a proof of the present, then compares the calls so far.
func (s *scene) expect(want ...string) {
	s.Helper()
	now := time.Now()
	s.until(func(status tail.Status) bool { return status.ConfirmedAt.After(now) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.calls, want) {
		s.Fatalf("got %q, want %q", s.calls, want)
	}
}

func TestFromStartReadsWhatIsKeptThenFollows(t *testing.T) {
	s := newScene(t)
	s.write("a", "b", "c")
	s.must(s.fake.DeleteRecords(topic, 0, 1))
	s.start(true)
	s.expect("restart", "b", "c")

	waited := make(chan error)
	go func() { waited <- s.WaitFor(t.Context(), topic, 0, 3) }()
	s.write("d")
	s.must(<-waited)
	s.expect("restart", "b", "c", "d")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.WaitFor(ended, topic, 0, 4); !errors.Is(err, context.Canceled) {
		t.Errorf("waiting for a record not yet written gave %v", err)
	}
}

func TestALogCutBackUnderANewLeaderIsAGap(t *testing.T) {
	s := newScene(t)
	s.write("a", "b")
	s.start(true)
	s.expect("restart", "a", "b")
	s.fake.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		reply := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		reply.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}},
		}}
		return reply, nil, true
	})
	s.must(s.fake.MoveTopicPartition(topic, 0, 0))
	s.until(func(status tail.Status) bool { return status.Gaps == 1 })
	s.expect("restart", "a", "b", "restart", "a", "b")
}

func TestANewLeaderProvesNothingUntilItsWatermarkIsCurrent(t *testing.T) {
	s := newScene(t)
	s.start(false)
	s.expect("restart")
	s.fake.ControlKey(int16(kmsg.ListOffsets), func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.fake.KeepControl()
		reply := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		reply.Topics = []kmsg.ListOffsetsResponseTopic{{
			Topic: topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{ErrorCode: kerr.OffsetNotAvailable.Code}},
		}}
		return reply, nil, true
	})
	s.must(s.fake.MoveTopicPartition(topic, 0, 0))
	s.complains("Kafka error 78")
}

// The order forced here:
//  1. Metadata stops coming, while fetches go on.
//  2. A partition is added and written to.
//  3. The old partition is proven as of a later time.
//  4. Metadata returns. That proof must not be confirmed.
func TestAProofNeedsAPartitionListAsYoungAsItself(t *testing.T) {
	s := newScene(t)
	s.start(false)
	s.expect("restart")
	var refuse atomic.Bool
	var fetches atomic.Int64
	refuse.Store(true)
	s.fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.fake.KeepControl()
		if request.Key() == int16(kmsg.Fetch) {
			fetches.Add(1)
		}
		readers := request.Key() == int16(kmsg.Metadata) && request.GetVersion() == 12
		return nil, errors.New("hang up"), readers && refuse.Load()
	})
	s.complains("closed the connection")

	admin, err := broker.NewAdmin(s.fake.ListenAddrs())
	s.must(err)
	defer admin.Close()
	s.must(admin.GrowTopic(topic, 2))
	s.must(s.producer.ProduceSync(t.Context(), &kgo.Record{Partition: 1, Value: []byte("new")}).FirstErr())
	acked, before := time.Now(), fetches.Load()
	s.awaited.Store(&acked)
	s.until(func(tail.Status) bool { return fetches.Load() > before+3 })
	refuse.Store(false)
	s.expect("restart", "new", "confirm")
}

// replyToFetches answers every fetch, while the result is true, with one partition.
func (s *scene) replyToFetches(answer func() (kmsg.FetchResponseTopicPartition, bool)) {
	s.fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.fake.KeepControl()
		partition, handled := answer()
		reply := request.ResponseKind().(*kmsg.FetchResponse)
		reply.Topics = []kmsg.FetchResponseTopic{{Topic: topic, Partitions: []kmsg.FetchResponseTopicPartition{partition}}}
		return reply, nil, handled
	})
}

func TestARefusalIsNoProof(t *testing.T) {
	s := newScene(t)
	s.replyToFetches(func() (kmsg.FetchResponseTopicPartition, bool) {
		return kmsg.FetchResponseTopicPartition{ErrorCode: kerr.TopicAuthorizationFailed.Code}, true
	})
	s.start(false)
	s.complains("Topic Authorization Failed")
	if status := s.Status(); !status.ConfirmedAt.IsZero() {
		t.Errorf("status %+v", status)
	}
}

func TestEmptyRepliesBelowTheWatermarkAreNoProofAndNoSpin(t *testing.T) {
	s := newScene(t)
	var fetches atomic.Int64
	s.replyToFetches(func() (kmsg.FetchResponseTopicPartition, bool) {
		fetches.Add(1)
		return kmsg.FetchResponseTopicPartition{HighWatermark: 5, LastStableOffset: 5}, true
	})
	began := time.Now()
	s.start(false)
	s.until(func(tail.Status) bool { return fetches.Load() >= 50 })
	// A slow machine only lowers the rate.
	if rate := float64(fetches.Load()) / time.Since(began).Seconds(); rate > 1000 {
		t.Errorf("%.0f fetches a second", rate)
	}
	if status := s.Status(); !status.ConfirmedAt.IsZero() || !strings.Contains(status.Problem, "5 records behind") {
		t.Errorf("status %+v", status)
	}
}

func TestAnUnreadableBatchIsAGap(t *testing.T) {
	s := newScene(t)
	var served atomic.Bool
	s.replyToFetches(func() (kmsg.FetchResponseTopicPartition, bool) {
		wrongChecksum := kmsg.RecordBatch{Length: 49, Magic: 2, CRC: 1}
		return kmsg.FetchResponseTopicPartition{HighWatermark: 1, RecordBatches: wrongChecksum.AppendTo(nil)}, !served.Swap(true)
	})
	s.start(false)
	s.expect("restart", "restart")
}

func TestABrokerWithoutTopicIDsIsRefused(t *testing.T) {
	s := newScene(t, kfake.MaxVersions(kversion.V2_7_0()))
	s.start(false)
	s.complains("Kafka 2.8 or later")
}

func TestTheOldestSupportedProtocolIsRead(t *testing.T) {
	s := newScene(t, kfake.MaxVersions(kversion.V2_8_0()))
	s.write("a")
	s.start(true)
	s.expect("restart", "a")
}
