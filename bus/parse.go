package bus

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/portico-bff/portico/internal/jsondepth"
)

// Limits on what the parsers read.
const (
	// MaxEventBytes is Kafka's default limit on a record: a CloudEvent may carry a whole entity.
	MaxEventBytes = 1 << 20
	// MaxBatchBytes and MaxBatch bound an array of events.
	MaxBatchBytes = 16 << 20
	MaxBatch      = 10_000

	maxDepth = 200
	// Strings cut from a document keep all of it alive; above this size they are copied.
	copyAbove = 512
)

// ParseEvent reads one native event or one structured CloudEvent. It keeps no
// reference to text, and does not apply Validate's limits on Topic and Data.
func ParseEvent(text []byte) (Event, error) {
	doc, err := parseBoundedJSON(text, MaxEventBytes)
	if err != nil {
		return Event{}, err
	}
	return eventOf(doc, len(text))
}

// ParseRecord reads the event in a Kafka record: a native one, or a CloudEvent
// in either mode. header returns one of the record's headers, or "".
//
// Nobody can be told to send a record again, so it is enough that it names a
// URL. It may have any size, a time that cannot be read is left out, and an
// unknown type is an update.
func ParseRecord(header func(name string) string, value []byte) (Event, error) {
	var m members
	if header("ce_specversion") != "" {
		m = binaryMembers(func(name string) string { return header("ce_" + name) }, value)
	}
	// A structured CloudEvent may repeat its attributes in headers (Kafka binding, §3.3.3).
	if !m.specVersion.Exists() || strings.HasPrefix(header("content-type"), "application/cloudevents") {
		doc, err := parseJSON(value)
		if err == nil {
			m, err = membersOf(doc)
		}
		if err != nil {
			return Event{}, err
		}
	}
	e, err := m.event(len(value))
	if err != nil {
		m.t, m.time, m.topic = gjson.Result{}, gjson.Result{}, gjson.Result{Type: gjson.String, Str: m.topic.Str}
		m.kind = gjson.Result{Type: gjson.String, Str: string(cloudType(m.kind.Str))}
		return m.event(len(value))
	}
	return e, nil
}

// ParseRequest reads the events in an HTTP request: a CloudEvent in binary
// mode, or else what ParseEvents reads.
func ParseRequest(header http.Header, body []byte) ([]Event, error) {
	if header.Get("Ce-Specversion") == "" || strings.HasPrefix(header.Get("Content-Type"), "application/cloudevents") {
		return ParseEvents(body)
	}
	m := binaryMembers(func(name string) string { return decodeHeader(header.Get("Ce-" + name)) }, body)
	e, err := m.event(len(body))
	if err != nil {
		return nil, err
	}
	return []Event{e}, nil
}

// ParseEvents reads one event or an array of them, such as a Routemaster batch.
// It returns them all, each fit to publish, or none and the first fault.
func ParseEvents(text []byte) ([]Event, error) {
	doc, err := parseBoundedJSON(text, MaxBatchBytes)
	if err != nil {
		return nil, err
	}
	events := []Event{}
	add := func(_, item gjson.Result) bool {
		if len(events) == MaxBatch {
			err = invalid("an array holds at most %d events", MaxBatch)
			return false
		}
		var e Event
		if e, err = eventOf(item, len(text)); err == nil {
			err = e.checkExtras()
		}
		events = append(events, e)
		return err == nil
	}
	if !doc.IsArray() {
		add(gjson.Result{}, doc)
	} else if doc.ForEach(add); err != nil {
		err = fmt.Errorf("item %d: %w", len(events), err)
	}
	if err != nil {
		return nil, err
	}
	return events, nil
}

func parseBoundedJSON(text []byte, limit int) (gjson.Result, error) {
	if len(text) > limit {
		return gjson.Result{}, invalid("%d bytes; the limit is %d", len(text), limit)
	}
	return parseJSON(text)
}

