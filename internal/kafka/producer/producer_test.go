package producer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/internal/kafka/producer"
)

const topic = "changes"

var one = producer.Record{Key: []byte("k"), Value: []byte("v")}

func start(t testing.TB, o broker.Options) (*broker.Broker, *producer.Producer) {
	o.Topics = []string{topic}
	b, err := broker.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	p := producer.New(producer.Options{Cluster: cluster.Options{Brokers: b.Addrs()}, Topic: topic})
	t.Cleanup(p.Close)
	return b, p
}

func write(t testing.TB, p *producer.Producer, records ...producer.Record) []producer.Position {
	t.Helper()
	positions, err := p.Write(t.Context(), records...)
	if err != nil {
		t.Fatal(err)
	}
	return positions
}

// onProduce shows each produce request to see, which may return an answer in the broker's place.
func onProduce(b *broker.Broker, see func(*kmsg.ProduceRequest) kmsg.Response) {
	b.Fake().ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's signature
		b.Fake().KeepControl()
		response := see(request.(*kmsg.ProduceRequest))
		return response, nil, response != nil
	})
}

func TestLargeWriteKeepsOrderAndJavaPartitions(t *testing.T) {
	b, p := start(t, broker.Options{Brokers: 3, Partitions: 7})
	records := make([]producer.Record, 3000) // several requests' worth
	for i := range records {
		records[i] = producer.Record{Key: fmt.Append(nil, "key", i%50), Value: fmt.Append(nil, i, strings.Repeat(" ", 1000))}
	}
	written, last := map[producer.Position]string{}, map[string]int64{}
	for i, position := range write(t, p, records...) {
		key := string(records[i].Key)
		if offset, ok := last[key]; ok && position.Offset <= offset {
			t.Fatalf("record %d overtook an earlier one with its key", i)
		}
		written[position], last[key] = string(records[i].Value), position.Offset
	}
	reader, err := broker.Connect(b.Addrs(), kgo.ConsumeTopics(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	java := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	for read := 0; read < len(records); {
		for _, r := range reader.PollFetches(t.Context()).Records() {
			read++
			if written[producer.Position{Partition: int(r.Partition), Offset: r.Offset}] != string(r.Value) || java.Partition(r, 7) != int(r.Partition) {
				t.Fatalf("%s is at %d/%d", r.Key, r.Partition, r.Offset)
			}
		}
	}
}

func TestConcurrentWritesShareRequests(t *testing.T) {
	b, p := start(t, broker.Options{Partitions: 4})
	const writers = 200
	var requests atomic.Int64
	var started sync.WaitGroup
	started.Add(writers)
	onProduce(b, func(request *kmsg.ProduceRequest) kmsg.Response {
		if requests.Add(1); request.Acks != -1 {
			t.Errorf("acks=%d", request.Acks)
		}
		started.Wait()
		time.Sleep(20 * time.Millisecond) // a distant broker
		return nil
	})
	var writes errgroup.Group
	for i := range writers {
		writes.Go(func() error {
			started.Done()
			_, err := p.Write(t.Context(), producer.Record{Key: fmt.Append(nil, i)})
			return err
		})
	}
	if err := writes.Wait(); err != nil || requests.Load() > writers/4 {
		t.Errorf("%d writes took %d requests (%v)", writers, requests.Load(), err)
	}
}

func TestOutlastsLeaderMovesAndRestarts(t *testing.T) {
	b, p := start(t, broker.Options{Brokers: 3, Dir: t.TempDir()})
	write(t, p, one)
	if err := b.MoveLeaders(topic); err != nil {
		t.Fatal(err)
	}
	write(t, p, one)

	b.Kill()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := p.Write(ctx, one); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with the brokers down: got %v", err)
	}
	if err := b.Restart(); err != nil {
		t.Fatal(err)
	}
	if offset := write(t, p, one)[0].Offset; offset != 2 {
		t.Errorf("the third record is at offset %d", offset)
	}
}

func TestSilentBrokerIsNeverSuccess(t *testing.T) {
	gate := &broker.Gate{}
	_, p := start(t, broker.Options{Gate: gate})
	write(t, p, one)
	gate.BlackHole(true)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := p.Write(ctx, one); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no reply: got %v", err)
	}
	gate.BlackHole(false)
	write(t, p, one)
}

func TestBrokersErrorIsNeverSuccess(t *testing.T) {
	b, p := start(t, broker.Options{})
	codes := []kafka.Error{kafka.NotEnoughReplicas, kafka.NotEnoughReplicasAfterAppend, kafka.TopicAuthorizationFailed}
	onProduce(b, func(request *kmsg.ProduceRequest) kmsg.Response {
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: topic, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: int16(codes[0])}}}}
		codes = codes[min(1, len(codes)-1):]
		return response
	})
	if _, err := p.Write(t.Context(), one); !errors.Is(err, kafka.TopicAuthorizationFailed) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want two retries and then the refusal", err)
	}
	p.Close()
	if _, err := p.Write(t.Context(), one); !errors.Is(err, producer.ErrClosed) {
		t.Errorf("after Close: got %v", err)
	}
}

func BenchmarkLoneWrite(b *testing.B) {
	_, p := start(b, broker.Options{})
	for b.Loop() {
		write(b, p, one)
	}
}

func BenchmarkWriteAfterLeaderMove(b *testing.B) {
	kafka, p := start(b, broker.Options{Brokers: 3})
	for b.Loop() {
		if err := kafka.MoveLeaders(topic); err != nil {
			b.Fatal(err)
		}
		write(b, p, one)
	}
}
