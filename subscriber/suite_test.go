package subscriber_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/apache"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/internal/mapping"
	"github.com/portico-bff/portico/subscriber"
)

var scenarios = []struct {
	name string
	run  func(*world)
}{
	{"starts at the end", startsAtTheEnd},
	{"waits for a missing topic", waitsForAMissingTopic},
	{"skips what is no event", skipsWhatIsNoEvent},
	{"maps records", mapsRecords},
	{"confirms nothing that is not applied", confirmsNothingUnapplied},
	{"confirms while never at the end", confirmsWhileBusy},
	{"reads new partitions from their start", readsNewPartitions},
	{"follows leaders", followsLeaders},
	{"reads every codec", readsEveryCodec},
	{"reads a record larger than a fetch", readsALargeRecord},
	{"reads only committed transactions", readsTransactions},
	{"reads the Java producer", readsTheJavaProducer},
	{"catches up after a black hole", survivesABlackHole},
	{"catches up over compacted records", readsCompactedRecords},
	{"restarts after deleted records", restartsAfterDeletedRecords},
	{"restarts after a recreated topic has grown", restartsAfterRecreation},
	{"catches up after an outage", survivesAnOutage},
	{"restarts after a log is cut back and written over", restartsAfterTruncation},
	{"shares connections among 200 partitions", sharesConnections},
}

// A real cluster is slow to start, so its scenarios take turns on one.
func TestOnApacheKafka(t *testing.T) {
	gate := &broker.Gate{}
	kafka := realKafka(t, broker.Options{Brokers: 2, Gate: gate})
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(newWorld(t, kafka, gate)) })
	}
}

func TestOnTheEmbeddedBroker(t *testing.T) {
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			t.Parallel()
			gate := &broker.Gate{}
			scenario.run(newWorld(t, embedded(t, broker.Options{Brokers: 2, Gate: gate}), gate))
		})
	}
}

func startsAtTheEnd(w *world) {
	w.create(3)
	w.publish(3, 5)
	s := w.subscribe()
	s.sync()
	s.gets(w.publish(3, 10))
	s.eventually("no problem", func() bool { return s.Status().Problem == "" })
	if got := s.Status(); got.Applied != 30 || got.Partitions != 3 || got.Lag != 0 || got.Gaps != 0 {
		w.Errorf("status %+v", got)
	}
}

func waitsForAMissingTopic(w *world) {
	s := w.subscribe()
	s.complains(fmt.Sprintf("topic %q does not exist", w.topic))
	w.create(2)
	s.sync()
	s.gets(w.publish(2, 1))
	s.eventually("both in the log", func() bool {
		return strings.Contains(s.logged(), "does not exist") && strings.Contains(s.logged(), `msg="caught up`)
	})
}

func skipsWhatIsNoEvent(w *world) {
	s := w.follow(1)
	cloud, gone := newURL(), newURL()
	records := []*kgo.Record{
		kgo.StringRecord(`{"specversion":"1.0","id":"1","source":"/shop","type":"shop.product.updated","subject":"` + cloud + `"}`),
		{Key: []byte(gone)},
	}
	for range 25 {
		records = append(records, kgo.StringRecord("\x00secret"), kgo.StringRecord(`{"type":"update"}`), kgo.SliceRecord([]byte{}), &kgo.Record{})
	}
	w.send(w.producer(), records...)
	s.gets(append(w.publish(1, 1), cloud, gone))
	if got := s.Status(); got.Skipped != 100 || got.Applied != 3 {
		w.Errorf("status %+v", got)
	}
	if lines := strings.Count(s.logged(), "could not be read"); lines == 0 || lines > 20 || strings.Contains(s.logged(), "secret") {
		w.Errorf("100 bad records gave %d lines of log", lines)
	}
}

func (w *world) compile(rule mapping.Rule) *mapping.Mapping {
	m, err := mapping.Compile(rule)
	must(w.T, err)
	return m
}

func mapsRecords(w *world) {
	w.create(1)
	s := watch(w.T, subscriber.Options{Cluster: cluster.Options{Brokers: w.Addrs()}, Topics: []subscriber.Topic{
		{Name: w.topic, Mapping: w.compile(mapping.Rule{URL: "http://shop/p/{id}", Vars: map[string]string{"id": "after.id"}, Type: "op"})},
		{Name: w.topic, Mapping: w.compile(mapping.Rule{URL: "http://shop/b/{id}", Vars: map[string]string{"id": "after.brand"}})},
	}})
	s.sync()
	w.send(w.producer(),
		kgo.StringRecord(`{"op":"u","before":{"id":7,"brand":1},"after":{"id":7,"brand":2}}`),
		kgo.KeyStringRecord(`{"id":8}`, `{"op":"d","before":{"id":8,"brand":3},"after":null}`),
		&kgo.Record{Key: []byte(`{"id":8}`)})
	s.gets([]string{"http://shop/p/7", "http://shop/b/1", "http://shop/b/2", "http://shop/p/8", "http://shop/b/3"})
	if got := s.Status(); got.Skipped != 0 || got.Applied != 5 {
		w.Errorf("status %+v", got)
	}
}

