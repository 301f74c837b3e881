package tail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/kafka/wire"
)

// metadataClient asks for metadata over a connection of its own, so that the
// question never queues behind a waiting fetch.
type metadataClient struct {
	cluster     cluster.Options
	timeout     time.Duration
	lastBrokers map[int32]string // brokers named by the last answer
	conn        *wire.Conn
	dialledAt   time.Time
}

// lookUp asks the broker that answered last, or else the others in a random order.
func (d *metadataClient) lookUp(ctx context.Context, topics []string) (wire.Metadata, error) {
	if d.conn != nil {
		if metadata, err := d.ask(topics); err == nil {
			return metadata, nil
		}
	}
	addrs := slices.AppendSeq(slices.Clone(d.cluster.Brokers), maps.Values(d.lastBrokers))
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)

	var failure error
	for _, i := range rand.Perm(len(addrs)) {
		addr := addrs[i]
		var metadata wire.Metadata
		var err error
		d.dialledAt = time.Now()
		if d.conn, err = wire.Dial(ctx, d.cluster, addr, d.timeout); err == nil {
			if metadata, err = d.ask(topics); err == nil {
				return metadata, nil
			}
		}
		failure = cmp.Or(failure, brokerError(addr, err))
	}
	return wire.Metadata{}, cmp.Or(failure, errors.New("no broker is configured"))
}

func (d *metadataClient) ask(topics []string) (wire.Metadata, error) {
	metadata, err := d.conn.Metadata(topics)
	if err != nil {
		d.hangUp()
		return metadata, err
	}
	d.lastBrokers = metadata.Brokers
	return metadata, nil
}

func (d *metadataClient) throttled() error {
	if d.conn == nil {
		return nil
	}
	return d.conn.Throttled()
}

func (d *metadataClient) waitOutThrottle() {
	if d.conn != nil {
		d.conn.WaitOutThrottle()
	}
}

func (d *metadataClient) hangUp() {
	if d.conn != nil {
		d.conn.Close()
		d.conn = nil
	}
}

func brokerError(addr string, err error) error { return fmt.Errorf("broker %s: %w", addr, err) }

// updatePartitions brings t's partitions up to metadata. It reports whether they already
// were all that there are.
func (r *Reader) updatePartitions(t *topicState, metadata wire.Metadata) (same bool) {
	listed := metadata.Topics[t.name]
	fault := checkTopic(t.name, listed)
	if fault == nil && t.id != "" && t.id != listed.ID {
		r.opts.Logger.Warn("Kafka topic was deleted and created again", "topic", t.name)
		r.stopFetchers()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t.fault, t.missing = fault, errors.Is(listed.Err, kafka.UnknownTopicOrPartition)
	if fault != nil {
		// The place is kept: a broker that is starting may not know the topic yet.
		t.wasMissing = t.wasMissing || t.missing
		return false
	}
	// What has appeared since start-up is read from offset 0.
	appeared := t.id == listed.ID || t.id == "" && t.wasMissing
	if t.id != listed.ID {
		t.id, t.partitions = listed.ID, nil
	}
	same = len(listed.Leaders) <= len(t.partitions)
	for i := len(t.partitions); i < len(listed.Leaders); i++ {
		p := &partition{Position: wire.Position{Partition: wire.Partition{Topic: t.name, Index: int32(i)}}, topicID: t.id, hasOffset: appeared}
		r.feed.resume(p)
		t.partitions = append(t.partitions, p)
	}
	return same
}

func checkTopic(name string, t wire.Topic) error {
	switch {
	case errors.Is(t.Err, kafka.UnknownTopicOrPartition):
		return fmt.Errorf("topic %q does not exist: create it, or fix its name", name)
	case t.Err != nil:
		return fmt.Errorf("topic %q: %w", name, t.Err)
	case len(t.Leaders) == 0:
		return fmt.Errorf("topic %q has no partitions yet", name)
	case t.ID == "":
		return fmt.Errorf("topic %q has no id: the cluster must run the protocol of Kafka 2.8 or later", name)
	}
	return nil
}
