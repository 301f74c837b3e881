package wire

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Partition names one log.
type Partition struct {
	Topic string
	Index int32
}

// Position is a reader's place in a partition.
type Position struct {
	Partition
	// LeaderEpoch is the leadership the reader believes in. A broker refuses
	// the request under any other (KIP-320).
	LeaderEpoch int32
	// Next is the first offset not yet read.
	Next int64
	// ReadEpoch is the leader epoch in which the record before Next was written.
	ReadEpoch int32
}

// Offset is a broker's answer about one partition.
type Offset struct {
	At  int64
	Err error
}

// Offsets holds a broker's answers.
type Offsets map[Partition]Offset

// Of returns the answer about p.
func (o Offsets) Of(p Partition) (int64, error) {
	offset, ok := o[p]
	if !ok {
		return 0, errors.New("the broker left it out of its reply")
	}
	return offset.At, offset.Err
}

// Edge is one end of a log.
type Edge int64

const (
	// Start is the oldest offset kept.
	Start Edge = -2
	// End follows the last record before any open transaction. A new leader
	// refuses to tell it until its watermark covers all that its predecessor
	// acknowledged (KIP-207).
	End Edge = -1
)

const (
	consumerReplicaID = -1
	readCommitted     = 1
)

// byTopic builds a request's list of topics, keeping the order of positions.
func byTopic[T, P any](positions []Position, partition func(Position) P, topic func(string, []P) T) []T {
	var topics []T
	var partitions []P
	for i, p := range positions {
		partitions = append(partitions, partition(p))
		if i+1 == len(positions) || positions[i+1].Topic != p.Topic {
			topics = append(topics, topic(p.Topic, partitions))
			partitions = nil
		}
	}
	return topics
}

// Edges returns one end of each partition. Positions are grouped by topic.
func (c *Conn) Edges(positions []Position, edge Edge) (Offsets, error) {
	request := &kmsg.ListOffsetsRequest{ReplicaID: consumerReplicaID, IsolationLevel: readCommitted}
	request.Topics = byTopic(positions,
		func(p Position) kmsg.ListOffsetsRequestTopicPartition {
			return kmsg.ListOffsetsRequestTopicPartition{Partition: p.Index, CurrentLeaderEpoch: p.LeaderEpoch, Timestamp: int64(edge)}
		},
		func(name string, partitions []kmsg.ListOffsetsRequestTopicPartition) kmsg.ListOffsetsRequestTopic {
			return kmsg.ListOffsetsRequestTopic{Topic: name, Partitions: partitions}
		})
	var reply kmsg.ListOffsetsResponse
	if err := c.call(request, &reply); err != nil {
		return nil, err
	}
	offsets := Offsets{}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			offsets[Partition{t.Topic, p.Partition}] = Offset{p.Offset, codeError(p.ErrorCode)}
		}
	}
	return offsets, nil
}

// EpochEnds returns where each position's ReadEpoch ends in the leader's log.
// An end before Next means that the log was cut back and may have been written
// over (KIP-320). Positions are grouped by topic.
func (c *Conn) EpochEnds(positions []Position) (Offsets, error) {
	request := &kmsg.OffsetForLeaderEpochRequest{ReplicaID: consumerReplicaID}
	request.Topics = byTopic(positions,
		func(p Position) kmsg.OffsetForLeaderEpochRequestTopicPartition {
			return kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: p.Index, CurrentLeaderEpoch: p.LeaderEpoch, LeaderEpoch: p.ReadEpoch}
		},
		func(name string, partitions []kmsg.OffsetForLeaderEpochRequestTopicPartition) kmsg.OffsetForLeaderEpochRequestTopic {
			return kmsg.OffsetForLeaderEpochRequestTopic{Topic: name, Partitions: partitions}
		})
	var reply kmsg.OffsetForLeaderEpochResponse
	if err := c.call(request, &reply); err != nil {
		return nil, err
	}
	offsets := Offsets{}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			offsets[Partition{t.Topic, p.Partition}] = Offset{p.EndOffset, codeError(p.ErrorCode)}
		}
	}
	return offsets, nil
}