func confirmsNothingUnapplied(w *world) {
	s := w.follow(4)
	release := make(chan struct{})
	hold := func(bus.Event) {
		select {
		case <-release:
		case <-w.Context().Done():
		}
	}
	s.beforeApply.Store(&hold)
	urls, acked := w.publish(1, 1), time.Now()
	s.eventually("the proof lapse", func() bool { return s.Status().Problem != "" })
	close(release)
	s.expect(acked, 1, urls...)
}

// Each event is applied only once two more are acknowledged, and each is too
// large to share a fetch, so every reply's watermark is ahead of the reader.
func confirmsWhileBusy(w *world) {
	s := w.follow(1)
	client := w.producer(kgo.ProducerBatchCompression(kgo.NoCompression()))
	next := make(chan struct{})
	hold := func(bus.Event) {
		select {
		case <-next:
		case <-w.Context().Done():
		}
	}
	s.beforeApply.Store(&hold)
	publish := func() string {
		url := newURL()
		w.send(client, kgo.StringRecord(eventJSON(url)+strings.Repeat(" ", 600<<10)))
		return url
	}
	urls, acked := []string{publish(), publish(), publish()}, time.Now()
	for range 200 {
		if _, ok := s.covering(acked); ok {
			s.expect(acked, 1, urls...)
			return
		}
		publish()
		next <- struct{}{}
		time.Sleep(maxLag / 20)
	}
	w.Fatal("a reader that keeps up was never confirmed")
}

func readsNewPartitions(w *world) {
	s := w.follow(1)
	var urls []string
	acked := w.cutOff(s, func() {
		must(w.T, w.admin.GrowTopic(w.topic, 3))
		urls = w.publish(3, 2)
	})
	s.expect(acked, 1, urls...)

	must(w.T, w.admin.GrowTopic(w.topic, 6))
	s.gets(w.publish(6, 2))
}

func followsLeaders(w *world) {
	s := w.follow(4)
	for round := range 4 {
		must(w.T, w.MoveLeaders(w.topic))
		if round == 2 {
			s.gets(nil) // a leadership in which nothing is written
		} else {
			s.gets(w.publish(4, 3))
		}
	}
}

func readsEveryCodec(w *world) {
	s := w.follow(1)
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		s.gets(w.publishWith(w.producer(kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(20*time.Millisecond)), 1, 500))
	}
}

func readsALargeRecord(w *world) {
	must(w.T, w.admin.CreateTopic(w.topic, 1, map[string]string{"max.message.bytes": "8000000"}))
	s := w.subscribe()
	s.sync()
	client := w.producer(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(7<<20))
	w.send(client, kgo.SliceRecord(make([]byte, 6<<20)))
	s.gets(w.publish(1, 1))
}

func readsTransactions(w *world) {
	s := w.follow(2)
	client := w.producer(kgo.TransactionalID(w.topic))
	transact := func(end kgo.TransactionEndTry, meanwhile func()) []string {
		must(w.T, client.BeginTransaction())
		urls := w.publishWith(client, 2, 3)
		meanwhile()
		must(w.T, client.EndTransaction(w.Context(), end))
		return urls
	}
	aborted := transact(kgo.TryAbort, func() {})
	s.gets(transact(kgo.TryCommit, func() {}))

	// An acknowledged record that is stuck behind an open transaction.
	var behind []string
	var acked time.Time
	var late *witness
	committed := transact(kgo.TryCommit, func() {
		behind, acked = w.publish(2, 1), time.Now()
		s.complains("open transaction")
		late = w.subscribe()
		late.complains("open transaction")
	})
	s.expect(acked, 1, behind...)
	late.gets(committed)

	aborted = append(aborted, transact(kgo.TryAbort, func() {})...)
	s.gets(committed)
	counts := s.counts(s.sync())
	if slices.ContainsFunc(aborted, func(url string) bool { return counts[url] > 0 }) || s.Status().Skipped > 0 {
		w.Errorf("an aborted record or a marker was read; status %+v", s.Status())
	}
}

func readsTheJavaProducer(w *world) {
	kafka := w.apacheOnly()
	s := w.follow(3)
	var batches []apache.Batch
	var urls []string
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		for _, mode := range []string{"plain", "abort", "commit"} {
			batch := apache.Batch{Codec: codec, Mode: mode}
			for range 300 {
				url := newURL()
				batch.Values = append(batch.Values, eventJSON(url))
				if mode != "abort" {
					urls = append(urls, url)
				}
			}
			batches = append(batches, batch)
		}
	}
	must(w.T, kafka.Feed(w.topic, batches))
	s.gets(urls)
	if got := s.Status(); got.Applied != uint64(len(urls)) || got.Skipped != 0 {
		w.Errorf("%d were committed; status %+v", len(urls), got)
	}
}

