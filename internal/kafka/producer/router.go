package producer

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// reconnectEvery keeps a crowd of failing writers from becoming a crowd of connections.
const reconnectEvery = 20 * time.Millisecond

// routes says which broker leads each partition.
type routes struct {
	partitions []int
	leaders    []int32 // by partition
}

func (r *routes) partitionOf(key []byte) int {
	return kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: key}, r.partitions...)
}

// router holds the connections. Their transport caches the metadata that routes come from.
type router struct {
	opts      Options
	brokers   net.Addr
	transport *kafka.Transport
	closed    atomic.Bool

	mu            sync.Mutex
	reconnectedAt time.Time
}

func newRouter(o Options) *router {
	transport := o.Cluster.Transport()
	transport.MetadataTopics = []string{o.Topic}
	return &router{opts: o, brokers: kafka.TCP(o.Cluster.Brokers...), transport: transport}
}

func (r *router) roundTrip(ctx context.Context, request kafka.Request) (kafka.Response, error) {
	response, err := r.transport.RoundTrip(ctx, r.brokers, request)
	if r.closed.Load() {
		r.transport.CloseIdleConnections() // this call may have opened a pool after close
	}
	return response, err
}

func (r *router) routes(ctx context.Context) (*routes, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := r.roundTrip(ctx, &metadata.Request{TopicNames: []string{r.opts.Topic}, AllowAutoTopicCreation: r.opts.AutoCreate})
	if err != nil {
		return nil, err
	}
	topics := response.(*metadata.Response).Topics
	if len(topics) == 1 && topics[0].ErrorCode != 0 {
		return nil, kafka.Error(topics[0].ErrorCode)
	}
	if len(topics) != 1 || len(topics[0].Partitions) == 0 {
		return nil, kafka.UnknownTopicOrPartition
	}
	count := len(topics[0].Partitions)
	found := &routes{partitions: make([]int, count), leaders: make([]int32, count)}
	for _, p := range topics[0].Partitions {
		if p.PartitionIndex < 0 || int(p.PartitionIndex) >= count {
			return nil, errors.New("the broker's list of partitions has a hole")
		}
		found.partitions[p.PartitionIndex], found.leaders[p.PartitionIndex] = int(p.PartitionIndex), p.LeaderID
	}
	return found, nil
}

// reconnect follows a failure. It is the only way to make kafka-go ask for metadata at once.
func (r *router) reconnect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.reconnectedAt) >= reconnectEvery {
		r.reconnectedAt = time.Now()
		r.transport.CloseIdleConnections()
	}
}

func (r *router) close() {
	r.closed.Store(true)
	r.transport.CloseIdleConnections()
}
