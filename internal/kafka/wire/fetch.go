package wire

import (
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

// These bound memory whatever the backlog. A broker still sends one batch that
// is larger, so that no record can block a reader.
const (
	maxFetchBytes     = 4 << 20
	maxPartitionBytes = 1 << 20
)

// Fetched is one partition's share of a fetch.
type Fetched struct {
	Partition
	Err error
	// Watermark follows the last record that can have been acknowledged.
	Watermark int64
	// Stable is where the oldest open transaction starts, or else Watermark.
	Stable int64

	aborted []fetch.ResponseTransaction
	batches []byte
}

// fetchResponse is fetch.Response with the record batches left as bytes.
type fetchResponse struct {
	ThrottleTimeMs int32 `kafka:"min=v11,max=v11"`
	ErrorCode      int16 `kafka:"min=v11,max=v11"`
	SessionID      int32 `kafka:"min=v11,max=v11"`
	Topics         []struct {
		Topic      string `kafka:"min=v11,max=v11"`
		Partitions []struct {
			Partition        int32                       `kafka:"min=v11,max=v11"`
			ErrorCode        int16                       `kafka:"min=v11,max=v11"`
			HighWatermark    int64                       `kafka:"min=v11,max=v11"`
			LastStableOffset int64                       `kafka:"min=v11,max=v11"`
			LogStartOffset   int64                       `kafka:"min=v11,max=v11"`
			Aborted          []fetch.ResponseTransaction `kafka:"min=v11,max=v11"`
			PreferredReplica int32                       `kafka:"min=v11,max=v11"`
			Batches          []byte                      `kafka:"min=v11,max=v11"`
		} `kafka:"min=v11,max=v11"`
	} `kafka:"min=v11,max=v11"`
}

func (*fetchResponse) ApiKey() protocol.ApiKey { return protocol.Fetch } //nolint:revive // kafka-go's spelling

// Fetch reads committed records from each position. The broker answers as soon
// as it has one, or after wait. It fills its reply in the order of positions.
func (c *Conn) Fetch(positions []Position, wait time.Duration) ([]Fetched, error) {
	request := &fetch.Request{
		ReplicaID:      consumerReplicaID,
		MaxWaitTime:    int32(wait.Milliseconds()),
		MinBytes:       1,
		MaxBytes:       maxFetchBytes,
		IsolationLevel: readCommitted,
		SessionEpoch:   -1, // no session: every reply states every watermark
	}
	request.Topics = byTopic(positions,
		func(p Position) fetch.RequestPartition {
			return fetch.RequestPartition{
				Partition: p.Index, CurrentLeaderEpoch: p.LeaderEpoch, FetchOffset: p.Next,
				LogStartOffset: -1, PartitionMaxBytes: maxPartitionBytes,
			}
		},
		func(name string, partitions []fetch.RequestPartition) fetch.RequestTopic {
			return fetch.RequestTopic{Topic: name, Partitions: partitions}
		})
	var reply fetchResponse
	if err := c.call(request, &reply); err != nil {
		return nil, err
	}
	fetched := make([]Fetched, 0, len(positions))
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			fetched = append(fetched, Fetched{
				Partition: Partition{t.Topic, p.Partition}, Err: codeError(p.ErrorCode),
				Watermark: p.HighWatermark, Stable: p.LastStableOffset,
				aborted: p.Aborted, batches: p.Batches,
			})
		}
	}
	return fetched, codeError(reply.ErrorCode)
}
