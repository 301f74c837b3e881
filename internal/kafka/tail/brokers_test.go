package tail_test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/apache"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
)

type offer = kmsg.ApiVersionsResponseApiKey

func versions(key kmsg.Key, oldest, newest int16) offer {
	return offer{ApiKey: key.Int16(), MinVersion: oldest, MaxVersion: newest}
}

func TestBrokersThatOfferOtherVersions(t *testing.T) {
	try := func(t *testing.T, gate *broker.Gate, addrs []string) {
		write := writer(t, addrs)
		for name, offered := range map[string][]offer{
			"as Redpanda does": {versions(kmsg.ListOffsets, 0, 4), versions(kmsg.Fetch, 4, 11)},
			"the oldest that serve": {
				versions(kmsg.Metadata, 0, 10), versions(kmsg.ListOffsets, 0, 4), versions(kmsg.OffsetForLeaderEpoch, 0, 2), versions(kmsg.Fetch, 0, 9),
			},
			"only recent ones": {
				versions(kmsg.Metadata, 12, 99), versions(kmsg.ListOffsets, 7, 99), versions(kmsg.OffsetForLeaderEpoch, 4, 99), versions(kmsg.Fetch, 12, 99),
			},
		} {
			t.Run(name, func(t *testing.T) {
				gate.Offer(offered...)
				w := watch(t, cluster.Options{Brokers: addrs}, topic)
				w.expect(topic, "restart")
				write(&kgo.Record{Topic: topic, Value: []byte("a")})
				w.expect(topic, "restart", "a")
			})
		}
		for problem, offered := range map[string]offer{
			"Metadata up to version 8, and Portico needs version 10 for topic ids":       versions(kmsg.Metadata, 0, 8),
			"ListOffsets up to version 3, and Portico needs version 4 for leader epochs": versions(kmsg.ListOffsets, 0, 3),
			"Fetch from version 30, and Portico speaks up to version 12":                 versions(kmsg.Fetch, 30, 31),
		} {
			t.Run(problem, func(t *testing.T) {
				gate.Offer(offered)
				watch(t, cluster.Options{Brokers: addrs}, topic).complains(topic, problem)
			})
		}
	}
	t.Run("embedded", func(t *testing.T) {
		gate := &broker.Gate{}
		b, _ := startBroker(t, broker.Options{Topics: []string{topic}, Gate: gate})
		try(t, gate, b.Addrs())
	})
	t.Run("apache", func(t *testing.T) {
		if !apache.Available() {
			t.Skipf("needs Apache Kafka: export %s=$(.ci/kafka)", apache.LibsVariable)
		}
		gate := &broker.Gate{}
		k, err := apache.Start(broker.Options{Topics: []string{topic}, Gate: gate})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(k.Close)
		try(t, gate, k.Addrs())
	})
}

func TestAThrottledReaderWaitsAndNamesTheQuota(t *testing.T) {
	const throttle = 500 * time.Millisecond
	b, write := startBroker(t, broker.Options{Topics: []string{topic}})
	w := watch(t, cluster.Options{Brokers: b.Addrs()}, topic)
	w.expect(topic, "restart")

	var over, early atomic.Bool
	var throttled atomic.Int64
	var last time.Time
	over.Store(true)
	fake := b.Fake()
	fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if fake.KeepControl(); time.Since(last) < throttle {
			early.Store(true)
		}
		if !over.Load() {
			return nil, nil, false
		}
		reply := request.ResponseKind().(*kmsg.FetchResponse) // empty, as Kafka's is
		reply.ThrottleMillis, last = int32(throttle.Milliseconds()), time.Now()
		throttled.Add(1)
		return reply, nil, true
	})
	w.complains(topic, fmt.Sprintf("throttles client %q for 500ms", cluster.ClientID()))
	poll.Eventually(t, "it has asked again", func() bool { return throttled.Load() >= 2 })
	over.Store(false)
	write(&kgo.Record{Topic: topic, Value: []byte("a")})
	w.expect(topic, "restart", "a")
	if early.Load() {
		t.Error("a fetch came before the throttle had ended")
	}
	if !strings.HasSuffix(cluster.ClientID(), fmt.Sprint("-", os.Getpid())) {
		t.Errorf("replicas on one host would share the quota of %q", cluster.ClientID())
	}
}
