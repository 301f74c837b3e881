package subscriber

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/mapping"
)

func byID(path, kind string) mapping.Rule {
	return mapping.Rule{URL: "http://shop/p/{id}", Vars: map[string]string{"id": path}, Type: kind}
}

// evictions is an Evictor that notes what a record does, without the start of each URL.
type evictions struct {
	Evictor
	seen []string
}

func (e *evictions) note(what, url string) {
	e.seen = append(e.seen, strings.TrimSpace(what+" "+strings.TrimPrefix(url, "http://shop/p/")))
}

func (e *evictions) Apply(event bus.Event)    { e.note(string(event.Type), event.URL) }
func (e *evictions) Doubt(_, template string) { e.note("doubt", template) }

// feed gives the records to a topic, and returns what they did and the last fault.
func feed(listing Topic, records ...tail.Record) (seen []string, fault error) {
	e := &evictions{}
	topic := newTopic("changes", Options{Logger: slog.New(slog.DiscardHandler)}, nil, e)
	topic.add(listing)
	for _, r := range records {
		topic.record(r)
	}
	if why := topic.status().LastFault; why != "" {
		fault = errors.New(why)
	}
	return e.seen, fault
}

func mapped(m mapping.Rule, records ...tail.Record) (seen []string, err error) {
	compiled, err := mapping.Compile(m)
	if err != nil {
		return nil, err
	}
	return feed(Topic{Mapping: compiled}, records...)
}

// enveloped is Debezium's record of a row with one column, id, of this schema.
func enveloped(column, payload string) string {
	row := `{"type":"struct","fields":[{"field":"id",` + column + `}],"field":`
	return `{"schema":{"type":"struct","fields":[` + row + `"before"},` + row + `"after"}]},"payload":` + payload + `}`
}

func decimalColumn(scale string) string {
	return `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"` + scale + `"}`
}

