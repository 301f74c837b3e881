package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/portico-bff/portico/bus/cluster"
)

// Progress is how far a group has got in one partition.
type Progress struct {
	// Next is the first offset not yet dealt with.
	Next int64
	// Note is a few bytes of the group's own, stored with the offset.
	Note string
}

// Offsets reads and writes the progress of any group. It is safe for concurrent use.
type Offsets struct {
	client    kafka.Client
	transport *kafka.Transport
}

// NewOffsets returns Offsets that connect when first used. Their owner calls Close.
func NewOffsets(c cluster.Options) *Offsets {
	transport := c.Transport()
	transport.MetadataTopics = []string{} // it needs only the brokers
	return &Offsets{client: kafka.Client{Addr: kafka.TCP(c.Brokers...), Transport: transport, Timeout: requestTimeout}, transport: transport}
}

// Read returns a group's progress in those of the partitions where it has any.
func (o *Offsets) Read(ctx context.Context, id, topic string, partitions []int) (map[int]Progress, error) {
	response, err := o.client.OffsetFetch(ctx, &kafka.OffsetFetchRequest{GroupID: id, Topics: map[string][]int{topic: partitions}})
	progress := map[int]Progress{}
	if err == nil {
		err = response.Error
		for _, p := range response.Topics[topic] {
			if err = cmp.Or(err, p.Error); p.CommittedOffset >= 0 {
				progress[p.Partition] = Progress{Next: p.CommittedOffset, Note: p.Metadata}
			}
		}
	}
	if err != nil && !errors.Is(err, kafka.GroupIdNotFound) {
		return nil, fmt.Errorf("read the offsets of group %q: %w", id, err)
	}
	return progress, nil
}

// Commit stores progress. Kafka refuses it once the share has passed to another member.
func (o *Offsets) Commit(ctx context.Context, s Share, progress map[int]Progress) error {
	var commits []kafka.OffsetCommit
	for partition, p := range progress {
		commits = append(commits, kafka.OffsetCommit{Partition: partition, Offset: p.Next, Metadata: p.Note})
	}
	response, err := o.client.OffsetCommit(ctx, &kafka.OffsetCommitRequest{
		GroupID: s.opts.ID, GenerationID: int(s.generation.ID), MemberID: s.generation.MemberID,
		Topics: map[string][]kafka.OffsetCommit{s.opts.Topic: commits},
	})
	if err == nil {
		for _, p := range response.Topics[s.opts.Topic] {
			err = cmp.Or(err, p.Error)
		}
	}
	if err != nil {
		return fmt.Errorf("commit the offsets of group %q: %w", s.opts.ID, err)
	}
	return nil
}

// Close releases the connections.
func (o *Offsets) Close() { o.transport.CloseIdleConnections() }