func parseJSON(text []byte) (gjson.Result, error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	switch {
	case !utf8.Valid(text):
		return gjson.Result{}, invalid("the text is not UTF-8")
	case jsondepth.Exceeds(text, maxDepth):
		return gjson.Result{}, invalid("the JSON nests more than %d deep", maxDepth)
	case !gjson.ValidBytes(text):
		return gjson.Result{}, syntaxError(text)
	}
	return gjson.ParseBytes(text), nil
}

// syntaxError asks encoding/json what is wrong, since gjson does not say.
func syntaxError(text []byte) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return invalid("the text is empty")
	}
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		return invalid("not JSON, at line %d: %v", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), syntax)
	}
	return invalid("not JSON")
}

// members are the parts of an object that either format of event uses.
type members struct {
	topic, kind, url, t, data          gjson.Result
	specVersion, source, subject, time gjson.Result
}

func (m *members) set(key, value gjson.Result) bool {
	switch strings.ToLower(key.Str) {
	case "topic":
		m.topic = value
	case "type":
		m.kind = value
	case "url":
		m.url = value
	case "t", "timestamp": // Routemaster delivers the first and is sent the second
		m.t = value
	case "data":
		m.data = value
	case "specversion":
		m.specVersion = value
	case "source":
		m.source = value
	case "subject":
		m.subject = value
	case "time":
		m.time = value
	}
	return true
}

func membersOf(object gjson.Result) (m members, err error) {
	if !object.IsObject() {
		return m, invalid(`expected an object with "type" and "url"`)
	}
	object.ForEach(m.set)
	return m, nil
}

func eventOf(object gjson.Result, documentSize int) (Event, error) {
	m, err := membersOf(object)
	if err != nil {
		return Event{}, err
	}
	return m.event(documentSize)
}

func (m *members) event(documentSize int) (e Event, err error) {
	if m.specVersion.Exists() {
		e, err = m.cloudEvent()
	} else {
		e, err = m.nativeEvent()
	}
	if err == nil {
		err = e.checkTypeAndURL()
	}
	if err != nil {
		return Event{}, err
	}
	if documentSize > copyAbove {
		e.Topic, e.Type, e.URL = strings.Clone(e.Topic), Type(strings.Clone(string(e.Type))), strings.Clone(e.URL)
	}
	return e, nil
}

func (m *members) nativeEvent() (Event, error) {
	if m.t.Type == gjson.String {
		if _, err := strconv.ParseUint(m.t.Str, 10, 63); err == nil { // as Protocol Buffers write a 64-bit integer
			m.t = gjson.Parse(m.t.Str)
		} else if milliseconds, ok := parseTime(m.t.Str); ok {
			m.t = gjson.Parse(strconv.FormatInt(milliseconds, 10))
		}
	}
	switch {
	case !isText(&m.kind):
		return Event{}, invalid(`"type" must be a string`)
	case !isText(&m.url):
		return Event{}, invalid(`"url" must be a string`)
	case !isText(&m.topic):
		return Event{}, invalid(`"topic" must be a string`)
	case m.t.Type != gjson.Null && (m.t.Type != gjson.Number || m.t.Num < 0 || m.t.Num >= math.MaxInt64):
		return Event{}, invalid(`the time is %.40q: use a number of epoch milliseconds, ISO 8601 text, or null`, m.t.String())
	}
	e := Event{Topic: m.topic.Str, Type: parseType(m.kind.Str), URL: strings.TrimSpace(m.url.Str), T: m.t.Int()}
	if m.data.Type != gjson.Null {
		e.Data = pretty.UglyInPlace([]byte(m.data.Raw))
	}
	return e, nil
}

// parseTime reads ISO 8601 text as epoch milliseconds. A time with no zone is in UTC.
func parseTime(text string) (milliseconds int64, ok bool) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, zone := range []string{"Z07:00", "Z0700", "Z07", ""} {
		if at, err := time.Parse("2006-01-02T15:04:05"+zone, text); err == nil {
			return max(at.UnixMilli(), 0), true
		}
	}
	return 0, false
}

// isText reports whether a member is a string, null or absent.
func isText(r *gjson.Result) bool { return r.Type == gjson.String || r.Type == gjson.Null }