func TestMappings(t *testing.T) {
	const tombstone = "(null)"
	debezium, child := byID("after.id", "op"), byID("after.product_id", "")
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
		{name: "tombstone alone", mapping: debezium, key: `{"id":7}`, value: tombstone, want: "delete 7"},
		{name: "tombstone of a child row", mapping: child, key: `{"id":2}`, value: tombstone, want: "doubt {id}", problem: "no value"},

		{name: "decimal", mapping: debezium, value: enveloped(decimalColumn("0"), `{"op":"c","after":{"id":"SQ=="}}`), want: "create 73"},
		{name: "negative decimal", mapping: debezium, value: enveloped(decimalColumn("0"), `{"op":"c","after":{"id":"/wA="}}`), want: "create -256"},
		{name: "decimal with a scale", mapping: debezium, value: enveloped(decimalColumn("2"), `{"op":"c","after":{"id":"Au4="}}`), want: "create 7.50, create 7.5"},
		{name: "decimal in the key", mapping: byID("$key.id", ""), key: `{"schema":{"fields":[{"field":"id",` + decimalColumn("0") + `}]},"payload":{"id":"AYag"}}`, value: `{}`, want: "update 100000"},
		{name: "decimal of any scale", mapping: debezium, value: `{"op":"c","after":{"id":{"scale":0,"value":"Eg=="}}}`, want: "create 18"},
		{name: "decimal without its schema", mapping: debezium, value: `{"op":"c","after":{"id":"SQ=="}}`, want: "create SQ%3D%3D, create 73", problem: "decimal.handling.mode"},
		{name: "unpadded decimal without its schema", mapping: debezium, value: `{"op":"c","after":{"id":"AYag"}}`, want: "create AYag, create 100000"},
		{name: "text that its schema calls text", mapping: debezium, value: enveloped(`"type":"string"`, `{"op":"c","after":{"id":"AYag"}}`), want: "create AYag"},
		{name: "decimal as a double", mapping: byID("id", ""), value: `{"id":1.0E7}`, want: "update 1.0E7, update 10000000"},
		{name: "date as a count of days", mapping: debezium, value: enveloped(`"type":"int32","name":"io.debezium.time.Date"`, `{"op":"c","after":{"id":20822}}`), want: "create 20822, doubt {id}", problem: "io.debezium.time.Date"},

		{name: "update of a key column", mapping: debezium, key: `{"id":7}`, value: `{"op":"u","before":null,"after":{"id":7}}`, want: "update 7"},
		{name: "child moves, old parent unknown", mapping: child, key: `{"id":2}`, value: `{"op":"u","before":null,"after":{"id":2,"product_id":8}}`, want: "update 8, doubt {id}", problem: "REPLICA IDENTITY FULL"},
		{name: "child deleted, parent unknown", mapping: child, key: `{"id":2}`, value: `{"op":"d","before":{"id":2,"product_id":0}}`, want: "doubt {id}", problem: "REPLICA IDENTITY FULL"},
		{name: "child deleted, column's default", mapping: debezium, key: `{"n":2}`, value: enveloped(`"type":"int32","default":1`, `{"op":"d","before":{"id":1}}`), want: "doubt {id}", problem: "REPLICA IDENTITY FULL"},
		{name: "child moves, old parent known", mapping: child, key: `{"id":2}`, value: `{"op":"u","before":{"id":2,"product_id":7},"after":{"id":2,"product_id":8}}`, want: "update 8, update 7"},
		{name: "large column left out", mapping: debezium, key: `{"id":1}`, value: `{"op":"u","after":{"id":"__debezium_unavailable_value"}}`, want: "doubt {id}", problem: "REPLICA IDENTITY FULL"},

		{name: "MongoDB's after", mapping: byID("after._id", "op"), value: `{"op":"u","after":"{\"_id\": {\"$oid\": \"596e27\"}}"}`, want: "update 596e27"},
		{name: "MongoDB's key", mapping: byID("$key.id", "op"), key: `{"id":"{\"$numberLong\": \"1004\"}"}`, value: `{"op":"d"}`, want: "delete 1004"},
		{name: "MongoDB's text key", mapping: byID("$key.id", ""), key: `{"id":"\"oak\""}`, value: `{}`, want: "update oak"},
		{name: "outbox payload", mapping: byID("product.id", ""), value: `{"schema":{"type":"string"},"payload":"{\"product\":{\"id\":7}}"}`, want: "update 7"},
		{name: "outbox payload without schemas", mapping: byID("id", ""), value: `"{\"id\":7}"`, want: "update 7"},
		{name: "LongSerializer", mapping: byID("$key", ""), key: "\x00\x00\x00\x00\x00\x00\x00I", value: `{}`, want: "update 73"},
		{name: "long that looks framed", mapping: byID("$key", ""), key: "\x00\x00\x00\x01\x00\x00\x00\x20", value: `{}`, want: "update 4294967328"},
		{name: "IntegerSerializer", mapping: byID("$key", ""), key: "\x00\x00\x01\x00", value: `{}`, want: "update 256"},
		{name: "eight letters", mapping: byID("$key", ""), key: "12345678", value: `{}`, want: "update 12345678"},
		{name: "framed JSON", mapping: debezium, value: "\x00\x00\x00\x00\x07" + `{"op":"c","after":{"id":7}}`, want: "create 7"},
		{name: "only the key of Avro", mapping: byID("$key", "op"), key: "7", value: "\x00\x00\x00\x00\x07\x02", want: "update 7"},

		{
			name: "one of two variables", mapping: mapping.Rule{URL: "http://shop/p/{a}/{b}", Vars: map[string]string{"a": "a", "b": "b"}},
			value: `{"a":"x y"}`, want: "doubt x%20y/{b}", problem: "no value for {b}",
		},
		{name: "cut short", mapping: byID("id", ""), value: `{"id":7`, want: "doubt {id}", problem: "no value"},
		{name: "truncate", mapping: debezium, value: `{"op":"t"}`, want: "doubt {id}", problem: "truncated"},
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
		{name: "absent", mapping: debezium, value: `{"op":"c"}`, want: "doubt {id}", problem: "no value for {id} at after.id or before.id"},
		{name: "null", mapping: byID("id", ""), value: `{"id":null}`, want: "doubt {id}", problem: "no value"},
		{name: "object", mapping: byID("id", ""), value: `{"id":{"a":1}}`, want: "doubt {id}", problem: "no value"},
		{name: "deep", mapping: byID("id", ""), value: `{"id":` + strings.Repeat("[", 1<<20), want: "doubt {id}", problem: "no value"},
		{name: "Avro", mapping: byID("id", ""), value: "\x00\x00\x00\x00\x07{", want: "doubt {id}", problem: "schema_registry"},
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
		id := rapid.StringN(1, 40, -1).Filter(func(id string) bool { return !json.Valid([]byte(strings.TrimSpace(id))) && !strings.HasSuffix(id, "=") }).Draw(t, "id")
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

func expect(t *testing.T, seen []string, want string) {
	t.Helper()
	if got := strings.Join(seen, ", "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheTombstoneAfterADeleteSaysNothingNew(t *testing.T) {
	key := []byte(`{"id":2}`)
	deleted := tail.Record{Key: key, Value: []byte(`{"op":"d","before":{"id":2,"product_id":7}}`)}
	seen, _ := mapped(byID("after.product_id", ""), deleted, tail.Record{Key: key}, deleted, tail.Record{Key: []byte(`{"id":3}`)})
	expect(t, seen, "update 7, update 7, doubt {id}")
}

func TestALongWhoseBytesAreLettersIsStillALong(t *testing.T) {
	seen, _ := mapped(byID("$key", ""), tail.Record{Key: make([]byte, 8), Value: []byte(`{}`)}, tail.Record{Key: []byte("AAAAAAAA"), Value: []byte(`{}`)})
	expect(t, seen, "update 0, update 4702111234474983745, update AAAAAAAA")
}

func TestAHeaderCanFillTheURL(t *testing.T) {
	headers := []tail.Header{{Key: "ce_specversion", Value: []byte("1.0")}, {Key: "ce_subject", Value: []byte("7")}}
	seen, _ := mapped(byID("$headers.ce_subject", ""), tail.Record{Headers: headers})
	expect(t, seen, "update 7")
}

func TestAConditionLeavesOutOnlyWhatItCanJudge(t *testing.T) {
	m, _ := mapping.Compile(byID("id", ""))
	when, err := mapping.CompileCondition("this.stock * 2 > 0")
	if err != nil {
		t.Fatal(err)
	}
	seen, _ := feed(Topic{Mapping: m, When: when},
		tail.Record{Value: []byte(`{"id":1,"stock":1}`)}, tail.Record{Value: []byte(`{"id":2,"stock":0}`)}, tail.Record{Value: []byte(`{"other":3}`)},
		tail.Record{Value: []byte(`{"id":4,"stock":"many"}`)}, tail.Record{Key: []byte(`{"id":5}`)}, tail.Record{Value: []byte("\xff")})
	expect(t, seen, "update 1, update 4, delete 5, doubt {id}")
}

func TestRecordsOnATopicOfEvents(t *testing.T) {
	const event = `{"type":"update","url":"http://shop/p/7"}`
	for name, c := range map[string]struct{ key, value, want string }{
		"an unknown type":          {"", `{"type":"changed","url":"http://shop/p/7"}`, "update 7"},
		"a time that is no time":   {"", `{"type":"delete","url":"http://shop/p/7","t":"today","topic":1}`, "delete 7"},
		"framed":                   {"", "\x00\x00\x00\x00\x07" + event, "update 7"},
		"from the outbox router":   {"", `{"schema":{"type":"string"},"payload":` + strconv.Quote(event) + `}`, "update 7"},
		"unreadable, keyed by URL": {"http://shop/p/7", "{", "update 7"},
		"unreadable, another key":  {"7", "{", "doubt"},
		"Debezium's heartbeat":     {"", `{"schema":{},"payload":{"ts_ms":1}}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			seen, _ := feed(Topic{}, tail.Record{Key: []byte(c.key), Value: []byte(c.value)})
			expect(t, seen, c.want)
		})
	}
}

func TestNoRecordIsPassedOverInSilence(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"{", "}", "[", "]", `"`, `\"`, ":", ",", `"id"`, `"after"`, `"schema"`, `"payload"`, `"Decimal"`, `"op":"u"`, "7", "null", "\x00", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		text := func(label string) []byte { return []byte(strings.Join(rapid.SliceOf(pieces).Draw(t, label), "")) }
		if seen, _ := mapped(byID("after.id || $key", "op"), tail.Record{Key: text("key"), Value: text("value")}); len(seen) == 0 {
			t.Fatal("it neither evicted nor doubted")
		}
	})
}
