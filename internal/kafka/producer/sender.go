package producer

// Locking: Producer.mu guards the queues. From enqueue until its done channel
// closes, a parcel and its entries belong to the sender.

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"

	"github.com/portico-bff/portico/internal/pause"
)

var errUnanswered = errors.New("the broker's answer left out a partition")

// entry is a record on its way, and the outcome of its last attempt.
type entry struct {
	Record
	position *Position
	err      error
}

// parcel is one caller's entries for one broker.
type parcel struct {
	entries   []*entry
	size      int
	abandoned <-chan struct{}
	done      chan struct{}
}

func (p *parcel) add(e *entry) {
	p.entries = append(p.entries, e)
	p.size += e.size()
}

func (p *Producer) enqueue(parcels map[int32]*parcel) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		return ErrClosed
	}
	for broker, parcel := range parcels {
		queue, running := p.waiting[broker]
		p.waiting[broker] = append(queue, parcel)
		if !running {
			p.senders.Go(func() { p.drain(broker) })
		}
	}
	return nil
}

// drain sends a broker's queue, one request at a time, until it is empty.
func (p *Producer) drain(broker int32) {
	for parcels := p.take(broker); len(parcels) > 0; parcels = p.take(broker) {
		throttle := p.send(parcels)
		for _, sent := range parcels {
			close(sent.done)
		}
		if throttle > 0 {
			pause.For(p.open, throttle) // a request sent sooner would go unread, time out and be sent twice (KIP-219)
		}
	}
}

// take removes one request's worth from a broker's queue. If there is none, the sender must exit.
func (p *Producer) take(broker int32) (taken []*parcel) {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue, size := p.waiting[broker], 0
	for ; len(queue) > 0 && (size == 0 || size+queue[0].size <= batchBytes); queue = queue[1:] {
		select {
		case <-queue[0].abandoned:
		default:
			taken, size = append(taken, queue[0]), size+queue[0].size
		}
	}
	if len(taken) == 0 {
		delete(p.waiting, broker)
	} else {
		p.waiting[broker] = queue
	}
	return taken
}

// send makes one produce request and writes the outcome into each entry. It
// returns how long the broker asks to be left alone.
func (p *Producer) send(parcels []*parcel) time.Duration {
	byPartition := map[int32][]*entry{}
	for _, parcel := range parcels {
		for _, e := range parcel.entries {
			partition := int32(e.position.Partition)
			byPartition[partition] = append(byPartition[partition], e)
		}
	}
	answers, throttle, err := p.produce(byPartition)
	failed := false
	for partition, entries := range byPartition {
		answer, answered := answers[partition]
		outcome := err
		if answer.ErrorCode != 0 {
			outcome = kafka.Error(answer.ErrorCode)
		} else if err == nil && !answered {
			outcome = errUnanswered
		}
		for i, e := range entries {
			e.err, e.position.Offset = outcome, answer.BaseOffset+int64(i)
		}
		failed = failed || outcome != nil
	}
	if failed {
		p.router.reconnect()
	}
	return throttle
}

func (p *Producer) produce(byPartition map[int32][]*entry) (map[int32]produce.ResponsePartition, time.Duration, error) {
	topic := produce.RequestTopic{Topic: p.topic}
	for partition, entries := range byPartition {
		records := make([]protocol.Record, len(entries))
		for i, e := range entries {
			records[i] = protocol.Record{Key: protocol.NewBytes(e.Key), Value: protocol.NewBytes(e.Value)}
		}
		topic.Partitions = append(topic.Partitions, produce.RequestPartition{
			Partition: partition,
			RecordSet: protocol.RecordSet{Records: protocol.NewRecordReader(records...)},
		})
	}
	ctx, cancel := context.WithTimeout(p.open, requestTimeout)
	defer cancel()
	response, err := p.router.roundTrip(ctx, &produce.Request{
		Acks:    int16(kafka.RequireAll),
		Timeout: int32(requestTimeout.Milliseconds()),
		Topics:  []produce.RequestTopic{topic},
	})
	if err != nil {
		return nil, 0, err
	}
	answers := make(map[int32]produce.ResponsePartition, len(byPartition))
	reply := response.(*produce.Response)
	for _, t := range reply.Topics {
		for _, answer := range t.Partitions {
			answers[answer.Partition] = answer
		}
	}
	return answers, time.Duration(reply.ThrottleTimeMs) * time.Millisecond, nil
}
