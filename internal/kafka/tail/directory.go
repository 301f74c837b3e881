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

// directory asks for metadata over a connection of its own, so that the
// question never queues behind a waiting fetch.
type directory struct {
	cluster cluster.Options
	timeout time.Duration
	learnt  map[int32]string // brokers named by the last answer
	conn    *wire.Conn
}

// lookUp asks the broker that answered last, or else the others in a random order.
func (d *directory) lookUp(ctx context.Context, topics []string) (wire.Metadata, error) {
	if d.conn != nil {
		if metadata, err := d.ask(topics); err == nil {
			return metadata, nil
		}
	}
	addrs := slices.AppendSeq(slices.Clone(d.cluster.Brokers), maps.Values(d.learnt))
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)

	var failure error
	for _, i := range rand.Perm(len(addrs)) {
		addr := addrs[i]
		var metadata wire.Metadata
		var err error
		if d.conn, err = wire.Dial(ctx, d.cluster, addr, d.timeout); err == nil {
			if metadata, err = d.ask(topics); err == nil {
				return metadata, nil
			}
		}
		failure = cmp.Or(failure, brokerError(addr, err))
	}
	return wire.Metadata{}, cmp.Or(failure, errors.New("no broker is configured"))
}

func (d *directory) ask(topics []string) (wire.Metadata, error) {
	metadata, err := d.conn.Metadata(topics)
	if err != nil {
		d.hangUp()
		return metadata, err
	}
	d.learnt = metadata.Brokers
	return metadata, nil
}

func (d *directory) hangUp() {
	if d.conn != nil {
		d.conn.Close()
		d.conn = nil
	}
}

func brokerError(addr string, err error) error { return fmt.Errorf("broker %s: %w", addr, err) }

// adopt brings the known partitions up to metadata. It reports whether they
// already were all that there are.
func (r *Reader) adopt(metadata wire.Metadata) (same bool, failure error) {
	same = true
	for _, name := range r.opts.Topics {
		listed := metadata.Topics[name]
		if err := checkTopic(name, listed); err != nil {
			// The place is kept: a broker that is starting may not know the topic yet.
			same, failure = false, cmp.Or(failure, err)
			delete(metadata.Topics, name)
			continue
		}
		known := r.topics[name]
		fresh := known == nil || known.id != listed.ID
		if !fresh && len(listed.Leaders) <= len(known.partitions) {
			continue
		}
		same = false
		if fresh && known != nil {
			r.opts.Logger.Warn("Kafka topic was deleted and created again", "topic", name)
			r.stopFetchers()
		}
		if fresh {
			known = &topicState{id: listed.ID}
		}
		r.mu.Lock()
		r.topics[name] = known
		for i := len(known.partitions); i < len(listed.Leaders); i++ {
			// A partition added to a known topic is placed at offset 0.
			position := wire.Position{Partition: wire.Partition{Topic: name, Index: int32(i)}}
			p := &partition{Position: position, topicID: listed.ID, placed: !fresh}
			r.feed.resume(p)
			known.partitions = append(known.partitions, p)
		}
		r.mu.Unlock()
	}
	return same, failure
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
