package subscriber

import (
	"encoding/json"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/mapping"
)

func byID(path, kind string) mapping.Rule {
	return mapping.Rule{URL: "http://shop/p/{id}", Vars: map[string]string{"id": path}, Type: kind}
}

func mapped(m mapping.Rule, r tail.Record) (events []string, err error) {
	compiled, err := mapping.Compile(m)
	if err != nil {
		return nil, err
	}
	err = readMapped(compiled, r, func(e bus.Event) {
		events = append(events, string(e.Type)+" "+strings.TrimPrefix(e.URL, "http://shop/p/"))
	})
	return events, err
}

func TestMappings(t *testing.T) {
	const tombstone = "(null)"
	debezium := byID("after.id", "op")
	for _, c := range []struct {
		name             string
		mapping          mapping.Rule
		key, value, want string
		problem          string
	}{
		{name: "create", mapping: debezium, value: `{"op":"c","before":null,"after":{"id":7}}`, want: "create 7"},
		{name: "update", mapping: debezium, value: `{"op":"u","before":{"id":7},"after":{"id":7}}`, want: "update 7"},
		{name: "renamed", mapping: debezium, value: `{"op":"u","before":{"id":"a"},"after":{"id":"b"}}`, want: "update b, update a"},
		{name: "delete", mapping: debezium, value: `{"op":"d","before":{"id":7},"after":null}`, want: "delete 7"},
		{name: "snapshot", mapping: debezium, value: `{"op":"r","after":{"id":7}}`, want: "create 7"},
		{name: "envelope", mapping: debezium, value: `{"schema":{"type":"struct"},"payload":{"op":"d","before":{"id":7}}}`, want: "delete 7"},
		{name: "envelope spelt out", mapping: byID("payload.after.id", "payload.op"), value: `{"schema":null,"payload":{"op":"d","before":{"id":7}}}`, want: "delete 7"},
		{name: "tombstone after a delete", mapping: debezium, key: `{"id":7}`, value: tombstone},
		{name: "tombstone of a flattened row", mapping: byID("id", ""), key: `{"schema":{},"payload":{"id":7}}`, value: tombstone, want: "delete 7"},
		{name: "big integer", mapping: byID("id", ""), value: `{"id":9007199254740993}`, want: "update 9007199254740993"},
		{name: "one segment", mapping: byID("id", ""), value: `{"id":"a/b é?"}`, want: "update a%2Fb%20%C3%A9%3F"},
		{name: "BOM and CRLF", mapping: byID("id", ""), value: "\uFEFF{\r\n\"id\": 7\r\n}\r\n", want: "update 7"},
		{name: "alternatives", mapping: byID("id || product.id", "event"), value: `{"event":"ProductDeleted","product":{"id":7}}`, want: "delete 7"},
		{name: "unknown type", mapping: byID("id", "event"), value: `{"event":"price.changed","id":7}`, want: "update 7"},
		{name: "array", mapping: byID("lines.#.sku", ""), value: `{"lines":[{"sku":1},{"sku":2},{"sku":1}]}`, want: "update 1, update 2"},
		{name: "plain key", mapping: byID("$key", ""), key: "7-oak", value: `{}`, want: "update 7-oak"},
		{name: "JSON key", mapping: byID("$key.id", ""), key: `{"id":7}`, value: `{"id":8}`, want: "update 7"},
		{name: "whole URL", mapping: mapping.Rule{URL: "{+link}", Vars: map[string]string{"link": "self"}}, value: `{"self":"http://shop/p/7"}`, want: "update 7"},
		{
			name: "two variables", mapping: mapping.Rule{URL: "http://shop/p/{a}/{b}", Vars: map[string]string{"a": "a", "b": "b"}},
			value: `{"a":[1,2],"b":[3,4]}`, want: "update 1/3, update 2/3, update 1/4, update 2/4",
		},
		{
			name: "operators", mapping: mapping.Rule{URL: "http://shop/p{/a:2}{?b,c*}", Vars: map[string]string{"a": "n", "b": "n", "c": "n"}},
			value: `{"n":123}`, want: "update 12?b=123&c=123",
		},
		{name: "broken template", mapping: mapping.Rule{URL: "http://shop/p/{id"}, problem: "not an RFC 6570"},
		{name: "absent", mapping: debezium, value: `{"op":"t"}`, problem: "no value for {id} at after.id or before.id"},
		{name: "null", mapping: byID("id", ""), value: `{"id":null}`, problem: "no value"},
		{name: "object", mapping: byID("id", ""), value: `{"id":{"a":1}}`, problem: "no value"},
		{name: "deep", mapping: byID("id", ""), value: `{"id":` + strings.Repeat("[", 1<<20), problem: "no value"},
		{name: "Avro", mapping: byID("id", ""), value: "\x00\x00\x00\x00\x07{", problem: "not a JSON"},
		{name: "relative template", mapping: mapping.Rule{URL: "/p/1"}, problem: "must be absolute"},
		{name: "unbound variable", mapping: mapping.Rule{URL: "http://shop/p/{id}"}, problem: "give its path"},
		{name: "unused variable", mapping: mapping.Rule{URL: "http://shop/p", Vars: map[string]string{"id": "id"}}, problem: "does not use"},
		{name: "empty alternative", mapping: byID("id ||", ""), problem: "empty"},
	} {
		t.Run(c.name, func(t *testing.T) {
			record := tail.Record{Key: []byte(c.key), Value: []byte(c.value)}
			if c.value == tombstone {
				record.Value = nil
			}
			events, err := mapped(c.mapping, record)
			if got := strings.Join(events, ", "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if (err != nil) != (c.problem != "") || err != nil && !strings.Contains(err.Error(), c.problem) {
				t.Errorf("error %v, want %q", err, c.problem)
			}
		})
	}
}

func TestAnyIDBecomesOneSegment(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.StringN(1, 40, -1).Draw(t, "id")
		value, _ := json.Marshal(map[string]string{"id": id})
		events, err := mapped(byID("id", ""), tail.Record{Value: value})
		if err != nil || len(events) != 1 {
			t.Fatalf("got %q, %v", events, err)
		}
		segment := strings.TrimPrefix(events[0], "update ")
		decoded, err := url.PathUnescape(segment)
		if err != nil || decoded != id || slices.ContainsFunc([]byte(segment), func(b byte) bool { return b == '/' || b == '?' || b == '#' }) {
			t.Fatalf("%q became %q", id, segment)
		}
	})
}

type evictions struct {
	Evictor
	urls []string
}

func (e *evictions) Apply(event bus.Event) { e.urls = append(e.urls, event.URL) }

func TestAMalformedEventStillEvictsItsKey(t *testing.T) {
	evicted := &evictions{}
	s, err := New(Options{Cluster: cluster.Options{Brokers: []string{"127.0.0.1:1"}}, Topics: []Topic{{Name: "changes"}}, Logger: slog.New(slog.DiscardHandler)}, evicted)
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"http://shop/p/7", "7", ""} {
		s.handler.Record(tail.Record{Topic: "changes", Key: []byte(key), Value: []byte(`{"type":"updated","url":"http://shop/p/7"}`)})
	}
	if !slices.Equal(evicted.urls, []string{"http://shop/p/7"}) || s.Status().Skipped != 3 {
		t.Errorf("evicted %q; status %+v", evicted.urls, s.Status())
	}
}