func survivesABlackHole(w *world) {
	s := w.follow(2)
	var urls []string
	acked := w.cutOff(s, func() { urls = w.publish(2, 5) })
	s.expect(acked, 1, urls...)
}

func readsCompactedRecords(w *world) {
	must(w.T, w.admin.CreateTopic(w.topic, 1, map[string]string{
		"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.01",
	}))
	s := w.subscribe()
	s.sync()
	client := w.producer(kgo.ProducerLinger(20 * time.Millisecond))
	update := func(urls ...string) {
		var records []*kgo.Record
		for _, url := range urls {
			records = append(records, kgo.KeyStringRecord(url, eventJSON(url)))
		}
		w.send(client, records...)
	}
	first, second, hot := newURL(), newURL(), newURL()
	acked := w.cutOff(s, func() {
		update(first, hot, hot)
		update(hot, hot)
		update(hot, second, hot)
		s.eventually("compaction", func() bool {
			update(hot)
			if fake, ok := w.Cluster.(*broker.Broker); ok {
				fake.Fake().Compact()
			}
			time.Sleep(200 * time.Millisecond)
			return w.firstOffsets(2)[1] == 6
		})
	})
	s.expect(acked, 1, first, second)
	if s.counts(s.sync())[hot] == 0 {
		w.Error("the key that was compacted was never applied")
	}
}

// firstOffsets returns where the oldest n records of partition 0 are.
func (w *world) firstOffsets(n int) (offsets []int64) {
	client, err := broker.Connect(w.Addrs(), kgo.ConsumeTopics(w.topic), kgo.FetchMaxWait(50*time.Millisecond))
	must(w.T, err)
	defer client.Close()
	for len(offsets) < n {
		client.PollFetches(w.Context()).EachRecord(func(r *kgo.Record) { offsets = append(offsets, r.Offset) })
	}
	return offsets
}

func restartsAfterDeletedRecords(w *world) {
	s := w.follow(4)
	s.gets(w.publish(4, 2))
	must(w.T, w.admin.DeleteRecords(w.topic))
	must(w.T, w.MoveLeaders(w.topic))
	s.gets(nil) // those had all been read

	acked := w.cutOff(s, func() {
		w.publish(1, 2)
		must(w.T, w.admin.DeleteRecords(w.topic))
	})
	s.expect(acked, 2)
	s.sync()
	urls := w.publish(4, 1)
	s.expect(time.Now(), 2, urls...)
	if got := s.Status(); got.Gaps != 1 {
		w.Errorf("status %+v", got)
	}
}

func restartsAfterRecreation(w *world) {
	s := w.follow(2)
	s.gets(w.publish(2, 3))
	acked := w.cutOff(s, func() {
		must(w.T, w.admin.DeleteTopic(w.topic))
		w.create(2)
		w.publish(2, 10)
	})
	s.expect(acked, 2)
	s.sync()
	urls := w.publish(2, 1)
	s.expect(time.Now(), 2, urls...)
}

func survivesAnOutage(w *world) {
	s := w.follow(4)
	s.gets(w.publish(4, 3))
	w.Kill()
	killed := time.Now()
	late := w.subscribe()
	s.complains("cannot connect")
	late.complains("cannot connect")
	if _, ok := s.covering(killed); ok {
		w.Error("confirmed with no broker")
	}
	must(w.T, w.Restart())
	s.gets(w.publish(4, 3))
	late.sync()
	late.gets(w.publish(4, 3))

	if kafka, ok := w.Cluster.(*apache.Kafka); ok {
		must(w.T, kafka.KillBroker(1))
		s.gets(w.publish(4, 3))
		must(w.T, kafka.Restart())
	}
}

func restartsAfterTruncation(w *world) {
	kafka := w.apacheOnly()
	s := w.follow(1)
	for range 6 {
		s.gets(w.publish(1, 2))
	}
	acked := w.cutOff(s, func() {
		kafka.Kill()
		must(w.T, kafka.HalveLogs(w.topic))
		must(w.T, kafka.Restart())
		w.publish(1, 50)
	})
	s.expect(acked, 2)
}

func (w *world) apacheOnly() *apache.Kafka {
	kafka, ok := w.Cluster.(*apache.Kafka)
	if !ok {
		w.Skip("runs on Apache Kafka only")
	}
	return kafka
}

func sharesConnections(w *world) {
	s := w.follow(200)
	s.gets(w.publish(200, 2))
	s.eventually("one connection for each broker and one for metadata", func() bool { return w.gate.Connections() <= 3 })
}
