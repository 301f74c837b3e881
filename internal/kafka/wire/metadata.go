package wire

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Metadata is one broker's view of the cluster.
type Metadata struct {
	// Brokers maps node ids to host:port.
	Brokers map[int32]string
	Topics  map[string]Topic
}

// Topic is what a broker knows of a topic, unless Err is set.
type Topic struct {
	Err error
	// ID tells it from an earlier topic of the same name (KIP-516). It is in hex, or "".
	ID string
	// Leaders is indexed by partition.
	Leaders []Leader
}

// Leader names the broker that serves a partition; Node is -1 if none does.
// Epoch rises whenever the leadership changes.
type Leader struct{ Node, Epoch int32 }

// Metadata asks about topics. It is never cached and never creates one.
func (c *Conn) Metadata(topics []string) (Metadata, error) {
	request := &kmsg.MetadataRequest{}
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	var reply kmsg.MetadataResponse
	err := c.call(request, &reply)
	if hungUp(err) {
		// What a broker does with a client that has skipped authentication.
		err = fmt.Errorf("%w (is it stopping, or does it expect SASL?)", err)
	}
	if err != nil {
		return Metadata{}, err
	}
	m := Metadata{Brokers: map[int32]string{}, Topics: map[string]Topic{}}
	for _, b := range reply.Brokers {
		m.Brokers[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	for _, t := range reply.Topics {
		topic := Topic{Err: codeError(t.ErrorCode), Leaders: make([]Leader, len(t.Partitions))}
		if t.TopicID != [16]byte{} {
			topic.ID = hex.EncodeToString(t.TopicID[:])
		}
		// A partition's own error is about its replicas, or shows as no leader.
		for _, p := range t.Partitions {
			if p.Partition < 0 || int(p.Partition) >= len(topic.Leaders) {
				return Metadata{}, errors.New("its list of partitions has holes")
			}
			topic.Leaders[p.Partition] = Leader{Node: p.Leader, Epoch: p.LeaderEpoch}
		}
		if t.Topic != nil {
			m.Topics[*t.Topic] = topic
		}
	}
	return m, nil
}
