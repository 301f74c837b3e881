package wire

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/segmentio/kafka-go/protocol"
)

// Metadata is one broker's view of the cluster.
type Metadata struct {
	// Brokers maps node ids to host:port.
	Brokers map[int32]string
	Topics  map[string]Topic
}

// TopicID tells a topic from an earlier one of the same name (KIP-516).
type TopicID [16]byte

// Topic is what a broker knows of a topic, unless Err is set.
type Topic struct {
	Err error
	ID  TopicID
	// Leaders is indexed by partition.
	Leaders []Leader
}

// Leader names the broker that serves a partition; Node is -1 if none does.
// Epoch rises whenever the leadership changes.
type Leader struct{ Node, Epoch int32 }

const metadataWithIDs protocol.OverrideTypeKey = 10

type metadataRequest struct {
	_                 struct{}        `kafka:"min=v10,max=v10,tag"`
	Topics            []metadataTopic `kafka:"min=v10,max=v10"`
	CreateTopics      bool            `kafka:"min=v10,max=v10"`
	ClusterOperations bool            `kafka:"min=v10,max=v10"`
	TopicOperations   bool            `kafka:"min=v10,max=v10"`
}

type metadataTopic struct {
	IDHigh int64  `kafka:"min=v10,max=v10"`
	IDLow  int64  `kafka:"min=v10,max=v10"`
	Name   string `kafka:"min=v10,max=v10"`
}

func (*metadataRequest) ApiKey() protocol.ApiKey { return protocol.Metadata } //nolint:revive // kafka-go's spelling

func (*metadataRequest) TypeKey() protocol.OverrideTypeKey { return metadataWithIDs }

// Metadata asks about topics. It is never cached and never creates one.
func (c *Conn) Metadata(topics []string) (Metadata, error) {
	request := &metadataRequest{}
	for _, name := range topics {
		request.Topics = append(request.Topics, metadataTopic{Name: name})
	}
	body, err := c.exchange(request)
	if hungUp(err) {
		// What a broker does with a client that has skipped authentication.
		err = fmt.Errorf("%w (is it stopping, or does it expect SASL?)", err)
	}
	if err != nil {
		return Metadata{}, err
	}
	return decodeMetadata(body)
}

func decodeMetadata(body []byte) (Metadata, error) {
	m := Metadata{Brokers: map[int32]string{}, Topics: map[string]Topic{}}
	in := cursor{rest: body}
	in.skipTags()
	in.int32() // throttle time
	for range in.compactLength() {
		node, host, port := in.int32(), in.compactString(), in.int32()
		m.Brokers[node] = net.JoinHostPort(host, strconv.Itoa(int(port)))
		in.compactString() // rack
		in.skipTags()
	}
	in.compactString() // cluster id
	in.int32()         // controller
	for range in.compactLength() {
		topic := Topic{Err: codeError(in.int16())}
		name := in.compactString()
		copy(topic.ID[:], in.take(16))
		in.take(1) // is internal
		topic.Leaders = make([]Leader, in.compactLength())
		for range topic.Leaders {
			in.int16() // an error here is about replicas, or shows as no leader
			index := in.int32()
			if index < 0 || int(index) >= len(topic.Leaders) {
				return Metadata{}, fmt.Errorf("its list of partitions for %q has holes", name)
			}
			topic.Leaders[index] = Leader{Node: in.int32(), Epoch: in.int32()}
			for range 3 { // replicas: all, in sync, offline
				in.take(4 * in.compactLength())
			}
			in.skipTags()
		}
		in.int32() // authorised operations
		in.skipTags()
		m.Topics[name] = topic
	}
	if in.short {
		return Metadata{}, errors.New("its metadata is cut short")
	}
	return m, nil
}
