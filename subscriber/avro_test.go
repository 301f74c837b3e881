package subscriber_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/portico-bff/portico/fixtures/poll"
)

const (
	rowSchema    = `{"type":"record","name":"Row","fields":[{"name":"id","type":{"type":"bytes","logicalType":"decimal","precision":10,"scale":0}}]}`
	changeSchema = `{"type":"record","name":"Change","fields":[{"name":"before","type":["null","Row"]},{"name":"after","type":["null","Row"]},{"name":"op","type":"string"}]}`

	// Written by hand from Avro's specification: the framing, then no before, an after whose id is 73, and "u".
	avroKey    = "\x00\x00\x00\x00\x01" + "\x02I"
	avroChange = "\x00\x00\x00\x00\x02" + "\x00" + "\x02\x02I" + "\x02u"
)

// newRegistry serves the schemas to the user ann. It does not answer while down is set.
func newRegistry(t *testing.T, down *atomic.Bool) string {
	fake := srfake.NewRegistry(srfake.WithAuth("Basic YW5uOnNlY3JldA=="))
	fake.SeedSchema("row", 1, 1, sr.Schema{Schema: rowSchema})
	fake.SeedSchema("change", 1, 2, sr.Schema{Schema: changeSchema, References: []sr.SchemaReference{{Name: "Row", Subject: "row", Version: 1}}})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if poll.Until(r.Context(), "it is up", func() bool { return !down.Load() }) == nil {
			fake.Handler().ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return "schema_registry: {url: '" + server.URL + "', user: ann, password: secret}, "
}

func TestAvroIsReadAndADownRegistryLeavesNothingOutdated(t *testing.T) {
	var down atomic.Bool
	down.Store(true)
	s := newSite(t, newRegistry(t, &down)+"topics: ["+rows+"]")
	change := func() { s.send("rows", kgo.KeyStringRecord(avroKey, avroChange)) }
	s.keep(s.Portico, "/a/p/73")
	change()
	s.renews(s.Portico, "/a/p/73")
	if topic := s.Status().Topics[0]; topic.Skipped != 1 || !strings.Contains(topic.LastFault, "schema registry") {
		t.Errorf("the topic is %+v", topic)
	}

	down.Store(false)
	s.leased("/a/p/7", change)
	skipped := s.Status().Events.Skipped
	for _, record := range []*kgo.Record{kgo.KeyStringRecord(avroKey, avroChange), {Key: []byte(avroKey)}} {
		s.keep(s.Portico, "/a/p/73")
		s.send("rows", record)
		s.renews(s.Portico, "/a/p/73")
	}
	if got := s.Status().Events; got.Skipped != skipped || got.Latest[0].Type != "delete" || !strings.HasSuffix(got.Latest[1].URL, "/a/p/73") {
		t.Errorf("the events are %+v", got)
	}
}

func TestALongKeyBesideAvroIsNotTakenForASchemasID(t *testing.T) {
	s := newSite(t, newRegistry(t, new(atomic.Bool))+`topics: [{name: rows, url: "${API}/a/p/{id}", vars: {id: $key}}]`)
	s.leased("/a/p/7", func() { s.send("rows", kgo.KeyStringRecord("\x00\x00\x00\x01\x00\x00\x00\x00", avroChange)) })
	if got := s.Status().Events.Latest[0].URL; !strings.HasSuffix(got, "/a/p/4294967296") {
		t.Errorf("the event is for %s", got)
	}
}
