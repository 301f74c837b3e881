package bus

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/kafka/producer"
)

// GapRecord is the value of the Kafka record that [Publisher.Gap] writes.
const GapRecord = `{"type":"gap"}`

// Publisher announces changes. It is safe for concurrent use; share one.
type Publisher struct{ to destination }

// destination takes valid events and returns once they are safe.
type destination interface {
	send(context.Context, []Event) error
	close()
}

// NewKafkaPublisher returns a publisher that writes to a Kafka topic with
// acks=all, keyed by URL. It connects at the first Publish.
func NewKafkaPublisher(c cluster.Options, topic string) *Publisher {
	return &Publisher{to: kafkaTopic{producer.New(producer.Options{Cluster: c, Topic: topic, AutoCreate: true})}}
}

// Publish returns nil once the events are safe. Events about one URL keep their order.
//
// If one is invalid, none is sent and the error wraps ErrInvalid. Other failures
// are retried until ctx ends, or for ten seconds if ctx has no deadline. After such
// an error some events may have been published; publishing one twice is harmless.
func (p *Publisher) Publish(ctx context.Context, events ...Event) error {
	if len(events) == 0 {
		return nil
	}
	events = slices.Clone(events)
	now := time.Now().UnixMilli()
	for i := range events {
		if err := events[i].Validate(); err != nil {
			return err
		}
		if events[i].T == 0 {
			events[i].T = now
		}
	}
	ctx, cancel := producer.Bound(ctx)
	defer cancel()
	return p.to.send(ctx, events)
}

// Created announces a new resource.
func (p *Publisher) Created(ctx context.Context, topic, url string) error {
	return p.Publish(ctx, Event{Topic: topic, Type: Create, URL: url})
}

// Updated announces that a resource changed.
func (p *Publisher) Updated(ctx context.Context, topic, url string) error {
	return p.Publish(ctx, Event{Topic: topic, Type: Update, URL: url})
}

// Deleted announces that a resource is gone.
func (p *Publisher) Deleted(ctx context.Context, topic, url string) error {
	return p.Publish(ctx, Event{Topic: topic, Type: Delete, URL: url})
}

// Noop announces that a resource exists, for subscribers that are catching up.
func (p *Publisher) Noop(ctx context.Context, topic, url string) error {
	return p.Publish(ctx, Event{Topic: topic, Type: Noop, URL: url})
}

// Gap tells every façade that reads the topic that events were lost, so that it
// checks all its copies again. Only a Kafka publisher can.
func (p *Publisher) Gap(ctx context.Context) error {
	topic, ok := p.to.(kafkaTopic)
	if !ok {
		return errors.New("publish: only a Kafka publisher can announce a gap")
	}
	_, err := topic.producer.Write(ctx, producer.Record{Key: []byte(GapHeader), Value: []byte(GapRecord)})
	return err
}

// Close releases the connections. Nothing is buffered, so there is nothing to flush.
func (p *Publisher) Close() error {
	p.to.close()
	return nil
}

type kafkaTopic struct{ producer *producer.Producer }

func (k kafkaTopic) send(ctx context.Context, events []Event) error {
	records := make([]producer.Record, len(events))
	for i, e := range events {
		value, err := e.JSON()
		if err != nil {
			return err
		}
		records[i] = producer.Record{Key: []byte(e.URL), Value: value}
	}
	_, err := k.producer.Write(ctx, records...)
	return err
}

func (k kafkaTopic) close() { k.producer.Close() }
