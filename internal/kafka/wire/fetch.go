package wire

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// These bound memory whatever the backlog. A broker still sends one batch that
// is larger, so that no record can block a reader.
const (
	maxFetchBytes     = 4 << 20
	maxPartitionBytes = 1 << 20
)

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// Fetched is one partition's share of a fetch.
type Fetched struct {
	Partition
	Err error
	// Watermark follows the last record that can have been acknowledged.
	Watermark int64
	// Stable is where the oldest open transaction starts, or else Watermark.
	Stable int64

	aborted []abortedTransaction
	batches []byte
}

// Fetch reads committed records from each position. The broker answers as soon
// as it has one, or after wait. It fills its reply in the order of positions.
func (c *Conn) Fetch(positions []Position, wait time.Duration) ([]Fetched, error) {
	request := kmsg.NewPtrFetchRequest() // with no session, so that every reply states every watermark
	request.MaxWaitMillis, request.IsolationLevel = int32(wait.Milliseconds()), readCommitted
	request.MinBytes, request.MaxBytes = 1, maxFetchBytes
	request.Topics = byTopic(positions,
		func(p Position) kmsg.FetchRequestTopicPartition {
			// Not a literal: Kafka hangs up on a tagged field that is off its default and too new for the version.
			asked := kmsg.NewFetchRequestTopicPartition()
			asked.Partition, asked.CurrentLeaderEpoch, asked.FetchOffset, asked.PartitionMaxBytes = p.Index, p.LeaderEpoch, p.Next, maxPartitionBytes
			return asked
		},
		func(name string, partitions []kmsg.FetchRequestTopicPartition) kmsg.FetchRequestTopic {
			return kmsg.FetchRequestTopic{Topic: name, Partitions: partitions}
		})
	var reply kmsg.FetchResponse
	if err := c.call(request, &reply); err != nil {
		return nil, err
	}
	fetched := make([]Fetched, 0, len(positions))
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			fetched = append(fetched, Fetched{
				Partition: Partition{t.Topic, p.Partition}, Err: codeError(p.ErrorCode),
				Watermark: p.HighWatermark, Stable: p.LastStableOffset,
				aborted: p.AbortedTransactions, batches: p.RecordBatches,
			})
		}
	}
	return fetched, codeError(reply.ErrorCode)
}
